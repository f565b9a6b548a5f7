"""Finds host code that needs the views restored after a region.

Restoring points the views at the last block, and has FIELD API outdate the device copies. So it serves code that uses
a view without an UPDATE_VIEW of its own, and code that may write to a field behind the library's back.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator

from loki_offload.analysis import (
    Access,
    Designator,
    FieldGroups,
    Flow,
    Invocation,
    Mode,
    Project,
    Symbol,
    Variable,
    components,
    holds_pointers,
    symbols_on_path,
    type_of,
)
from loki_offload.diagnostics import Location, Refusal
from loki_offload.fortran import Allocation, Call, Include, PointerAssignment, Routine, Statement, Unknown
from loki_offload.passes import Context
from loki_offload.transformations.field_api import is_field, is_namesake
from loki_offload.transformations.field_offload.wrapped import is_wrapped
from loki_offload.transformations.notes import plain_data
from loki_offload.transformations.syntax import plain
from loki_offload.transformations.variables import attributes_on

_FIELD_API = re.compile(
    r"get_view|get_dims|s?get_(host|device)_data_\w+|sync_(host|device)_(rdonly|rdwr|wronly)|(create|delete)_device_data"
    r"|field_(new|delete|resize)|get_stack_member|wait_for_async_queue"
)
_DEEPEST = 8  # members, as a type may hold itself


@plain_data
class LaterUse:
    """A statement that needs a driver's views restored or, unless it `is_certain`, leads to code without source."""

    at: Location | None  # None for a caller that is not among the sources
    is_certain: bool
    is_store: bool = False  # it names no view, so it only needs the device copies outdated


class LaterUses:
    """Each routine is looked at once, so a search gives only what the earlier ones have not."""

    def __init__(self, context: Context) -> None:
        self._context, self._project = context, context.project
        self._groups = FieldGroups(context.project, lambda _: "F_")
        self._entered: set[Routine] = set()
        self._flows: dict[Routine, Flow] = {}

    def after(self, routine: Routine, ends: Collection[Statement]) -> Iterator[LaterUse]:
        """`ends` are where regions end in a routine, or the calls that lead to them."""
        graph = self._project.control_flow(routine)
        reached = {later for end in ends for later, _ in graph.node_of.get(end, graph.entry).successors}
        pending = list(reached)
        for node in pending:
            following = {later for later, _ in node.successors} - reached
            reached |= following
            pending += following
        # What a call is given may be used after the region in it.
        yield from (self._use(access) for end in ends for access in self._doubtful(end, None))
        statements = (line for line in routine.statements if graph.node_of.get(line) in reached)
        yield from self._search(routine, statements, ends)

    def within(self, routine: Routine) -> Iterator[LaterUse]:
        """For a routine that starts after a region."""
        if routine not in self._entered:
            self._entered.add(routine)
            yield from self._search(routine, routine.statements, ())

    def _search(self, routine: Routine, lines: Iterable[Statement], ends: Collection[Statement]) -> Iterator[LaterUse]:
        includes = (line for line in routine.statements if isinstance(line, Include))
        yield from (LaterUse(line.location, False) for line in includes if not line.file_name.endswith(".intfb.h"))
        callees: list[Routine] = []
        for statement in lines:
            if isinstance(statement, Call) and statement.name == "update_view":
                continue
            effects = self._project.effects(statement)
            calls = [call for call in effects.invocations if not (call.intrinsic or _is_field_api(call, self._project))]
            callees += (callee for call in calls for callee in call.routines)
            if effects.problems or isinstance(statement, Unknown) or not all(map(_has_source, calls)):
                yield LaterUse(statement.location, False)
            doubtful = self._doubtful(statement, None if ends else routine)
            yield from (self._use(access) for access in doubtful if not self._is_renewed(access, routine, ends))
        for callee in callees:
            yield from self.within(callee)

    def _use(self, access: Access) -> LaterUse:
        *holders, symbol = symbols_on_path(access.variable)
        is_copied = symbol and symbol.is_derived and access.mode & Mode.READ and not access.dummy
        may_be_view = symbol is None or is_copied or (holders and symbol.rank and "pointer" in symbol.attributes)
        return LaterUse(access.statement.location, True, not may_be_view)

    def _doubtful(self, statement: Statement, entered: Routine | None) -> Iterator[Access]:
        """Array dummies of a routine that was `entered` are judged at its call, and objects in the callee."""
        for access in self._project.effects(statement).accesses:
            call, variable = access.invocation, access.variable
            if (
                call
                and not call.intrinsic
                and (_is_field_api(call, self._project) or not (access.designator or access.dummy))
            ):
                continue
            *holders, symbol = symbols_on_path(variable)
            is_written = bool(access.mode & Mode.WRITE)
            if access.dummy and access.dummy.is_derived:
                # The callee cannot tell that it was given a TARGET.
                inner = [*holders, symbol][len(access.designator.steps) if access.designator else 1 :]
                is_own = all(member and "pointer" not in member.attributes for member in inner)
                is_doubtful = is_own and is_written and self._may_be_wrapped(variable, symbol, entered)
            elif any(map(is_field, [*holders, symbol])):
                is_doubtful = is_written and not is_field(symbol)
            elif symbol is None:
                is_doubtful = bool(access.mode & Mode.UPDATE)
            elif symbol.is_derived:
                is_doubtful = not call and bool(access.mode & Mode.READ) and holds_pointers(symbol)
                is_doubtful |= (
                    is_written and not access.mode & Mode.REPOINT and self._may_be_wrapped(variable, symbol, entered)
                )
            elif symbol.rank and holders and "pointer" in symbol.attributes:
                is_doubtful = access.mode != Mode.REPOINT
            else:
                is_doubtful = is_written and self._may_be_wrapped(variable, symbol, entered)
            if is_doubtful:
                yield access

    def _may_be_wrapped(self, variable: Variable, symbol: Symbol | None, entered: Routine | None) -> bool:
        """Whether a store to it may go to the host memory of a field."""
        if symbol is None or is_field(symbol) or _is_new_or_given(variable, entered):
            return False
        if symbol.is_derived:
            definition = type_of(symbol)
            members = components(definition, self._project.scopes).values() if definition else ()
            owned = (member for member in members if "pointer" not in member.attributes)
            return any(
                self._may_be_wrapped(variable / (member.name,), member, entered)
                for member in owned
                if len(variable.members) < _DEEPEST
            )
        has_address = not attributes_on(variable).isdisjoint(("pointer", "target"))
        is_array = symbol.rank or "pointer" in symbol.attributes
        return bool(is_array) and (has_address or is_wrapped(variable, self._context))

    def _is_renewed(self, access: Access, routine: Routine, ends: Collection[Statement]) -> bool:
        """Whether a pointer has surely been set since the latest region."""
        if routine not in self._flows:
            self._flows[routine] = Flow(routine, self._project)
        flow, designator = self._flows[routine], access.designator
        if designator and any(step.subscripts for step in designator.steps[:-1]):
            return False
        named_at = designator.steps[-1].reference.statement if designator else access.statement
        return any(
            flow.dominates(line, named_at) and not any(end in ends for end in flow.between(line, access.statement))
            for line in routine.statements
            if line.start < named_at.start and self._renews(line, access)
        )

    def _renews(self, statement: Statement, access: Access) -> bool:
        pointer = access.variable
        if isinstance(statement, Call) and statement.name == "update_view" and len(statement.arguments) == 1:
            call = self._project.invocation(statement.callee)
            group = call.object if call else None
            if group is None or any(step.subscripts for step in group.steps) or not group.variable.holds(pointer):
                return False
            return not access.mode & Mode.WRITE or self._is_view_of(group, pointer)
        if isinstance(statement, Call) and statement.name.endswith("get_host_data_rdwr"):
            aimed = list(map(plain, statement.arguments))
        elif isinstance(statement, PointerAssignment):
            aimed = [statement.pointer]
        elif isinstance(statement, Allocation) and statement.mask.startswith("allocate"):
            aimed = list(statement.objects)
        else:
            return False
        found = filter(None, map(self._project.resolve, aimed))
        return any(each.variable == pointer and not any(s.subscripts for s in each.steps[:-1]) for each in found)

    def _is_view_of(self, group: Designator, pointer: Variable) -> bool:
        """A group may have further pointers, to the memory of any field. All count as views if none is known."""
        try:
            layout = self._groups.layout_of(group)
        except Refusal:
            return False
        return pointer.members[len(group.variable.members) :] in layout or not layout


def _is_field_api(call: Invocation, project: Project) -> bool:
    return bool(_FIELD_API.fullmatch(call.name)) and not is_namesake(call, project)


def _has_source(call: Invocation) -> bool:
    return bool(call.targets) and len(call.routines) == len(call.targets) and not call.indirect


def _is_new_or_given(variable: Variable, entered: Routine | None) -> bool:
    root = variable.root
    is_own = root.owner is entered and not (variable.members or root.is_global)
    return is_own and "pointer" not in root.attributes

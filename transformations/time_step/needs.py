"""What must happen to the kept data before each host statement."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

from loki_offload.analysis import (
    Access,
    Designator,
    FieldGroups,
    Invocation,
    Mode,
    Project,
    Symbol,
    Target,
    Variable,
    components,
    symbols_on_path,
    type_of,
)
from loki_offload.directives import clauses_of
from loki_offload.fortran import (
    Allocation,
    Assignment,
    AssociateHeader,
    Call,
    Directive,
    If,
    Jump,
    Loop,
    PointerAssignment,
    Routine,
    Select,
    Statement,
)
from loki_offload.transformations.field_api import is_field
from loki_offload.transformations.notes import plain_data
from loki_offload.transformations.time_step.host_tree import HostRoutine, HostTree, Trait
from loki_offload.transformations.time_step.libraries import field_api_call, gives_pointer, uses_result
from loki_offload.transformations.time_step.passing import (
    has_assumed_size,
    is_always_copied,
    is_bulk,
    is_copied_if_strided,
)
from loki_offload.transformations.time_step.places import Place, place_of
from loki_offload.transformations.time_step.sharing import Datum, Sharing
from loki_offload.transformations.time_step.views import (
    field_asked_for_view,
    field_memories,
    fields_behind,
    fills_with_zeroes,
)
from loki_offload.transformations.variables import attributes_on

# `pause` takes the shared data and `pause_all` all of it, and nothing new is kept until the statement is done.
# `passes` does that with an argument, if it turns out to be strided. `gets_view` lends a field to FIELD API.
Action = Literal["reads", "writes", "overwrites", "frees", "takes", "passes", "gets_view", "pause", "pause_all"]
_COPYING_CLAUSES = ("firstprivate", "lastprivate", "reduction", "copyin", "copyprivate", "in_reduction")
_MOST_PARTS = 400


@plain_data
class Need:
    """Without a `place`, it concerns all data."""

    statement: Statement
    action: Action
    place: Place | None
    data: frozenset[Datum]
    cause: str = ""  # for a warning
    way_out: str = "remove that cause, or move this out of the time step"


def weakened(need: Need) -> Need:
    """For where it cannot count on the old values being given up at once."""
    return replace(need, action={"overwrites": "writes", "frees": "takes"}.get(need.action, need.action))  # type: ignore[arg-type]


class _Unnameable(Exception):
    pass


class Needs:
    """A callee is *opened* if it sees to its own data. Otherwise its caller does, by the callee's summary."""

    def __init__(self, tree: HostTree, sharing: Sharing, groups: FieldGroups, project: Project) -> None:
        self._tree, self._sharing, self._groups, self._project = tree, sharing, groups, project
        self._all = frozenset(datum for datum in sharing.data.values() if not datum.obstacle)
        self._shared = frozenset(datum for datum in self._all if datum.is_shared)
        self._fields = frozenset(datum for datum in self._all if datum.is_field)
        self._has_field_api_transfers = any(host.work.field_calls for host in tree.routines.values())
        self.opened: list[tuple[Statement, Routine]] = []

    def of(self, statement: Statement, host: HostRoutine) -> list[Need]:
        if isinstance(statement, Directive):
            return list(self._of_clauses(statement))
        effects = self._project.effects(statement)
        own = [call for call in effects.invocations if self._tree.is_helper(call, host.routine)]
        calls = [call for call in effects.invocations if call not in own]
        by_call: dict[Invocation | None, list[Access]] = {}
        for access in effects.accesses:
            call = access.invocation
            by_call.setdefault(None if call is None or call.intrinsic else call, []).append(access)
        needs = list(self._of_own_accesses(statement, by_call.get(None, [])))
        functions = []
        for call in (call for call in calls if not call.intrinsic):
            known = len(self.opened)
            needs += self._of_call(call, by_call.get(call, []))
            functions += [call] if self.opened[known:] and not call.is_call else []
        if functions:
            needs = self._with_opened_functions(needs, functions)
        if isinstance(statement, AssociateHeader):
            needs += self._of_selectors(statement, calls, host)
        if effects.unseen is statement and not effects.invocations:
            needs.append(Need(statement, "pause_all", None, self._all, "this statement is not understood"))
        return needs

    def _of_selectors(self, header: AssociateHeader, calls: list[Invocation], host: HostRoutine) -> Iterator[Need]:
        """A name for what a function points at stands for no variable, so its uses in the construct are not seen."""
        selecting = (call for call in calls if call.reference in header.expressions)
        call = next((call for call in selecting if gives_pointer(call, self._project)), None)
        if call and self._shared and header.parent and any(map(header.parent.holds, self._tree.sites(host.routine))):
            cause = f"`{call.name}` may point at kept data, which this construct uses by another name"
            yield Need(header, "pause", None, self._shared, cause, "aim a pointer at its result instead")

    def _with_opened_functions(self, needs: list[Need], functions: list[Invocation]) -> list[Need]:
        """They run once the needs are met and before the statement stores: they may want old values or send them up."""
        needs = list(map(weakened, needs))
        offloading = next((call for call in functions if self._tree.traits(call) & Trait.OFFLOADS), None)
        if offloading is None or not any(need.action in ("writes", "takes") for need in needs):
            return needs
        cause = f"`{offloading.name}` uses the device in a statement that changes kept data"
        pause = Need(needs[0].statement, "pause", None, self._shared, cause, "assign its result to a variable first")
        return [pause, *(replace(need, action="takes") if need.action == "writes" else need for need in needs)]

    def at_return(self, routine: Routine, statement: Statement) -> Iterator[Need]:
        for variable in self._sharing.owned_by(routine):
            yield from self.on(variable, None, statement, "frees")

    def on(
        self,
        variable: Variable,
        designator: Designator | None,
        statement: Statement,
        action: Action,
        deep: bool = False,
    ) -> Iterator[Need]:
        """For a variable with its members; if `deep`, also with what its pointers show."""
        if self._is_left_to_callers(variable.root):
            return
        try:
            parts = list(self._parts(variable, deep, ()))
            if len(parts) > _MOST_PARTS:
                raise _Unnameable
        except _Unnameable:
            yield Need(statement, "takes", None, frozenset(self._sharing.of(variable)))
            return
        for part in parts:
            place, data = place_of(part, designator, statement, self._project), frozenset(self._sharing.of(part))
            is_exact = place is not None and len(place.links) - 1 == len(part.members)
            weaker: Action = "takes" if action == "frees" else "writes" if action == "overwrites" else action
            yield Need(statement, (action if is_exact else weaker) if place else "takes", place, data)

    def _parts(self, variable: Variable, deep: bool, around: tuple[object, ...]) -> Iterator[Variable]:
        data, leaf = self._sharing.of(variable), symbols_on_path(variable)[-1]
        if not data or not variable.root.attributes.isdisjoint(("parameter", "standard")):
            return
        if leaf is None or not leaf.is_derived:
            yield variable
            return
        definition = type_of(leaf)
        is_class = leaf.type is not None and leaf.type.keyword == "class"
        if definition in around or (deep and (definition is None or (is_class and not around))):
            raise _Unnameable
        if is_class and definition and self._sharing.may_lie_in_extension(variable, definition, deep):
            raise _Unnameable
        if definition is None or any(definition in datum.types for datum in data):
            yield variable
            return
        for member in components(definition, self._project.scopes).values():
            is_data = member.type is not None and member.type.keyword != "procedure"
            if is_data and (deep or "pointer" not in member.attributes):
                yield from self._parts(variable / (member.name,), deep, (*around, definition))

    def _of_own_accesses(self, statement: Statement, accesses: list[Access]) -> Iterator[Need]:
        routine = statement.enclosing(Routine)
        assert routine
        aliases = self._project.summaries.aliases(routine)
        # The table finds the target of a pointer by its address.
        named = (access.variable for access in accesses if access.designator)
        pointers = (variable for variable in named if "pointer" in attributes_on(variable))
        shown = {target for pointer in pointers for target in aliases.targets(pointer)}
        aimed = statement.expressions if isinstance(statement, PointerAssignment) else ()
        for access in accesses:
            designator = access.designator
            if designator and (field := field_asked_for_view(designator, self._project)):
                uses_values = (
                    designator.reference not in aimed or len(designator.reference.parts[-1].arguments or ()) > 1
                )
                yield from self._of_views(statement, "get_view", field, [()], uses_values)
                continue
            if (designator.reference in aimed) if designator else (access.variable in shown):
                continue
            action = self._action(access)
            if action == "frees" and self._has_field_api_transfers and is_field(symbols_on_path(access.variable)[-1]):
                yield Need(statement, "takes", None, self._fields)  # the table still owes it a sync
            elif action:
                yield from self.on(access.variable, designator, statement, action)

    def _is_left_to_callers(self, array: Symbol) -> bool:
        """Whether it is an assumed-size dummy of a routine that leaves the device alone."""
        host = self._tree.routines.get(array.owner) if isinstance(array.owner, Routine) else None
        return host is not None and not host.traits & Trait.OFFLOADS and has_assumed_size(array)

    def _action(self, access: Access) -> Action | None:
        statement, mode, designator = access.statement, access.mode, access.designator
        if isinstance(statement, Allocation) and mode & Mode.REPOINT:
            return "frees" if statement.mask.startswith("deallocate") else None
        if access.invocation and access.invocation.name == "c_f_pointer":
            return None
        if mode & Mode.REPOINT and (move := self._sharing.moves.get(statement)):
            return "frees" if designator and designator.reference is move[1].reference else None
        is_mapped_by_hand = access.invocation and access.invocation.name.startswith(("acc_", "omp_target"))
        if is_mapped_by_hand or (mode & Mode.REPOINT and mode & Mode.UPDATE):
            return "takes"
        is_target = isinstance(statement, Assignment) and designator and designator.reference is statement.target
        is_whole = designator is not None and is_target and not mode & Mode.READ and _is_whole(designator)
        if mode & Mode.REALLOCATE:
            return "frees" if is_whole else "takes"
        if mode & Mode.WRITE:
            return "overwrites" if is_whole else "writes"
        return "reads" if mode & Mode.READ else None

    def _of_call(self, call: Invocation, accesses: list[Access]) -> Iterator[Need]:
        statement, traits = call.reference.statement, self._tree.traits(call)
        if kind := field_api_call(call, self._project):
            yield from self._of_field_api(call, kind, accesses)
            return
        obstacle = self._tree.obstacle(call)
        closed = [] if traits & Trait.OFFLOADS and not obstacle else list(self._by_summary(statement, accesses))
        if not obstacle and (traits or self._is_worth_opening(call, closed)):
            self.opened += [(statement, routine) for routine in call.routines]
            for target in call.targets:
                yield from self._of_opened(call, target)
        elif traits & Trait.OFFLOADS:
            yield Need(statement, "pause_all", None, self._all, f"`{call.name}` uses the device, and {obstacle}")
        elif traits & Trait.UNSEEN:
            cause = f"`{self._tree.unseen_callee(call)}` has no source"
            way_out = "add its source, or list it under `self_contained` if it uses no array but its arguments"
            yield Need(statement, "pause", None, self._shared, cause, way_out)
            yield from (need for need in closed if not need.data <= self._shared)
        else:
            yield from [Need(statement, "pause", None, self._shared)] if traits and self._shared else []
            yield from closed

    def _by_summary(self, statement: Statement, accesses: list[Access]) -> Iterator[Need]:
        for access in (access for access in accesses if access.mode & Mode.UPDATE):
            action: Action = "writes" if access.mode & Mode.WRITE else "reads"
            action = "takes" if access.mode & (Mode.REPOINT | Mode.REALLOCATE) else action
            needs = self.on(access.variable, access.designator, statement, action, deep=True)
            # A callee that reads a whole object may copy it, and store through the pointers of its copy.
            yield from (replace(need, action="writes") if _is_shown(need, access) else need for need in needs)

    def _is_worth_opening(self, call: Invocation, closed: list[Need]) -> bool:
        """Within a loop on the host, one look at the table before the loop is cheaper than one in each call."""
        if any(need.place is None or need.action == "takes" for need in closed):
            return True
        statement = call.reference.statement
        routine = statement.enclosing(Routine)
        loop = statement.enclosing(Loop)
        if not closed or (routine and loop and not self._has_device_work(loop, routine)):
            return False
        kinds = (If, Select, Jump, PointerAssignment, Call)
        return any(any(routine.find(kind)) for routine in call.routines for kind in kinds)

    def _has_device_work(self, loop: Loop, routine: Routine) -> bool:
        return any(map(loop.holds, self._tree.sites(routine)))

    def _of_opened(self, call: Invocation, target: Target) -> Iterator[Need]:
        """What happens in the call itself, before the first statement of the callee."""
        statement, project = call.reference.statement, self._project
        symbols = project.scope(target.routine).symbols
        actuals = {symbols[name]: project.resolve(given) for name, given in target.arguments.items()}
        summary = project.summary(target.routine)
        for dummy, actual in actuals.items():
            if actual is None:
                continue
            changes = summary.mode(Variable(dummy)) & (Mode.WRITE | Mode.REPOINT | Mode.REALLOCATE)
            is_copy = is_always_copied(dummy, actual, project)
            # The callee cannot tell the table the size of an assumed-size array.
            if is_copy or not is_bulk(dummy) or has_assumed_size(dummy):
                if is_copy or summary.mode(Variable(dummy)) & Mode.UPDATE:
                    yield from self._of_argument(call, actual, "writes" if changes else "reads", dummy, is_copy)
            elif is_copied_if_strided(dummy, actual) and (data := self._sharing.of(actual.variable)):
                place = place_of(actual.variable, actual, statement, project)
                whole = place and replace(place, text=actual.reference.code)
                cause = "" if whole else f"`{actual.reference.code}` may be passed as a copy"
                yield Need(statement, "passes" if whole else "pause_all", whole, frozenset(data), cause)
        for access in project.effects(target.routine.header).accesses:
            root, actual = access.variable.root, actuals.get(access.variable.root)
            if access.mode & Mode.UPDATE and (actual or not (root.owner is target.routine and not root.is_global)):
                variable = actual.variable / access.variable.members if actual else access.variable
                yield from self.on(variable, actual, statement, "takes" if access.mode & Mode.WRITE else "reads")

    def _of_argument(
        self, call: Invocation, actual: Designator, action: Action, dummy: Symbol, is_copy: bool
    ) -> Iterator[Need]:
        """A callee that offloads takes all data before its host code uses an assumed-size array."""
        if is_copy or not is_bulk(dummy) or self._is_left_to_callers(dummy):
            yield from self.on(actual.variable, actual, call.reference.statement, action)

    def _of_field_api(self, call: Invocation, kind: str, accesses: list[Access]) -> Iterator[Need]:
        statement = call.reference.statement
        scalars = [access for access in accesses if access.designator and access.dummy and not is_bulk(access.dummy)]
        yield from self._by_summary(statement, scalars)
        if self._shared and (kind != "harmless" or uses_result(call)):
            paths = fields_behind(call, self._groups) if kind == "views" else None
            uses_values = uses_result(call) or fills_with_zeroes(call)
            yield from self._of_views(statement, call.name, call.object, paths, uses_values)

    def _of_views(
        self,
        statement: Statement,
        callee: str,
        group: Designator | None,
        paths: list[tuple[str, ...]] | None,
        uses_values: bool,
    ) -> Iterator[Need]:
        """`paths` lead from the group to the fields, if those are known."""
        if not self._shared or (paths and not (uses_values or self._has_field_api_transfers)):
            return
        places = field_memories(group, paths, statement, self._project) if paths else None
        if places is None:
            yield Need(statement, "pause", None, self._shared, f"`{callee}` may use any field")
        elif uses_values:
            yield from (Need(statement, "writes", place, self._shared) for place in places)
        else:
            yield from (Need(statement, "gets_view", place, self._fields) for place in places)

    def _of_clauses(self, directive: Directive) -> Iterator[Need]:
        clauses = clauses_of(directive) if directive.sentinel == "omp" else []
        for item in (item for clause in clauses if clause.name in _COPYING_CLAUSES for item in clause.items or ()):
            name = re.split(r"\W", item.key.partition("(")[0].rpartition(":")[2])[0]
            if (
                isinstance(symbol := self._project.lookup(name, directive), Symbol)
                and "pointer" not in symbol.attributes
            ):
                yield from self.on(Variable(symbol), None, directive, "writes")


def _is_shown(need: Need, access: Access) -> bool:
    """Whether a need to read concerns what a pointer member of an object shows."""
    links = need.place.links if need.place and need.action == "reads" else ()
    inner = len(need.place.variable.members) - len(access.variable.members) if need.place else 0
    return inner > 0 and any(link.symbol and "pointer" in link.symbol.attributes for link in links[-inner:])


def _is_whole(target: Designator) -> bool:
    subscripts = (index for part in target.reference.parts[-1:] for index in part.arguments or ())
    is_plain = target.exact and not target.reference.substring and all(index.key == ":" for index in subscripts)
    return is_plain and all(step.symbol and not step.symbol.rank for step in target.steps[:-1])

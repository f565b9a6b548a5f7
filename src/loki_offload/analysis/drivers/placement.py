"""Tells the device code of a region (block loops and kernel calls) from its host code."""

from __future__ import annotations

from loki_offload.analysis.calls.invocations import Invocation
from loki_offload.analysis.drivers.regions import Region
from loki_offload.analysis.effects.access import Access, Mode
from loki_offload.analysis.names.symbols import Variable
from loki_offload.analysis.project import Project
from loki_offload.fortran.constructs import Loop
from loki_offload.fortran.expressions import Reference
from loki_offload.fortran.nodes import Element, Expression, Statement
from loki_offload.fortran.statements import Assignment, Call, Directive


class Placement:
    """A block loop is the loop that picks the block for a kernel call, a view update or a store.

    A time loop around it stays on the host. `!$loki driver-loop` before a loop settles the matter.
    """

    def __init__(self, region: Region, project: Project) -> None:
        self.region, self._project = region, project
        self._bystanders: set[Statement] = set()
        self._bystanders = self._find_bystanders()
        found = [loop for element in region.body for loop in element.find(Loop) if _is_marked(loop)]
        for statement in region.statements:
            if _is_view_update(statement) or self._kernel_calls(statement):
                found += self._loop_of_call(statement, found)
        with_calls = list(found)
        for statement in region.statements:
            if isinstance(statement, Assignment):
                found += self._loop_of_store(statement, with_calls)
        if not found and not any(map(self._kernel_calls, region.statements)):
            found = [loop for element in region.body for loop in element.find(Loop) if self._only_computes(loop)]
        outermost = {loop for loop in found if not any(each in found for each in loop.ancestors())}
        self.block_loops: list[Loop] = sorted(outermost, key=lambda loop: loop.start)

    def block_loop(self, element: Element) -> Loop | None:
        return next((loop for loop in self.block_loops if loop.holds(element)), None)

    def on_device(self, statement: Statement) -> bool:
        if self.block_loop(statement):
            return True
        return bool(self._kernel_calls(statement)) and not self._project.effects(statement).host_only

    def is_kernel_call(self, invocation: Invocation) -> bool:
        return not invocation.intrinsic and not self._project.excludes(invocation)

    def _kernel_calls(self, statement: Statement) -> list[Invocation]:
        """The calls that hand an array or object to a kernel, or let it reach one. An operator launches nothing."""
        accesses = () if statement in self._bystanders else self._project.effects(statement).accesses
        calls = (access.invocation for access in accesses if access.invocation and _is_bulk(access))
        named = (call for call in dict.fromkeys(calls) if not call.implicit)
        return [call for call in named if self.is_kernel_call(call) and (call.is_call or call.targets)]

    def _find_bystanders(self) -> set[Statement]:
        """The calls beside the work that take no array and share no data with it, such as those of a timer."""
        calls = [each for each in self.region.statements if self._kernel_calls(each)]
        others = [each for each in calls if not any(map(_names_an_array, self._project.effects(each).accesses))]
        work = [each for each in calls if each not in others]
        if not work or not others:
            return set()
        shared = {each.variable.root for each in self._project.accesses(*work) if _is_bulk(each)}
        found = set()
        for call in others:
            loop = next((each for each in self.region.around(call) if isinstance(each, Loop)), None)
            roots = (each.variable.root for each in self._project.effects(call).accesses)
            if (loop is None or any(map(loop.holds, work))) and shared.isdisjoint(roots):
                found.add(call)
        return found

    def _loop_of_call(self, statement: Statement, known: list[Loop]) -> list[Loop]:
        loops = [each for each in self.region.around(statement) if isinstance(each, Loop)]
        if not loops or any(loop in known for loop in loops):
            return []
        if isinstance(statement, Call) and _is_view_update(statement):
            chosen = self._driving(list(statement.arguments), loops) or loops[:1]
            is_time_loop = any(map(chosen[0].holds, known)) and not self._feeds_work(statement, chosen[0])
            return [] if is_time_loop else chosen
        accesses = self._project.effects(statement).accesses
        written = [access for access in accesses if access.mode & Mode.WRITE]
        driving = self._driving(_last_subscripts(written), loops) or self._driving(_last_subscripts(accesses), loops)
        if driving or self._project.effects(statement).host_only:
            return driving
        return [] if self._needs_host(loops[0]) or any(map(loops[0].holds, known)) else loops[:1]

    def _feeds_work(self, update: Call, loop: Loop) -> bool:
        """Whether a kernel call or an assignment later in a loop names the group of a view update."""
        later = (each for each in loop.find(Statement) if each.start > update.start)
        work = (each for each in later if isinstance(each, Assignment) or self._kernel_calls(each))
        names = (reference.name for each in work for part in each.expressions for reference in part.find(Reference))
        return update.callee.name in names

    def _loop_of_store(self, statement: Assignment, with_calls: list[Loop]) -> list[Loop]:
        loops = [each for each in self.region.around(statement) if isinstance(each, Loop)]
        target = self._project.resolve(statement.target)
        subscripts = target.steps[-1].subscripts if target else None
        if not subscripts or len(subscripts) < 2:
            return []
        return [
            loop
            for loop in self._driving([subscripts[-1]], loops)
            if not self._needs_host(loop)
            and not any(loop.holds(other) for other in with_calls)
            and (not with_calls or any(_same_range(loop, other) for other in with_calls))
        ]

    def _only_computes(self, loop: Loop) -> bool:
        """Whether a counted loop fills arrays, and could be all that a region is there for."""
        stores = any(each.mode & Mode.WRITE and _is_bulk(each) for each in self._project.accesses(loop))
        counted = bool(loop.control) or "concurrent" in loop.header.mask
        return counted and stores and not self._needs_host(loop) and not any(loop.find(Call))

    def _needs_host(self, loop: Loop) -> bool:
        return any(self._project.effects(statement).host_only for statement in loop.find(Statement))

    def _driving(self, indices: list[Expression], loops: list[Loop]) -> list[Loop]:
        """The innermost loop in which one of the indices changes."""
        designators = (self._project.resolve(each) for index in indices for each in index.find(Reference))
        variables: set[Variable] = {designator.variable for designator in designators if designator}
        for loop in loops:
            if any(each.mode & Mode.WRITE and each.variable in variables for each in self._project.accesses(loop)):
                return [loop]
        return []


def _is_view_update(statement: Statement) -> bool:
    return isinstance(statement, Call) and statement.name == "update_view"


def _is_bulk(access: Access) -> bool:
    steps = access.designator.steps if access.designator else ()
    symbols = [access.variable.root, *(step.symbol for step in steps)]
    return any(
        symbol is None or symbol.rank or symbol.is_derived or "imported" in symbol.attributes for symbol in symbols
    )


def _names_an_array(access: Access) -> bool:
    steps = access.designator.steps if access.designator else ()
    return any(step.symbol is None or step.symbol.rank or "imported" in step.symbol.attributes for step in steps)


def _last_subscripts(accesses: list[Access]) -> list[Expression]:
    steps = (step for access in accesses if access.designator for step in access.designator.steps)
    return [step.subscripts[-1] for step in steps if step.subscripts]


def _same_range(first: Loop, second: Loop) -> bool:
    return [each.key for each in first.control[1:]] == [each.key for each in second.control[1:]]


def _is_marked(loop: Loop) -> bool:
    siblings = loop.branch.body if loop.branch else []
    for element in reversed(siblings[: siblings.index(loop)]):
        if not isinstance(element, Directive):
            break
        if element.starts_with("loki", "driver-loop") or element.starts_with("loki", "loop gang"):
            return True
    return False

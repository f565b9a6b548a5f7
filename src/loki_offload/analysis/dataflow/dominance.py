"""What surely runs before what in a routine, and which values stay the same on the way."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Hashable, Iterable
from functools import cached_property
from itertools import pairwise
from operator import attrgetter

from loki_offload.analysis.dataflow.graph import ControlFlowGraph, Node
from loki_offload.analysis.dataflow.paths import RepeatedTests, reached_without
from loki_offload.analysis.dataflow.variables import type_keyword
from loki_offload.analysis.effects.access import Access, Mode
from loki_offload.analysis.names.derived_types import symbols_on_path, type_of
from loki_offload.analysis.names.designators import Designator
from loki_offload.analysis.names.symbols import Symbol, Variable
from loki_offload.analysis.project import Project
from loki_offload.fortran.constructs import If, Loop
from loki_offload.fortran.expressions import Reference
from loki_offload.fortran.nodes import Branch, Element, Expression, Statement
from loki_offload.fortran.units import Routine

_WORD = re.compile(r"\w+")


class Flow:
    """The statements in `harmless` are taken to change nothing, and the variables in `volatile` to change anywhere."""

    def __init__(
        self,
        routine: Routine,
        project: Project,
        harmless: Collection[Statement] = (),
        volatile: Collection[Variable] = (),
    ) -> None:
        self._routine, self._project = routine, project
        self._harmless = harmless
        self._volatile: dict[Symbol, list[Variable]] = {}
        for variable in volatile:
            self._volatile.setdefault(variable.root, []).append(variable)
        self._onward: dict[Node, set[Node]] = {}
        self._between: dict[tuple[Statement, Statement], list[Statement]] = {}
        self._bypassed: dict[Hashable, Collection[Node]] = {}
        self._changes_of: dict[Statement, dict[Symbol, list[Access]]] = {}

    def between(self, first: Statement, second: Statement) -> list[Statement]:
        """What may run after the latest run of `first` and before `second`, in source order."""
        if (first, second) not in self._between:
            graph, start, end = self._graph, self._node(first), self._node(second)
            if start is None or end is None:
                return list(self._routine.statements)
            if start not in self._onward:
                self._onward[start] = _reachable(start, start, lambda node: [later for later, _ in node.successors])
            nodes = self._onward[start] & _reachable(end, start, lambda node: node.predecessors)
            statements = {statement for node in nodes if (statement := graph.running_at(node))}
            self._between[first, second] = sorted(statements, key=attrgetter("start"))
        return list(self._between[first, second])

    def dominates(self, first: Statement, second: Statement) -> bool:
        """Whether `first` has surely run when `second` does, in the same turn of every loop around both."""
        return self.jointly_dominate([first], second)

    def jointly_dominate(self, statements: Iterable[Statement], second: Statement) -> bool:
        """The same for one or another of some statements, such as one in each branch of an IF."""
        loops = [outer for outer in second.ancestors() if isinstance(outer, Loop) and outer.header is not second]
        by_loop: dict[Loop | None, set[Statement]] = {}
        for first in (statement for statement in statements if statement is not second):
            shared = next((loop for loop in loops if loop.holds(first) and loop.header is not first), None)
            by_loop.setdefault(shared, set()).add(first)
        end = self._node(second)
        return end is not None and any(
            end not in self._bypassing(frozenset(firsts), loop, second) for loop, firsts in by_loop.items()
        )

    def is_steady(self, expression: Expression, statements: Iterable[Statement]) -> bool:
        """Whether an expression has no side effects and keeps its value while the statements run."""
        needs = self._needs(expression)
        if needs is None or any(self._is_volatile(need, change) for need, change in needs.items()):
            return False
        is_global = any(variable.root.is_global and "parameter" not in variable.root.attributes for variable in needs)
        shared = [need for need, change in needs.items() if change & Mode.WRITE and _has_address(need)]
        for need in shared:
            for target in self._project.summaries.aliases(self._routine).targets(need):
                needs[target] = needs.get(target, Mode.NONE) | Mode.WRITE
        for statement in statements if needs else ():
            if statement in self._harmless:
                continue
            effects = self._project.effects(statement) if is_global else None
            if effects and effects.unseen and not all(map(self._project.excludes, effects.invocations)):
                return False
            changes = self._changes(statement)
            for need, change in needs.items():
                for access in changes.get(need.root, ()):
                    if access.mode & change and access.variable.overlaps(need):
                        return False
            writes = (access.variable for own in changes.values() for access in own if access.mode & Mode.WRITE)
            if shared and any(_may_show(a, b) or _may_show(b, a) for a in writes for b in shared):
                return False
        return True

    def means_the_same(self, expression: Expression, place: Statement) -> bool:
        """Whether every name in an expression stands for the same thing at another place."""
        for reference in expression.find(Reference):
            here, there = (self._project.lookup(reference.name, each) for each in (expression.statement, place))
            if getattr(here, "selector", here) is not getattr(there, "selector", there):
                return False
        return True

    def can_name(self, designator: Designator, place: Statement) -> bool:
        """Whether a designator spelt without its ASSOCIATE names leads to the same object at a place."""
        first = designator.steps[0]
        meaning = self._project.lookup(first.name, place)
        if meaning is not designator.root and (meaning or "undeclared" not in designator.root.attributes):
            return False
        for outer, step in pairwise(designator.steps):
            if step.symbol is None and outer.symbol and type_of(outer.symbol):
                return False  # only SELECT TYPE reveals this member
        earlier = (step for step in designator.steps if step.reference.statement.start < place.start)
        of_objects = (step for step in earlier if step.symbol and step.symbol.is_derived)
        subscripts = (each for step in of_objects for each in step.subscripts or ())
        return all(self.is_steady(each, self.between(each.statement, place)) for each in subscripts)

    @property
    def _graph(self) -> ControlFlowGraph:
        return self._project.control_flow(self._routine)

    def _is_volatile(self, need: Variable, change: Mode) -> bool:
        """Whether an object is there does not depend on its members."""
        others = self._volatile.get(need.root, ())
        return any(other.overlaps(need) if change & Mode.WRITE else other.holds(need) for other in others)

    def _node(self, statement: Statement) -> Node | None:
        """None for a preprocessor line, and for a statement of another routine or of an included file."""
        return self._graph.exit if statement is self._routine.footer else self._graph.node_of.get(statement)

    def _bypassing(self, firsts: frozenset[Statement], loop: Loop | None, second: Statement) -> Collection[Node]:
        """Where control can get with none of them run since a loop's turn began, in the builds that have `second`."""
        key = firsts, loop, second.conditions, second.line.openmp_only
        if key not in self._bypassed:
            graph = self._graph
            barriers = {graph.node_of[first] for first in firsts if first in graph.node_of}
            if second.line.openmp_only:  # then the branch round a `!$` line is never taken
                barriers |= {graph.nodes[graph.span([first]).start] for first in firsts if first in graph.node_of}
            build = set() if self._changes_macros else {condition.test for condition in second.conditions}
            tests = RepeatedTests(firsts, self._project, self.is_steady)
            starts = [graph.entry, *([graph.top[loop]] if loop else [])]
            self._bypassed[key] = reached_without(barriers, starts, graph, tests, build)
        return self._bypassed[key]

    @cached_property
    def _changes_macros(self) -> bool:
        """Whether a preprocessor test may come out otherwise when it is made again."""
        tests = {condition.test for statement in self._routine.statements for condition in statement.conditions}
        return any(not self._routine.changed_macros.isdisjoint(_WORD.findall(test)) for test in tests)

    def _changes(self, statement: Statement) -> dict[Symbol, list[Access]]:
        if statement not in self._changes_of:
            changes = self._changes_of[statement] = {}
            for access in self._project.effects(statement).accesses:
                if access.mode & (Mode.WRITE | Mode.REPOINT):
                    changes.setdefault(access.variable.root, []).append(access)
        return self._changes_of[statement]

    def _needs(self, expression: Expression) -> dict[Variable, Mode] | None:
        """The variables in an expression, with the changes that would matter. None if it calls a user's function."""
        calls = self._project.effects(expression.statement).invocations
        if any(call.implicit and expression.holds(call.reference) for call in calls):
            return None
        needs: dict[Variable, Mode] = {}
        inquired: dict[Expression, Mode] = {}
        for reference in expression.find(Reference):
            if designator := self._project.resolve(reference):
                change = inquired.get(reference, Mode.WRITE | Mode.REPOINT)
                if change:
                    needs[designator.variable] = needs.get(designator.variable, Mode.NONE) | change
            elif call := self._project.invocation(reference):
                if not call.intrinsic or call.name.startswith(("omp_", "acc_")):
                    return None
                if call.arguments and call.name in ("present", "size", "lbound", "ubound", "allocated", "associated"):
                    moves = Mode.REPOINT | Mode.REALLOCATE
                    inquired[call.arguments[0]] = Mode.NONE if call.name == "present" else moves
        return needs


def _has_address(variable: Variable) -> bool:
    return any(each and not each.attributes.isdisjoint(("pointer", "target")) for each in symbols_on_path(variable))


def _may_show(pointer: Variable, target: Variable) -> bool:
    """Whether both are scalars of one type, and any code may have aimed the first at the second."""
    own, other = symbols_on_path(pointer)[-1], symbols_on_path(target)[-1]
    is_scalar = own and other and "pointer" in own.attributes and not (own.rank or other.rank or own.is_derived)
    return bool(is_scalar) and type_keyword(own) == type_keyword(other) and _has_address(target)


def _reachable(start: Node, barrier: Node, neighbours: Callable[[Node], list[Node]]) -> set[Node]:
    """The nodes one or more steps away, on paths that do not go through the barrier."""
    found, pending = {barrier}, [start]
    while pending:
        for node in neighbours(pending.pop()):
            if node not in found:
                found.add(node)
                pending.append(node)
    return found - {barrier}


def branches_around(element: Element) -> list[Branch]:
    """The branches whose bodies hold an element, outermost first."""
    found = []
    inner: Element | None = element
    while inner and inner.branch:
        construct = inner.branch.construct
        if inner is not construct.header:
            found.append(inner.branch)
        inner = construct
    return found[::-1]


def condition_of(branch: Branch) -> Expression | None:
    """The condition that alone decides whether a branch runs: that of the first branch of an IF."""
    construct = branch.construct
    is_first = isinstance(construct, If) and branch is construct.branches[0] and not branch.header.line.spliced
    return branch.header.expressions[0] if is_first and branch.header.expressions else None

"""What surely runs before what in a routine, and which values stay the same on the way."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from functools import cached_property
from itertools import pairwise

from loki_offload.analysis.effects.access import Mode
from loki_offload.analysis.names.derived_types import type_of
from loki_offload.analysis.names.designators import Designator
from loki_offload.analysis.names.symbols import Variable
from loki_offload.analysis.project import Project
from loki_offload.fortran.constructs import Associate, Block, If, Loop
from loki_offload.fortran.expressions import Literal, Reference
from loki_offload.fortran.nodes import Branch, Element, Expression, Statement
from loki_offload.fortran.statements import jump_labels
from loki_offload.fortran.units import Routine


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
        self._harmless, self._volatile = harmless, volatile

    def between(self, first: Statement, second: Statement) -> list[Statement]:
        """What may run after the latest run of `first` and before `second`."""
        loops = [each for each in second.ancestors() if isinstance(each, Loop) and not each.holds(first)]
        loops = [loop for loop in loops if loop.header is not second or not loop.control]
        end = loops[-1].end if loops else second.start
        return [each for each in self._routine.statements if first.start < each.start < end]

    def dominates(self, first: Statement, second: Statement) -> bool:
        """Whether `first` has surely run when `second` does, in the same turn of every loop around both."""
        compiled = {each.test for each in first.conditions} <= {each.test for each in second.conditions}
        if first.start >= second.start or not compiled or (first.line.openmp_only and not second.line.openmp_only):
            return False
        for jump, labels in self._jumps:
            if not first.start < jump.start < second.start and any(
                first.start < each.start <= second.start and each.label in labels for each in self._routine.statements
            ):
                return False
        around_second = branches_around(second)
        return all(
            self._repeated(branch, around_second, second)
            for branch in branches_around(first)
            if branch not in around_second
        )

    def is_steady(self, expression: Expression, statements: Iterable[Statement]) -> bool:
        """Whether an expression has no side effects and keeps its value while the statements run."""
        needs = self._needs(expression)
        if needs is None or any(variable.overlaps(other) for variable in needs for other in self._volatile):
            return False
        is_global = any(variable.root.is_global and "parameter" not in variable.root.attributes for variable in needs)
        for statement in statements if needs else ():
            if statement in self._harmless:
                continue
            effects = self._project.effects(statement)
            excluded = self._project.excludes
            if is_global and effects.unseen and not all(map(excluded, effects.invocations)):
                return False
            for access in effects.accesses:
                if any(access.mode & change and access.variable.overlaps(each) for each, change in needs.items()):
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

    @cached_property
    def _jumps(self) -> list[tuple[Statement, list[int]]]:
        return [(each, labels) for each in self._routine.statements if (labels := jump_labels(each))]

    def _repeated(self, branch: Branch, around_second: list[Branch], second: Statement) -> bool:
        """Whether a branch has surely been taken, as it always is or as its test is made again."""
        construct = branch.construct
        if type(construct) in (Associate, Block):
            return not construct.name
        test = condition_of(branch)
        return test is not None and any(
            (again := condition_of(other)) is not None
            and again.key == test.key
            and _strings(again) == _strings(test)
            and self.means_the_same(test, other.header)
            and self.is_steady(test, self.between(branch.header, second))
            for other in around_second
        )

    def _needs(self, expression: Expression) -> dict[Variable, Mode] | None:
        """The variables in an expression, with the changes that would matter. None if it calls a user's function."""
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
                    inquired[call.arguments[0]] = Mode.NONE if call.name == "present" else Mode.REPOINT
        return needs


def _strings(expression: Expression) -> list[str]:
    return [each.code for each in expression.find(Literal) if "'" in each.key]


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

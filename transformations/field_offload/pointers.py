"""The pointers that stand in for views."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from loki_offload.analysis import Designator, Mode, Project, Proof, Symbol, Variable, branches_around, condition_of
from loki_offload.fortran import (
    Element,
    Expression,
    If,
    Jump,
    Loop,
    Reference,
    Routine,
    Select,
    Statement,
    compiled_when,
    jump_labels,
)
from loki_offload.transformations import field_api
from loki_offload.transformations.field_offload.views import RegionViews, ViewUse
from loki_offload.transformations.syntax import STATUS_TESTS, squeezed


@dataclass(eq=False)
class FieldPointer:
    """One field of one region or residency. FIELD API moves it, unless `by_directives`."""

    name: str
    by_directives: bool
    start: Element  # where it is fetched
    uses: list[ViewUse] = field(default_factory=list)
    blocks: dict[Expression, Expression | Variable | None] = field(default_factory=dict)  # what each use shows
    guards: list[str] = field(default_factory=list)  # the tests under which it is fetched
    proof: Proof | None = None
    is_stored_to: bool = False  # by later host code, perhaps, and no restored view tells FIELD API so

    @property
    def field(self) -> str:
        return self.uses[0].field_text

    @property
    def written(self) -> bool:
        return any(use.mode & Mode.WRITE for use in self.uses)

    @property
    def may_be_outdated(self) -> bool:
        """Whether one copy may change unknown to FIELD API. No GET_VIEW comes before a store through a whole field."""
        return self.written or not self.blocked or self.is_stored_to

    @property
    def view(self) -> Symbol:
        symbol = self.uses[0].designator.symbol
        assert symbol
        return symbol

    @property
    def rank(self) -> int:
        return self.uses[0].field_rank

    @property
    def blocked(self) -> bool:
        return self.uses[0].source.blocked

    @property
    def shape_only(self) -> bool:
        return not any(use.mode & Mode.UPDATE for use in self.uses)

    @property
    def write_only(self) -> bool:
        return self.proof is not None and self.proof.holds

    @property
    def clause(self) -> Literal["in", "inout", "out", "create"]:
        return "create" if self.shape_only else "out" if self.write_only else "inout" if self.written else "in"

    @property
    def variables(self) -> list[Variable]:
        """The views that show the field."""
        return list(dict.fromkeys(use.designator.variable for use in self.uses))

    @property
    def statements(self) -> list[Statement]:
        return [use.reference.statement for use in self.uses]

    @property
    def element(self) -> str:
        return squeezed(self.view.type.code).replace("kind=", "") if self.view.type else ""

    @property
    def compiled(self) -> str:
        """The preprocessor test under which the field is used; it may not even exist otherwise."""
        return compiled_when((each.conditions for each in self.statements), self.start.conditions)

    @property
    def alias_class(self) -> tuple[int, str]:
        """Two pointers may show the same field only if this is equal."""
        return self.rank, self.element.replace("double", "real")[:4]

    def element_type(self, driver: Routine, project: Project) -> str:
        view = self.view
        assert view.type
        names = re.findall(r"\b[a-z]\w*\b(?!\s*=)", view.type.code.lower().partition("(")[2])
        visible = all(
            (meaning := view.scope.lookup(each)) and meaning is project.scope(driver).lookup(each) for each in names
        )
        spec = view.type.code
        if not visible or len(view.entities) > 1:
            steps = self.uses[0].designator.steps
            path = "%".join(
                step.spelling + (f"({','.join('1' * len(step.subscripts))})" if step.subscripts else "")
                for step in steps[:-1]
            )
            spec = f"{view.type.keyword.replace('doubleprecision', 'real')}(kind=kind({path}%{view.spelling}))"
        return spec

    def declaration(self, driver: Routine, project: Project) -> str:
        """Members of gangs and stacks are strided across blocks, unless they are packed or the view says otherwise."""
        spec = self.element_type(driver, project)
        is_vouched_for = not self.blocked and "contiguous" in self.view.attributes
        contiguous = ", contiguous" if self.by_directives or is_vouched_for else ""
        return f"{spec}, pointer{contiguous}, dimension({','.join(':' * self.rank)}) :: {self.name}"


def merged(pointers: Sequence[FieldPointer], start: Element) -> list[FieldPointer]:
    """One pointer for each field that several regions use."""
    by_name: dict[str, FieldPointer] = {}
    for pointer in pointers:
        use = pointer.uses[0]
        guards = field_api.existence_tests(use.designator, use.shared_steps)
        joint = by_name.setdefault(
            pointer.name, FieldPointer(pointer.name, pointer.by_directives, start, guards=guards)
        )
        joint.uses += pointer.uses
        joint.blocks |= pointer.blocks
        joint.is_stored_to |= pointer.is_stored_to
    return list(by_name.values())


def guards_of(pointer: FieldPointer, views: RegionViews) -> list[str]:
    shared, use = shared_conditions([use.reference.statement for use in pointer.uses], views), pointer.uses[0]
    needed = field_api.existence_tests(use.designator, use.shared_steps)
    return [*shared, *(test for test in needed if squeezed(test) not in map(squeezed, shared))]


def shared_conditions(statements: list[Statement], views: RegionViews) -> list[str]:
    """The tests, outermost first, that can be made as the region starts and without which none of them runs."""
    first, *others = (_fixed_conditions(statement, views) for statement in statements)
    shared = []
    for depth, condition in enumerate(first):
        if any(list(map(squeezed, each[depth : depth + 1])) != [squeezed(condition)] for each in others):
            break
        shared.append(condition)
    return shared


def _fixed_conditions(statement: Statement, views: RegionViews) -> list[str]:
    """The outer IF conditions around a statement that already have their value when the region starts."""
    region = views.region
    found: list[str] = []
    for branch in branches_around(statement):
        if not region.holds(branch.construct) or not isinstance(branch.construct, If):
            continue
        condition = condition_of(branch)
        if condition is None or branch.header.conditions != region.opening.conditions:
            break
        if not (
            views.flow.is_steady(condition, region.statements) and views.flow.means_the_same(condition, region.opening)
        ):
            break
        needed = _needed_for(condition, views)
        if needed is None and _may_be_skipped(branch.header, views):
            break
        found += [test for test in needed or () if squeezed(test) not in map(squeezed, found)]
        found.append(condition.code)
    return found


def _needed_for(condition: Expression, views: RegionViews) -> list[str] | None:
    """The tests under which it is safe to evaluate a condition ahead of its place, or None if no test shows that."""
    references, tests = list(condition.find(Reference)), []
    asked = {each.operands[0] for each in references if each.name in STATUS_TESTS.values() and each.operands}
    for designator in filter(None, map(views.project.resolve, references)):
        *holders, last = designator.steps
        if any(step.subscripts for step in holders):
            return None
        tests += field_api.existence_tests(designator, len(designator.steps) - (designator.reference in asked))
        if last.subscripts:
            if (bounds := _within_bounds(designator, views)) is None:
                return None
            tests += bounds
    # Where the condition makes such tests itself, it may well hold without them.
    return None if (tests and asked) or re.search(r"/(?!=)|mod", condition.key) else list(dict.fromkeys(tests))


def _within_bounds(element: Designator, views: RegionViews) -> list[str] | None:
    """A loop around a condition may run no turn, as for a list of no tracers, and its arrays are then empty."""
    array, subscripts = element.symbol, element.steps[-1].subscripts or ()
    if array is None or len(subscripts) != array.rank or not array.shape or array.shape[-1].key.endswith("*"):
        return None
    if not all(index.key.isdecimal() or (isinstance(index, Reference) and index.is_name) for index in subscripts):
        return None
    if any(views.project.type(index).rank != 0 for index in subscripts):
        return None
    used = filter(None, map(views.project.resolve, subscripts))
    tests = [test for index in used for test in field_api.existence_tests(index, len(index.steps))]
    name = element.spelt(len(element.steps), last_subscripts=False)
    numbered = enumerate(subscripts, 1)
    return tests + [f"lbound({name},{n}) <= {at.code} .and. {at.code} <= ubound({name},{n})" for n, at in numbered]


def _may_be_skipped(header: Statement, views: RegionViews) -> bool:
    earlier = (each for each in views.region.statements if each.start < header.start)
    around = views.region.around(header)
    is_in_inner_loop = sum(isinstance(each, Loop) for each in around) > 1
    return (
        is_in_inner_loop
        or any(isinstance(each, Select) for each in around)
        or any(isinstance(each, Jump) or jump_labels(each) for each in earlier)
    )

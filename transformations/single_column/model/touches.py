"""Which elements of which variables a statement reads and writes, through all its callees."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from loki_offload.analysis import Access, Designator, Mode, Symbol, Variable
from loki_offload.fortran import Element, Loop, Node, Routine, Statement
from loki_offload.transformations.variables import place_of

from .device_code import DeviceCode, Site, statements_in
from .formulas import Linear, linear, substituted
from .horizontal import Horizontal
from .reductions import operator_of, rounds
from .shapes import axes, declared_bounds
from .translation import in_caller, on_entry, portable

COLUMN = "the$column"  # stands for the variable of whichever column loop makes the access


class Touch(NamedTuple):
    """A read or write. `subscripts` has one for each dimension, or None where that is a range or not known."""

    variable: Variable
    writes: bool
    subscripts: tuple[Linear | None, ...]
    operator: str  # of the reduction that it is part of
    access: Access  # by the statement that was asked about
    inner: Callable[[], Touch] | None = None  # finds the callee's touch that it stands for

    @property
    def place(self) -> Node:
        """Where it is written, which may be in a callee."""
        return self.inner().place if self.inner else place_of(self.access)

    def pin(self, axis: int) -> Linear | None:
        """The subscript of a dimension, if that differs from column to column."""
        form = self.subscripts[axis] if axis < len(self.subscripts) else None
        return form if form and form.factor(COLUMN) and COLUMN not in form.without(COLUMN).names else None

    @property
    def column_axis(self) -> int | None:
        return next((axis for axis in range(len(self.subscripts)) if self.pin(axis)), None)


class _Export(NamedTuple):
    """A touch of a dummy as callers see it."""

    members: tuple[str, ...]
    writes: bool
    subscripts: tuple[Linear | None, ...]
    operator: str


@dataclass(frozen=True)
class _Exports:
    by_dummy: dict[str, list[_Export]]


class Touches:
    def __init__(self, code: DeviceCode) -> None:
        self._code, self._horizontal = code, Horizontal.of(code)
        self._sites = {site.invocation.reference: site for site in code.all_sites}
        self._own: dict[Statement, list[Touch]] = {}
        # These rest on no note, so later tasks can use them too.
        self._without_calls = code.context.shared("touches", dict[tuple[Statement, Loop | None], list[Touch]])
        self._of_dummies: dict[Routine, dict[str, list[Touch]]] = {}

    @classmethod
    def of_part(cls, code: DeviceCode) -> Touches:
        return code.for_this_task(cls, lambda: cls(code))

    def of(self, statement: Statement) -> list[Touch]:
        if statement not in self._own:
            loop = self._horizontal.loop_around(statement)
            key = statement, loop
            if (found := self._without_calls.get(key)) is None:
                found = [_in_column(each, loop.variable) if loop else each for each in self._made_by(statement)]
                if not any(each.dummy for each in self._code.accesses(statement)):
                    self._without_calls[key] = found
            self._own[statement] = found
        return self._own[statement]

    def _made_by(self, statement: Statement) -> Iterator[Touch]:
        passed = set()
        for access in self._code.accesses(statement):
            site = self._sites.get(access.invocation.reference) if access.invocation and access.dummy else None
            if site is None or access.designator is None:
                yield from self._direct(access, statement) if access.mode & Mode.UPDATE else ()
            elif access.dummy and access.dummy.owner is not site.callee:
                continue  # another specific of the same generic
            elif (site.invocation.reference, access.dummy) not in passed:
                passed.add((site.invocation.reference, access.dummy))
                yield from self._through(access, access.designator, site)

    def by_variable(self, elements: list[Element]) -> dict[Variable, list[Touch]]:
        """The touches of each variable that some code writes, with those of what it holds or is part of."""
        touches = [each for statement in statements_in(elements) for each in self.of(statement)]
        by_root: dict[Symbol, list[Touch]] = {}
        for touch in touches:
            by_root.setdefault(touch.variable.root, []).append(touch)
        written = dict.fromkeys(touch.variable for touch in touches if touch.writes)
        return {one: [each for each in by_root[one.root] if each.variable.overlaps(one)] for one in written}

    def _direct(self, access: Access, statement: Statement) -> Iterator[Touch]:
        designator = access.designator
        index = tuple(_index(designator)) if designator else ()
        operator = operator_of(access)
        if operator in ("+", "*") and rounds(access, self._code.project):
            operator = ""
        touch = Touch(access.variable, bool(access.mode & Mode.WRITE), index, operator, access)
        if access.statement is statement or not index:
            yield touch
            return
        for values in self._arguments_for(access.statement, statement):
            forms = (form and linear(substituted(str(form), values.get)) for form in index)
            yield touch._replace(subscripts=tuple(forms))

    def _arguments_for(self, wanted: Statement, user: Statement) -> Iterator[dict[str, str]]:
        """What the dummies of a statement function stand for, each time that another statement evaluates it."""
        for call in self._code.project.effects(user).invocations:
            definition = self._code.definition(call.name, user)
            if definition is None or definition is user:
                continue
            dummies = definition.target.operands
            given = {dummy.key: actual.key for dummy, actual in zip(dummies, call.reference.operands, strict=False)}
            if definition is wanted:
                yield given
            for inner in self._arguments_for(wanted, definition):
                yield {name: substituted(text, given.get) for name, text in inner.items()}

    def _through(self, access: Access, actual: Designator, site: Site) -> Iterator[Touch]:
        dummy, project, outer = access.dummy, self._code.project, axes(actual)
        assert dummy
        taken = [position for position, axis in enumerate(outer) if axis.is_range]
        reshaped = len(taken) != dummy.rank
        # With sequence association only the first dimensions of the two still go together.
        first = [position for position, axis in enumerate(outer) if axis.step == len(actual.steps) - 1]
        given = _index(actual)
        for position in first[: dummy.rank] if reshaped else ():
            given[position] = None
        for count, touch in enumerate(self.exports(site.callee).by_dummy.get(dummy.name, ())):
            forms = [form and in_caller(str(form), site, project) for form in touch.subscripts]
            forms += [None] * (dummy.rank - len(forms))
            index = list(given)
            for number, position in enumerate((taken or first)[: min(dummy.rank, 1)] if reshaped else taken):
                lower = portable(declared_bounds(dummy, number).lower, site.callee.last, project)
                form, start = forms[number], in_caller(lower, site, project)
                if form and start:
                    index[position] = linear(str(outer[position].element(linear(form).minus(linear(start)))).lower())
            index += [linear(form.lower()) if form else None for form in forms[dummy.rank :]]
            inner = partial(self._behind, site.callee, dummy.name, count)
            yield Touch(actual.variable / touch.members, touch.writes, tuple(index), touch.operator, access, inner)

    def exports(self, kernel: Routine) -> _Exports:
        """From the note on a kernel, which is made first if the kernel is one of this part."""
        if not self._code.noted(_Exports, kernel) and self._code.is_own(kernel):
            by_dummy = {
                name: [_Export(each.variable.members, each.writes, each.subscripts, each.operator) for each in touches]
                for name, touches in sorted(self._distinct(kernel).items())
            }
            self._code.note(kernel, _Exports(by_dummy))
        return self._code.noted(_Exports, kernel)[0]

    def _behind(self, kernel: Routine, dummy: str, count: int) -> Touch:
        touches = self if self._code.is_own(kernel) else Touches.of_part(self._code.from_inside(kernel))
        return touches._distinct(kernel)[dummy][count]

    def _distinct(self, kernel: Routine) -> dict[str, list[Touch]]:
        """The distinct touches of each dummy, with subscripts in terms of what the kernel is given."""
        if kernel not in self._of_dummies:
            found = self._of_dummies[kernel] = {}  # a recursive call, which is refused later, finds it empty
            settled: dict[Linear | None, Linear | None] = {None: None}
            distinct: dict[tuple[object, ...], Touch] = {}
            for touch in (each for statement in self._code.statements(kernel) for each in self.of(statement)):
                root = touch.variable.root
                if (
                    root.owner is kernel
                    and "dummy" in root.attributes
                    and not (touch.writes and "value" in root.attributes)
                ):
                    for form in set(touch.subscripts) - set(settled):
                        text = on_entry(str(form), kernel, self._code)
                        settled[form] = linear(text.lower()) if text else None
                    outside = touch._replace(subscripts=tuple(settled[form] for form in touch.subscripts))
                    distinct.setdefault(outside[:4], outside)
            for touch in distinct.values():
                found.setdefault(touch.variable.root.name, []).append(touch)
        return self._of_dummies[kernel]


def note_touches(code: DeviceCode) -> None:
    """Tell callers what the kernels do to their dummies."""
    for kernel in code.kernels:
        Touches.of_part(code).exports(kernel)


def common_pin(touches: Iterable[Touch]) -> tuple[int, Linear] | None:
    """The dimension and subscript by which all these touches keep to their own column, if there is one."""
    first, *others = touches
    for axis in range(len(first.subscripts)):
        if (form := first.pin(axis)) and all(each.pin(axis) == form for each in others):
            return axis, form
    return None


def common_operator(touches: list[Touch]) -> str:
    operators = {touch.operator for touch in touches}
    return operators.pop() if len(operators) == 1 else ""


def _index(designator: Designator) -> list[Linear | None]:
    return [linear(axis.subscript.key) if axis.subscript and not axis.is_range else None for axis in axes(designator)]


def _in_column(touch: Touch, variable: str) -> Touch:
    def marked(form: Linear | None) -> Linear | None:
        if form is None or variable not in form.names:
            return form
        return linear(substituted(str(form), lambda name: COLUMN if name == variable else None))

    return touch._replace(subscripts=tuple(map(marked, touch.subscripts))) if touch.subscripts else touch

"""One element of an array expression, as text."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from loki_offload.analysis import ELEMENTAL_FUNCTIONS, INQUIRIES, Designator
from loki_offload.fortran import Expression, Keyword, Literal, Operation, Parenthesised, Range, Reference
from loki_offload.symbolic import Expr, formula
from loki_offload.transformations.syntax import indented

from ..editing.additions import Additions
from ..editing.references import respelt, with_operands
from ..model.device_code import Body, DeviceCode, routine_of
from ..model.horizontal import Horizontal
from ..model.shapes import Axis, axes
from ..model.types import numeric_type

Extent = list[Axis]  # the ranges of all operands that go together in one dimension
Offsets = list[Expr | None]  # how far from its start each dimension is taken; None leaves it a range

# For each reduction, its value for no elements and how it takes in one more.
_REDUCTIONS = {
    "sum": ("0", "{0} + ({1})"),
    "dot_product": ("0", "{0} + ({1})"),
    "product": ("1", "{0} * ({1})"),
    "maxval": ("-huge({0})", "max({0}, {1})"),
    "minval": ("huge({0})", "min({0}, {1})"),
    "any": (".false.", "{0} .or. ({1})"),
    "all": (".true.", "{0} .and. ({1})"),
    "count": ("0", "{0} + merge(1, 0, {1})"),
}


class NotElemental(Exception):
    """An array expression has a part whose elements cannot be had one by one."""


class Elements:
    """`before` gathers the lines that must run ahead of the whole statement.

    `column` gives the variable for loops over columns. It is None where the code works on one column already.
    """

    def __init__(
        self,
        body: Body,
        code: DeviceCode,
        horizontal: Horizontal,
        additions: Additions,
        column: Callable[[], str] | None,
    ) -> None:
        self._body, self._project, self._horizontal, self._additions = body, code.project, horizontal, additions
        self._column = column
        self._open: list[bool] = []
        self.before: list[str] = []
        self.subscripts: dict[Reference, list[str | None]] = {}  # what each array was last given

    @property
    def column_name(self) -> str:
        return self._column().lower() if self._column else ""

    def shape(self, expression: Expression) -> list[Extent]:
        if designator := self._project.resolve(expression):
            found: list[Extent] = []
            for axis in axes(designator):
                found += [[axis]] if axis.is_range else self.shape(axis.subscript) if axis.subscript else []
            if found and (not designator.exact or designator.reference.substring):
                raise NotElemental
            return found
        if not isinstance(expression, Reference):
            if not isinstance(expression, Operation | Parenthesised | Keyword | Literal | Range):
                raise NotElemental
            return self.joint(expression.operands)
        if reduction := self._reduction(expression):
            shape, dim = self.joint(reduction[0]), reduction[1]
            return [] if dim is None else shape[:dim] + shape[dim + 1 :]
        if spread := self._spread(expression):
            shape = self.shape(spread[0])
            return [*shape[: spread[1]], [], *shape[spread[1] :]]
        if self._is_elemental(expression):
            return self.joint(expression.operands)
        if not self._is_scalar_function(expression):
            raise NotElemental
        return []

    def joint(self, expressions: tuple[Expression, ...] | list[Expression]) -> list[Extent]:
        shapes = [shape for each in expressions if (shape := self.shape(each))]
        if len({len(each) for each in shapes}) > 1:
            raise NotElemental
        return [[axis for extent in extents for axis in extent] for extents in zip(*shapes, strict=True)]

    def column_dimension(self, shape: list[Extent]) -> int | None:
        for number, extent in enumerate(shape if self._column else ()):
            verdicts = [self._horizontal.is_horizontal(axis, self._body) for axis in extent]
            if True in verdicts or (verdicts and False not in verdicts):
                return number
        return None

    def needs_loop(self, expression: Expression) -> bool:
        """Whether it is a reduction over columns, or over the results of an elemental procedure."""
        reduction = self._reduction(expression) if isinstance(expression, Reference) else None
        try:
            if reduction is None:
                return False
            calls = (self._project.invocation(each) for whole in reduction[0] for each in whole.find(Reference))
            return self.column_dimension(self.joint(reduction[0])) is not None or any(
                each and each.targets and self.shape(each.reference) for each in calls
            )
        except NotElemental:
            return False

    @contextmanager
    def loops(self, shape: list[Extent], numbers: list[int], lines: list[str]) -> Iterator[tuple[Offsets, list[str]]]:
        """Add loops over some dimensions, outermost first, around the lines that are put in the list that it gives."""
        column, headers = self.column_dimension(shape), []
        result: Offsets = [None] * len(shape)
        for number in numbers:
            if not shape[number]:
                raise NotElemental
            over_columns = number == column and not any(self._open)
            axis, routine = shape[number][0], routine_of(self._body)
            name = (
                self._column()
                if over_columns and self._column
                else self._additions.variable(routine, f"loki_j{len(self._open) + 1}", "integer")
            )
            lower, upper = axis.bounds
            if axis.stride != "1" or "lbound(" in lower:
                lower, upper = "1", str(axis.extent)
            headers.append(f"do {name} = {lower}, {upper}")
            result[number] = formula(name) - formula(lower)
            self._open.append(over_columns)
        inner: list[str] = []
        try:
            yield result, inner
        finally:
            del self._open[len(self._open) - len(numbers) :]
        for header in reversed(headers):
            inner = [header, *indented(inner), "end do"]
        lines += inner

    def text(self, expression: Expression, offsets: Offsets, lines: list[str]) -> str:
        """One element of an expression, or its value if it is scalar. `lines` gets what must run just before."""
        is_array = bool(self.shape(expression))
        if is_array and (designator := self._project.resolve(expression)):
            return self._element(designator, offsets, lines)
        if isinstance(expression, Reference):
            if self._reduction(expression) and (is_array or self.needs_loop(expression)):
                return self._reduced(expression, offsets if is_array else [], lines if is_array else self.before)
            if spread := self._spread(expression):
                rest = offsets[: spread[1]] + offsets[spread[1] + 1 :]
                if offsets[spread[1]] is None and None in rest:
                    raise NotElemental
                return f"({self.text(spread[0], rest, lines)})"
            if not (self._is_elemental(expression) or self._project.resolve(expression)):
                return expression.code
        return with_operands(expression, lambda each: self.text(each, offsets, lines))

    def _element(self, designator: Designator, offsets: Offsets, lines: list[str]) -> str:
        remaining = iter(offsets)

        def changed(axis: Axis) -> str | None:
            if axis.subscript and not axis.is_range:
                return self.text(axis.subscript, [next(remaining) for _ in self.shape(axis.subscript)], lines)
            return None if (offset := next(remaining)) is None else str(axis.element(offset))

        taken = {axis: changed(axis) for axis in axes(designator)}
        self.subscripts[designator.reference] = list(taken.values())
        return respelt(designator, taken.get)

    def _reduced(self, call: Reference, outer: Offsets, lines: list[str]) -> str:
        reduction = self._reduction(call)
        assert reduction
        if None in outer:
            raise NotElemental
        (operands, dim), routine = reduction, routine_of(self._body)
        shape = self.joint(operands)
        values = operands if call.name == "dot_product" else operands[:1]
        total = self._additions.name(routine, f"loki_{call.name}")
        kind = {"any": "logical", "all": "logical", "count": "integer"}.get(call.name) or numeric_type(
            values, self._project
        )
        if not kind:
            raise NotElemental
        column = self.column_dimension(shape)
        numbers = [dim] if dim is not None else sorted(range(len(shape)), key=lambda each: (each != column, -each))
        start, update = _REDUCTIONS[call.name]
        opened, own = self._open, [f"{total} = {start.format(total)}"]
        self._open = opened if outer else []
        with self.loops(shape, numbers, own) as (offsets, inner):
            rest = iter(outer)
            offsets = [next(rest) if each is None else each for each in offsets]
            texts = [self.text(each, offsets, inner) for each in operands]
            value = "*".join(f"({each})" for each in texts) if call.name == "dot_product" else texts[0]
            guard = f"if ({texts[-1]}) " if len(operands) > len(values) else ""
            inner.append(f"{guard}{total} = {update.format(total, value)}")
        self._open = opened
        self._additions.declare(routine, f"{self._additions.spelt(routine, kind)} :: {total}")
        lines += own
        return total

    def _reduction(self, call: Reference) -> tuple[list[Expression], int | None] | None:
        """The array and mask of a reduction, and the dimension that it runs along if it leaves others."""
        if call.name not in _REDUCTIONS or self._project.lookup(call.name, call.statement) or not call.operands:
            return None
        operands, dim = [], None
        for index, argument in enumerate(call.operands):
            keyword, value = (argument.name, argument.value) if isinstance(argument, Keyword) else ("", argument)
            if keyword == "kind" or (keyword == "mask" and not index and call.name not in ("any", "all", "count")):
                raise NotElemental
            if index and (keyword == "dim" or not self.shape(value)):
                if not value.key.isdecimal():
                    raise NotElemental
                dim = int(value.key) - 1
            else:
                operands.append(value)
        return operands, dim if len(self.shape(operands[0])) > 1 else None

    def _spread(self, call: Reference) -> tuple[Expression, int] | None:
        if call.name != "spread" or self._project.lookup(call.name, call.statement):
            return None
        named = dict(zip(("source", "dim", "ncopies"), call.operands, strict=False))
        named = {name: each for name, each in named.items() if not isinstance(each, Keyword)}
        named |= {each.name: each.value for each in call.operands if isinstance(each, Keyword)}
        return (named["source"], int(named["dim"].key) - 1) if "dim" in named and named["dim"].key.isdecimal() else None

    def _is_elemental(self, call: Reference) -> bool:
        invocation = self._project.invocation(call)
        if invocation and invocation.targets:
            return all("elemental" in each.routine.signature.prefixes for each in invocation.targets)
        return invocation is not None and call.name in ELEMENTAL_FUNCTIONS

    def _is_scalar_function(self, call: Reference) -> bool:
        invocation = self._project.invocation(call)
        if invocation and invocation.targets:
            routines = [each.routine for each in invocation.targets]
            return not any(
                each.is_function and self._project.scope(each).symbols[each.signature.result].rank for each in routines
            )
        if call.name in ("lbound", "ubound", "shape"):
            return call.name != "shape" and len(call.operands) > 1
        return (
            invocation is None or call.name in INQUIRIES or self._project.lookup(call.name, call.statement) is not None
        )

"""One element of an array expression, as text."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from loki_offload.analysis import INQUIRIES, Designator, Mode, intrinsic_call
from loki_offload.fortran import Expression, Keyword, Operation, Parenthesised, Range, Reference, builder
from loki_offload.fortran.words import names_in, without_inquiries
from loki_offload.symbolic import Expr, formula
from loki_offload.transformations.syntax import with_operands

from ..editing.additions import Additions
from ..editing.held_values import Holders
from ..editing.references import respelt, rewritten
from ..model.array_operations import ArrayOperations, Extent, NotElemental, Reduction
from ..model.device_code import Body, DeviceCode, routine_of
from ..model.folding import folded, identity
from ..model.horizontal import Horizontal
from ..model.rearrangements import MatrixProduct, Shift, Transposition
from ..model.shapes import Axis, axes, evaluated
from ..model.types import common_type

Offsets = list[Expr | None]  # how far from its start each dimension is taken; None leaves it a range


class Elements:
    """`before` gathers the lines that must run ahead of the whole statement, and `totals` the reductions in those.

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
        self._body, self._code, self._horizontal, self._additions = body, code, horizontal, additions
        self._project, self._routine, self._column = code.project, routine_of(body), column
        self._open: list[bool] = []
        self.arrays = ArrayOperations(code.project)
        self.before: list[str] = []
        self.totals: dict[Reference, str] = {}
        self.holders = Holders(body, code, additions)
        self.declarations = self.holders.declarations
        self.subscripts: dict[Reference, list[str | None]] = {}  # what each array was last given

    @property
    def column_name(self) -> str:
        return self._column().lower() if self._column else ""

    def column_dimension(self, shape: list[Extent]) -> int | None:
        for number, extent in enumerate(shape if self._column else ()):
            verdicts = [self._horizontal.is_horizontal(axis, self._body) for axis in extent]
            if True in verdicts or (verdicts and False not in verdicts):
                return number
        return None

    def needs_loop(self, expression: Expression) -> bool:
        """Whether it is a rearrangement, or a reduction over one, over columns or over an elemental procedure."""
        try:
            reduction = self.arrays.reduction(expression)
            if reduction is None:
                return self.rearranges(expression, at_top=True)
            if self.rearranges(expression):
                return True
            calls = (self._project.invocation(part) for whole in reduction.operands for part in whole.find(Reference))
            return self.column_dimension(self.arrays.joint(reduction.operands)) is not None or any(
                call and call.targets and self.arrays.shape(call.reference) for call in calls
            )
        except NotElemental:
            return False

    def rearranges(self, expression: Expression, at_top: bool = False) -> bool:
        parts = [expression] if at_top else expression.find(Reference)
        return any(self.arrays.rearrangement(part) for part in parts)

    def reduce_ahead(self, expressions: Iterable[Expression]) -> None:
        """Work out the scalar reductions that need loops, innermost first.

        Those in inquiries are never evaluated, and those in constructors may depend on an implied DO.
        """
        for expression in expressions:
            call = self._project.invocation(expression) if isinstance(expression, Reference) else None
            is_inquiry = call is not None and call.intrinsic and call.name in INQUIRIES
            if is_inquiry or not isinstance(expression, Reference | Operation | Parenthesised | Keyword):
                continue
            self.reduce_ahead(expression.operands)
            if isinstance(expression, Reference) and self.needs_loop(expression) and not self.arrays.shape(expression):
                self.totals[expression] = self._reduced(expression, [], self.before)

    @contextmanager
    def loops(self, shape: list[Extent], numbers: list[int], lines: list[str]) -> Iterator[tuple[Offsets, list[str]]]:
        """Add loops over some dimensions, outermost first, around the lines that are put in the list that it gives."""
        column, controls = self.column_dimension(shape), []
        result: Offsets = [None] * len(shape)
        for number in numbers:
            if not shape[number] or not all(map(self._has_steady_bounds, shape[number])):
                raise NotElemental
            over_columns = number == column and not any(self._open)
            axis = shape[number][0]
            name = (
                self._column()
                if over_columns and self._column
                else self._additions.variable(self._routine, f"loki_j{len(self._open) + 1}", "integer")
            )
            lower, upper = axis.bounds
            if axis.stride != "1" or "lbound(" in lower:
                lower, upper = "1", str(axis.extent)
            controls.append((name, (lower, upper)))
            result[number] = formula(name) - formula(lower)
            self._open.append(over_columns)
        inner: list[str] = []
        try:
            yield result, inner
        finally:
            del self._open[len(self._open) - len(numbers) :]
        for name, bounds in reversed(controls):
            inner = builder.do_loop(name, bounds, inner)
        lines += inner

    def text(self, expression: Expression, offsets: Offsets, lines: list[str]) -> str:
        """One element of an expression, or its value if it is scalar. `lines` gets what must run just before."""
        if not self.arrays.shape(expression):
            return rewritten(expression, self.totals.get)
        if designator := self._project.resolve(expression):
            return self._element(designator, offsets, lines)
        if isinstance(expression, Reference) and self.arrays.reduction(expression):
            return self._reduced(expression, offsets, lines)
        if spread := self.arrays.spread(expression):
            rest = offsets[: spread.dim] + offsets[spread.dim + 1 :]
            if offsets[spread.dim] is None and None in rest:
                raise NotElemental
            return builder.expression("({})", self.text(spread.source, rest, lines))
        match self.arrays.rearrangement(expression):
            case Shift() as shift:
                return self._shifted(shift, offsets, lines)
            case MatrixProduct() as product:
                return self._multiplied(product, offsets, lines)
            case Transposition(matrix) if None not in offsets:
                return builder.expression("({})", self.text(matrix, offsets[::-1], lines))
            case Transposition():
                raise NotElemental
        if isinstance(expression, Reference) and (omissible := self.arrays.omissible(expression)):
            return self._with_or_without(expression, *omissible, offsets, lines)
        return with_operands(expression, lambda operand: self.text(operand, offsets, lines))

    def keeps_rank(self, expression: Expression, offsets: Offsets) -> bool:
        """Whether its text is an array in each dimension that stays a range. That of a SPREAD need not be."""
        return all(extent for extent, offset in zip(self.arrays.shape(expression), offsets, strict=True) if not offset)

    def _element(self, designator: Designator, offsets: Offsets, lines: list[str]) -> str:
        remaining = iter(offsets)

        def changed(axis: Axis) -> str | None:
            if axis.subscript and not axis.is_range:
                own = [next(remaining) for _ in self.arrays.shape(axis.subscript)]
                if own and not self.keeps_rank(axis.subscript, own):
                    raise NotElemental
                return self.text(axis.subscript, own, lines)
            return None if (offset := next(remaining)) is None else str(axis.element(offset))

        taken = {axis: changed(axis) for axis in axes(designator)}
        self.subscripts[designator.reference] = list(taken.values())
        return respelt(designator, taken.get, self.totals.get)

    def _with_or_without(
        self, call: Reference, array: Expression, tests: list[str], offsets: Offsets, lines: list[str]
    ) -> str:
        """A variable with one result of an elemental function, whose last argument is left out if it is not there."""
        typed = common_type([call], self._project)
        if None in offsets or not typed or len(tests) > 1:
            raise NotElemental
        result, name = self._additions.name(self._routine, f"loki_{call.name}"), call.code[: len(call.name)]
        arguments = [self.text(operand, offsets, lines) for operand in call.operands]
        given, omitted = (
            [builder.assignment(result, builder.reference(name, own))] for own in (arguments, arguments[:-1])
        )
        is_there = intrinsic_call(call.statement, self._project.scopes, tests[0], array.code)
        lines += builder.if_construct((is_there, given), (None, omitted))
        self.declarations.append((typed[1], result))
        return result

    def _shifted(self, shift: Shift, offsets: Offsets, lines: list[str]) -> str:
        extent, own = self.arrays.shape(shift.array)[shift.dim], offsets[shift.dim]
        if own is None or None in offsets or not extent or not all(map(self._has_steady_bounds, extent)):
            raise NotElemental
        before, after, count = offsets[: shift.dim], offsets[shift.dim + 1 :], extent[0].extent
        moved, place = own + formula(self.text(shift.shift, before + after, lines)), shift.array.statement
        if shift.is_circular:
            known = evaluated(str(count).lower(), place, self._project).value
            period = count if known is None or known > 0 else 1  # a compiler rejects 0 even in a loop without turns
            moved = formula(intrinsic_call(place, self._project.scopes, "modulo", moved, period))
            return builder.expression("({})", self.text(shift.array, [*before, moved, *after], lines))
        result, inside = self.holders.new("eoshift", shift.array, []), list[str]()
        zero = ".false." if self._project.type(shift.array).category == "logical" else "0"
        boundary = self.text(shift.boundary, before + after, lines) if shift.boundary else zero
        inside.append(builder.assignment(result, self.text(shift.array, [*before, moved, *after], inside)))
        tests = [builder.joined(" >= ", [moved, 0]), builder.joined(" < ", [moved, count])]
        lines += [builder.assignment(result, boundary), *builder.only_if([builder.joined(" .and. ", tests)], inside)]
        return result

    def _multiplied(self, product: MatrixProduct, offsets: Offsets, lines: list[str]) -> str:
        typed, (*rows, columns) = common_type(product, self._project), self.arrays.shape(product.left)
        if None in offsets or not typed:
            raise NotElemental
        total, place, scopes = self._additions.name(self._routine, "loki_matmul"), product.left, self._project.scopes
        joiner, operator = (" .and. ", ".or.") if typed[0] == "logical" else ("*", "+")
        lines.append(builder.assignment(total, identity(operator, total, False, place.statement, scopes)))
        with self.loops([columns + self.arrays.shape(product.right)[0]], [0], lines) as (shared, inner):
            left = self.text(product.left, offsets[: len(rows)] + shared, inner)
            right = self.text(product.right, shared + offsets[len(rows) :], inner)
            inner.append(folded(operator, total, builder.joined(joiner, [left, right]), place.statement, scopes))
        self.declarations.append((typed[1], total))
        return total

    def _has_steady_bounds(self, axis: Axis) -> bool:
        """Whether the variables in its declaration, which a loop repeats, still have the values that they had then."""
        given, symbol, code = axis.subscript, axis.symbol, self._code
        is_spelt_out = isinstance(given, Range) and given.lower and given.upper
        if is_spelt_out or not symbol or symbol.owner is not self._routine or not symbol.rank:
            return True
        bound = symbol.shape[axis.number]
        names = names_in(without_inquiries(bound.key))
        designators = (self._project.resolve(part) for part in bound.find(Reference) if part.name in names)
        return not any(
            access.mode & Mode.WRITE and access.variable.overlaps(designator.variable)
            for designator in designators
            if designator and designator.root.intent != "in"
            for statement in code.writers(self._routine, designator.root.name)
            for access in code.accesses(statement)
        )

    def _reduced(self, call: Reference, outer: Offsets, lines: list[str]) -> str:
        reduction = self.arrays.reduction(call)
        assert reduction
        typed = common_type(reduction.factors, self._project) if reduction.factors else ("integer", "integer")
        if None in outer or not typed:
            raise NotElemental
        (category, spelt), shape = typed, self.arrays.joint(reduction.operands)
        if category == "logical" and len(reduction.factors) > 1:
            reduction = reduction._replace(operator=".or.")
        total, column = self._additions.name(self._routine, f"loki_{call.name}"), self.column_dimension(shape)
        numbers = sorted(range(len(shape)), key=lambda number: (number != column, -number))
        start = identity(reduction.operator, total, category == "integer", call.statement, self._project.scopes)
        own = [builder.assignment(total, start)]
        with self.loops(shape, numbers if reduction.dim is None else [reduction.dim], own) as (offsets, inner):
            rest = iter(outer)
            self._fold(reduction, total, [offset or next(rest) for offset in offsets], inner)
        self.declarations.append((spelt, total))
        lines += own
        return total

    def _fold(self, reduction: Reduction, total: str, offsets: Offsets, lines: list[str]) -> None:
        factors = [self.text(factor, offsets, lines) for factor in reduction.factors] or ["1"]
        tests = [self.text(reduction.mask, offsets, lines)] if reduction.mask else []
        value = builder.joined(" .and. " if reduction.operator == ".or." else "*", factors)
        place = reduction.operands[0].statement
        lines += builder.only_if(tests, [folded(reduction.operator, total, value, place, self._project.scopes)])

"""Turns integer expressions into formulas."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence

from loki_offload.analysis import Symbol
from loki_offload.diagnostics import Refusal
from loki_offload.fortran import Expression, Keyword, Literal, Operation, Parenthesised, Range, Reference
from loki_offload.symbolic import INTEGER
from loki_offload.symbolic.computations import Computation, call, chain, literal, unknown
from loki_offload.transformations.legalize_indices.kinds import SHORT_KINDS, is_integer, kind_of
from loki_offload.transformations.legalize_indices.magnitudes import (
    ANY_SIZE,
    LIMIT,
    ROUNDING,
    UNKNOWN,
    Place,
    Role,
    elements,
    extent,
    reduction,
    size,
)
from loki_offload.transformations.legalize_indices.meanings import (
    EXTENT_INQUIRIES,
    LEFT_SHIFTS,
    SEARCHES,
    Meanings,
    argument_of,
    home_of,
)
from loki_offload.transformations.syntax import plain

SAME_KIND = frozenset(
    {"min", "max", "mod", "modulo", "sign", "dim", "merge", "abs", "sum", "product", "maxval", "minval"}
)
_OTHER_INTEGERS = frozenset({"int", "nint", "floor", "ceiling", "lbound", "len", "len_trim", "iand"})
_ANY_EXTENT = elements(LIMIT)


class Formulas:
    """`given` finds a symbol among the `bounds` of the configuration. `read` has the variables of all formulas made."""

    def __init__(self, meanings: Meanings, given: Callable[[Symbol], int | None]) -> None:
        self._meanings, self._given = meanings, given
        self.read: dict[Symbol, None] = {}
        self._dimensions: dict[Symbol, list[Place]] = {}

    def of(self, expression: Expression) -> Computation | None:
        """None for what is not known to be an integer."""
        if isinstance(expression, Literal):
            digits = INTEGER.fullmatch(expression.key)
            return literal(int(digits[1])) if digits else None
        if isinstance(expression, Parenthesised | Keyword):
            return self.of(expression.operands[0])
        if isinstance(expression, Operation):
            start = self.chain(expression)
            return start if len(start.operands) == len(expression.operands) else None
        if not isinstance(expression, Reference):
            return None
        if symbol := self._meanings.symbol(expression):
            if not is_integer(symbol):
                return None
            self.read[symbol] = None
            return unknown(self._meanings.key(symbol))
        return self._intrinsic(self._meanings.intrinsic(expression), expression)

    def chain(self, operation: Operation) -> Computation:
        """As much of the start of an operation as is integer arithmetic."""
        operands, operators = operation.operands, operation.operators
        is_arithmetic = len(operands) > 1 or operators[0] in "+-"
        if not is_arithmetic or not (first := self.of(operands[0])):
            return chain((), ())
        formulas, signs, previous = [first], [], ("", "")
        for operator, operand in zip(operators, operands[1:], strict=False):
            if operator not in ("*", "**", "+", "-", "/") or not (formula := self.of(operand)):
                break
            if operator == "**" == previous[0]:  # `a**b**c` is `a**(b**c)`, which is at most `(a**b)**(b**c)`
                formula = chain([formulas[-1], formula], ["**"])
            formulas.append(formula)
            signs.append(ROUNDING if operator == "*" and previous == ("/", operand.key) else operator)
            previous = (operator, operand.key)
        return chain(formulas, signs)

    def limit(self, symbol: Symbol) -> Computation | None:
        """What bounds an integer whatever it is given, if anything does."""
        if (given := self._given(symbol)) and not symbol.rank:
            return literal(given)
        if kind_of(symbol).lower() in SHORT_KINDS:
            return literal(2**15)
        if "parameter" not in symbol.attributes:
            return None
        try:
            return call("max", *((each.initial and self.of(each.initial)) or UNKNOWN for each in symbol.entities))
        except Refusal:  # its value may be of no consequence
            return UNKNOWN

    def place(self, array: Symbol | None, dimension: int, subscript: Expression) -> Place:
        """A valid subscript is as small as its dimension, but what it is divided down from need not be."""
        if array is None or dimension >= array.rank:
            return Place(UNKNOWN, Role.EXTENT)
        place = self._dimensions_of(array)[dimension]
        return Place(place.extent, Role.EXTENT) if "/" in subscript.key or "mod" in subscript.key else place

    def subscripts(self, reference: Reference) -> Iterator[tuple[Expression, Place]]:
        """Those that are written in a reference, rather than in the selector of an ASSOCIATE name."""
        for length, part in enumerate(reference.parts, 1):
            array = self._meanings.project.resolve(reference.prefix(length)) if part.arguments else None
            for dimension, subscript in enumerate(part.arguments or ()):
                yield subscript, self.place(array.symbol if array else None, dimension, subscript)

    def _dimensions_of(self, array: Symbol) -> list[Place]:
        if array not in self._dimensions:
            if home := home_of(array):
                # The bounds of a function's result may name its local variables, which are not part of its surface.
                self._meanings.project.sources.read_whole(home.source)
            self._dimensions[array] = [self._dimension(array, each) for each in range(array.rank)]
        return self._dimensions[array]

    def _dimension(self, array: Symbol, dimension: int) -> Place:
        if given := self._given(array):
            return Place(elements(given), Role.OTHER)
        upper, any_length = _upper(array.shape[dimension]), ANY_SIZE if array.rank == 1 else _ANY_EXTENT
        if upper is None:
            return Place(any_length, Role.EXTENT)
        # Old code declares an array of any length as `a(1)`.
        if upper.key == "1" and "dummy" in array.attributes:
            return Place(any_length, Role.OTHER)
        return Place(extent(self.of(upper) or UNKNOWN, role_of_bound(array.shape)), Role.OTHER)

    def _intrinsic(self, name: str, reference: Reference) -> Computation | None:
        if name in EXTENT_INQUIRIES:
            return self._inquired(name, reference)
        if name in SEARCHES:
            subject = self._array_in(argument_of(reference, 0, "mask" if name == "count" else "array"))
            dim = argument_of(reference, 1, "dim") if name == "count" else None
            return self._measured("size" if name == "count" else "ubound", subject, dim)
        if name in LEFT_SHIFTS:
            return self._shifted(reference)
        if name in _OTHER_INTEGERS:
            kind = argument_of(reference, 1, "kind")
            keeps_value = name == "int" and not (kind and kind.key in SHORT_KINDS)
            return next(filter(None, map(self.of, value_arguments(name, reference) if keeps_value else ())), UNKNOWN)
        arguments = value_arguments(name, reference) if name in SAME_KIND else []
        operands = tuple(filter(None, map(self.of, arguments)))
        if not operands or len(operands) < len(arguments):
            return None
        if name in ("sum", "product"):
            inner, total = plain(reference.operands[0]), ANY_SIZE
            if name == "product" and isinstance(inner, Reference) and self._meanings.intrinsic(inner) == "shape":
                total = self._inquired("size", inner)
            return reduction(operands[0], total)
        return call("min" if name in ("min", "mod") else "max", *operands)

    def _shifted(self, reference: Reference) -> Computation:
        value, shift = argument_of(reference, 0, "i"), argument_of(reference, 1, "shift")
        if value is None or shift is None or re.fullmatch(r"-\w+", shift.key):
            return UNKNOWN
        return chain([self.of(value) or UNKNOWN, chain([literal(2), self.of(shift) or UNKNOWN], ["**"])], ["*"])

    def _array_in(self, expression: Expression | None) -> Expression | None:
        """An operand that has the shape of the whole expression."""
        if isinstance(expression, Operation | Parenthesised):
            return next(filter(None, map(self._array_in, expression.operands)), None)
        return expression if expression and self._meanings.project.rank(expression) else None

    def _inquired(self, name: str, reference: Reference) -> Computation:
        subject = argument_of(reference, 0, "source" if name == "shape" else "array")
        dim = None if self._meanings.intrinsic(reference) == "shape" else argument_of(reference, 1, "dim")
        return self._measured(name, subject, dim)

    def _measured(self, name: str, subject: Expression | None, dim: Expression | None) -> Computation:
        array = self._meanings.symbol(subject) if subject else None
        if subject is None or array is None or not array.rank:
            return ANY_SIZE if name == "size" and dim is None else _ANY_EXTENT
        extents = [each.extent for each in self._dimensions_of(array)]
        data = self._meanings.project.resolve(subject)  # the arguments of a function select nothing of its result
        subscripts = data.reference.parts[-1].arguments if data else None
        if subscripts and len(subscripts) == array.rank:
            extents = [e for e, each in zip(extents, subscripts, strict=True) if self._meanings.project.rank(each) != 0]
        if dim is not None and dim.key.isdigit() and 0 < int(dim.key) <= len(extents):
            return extents[int(dim.key) - 1]
        if name == "size" and dim is None:
            given = self._given(array)
            return elements(given) if given else size(extents)
        return call("max", *extents) if extents else _ANY_EXTENT


def value_arguments(name: str, reference: Reference) -> list[Expression]:
    """The arguments of an intrinsic that its result is made of."""
    arguments = list(reference.parts[-1].arguments or ())
    if name in ("min", "max", "mod", "modulo", "sign", "dim"):
        return [plain(each) for each in arguments]
    keywords = {"merge": ("tsource", "fsource"), "abs": ("a",), "int": ("a",)}.get(name, ("array",))
    return [found for index, keyword in enumerate(keywords) if (found := argument_of(reference, index, keyword))]


def role_of_bound(shape: Sequence[Expression]) -> Role:
    return Role.LENGTH if len(shape) == 1 else Role.EXTENT


def _upper(bounds: Expression) -> Expression | None:
    upper = bounds.upper if isinstance(bounds, Range) else bounds
    return None if upper is None or upper.key in ("*", "..") else upper

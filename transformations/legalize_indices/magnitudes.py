"""Upper bounds on the absolute values of integer expressions, worked out from formulas that are plain data."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from enum import IntEnum
from typing import Literal, NamedTuple

LIMIT = 2**31 - 1  # also what is known of any 32-bit variable
_NEIGHBOURHOOD = 2**16  # an index plus a constant below this is taken to fit wherever the index does
ROUNDING = "/*"  # the operator of the product in `n / m * m`


class Role(IntEnum):
    """What a value is used for, which decides what in it may overflow."""

    OTHER = 0  # only products of extents
    EXTENT = 1  # any product of variables
    LENGTH = 2  # any product: the one extent of an array of rank 1
    OFFSET = 3  # any product or sum


class Value(NamedTuple):
    bound: int | float
    constant: bool = False
    of_extents: bool = False


class Formula(NamedTuple):
    """All that the magnitude of an integer expression depends on."""

    kind: Literal[
        "literal",  # `number`
        "unknown",  # anything of 32 bits
        "elements",  # an extent of at most `number`
        "variable",  # `text` is its key
        "chain",  # `text` holds the operators between the operands
        "extent",  # its operand, taken in the role `number`
        "size",  # the product of some extents
        "min",
        "max",
        "reduction",  # of an array, which is the first operand; the second is what it may come to
    ]
    operands: tuple[Formula, ...] = ()
    text: str = ""
    number: int | float = 0

    def variables(self) -> Iterator[str]:
        if self.kind == "variable":
            yield self.text
        for operand in self.operands:
            yield from operand.variables()


UNKNOWN = Formula("unknown")


class Place(NamedTuple):
    """Where a subscript or a bound stands: in a dimension of some extent, and with at least some role."""

    extent: Formula
    least: Role


class Magnitudes:
    """The rules of arithmetic, given the values of the variables."""

    def __init__(self, variable: Callable[[str], Value]) -> None:
        self._variable = variable

    def value(self, formula: Formula, role: Role) -> Value:
        kind = formula.kind
        if kind == "variable":
            return self._variable(formula.text)
        if kind in ("literal", "elements"):
            return Value(formula.number, kind == "literal", True)
        if kind == "unknown":
            return Value(LIMIT)
        if kind == "chain":
            return self.partial_values(formula, role)[-1]
        if kind == "extent":
            return Value(self.value(formula.operands[0], Role(int(formula.number))).bound, False, True)
        values = [self.value(operand, role) for operand in formula.operands]
        bounds, sized = [value.bound for value in values], all(value.of_extents for value in values)
        if kind == "reduction":
            return Value(bounds[1] if sized or role else bounds[0], False, sized)
        return Value(
            math.prod(bounds) if kind == "size" else min(bounds) if kind == "min" else max(bounds), False, sized
        )

    def partial_values(self, chain: Formula, role: Role) -> list[Value]:
        """The first operand, and the result after each further one."""
        values = [self.value(operand, role) for operand in chain.operands]
        results = values[:1]
        for operator, right in zip(chain.text.split(), values[1:], strict=True):
            results.append(results[-1] if operator == ROUNDING else _combined(results[-1], operator, right, role))
        return results

    def role_at(self, place: Place) -> Role:
        return Role.OFFSET if self.value(place.extent, Role.OTHER).bound > LIMIT else place.least

    def may_overflow(self, formula: Formula) -> bool:
        """Whether it, or a part of it if it is a chain, is large in some role."""
        role = Role.OFFSET
        values = self.partial_values(formula, role) if formula.kind == "chain" else [self.value(formula, role)]
        return any(value.bound > LIMIT for value in values)


def _combined(left: Value, operator: str, right: Value, role: Role) -> Value:
    constant, sized = left.constant and right.constant, left.of_extents and right.of_extents
    variable = not left.constant and not right.constant
    if operator == "*":
        bound = left.bound * right.bound if left.bound and right.bound else 0
        matters = role >= Role.LENGTH or (variable and (sized or role > Role.OTHER))
    elif operator == "**":
        bound, matters = (min(left.bound, 2.0**32) ** right.bound if right.bound < 32 else math.inf), role > Role.OTHER
    elif operator == "+":
        bound = left.bound + right.bound
        matters = role == Role.OFFSET and (variable or min(left.bound, right.bound) >= _NEIGHBOURHOOD)
    else:
        # Extents and offsets are not negative, so neither a difference nor a quotient is larger.
        bound, matters = (max(left.bound, right.bound) if operator == "-" else left.bound), False
    if not matters and max(left.bound, right.bound) <= LIMIT:
        bound = min(bound, LIMIT)
    return Value(math.inf if bound > 2**64 else bound, constant, sized)

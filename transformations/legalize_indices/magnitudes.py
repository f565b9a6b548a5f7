"""Upper bounds on integer expressions, given what they are used for."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from enum import IntEnum
from functools import partial
from typing import NamedTuple

from loki_offload.symbolic import magnitude
from loki_offload.symbolic.computations import Computation, call, literal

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


# The unknowns of a formula are variables, by their keys. Its calls are `min`, `max` and these:
UNKNOWN = call("unknown")  # anything of 32 bits
ANY_SIZE = call("elements")  # an extent of any size


def elements(most: int) -> Computation:
    """An extent that is known to be no larger."""
    return call("elements", literal(most))


def extent(bound: Computation, role: Role) -> Computation:
    return call("extent", bound, literal(int(role)))


def size(extents: Iterable[Computation]) -> Computation:
    return call("size", *extents)


def reduction(element: Computation, total: Computation) -> Computation:
    """Of an array, which may come to `total`."""
    return call("reduction", element, total)


class Place(NamedTuple):
    """Where a subscript or a bound stands: in a dimension of some extent, and with at least some role."""

    extent: Computation
    least: Role


class Magnitudes:
    """The rules of arithmetic, given the values of the variables."""

    def __init__(self, variable: Callable[[str], Value]) -> None:
        self._variable = variable

    def value(self, formula: Computation, role: Role) -> Value:
        if formula.kind == "unknown":
            return self._variable(formula.text)
        if formula.kind == "number":
            return Value(formula.number, True, True)
        if formula.kind == "chain":
            return self.partial_values(formula, role)[-1]
        function, operands = formula.text, formula.operands
        if function == "unknown":
            return Value(LIMIT)
        if function == "elements":
            return Value(operands[0].number if operands else math.inf, False, True)
        if function == "extent":
            return Value(self.value(operands[0], Role(operands[1].number)).bound, False, True)
        values = [self.value(operand, role) for operand in operands]
        bounds, sized = [value.bound for value in values], all(value.of_extents for value in values)
        if function == "reduction":
            return Value(bounds[1] if sized or role else bounds[0], False, sized)
        bound = math.prod(bounds) if function == "size" else min(bounds) if function == "min" else max(bounds)
        return Value(bound, False, sized)

    def partial_values(self, chain: Computation, role: Role) -> list[Value]:
        """The first operand, and the result after each further one."""
        return chain.partial_results(partial(self.value, role=role), partial(_combined, role=role))

    def role_at(self, place: Place) -> Role:
        return Role.OFFSET if self.value(place.extent, Role.OTHER).bound > LIMIT else place.least

    def may_overflow(self, formula: Computation) -> bool:
        """Whether it, or a part of it if it is a chain, is large in some role."""
        role = Role.OFFSET
        values = self.partial_values(formula, role) if formula.kind == "chain" else [self.value(formula, role)]
        return any(value.bound > LIMIT for value in values)


def _combined(left: Value, operator: str, right: Value, role: Role) -> Value:
    """Extents and offsets are not negative. A result that does not matter in its role is taken to fit."""
    if operator == ROUNDING:
        return left
    constant, sized = left.constant and right.constant, left.of_extents and right.of_extents
    variable = not left.constant and not right.constant
    if operator == "*":
        matters = role >= Role.LENGTH or (variable and (sized or role > Role.OTHER))
    elif operator == "+":
        matters = role == Role.OFFSET and (variable or min(left.bound, right.bound) >= _NEIGHBOURHOOD)
    else:
        matters = operator == "**" and role > Role.OTHER
    bound = magnitude(left.bound, operator, right.bound)
    return Value(bound if matters or max(left.bound, right.bound) > LIMIT else min(bound, LIMIT), constant, sized)

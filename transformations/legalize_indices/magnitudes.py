"""Upper bounds on the absolute values of integers, whatever the path through the code."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple

from loki_offload.analysis import Symbol
from loki_offload.fortran import Expression, Keyword, Literal, Operation, Parenthesised, Range, Reference, Routine
from loki_offload.transformations.legalize_indices.kinds import SHORT_KINDS, is_integer, is_wide, kind_of
from loki_offload.transformations.legalize_indices.uses import EXTENT_INQUIRIES, Uses, argument_of, home_of
from loki_offload.transformations.syntax import plain

LIMIT = 2**31 - 1  # also what is known of any 32-bit variable
_NEIGHBOURHOOD = 2**16  # an index plus a constant below this is taken to fit wherever the index does
SAME_KIND = frozenset(
    {"min", "max", "mod", "modulo", "sign", "dim", "merge", "abs", "sum", "product", "maxval", "minval"}
)
_OTHER_INTEGERS = frozenset({"int", "nint", "floor", "ceiling", "lbound", "len", "len_trim", "count", "iand", "ishft"})


class Role(IntEnum):
    """What a value is used for, which decides what in it may overflow."""

    OTHER = 0  # only products of extents
    EXTENT = 1  # any product of variables
    LENGTH = 2  # any product: the one extent of an array of rank 1
    OFFSET = 3  # any product or sum


class Value(NamedTuple):
    bound: float
    constant: bool = False
    of_extents: bool = False


class Magnitudes:
    """`value` is None for what is not known to be an integer."""

    def __init__(self, uses: Uses, given: Mapping[Routine, Mapping[str, int]]) -> None:
        self.uses, self._given = uses, given
        self.roles: dict[Symbol, Role] = defaultdict(lambda: Role.OTHER)
        self._sources: dict[Symbol, list[Expression | Symbol]] = defaultdict(list)
        for symbol, values in uses.values.items():
            self._sources[symbol] += values
        for dummy, actual, written in uses.bindings:
            self._sources[dummy].append(actual)
            if written and (variable := uses.symbol(actual)):
                self._sources[variable].append(dummy)
        self._bounds: dict[Symbol, float] = dict.fromkeys(self._sources, LIMIT)
        # Which arrays can be large depends on their extents, so those are worked out first.
        for sinks in (self._extents, self._subscripts):
            self._spread_roles(list(sinks()))
            self._solve()

    def bound(self, symbol: Symbol) -> float:
        if (given := self._given_for(symbol)) and not symbol.rank:
            return given
        if kind_of(symbol).lower() in SHORT_KINDS:
            return 2**15
        if "parameter" in symbol.attributes:
            values = [self.value(each.initial, Role.OFFSET) if each.initial else None for each in symbol.entities]
            return max(value.bound if value else LIMIT for value in values)
        return self._bounds.get(symbol, math.inf if is_wide(symbol) else LIMIT)

    def value(self, expression: Expression, role: Role) -> Value | None:
        if isinstance(expression, Literal):
            digits = re.fullmatch(r"(\d+)(_\w+)?", expression.key)
            return Value(int(digits[1]), True, True) if digits else None
        if isinstance(expression, Parenthesised | Keyword):
            return self.value(expression.operands[0], role)
        if isinstance(expression, Operation):
            return self.partial_values(expression, role)[-1]
        if not isinstance(expression, Reference):
            return None
        if symbol := self.uses.symbol(expression):
            constant = "parameter" in symbol.attributes
            sized = constant or self.roles[symbol] > Role.OTHER or self._given_for(symbol) is not None
            return Value(self.bound(symbol), constant, sized) if is_integer(symbol) else None
        return self._intrinsic(self.uses.intrinsic(expression), expression, role)

    def partial_values(self, operation: Operation, role: Role) -> list[Value | None]:
        """The first operand, and the result after each further one."""
        values = [self.value(operand, role) for operand in operation.operands]
        if len(values) == 1:
            return values if operation.operators[0] in "+-" else [None]
        results = values[:1]
        steps = list(zip(operation.operators, (operand.key for operand in operation.operands[1:]), strict=True))
        for index, (operator, operand) in enumerate(steps):
            left, right = results[-1], values[index + 1]
            rounds_down = index > 0 and operator == "*" and steps[index - 1] == ("/", operand)
            results.append(left if rounds_down else _combined(left, operator, right, role) if left and right else None)
        return results

    def role_of_subscript(self, array: Symbol | None, dimension: int, subscript: Expression) -> Role:
        """A valid subscript is as small as its dimension, but what it is divided down from need not be."""
        if array is None or dimension >= array.rank:
            return Role.EXTENT
        if self._extent(array, dimension) > LIMIT:
            return Role.OFFSET
        divided = "/" in subscript.key or "mod" in subscript.key
        unknown = _upper(array.shape[dimension]) is None and not self._given_for(array)
        return Role.EXTENT if divided or unknown else Role.OTHER

    def _given_for(self, symbol: Symbol) -> int | None:
        owner = home_of(symbol)
        tables = [self._given[owner]] if owner and owner in self._given else self._given.values()
        return max((table[symbol.name] for table in tables if symbol.name in table), default=None)

    def _extent(self, array: Symbol, dimension: int) -> float:
        if given := self._given_for(array):
            return given
        upper = _upper(array.shape[dimension])
        # Old code declares an array of any length as `a(1)`.
        if upper is None or (upper.key == "1" and "dummy" in array.attributes):
            return math.inf if array.rank == 1 else LIMIT
        value = self.value(upper, role_of_bound(array.shape))
        return value.bound if value else LIMIT

    def _intrinsic(self, name: str, call: Reference, role: Role) -> Value | None:
        if name in EXTENT_INQUIRIES:
            return Value(self._inquired(name, call), of_extents=True)
        if name not in SAME_KIND and name not in _OTHER_INTEGERS:
            return None
        values = [self.value(each, role) for each in value_arguments(name, call)]
        known = [value for value in values if value]
        if name in _OTHER_INTEGERS:
            kind = argument_of(call, 1, "kind")
            return known[0] if name == "int" and known and not (kind and kind.key in SHORT_KINDS) else Value(LIMIT)
        if not known or len(known) < len(values):
            return None
        bounds, sized = [value.bound for value in known], all(value.of_extents for value in known)
        if name in ("sum", "product") and (sized or role):
            inner = plain(call.operands[0])
            whole = isinstance(inner, Reference) and name == "product" and self.uses.intrinsic(inner) == "shape"
            return Value(
                self._inquired("size", inner) if whole and isinstance(inner, Reference) else math.inf, False, sized
            )
        return Value(min(bounds) if name in ("min", "mod") else max(bounds), False, sized)

    def _inquired(self, name: str, call: Reference) -> float:
        subject = argument_of(call, 0, "source" if name == "shape" else "array")
        array = self.uses.symbol(subject) if subject else None
        dim = None if self.uses.intrinsic(call) == "shape" else argument_of(call, 1, "dim")
        if subject is None or array is None or not array.rank:
            return math.inf if name == "size" and dim is None else LIMIT
        extents = [self._extent(array, dimension) for dimension in range(array.rank)]
        subscripts = subject.parts[-1].arguments if isinstance(subject, Reference) else None
        if subscripts and len(subscripts) == array.rank:
            extents = [e for e, each in zip(extents, subscripts, strict=True) if self.uses.project.rank(each) != 0]
        if dim is not None and dim.key.isdigit() and 0 < int(dim.key) <= len(extents):
            return extents[int(dim.key) - 1]
        if name == "size" and dim is None:
            return self._given_for(array) or math.prod(extents)
        return max(extents, default=LIMIT)

    def _extents(self) -> Iterator[tuple[Expression, Role]]:
        return ((bound, role_of_bound(shape)) for bound, shape in self.uses.shapes.items())

    def _subscripts(self) -> Iterator[tuple[Expression, Role]]:
        for designator in self.uses.designators:
            for step in designator.steps:
                for dimension, subscript in enumerate(step.subscripts or ()):
                    yield subscript, self.role_of_subscript(step.symbol, dimension, subscript)

    def _spread_roles(self, sinks: list[tuple[Expression, Role]]) -> None:
        pending = [(symbol, role) for expression, role in sinks if role for symbol in self.uses.terms(expression)]
        while pending:
            symbol, role = pending.pop()
            if self.roles[symbol] < role:
                self.roles[symbol] = role
                for source in self._sources.get(symbol, ()):
                    pending += [
                        (each, role) for each in ([source] if isinstance(source, Symbol) else self.uses.terms(source))
                    ]

    def _solve(self) -> None:
        bounds = self._bounds = {symbol: self._from_outside(symbol) for symbol in self._sources}
        rises: dict[Symbol, int] = defaultdict(int)
        changed = True
        while changed:
            changed = False
            for symbol, sources in self._sources.items():
                role = self.roles[symbol]
                values = [
                    Value(self.bound(each)) if isinstance(each, Symbol) else self.value(each, role) for each in sources
                ]
                bound = max(value.bound if value else LIMIT for value in values)
                if bound > bounds[symbol]:
                    # What goes on rising depends on itself. It jumps to the limit, and from there to any size.
                    rises[symbol] += 1
                    if rises[symbol] > len(sources) + 8:
                        bound = LIMIT if bound <= LIMIT and role < Role.OFFSET else math.inf
                    bounds[symbol], changed = bound, True

    def _from_outside(self, symbol: Symbol) -> float:
        """What a variable may hold by ways that are not followed."""
        if symbol in self.uses.counters and self.roles[symbol] == Role.OFFSET:
            return math.inf
        if self.uses.is_closed(symbol):
            return 0
        return math.inf if is_wide(symbol) else LIMIT


def value_arguments(name: str, call: Reference) -> list[Expression]:
    """The arguments of an intrinsic that its result is made of."""
    arguments = list(call.parts[-1].arguments or ())
    if name in ("min", "max", "mod", "modulo", "sign", "dim"):
        return [plain(each) for each in arguments]
    keywords = {"merge": ("tsource", "fsource"), "abs": ("a",), "int": ("a",)}.get(name, ("array",))
    return [found for index, keyword in enumerate(keywords) if (found := argument_of(call, index, keyword))]


def role_of_bound(shape: Sequence[Expression]) -> Role:
    return Role.LENGTH if len(shape) == 1 else Role.EXTENT


def _upper(bounds: Expression) -> Expression | None:
    upper = bounds.upper if isinstance(bounds, Range) else bounds
    return None if upper is None or upper.key in ("*", "..") else upper


def _combined(left: Value, operator: str, right: Value, role: Role) -> Value | None:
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
    elif operator in ("-", "/"):
        # Extents and offsets are not negative, so neither makes them larger.
        bound, matters = (max(left.bound, right.bound) if operator == "-" else left.bound), False
    else:
        return None
    if not matters and max(left.bound, right.bound) <= LIMIT:
        bound = min(bound, LIMIT)
    return Value(math.inf if bound > 2**64 else bound, constant, sized)

"""The variables of DO, DO CONCURRENT and FORALL, in terms of a counter that rises by one, or of their own values."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from loki_offload.fortran.brackets import closing, items, outside
from loki_offload.fortran.constructs import Forall, Loop
from loki_offload.fortran.expressions import Range, parse, syntax_error
from loki_offload.fortran.nodes import Construct, Expression
from loki_offload.symbolic.expr import Atom, Expr, applied, make_atom, number, single
from loki_offload.symbolic.predicates import Piece, Predicate, intersection, where


class Stride(NamedTuple):
    """The values from `first` towards `last`, by a step whose sign and size are known only at run time."""

    first: Expr
    last: Expr
    step: Expr
    is_unit: bool  # the step is 1 or -1

    def between(self, value: Expr, end: Expr, margin: int = 0) -> list[Piece]:
        """When a value is some steps from the first, and no nearer to an end than the margin."""
        on_step = [] if self.is_unit else [-applied("residue", value - self.first, self.step)]
        return [
            piece
            for sign in (1, -1)
            for piece in where(
                self.step * sign - 1, (value - self.first) * sign, (end - value) * sign - margin, *on_step
            )
        ]

    def values(self, value: Expr) -> list[Piece]:
        """The first stands apart, which shows that the others are a whole step or more from it."""
        if self.is_unit:
            return intersection(self.between(value, self.last), where(self.step + 1, -self.step + 1))
        gap, step = value - self.first - self.step, self.step
        later = intersection(self.between(value, self.last), where(step - 1, gap) + where(-step - 1, -gap))
        return self._at_first(value) + later

    def sure_values(self, value: Expr) -> list[Piece]:
        """The same set, in the form that covers most when it is taken from another."""
        return self.between(value, self.last) + ([] if self.is_unit else self._at_first(value))

    def _at_first(self, value: Expr) -> list[Piece]:
        return intersection(self.between(self.first, self.last), where(value - self.first, self.first - value))


class Counter(NamedTuple):
    name: str
    value: Expr
    turn: Atom
    first: Expr
    limit: Expr  # at least zero up to the last turn
    ordered: bool = True  # whether a turn sees what the earlier ones wrote
    masked: bool = False
    stride: Stride | None = None  # if the turn is the variable itself

    def turns(self) -> Predicate:
        turn = single(self.turn)
        return self.stride.values(turn) if self.stride else where(turn - self.first, self.limit)

    def earlier(self, past: Expr) -> Predicate:
        """When another turn comes before this one."""
        turn = single(self.turn)
        return self.stride.between(past, turn, 1) if self.stride else where(past - self.first, turn - past - 1)


def counters_of(loop: Construct, value_of: Callable[[Expression], Expr]) -> list[Counter]:
    """Empty for a loop that is not counted."""
    if isinstance(loop, Loop) and loop.control:
        step = value_of(loop.step) if loop.step else number(1)
        return [_counter(loop, loop.variable, value_of(loop.lower), value_of(loop.upper), step)]
    header = loop.header
    opening = header.mask.find("(")
    if not isinstance(loop, Forall) and not header.mask[: max(opening, 0)].rstrip().endswith("concurrent"):
        return []
    end = closing(header.mask, opening)
    spans = items(header.mask, max(outside(header.mask, "::", opening + 1, end) + 2, opening + 1), end)
    found = []
    for start, stop in spans:
        if outside(header.mask, ":", start, stop) >= 0:
            sign = header.mask.index("=", start)
            triplet = parse(header, sign + 1, stop)
            if not (isinstance(triplet, Range) and triplet.lower and triplet.upper):
                raise syntax_error(header, start, stop)
            step = value_of(triplet.step) if triplet.step else number(1)
            name = header.mask[start:sign].strip()
            found.append(_counter(loop, name, value_of(triplet.lower), value_of(triplet.upper), step))
    # A locality list may give each turn its own copy of the array.
    masked = len(found) < len(spans) or "local" in header.mask[end:]
    return [counter._replace(ordered=False, masked=masked) for counter in found]


def by_value(loop: Loop, lower: Expr, upper: Expr, step: Expr, is_unit: bool) -> Counter:
    """For a run-time step. Subscripts such as `k + step` stay linear, which they would not in a count of turns."""
    atom = _turn(loop, loop.variable)
    return Counter(loop.variable, single(atom), atom, lower, number(0), stride=Stride(lower, upper, step, is_unit))


def _turn(loop: Construct, name: str) -> Atom:
    return make_atom("turn", f"{name} {sum(1 for _ in loop.ancestors())}")


def _counter(loop: Construct, name: str, lower: Expr, upper: Expr, step: Expr) -> Counter:
    atom = _turn(loop, name)
    turn = single(atom)
    if step in (number(1), number(-1)):
        return Counter(name, turn * step, atom, lower * step, upper * step - turn)
    value = lower + turn * step
    if step.terms:
        return Counter(name, value, atom, number(0), applied("div", upper - lower + step, step) - 1 - turn)
    return Counter(name, value, atom, number(0), upper - value if step.constant > 0 else value - upper)

"""Turns the run-time test of a proof into the bounds of an array that passes it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from loki_offload.symbolic import predicates as sets
from loki_offload.symbolic.expr import Atom, Expr, TooComplex, applied, number, single
from loki_offload.symbolic.predicates import Piece


class Cover(NamedTuple):
    """The test holds for an array with these extents and lower bounds (None for any) but for the `failures`."""

    extents: list[Expr | None]
    starts: list[Expr | None]
    failures: list[Piece]


def cover_of(failures: Sequence[Piece], rank: int, is_own: Callable[[Atom], bool]) -> Cover:
    """Each dimension gets the widest bounds that the test allows. A smaller array is out of bounds, as a rule."""
    with suppress(TooComplex):
        cover = _widest(failures, rank, is_own)
        if () not in cover.failures:
            return cover
    return Cover([None] * rank, [None] * rank, list(failures))


def _widest(failures: Sequence[Piece], rank: int, is_own: Callable[[Atom], bool]) -> Cover:
    cover = Cover([None] * rank, [None] * rank, list(failures))
    for dimension in range(rank):
        own = {atom.kind: atom for atom in filter(is_own, sets.atoms_in(cover.failures)) if atom.dimension == dimension}
        required = [sets.negated(piece[0]) for piece in cover.failures if len(piece) == 1]
        lower, upper = own.get("lbound"), own.get("ubound")
        starts = _limits(required, lower, 1, is_own) if lower else []
        start = applied("max", *starts) if starts else None
        # The extent takes the place of the upper bound, which leaves the lower one only where it matters.
        first = start or (single(lower) if lower else number(1))
        as_extent = {upper: single(upper) + first - 1, lower: first}.get if upper else {lower: first}.get
        sizes = _limits([test.substituted(as_extent) for test in required], upper, -1, is_own) if upper else []
        if upper and not sizes and lower and not start:
            first = start = number(1)
            sizes = _limits([test.substituted({lower: first}.get) for test in required], upper, -1, is_own)
        extent = applied("min", *sizes) if sizes else None
        known = {lower: first, upper: first + extent - 1} if extent else {lower: first}
        cover.failures[:] = sets.union(sets.substituted(cover.failures, known.get))
        cover.extents[dimension], cover.starts[dimension] = extent, start or (first if extent and not lower else None)
    return cover


def _limits(required: list[Expr], bound: Atom, sign: int, is_own: Callable[[Atom], bool]) -> list[Expr]:
    """What the constraints allow a bound to be at least (sign 1) or at most (-1), in terms of other things."""
    limits = []
    for constraint in required:
        factor, rest = constraint.split(bound) or (number(0), constraint)
        if any(map(is_own, (*factor.atoms(), *rest.atoms()))):
            continue
        if factor == number(sign):
            limits.append(rest * -sign)
        elif sign < 0 and factor != number(0) and all(n <= 0 for _, n in (*factor.terms, ((), factor.constant))):
            limits.append(applied("div", rest, -factor))
    return limits

"""Predicates on integers, as unions of pieces. A piece is where all of its expressions are at least zero.

A predicate on subscripts is a set of array elements. Its other constraints say when a piece exists, so one set
describes all run-time sizes at once.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from math import gcd

from loki_offload.symbolic.expr import Atom, Expr, Monomial, Term, TooComplex, number

Piece = tuple[Expr, ...]
Predicate = Sequence[Piece]
ALWAYS: Predicate = ((),)
_MOST_PIECES = 60
_MOST_CONSTRAINTS = 150


def where(*constraints: Expr) -> list[Piece]:
    """The set where all constraints hold. MIN and MAX are taken apart, which may give several pieces."""
    for position, constraint in enumerate(constraints):
        for monomial, n in constraint.terms:
            atom = monomial[0]
            if atom.kind in ("min", "max") and len(monomial) == 1:
                rest = constraint - Expr(((monomial, n),))
                others = constraints[:position] + constraints[position + 1 :]
                cases = [rest + operand * n for operand in atom.operands]
                if (atom.kind == "min") == (n > 0):
                    return where(*others, *cases)
                return _bounded([piece for case in cases for piece in where(*others, case)])
    piece = _normal(constraints)
    return [] if piece is None else [piece]


def negated(constraint: Expr) -> Expr:
    return Expr(tuple([(monomial, -n) for monomial, n in constraint.terms]), -constraint.constant - 1)


def atoms_in(elements: Iterable[Piece]) -> list[Atom]:
    return sorted({atom for piece in elements for constraint in piece for atom in constraint.atoms()})


def substituted(elements: Predicate, replacement: Callable[[Atom], Expr | None]) -> list[Piece]:
    return [new for piece in elements for new in where(*(each.substituted(replacement) for each in piece))]


def union(*sets: Predicate) -> list[Piece]:
    pieces = [piece for each in sets for piece in each]
    if len(pieces) < 2:
        return pieces
    kept: dict[Piece, frozenset[Expr]] = {}
    for piece in sorted(sorted(set(pieces)), key=len):
        constraints = frozenset(piece)
        if not any(other <= constraints for other in kept.values()):
            kept[piece] = constraints
    return _bounded(list(kept))


def intersection(first: Predicate, second: Predicate) -> list[Piece]:
    shared = [piece for piece in first if piece in second]
    pairs = (_normal(a + b) for a in first if a not in shared for b in second if b not in shared)
    return union(shared, [piece for piece in pairs if piece is not None and not is_empty(piece)])


def difference(elements: Predicate, holes: Predicate) -> list[Piece]:
    left = list(elements)
    for hole in holes:
        left = _bounded([part for piece in left for part in _outside(piece, hole)])
    return left


@lru_cache(maxsize=4096)
def is_empty(piece: Piece) -> bool:
    """Whether a piece surely has no element, by Fourier-Motzkin elimination with each product as one unknown."""
    if not 1 < len(piece) < _MOST_CONSTRAINTS:
        return False
    if len(tied := _without_loose(piece)) < len(piece):
        return is_empty(tied)
    sides: dict[Monomial, tuple[list[tuple[Expr, int]], list[tuple[Expr, int]]]] = {}
    for constraint in piece:
        for monomial, n in constraint.terms:
            sides.setdefault(monomial, ([], []))[n < 0].append((constraint, abs(n)))
    lows, highs = min(sides.values(), key=lambda pair: len(pair[0]) * len(pair[1]))
    used = {each for each, _ in lows + highs}
    combined = [low * m + high * n for low, n in lows for high, m in highs]
    rest = _normal([*(each for each in piece if each not in used), *combined])
    return rest is None or is_empty(rest)


def _without_loose(piece: Piece) -> Piece:
    """An unknown that is bounded on one side alone can always meet its constraints, so those say nothing."""
    bits: dict[Monomial, int] = {}
    rows = []
    for constraint in piece:
        rising = falling = 0
        for monomial, n in constraint.terms:
            bit = bits.get(monomial) or bits.setdefault(monomial, 1 << len(bits))
            rising, falling = (rising | bit, falling) if n > 0 else (rising, falling | bit)
        rows.append((rising, falling, constraint))
    while True:
        below = above = 0
        for rising, falling, _ in rows:
            below, above = below | rising, above | falling
        if below == above:
            return tuple([row[2] for row in rows])
        rows = [row for row in rows if not (row[0] | row[1]) & (below ^ above)]


def implies(piece: Piece, constraint: Expr) -> bool:
    counter = _normal((*piece, negated(constraint)))
    return counter is None or is_empty(counter)


def entails(given: Predicate, claim: Predicate) -> bool:
    """Whether the claim surely holds wherever `given` does."""
    try:
        return all(map(is_empty, difference(given, claim)))
    except TooComplex:
        return False


def possibly_for_some(elements: Predicate, atoms: Iterable[Atom]) -> list[Piece]:
    """At least the elements that some values of the atoms give."""
    left = list(elements)
    for atom in atoms:
        left = union([new for piece in left for new in _eliminated(piece, atom, surely=False)])
    return left


def surely_for_some(elements: Predicate, atom: Atom) -> list[Piece]:
    """At most the elements that some value of the atom gives."""
    return union([new for piece in elements for new in _eliminated(piece, atom, surely=True)])


def surely_for_all(elements: Predicate, atoms: Sequence[Atom]) -> list[Piece]:
    """At most the elements that every value of the atoms gives."""
    free = [piece for piece in elements if set(atoms).isdisjoint(atoms_in([piece]))]
    bound = [piece for piece in elements if piece not in free]
    if len(bound) < 2:
        return free
    try:
        return union(free, difference(ALWAYS, possibly_for_some(difference(ALWAYS, elements), atoms)))
    except TooComplex:
        return free


def _outside(piece: Piece, hole: Piece) -> Iterator[Piece]:
    cuts = [constraint for constraint in hole if constraint not in piece]
    if cuts and ((shared := _normal(piece + hole)) is None or is_empty(shared)):
        yield piece
        return
    # Products come last, so that their parts know the signs of the factors.
    cuts.sort(key=lambda constraint: max(len(monomial) for monomial, _ in constraint.terms))
    for cut in cuts:
        part = _normal((*piece, negated(cut)))
        if part is not None and not is_empty(part):
            yield part
            piece = (*piece, cut)


def _eliminated(piece: Piece, atom: Atom, surely: bool) -> list[Piece]:
    kept = [constraint for constraint in piece if not constraint.has(atom)]
    if len(kept) == len(piece):
        return [piece]
    parts = [(constraint, constraint.split(atom)) for constraint in piece if constraint not in kept]
    for constraint, part in parts:
        if part and part[0] == number(1) and -constraint in piece:
            value = {atom: -part[1]}.get
            return where(*[other if other in kept else other.substituted(value) for other in piece])
    lows: list[tuple[Expr, Expr]] = []
    highs: list[tuple[Expr, Expr]] = []
    others = tuple(kept)
    for _, part in parts:
        if part is None:
            if surely:
                return []
            continue
        factor, rest = part
        rising = (factor.terms[0][1] if factor.terms else factor.constant) > 0
        size = factor if rising else -factor
        if surely:
            kept.append(size - 1)
        if surely or implies(others, size):
            (lows if rising else highs).append((size, rest))
    # The margin makes sure that a whole number lies between the bounds (Pugh's dark shadow).
    kept += [low * b + high * a - ((a - 1) * (b - 1) if surely else 0) for a, low in lows for b, high in highs]
    return [each for each in where(*kept) if not is_empty(each)]


def _normal(constraints: Iterable[Expr]) -> Piece | None:
    """Sorted, reduced and without repeats, or None at a plain contradiction."""
    tightest: dict[tuple[Term, ...], Expr] = {}
    for constraint in constraints:
        terms, constant = constraint
        if not terms:
            if constant < 0:
                return None
            continue
        if terms[0][1] not in (1, -1) and (divisor := gcd(*[n for _, n in terms])) > 1:
            terms, constant = constraint = Expr(tuple([(m, n // divisor) for m, n in terms]), constant // divisor)
        if constant < tightest.setdefault(terms, constraint)[1]:
            tightest[terms] = constraint
    return tuple(sorted(tightest.values()))


def _bounded(pieces: list[Piece]) -> list[Piece]:
    if len(pieces) > _MOST_PIECES:
        raise TooComplex
    return pieces

"""The conditions under which the old values of an array matter."""

from __future__ import annotations

from collections.abc import Collection
from itertools import accumulate
from operator import mul

from loki_offload.analysis.dataflow.sections import box
from loki_offload.analysis.dataflow.values import Bounds
from loki_offload.symbolic import predicates as sets
from loki_offload.symbolic.expr import Atom, number, single
from loki_offload.symbolic.predicates import Piece, Predicate

_LONGEST_TEST = 24  # comparisons
_MANY_CASES = 12


def failures_of(
    bounds: list[Bounds], written: Predicate, read: Predicate, known: Collection[Atom]
) -> tuple[Piece, ...] | None:
    """When an element may be read first or not written, in terms of the known atoms. None if that is usual."""
    whole = box(bounds)
    needed = sets.intersection(read, whole) + sets.difference(whole, written)
    starts = [each.lower for each in bounds if any(atom.kind == "lbound" for atom in each.lower.atoms())]
    ones = {atom: number(1) for start in starts for atom in start.atoms()}.get
    if starts and len(needed) > _MANY_CASES:
        # Code that counts both from 1 and from the lower bound is simple only where the two agree.
        pinned = [Bounds(lower.substituted(ones), upper and upper.substituted(ones)) for lower, upper in bounds]
        found = failures_of(pinned, sets.substituted(written, ones), sets.substituted(read, ones), known)
        others = ((gap,) for start in starts for gap in (start - 2, -start))
        return None if found is None else (*others, *found)
    hidden = sorted(
        (atom for atom in sets.atoms_in(needed) if atom not in known), key=lambda atom: atom.kind != "index"
    )
    extents = [upper - lower + 1 for lower, upper in bounds if upper]
    not_empty = tuple(extent - 1 for extent in extents if extent.terms)
    simple = _simplified(sets.possibly_for_some(needed, hidden), not_empty)
    # A test is not worth making if it needs a size below 1, or an array that is one element wide or starts elsewhere.
    usual = [size - 2 for size in (*extents, *accumulate(extents, mul)) if size.terms]
    usual += [single(atom) - 1 for atom in sorted(known) if atom.kind == "value"]
    passing = sets.difference(sets.substituted([tuple(usual)], ones), sets.substituted(simple, ones))
    return tuple(simple) if passing and sum(map(len, simple)) <= _LONGEST_TEST else None


def _simplified(failures: Predicate, not_empty: Piece) -> list[Piece]:
    """Each condition of a single comparison is taken as ruled out for the others."""
    given, pending = not_empty, sets.union(failures)
    simple: list[Piece] = []
    while True:
        alive = [piece for piece in pending if not sets.is_empty(tuple(sorted({*piece, *given})))]
        pending = sets.union([_shortened(piece, given, not_empty) for piece in alive])
        if not pending or len(pending[0]) != 1:
            break
        simple.append(pending.pop(0))
        given = (*given, sets.negated(simple[-1][0]))
    for piece in list(simple):
        others = (sets.negated(each[0]) for each in simple if each != piece)
        if sets.implies((*not_empty, *others), sets.negated(piece[0])):
            simple.remove(piece)
    return simple + pending


def _shortened(piece: Piece, given: Piece, not_empty: Piece) -> Piece:
    if any(len(monomial) > 1 for constraint in piece for monomial, _ in constraint.terms):
        given += tuple(each * (extent + 1) for each in given for extent in not_empty[:1])
    for constraint in piece:
        others = tuple(each for each in piece if each != constraint)
        if sets.implies(others + given, constraint):
            piece = others
    return piece

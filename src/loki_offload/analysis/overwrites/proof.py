"""Decides whether the old values of an array matter, and under which run-time test they do not."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from itertools import accumulate
from operator import mul

from loki_offload.analysis.overwrites import element_sets as sets
from loki_offload.analysis.overwrites.element_sets import Elements, Piece
from loki_offload.analysis.overwrites.footprints import Promises
from loki_offload.analysis.overwrites.mentions import Mentions
from loki_offload.analysis.overwrites.padding import with_padding
from loki_offload.analysis.overwrites.polynomials import Atom, TooComplex, of_variable
from loki_offload.analysis.overwrites.questions import Questions
from loki_offload.analysis.overwrites.sections import box
from loki_offload.analysis.overwrites.spelling import spelt_test
from loki_offload.analysis.overwrites.stretch import Stretch
from loki_offload.analysis.overwrites.values import Bounds, Values, symbol_of, type_keyword
from loki_offload.analysis.project import Project
from loki_offload.analysis.symbols import Variable
from loki_offload.diagnostics import Refusal
from loki_offload.fortran.nodes import Statement
from loki_offload.fortran.units import Routine

_LONGEST_TEST = 24  # comparisons


@dataclass(frozen=True)
class Proof:
    """If it `holds`, every element is written before it is read, provided that `test` is true on entry."""

    holds: bool = False
    read_at: Statement | None = None  # where old values may be read; None if some may just be left as they are
    padding_would_help: bool = False
    intent_out_would_help: bool = False
    _failures: tuple[Piece, ...] = field(default=(), repr=False)

    def test(self, bound: Callable[[str, Variable, int], str] | None = None) -> str:
        """Fortran text, or "" if none is needed. `bound` spells the LBOUND or UBOUND of a dimension of an array."""

        def name_of(atom: Atom) -> str:
            assert atom.variable
            if atom.kind in ("value", "flag"):
                return str(atom.variable)
            dimension = atom.dimension + 1
            return bound(atom.kind, atom.variable, dimension) if bound else f"{atom.kind}({atom.variable},{dimension})"

        return spelt_test(self._failures, name_of)


class Overwrites:
    """Keeps what it finds out about callees, so one object should serve all the regions that share its promises."""

    def __init__(
        self, project: Project, promises: Promises, promises_of: Callable[[Routine], Promises] | None = None
    ) -> None:
        self._project, self._promises = project, promises
        self._questions = Questions(project, promises, promises_of or (lambda _: promises))
        self._mentions: dict[tuple[Routine, frozenset[Statement]], Mentions] = {}

    def prove(self, variable: Variable, stretch: Stretch, unbounded: Collection[Variable] = ()) -> Proof:
        """The test will not ask for the bounds of the arrays in `unbounded`."""
        routine = stretch.body[0].enclosing(Routine)
        assert routine
        if (routine, stretch.view_updates) not in self._mentions:
            self._mentions[routine, stretch.view_updates] = Mentions(routine, self._project, stretch.view_updates)
        values = Values(self._mentions[routine, stretch.view_updates], stretch)
        try:
            return self._prove(variable, stretch, values, unbounded)
        except (TooComplex, Refusal):
            return Proof()

    def _prove(self, variable: Variable, stretch: Stretch, values: Values, unbounded: Collection[Variable]) -> Proof:
        bounds = values.bounds(variable)
        numeric = type_keyword(values.symbol(variable)) in ("real", "integer", "logical", "complex")
        if not bounds or not numeric or not bounds[-1].upper:
            return Proof()
        if stretch.blocks:
            bounds.append(Bounds(*(of_variable(kind, variable, len(bounds)) for kind in ("lbound", "ubound"))))
        answer = self._questions.follow(variable, stretch.body, bounds, values)
        judge = _Judge(bounds, lambda atom: self._is_known(atom, stretch, unbounded))
        footprint, whole = answer.footprint, box(bounds)
        read: list[Piece] = []
        for piece, cause in footprint.exposed.items():
            read += judge.conditions(sets.intersection([piece], whole))
            if () in read or judge.simplified(read) is None:
                return Proof(read_at=cause, intent_out_would_help=answer.intent_out)
        padded = with_padding(footprint.written, bounds, stretch, values)
        promised = self._promises.undefined_padding != answer.other_padding
        failures = judge.simplified(
            read + judge.conditions(sets.difference(whole, padded if promised else footprint.written))
        )
        padding_matters = not promised and padded != sets.union(footprint.written)
        return Proof(
            failures is not None, None, padding_matters, answer.intent_out and failures is None, tuple(failures or ())
        )

    def _is_known(self, atom: Atom, stretch: Stretch, unbounded: Collection[Variable]) -> bool:
        """Whether the host can evaluate it just before the stretch."""
        place, variable = stretch.body[0], atom.variable
        if variable is None:
            return bool(atom.operands) and self._project.lookup(atom.kind, place) is None
        if self._project.lookup(variable.root.name, place) is not variable.root:
            return False
        if atom.kind in ("lbound", "ubound"):
            designators = map(self._project.resolve, stretch.blocks)
            if variable in unbounded or any(each and each.variable == variable for each in designators):
                return variable not in unbounded
            if self._project.lookup(atom.kind, place):
                return False
        # What may be absent, null or private to its module cannot be asked for.
        path = [symbol_of(Variable(variable.root, variable.members[:n])) for n in range(len(variable.members) + 1)]
        risky = {"optional", "private", *(("pointer", "allocatable") if atom.kind in ("value", "flag") else ())}
        return all(each and each.attributes.isdisjoint(risky) and each.scope.exports(each.name) for each in path)


class _Judge:
    """Turns sets of elements into the conditions under which they are not empty."""

    def __init__(self, bounds: list[Bounds], is_known: Callable[[Atom], bool]) -> None:
        self._is_known = is_known
        extents = [upper - lower + 1 for lower, upper in bounds if upper]
        self._given = tuple(extent - 1 for extent in extents if extent.terms)
        # A test is not worth making if only arrays that start above 1, or are one element wide, can pass it.
        usual = [*(size - 2 for size in (*extents, *accumulate(extents, mul))), *(-each.lower + 1 for each in bounds)]
        self._usual = [tuple(each for each in usual if each.terms)]

    def conditions(self, elements: Elements) -> list[Piece]:
        unknown = [atom for atom in sets.atoms_in(elements) if atom.kind == "index" or not self._is_known(atom)]
        return sets.possibly_for_some(elements, sorted(unknown, key=lambda atom: atom.kind != "index"))

    def simplified(self, failures: Elements) -> list[Piece] | None:
        """The same conditions in short, or None if one of them always or usually holds."""
        given, pending = self._given, sets.union(failures)
        simple: list[Piece] = []
        while True:
            alive = [piece for piece in pending if not sets.is_empty(tuple(sorted({*piece, *given})))]
            pending = sets.union([self._shortened(piece, given) for piece in alive])
            if not pending or len(pending[0]) != 1:
                break
            simple.append(pending.pop(0))
            given = (*given, sets.negated(simple[-1][0]))
        for piece in list(simple):
            others = (sets.negated(each[0]) for each in simple if each != piece)
            if sets.implies((*self._given, *others), sets.negated(piece[0])):
                simple.remove(piece)
        found = simple + pending
        return found if sum(map(len, found)) <= _LONGEST_TEST and sets.difference(self._usual, found) else None

    def _shortened(self, piece: Piece, given: Piece) -> Piece:
        if any(len(monomial) > 1 for constraint in piece for monomial, _ in constraint.terms):
            given += tuple(each * (extent + 1) for each in given for extent in self._given[:1])
        for constraint in piece:
            others = tuple(each for each in piece if each != constraint)
            if sets.implies(others + given, constraint):
                piece = others
        return piece

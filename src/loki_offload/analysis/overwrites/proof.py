"""Decides whether the old values of an array matter, and under which run-time test they do not."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from loki_offload.analysis.dataflow.atoms import own_bound
from loki_offload.analysis.dataflow.footprints import Promises
from loki_offload.analysis.dataflow.guards import Assumptions
from loki_offload.analysis.dataflow.mentions import Mentions
from loki_offload.analysis.dataflow.questions import Questions
from loki_offload.analysis.dataflow.sections import box
from loki_offload.analysis.dataflow.stretch import Stretch
from loki_offload.analysis.dataflow.values import Bounds, Values
from loki_offload.analysis.dataflow.variables import symbols_along, type_keyword
from loki_offload.analysis.names.symbols import Variable
from loki_offload.analysis.overwrites.covers import cover_of
from loki_offload.analysis.overwrites.failures import failures_of
from loki_offload.analysis.overwrites.padding import with_padding
from loki_offload.analysis.project import Project
from loki_offload.diagnostics import Refusal
from loki_offload.fortran.constructs import Associate, Loop
from loki_offload.fortran.nodes import Statement
from loki_offload.fortran.units import Routine
from loki_offload.symbolic import predicates as sets
from loki_offload.symbolic.expr import Atom, Expr, TooComplex
from loki_offload.symbolic.predicates import Piece, Predicate
from loki_offload.symbolic.spelling import Speller


@dataclass(frozen=True)
class Proof:
    """If it `holds`, every element is written before it is read, provided that `test` is true on entry."""

    holds: bool = False
    read_at: Statement | None = None  # where old values may be read; None if some may just be left as they are
    padding_would_help: bool = False
    intent_out_would_help: bool = False
    _failures: tuple[Piece, ...] = field(default=(), repr=False)
    _array: Variable | None = None
    _divisors: frozenset[Expr] = frozenset()
    may_read: bool = False  # where the test fails, old values may be read, and not just left as they are

    def test(self, bound: Callable[[str, Variable, int], str] | None = None) -> str:
        """Fortran text, or "" if none is needed. `bound` spells the LBOUND or UBOUND of a dimension of an array."""
        return self._speller(bound).test(self._failures)

    def test_by_bounds(self, rank: int, bound: Callable[[str, Variable, int], str]) -> tuple[list[str], list[str], str]:
        """The extents and lower bounds ("" for any) with which the array passes, and what is then left of the test."""
        cover = cover_of(self._failures, rank, self._is_own_bound)
        speller = self._speller(bound)
        extents, starts = ([speller.alone(value) if value else "" for value in values] for values in cover[:2])
        test = speller.test(cover.failures)
        has_any_kind = any(atom.kind == "flag" for atom in sets.atoms_in(cover.failures))
        return extents, starts, f"logical({test})" if has_any_kind else test

    def _is_own_bound(self, atom: Atom) -> bool:
        return atom.kind in ("lbound", "ubound") and atom.variable in (None, self._array)

    def _speller(self, bound: Callable[[str, Variable, int], str] | None) -> Speller:
        def name_of(atom: Atom) -> str:
            variable = atom.variable or self._array
            assert variable
            if atom.kind in ("value", "flag"):
                return str(variable)
            dimension = atom.dimension + 1
            return bound(atom.kind, variable, dimension) if bound else f"{atom.kind}({variable},{dimension})"

        return Speller(name_of, self._divisors)


class Overwrites:
    """Keeps what it finds out about callees, so one object should serve all the regions that share its promises."""

    def __init__(
        self, project: Project, promises: Promises, promises_of: Callable[[Routine], Promises] | None = None
    ) -> None:
        self._project, self._promises = project, promises
        self._questions = Questions(project, promises, promises_of or (lambda _: promises), Assumptions())
        self._mentions: dict[tuple[Routine, frozenset[Statement]], Mentions] = {}
        self._verdicts: dict[object, tuple[Piece, ...] | None] = {}

    def prove(self, variable: Variable, stretch: Stretch, unbounded: Collection[Variable] = ()) -> Proof:
        """The test will not ask for the bounds of the arrays in `unbounded`."""
        routine = stretch.body[0].enclosing(Routine)
        assert routine
        if (routine, stretch.view_updates) not in self._mentions:
            self._mentions[routine, stretch.view_updates] = Mentions(routine, self._project, stretch.view_updates)
        values = Values(self._mentions[routine, stretch.view_updates], stretch, variable)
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
            bounds = [*bounds, Bounds(own_bound("lbound", len(bounds)), own_bound("ubound", len(bounds)))]
        answer = self._questions.follow(variable, stretch.body, bounds, values)
        footprint, whole = answer.footprint, box(bounds)

        def failures(written: Predicate, read: Predicate) -> tuple[Piece, ...] | None:
            atoms = sets.atoms_in([*whole, *written, *read])
            known = frozenset(atom for atom in atoms if self._is_known(atom, variable, stretch, unbounded))
            key = stretch.body[0], tuple(bounds), tuple(written), tuple(read), known
            if key not in self._verdicts:
                self._verdicts[key] = failures_of(bounds, written, read, known)
            return self._verdicts[key]

        read = list(footprint.exposed)
        padded = with_padding(footprint.written, bounds, stretch, values)
        promised = self._promises.undefined_padding != answer.other_padding
        padding_matters = not promised and padded != sets.union(footprint.written)
        found = None if () in read else failures(padded if promised else footprint.written, read)
        if found is not None:
            return Proof(True, None, padding_matters, False, found, variable, _steps(stretch, values), bool(read))
        causes = (cause for piece, cause in footprint.exposed.items() if failures(sets.ALWAYS, [piece]) is None)
        cause = footprint.exposed.get(()) or next(causes, None)
        padding_helps = padding_matters and failures(padded, read) is not None
        return Proof(False, cause, padding_helps, answer.intent_out)

    def _is_known(self, atom: Atom, array: Variable, stretch: Stretch, unbounded: Collection[Variable]) -> bool:
        """Whether the host can evaluate it just before the stretch."""
        place = stretch.body[0]
        variable = array if atom.variable is None and atom.kind in ("lbound", "ubound") else atom.variable
        if variable is None:
            return bool(atom.operands) and self._project.lookup(atom.kind, place) is None
        if self._project.lookup(variable.root.name, place) is not variable.root:
            return False
        if atom.kind in ("lbound", "ubound"):
            if variable in unbounded or (stretch.blocks and variable == array):
                return variable not in unbounded
            if self._project.lookup(atom.kind, place):
                return False
        # What may be absent, null or private to its module cannot be asked for.
        path = list(symbols_along(variable))
        risky = {"optional", "private", *(("pointer", "allocatable") if atom.kind in ("value", "flag") else ())}
        return all(each and each.attributes.isdisjoint(risky) and each.scope.exports(each.name) for each in path)


def _steps(stretch: Stretch, values: Values) -> frozenset[Expr]:
    """The steps of the loops that no test stands before."""
    loops = (loop for element in stretch.body for loop in element.find(Loop) if loop.control)
    return frozenset(
        values.of(loop.step)
        for loop in loops
        if loop.step and all(isinstance(each, Loop | Associate) for each in loop.ancestors() if stretch.holds(each))
    )

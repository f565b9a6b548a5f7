"""Carries a callee's footprint over to the caller's array, by the rules of argument association."""

from __future__ import annotations

from functools import reduce
from itertools import takewhile
from operator import mul

from loki_offload.analysis.calls.invocations import Target
from loki_offload.analysis.dataflow.atoms import index, unknown
from loki_offload.analysis.dataflow.footprints import Footprint, unknown_use
from loki_offload.analysis.dataflow.sections import Axis, Section, box, section_of, whole
from loki_offload.analysis.dataflow.values import Bounds, Values, extent_of
from loki_offload.analysis.dataflow.variables import symbol_of, type_keyword
from loki_offload.analysis.names.symbols import Symbol, Variable
from loki_offload.fortran.expressions import Range
from loki_offload.fortran.nodes import Statement
from loki_offload.symbolic.expr import Atom, Expr, number
from loki_offload.symbolic.predicates import (
    ALWAYS,
    Piece,
    Predicate,
    atoms_in,
    difference,
    intersection,
    possibly_for_some,
    substituted,
    union,
    where,
)


class Binding:
    """One call of one routine, seen from the caller."""

    def __init__(self, call: Statement, target: Target, caller: Values, callee: Values) -> None:
        self._call, self._target, self._caller, self._callee = call, target, caller, callee
        self._values: dict[Atom, Expr] = {}

    def carried(self, footprint: Footprint, dummy: Variable, actual: Section) -> Footprint:
        """The footprint on a dummy, as one on the array that `actual` is a section of."""
        bounds, symbol = self._callee.bounds(dummy), symbol_of(dummy)
        if bounds is None or symbol is None:
            return unknown_use(self._call)
        if not bounds and not actual.axes and type_keyword(symbol) == "character":  # the places are the same in both
            reads = footprint.exposed.items()
            exposed = {own: cause for piece, cause in reads for own in substituted([piece], self._value)}
            return Footprint(substituted(footprint.written, self._value), exposed)
        if not bounds:  # a scalar, which an ELEMENTAL routine sets for each element
            return self._as_a_whole(footprint, ALWAYS, actual.elements, ALWAYS)
        if not actual.axes:  # a scalar for an array, which older code passes to routines without an interface
            return unknown_use(self._call)
        declared = box(bounds)
        given = [Bounds(self._poly(low), high and self._poly(high)) for low, high in bounds]
        if dummy.members or dummy.root.owner is not self._target.routine or _takes_shape(symbol):
            fitting = len(given) == len(actual.spans)
            return self._aligned(footprint, declared, given, actual, ALWAYS if fitting else (), actual.elements)
        return self._in_sequence(footprint, declared, given, actual)

    def _in_sequence(
        self, footprint: Footprint, declared: Predicate, given: list[Bounds], actual: Section
    ) -> Footprint:
        """The dummy takes the elements in storage order, so its subscripts match only where the extents do."""
        rank, reach = len(given), actual.elements
        leading, fits = actual, []
        if not actual.spans:  # an element, which stands for all that follows it
            array, reach = whole(actual.variable, self._caller), list(ALWAYS)
            assert array
            offsets = [full.first - axis.first for axis, full in zip(actual.axes, array.axes, strict=False)]
            fits = offsets[: rank - 1]
            leading = _opened(actual, array, rank)
            actual = _opened(actual, array, len(list(takewhile(number(0).__eq__, offsets))) or 1)
        else:
            unused = actual.spans[rank:]
            axes = (Axis(each.first, each.first, None) if n in unused else each for n, each in enumerate(actual.axes))
            leading = actual._replace(axes=tuple(axes))
        flat = self._flattened(footprint, declared, given, actual) if len(actual.spans) != rank else Footprint()
        if len(leading.spans) < rank:
            return Footprint(flat.written, self._as_a_whole(footprint, declared, reach, ()).exposed)
        for (lower, upper), dimension in zip(given[:-1], leading.spans, strict=False):
            first, last, _ = leading.axes[dimension]
            gap = upper - lower - (last - first) if upper and last else number(-1)
            fits += [gap, -gap]
        aligned = self._aligned(footprint, declared, given, leading, where(*fits), reach)
        return Footprint(union(intersection(aligned.written, reach), flat.written), aligned.exposed)

    def _aligned(
        self,
        footprint: Footprint,
        declared: Predicate,
        given: list[Bounds],
        actual: Section,
        fits: Predicate,
        reach: Predicate,
    ) -> Footprint:
        """Where `fits` holds, each dimension of the dummy is one of the section. Else it reads within `reach`."""
        shifted = {
            position: index(dimension) - actual.axes[dimension].first + bounds.lower
            for position, (dimension, bounds) in enumerate(zip(actual.spans, given, strict=False))
        }

        def moved(elements: Predicate) -> list[Piece]:
            inside = intersection(elements, declared)
            return substituted(inside, lambda a: shifted.get(a.dimension) if a.kind == "index" else self._value(a))

        section = actual.elements
        exposed = {}
        for piece, cause in footprint.exposed.items():
            read = moved([piece])
            parts = intersection(intersection(read, section), fits)
            astray = difference(read, fits)
            last = actual.axes[actual.spans[-1]].last if actual.spans else None
            if last and reach != section:
                astray += intersection(read, where(index(actual.spans[-1]) - last - 1))
            parts += intersection(possibly_for_some(astray, _indices_in(read)), reach)
            exposed.update(dict.fromkeys(parts, cause))
        return Footprint(intersection(intersection(moved(footprint.written), section), fits), exposed)

    def _flattened(self, footprint: Footprint, declared: Predicate, given: list[Bounds], actual: Section) -> Footprint:
        """A dummy of another rank covers the section if it is all written and at least as large."""
        axes = [Bounds(*actual.axes[dimension][:2]) for dimension in actual.spans]
        own, other = ([upper - lower + 1 for lower, upper in each if upper] for each in (given, axes))
        if len(own) < len(given) or len(other) < len(axes):
            return Footprint()
        large = where(reduce(mul, own) - reduce(mul, other), *(extent - 1 for extent in own[1:]))
        return self._as_a_whole(footprint, declared, actual.elements, large)

    def _as_a_whole(self, footprint: Footprint, declared: Predicate, reach: Predicate, fits: Predicate) -> Footprint:
        """Any read of the dummy may be of any element in reach, and only all of it counts as a write."""

        def whenever(elements: Predicate) -> list[Piece]:
            return substituted(possibly_for_some(elements, _indices_in(elements)), self._value)

        exposed = {}
        for piece, cause in footprint.exposed.items():
            exposed.update(dict.fromkeys(intersection(whenever(intersection([piece], declared)), reach), cause))
        gaps = whenever(difference(declared, footprint.written))
        return Footprint(difference(intersection(reach, fits), gaps), exposed)

    def _poly(self, value: Expr) -> Expr:
        return value.substituted(self._value)

    def _value(self, atom: Atom) -> Expr | None:
        if atom.variable is None:
            return None
        if atom not in self._values:
            self._values[atom] = self._on_entry(atom, atom.variable) or unknown(atom, self._call)
        return self._values[atom]

    def _on_entry(self, atom: Atom, variable: Variable) -> Expr | None:
        root, is_bound = variable.root, atom.kind in ("lbound", "ubound")
        if root.owner is self._target.routine and "parameter" not in root.attributes:
            actual = self._target.arguments.get(root.name)
            if actual is None:
                return None
            if is_bound and root.is_indirect and not variable.members and actual.key.endswith(")"):
                return None  # a section may stand for a pointer with the bounds of its array
            if not variable.members:
                return (
                    self._bound(atom, root, section_of(actual, self._caller))
                    if is_bound
                    else self._caller.exact(actual)
                )
            designator = self._caller.project.resolve(actual)
            if not designator or not designator.exact or any(step.subscripts for step in designator.steps):
                return None
            variable = designator.variable / variable.members
        if not is_bound:
            return self._caller.at(variable, self._call) if symbol_of(variable) else None
        bounds = self._caller.bounds(variable)
        return bounds[atom.dimension][atom.kind == "ubound"] if bounds else None

    def _bound(self, atom: Atom, dummy: Symbol, actual: Section | None) -> Expr | None:
        if actual is None or not _takes_shape(dummy) or len(actual.spans) != dummy.rank:
            return None
        first, last, origin = actual.axes[actual.spans[atom.dimension]]
        if not dummy.is_indirect:
            bounds = self._callee.bounds(Variable(dummy))
            known = bounds and atom.kind == "ubound" and atom not in bounds[atom.dimension].lower.atoms()
            origin = self._poly(bounds[atom.dimension].lower) if bounds and known else None
        if origin is None or last is None:
            return None
        return origin if atom.kind == "lbound" else origin + extent_of(first, last) - 1


def _indices_in(elements: Predicate) -> list[Atom]:
    return [atom for atom in atoms_in(elements) if atom.kind == "index"]


def _opened(element: Section, array: Section, rank: int) -> Section:
    """The section from an element to the end of each of the first dimensions."""
    axes = [Axis(axis.first, full.last, number(1)) for axis, full in zip(element.axes[:rank], array.axes, strict=False)]
    return element._replace(axes=(*axes, *element.axes[len(axes) :]))


def _takes_shape(dummy: Symbol) -> bool:
    return all(isinstance(extent, Range) and extent.upper is None for extent in dummy.shape)

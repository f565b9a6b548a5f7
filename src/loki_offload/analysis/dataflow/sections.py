"""The part of an array that a reference selects."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from loki_offload.analysis.dataflow.atoms import index
from loki_offload.analysis.dataflow.values import Bounds, Values
from loki_offload.analysis.names.symbols import Association, Variable
from loki_offload.fortran.expressions import Range, Reference
from loki_offload.fortran.nodes import Expression
from loki_offload.symbolic.expr import Expr, number
from loki_offload.symbolic.predicates import Piece, where


class Axis(NamedTuple):
    """What is selected along one dimension of the array."""

    first: Expr
    last: Expr | None  # None for an assumed size
    origin: Expr | None  # the subscript that the section knows `first` by; None if the section lacks this dimension


class Section(NamedTuple):
    variable: Variable
    axes: tuple[Axis, ...]

    @property
    def spans(self) -> list[int]:
        """The dimensions of the array that the section has."""
        return [dimension for dimension, axis in enumerate(self.axes) if axis.origin]

    @property
    def elements(self) -> list[Piece]:
        return box([Bounds(axis.first, axis.last) for axis in self.axes])


def box(bounds: Sequence[Bounds]) -> list[Piece]:
    lows = [index(dimension) - each.lower for dimension, each in enumerate(bounds)]
    return where(*lows, *(each.upper - index(dimension) for dimension, each in enumerate(bounds) if each.upper))


def whole(variable: Variable, values: Values) -> Section | None:
    bounds = values.bounds(variable)
    return None if bounds is None else Section(variable, tuple(Axis(*each, each.lower) for each in bounds))


def section_of(reference: Expression, values: Values, enclosing: bool = False) -> Section | None:
    """None if it is no box of one array. With `enclosing`, a strided section gives the box around it."""
    designator = values.project.resolve(reference)
    if not designator or not isinstance(reference, Reference) or reference.substring:
        return None
    meaning = values.project.lookup(reference.name, reference.statement)
    if isinstance(meaning, Association) and len(reference.parts) == 1:
        outer = section_of(meaning.selector, values)
    else:
        outer = whole(designator.variable, values)
    subscripts = reference.parts[-1].arguments
    if outer and not values.symbol(outer.variable):  # a member of each element of an array
        if isinstance(meaning, Association) or subscripts is not None:
            return None
        subscripts = reference.parts[0].arguments
    if outer is None or subscripts is None:
        return outer
    if len(subscripts) != len(outer.spans):
        return None
    axes = list(outer.axes)
    for dimension, subscript in zip(outer.spans, subscripts, strict=True):
        first, last, origin = axes[dimension]
        assert origin
        shift = first - origin
        if not isinstance(subscript, Range):
            if not enclosing and values.exact(subscript) is None and values.project.rank(subscript) != 0:
                return None
            position = values.of(subscript) + shift
            axes[dimension] = Axis(position, position, None)
        elif not subscript.step or values.exact(subscript.step) == number(1):
            first = values.of(subscript.lower) + shift if subscript.lower else first
            axes[dimension] = Axis(first, values.of(subscript.upper) + shift if subscript.upper else last, number(1))
        elif not enclosing:
            return None
    return Section(outer.variable, tuple(axes))

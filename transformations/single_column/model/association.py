"""Restates the subscripts of a dummy as those of the array that a call gives it."""

from __future__ import annotations

from functools import reduce
from operator import mul

from loki_offload.analysis import Designator, Symbol
from loki_offload.fortran import Loop
from loki_offload.symbolic import Expr, TooComplex, formula, number, single

from .actuals import in_caller
from .column_extents import horizontal_sizes
from .device_code import DeviceCode, Site
from .horizontal import Horizontal
from .shapes import (
    Axis,
    axes,
    declared_bounds,
    differs_by_build,
    evaluated,
    is_assumed_shape,
    ranges,
    single_subscripts,
)
from .translation import expanded, portable

_LAYOUT, _UNTESTED = "layout$", "overrun$"


class ArgumentAssociation:
    """A dummy of explicit shape takes the elements in storage order, so its subscripts match where the extents do.

    Where those are not known to agree, a subscript gets an unknown added that stands for the way in which the dummy
    lies over the array. It is then equal only to those of calls that lay it out alike.
    """

    def __init__(self, actual: Designator, dummy: Symbol, site: Site, code: DeviceCode) -> None:
        self._dummy, self._site, self._code, self._axes = dummy, site, code, axes(actual)
        self._given = single_subscripts(actual, code.project)
        self._places = [place for place, axis in enumerate(self._axes) if axis.is_range]
        self._lowers = [self._declared(axis, declared_bounds(dummy, axis).lower) for axis in range(dummy.rank)]
        self._matched, self._layout = min(dummy.rank, len(self._places)), number(0)
        self.is_exact = True  # whether the extents show which elements the dummy lies over
        self.needs_first_extent = False  # its first subscripts match only if the first extents turn out to be equal
        if any(form is None and not axis.is_range for form, axis in zip(self._given, self._axes, strict=True)):
            self._matched, self._given = 0, [None] * len(self._given)  # a vector subscript
        elif dummy.rank and not (dummy.is_indirect or is_assumed_shape(dummy)):
            self._in_sequence(actual)

    def subscripts(self, own: list[Expr | None]) -> tuple[Expr | None, ...]:
        """From those of the dummy and its members, in the caller's words."""
        index = list(self._given)
        for place, form, lower in zip(self._places[: self._matched], own, self._lowers, strict=False):
            if form and lower:
                offset = form - lower
                element = self._axes[place].element(offset)
                index[place] = element + self._layout if offset != number(0) or len(own) > 1 else element
        return (*index, *own[self._dummy.rank :])

    def _in_sequence(self, actual: Designator) -> None:
        dummy, is_element = self._dummy, not self._places
        if is_element:
            self._places = [place for place, axis in enumerate(self._axes) if axis.step == len(actual.steps) - 1]
        extents = [self._declared(axis, str(declared_bounds(dummy, axis).extent)) for axis in range(dummy.rank)]
        room = [self._room(self._axes[place]) for place in self._places]
        horizontal, site = Horizontal.of(self._code), self._site
        is_for_one_column = site.caller in horizontal.helpers or horizontal.loop_around(site.statement)
        if is_for_one_column and has_tested_extents(actual, dummy, site, self._code):
            return
        agreeing = 0
        for own, other in zip(extents, room, strict=False):
            if own is None or not self._are_equal(own, other):
                break
            agreeing += 1
            if is_element and not self._starts_dimension(self._axes[self._places[agreeing - 1]]):
                agreeing -= dummy.rank > agreeing
                break
        ends_with_array = agreeing + 1 == dummy.rank == len(self._places)
        is_exact = self.is_exact = agreeing == dummy.rank or ends_with_array
        self._matched = dummy.rank if is_exact else min(max(agreeing, 1), len(self._places))
        starts = [f"({self._axes[place].bounds.lower})" for place in self._places]
        strides = [self._axes[place].stride for place in self._places]
        key = ",".join([*map(str, extents[:1] * (dummy.rank > 1)), *starts, *strides])
        # Only the calls in a block loop itself get tests that the dummy for an element keeps to its block.
        layout = formula(f"{_LAYOUT if isinstance(site.caller, Loop) else _UNTESTED}({key})")
        if not is_exact and not agreeing:
            self.needs_first_extent = is_element and dummy.rank > 1 and not self._has_first_extent(extents[0])
            can_be_tested = isinstance(site.caller, Loop) and len(self._places) >= dummy.rank
            may_overrun = self.needs_first_extent and not can_be_tested
            self._layout = formula(f"{_UNTESTED if may_overrun else _LAYOUT}({key})")
            self._matched *= dummy.rank == 1 or extents[0] is not None
        reached = dummy.rank if is_exact else self._dimensions_reached(extents, room)
        for count, place in enumerate(self._places if is_element else ()):
            form = self._given[place]
            self._given[place] = None if count < reached or form is None else form if is_exact else form + layout

    def _has_first_extent(self, extent: Expr | None) -> bool:
        """Whether a step in the second subscript of the dummy is one in that of the array."""
        first = self._axes[self._places[0]] if len(self._places) >= self._dummy.rank else None
        return bool(first and extent and self._are_equal(extent, first.declared.extent))

    def _room(self, axis: Axis) -> Expr:
        """The number of elements from the first that is taken on."""
        return axis.extent if axis.is_range else formula(axis.declared.upper) - formula(axis.bounds.lower) + 1

    def _starts_dimension(self, axis: Axis) -> bool:
        return self._are_equal(formula(axis.bounds.lower), formula(axis.declared.lower))

    def _dimensions_reached(self, extents: list[Expr | None], room: list[Expr]) -> int:
        """How many dimensions the dummy lies over: those of its rank, and more while it is plainly larger."""
        count, known = self._dummy.rank, [self._value(extent) for extent in extents if extent]
        try:
            while len(known) == len(extents) and count < len(room):
                excess = reduce(mul, known) - reduce(mul, map(self._value, room[:count]))
                # With every unknown at least 1, the signs of the terms tell.
                excess = excess.substituted(lambda atom: single(atom) + 1)
                if excess == number(0) or excess.constant < 0 or any(factor < 0 for _, factor in excess.terms):
                    break
                count += 1
        except TooComplex:
            return len(room)
        return count

    def _are_equal(self, first: Expr, second: Expr) -> bool:
        return "*" not in (str(first), str(second)) and (first == second or self._value(first) == self._value(second))

    def _value(self, form: Expr) -> Expr:
        code, statement = self._code, self._site.statement
        text = str(evaluated(expanded(str(form), self._site.caller, code), statement, code.project))
        return formula(portable(text, statement, code.project))

    def _declared(self, axis: int, text: str) -> Expr | None:
        return None if differs_by_build(self._dummy, axis) else self._in_caller(text)

    def _in_caller(self, text: str) -> Expr | None:
        """Most dummies of a call have the same few bounds."""
        known = self._code.for_this_task((type(self), self._site.invocation.reference), dict[str, Expr | None])
        if text not in known:
            known[text] = self._restated(text)
        return known[text]

    def _restated(self, text: str) -> Expr | None:
        project, callee = self._code.project, self._site.callee
        place = self._dummy.entities[0].declaration if self._dummy.entities else callee.last
        given = None if text.endswith("*") or text.startswith("*") else str(evaluated(text, place, project))
        given = given and in_caller(portable(given, place, project), self._site, project)
        return formula(given) if given else None


def has_tested_extents(actual: Designator, dummy: Symbol, site: Site, code: DeviceCode) -> bool:
    """Whether an array whose declaration has no extents goes to a dummy such as `p(klon, klev)`.

    In a call for one column, AvoidArrayCopies then makes sure that all extents but the last agree.
    """
    array, project = actual.symbol, code.project
    if not (array and (array.is_indirect or is_assumed_shape(array)) and len(ranges(actual)) == dummy.rank > 1):
        return False
    place, sizes = dummy.entities[0].declaration, horizontal_sizes(site.caller, code)
    extents = (declared_bounds(dummy, axis).extent for axis in range(dummy.rank) if dummy.shape[axis].key[-1] != "*")
    given = [in_caller(portable(str(extent), place, project), site, project) for extent in extents]
    first = str(given[0]).lower()
    return all(given) and (first in sizes or first.rpartition("%")[2] in sizes)


def without_layout(form: Expr) -> Expr:
    """A subscript as it is if each dummy has the extents of its argument."""
    return form.substituted(lambda atom: number(0) if atom.spelling.startswith(_LAYOUT) else None)

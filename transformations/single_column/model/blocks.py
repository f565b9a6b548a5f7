"""Tells from their subscripts whether the iterations of a block loop keep to their own parts of an array."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from loki_offload.analysis import Symbol, Variable
from loki_offload.analysis.dependence import COLUMN, Touch, Values, unknown
from loki_offload.fortran import Assignment, Loop, Range, Statement, builder
from loki_offload.fortran.words import names_in
from loki_offload.symbolic import ALWAYS, Atom, Expr, TooComplex, entails, formula, number, renamed, where

from .association import without_layout
from .device_code import DeviceCode
from .shapes import axes, evaluated


class _Reach(NamedTuple):
    """The subscripts that a touch takes in one dimension, in the driver's words. Each of the `uppers` is a bound."""

    lower: Expr
    uppers: tuple[Expr, ...]


class WidthTest(NamedTuple):
    """Just before a statement, a slice of an array must be found no wider than the step from block to block."""

    statement: Statement
    variable: Variable
    too_wide: str


class IndexTest(NamedTuple):
    """The block index that an assignment looks up must be found to differ for each block."""

    lookup: Assignment
    variable: Variable


class ByBlock:
    """A dimension keeps blocks apart if its subscripts move by one stride for each block, and stay within a stride.

    `tests` has what must hold at run time for the answers so far, and `axes` the first dimension that they rest on.
    """

    def __init__(self, loop: Loop, values: Values, code: DeviceCode) -> None:
        self._loop, self._values, self._code = loop, values, code
        self._counter = values.counters(loop)[0]
        self._step = values.of(loop.step) if loop.step else number(1)
        self.tests: dict[WidthTest | IndexTest, None] = {}
        self.axes: dict[Variable, int] = {}
        self._by_key: dict[Hashable, list[Touch]] = {}
        self._alike: dict[int, list[Touch]] = {}  # for the identity of a touch, those that it stands for

    def key(self, touch: Touch) -> Hashable:
        reaches = (self._reach(touch, axis) for axis in range(len(touch.subscripts)))
        key = tuple(
            reach and tuple(self.value(end, touch) for end in (reach.lower, *reach.uppers)) for reach in reaches
        )
        self._alike[id(touch)] = alike = self._by_key.setdefault((touch.variable, touch.writes, key), [])
        alike.append(touch)
        return key

    def follows_iteration(self, touch: Touch) -> bool:
        return False

    def are_apart(self, write: Touch, other: Touch) -> bool:
        shared = range(min(len(write.subscripts), len(other.subscripts)))
        try:
            found = {axis: tests for axis in shared if (tests := self._apart_if(write, other, axis)) is not None}
        except TooComplex:
            return False
        if found:
            axis = min(found, key=lambda axis: len(found[axis]))
            self.tests.update(dict.fromkeys(found[axis]))
            self.axes[write.variable] = min(axis, self.axes.get(write.variable, axis))
        return bool(found)

    def _apart_if(self, write: Touch, other: Touch, axis: int) -> Sequence[WidthTest | IndexTest] | None:
        first, second = self._reach(write, axis), self._reach(other, axis)
        if first is None or second is None:
            return None
        starts = self.value(first.lower, write), self.value(second.lower, other)
        gap = starts[0] - starts[1]
        are_points = first.uppers == (first.lower,) and second.uppers == (second.lower,)
        if are_points and gap == number(0):
            if self._differs_by_block(starts[0]):
                return []
            if lookup := self._lookup(starts[0], first.lower):
                return [IndexTest(lookup, write.variable)]
        stride, rest = starts[0].split(self._counter.turn) or (number(0), starts[0])
        if stride == number(0) or not all(map(self._is_steady, (stride, rest, gap))):
            return None
        stride = number(abs(stride.constant)) if stride.value else stride
        tests = self._all_fit(write, axis, gap, stride), self._all_fit(other, axis, -gap, stride)
        return None if tests[0] is None or tests[1] is None else tests[0] + tests[1]

    def _all_fit(self, touch: Touch, axis: int, lead: Expr, stride: Expr) -> list[WidthTest] | None:
        """What is proved for a touch holds for those with its key, but each needs its own test."""
        tests: list[WidthTest] = []
        for alike in [touch, *(other for other in self._alike.get(id(touch), ()) if other is not touch)]:
            reach = self._reach(alike, axis)
            if not (own := reach and self._fits(alike, reach, lead, stride)):
                return None if own is None else tests
            tests += own
        return tests

    def _fits(self, touch: Touch, reach: _Reach, lead: Expr, stride: Expr) -> list[WidthTest] | None:
        """What it takes for a reach to end within a stride from the start of another, which it leads by so much."""
        spare = [stride - 1 - lead - self.value(upper - reach.lower, touch) for upper in reach.uppers]
        if any(entails(ALWAYS, where(room)) for room in spare):
            return []
        if not spare or spare[0].value is not None or lead.value is None:
            return None
        if entails(where(self.value(reach.uppers[0] - reach.lower, touch) - 1), where(-spare[0] - 1)):
            return None
        words = [*(self._loop.control[3:] and [self._loop.control[3].code]), *sorted(names_in(self._loop.text))]
        spelt = next((text for text in (str(stride.value), *words) if self.value(formula(text), touch) == stride), None)
        width = reach.uppers[0] - reach.lower + lead + 1
        if spelt is None or any("$" in name for name in width.names):
            return None
        return [WidthTest(touch.statement, touch.variable, builder.joined(" > ", [width, spelt]))]

    def _differs_by_block(self, subscript: Expr) -> bool:
        """Whether a single subscript is another in each block."""
        slope, rest = subscript.split(self._counter.turn) or (number(0), subscript)
        if slope != number(0):
            return self._is_steady(rest) and (slope.value is not None or slope in (self._step, -self._step))
        atom = self._moving_atom(subscript)
        if atom and atom.kind == "div":  # as in `(jkglo - 1)/nproma`, where the first column is not 1
            slope, rest = atom.operands[0].split(self._counter.turn) or (number(0), subscript)
            # Division rounds towards zero, so dividends on both sides of that would share a result.
            nears_zero = (rest.value or 0) * (self._step.value or 1) < 0
            return slope == atom.operands[1] == self._step and self._is_steady(rest) and not nears_zero
        return False

    def _lookup(self, subscript: Expr, written: Expr) -> Assignment | None:
        """The assignment that looks up the configuration's block index by the loop's variable."""
        indices = self._code.settings.dimension("block_dim", self._code.context).indices
        home = (atom := self._moving_atom(subscript)) and atom.home
        if isinstance(home, Assignment) and self._loop.variable in names_in(home.value.key):
            return home if home.target.key in written.names.intersection(indices) else None
        return None

    def _moving_atom(self, subscript: Expr) -> Atom | None:
        """The one part of it that differs between blocks."""
        moving = [term for term in subscript.terms if not self._is_steady(Expr((term,)))]
        return moving[0][0][0] if len(moving) == 1 and len(moving[0][0]) == 1 else None

    def _reach(self, touch: Touch, place: int) -> _Reach | None:
        form, designator = touch.subscripts[place], touch.access.designator
        form = form and without_layout(form)
        given = axes(designator)[place : place + 1] if designator and designator.exact else []
        axis = given[0] if given else None
        ends: list[Expr] = []
        if axis and isinstance(axis.subscript, Range) and axis.subscript.upper and axis.stride == "1":
            ends = [formula(axis.bounds.upper)]
        if form and COLUMN not in form.names and not ends:
            return _Reach(form, (form,))
        if form and touch.columns and touch.pin(place):
            low, high = (renamed(form, {COLUMN: str(column)}.get) for column in touch.columns)
            if (form.split(next(formula(COLUMN).atoms())) or [form])[0].constant < 0:
                low, high = high, low
            if not ends or self._is_steady(self.value(low - formula(given[0].bounds.lower), touch)):
                return _Reach(low, (high, *ends))
        return _Reach(formula(axis.bounds.lower), tuple(ends)) if axis and ends else None

    def value(self, form: Expr, touch: Touch) -> Expr:
        """A formula in terms of the block loop's turn, and of what is computed elsewhere."""
        project, statement = self._code.project, touch.statement

        def value_of(atom: Atom) -> Expr | None:
            name, *members = "".join(atom.spelling.lower().split()).split("%")
            symbol = project.scopes.lookup_variable(name, statement) if name.isidentifier() else None
            if isinstance(symbol, Symbol) and all(map(str.isidentifier, members)) and not symbol.rank:
                return self._values.at(Variable(symbol, tuple(members)), statement)
            return unknown(atom, statement) if self._code.varies(atom.spelling, self._loop) else None

        return evaluated(str(form), statement, project).substituted(value_of)

    def _is_steady(self, value: Expr) -> bool:
        """Whether a value is the same for all blocks."""
        loop, outer = self._loop, self._outer_turns()
        return not any(
            (atom.kind == "turn" and atom not in outer)
            or (atom.home and atom.home is not loop.header and loop.holds(atom.home))
            for atom in value.atoms()
        )

    def _outer_turns(self) -> set[Atom]:
        loops = (outer for outer in self._loop.ancestors() if isinstance(outer, Loop))
        return {counter.turn for outer in loops for counter in self._values.counters(outer)}

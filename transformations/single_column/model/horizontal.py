"""Recognises the loops and array dimensions that run over columns, by their extents.

That decides what is spread over threads, never whether it is safe.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache

from loki_offload.analysis import Variable
from loki_offload.fortran import Branch, Element, Expression, Loop, Reference
from loki_offload.fortran.words import arguments_of, names_in
from loki_offload.transformations.notes import plain_data
from loki_offload.transformations.syntax import squeezed

from .column_extents import MAYBE, SURELY, ColumnExtents, horizontal_sizes
from .device_code import Body, DeviceCode, statements_in
from .shapes import Axis, Bounds, axes
from .skimming import assigned_name

_UNIT_STEP = re.compile(r"([-+]?1)(?:_[\w$]+)?")
_NUMBERED = re.compile(r"_\d+$")
# What shows that a loop runs over columns, weakest first. Of nested loops, the one with the best evidence is taken.
_NOTHING, _SHIFTED_SUBSCRIPT, _SUBSCRIPT, _BOUND = range(4)


@plain_data
class _ForOneColumn:
    """A note that a routine is called from within a column loop."""


class Horizontal:
    """`helpers` are the routines that are called for one column at a time. They have no column loops."""

    def __init__(self, code: DeviceCode) -> None:
        self._code = code
        self._extents = ColumnExtents(code)
        self.names = self._extents.names
        self.loops: dict[Body, list[Loop]] = {}
        self.helpers = {each for each in code.kernels if code.noted(_ForOneColumn, each)}
        self._all: set[Element] = set()
        self._uses: dict[tuple[Body, Variable], dict[int, bool]] = {}
        self._around: dict[Branch | None, Loop | None] = {}
        self._evidence: dict[Loop, int] = {}
        for body in reversed(code.bodies):
            self.loops[body] = [] if body in self.helpers else self._column_loops(body)
            for site in code.sites[body]:
                if body in self.helpers or self.loop_around(site.statement):
                    self.helpers.add(site.callee)
                    code.note(site.callee, _ForOneColumn())
                elif code.is_own(site.callee):
                    self._extents.pass_on(site)

    @classmethod
    def of(cls, code: DeviceCode) -> Horizontal:
        return code.for_this_task(cls, lambda: cls(code))

    def loop_around(self, element: Element) -> Loop | None:
        """The column loop in whose body an element stands."""
        if element.branch not in self._around:
            loops = (outer for outer in element.ancestors() if outer in self._all and isinstance(outer, Loop))
            self._around[element.branch] = next(loops, None)
        loop = self._around[element.branch]
        return loop if loop and element is not loop.header else None

    def is_horizontal(self, axis: Axis, body: Body) -> bool | None:
        """Whether a range runs over columns, or None if nothing tells."""
        found = self._extents.of_axis(axis)
        if found == SURELY:
            return True
        used = self._follows_columns(axis.designator.variable, axes(axis.designator).index(axis), body)
        if used is not None:
            return used
        return None if found == MAYBE and axis.number == 0 and "size(" in axis.declared.upper.lower() else False

    def is_whole(self, bounds: Bounds, body: Body) -> bool:
        return bounds.lower == "1" and squeezed(bounds.upper) in horizontal_sizes(body, self._code)

    def tell_callees(self) -> None:
        """Those in other parts. The part's own have been told."""
        code = self._code
        for site in code.all_sites:
            if not (site.callee in self.helpers or code.is_own(site.callee)):
                self._extents.pass_on(site)
        for kernel in code.kernels:
            self._extents.record_sizes(kernel)

    def _column_loops(self, body: Body) -> list[Loop]:
        found, others = list[Loop](), list[Loop]()
        for loop in self._code.context.shared((Horizontal, body), lambda: _counted_loops(body)):
            if not (found and loop.start < found[-1].end):
                (found if self._has_best_evidence(loop) else others).append(loop)
        self._all.update(found)
        letters = {*self.names.indices, *(_control(loop.header.mask)[0] for loop in found)}
        for loop in [loop for loop in others if _control(loop.header.mask)[0] in letters]:
            if self._all.isdisjoint((*loop.ancestors(), *loop.find(Loop))) and self._may_be_columns(loop, body):
                found = sorted([*found, loop], key=lambda loop: loop.start)
                self._all.add(loop)
                self._around.clear()
                self._uses.clear()
        return found

    def _has_best_evidence(self, loop: Loop) -> bool:
        if _control(loop.header.mask)[1] in self._extents.levels:
            return False
        # A look at the subscripts costs much, and cannot beat an inner loop whose bounds are those of columns.
        is_bounded = self._is_named(loop) or self._extents.of_value(_last(loop)) == SURELY
        if not is_bounded and any(map(self._is_named, _counted_loops(loop))):
            return False
        own = self._evidence_for(loop)
        if own in (_NOTHING, _BOUND):
            return own == _BOUND
        return all(self._evidence_for(inner) <= own - (own == _SHIFTED_SUBSCRIPT) for inner in _counted_loops(loop))

    def _is_named(self, loop: Loop) -> bool:
        extents, (_, last, first) = self._extents, _control(loop.header.mask)
        return last not in extents.levels and (extents.is_named(last) or extents.is_named(first))

    def _evidence_for(self, loop: Loop) -> int:
        if _control(loop.header.mask)[1] in self._extents.levels:
            return _NOTHING
        if self._is_named(loop):
            return _BOUND
        if loop not in self._evidence:
            self._evidence[loop] = self._from_extents(loop)
        return self._evidence[loop]

    def _from_extents(self, loop: Loop) -> int:
        extents, subscripted = self._extents, list(self._subscripted_by(loop))
        picked = [axis.subscript for axis in subscripted if extents.of_axis(axis) == SURELY]
        is_over_levels = not picked and any(squeezed(axis.declared.upper) in extents.levels for axis in subscripted)
        if extents.of_value(_last(loop)) == SURELY and not is_over_levels:
            return _BOUND
        is_exact = any(subscript and subscript.key == loop.variable for subscript in picked)
        return _SUBSCRIPT if is_exact else _SHIFTED_SUBSCRIPT if picked else _NOTHING

    def _may_be_columns(self, loop: Loop, body: Body) -> bool:
        """For a loop with the index of columns. That counts only where the extents leave it open."""
        last = _last(loop)
        if last.key in self._extents.levels:
            return False
        sites = (site for site in self._code.sites[body] if loop.holds(site.statement))
        is_passed = any(actual.key == loop.variable for site in sites for actual in site.target.arguments.values())
        if self._extents.of_value(last) or (is_passed and isinstance(last, Reference) and not last.operands):
            return True
        return any(
            self._extents.of_axis(axis)
            or self._follows_columns(axis.designator.variable, axes(axis.designator).index(axis), body)
            for axis in self._subscripted_by(loop)
        )

    def _subscripted_by(self, loop: Loop) -> Iterator[Axis]:
        """The dimensions whose subscript is the variable of a loop, give or take an offset."""
        term = rf"(?:^|[(,+-])\s*{re.escape(loop.variable)}\s*(?:[,)+-]|$)"
        for statement in [line for line in statements_in(loop.body) if re.search(term, line.mask)]:
            for access in self._code.accesses(statement):
                for axis in axes(access.designator) if access.designator else ():
                    key = "" if axis.is_range or not axis.subscript else axis.subscript.key
                    if "(" not in key and re.search(term, key):
                        yield axis

    def _follows_columns(self, variable: Variable, position: int, body: Body) -> bool | None:
        """Whether a single subscript of a dimension follows a column loop anywhere; None if it never has one."""
        if (body, variable) not in self._uses:
            found = self._uses[body, variable] = {}
            for access in self._code.uses(body, variable.root.name):
                loop = self.loop_around(access.statement)
                is_own = access.variable == variable and not (access.dummy and access.dummy.rank)
                for number, axis in enumerate(axes(access.designator) if access.designator and is_own else ()):
                    if axis.subscript and not axis.is_range:
                        follows = loop is not None and loop.variable in names_in(axis.subscript.key)
                        found[number] = follows or found.get(number, False)
        return self._uses[body, variable].get(position)


def _counted_loops(holder: Body) -> list[Loop]:
    """The loops within that go up or down in ones."""
    loops = (loop for loop in holder.find(Loop) if loop is not holder)
    return [loop for loop in loops if assigned_name(loop.header) and _control(loop.header.mask)[1]]


@lru_cache(maxsize=1024)
def _control(header: str) -> tuple[str, str, str]:
    """The variable of a loop without any number that made its name unique, then its highest and lowest value."""
    start, _, rest = header.partition("=")
    first, last, step, *_ = (*map(squeezed, arguments_of(f"do({rest})", "do")), "1", "1", "1")
    variable = _NUMBERED.sub("", re.sub(r"^(?:.*:)?\s*do[\s\d,]*", "", start).strip())
    return (variable, *{1: (last, first), -1: (first, last)}.get(_direction(step), ("", "")))


def _last(loop: Loop) -> Expression:
    return loop.lower if direction_of(loop) < 0 else loop.upper


def note_helpers(code: DeviceCode) -> None:
    """The survey that `Horizontal` needs."""
    Horizontal.of(code).tell_callees()


def span_of(loop: Loop) -> Bounds:
    """The lowest and highest value of the variable of a loop that goes up or down in ones."""
    bounds = loop.lower.code, loop.upper.code
    return Bounds(*(bounds[::-1] if direction_of(loop) < 0 else bounds))


def direction_of(loop: Loop) -> int:
    """1 or -1 for a loop that goes up or down in ones, and otherwise 0."""
    return _direction(loop.step.key) if loop.step else 1


def _direction(step: str) -> int:
    return int(found[1]) if (found := _UNIT_STEP.fullmatch(step)) else 0

"""Recognises the loops and array dimensions that run over columns.

These are guesses from names. They decide what is spread over threads, never whether that is safe.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cache, lru_cache

from loki_offload.analysis import Variable
from loki_offload.fortran import Branch, Element, Loop, Range
from loki_offload.fortran.words import arguments_of, names_in
from loki_offload.transformations.syntax import squeezed

from .device_code import Body, DeviceCode, statements_in
from .shapes import Axis, Bounds, axes
from .skimming import assigned_name

_NUMBERED = re.compile(r"_\d+$")


@dataclass(frozen=True)
class _ForOneColumn:
    """A note that a routine is called from within a column loop."""


class Horizontal:
    """`helpers` are the routines that are called for one column at a time. They have no column loops."""

    def __init__(self, code: DeviceCode) -> None:
        self._code = code
        self.names = code.settings.dimension("horizontal", code.context)
        self.loops: dict[Body, list[Loop]] = {}
        self.helpers = {each for each in code.kernels if code.noted(_ForOneColumn, each)}
        self._all: set[Element] = set()
        self._uses: dict[tuple[Body, Variable], dict[int, bool]] = {}
        self._around: dict[Branch | None, Loop | None] = {}
        # This rests on no note, so later tasks can use it too.
        runs_over_columns = code.context.shared(Horizontal, lambda: cache(self._runs_over_columns))
        for body in reversed(code.bodies):
            self.loops[body] = []
            for loop in body.find(Loop) if body not in self.helpers else ():
                if loop is not body and self._all.isdisjoint(loop.ancestors()) and runs_over_columns(loop):
                    self.loops[body].append(loop)
                    self._all.add(loop)
            inner = (site for site in code.sites[body] if body in self.helpers or self.loop_around(site.statement))
            for site in inner:
                self.helpers.add(site.callee)
                code.note(site.callee, _ForOneColumn())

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

    def is_declared(self, axis: Axis) -> bool:
        """Whether the declaration says that a dimension is the horizontal one."""
        if not axis.symbol or not axis.symbol.rank:
            return False
        bound = axis.symbol.shape[axis.number]
        upper = bound.upper if isinstance(bound, Range) else bound
        return upper is not None and self._is_limit(upper.key)

    def is_horizontal(self, axis: Axis, body: Body) -> bool | None:
        """Whether a range runs over columns, or None if nothing tells."""
        given = axis.subscript
        if self.is_declared(axis) or (isinstance(given, Range) and given.upper and self._is_limit(given.upper.key)):
            return True
        used = self._follows_columns(axis.designator.variable, axes(axis.designator).index(axis), body)
        if used is not None:
            return used
        return None if axis.number == 0 and "size(" in axis.declared.upper.lower() else False

    def is_whole(self, bounds: Bounds) -> bool:
        return bounds.lower == "1" and squeezed(bounds.upper) in self.names.sizes

    def _is_limit(self, key: str) -> bool:
        limits = (*self.names.sizes, *self.names.uppers)
        return key in limits or key.rpartition("%")[2] in limits

    def _runs_over_columns(self, loop: Loop) -> bool:
        variable, bounds = assigned_name(loop.header), _bounds_in(loop.header.mask)
        if not variable or any(step not in ("1", "-1") for step in bounds[2:]):
            return False
        if _NUMBERED.sub("", variable) in self.names.indices or any(map(self._is_limit, bounds)):
            return True
        # The loop must pick the columns itself, and not merely hold a loop that does.
        if any(assigned_name(inner.header) in self.names.indices for inner in loop.find(Loop)):
            return False
        indexing = (
            each for each in statements_in(loop.body) if re.search(rf"[(,]\s*{re.escape(variable)}\s*[,)]", each.mask)
        )
        accesses = (each for statement in indexing for each in self._code.accesses(statement))
        return any(
            axis.subscript and axis.subscript.key == loop.variable and self.is_declared(axis)
            for access in accesses
            if access.designator
            for axis in axes(access.designator)
        )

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


@lru_cache(maxsize=1024)
def _bounds_in(header: str) -> list[str]:
    return [bound.strip() for bound in arguments_of(f"do({header.partition('=')[2]})", "do")]


def note_helpers(code: DeviceCode) -> None:
    """The survey that `Horizontal` needs."""
    Horizontal.of(code)


def span_of(loop: Loop) -> Bounds:
    """The lowest and highest value of the variable of a loop that goes up or down in ones."""
    bounds = loop.lower.code, loop.upper.code
    return Bounds(*(bounds[::-1] if loop.step and loop.step.key == "-1" else bounds))

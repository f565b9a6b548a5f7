"""Whether two pieces of code may change places, and how far one loop must lag behind another that it is fused with."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

from loki_offload.analysis.dependence.privatisation import Iterations, Privatisation
from loki_offload.analysis.effects.access import Access, Mode
from loki_offload.analysis.names.derived_types import holds_pointers
from loki_offload.analysis.names.symbols import Symbol, Variable
from loki_offload.fortran.constructs import Loop
from loki_offload.fortran.nodes import Element
from loki_offload.symbolic import Expr, formula

Subscripts = tuple[Expr | None, ...]  # None where that is a range or is not known
CHANGING = (Mode.WRITE | Mode.REPOINT | Mode.REALLOCATE).meeting()
_INQUIRE = Mode.INQUIRE  # members of an enumeration are slow to look up


class Footprint:
    """The accesses of an element. `controls` are the reads that decide whether and how often it runs.

    If it is a perfect `nest` of loops, the innermost of those is the one to fuse. With a `level`, it counts as a loop
    that has only that turn. It may stand for its part of the loops `around` it, whose headers are then among the rest.
    """

    def __init__(
        self,
        element: Element,
        accesses: Iterable[Access],
        controls: Sequence[Access] = (),
        nest: Sequence[Loop] = (),
        around: Sequence[Loop] = (),
        level: Expr | None = None,
    ) -> None:
        self.element, self.nest, self.level = element, nest, level
        self.loops, self.has_turns = (*around, *nest), bool(nest) or level is not None
        accesses, controls = filter(_matters, accesses), list(filter(_matters, controls))
        self.controls = {access.variable.root for access in controls}
        self.accesses: dict[Symbol, list[Access]] = {}
        self.written: set[Symbol] = set()
        for access in (*accesses, *controls):
            self.accesses.setdefault(access.variable.root, []).append(access)
            if access.mode in CHANGING:
                self.written.add(access.variable.root)

    def offsets(self, subscripts: Subscripts) -> dict[int, int]:
        """For the dimensions whose subscript is its turn plus a number, that number."""
        if self.level is None:
            return offsets(subscripts, self.nest[-1])
        gaps = ((axis, (form - self.level).value) for axis, form in enumerate(subscripts) if form is not None)
        return {axis: gap for axis, gap in gaps if gap is not None}

    @cached_property
    def aliased(self) -> dict[Variable, bool]:
        """What may have another name too, and whether it is written."""
        found: dict[Variable, bool] = {}
        for root, accesses in self.accesses.items():
            is_whole = not root.attributes.isdisjoint(("pointer", "target"))
            for access in accesses if is_whole or root.is_derived else ():
                if is_whole or _goes_through_pointer(access):
                    found[access.variable] = found.get(access.variable, False) or access.mode in CHANGING
        return found


class _Use(NamedTuple):
    variable: Variable
    writes: bool
    subscripts: Subscripts


class Reordering:
    """Answers for the code of one routine. The analysis of private variables is made only if it is needed."""

    def __init__(self, privatisation: Callable[[], Privatisation], subscripts: Callable[[Access], Subscripts]) -> None:
        self._privatisation, self._subscripts = privatisation, subscripts
        self._scratch: dict[tuple[Footprint, Symbol], bool] = {}
        self._uses: dict[tuple[Footprint, Symbol], dict[_Use, dict[int, int]]] = {}
        self._distances: dict[tuple[Footprint, Footprint], frozenset[int] | None] = {}

    def distances(self, first: Footprint, second: Footprint) -> frozenset[int] | None:
        """Each `j - i` for which turn `i` of the first and turn `j` of the second may touch a location that one writes.

        None if there is no such bound, as when one of the two is no loop. If there are none, they may change places.
        """
        if (first, second) not in self._distances:
            self._distances[first, second] = self._between(first, second)
        return self._distances[first, second]

    def are_independent(self, first: Footprint, second: Footprint) -> bool:
        return self.distances(first, second) == frozenset()

    def goes_through(self, code: Footprint, root: Symbol) -> bool:
        """Whether it is a loop, and a subscript of that array moves on with each turn."""
        return bool(code.nest) and root in code.accesses and any(self._uses_of(code, root).values())

    def can_be_reversed(self, loop: Footprint) -> bool:
        return loop.level is not None or (not _may_overlap(loop, loop) and not any(self._carried(loop)))

    def can_be_split(self, loop: Loop, parts: Sequence[Footprint]) -> bool:
        """Whether each of the parts of a loop's body may have a loop of its own."""
        counter = formula(loop.variable)
        for first, second in combinations(parts, 2):
            if _may_overlap(first, second):
                return False
            for root in [root for root in first.accesses if root in second.accesses]:
                is_apart = root not in first.written | second.written or _is_pinned(
                    self._uses_of(first, root) | self._uses_of(second, root), counter
                )
                if not (is_apart or (self.is_scratch(root, first) and self.is_scratch(root, second))):
                    return False
        return True

    def can_be_outermost(self, loop: Footprint) -> bool:
        """Whether the innermost loop of a nest may go around the others, whose bounds must not change within it."""
        if len(loop.loops) == 1:
            return True
        counters = [formula(outer.variable) for outer in loop.loops[:-1]]
        return not _may_overlap(loop, loop) and all(
            _is_pinned(self._uses_of(loop, root), counter) for root in self._carried(loop) for counter in counters
        )

    def is_scratch(self, root: Symbol, code: Footprint) -> bool:
        """Whether no value of a variable enters or leaves the code, nor passes from one turn of its loop to another."""
        if (code, root) not in self._scratch:
            self._scratch[code, root] = self._is_scratch(root, code)
        return self._scratch[code, root]

    def _is_scratch(self, root: Symbol, code: Footprint) -> bool:
        if root not in code.written or root in code.controls or root.is_global or "dummy" in root.attributes:
            return False
        if root.is_derived or root.is_indirect or "target" in root.attributes or root.is_saved:
            return False
        flow = self._privatisation()
        if counted := next((loop for loop in code.loops if loop.variable == root.name), None):
            return flow.read_after(root, Iterations.of(counted)) is None
        iterations = Iterations.of(code.nest[-1]) if code.nest else Iterations((code.element,))
        return flow.inflow(root, iterations).inherited is None and flow.read_after(root, iterations) is None

    def _between(self, first: Footprint, second: Footprint) -> frozenset[int] | None:
        if _may_overlap(first, second):
            return None
        found, unbounded = set[int](), []
        for root in [root for root in first.accesses if root in second.accesses]:
            if root in first.written or root in second.written:
                gaps = self._gaps(root, first, second)
                unbounded += [root] if gaps is None else []
                found.update(gaps or ())
        # An array that follows the turns of a loop is hardly ever scratch, and costs much to ask about.
        if any(root.rank and self.goes_through(code, root) for root in unbounded for code in (first, second)):
            return None
        if any(root not in code.written for root in unbounded for code in (first, second)):
            return None
        unbounded.sort(key=lambda root: root.rank)
        is_bounded = all(self.is_scratch(root, code) for root in unbounded for code in (first, second))
        return frozenset(found) if is_bounded else None

    def _carried(self, loop: Footprint) -> Iterator[Symbol]:
        """The variables by which one turn may depend on another."""
        gaps = {root: self._gaps(root, loop, loop) for root in loop.accesses if root in loop.written}
        yield from (root for root, own in gaps.items() if own is not None and any(own))
        yield from (root for root, own in gaps.items() if own is None and not self.is_scratch(root, loop))

    def _gaps(self, root: Symbol, first: Footprint, second: Footprint) -> set[int] | None:
        is_steering = root in first.controls or root in second.controls
        if is_steering or not (first.has_turns and second.has_turns and (root.rank or root.is_derived)):
            return None
        found = set()
        others = self._uses_of(second, root).items()
        for use, own in self._uses_of(first, root).items():
            for other, theirs in others:
                if (use.writes or other.writes) and use.variable.overlaps(other.variable):
                    if (axis := min(own.keys() & theirs.keys(), default=None)) is None:
                        return None
                    found.add(own[axis] - theirs[axis])
        return found

    def _uses_of(self, code: Footprint, root: Symbol) -> dict[_Use, dict[int, int]]:
        """The distinct ones, each with its offsets from the turn."""
        if (code, root) not in self._uses:
            accesses = code.accesses[root]
            uses = {_Use(access.variable, access.mode in CHANGING, self._subscripts(access)) for access in accesses}
            self._uses[code, root] = {use: code.offsets(use.subscripts) if code.has_turns else {} for use in uses}
        return self._uses[code, root]


def offsets(subscripts: Subscripts, loop: Loop) -> dict[int, int]:
    """For the dimensions whose subscript is the variable of a loop plus a number, that number."""
    counter = formula(loop.variable).terms
    return {axis: form.constant for axis, form in enumerate(subscripts) if form and form.terms == counter}


def _matters(access: Access) -> bool:
    """The bounds of a plain array never change."""
    return access.mode is not _INQUIRE or access.variable.root.is_indirect or bool(access.variable.members)


def _is_pinned(uses: Iterable[_Use], counter: Expr) -> bool:
    axes = [{axis for axis, form in enumerate(use.subscripts) if form == counter} for use in uses]
    return bool(set.intersection(*axes))


def _may_overlap(first: Footprint, second: Footprint) -> bool:
    """Whether one may write, under another name, what the other uses."""
    pairs = ((own, other) for own in first.aliased for other in second.aliased)
    return any(own != other and (first.aliased[own] or second.aliased[other]) for own, other in pairs)


def _goes_through_pointer(access: Access) -> bool:
    if access.designator is None:
        return holds_pointers(access.variable.root)
    symbols = [step.symbol for step in access.designator.steps]
    last = symbols[-1]
    return any(not each or "pointer" in each.attributes for each in symbols) or bool(last and holds_pointers(last))

"""Finds the arrays of which a fused loop needs only a few levels at a time.

If each turn keeps to `n` neighbouring levels, which move on by one, then no two levels that are `n` apart are ever in
use together, and they can share an element.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator

from loki_offload.analysis import Access, Symbol
from loki_offload.analysis.dependence import Iterations, offsets
from loki_offload.fortran import Loop
from loki_offload.symbolic import Expr, applied

from ..model.shapes import element_count
from .groups import Group, Window
from .items import Item, Sweep
from .kernel import Kernel

WIDEST = 6


class WindowFinder:
    """`uses` has all the accesses of the arrays that may shrink."""

    def __init__(self, kernel: Kernel, uses: dict[Symbol, list[Access]]) -> None:
        self._kernel, self._uses = kernel, uses

    def __call__(self, group: Group, before: list[Item], after: list[Item]) -> dict[Symbol, Window]:
        found = {array: self._window(array, group, before, after) for array in self._uses}
        windows = {array: window for array, window in found.items() if window}
        return {} if windows and self._hides_scratch(group, windows) else windows

    def _window(self, array: Symbol, group: Group, before: list[Item], after: list[Item]) -> Window | None:
        sweeps = [sweep for sweep in group.shifts if array in sweep.footprint.accesses]
        if not sweeps:
            return None
        inside = [(sweep, access) for sweep in sweeps for access in sweep.footprint.accesses[array]]
        earlier, later = (list(_accesses(array, items)) for items in (before, after))
        if not {*(access for _, access in inside), *earlier, *later}.issuperset(self._uses[array]):
            return None
        if any(map(_steers_loops, (*earlier, *later))):
            return None
        moving = [(sweep.footprint.offsets(self._kernel.subscripts(access)), sweep) for sweep, access in inside]
        axes = set.intersection(*(set(own) for own, _ in moving)) - {self._kernel.column_axis(array)}
        if not axes or any(array in sweep.footprint.controls for sweep in sweeps):
            return None
        axis = max(axes)
        places: list[int | None] = [own[axis] + group.shifts[sweep] for own, sweep in moving]
        # What comes before the loop counts as part of the first turn that uses the array, and so for the last.
        first, last = span_of(group, sweeps)[:: group.direction]
        places += [self._place(access, axis, first) for access in earlier]
        places += [self._place(access, axis, last) for access in later]
        known = [place for place in places if place is not None]
        if len(known) < len(places) or (levels := max(known) - min(known) + 1) > WIDEST:
            return None
        if self._is_carried(array, sweeps[0]):
            return None
        is_plain = levels == 1 == len({(sweep.span, sweep.guards, group.shifts[sweep]) for sweep in sweeps})
        needs_start = not (is_plain or self._is_threads_own(array))
        count = element_count(array, self._kernel.code.project, axis)
        if needs_start and (count is None or count * levels > self._kernel.code.settings.max_private_elements):
            return None
        return Window(axis, levels, needs_start)

    def _place(self, access: Access, axis: int, turn: Expr) -> int | None:
        """How far from the level of a turn an access outside the loop is."""
        subscripts, code = self._kernel.subscripts(access), self._kernel.code
        level = subscripts[axis] if subscripts else None
        return None if level is None or code.varies(str(level), self._kernel.routine) else (level - turn).value

    def _is_carried(self, array: Symbol, sweep: Sweep) -> bool:
        """Whether a value may last from one run of the fused loop to the next."""
        for outer in (outer for outer in sweep.top.ancestors() if isinstance(outer, Loop)):
            is_apart = outer.control and self._follows(array, outer)
            if not is_apart and self._kernel.privatisation.inflow(array, Iterations.of(outer)).carried:
                return True
        return False

    def _follows(self, array: Symbol, loop: Loop) -> bool:
        """Whether each turn has elements of its own."""
        return bool(
            set.intersection(*(set(offsets(self._kernel.subscripts(a), loop).items()) for a in self._uses[array]))
        )

    def _is_threads_own(self, array: Symbol) -> bool:
        """Whether the analysis of columns has no need to show that it is set before it is read."""
        kernel = self._kernel
        loops = ((access, kernel.horizontal.loop_around(access.statement)) for access in self._uses[array])
        is_pinned = all(loop and offsets(kernel.subscripts(access), loop) for access, loop in loops)
        return is_pinned or kernel.routine in kernel.horizontal.helpers

    def _hides_scratch(self, group: Group, windows: Collection[Symbol]) -> bool:
        """Within a column loop, an array that one sweep sets for another must be seen to be set before it is read."""
        column = self._kernel.horizontal.loop_around(next(iter(group.shifts)).top)
        if column is None or len(group.shifts) == 1:
            return False
        for sweep in group.shifts:
            for array in (root for root in sweep.footprint.written if root.rank and root not in windows):
                is_private = not offsets(self._kernel.subscripts(sweep.footprint.accesses[array][0]), column)
                is_shared = any(array in other.footprint.accesses for other in group.shifts if other is not sweep)
                if is_private and is_shared and not self._kernel.reordering.is_scratch(array, sweep.footprint):
                    return True
        return False


def span_of(group: Group, sweeps: list[Sweep]) -> tuple[Expr, Expr]:
    """The lowest and highest level of the fused loop at which some of its sweeps run."""
    lows, highs = ([sweep.span[end] - group.shifts[sweep] for sweep in sweeps] for end in (0, 1))
    return applied("min", *lows), applied("max", *highs)


def _steers_loops(access: Access) -> bool:
    """Another group may write such a bound or test anew, as it stood."""
    branch = access.statement.branch
    return branch is not None and branch.header is access.statement and any(branch.construct.find(Loop))


def _accesses(array: Symbol, items: list[Item]) -> Iterator[Access]:
    return (access for item in items if item.footprint for access in item.footprint.accesses.get(array, ()))

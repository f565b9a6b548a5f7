"""Fuses the loops over levels of a kernel, so that its work arrays shrink to a level or a few."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby

from loki_offload.analysis import Access, Symbol
from loki_offload.analysis.dependence import offsets
from loki_offload.fortran import Construct, Edit, Element, If, Loop, Select, remove
from loki_offload.fortran.moving import without_hints

from ..editing.additions import Additions
from ..levels.dead_stores import dead_code
from ..levels.groups import Entry, Group, Grouping
from ..levels.items import Item, ItemReader, Sweep
from ..levels.kernel import Kernel, Size, Stops, may_stop, size_of
from ..levels.respelling import respelt
from ..levels.windows import WindowFinder
from ..levels.writing import RowWriter
from ..model.device_code import DeviceCode
from .base import ColumnStep

_MOST_SIZES = 2  # that are tried as the number of levels
_Row = tuple[list[Item], list[Entry]]  # in the old order and in the new


class FuseLevels(ColumnStep):
    """No operation changes, nor the order of those that depend on each other. A kernel without gain stays as it is."""

    def edit(self, code: DeviceCode) -> Iterator[Edit]:
        additions = Additions(code.context)
        for routine in (routine for routine in code.kernels if may_stop(routine, routine, code)):
            code.note(routine, Stops())
        for routine in (routine for routine in code.kernels if code.settings_for(routine).fuse_levels):
            kernel = Kernel(routine, code)
            if kernel.work_arrays and code.elements(routine) and kernel.plain_arrays and kernel.is_structured:
                yield from _fused(kernel, additions)
        yield from additions.edits()


def _fused(kernel: Kernel, additions: Additions) -> list[Edit]:
    dead = dead_code(kernel)
    gone = {inner for element in dead for inner in element.walk()}
    uses = {array: [use for use in own if use.statement not in gone] for array, own in kernel.uses.items()}
    is_any_dropped = any(kernel.uses[array] and not own for array, own in uses.items())
    uses = {array: own for array, own in uses.items() if own and all(map(kernel.subscripts, own))}
    rows = list[_Row]()
    for size in kernel.level_sizes()[:_MOST_SIZES] if uses else ():
        rows = rows or _best_rows(kernel, size, dead, uses)
    if not (rows or is_any_dropped):
        return []
    groups = _groups(rows)
    # What a hint said of a loop may no longer hold, or be taken for another.
    fused = (loop for group in groups for sweep in group.shifts for loop in sweep.footprint.nest)
    loops = dict.fromkeys([*fused, *(loop for items, _ in rows for item in items for loop in item.around), *dead])
    hints = (edit for loop in loops if isinstance(loop, Loop) for edit in without_hints(loop))
    edits = [*map(remove, dead), *hints, *respelt(groups, uses, kernel)]
    for items, row in rows:
        edits = RowWriter(kernel, additions).edits(items, row, edits)
    return edits


def _best_rows(kernel: Kernel, size: Size, dead: list[Element], uses: dict[Symbol, list[Access]]) -> list[_Row]:
    """Loops are split and boundaries taken in only if more arrays then shrink, as the code gets harder to read."""
    elements = kernel.code.elements(kernel.routine)
    grouping = Grouping(kernel.reordering, uses, WindowFinder(kernel, uses))
    reader = ItemReader(kernel, size, dead)
    items = reader.items(elements)
    rows = list(_rows(items, reader, grouping))
    shrunk = _shrunk(rows)
    left = (array for array in uses if array not in shrunk and not _are_in_sweeps(array, uses[array], items))
    if wanted := {array for array in left if _may_shrink(array, uses[array], size, kernel)}:
        reader = ItemReader(kernel, size, dead, wanted)
        bolder = list(_rows(reader.items(elements), reader, grouping))
        return bolder if len(_shrunk(bolder)) > len(shrunk) else rows
    return rows


def _are_in_sweeps(array: Symbol, uses: list[Access], items: list[Item]) -> bool:
    sweeps = (item.footprint for item in items if isinstance(item, Sweep))
    return {use for sweep in sweeps for use in sweep.accesses.get(array, ())}.issuperset(uses)


def _may_shrink(array: Symbol, uses: list[Access], size: Size, kernel: Kernel) -> bool:
    """Whether each use is at a fixed level or that of a loop. It spares most of the attempts that would fail."""

    def is_near(use: Access, axis: int) -> bool:
        subscripts = kernel.subscripts(use)
        loops = (outer for outer in use.statement.ancestors() if isinstance(outer, Loop) and outer.control)
        if (level := subscripts[axis]) is None:
            return False
        is_swept = any(axis in offsets(subscripts, loop) for loop in loops)
        return is_swept or not kernel.code.varies(str(level), kernel.routine)

    axes = (axis for axis in range(array.rank) if size_of(array, axis) == size)
    return any(all(is_near(use, axis) for use in uses) for axis in axes)


def _groups(rows: list[_Row]) -> list[Group]:
    return [entry for _, row in rows for entry in row if isinstance(entry, Group)]


def _shrunk(rows: list[_Row]) -> set[Symbol]:
    return {array for group in _groups(rows) for array in group.windows}


def _rows(items: list[Item], reader: ItemReader, grouping: Grouping) -> Iterator[_Row]:
    """Those with a group, inner ones first."""
    for element in (item.element for item in items if not isinstance(item, Sweep)):
        for branch in element.branches if isinstance(element, If | Loop | Select) and _has_loops(element) else ():
            yield from _rows(reader.items(branch.body), reader, grouping)
    for can_move, stretch in groupby(items, lambda item: item.footprint is not None):
        old = reader.with_boundaries(list(stretch))
        if can_move and (new := grouping.arranged(old)) != old:
            yield old, new


def _has_loops(construct: Construct) -> bool:
    return any(loop is not construct for loop in construct.find(Loop))

"""Fuses the loops over levels of a kernel, so that its work arrays shrink to a level or a few."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby

from loki_offload.fortran import Construct, Edit, Element, If, Loop, Select, remove
from loki_offload.fortran.moving import without_hints

from ..editing.additions import Additions
from ..levels.dead_stores import dead_code
from ..levels.groups import Entry, Group, Grouping
from ..levels.items import Item, ItemReader, Sweep
from ..levels.kernel import Kernel, Stops, may_stop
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
    code, dead = kernel.code, dead_code(kernel)
    gone = {inner for element in dead for inner in element.walk()}
    uses = {array: [use for use in own if use.statement not in gone] for array, own in kernel.uses.items()}
    is_any_dropped = any(kernel.uses[array] and not own for array, own in uses.items())
    uses = {array: own for array, own in uses.items() if own and all(map(kernel.subscripts, own))}
    grouping, rows = Grouping(kernel.reordering, uses, WindowFinder(kernel, uses)), list[_Row]()
    for size in kernel.level_sizes()[:_MOST_SIZES] if uses else ():
        rows = rows or list(_rows(code.elements(kernel.routine), ItemReader(kernel, size, dead), grouping))
    if not (rows or is_any_dropped):
        return []
    groups = [entry for _, row in rows for entry in row if isinstance(entry, Group)]
    # What a hint said of a loop may no longer hold, or be taken for another.
    loops = [*(loop for group in groups for sweep in group.shifts for loop in sweep.footprint.nest), *dead]
    hints = (edit for loop in loops if isinstance(loop, Loop) for edit in without_hints(loop))
    edits = [*map(remove, dead), *hints, *respelt(groups, uses, kernel)]
    for items, row in rows:
        edits = RowWriter(kernel, additions).edits(items, row, edits)
    return edits


def _rows(elements: list[Element], reader: ItemReader, grouping: Grouping) -> Iterator[_Row]:
    """Those with a group, inner ones first."""
    items = reader.items(elements)
    for element in (item.element for item in items if not isinstance(item, Sweep)):
        for branch in element.branches if isinstance(element, If | Loop | Select) and _has_loops(element) else ():
            yield from _rows(branch.body, reader, grouping)
    for can_move, stretch in groupby(items, lambda item: item.footprint is not None):
        old = list(stretch)
        if can_move and (new := grouping.arranged(old)) != old:
            yield old, new


def _has_loops(construct: Construct) -> bool:
    return any(loop is not construct for loop in construct.find(Loop))

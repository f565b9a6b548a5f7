"""Marks the block loops that later passes would not find once the updates are gone."""

from __future__ import annotations

from collections.abc import Iterator

from loki_offload.analysis import Mode, Placement
from loki_offload.directives import neutral
from loki_offload.fortran import Call, Edit, Loop, Statement, insert_before
from loki_offload.transformations.field_offload.views import RegionViews, ViewUse


def marks_on_block_loops(views: RegionViews, placement: Placement, by_directives: bool) -> Iterator[Edit]:
    """Such a loop could be taken for host code, or a loop within it, over levels or tracers, for the block loop."""
    loops = [loop for loop in placement.block_loops if any(loop.holds(update.call) for update in views.removed)]
    launching = {call for loop in placement.block_loops for call in _launching_calls(loop, views, placement)}
    # Host code gets updates from DataOffload, but only for what device code uses too.
    launched = {use.field_text for use in views.uses if use.reference.statement in launching}

    def is_lost_on_host(use: ViewUse) -> bool:
        return use.field_text not in launched and bool(use.mode & Mode.WRITE or not by_directives)

    for loop in loops:
        uses = [use for use in views.uses if loop.holds(use.reference.statement)]
        calls = [call for call in launching if loop.holds(call)]
        inner = [each for each in loop.find(Loop) if each is not loop and any(map(each.holds, calls))]
        beside = [use for use in uses if not any(each.holds(use.reference.statement) for each in inner)]
        if any(use.reference.statement in launching for use in beside):
            continue
        with_values = [use for use in beside if use.mode & Mode.UPDATE]
        takes_view = any(isinstance(use.reference.statement, Call) for use in uses)
        is_around_levels = inner and with_values and not _is_time_loop(loop, inner, views)
        if not takes_view or is_around_levels or any(map(is_lost_on_host, with_values)):
            yield insert_before(loop, [neutral("driver-loop")])


def _launching_calls(loop: Loop, views: RegionViews, placement: Placement) -> Iterator[Call]:
    """Its kernel calls. One that does I/O counts only if the loop changes its block."""
    project, removed = views.project, {update.call for update in views.removed}
    for call in (call for call in loop.find(Call) if call not in removed):
        invocation = project.invocation(call.callee)
        is_kernel = invocation is not None and placement.is_kernel_call(invocation)
        if is_kernel and not (project.effects(call).host_only and _keeps_its_blocks(loop, views)):
            yield call


def _is_time_loop(loop: Loop, inner: list[Loop], views: RegionViews) -> bool:
    """Whether it only updates a group for all the blocks of a loop within it."""
    return any(each.holds(update.call) for each in inner for update in views.removed) or _keeps_its_blocks(loop, views)


def _keeps_its_blocks(loop: Loop, views: RegionViews) -> bool:
    updates = [update for update in views.removed if loop.holds(update.call)]
    return bool(updates) and all(
        each.index and views.flow.is_steady(each.index, loop.find(Statement)) for each in updates
    )

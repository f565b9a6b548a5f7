"""Runs block loops in chunks, within a memory budget or on several devices."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from loki_offload.analysis import Variable
from loki_offload.fortran import Edit, Routine
from loki_offload.passes import Context, FileByFile
from loki_offload.transformations.intrinsic_aliases import with_aliases
from loki_offload.transformations.offload import Launch, Plan
from loki_offload.transformations.scaling.amounts import names_in
from loki_offload.transformations.scaling.binding import device_fetches
from loki_offload.transformations.scaling.block_loop import BlockLoop
from loki_offload.transformations.scaling.cuts import Cuts
from loki_offload.transformations.scaling.mappings import Mappings
from loki_offload.transformations.scaling.request import Request, request_for
from loki_offload.transformations.scaling.runtime import Additions, check_nothing_shared
from loki_offload.transformations.scaling.streamed_loop import StreamedLoop


@dataclass(frozen=True)
class StreamBlocks(FileByFile):
    """Take the arrays that can be cut into blocks out of the regions, and move them a chunk at a time."""

    def transform_driver(self, driver: Routine, context: Context) -> Iterator[Edit]:
        request = request_for(driver, context)
        if request.streams:
            yield from with_aliases(self._edits(driver, request, context), driver, context.project)

    def _edits(self, driver: Routine, request: Request, context: Context) -> Iterator[Edit]:
        project = context.project
        _check_request(request, driver, context)
        plan = Plan(driver, context)
        mappings = Mappings(plan, project)
        loops = [BlockLoop(loop, plan, project) for loop in mappings.block_loops]
        if mappings.regions and not loops:
            message = "this region has no block loop to run in chunks"
            way_out = "mark the loop with `!$loki driver-loop`, or turn the option off for this driver"
            raise mappings.regions[0].opening.refusal("cannot-stream", message, way_out)
        for loop in loops:
            loop.check()
        cuts = Cuts(driver, project, mappings, loops)
        additions = Additions(driver, project)
        for loop in loops:
            yield from StreamedLoop(loop, mappings, cuts, request, additions).edits(context)
        yield from _without(cuts.variables, mappings, loops)
        yield from additions.edits()


def _check_request(request: Request, driver: Routine, context: Context) -> None:
    if request.queue:
        check_nothing_shared(driver)
    for fetch in device_fetches(driver, context)[:1]:
        if request.devices == "all":
            message = "FIELD API's own transfers know only one device, so the blocks cannot be split"
            way_out = (
                "set `transfers: directives` on FieldOffload, or give each process one device with `devices: rank`"
            )
            raise fetch.refusal("cannot-split", message, way_out)
        message = "FIELD API's own transfers move whole fields, so they cannot be run in chunks"
        raise fetch.refusal("cannot-stream", message, "set `transfers: directives` or the budget on FieldOffload")
    scope = context.project.scope(driver)
    unseen = any(
        not use.only and not scope.scopes.module(use.module, use) for each in scope.chain() for use in each.uses
    )
    for option, value in (("max_device_bytes", request.max_device_bytes), ("block_size", request.block_size)):
        for name in names_in(value):
            macros = map(str.lower, context.project.scopes.macros(driver.header))
            if scope.lookup(name) is None and name not in macros and not unseen:
                message = f"`{option}` names `{name}`, which this driver cannot see"
                raise driver.header.refusal("unknown-name", message, "declare or import it there, or give a number")


def _without(variables: set[Variable], mappings: Mappings, loops: list[BlockLoop]) -> Iterator[Edit]:
    """Take some variables out of the plan. An entry that names nothing else goes."""
    launches = {loop.launch.opening for loop in loops if loop.launch}
    dropped = {item.mapping for item in mappings.items if item.variable in variables}
    for placed in (placed for placed in mappings.plan.placed if placed.opening not in launches):
        kept = tuple(mapping for mapping in placed.entry.mappings if mapping not in dropped)
        if kept != placed.entry.mappings:
            stays = kept or isinstance(placed.entry, Launch)
            yield from mappings.plan.revise(placed, replace(placed.entry, mappings=kept) if stays else None)

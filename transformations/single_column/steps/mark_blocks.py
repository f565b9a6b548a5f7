"""Finds the block loops."""

from __future__ import annotations

from collections.abc import Iterator

from loki_offload.analysis import NameMaker, Placement, Region, data_regions, openmp_directives, pure_surroundings
from loki_offload.directives import neutral
from loki_offload.fortran import (
    Call,
    Directive,
    Edit,
    Element,
    Loop,
    Routine,
    builder,
    declare,
    enclose,
    insert_after,
    insert_before,
    remove,
)
from loki_offload.passes import Context, FileByFile, Preserved
from loki_offload.transformations.block_loops import loops_without_region
from loki_offload.transformations.offload import Launch, Plan
from loki_offload.transformations.syntax import directives_before

from ..model.device_code import gang_directive, launch
from .mixed_mappings import split_mixed_mappings


class MarkBlockLoops(FileByFile):
    """Plan a launch for each block loop, and drop the host's OpenMP directives from its region.

    A kernel call that is in a data region but in no block loop becomes a block loop of one iteration.
    """

    def preserves(self) -> Preserved:
        return Preserved(effects=True)

    def transform_driver(self, driver: Routine, context: Context) -> Iterator[Edit]:
        plan = Plan(driver, context)
        regions = _regions(plan, context)
        loops: list[Loop] = []
        lone: list[Element] = []
        for region in regions:
            placement = Placement(region, context.project)
            loops += placement.block_loops
            outside = (each for each in region.statements if each.executable and not placement.block_loop(each))
            lone += [each for each in outside if placement.on_device(each)]
            yield from map(remove, openmp_directives(region))
        for loop in [] if regions else loops_without_region(driver, context.project):
            for error in pure_surroundings(loop, "block-loop-form"):
                context.report(error)
            loops.append(loop)
            yield from map(remove, _worksharing(loop))
        for loop in loops:
            yield from _marked(loop, plan)
        if context.directive == "openacc" and (loops or lone):
            yield from split_mixed_mappings(driver)
        if lone:
            yield from _launched_once(lone, plan, context)
        elif not loops:
            way_out = "put `!$loki driver-loop` before the loop over blocks"
            context.report(driver.header.warning("no-block-loop", "no loop of this driver goes to the device", way_out))


def _regions(plan: Plan, context: Context) -> list[Region]:
    """The innermost of the data regions. One around them only keeps data on the device, and its code is host code."""
    regions = [*data_regions(plan.driver, context.project), *plan.extents]
    return [each for each in regions if not any(each.holds(other.opening) for other in regions)]


def _marked(loop: Loop, plan: Plan) -> Iterator[Edit]:
    if not loop.control or (loop.footer is None and loop.parent and loop.parent.last is loop.last):
        message = "a block loop must be a counted DO with an end of its own"
        raise loop.header.refusal("block-loop-form", message, "write it as `do ibl = 1, nblocks` ... `end do`")
    if not gang_directive(loop):
        yield from (remove(each) for each in directives_before(loop) if each.starts_with("loki", "driver-loop"))
        yield insert_before(loop, plan.add_launch(Launch()))
    if not gang_directive(loop) or launch(loop)[1] is loop:
        yield insert_after(loop, [neutral("end loop gang")])


def _worksharing(loop: Loop) -> list[Directive]:
    """Without a region, the PARALLEL DO of the loop itself is all that can go."""
    siblings = loop.branch.body if loop.branch else []
    near = [*directives_before(loop), *siblings[siblings.index(loop) + 1 :][:1], *loop.find(Directive)]
    found = [each for each in near if isinstance(each, Directive) and each.sentinel == "omp"]
    for directive in (each for each in found if each.starts_with("omp", "do") and not loop.holds(each)):
        message = "this block loop is shared out within a parallel region, but has no data region around that"
        raise directive.refusal("block-loop-form", message, "put `!$loki data` around the whole parallel region")
    return [each for each in found if loop.holds(each) or "paralleldo" in "".join(each.mask.split())[:13]]


def _launched_once(statements: list[Element], plan: Plan, context: Context) -> Iterator[Edit]:
    driver = plan.driver
    name = NameMaker(driver, context.project)("loki_block")
    yield declare(driver, [builder.declaration("integer", name)])
    for statement in statements:
        if not isinstance(statement, Call):
            message = "this function works on data that is on the device, but outside any block loop"
            raise statement.refusal("block-loop-form", message, "move it into a block loop, or out of the data region")
        opening = [
            "! A call outside any block loop runs as one block",
            *plan.add_launch(Launch()),
            builder.do(name, 1, 1),
        ]
        yield from enclose(statement, opening, statement, [builder.end("do"), neutral("end loop gang")])

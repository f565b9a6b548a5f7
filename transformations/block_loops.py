"""Where a driver's device code is, before any pass has marked it."""

from __future__ import annotations

from functools import cached_property
from typing import cast

from loki_offload.analysis import Placement, Project, Region, data_regions
from loki_offload.fortran import Directive, Element, Loop, Routine


class _WholeRoutine(Region):
    @cached_property
    def body(self) -> list[Element]:
        return self.routine.body


def loops_without_region(driver: Routine, project: Project) -> list[Loop]:
    whole = _WholeRoutine(driver, cast(Directive, driver.header), cast(Directive, driver.last))
    return Placement(whole, project).block_loops


def device_elements(driver: Routine, project: Project) -> list[Element]:
    """The block loops, and the kernel calls that are in a data region but in no such loop."""
    found: list[Element] = []
    regions = data_regions(driver, project)
    for region in regions:
        placement = Placement(region, project)
        outside = (each for each in region.statements if each.executable and not placement.block_loop(each))
        found += [*placement.block_loops, *filter(placement.on_device, outside)]
    return found if regions else [*loops_without_region(driver, project)]

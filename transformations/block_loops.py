"""Where a driver's device code is, before any pass has marked it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import cast

from loki_offload.analysis import Placement, Project, Region, data_regions
from loki_offload.fortran import Directive, Element, Loop, Routine


@dataclass(frozen=True, eq=False)
class _Unmarked(Region):
    elements: list[Element]

    @cached_property
    def body(self) -> list[Element]:
        return self.elements

    def holds(self, element: Element) -> bool:
        return element.source is self.routine.source and self.elements[0].start <= element.start < self.elements[-1].end


def block_loops_in(routine: Routine, elements: list[Element], project: Project) -> list[Loop]:
    """Those that a data region around some neighbouring elements would have."""
    region = _Unmarked(routine, cast(Directive, routine.header), cast(Directive, routine.last), elements)
    return Placement(region, project).block_loops


def loops_without_region(driver: Routine, project: Project) -> list[Loop]:
    return block_loops_in(driver, driver.body, project)


def device_elements(driver: Routine, project: Project) -> list[Element]:
    """The block loops, and the kernel calls that are in a data region but in no such loop."""
    found: list[Element] = []
    regions = data_regions(driver, project)
    for region in regions:
        placement = Placement(region, project)
        outside = (each for each in region.statements if each.executable and not placement.block_loop(each))
        found += [*placement.block_loops, *filter(placement.on_device, outside)]
    return found if regions else [*loops_without_region(driver, project)]

"""What one routine does on the device itself, and which of its statements are device code."""

from __future__ import annotations

import re

from loki_offload.analysis import Placement
from loki_offload.fortran import Call, Directive, Element, Routine, Statement
from loki_offload.passes import Context
from loki_offload.transformations.facts import OnDevice, ShapeOnly
from loki_offload.transformations.offload import FieldCall, Launch, Placed, Plan, Region
from loki_offload.transformations.offload.handwritten import is_asynchronous
from loki_offload.transformations.syntax import launched_by

_COMPUTES = {"acc": re.compile(r"parallel|kernels|serial"), "omp": re.compile(r"target(?!\s*(data|enter|exit|update))")}
_MOVES = {"acc": re.compile(r"data|enter|exit|update|host_data"), "omp": re.compile(r"target")}
_DEVICE_ROUTINE = re.compile(r"routine\b(?!\s*\()|declare\s*target\s*$")


class DeviceWork:
    """`regions` are those whose data can be kept. `foreign` are the directives that move data in other ways."""

    def __init__(self, routine: Routine, context: Context) -> None:
        self.routine, self.plan = routine, Plan(routine, context)
        is_driver = context.project.selection.keys_for(routine.qualified_name).get("role") == "driver"
        self.regions = [placed for placed in self.plan.find(Region) if _is_plain(placed, is_driver)]
        self.field_calls: dict[Call, FieldCall] = self.plan.calls
        self.field_pointers = {
            *(fact.name for fact in context.facts.find(OnDevice, routine)),
            *(fact.name for fact in context.facts.find(ShapeOnly, routine)),
        }
        directives = list(routine.find(Directive))
        self.is_device_routine = any(_DEVICE_ROUTINE.match(directive.mask) for directive in directives)
        native = [
            directive for directive in directives if _is_one_of(_COMPUTES, directive) or _is_one_of(_MOVES, directive)
        ]
        others = (placed.opening for placed in self.plan.find(Region) if placed not in self.regions)
        self.foreign = [directive for directive in (*native, *others) if not self.regions_around(directive)]
        launching = [
            *(placed.opening for placed in self.plan.find(Launch)),
            *(d for d in native if _is_one_of(_COMPUTES, d)),
        ]
        self.bodies = {directive: list(launched_by(directive)) for directive in launching}
        bodies = (element for body in self.bodies.values() for element in body)
        self.device_code = {statement for element in bodies for statement in element.find(Statement)}
        for extent in self.plan.extents if not launching else ():
            if not any(extent.holds(inner.opening) for inner in self.regions):
                placement = Placement(extent, context.project)
                self.device_code.update(filter(placement.on_device, extent.statements))
        marks = (end for placed in self.plan.placed for end in (placed.opening, placed.closing) if end)
        self.sites: list[Statement] = [*marks, *native, *self.field_calls]

    def regions_around(self, element: Element) -> list[Placed[Region]]:
        return [region for region in self.regions if region.holds(element)]

    def is_mapped(self, path: tuple[str, ...], place: Element) -> bool:
        """Whether a region around a place maps a variable, an object that holds it, or a member of it."""
        paths = (mapping.path for region in self.regions_around(place) for mapping in region.entry.mappings)
        return any(other and path[: len(other)] == other[: len(path)] for other in paths)


def _is_plain(region: Placed[Region], is_driver: bool) -> bool:
    """The regions of a driver are input again once a plug-in has seen them."""
    entry = region.entry
    is_unconditional = not (entry.condition or entry.other_clauses or is_asynchronous(entry))
    return region.closing is not None and is_unconditional and (bool(region.key) or is_driver)


def _is_one_of(patterns: dict[str, re.Pattern[str]], directive: Directive) -> bool:
    return directive.sentinel in patterns and patterns[directive.sentinel].match(directive.mask) is not None

"""Finds what counts as device code in a driver that moves data but has no compute construct yet."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from loki_offload.analysis import Placement, Project, Region, data_regions
from loki_offload.fortran import Element, Jump, Routine, Statement
from loki_offload.fortran.jumps import jump_target
from loki_offload.fortran.statements import jump_labels
from loki_offload.verification.emulation.offload_directives import Offload


@dataclass(frozen=True, eq=False)
class _Remains(Region):
    """What became of an original region, whether or not any directive is left around it."""

    elements: tuple[Element, ...] = ()

    @cached_property
    def body(self) -> list[Element]:
        return list(self.elements)

    def holds(self, element: Element) -> bool:
        return any(each.holds(element) for each in self.elements)


def device_code(
    driver: Routine, offloads: Sequence[Offload], project: Project, before: Project | None
) -> list[Element]:
    """The block loops and kernel calls of a driver's data regions, and of those that it had `before`."""
    if any(each.kind == "compute" for each in offloads):
        return []
    regions = [each for each in offloads if each.kind == "region"]
    found = [
        each for region in (_remains(driver, before) if before else ()) for each in _work(region, offloads, project)
    ]
    for region in regions:
        work = _work(Region(driver, region.directive, region.closing), offloads, project)
        # A region around others may only keep data on the device. What leaves that data alone is host code.
        if any(region.holds(other.directive) for other in regions):
            kept = {data.variable for _, entry in region.moves() if (data := project.resolve(entry))}
            work = [each for each in work if any(use.variable in kept for use in project.accesses(each))]
        found += work
    # Loops and calls that a pass added, to stage data for example, run on the host.
    found = [each for each in found if _is_users(each.last)] or found
    return [each for each in dict.fromkeys(found) if not any(outer in found for outer in each.ancestors())]


def jumps_out_of(element: Element) -> Iterator[Jump]:
    inside = {statement.label for statement in element.find(Statement)}
    for jump in element.find(Jump):
        target = jump_target(jump)
        if (target and not element.holds(target)) or not inside.issuperset(jump_labels(jump)):
            yield jump


def _work(region: Region, offloads: Sequence[Offload], project: Project) -> list[Element]:
    placement = Placement(region, project)
    # A loop that moves data, as one over chunks does, runs on the host.
    found: list[Element] = [
        loop for loop in placement.block_loops if not any(loop.holds(each.directive) for each in offloads)
    ]
    for statement in region.statements:
        is_header = statement.branch and statement.branch.header is statement
        calls = project.effects(statement).invocations
        if not is_header and placement.on_device(statement) and any(map(placement.is_kernel_call, calls)):
            found.append(statement)
    return found


def _is_users(statement: Statement) -> bool:
    source, offset = statement.source, statement.start
    while source.origins:
        origin = source.origins.at(offset)
        if not origin.copied:
            return False
        source, offset = origin.source, origin.offset + offset - origin.start
    return True


def _remains(driver: Routine, before: Project) -> Iterator[Region]:
    for original in before.call_tree.with_role("driver"):
        if original.qualified_name != driver.qualified_name:
            continue
        for region in data_regions(original, before):
            # Not the lines of the marks, as those that `regions: auto` adds have none of their own.
            lines = [each.location.line for each in region.statements]
            span = range(min(lines, default=0), max(lines, default=-1) + 1)
            inside = [each for each in driver.walk() if each.source.origins and each.first.location.line in span]
            outermost = tuple(each for each in inside if each.parent not in inside)
            yield _Remains(driver, region.opening, region.closing, outermost)

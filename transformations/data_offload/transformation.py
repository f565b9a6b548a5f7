"""The DataOffload pass."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import get_args

from loki_offload.analysis import (
    Mode,
    NameMaker,
    Placement,
    Region,
    Variable,
    data_regions,
    openmp_directives,
    parallel_around,
)
from loki_offload.directives import neutral_name
from loki_offload.fortran import (
    Directive,
    Edit,
    Element,
    Routine,
    declare,
    insert_after,
    insert_before,
    remove,
    replace_lines,
)
from loki_offload.passes import Context
from loki_offload.transformations import offload
from loki_offload.transformations.data_offload.by_hand import launches_in, statements_of
from loki_offload.transformations.data_offload.clauses import ClauseSelector
from loki_offload.transformations.data_offload.host_code import HostCode
from loki_offload.transformations.data_offload.items import Item, Items
from loki_offload.transformations.data_offload.mapping import (
    Counters,
    DeclaredArgument,
    MappedItem,
    Mapper,
    mark_strided,
)
from loki_offload.transformations.data_offload.other_names import OtherNames
from loki_offload.transformations.data_offload.reporting import not_moved, resident_transfer, transfer, warnings
from loki_offload.transformations.data_offload.resident_data import ResidentData
from loki_offload.transformations.facts import HostHelper, OnDevice, ShapeOnly
from loki_offload.transformations.module_directives import may_declare
from loki_offload.transformations.offload import Plan
from loki_offload.transformations.offload.entries import Clause
from loki_offload.transformations.promises import Padding, check_choice, overwrites_for
from loki_offload.transformations.residency import Residency
from loki_offload.transformations.scaling import Scalable
from loki_offload.transformations.scaling.request import request_for
from loki_offload.transformations.time_step.option import defer_residency
from loki_offload.transformations.variables import private_member


@dataclass(frozen=True)
class DataOffload(Scalable):
    """Turn each `!$loki data` region into data directives for the arrays and objects that its device code uses."""

    remove_openmp: bool = False
    """Drop the OpenMP directives inside the region, and no others."""
    present_on_device: bool = False
    """Promises that the driver's dummies and module data are on the device. Its local arrays are still copied."""
    assume_deviceptr: bool = False
    """Their addresses are device addresses. Needs `present_on_device`."""
    padding: Padding = "kept"
    """`undefined` promises that the columns past the last real one hold nothing of value."""
    trust_intent_out: bool = False
    """Promises that kernels set every element of an INTENT(OUT) array before they read it."""
    residency: bool = True
    """Data stays on the device between the regions of a driver, and over the loops around them."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("padding", self.padding, get_args(Padding))
        if self.assume_deviceptr and not self.present_on_device:
            raise ValueError("`assume_deviceptr` needs `present_on_device` as well")

    def transform(self, context: Context) -> Iterator[Edit]:
        self._note_declared_arguments(context)
        yield from super().transform(context)
        if context.directive == "openmp":
            from loki_offload.transformations.member_pointers import defer_member_pointers

            defer_member_pointers(context)
        defer_residency(self, context)

    def _note_declared_arguments(self, context: Context) -> None:
        context.facts.forget(DeclaredArgument)
        if any(may_declare(source.text) for source in context.project.sources.originals.values()):
            from loki_offload.transformations.data_offload.declared_arguments import DeclaredArguments

            search = DeclaredArguments(self, context)
            for item in context.project.call_tree.items.values():
                if item.role == "driver":
                    search.note(item.name)

    def transform_driver(self, driver: Routine, context: Context) -> Iterator[Edit]:
        regions, plan = data_regions(driver, context.project), Plan(driver, context)
        if not regions and not plan.placed and not any(map(neutral_name, driver.find(Directive))):
            way_out = "put `!$loki data` and `!$loki end data` around its block loop"
            context.report(driver.header.warning("no-region", "this driver has no data region", way_out))
        self.scale(driver, context)
        counters = Counters(lambda: NameMaker(driver, context.project))
        if regions:
            yield from self._offload(regions, counters, plan, context)
        if counters.names:
            yield declare(driver, [f"integer :: {', '.join(counters.names)}"])

    def _offload(self, regions: list[Region], counters: Counters, plan: Plan, context: Context) -> Iterator[Edit]:
        project, driver = context.project, regions[0].routine
        on_device = {fact.name for fact in context.facts.find(OnDevice, driver)}
        made = frozenset({*on_device, *(fact.name for fact in context.facts.find(ShapeOnly, driver))})
        selector = ClauseSelector(project, overwrites_for(self, context), made)
        placements = {region: Placement(region, project) for region in regions}
        # A pointer that is on the device may have been aimed at a host pointer, which device code never names.
        aliases, symbols = project.summaries.aliases(driver), project.scope(driver).symbols
        behind = {each for name in on_device if name in symbols for each in aliases.targets(Variable(symbols[name]))}
        launched = {each: list(launches_in(each)) if context.directive == "openacc" else [] for each in regions}
        mappings = {}
        for region, placement in placements.items():
            mapper = Mapper(region, project, placement, counters)
            items = Items(region, project, placement, statements_of(launched[region])).all
            clauses = {item: self._clause(item, region, on_device) for item in items if item.variable not in behind}
            # A promise holds without a clause.
            hidden = {
                item
                for item in clauses
                if clauses[item] == "present" and private_member(item.variable, driver, project)
            }
            mappings[region] = [mapper.mapping(item, clause) for item, clause in clauses.items() if item not in hidden]
            _mark_declared(mappings[region], driver, context)
            if context.directive == "openmp":
                mark_strided([each for each in mappings[region] if each.item.variable.root.name not in made])
        request = request_for(driver, context)
        keeps_data = self.residency and not request.release and not request.streams
        helpers = {helper.name for helper in context.facts.find(HostHelper, driver)}
        residencies = ResidentData(mappings, placements, selector, helpers).residencies() if keeps_data else []
        other_names = OtherNames(driver, selector)
        for region in regions:
            resident = {
                m.text.lower(): (m, residency)
                for residency, held in residencies
                if residency.holds(region.opening)
                for m in held
            }
            items = [each.item for each in mappings[region]]
            moved = [each for each in mappings[region] if each.text.lower() not in resident]
            host_code = HostCode(region, project, placements[region], launched[region], other_names)
            moved = selector.narrowed(moved, items, region.body, host_code.has_other_name_for)
            yield from host_code.assignments_in_place(moved)
            yield from host_code.updates([each for each in moved if each.clause != "create"], plan)
            present = [replace(each, clause="present") for each in mappings[region] if each.text.lower() in resident]
            yield from self._mapped(region, placements[region], moved, present, plan, context)
            facts = [transfer(each, region) for each in moved if each.item.variable.root.name not in made]
            for held, residency in (resident[each.text.lower()] for each in present):
                facts.append(resident_transfer(held, region, residency))
            for fact in facts:
                plan.add_transfer(fact)
        yield from _around_residencies(residencies, plan)

    def _mapped(
        self,
        region: Region,
        placement: Placement,
        moved: list[MappedItem],
        present: list[MappedItem],
        plan: Plan,
        context: Context,
    ) -> Iterator[Edit]:
        # What hangs from a present object is present with it, and need not be reached to say so.
        named = (each for each in moved + present if not (each.reached.guards and each.clause == "present"))
        opening, closing = plan.add_region(offload.Region(tuple(mapping.planned for mapping in named)))
        yield replace_lines(region.opening, opening)
        yield replace_lines(region.closing, closing)
        yield from self._without_openmp(region, context)
        for warning in warnings(region, placement, moved):
            context.report(warning)

    def _clause(self, item: Item, region: Region, resident: set[str]) -> Clause:
        root = item.variable.root
        promised = self.present_on_device and (root.is_global or "dummy" in root.attributes)
        if promised or root.name in resident:
            return "deviceptr" if self.assume_deviceptr and not root.is_derived else "present"
        return "inout" if item.mode & Mode.WRITE else "in"

    def _without_openmp(self, region: Region, context: Context) -> Iterator[Edit]:
        directives = openmp_directives(region)
        outer = parallel_around(region.opening)
        if outer and (directives or outer.branch is region.opening.branch):
            message = "the region starts inside an OpenMP construct that shares out its work"
            way_out = "put `!$loki data` outside the OpenMP construct"
            raise region.opening.refusal("region-in-parallel", message, way_out, f"it starts at {outer.location}")
        if self.remove_openmp:
            yield from map(remove, directives)
        elif directives and context.directive == "openacc":
            message = "gfortran rejects OpenMP inside an OpenACC data region if both are enabled"
            context.report(directives[0].warning("openmp-in-region", message, "set `remove_openmp`"))


def _mark_declared(mappings: list[MappedItem], driver: Routine, context: Context) -> None:
    for argument in context.facts.find(DeclaredArgument, driver):
        for mapping in (each for each in mappings if each.reached.path == (argument.dummy,) and each.reached.allocates):
            if argument.is_moved_by_hand:
                context.report(not_moved(argument))
            else:
                mapping.reached = replace(mapping.reached, is_declared=True)


def _around_residencies(residencies: list[tuple[Residency, list[MappedItem]]], plan: Plan) -> Iterator[Edit]:
    """Structured directives must nest, with each other and with those that the code has already."""
    spans: list[tuple[Element, Element]] = [(other.opening, other.closing) for other in plan.placed if other.closing]
    closings = []
    for residency, mappings in residencies:
        first, last = residency.first, residency.last
        crosses = any(
            (start.start <= first.start <= end.start) != (start.start <= last.start <= end.start)
            for start, end in spans
        )
        lowered = any(
            isinstance(element, Directive) and element.sentinel != "loki" and "data" in element.mask
            for element in residency.body
        )
        comment = "Kept on the device from one region to the next"
        region = offload.Region(tuple(mapping.planned for mapping in mappings), comment, not (crosses or lowered))
        opening, closing = plan.add_region(region)
        spans.append((first, last))
        yield insert_before(first, opening)
        closings.append(insert_after(last, closing))
    yield from reversed(closings)

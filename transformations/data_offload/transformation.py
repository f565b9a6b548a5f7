"""The DataOffload pass."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from loki_offload.analysis import Mode, NameMaker, Placement, Region, data_regions, openmp_directives, parallel_around
from loki_offload.directives import clauses_of, neutral_name
from loki_offload.fortran import Directive, Edit, Range, Routine, declare, remove, replace_lines
from loki_offload.passes import Context, Transformation
from loki_offload.transformations.data_offload.host_code import HostCode
from loki_offload.transformations.data_offload.items import Item, Items
from loki_offload.transformations.data_offload.mapping import Counters, Mapper, Mapping, region_lines
from loki_offload.transformations.facts import OnDevice, Transfer

_OPENACC_NAMES = {"in": "copyin", "inout": "copy", "out": "copyout"}


@dataclass(frozen=True)
class DataOffload(Transformation):
    """Turn each `!$loki data` region into data directives for the arrays and objects that its device code uses.

    `remove_openmp` drops the OpenMP directives inside the region. `present_on_device` promises that the driver's
    dummies and module data are on the device already, and `assume_deviceptr` that their addresses are device addresses.
    """

    remove_openmp: bool = False
    present_on_device: bool = False
    assume_deviceptr: bool = False

    def __post_init__(self) -> None:
        if self.assume_deviceptr and not self.present_on_device:
            raise ValueError("`assume_deviceptr` needs `present_on_device` as well")

    def transform_driver(self, driver: Routine, context: Context) -> Iterator[Edit]:
        regions = data_regions(driver, context.project)
        if not regions and not any(map(neutral_name, driver.find(Directive))):
            way_out = "put `!$loki data` and `!$loki end data` around its block loop"
            context.report(driver.header.warning("no-region", "this driver has no data region", way_out))
        counters = Counters(lambda: NameMaker(driver, context.project))
        for region in regions:
            yield from self._offload(region, counters, context)
        if counters.names:
            yield declare(driver, [f"integer :: {', '.join(counters.names)}"])

    def _offload(self, region: Region, counters: Counters, context: Context) -> Iterator[Edit]:
        project = context.project
        placement = Placement(region, project)
        mapper = Mapper(region, project, placement, counters)
        resident = {fact.name for fact in context.facts.find(OnDevice, region.routine)}
        items = Items(region, project, placement).all
        mappings = [mapper.mapping(item, self._clause(item, region, resident)) for item in items]
        yield from HostCode(region, project, placement, mappings).updates()
        # What hangs from a present object is present with it, and need not be reached to say so.
        opening, closing = region_lines([each for each in mappings if not (each.around and each.clause == "present")])
        yield replace_lines(region.opening, opening)
        yield replace_lines(region.closing, closing)
        yield from self._without_openmp(region, context)
        _warn(region, mappings, context)
        for mapping in mappings:
            if mapping.item.variable.root.name not in resident:
                context.facts.add(region.routine, _transfer(mapping, region))

    def _clause(self, item: Item, region: Region, resident: set[str]) -> str:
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


def _warn(region: Region, mappings: list[Mapping], context: Context) -> None:
    for clause in clauses_of(region.opening)[1:]:
        if clause.name in ("in", "inout", "out", "create", "present"):
            message = "clauses are worked out from the code, so this one has no effect"
            context.report(
                clause.node.warning("ignored-clause", message, "remove it, or write `!$loki structured-data`")
            )
    unusual = [
        each.text
        for each in mappings
        if each.clause == "deviceptr" and (each.item.variable.root.is_indirect or each.item.variable.root.is_global)
    ]
    if unusual:
        message = f"`deviceptr` is standard only on plain dummies; on {', '.join(unusual)} it is an extension of NVHPC"
        context.report(region.opening.warning("compiler-extension", message, "turn off `assume_deviceptr`"))


def _transfer(mapping: Mapping, region: Region) -> Transfer:
    item, clause = mapping.item, mapping.clause
    read_at, written_at = (
        next((access.statement.location for access in item.accesses if access.mode & mode), None)
        for mode in (Mode.READ, Mode.WRITE)
    )
    extents = []
    for dim, bound in enumerate(item.symbol.shape if item.symbol else (), 1):
        if not isinstance(bound, Range):
            extents.append(bound.code if bound.key != "*" else f"size({mapping.text},{dim})")
        elif bound.lower and bound.upper and bound.upper.key != "*":
            extents.append(f"{bound.upper.code} - ({bound.lower.code}) + 1")
        else:
            extents.append(f"size({mapping.text},{dim})")
    declared = item.symbol.type.code if item.symbol and item.symbol.type else ""
    moves = clause in ("in", "inout"), clause in ("out", "inout")
    how = _OPENACC_NAMES.get(clause, clause)
    return Transfer(region.opening.location, item.text, how, *moves, read_at, written_at, declared, tuple(extents))

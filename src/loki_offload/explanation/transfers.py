"""Makes the report from the plan that the passes left."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from loki_offload.analysis import Access, Mode, Project, Region, Symbol, data_regions
from loki_offload.analysis.names.derived_types import component, type_of
from loki_offload.diagnostics import Diagnostic, Location, Refusal, suggest
from loki_offload.explanation.constants import Constants
from loki_offload.explanation.formulas import product, tidied, value_of
from loki_offload.explanation.reasons import line_of, reasons_for
from loki_offload.explanation.report import Array, CallNode, Direction, RegionReport, Report
from loki_offload.explanation.shapes import Sizes, view_extents, without_subscripts
from loki_offload.fortran import Routine
from loki_offload.passes import Context, Pipeline
from loki_offload.scheduler.conversion import Conversion
from loki_offload.scheduler.engine import directive_of
from loki_offload.symbolic import computation
from loki_offload.transformations.offload import Plan, Transfer

# What an unknown size is taken to be where a picture needs one.
_GUESS = 100
_OPENMP_CLAUSES = {
    "copyin": "map(to)", "copy": "map(tofrom)", "copyout": "map(from)", "present": "map(alloc)", "create": "map(alloc)",
}  # fmt: skip
# What becomes of a write-only transfer whose run-time test fails, and of one whose test may fail.
_WITH_UPLOAD = {
    "GET_DEVICE_DATA_WRONLY": ("GET_DEVICE_DATA_RDWR", "GET_DEVICE_DATA_WRONLY or _RDWR"),
    "copyout": ("copy", "copyout or copy"),
    "create and update": ("copyin and update", "create or copyin, and update"),
}
_DIRECTIONS: dict[tuple[bool, bool], Direction] = {
    (True, True): "both", (True, False): "to_device", (False, True): "to_host", (False, False): "none",
}  # fmt: skip


def explain(conversion: Conversion, given: Mapping[str, int]) -> tuple[Report, list[Diagnostic]]:
    """`given` are the values of dimensions, by lower-case name. Those that no formula has get a warning."""
    constants = Constants({re.split(r"\W", each)[0] for each in conversion.request.defines})
    dimensions = conversion.configuration.dimensions
    regions, nodes = [], {}
    missing: dict[str, None] = {}
    asked: set[str] = set()
    for mode, outcome in conversion.outcomes.items():
        project = outcome.before
        openmp = directive_of(conversion.configuration.pipelines.get(mode, Pipeline())) == "openmp"
        for item in project.call_tree.items.values():
            place, callees = item.routine.header.location, tuple(callee.name for callee in item.callees)
            nodes[item.name] = CallNode(item.name, item.role, str(place.path), place.line, callees)
            by_place: dict[tuple[object, int], list[Transfer]] = {}
            for transfer in Plan(item.routine, Context(project, facts=outcome.facts)).transfers:
                by_place.setdefault((transfer.region.path, transfer.region.line), []).append(transfer)
            for transfers in sorted(by_place.values(), key=lambda each: each[0].region.line):
                region = _region_at(transfers[0].region, item.routine, project)
                sizes, sketch = (
                    Sizes(item.routine, region, project, constants, dimensions, given, each) for each in (None, _GUESS)
                )
                arrays = tuple(_Row(each, sizes).array(sketch, openmp) for each in transfers)
                definitions = dict(_definitions(arrays, sizes, given))
                source = line_of(transfers[0].region)
                regions.append(RegionReport(item.routine.name, mode, source, arrays, definitions, *_totals(arrays)))
                missing |= sizes.missing
                asked |= sizes.asked
    totals = _totals([array for region in regions for array in region.arrays])
    report = Report(tuple(regions), *totals, dict(given), tuple(missing), tuple(nodes.values()))
    return report, [
        Diagnostic("unused-dimension", f"no size depends on `{name}`", None, suggest(name, asked), (), "warning")
        for name in given
        if name not in asked
    ]


def _region_at(place: Location, driver: Routine, project: Project) -> Region | None:
    """The region in the user's source, unless an earlier pass made it."""
    with suppress(Refusal):
        for region in data_regions(driver, project):
            if (region.opening.location.path, region.opening.location.line) == (place.path, place.line):
                return region
    return None


def _field_rank(field: str, accesses: Iterable[Access]) -> int | None:
    """FIELD API's types have it in their names. A view has one rank less, unless it shows all blocks at once."""
    designators = (each.designator for each in accesses if each.designator and len(each.designator.steps) > 1)
    for group in filter(None, (designator.steps[-2].symbol for designator in designators)):
        definition = type_of(group)
        member = definition and component(definition, without_subscripts(field).rpartition("%")[2], group.scope.scopes)
        if member and member.type and (found := re.search(r"field_(\d)", member.type.name)):
            return int(found[1])
    return None


def _totals(arrays: Iterable[Array]) -> tuple[int | None, int | None]:
    counted = [array for array in arrays if array.kind != "object"]
    up, down = [each.bytes_to_device for each in counted], [each.bytes_to_host for each in counted]
    return None if None in up else sum(filter(None, up)), None if None in down else sum(filter(None, down))


def _definitions(arrays: Iterable[Array], sizes: Sizes, given: Mapping[str, int]) -> Iterator[tuple[str, str]]:
    for name in dict.fromkeys(name for array in arrays for name in computation(array.formula).unknowns()):
        if name not in given and (formula := sizes.definition(name)):
            yield name, formula


class _Row:
    def __init__(self, transfer: Transfer, sizes: Sizes) -> None:
        project, constants = sizes.project, sizes.constants
        self._transfer, self._project, self._sizes = transfer, project, sizes
        self._name = name = without_subscripts(transfer.view or transfer.name)
        self._accesses = [each for each in sizes.accesses if f"{each.variable}%".startswith(f"{name}%")]
        named = [each for each in self._accesses if each.designator and str(each.designator.variable) == name]
        root = project.scope(sizes.driver).lookup(name)
        symbol = next(
            (each.designator.symbol for each in named if each.designator), root if isinstance(root, Symbol) else None
        )
        self._element = constants.element_bytes(symbol) if symbol else "sizeof_" + name.replace("%", "_")
        self._extents = list(map(tidied, transfer.extents))
        rank = symbol.rank if symbol else len(self._extents)
        if transfer.view or any(each.startswith("size(") for each in self._extents):
            declared = view_extents(named, rank, project, constants)
            own = self._extents or [f"size({name},{index + 1})" for index in range(rank)]
            self._extents = [
                new if new and old.startswith("size(") else old for old, new in zip(own, declared, strict=False)
            ]
        if transfer.view and _field_rank(transfer.name, named) != rank:
            self._extents.append(sizes.blocks)

    def array(self, sketch: Sizes, openmp: bool) -> Array:
        transfer, formula = self._transfer, product([self._element, *self._extents])
        test = transfer.upload_unless and tidied(transfer.upload_unless, self._in_dimensions)
        skipped = value_of(test, self._sizes) if test else None
        up, down = transfer.to_device and not skipped, transfer.to_host
        size = value_of(formula, self._sizes if (up or down) and self._extents else self._sizes.quietly)
        size = size and max(size, 0)
        clause = transfer.how
        if test and not skipped:
            clause = _WITH_UPLOAD.get(clause, (clause, clause))[skipped is None]
        if openmp:
            clause = re.sub(r"\w+", lambda word: _OPENMP_CLAUSES.get(word[0], word[0]), clause)
        causes = {mode: [each for each in self._accesses if each.mode & mode] for mode in (Mode.READ, Mode.WRITE)}
        return Array(
            name=self._name if transfer.view else transfer.name.lower(),
            kind="field" if transfer.view else "array" if self._extents else "object",
            field=transfer.name.lower() if transfer.view else None,
            direction=_DIRECTIONS[up, down],
            clause=clause,
            formula=formula,
            bytes=size,
            bytes_to_device=size if up else 0,
            bytes_to_host=size if down else 0,
            upload_unless=test or None,
            relative_size=max(value_of(formula, sketch) or 0, 0) if up or down else 0,
            reasons=tuple(reasons_for(transfer, None if skipped is None else bool(skipped), causes, self._project)),
        )

    def _in_dimensions(self, name: str) -> str:
        """An inquiry about the array, in terms of its extents."""
        found = re.fullmatch(r"(size|ubound|lbound)\((.*),(?:dim=)?(\d+)\)", name)
        own = (self._transfer.pointer.lower(), without_subscripts(self._transfer.name))
        if not found or without_subscripts(found[2]) not in own or int(found[3]) > len(self._extents):
            return name
        return "1" if found[1] == "lbound" else product([self._extents[int(found[3]) - 1]])

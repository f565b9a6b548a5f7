"""Makes the report from the plan that the passes left."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from loki_offload.analysis import Access, Mode, Project, Region, Symbol, data_regions
from loki_offload.analysis.calls.call_tree import Item
from loki_offload.analysis.names.derived_types import component, type_of
from loki_offload.analysis.names.symbols import SymbolTable
from loki_offload.diagnostics import Diagnostic, Location, Refusal, suggest
from loki_offload.explanation.constants import Constants
from loki_offload.explanation.formulas import product, tidied, value_of
from loki_offload.explanation.module_arrays import known_extents, module_of, used_on_device
from loki_offload.explanation.reasons import line_of, reasons_for, unmapped_reason
from loki_offload.explanation.report import Array, CallNode, Direction, RegionReport, Report, Step, Temporary, total
from loki_offload.explanation.shapes import Sizes, view_extents, without_subscripts
from loki_offload.explanation.temporaries import temporaries
from loki_offload.explanation.time_step import time_steps
from loki_offload.fortran import Loop, Routine
from loki_offload.passes import Context, Pipeline
from loki_offload.scheduler.conversion import Conversion
from loki_offload.scheduler.engine import directive_of
from loki_offload.scheduler.outcome import Outcome
from loki_offload.symbolic import computation
from loki_offload.transformations.offload import Buffer, Plan, Transfer
from loki_offload.transformations.syntax import squeezed
from loki_offload.transformations.time_step.facts import DriverData, Kept
from loki_offload.transformations.variables import symbols_along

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
    explainer, nodes = _Explainer(conversion, given), {}
    regions: list[RegionReport] = []
    work_arrays: list[Temporary] = []
    steps: list[Step] = []
    for mode, outcome in conversion.outcomes.items():
        for item in outcome.before.call_tree.items.values():
            place, callees = item.routine.header.location, tuple(callee.name for callee in item.callees)
            nodes[item.name] = CallNode(item.name, item.role, str(place.path), place.line, callees)
            regions += explainer.regions(item, mode)
            work_arrays += explainer.temporaries(item, mode)
        steps += time_steps(outcome, mode, explainer.rows.get(mode, {}))
    missing = dict.fromkeys(name for sizes in explainer.sizes for name in sizes.missing)
    asked = {name for sizes in explainer.sizes for name in sizes.asked}
    totals = _totals([array for region in regions for array in region.arrays])
    report = Report(
        tuple(regions), *totals, dict(given), tuple(missing), tuple(nodes.values()), tuple(work_arrays), tuple(steps)
    )
    report = replace(report, temporary_bytes=total(array.bytes for array in work_arrays))
    return report, [
        Diagnostic("unused-dimension", f"no size depends on `{name}`", None, suggest(name, asked), (), "warning")
        for name in given
        if name not in asked
    ]


class _Explainer:
    def __init__(self, conversion: Conversion, given: Mapping[str, int]) -> None:
        self._conversion, self._given = conversion, given
        self._constants = Constants({re.split(r"\W", each)[0] for each in conversion.request.defines})
        self.sizes: list[Sizes] = []  # they know which names have been asked for
        self.rows: dict[str, dict[DriverData, list[Array]]] = {}  # by mode

    def regions(self, item: Item, mode: str) -> Iterator[RegionReport]:
        outcome, driver = self._conversion.outcomes[mode], item.routine
        project = outcome.before
        openmp = directive_of(self._conversion.configuration.pipelines.get(mode, Pipeline())) == "openmp"
        by_place = _by_region(Plan(driver, Context(project, facts=outcome.facts)).transfers, driver, project)
        after = _transformed(item, outcome) if by_place else None
        scope = outcome.after.scope(after) if after else project.scope(driver)
        kept = {key for fact in outcome.facts.find(Kept) for key in fact.used_as}
        for place, (region, transfers) in by_place.items():
            sizes, sketch = self._sizes(driver, region, project), self._sizes(driver, region, project, _GUESS)
            self.sizes.append(sizes)
            rows = [_Row(transfer, sizes, scope) for transfer in transfers]
            arrays = []
            for transfer, row in zip(transfers, rows, strict=True):
                key = item.name, squeezed(transfer.pointer or transfer.name)
                arrays.append(replace(row.array(sketch, openmp), resident=key in kept))
                self.rows.setdefault(mode, {}).setdefault(key, []).append(arrays[-1])
            listed = {(module_of(row.symbol), row.symbol.name) for row in rows if row.symbol}
            for symbol, uses in used_on_device(region, project).items() if region else ():
                if (module_of(symbol), symbol.name) not in listed:
                    unmapped = Transfer(place, symbol.name, "none", False, False, None, None)
                    array = _Row(unmapped, sizes, symbol.scope).array(sketch, openmp)
                    arrays.append(replace(array, reasons=(unmapped_reason(uses[0], project),)))
            definitions = dict(_definitions(arrays, sizes, self._given))
            yield RegionReport(driver.name, mode, line_of(place), tuple(arrays), definitions, *_totals(arrays))

    def temporaries(self, item: Item, mode: str) -> Iterator[Temporary]:
        outcome = self._conversion.outcomes[mode]
        if outcome.facts.has(Buffer, item.name) and (driver := _transformed(item, outcome)):
            self.sizes.append(self._sizes(driver, None, outcome.after))
            yield from temporaries(self.sizes[-1], mode, Context(outcome.after, facts=outcome.facts))

    def _sizes(self, driver: Routine, region: Region | None, project: Project, guess: int | None = None) -> Sizes:
        dimensions = self._conversion.configuration.dimensions
        return Sizes(driver, region, project, self._constants, dimensions, self._given, guess)


def _transformed(item: Item, outcome: Outcome) -> Routine | None:
    routines = outcome.after.sources.file(item.path).all_routines()
    return next((routine for routine in routines if routine.qualified_name == item.name), None)


def _by_region(
    transfers: Sequence[Transfer], driver: Routine, project: Project
) -> dict[Location, tuple[Region | None, list[Transfer]]]:
    """What a launch maps for itself goes with the user's region around it, unless it runs more often than that."""
    regions: list[Region] = []
    with suppress(Refusal):
        regions += data_regions(driver, project) if transfers else ()
    found: dict[tuple[object, int], tuple[Location, Region | None, list[Transfer]]] = {}
    for transfer in transfers:
        region = next((region for region in regions if _runs_once_in(transfer.region, region)), None)
        place = region.opening.location if region else transfer.region
        found.setdefault((place.path, place.line), (place, region, []))[2].append(transfer)
    return {place: (region, own) for place, region, own in sorted(found.values(), key=lambda entry: entry[0].line)}


def _runs_once_in(place: Location, region: Region) -> bool:
    first, last = region.opening.location, region.closing.location
    loops = (loop for element in region.body for loop in element.find(Loop))
    is_repeated = any(loop.header.location.line < place.line < loop.last.location.line for loop in loops)
    return first.path == place.path and first.line <= place.line <= last.line and not is_repeated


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
    return total(array.bytes_to_device for array in counted), total(array.bytes_to_host for array in counted)


def _definitions(arrays: Iterable[Array], sizes: Sizes, given: Mapping[str, int]) -> Iterator[tuple[str, str]]:
    for name in dict.fromkeys(name for array in arrays for name in computation(array.formula).unknowns()):
        if name not in given and (formula := sizes.definition(name)):
            yield name, formula


def _declared(name: str, scope: SymbolTable, project: Project) -> Symbol | None:
    """For a module's variable, the symbol in the sources as given."""
    first, *members = name.split("%")
    root = scope.lookup(first)
    if not isinstance(root, Symbol):
        return None
    home = project.scopes.module(root.owner.name, root.owner) if module_of(root) else None
    return symbols_along(project.scope(home).symbols.get(root.name) if home else root, members)[-1]


class _Row:
    def __init__(self, transfer: Transfer, sizes: Sizes, scope: SymbolTable) -> None:
        """`scope` also has the names that the passes have imported into the driver."""
        project, constants = sizes.project, sizes.constants
        self._transfer, self._project, self._sizes = transfer, project, sizes
        self._name = name = without_subscripts(transfer.view or transfer.name)
        self._accesses = [each for each in sizes.accesses if f"{each.variable}%".startswith(f"{name}%")]
        named = [each for each in self._accesses if each.designator and str(each.designator.variable) == name]
        found = (each.designator.symbol for each in named if each.designator)
        symbol = self.symbol = next(found, None) or _declared(name, scope, project)
        self._element = constants.element_bytes(symbol) if symbol else "sizeof_" + name.replace("%", "_")
        self._extents = list(map(tidied, transfer.extents))
        rank = symbol.rank if symbol else len(self._extents)
        if symbol and rank and module_of(symbol) and not transfer.view:
            known = enumerate(known_extents(symbol, project, constants), 1)
            self._extents = [extent or f"size({name},{dimension})" for dimension, extent in known]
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
            module=module_of(self.symbol),
        )

    def _in_dimensions(self, name: str) -> str:
        """An inquiry about the array, in terms of its extents."""
        found = re.fullmatch(r"(size|ubound|lbound)\((.*),(?:dim=)?(\d+)\)", name)
        own = (self._transfer.pointer.lower(), without_subscripts(self._transfer.name))
        if not found or without_subscripts(found[2]) not in own or int(found[3]) > len(self._extents):
            return name
        return "1" if found[1] == "lbound" else product([self._extents[int(found[3]) - 1]])

"""Verifies a finished conversion."""

from __future__ import annotations

import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from loki_offload.analysis import Project
from loki_offload.analysis.sources import Sources
from loki_offload.diagnostics import Diagnostic, Location, Refusal
from loki_offload.fortran import File, Module, Routine, Source
from loki_offload.passes.transformation import flattened
from loki_offload.scheduler.conversion import Conversion
from loki_offload.scheduler.engine import directive_of
from loki_offload.transformations.data_offload import DataOffload
from loki_offload.verification.build_order import included_names
from loki_offload.verification.checking import Checker
from loki_offload.verification.comparing import Comparison
from loki_offload.verification.emulation import Emulation, emulate
from loki_offload.verification.programs import Program, Recipe

_PARALLEL = re.compile(r"\$omp\s+parallel", re.I)
_LAUNCH = re.compile(r"^[ \t]*[!c*]\$omp\s+target(?!\s*(data|enter|exit|update))", re.I | re.M)


def verify(
    conversion: Conversion, work: Path, recipe: Recipe, comparison: Comparison, threads: int
) -> list[Diagnostic]:
    """Build and compare both programs in `work`, which is emptied first. Returns warnings, or raises a Refusal."""
    sources = _sources(conversion)
    changed = sources.with_changes(_generated(conversion))
    emulation = _emulated(conversion, changed)
    programs = _built(sources, {**changed.edited, **emulation.files}, work, recipe, emulation.openacc)
    checker = Checker(*programs, comparison)
    warnings = checker.check_transfers(emulation.sites, work / "device.log")
    if threads > 1:
        checker.check_threads(threads, sum(len(_PARALLEL.findall(each.text)) for each in emulation.files.values()) > 1)
    return warnings


def verify_on_device(conversion: Conversion, work: Path, recipe: Recipe, comparison: Comparison) -> list[Diagnostic]:
    """As `verify`, but the generated code runs as it is, on a real OpenMP device."""
    sources, generated = _sources(conversion), _generated(conversion)
    if not any(_LAUNCH.search(source.text) for source in {**sources.originals, **generated}.values()):
        message = "the transformed code has no OpenMP `target` construct, so nothing would run on Intel's device"
        way_out = "choose a mode such as `scc-openmp`, or leave out --device for OpenACC and for data directives alone"
        raise Refusal(Diagnostic("nothing-to-launch", message, None, way_out))
    return Checker(*_built(sources, generated, work, recipe), comparison).check_on_device()


def _sources(conversion: Conversion) -> Sources:
    return next(iter(conversion.outcomes.values())).before.sources


def _emulated(conversion: Conversion, changed: Sources) -> Emulation:
    selection = conversion.configuration.selection
    for found in (each.before.selection for each in conversion.outcomes.values() if each.searched):
        selection = replace(selection, routines={**selection.routines, **found.routines})
    before, after = Project(_sources(conversion), selection), Project(changed, selection)
    steps = _data_steps(conversion)
    options = (
        selection.keys_for(each.qualified_name).get("options", {}) for each in before.call_tree.with_role("driver")
    )
    promised = any(step.present_on_device for step in steps) or any(
        each.get("DataOffload", {}).get("present_on_device") for each in options
    )
    openmp = any(directive_of(each) == "openmp" for each in conversion.configuration.pipelines.values())
    return emulate(after, before if steps else None, promised, openmp)


def _built(
    sources: Sources, changes: Mapping[Path, Source], work: Path, recipe: Recipe, openacc: bool = False
) -> tuple[Program, Program]:
    original = Program("original", work / "original", sources.originals, recipe)
    transformed = Program("transformed", work / "transformed", {**sources.originals, **changes}, recipe)
    headers = _headers(sources)
    try:
        if work.exists():
            shutil.rmtree(work)
        original.build(headers)
        transformed.build(headers, openacc)
    except OSError as error:
        way_out = "check that --root can be read and that the build folder has room"
        problem = Diagnostic("cannot-write", f"cannot lay out the sources: {error}", Location(work), way_out)
        raise Refusal(problem) from None
    return original, transformed


def _generated(conversion: Conversion) -> dict[Path, Source]:
    """Each output by the path of the source that it replaces. One whose units were all renamed goes beside it."""
    found: dict[Path, Source] = {}
    for number, outcome in enumerate(conversion.outcomes.values(), 1):
        for path, source in outcome.files.items():
            renamed = _units(outcome.before.sources.file(path)).isdisjoint(_units(outcome.after.sources.file(path)))
            place = path.with_suffix(f".new{number}{path.suffix}") if renamed else path
            found[place] = replace(source, path=place)
        if not found:
            way_out = "name a driver under `routines`, and check that --source holds it"
            raise Refusal(Diagnostic("nothing-to-do", "no routine was transformed", None, way_out))
        for path, source in outcome.added.items():
            place = next(iter(found)).with_name(path.name)
            found[place] = replace(source, path=place)
    return found


def _units(file: File) -> set[str]:
    return {unit.name for unit in file.body if isinstance(unit, Module | Routine)}


def _data_steps(conversion: Conversion) -> list[DataOffload]:
    pipelines = conversion.configuration.pipelines.values()
    return [step for pipeline in pipelines for step, _ in flattened(pipeline) if isinstance(step, DataOffload)]


def _headers(sources: Sources) -> dict[Path, str]:
    """The files that any source includes, since a USE in one of them bears on the order of the build."""
    pending = list(sources.originals.values())
    for source in pending:
        for name in included_names(source.text):
            with suppress(Refusal):  # the compiler will say so, if it matters
                header = sources.include(name, source.path)
                if header and all(header.source.path != each.path for each in pending):
                    pending.append(header.source)
    return {source.path: source.text for source in pending if source.path not in sources.originals}

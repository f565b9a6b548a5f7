"""Verifies a finished conversion."""

from __future__ import annotations

import re
import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from loki_offload.analysis import Project
from loki_offload.analysis.sources import Sources
from loki_offload.diagnostics import Diagnostic, Location, Refusal
from loki_offload.fortran import Source
from loki_offload.passes.transformation import flattened
from loki_offload.scheduler.conversion import Conversion
from loki_offload.scheduler.engine import directive_of
from loki_offload.transformations.data_offload import DataOffload
from loki_offload.verification import linking
from loki_offload.verification.checking import Checker
from loki_offload.verification.comparing import Comparison
from loki_offload.verification.contents import generated_files, included_files, original_sources
from loki_offload.verification.emulation import Emulation, emulate
from loki_offload.verification.programs import Program, Recipe

_PARALLEL = re.compile(r"\$omp\s+parallel", re.I)
_LAUNCH = re.compile(r"^[ \t]*[!c*]\$omp\s+target(?!\s*(data|enter|exit|update))", re.I | re.M)


def verify(
    conversion: Conversion, work: Path, recipe: Recipe, comparison: Comparison, threads: int
) -> list[Diagnostic]:
    """Build and compare both programs in `work`, which is emptied first. Returns warnings, or raises a Refusal."""
    sources = original_sources(conversion)
    changed = sources.with_changes(generated_files(conversion))
    emulation = _emulated(conversion, changed)
    programs = _built(sources, {**changed.edited, **emulation.files}, work, recipe, emulation.openacc)
    checker = Checker(*programs, comparison)
    warnings = checker.check_transfers(emulation.sites, work / "device.log")
    if threads > 1:
        checker.check_threads(threads, sum(len(_PARALLEL.findall(each.text)) for each in emulation.files.values()) > 1)
    return warnings


def verify_link(conversion: Conversion, work: Path, recipe: Recipe) -> tuple[list[Diagnostic], str]:
    """Link for a GPU, after `verify`. Gives warnings, and the reason if there is device code that was not linked."""
    sources, generated = original_sources(conversion), generated_files(conversion)
    openmp = any(directive_of(each) == "openmp" for each in conversion.configuration.pipelines.values())
    flag = "-fopenmp" if openmp else "-fopenacc"
    if not linking.has_device_code(generated, flag):
        return [], ""
    if reason := linking.obstacle(recipe):
        return [], reason
    return linking.link_for_device(sources.originals, generated, included_files(sources), work, recipe, flag), ""


def verify_on_device(conversion: Conversion, work: Path, recipe: Recipe, comparison: Comparison) -> list[Diagnostic]:
    """As `verify`, but the generated code runs as it is, on a real OpenMP device."""
    sources, generated = original_sources(conversion), generated_files(conversion)
    if not any(_LAUNCH.search(source.text) for source in {**sources.originals, **generated}.values()):
        message = "the transformed code has no OpenMP `target` construct, so nothing would run on Intel's device"
        way_out = "choose a mode such as `scc-openmp`, or leave out --device for OpenACC and for data directives alone"
        raise Refusal(Diagnostic("nothing-to-launch", message, None, way_out))
    return Checker(*_built(sources, generated, work, recipe), comparison).check_on_device()


def _emulated(conversion: Conversion, changed: Sources) -> Emulation:
    selection = conversion.configuration.selection
    for found in (each.before.selection for each in conversion.outcomes.values() if each.searched):
        selection = replace(selection, routines={**selection.routines, **found.routines})
    before, after = Project(original_sources(conversion), selection), Project(changed, selection)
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
    headers = included_files(sources)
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


def _data_steps(conversion: Conversion) -> list[DataOffload]:
    pipelines = conversion.configuration.pipelines.values()
    return [step for pipeline in pipelines for step, _ in flattened(pipeline) if isinstance(step, DataOffload)]

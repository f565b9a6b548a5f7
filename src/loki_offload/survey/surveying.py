"""Converts a model in memory, and reports what became of each block loop."""

from __future__ import annotations

import shlex
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from loki_offload.analysis import Project
from loki_offload.analysis.selection import Selection
from loki_offload.analysis.sources import Sources
from loki_offload.diagnostics import Diagnostic, Location, Refusal
from loki_offload.passes import Dimension
from loki_offload.scheduler.causes import each_once, without_advice_taken
from loki_offload.scheduler.config import Configuration, load_configuration
from loki_offload.scheduler.config.sections import FrontendKeys
from loki_offload.scheduler.conversion import read_sources
from loki_offload.scheduler.discovery import discover
from loki_offload.scheduler.modes import run_modes
from loki_offload.scheduler.reading import read_files
from loki_offload.scheduler.regions.option import is_auto_anywhere
from loki_offload.scheduler.regions.trials import FoundLoop, WithoutSource
from loki_offload.scheduler.request import Request
from loki_offload.scheduler.session import Session
from loki_offload.survey.first_configuration import first_configuration
from loki_offload.survey.inference import infer
from loki_offload.survey.report import BlockLoop, Message, Survey, line_at


@dataclass(frozen=True)
class Findings:
    """`warnings` are those about no loop."""

    survey: Survey
    warnings: list[Diagnostic]
    inputs: list[Path]


def survey_below(routine: str, request: Request) -> Findings:
    """With an inferred configuration."""
    discovery = discover(request)
    warnings = list(discovery.warnings)
    try:
        sources = read_files(request, lambda _: FrontendKeys(), discovery, warnings)
        project = Project(sources, Selection.of_drivers([routine], strict=False))
        if not project.call_tree.items:
            way_out = "name the routine with the time loop"
            missing = Diagnostic("missing-routine", f"`{routine}` is a module, not a routine", None, way_out)
            raise Refusal(*(replace(each, severity="error") for each in project.call_tree.diagnostics or [missing]))
        inferred = infer(project)
        try:
            return _tried(first_configuration(routine, inferred), request, sources, warnings)
        except Refusal as refusal:
            if not inferred.spans_routines:
                raise
            causes = [each for each in refusal.diagnostics if each.severity == "error"]
        text = first_configuration(routine, replace(inferred, spans_routines=False))
        findings = _tried(text, request, sources, warnings)
        notes = ("so the configuration has no `resident_in`",)
        findings.warnings.extend(replace(each, severity="warning", notes=notes) for each in causes)
        return findings
    except Refusal as refusal:
        raise Refusal(*warnings, *refusal.diagnostics) from None


def survey_with(request: Request) -> Findings:
    """With the user's configuration."""
    configuration = load_configuration(request)
    if not is_auto_anywhere(configuration.pipelines[request.mode], configuration.selection):
        message = f"the pipeline `{request.mode}` looks for no block loops"
        raise Refusal(Diagnostic("bad-option", message, Location(request.config), "give it `regions: auto`"))
    warnings = list(configuration.warnings)
    try:
        _, sources = read_sources(request, configuration, Session(), warnings)
        findings = _findings(request, configuration, "", sources, warnings)
    except Refusal as refusal:
        raise Refusal(*warnings, *refusal.diagnostics) from None
    return replace(findings, inputs=[*findings.inputs, *configuration.files])


def _tried(text: str, request: Request, sources: Sources, warnings: list[Diagnostic]) -> Findings:
    """A configuration is read back as `convert` would read it."""
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "survey.yaml")).write_text(text, "utf-8")
        configuration = load_configuration(replace(request, config=path))
    return _findings(request, configuration, text, sources, warnings)


def _findings(
    request: Request, configuration: Configuration, text: str, sources: Sources, warnings: list[Diagnostic]
) -> Findings:
    (outcome,) = run_modes(request, configuration, sources).outcomes.values()
    found = list(outcome.facts.find(FoundLoop))

    def messages(diagnostics: Iterable[Diagnostic]) -> list[Message]:
        return list(
            dict.fromkeys(Message.of(without_advice_taken(each, lambda _: request.cpp)) for each in diagnostics)
        )

    loops = []
    for each in found:
        causes, doubts = messages(each_once([*each.causes, *each.later_causes()])), messages(each.warnings)
        loops.append(BlockLoop(each.routine, line_at(each.place), each.kernels, not causes, causes, doubts))
    dimensions = {name: _keys(each) for name, each in configuration.dimensions.items()}
    drivers = [name for name, keys in configuration.selection.routines.items() if keys.get("role") == "driver"]
    unseen = sorted({each.name for each in outcome.facts.find(WithoutSource)})
    survey = Survey(drivers, loops, dimensions, unseen, text, _command(request))
    told = {warning for each in found for warning in each.warnings}
    places = {each.place for each in found if each.causes}
    others = (each for each in outcome.warnings if each not in told and each.location not in places)
    others = (each for each in others if found or each.code != "no-block-loop")
    return Findings(survey, list(dict.fromkeys([*warnings, *others])), [*sources.originals, *sources.included])


def _keys(dimension: Dimension) -> dict[str, list[str]]:
    keys = {"index": dimension.indices, "size": dimension.sizes, "lower": dimension.lowers, "upper": dimension.uppers}
    return {key: list(names) for key, names in keys.items() if names}


def _command(request: Request) -> str:
    words = ["loki-transform", "convert", "--mode", request.mode, "--build", "build", *["--cpp"] * request.cpp]
    for flag, paths in (("--config", [request.config]), ("--source", request.sources), ("-I", request.includes)):
        words += (word for path in paths for word in (flag, f"./{path}" if str(path)[0] == "-" else str(path)))
    return shlex.join([*words, *(f"-D{each}" for each in request.defines)])

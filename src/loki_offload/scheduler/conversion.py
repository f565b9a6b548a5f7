"""A whole conversion, and its steps: configure, discover, read, run, name the outputs, write.

The parser and the passes are imported only by the steps that need them.
"""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from loki_offload.diagnostics import Diagnostic, Refusal
from loki_offload.scheduler.discovery import Discovery, discover
from loki_offload.scheduler.request import Request
from loki_offload.scheduler.writing import Output, check_outputs, output_path, write_outputs

if TYPE_CHECKING:
    from loki_offload.analysis.sources import Sources
    from loki_offload.scheduler.config import Configuration
    from loki_offload.scheduler.engine import Outcome


@dataclass(frozen=True)
class Conversion:
    """A finished run. `inputs` are all the files that it read: configurations, plug-ins, sources and includes."""

    request: Request
    configuration: Configuration
    discovery: Discovery
    outcome: Outcome
    outputs: tuple[Output, ...]
    inputs: tuple[Path, ...]
    warnings: tuple[Diagnostic, ...]


def convert(request: Request) -> Conversion:
    """Transform and write. Raises a Refusal, with nothing written, if that cannot be done."""
    conversion = transform(request)
    write_outputs(conversion.outputs, conversion.discovery.folders)
    return conversion


def transform(request: Request) -> Conversion:
    """All but the writing."""
    configuration = configure(request)
    warnings = list(configuration.warnings)
    try:
        discovery = discover(request)
        warnings += discovery.warnings
        sources = read_sources(request, configuration, discovery, warnings)
        outcome = run(request, configuration, sources)
        warnings += outcome.warnings
        outputs = name_outputs(request, configuration, outcome)
        inputs = tuple(dict.fromkeys([*configuration.files, *discovery.files, *sources.included]))
        check_outputs(outputs, inputs)
    except Refusal as refusal:
        raise Refusal(*warnings, *refusal.diagnostics) from None
    return Conversion(request, configuration, discovery, outcome, outputs, inputs, tuple(warnings))


def configure(request: Request) -> Configuration:
    from loki_offload.scheduler.config import load_configuration

    return load_configuration(request)


def read_sources(
    request: Request, configuration: Configuration, discovery: Discovery, warnings: list[Diagnostic]
) -> Sources:
    from loki_offload.scheduler.reading import read_files

    return read_files(request, configuration.frontend_for, discovery, warnings)


def run(request: Request, configuration: Configuration, sources: Sources) -> Outcome:
    from loki_offload.scheduler.engine import run_pipeline

    pipeline = configuration.pipelines[request.mode]
    return run_pipeline(pipeline, sources, configuration.selection, configuration.dimensions)


def name_outputs(request: Request, configuration: Configuration, outcome: Outcome) -> tuple[Output, ...]:
    """New files keep the name that their pass gave them, and go beside the other outputs."""
    outputs = [
        Output(output_path(path, request.mode, request.build, configuration.writer.suffix), source.encode(), path)
        for path, source in outcome.files.items()
    ]
    folder = request.build or (outputs[0].path.parent if outputs else Path())
    return (*outputs, *(Output(folder / path.name, source.encode()) for path, source in outcome.added.items()))

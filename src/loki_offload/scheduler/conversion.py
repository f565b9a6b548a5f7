"""A whole conversion, and its steps: configure, discover, read, run, name the outputs, write.

The parser and the passes are imported only by the steps that need them.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from loki_offload.diagnostics import Diagnostic, Refusal
from loki_offload.scheduler.build_files import build_files
from loki_offload.scheduler.discovery import Discovery, discover
from loki_offload.scheduler.request import Request
from loki_offload.scheduler.writing import Output, check_outputs, write_outputs

if TYPE_CHECKING:
    from loki_offload.analysis.sources import Sources
    from loki_offload.scheduler.config import Configuration
    from loki_offload.scheduler.engine import Outcome
    from loki_offload.scheduler.modes import Products


@dataclass(frozen=True)
class Conversion:
    """A finished run. `inputs` are all the files that it read: configurations, plug-ins, sources and includes."""

    request: Request
    configuration: Configuration
    discovery: Discovery
    outcomes: Mapping[str, Outcome]  # by mode
    outputs: tuple[Output, ...]
    extras: tuple[Output, ...]  # the depfile and the call graph
    inputs: tuple[Path, ...]
    warnings: tuple[Diagnostic, ...]


def convert(request: Request) -> Conversion:
    """Transform and write. Raises a Refusal, with nothing written, if that cannot be done."""
    conversion = transform(request)
    write_outputs((*conversion.outputs, *conversion.extras), conversion.discovery.folders)
    return conversion


def transform(request: Request) -> Conversion:
    """All but the writing."""
    configuration = configure(request)
    warnings = list(configuration.warnings)
    try:
        discovery = discover(request)
        warnings += discovery.warnings
        sources = read_sources(request, configuration, discovery, warnings)
        products = run(request, configuration, sources)
        warnings += products.warnings
        outputs, outcomes = products.outputs, products.outcomes
        inputs = tuple(dict.fromkeys([*configuration.files, *discovery.files, *sources.included]))
        extras = tuple(build_files(request, products, outputs, inputs, warnings))
        check_outputs((*outputs, *extras), inputs)
    except Refusal as refusal:
        raise Refusal(*warnings, *refusal.diagnostics) from None
    return Conversion(request, configuration, discovery, outcomes, outputs, extras, inputs, tuple(warnings))


def configure(request: Request) -> Configuration:
    from loki_offload.scheduler.config import load_configuration

    return load_configuration(request)


def read_sources(
    request: Request, configuration: Configuration, discovery: Discovery, warnings: list[Diagnostic]
) -> Sources:
    from loki_offload.scheduler.reading import read_files

    return read_files(request, configuration.frontend_for, discovery, warnings)


def run(request: Request, configuration: Configuration, sources: Sources) -> Products:
    from loki_offload.scheduler.modes import run_modes

    return run_modes(request, configuration, sources)

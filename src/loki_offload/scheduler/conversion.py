"""A whole conversion, and its steps: configure, discover, read, run, name the outputs, write."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from loki_offload.analysis.sources import Sources
from loki_offload.diagnostics import Diagnostic, Refusal
from loki_offload.scheduler.build_files import build_files
from loki_offload.scheduler.causes import without_advice_taken
from loki_offload.scheduler.config import Configuration, load_configuration
from loki_offload.scheduler.discovery import Discovery
from loki_offload.scheduler.doubts import doubts_about
from loki_offload.scheduler.modes import run_modes
from loki_offload.scheduler.outcome import Outcome
from loki_offload.scheduler.reading import is_preprocessed, read_files
from loki_offload.scheduler.request import Request
from loki_offload.scheduler.session import Session
from loki_offload.scheduler.writing import Output, check_outputs, write_outputs


@dataclass(frozen=True)
class Conversion:
    """A finished run. `inputs` are all the files that it read: configurations, plug-ins, sources and includes."""

    request: Request
    configuration: Configuration
    discovery: Discovery
    sources: Sources
    outcomes: Mapping[str, Outcome]  # by mode
    outputs: tuple[Output, ...]
    extras: tuple[Output, ...]  # the plan, the depfile and the call graph
    inputs: tuple[Path, ...]
    warnings: tuple[Diagnostic, ...]


def convert(request: Request, session: Session | None = None) -> Conversion:
    """Transform and write. Raises a Refusal, with nothing written, if that cannot be done."""
    conversion = transform(request, session)
    with conversion.sources.stopwatch.phase("writing"):
        write_outputs((*conversion.outputs, *conversion.extras), conversion.discovery.folders)
    return conversion


def transform(request: Request, session: Session | None = None) -> Conversion:
    """All but the writing."""
    session = session or Session()
    configuration = configure(request, session)
    warnings = list(configuration.warnings)
    try:
        discovery, sources = read_sources(request, configuration, session, warnings)
        products = run_modes(request, configuration, sources)
        warnings += (*products.warnings, *doubts_about(products.outcomes.values()))
        outputs, outcomes = products.outputs, products.outcomes
        with session.stopwatch.phase("writing"):
            others = [*sorted(sources.included), *map(Path, sorted(sources.store.files))]
            inputs = tuple(dict.fromkeys([*configuration.files, *discovery.files, *others]))
            extras = tuple(build_files(request, products, outputs, inputs, warnings))
            check_outputs((*outputs, *extras), inputs)
    except Refusal as refusal:
        wanted = partial(is_preprocessed, request=request, frontend_for=configuration.frontend_for)
        raise Refusal(*warnings, *(without_advice_taken(each, wanted) for each in refusal.diagnostics)) from None
    return Conversion(request, configuration, discovery, sources, outcomes, outputs, extras, inputs, tuple(warnings))


def configure(request: Request, session: Session) -> Configuration:
    with session.stopwatch.phase("configuration"):
        configuration = load_configuration(request)
    session.about_to_use(configuration.files)
    return configuration


def read_sources(
    request: Request, configuration: Configuration, session: Session, warnings: list[Diagnostic]
) -> tuple[Discovery, Sources]:
    """Find and read the sources. If there are slots for workers, they analyse them ahead of need."""
    discovery, stopwatch = session.discover(request), session.stopwatch
    warnings += discovery.warnings
    session.about_to_use(discovery.files)
    with stopwatch.phase("reading"):
        sources = read_files(request, configuration.frontend_for, discovery, warnings, session.store, stopwatch)
    if session.slots:
        from loki_offload.scheduler.crew import ForkedCrew
        from loki_offload.scheduler.parallel import digest_in_parallel

        with stopwatch.phase("workers"):
            digest_in_parallel(sources, configuration.selection, session.slots, session.note)
        if not session.slots.obstacle:
            sources.crew = ForkedCrew(session.slots, sources.store, stopwatch)
    return discovery, sources

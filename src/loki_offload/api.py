"""Running pipelines from Python, without a configuration file."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from loki_offload.analysis.selection import Selection
from loki_offload.analysis.sources import Sources
from loki_offload.diagnostics import Diagnostic
from loki_offload.fortran.source import SUFFIXES, Source
from loki_offload.passes import Dimension, Transformation
from loki_offload.scheduler.engine import run_pipeline


@dataclass(frozen=True)
class Result:
    """The new text of every file of the call tree and of any new file, by name, and the warnings."""

    files: dict[str, str]
    warnings: tuple[Diagnostic, ...]


def transform_text(
    pipeline: Transformation,
    files: Mapping[str, str],
    drivers: Iterable[str],
    *,
    disable: Iterable[str] = (),
    strict: bool = True,
    dimensions: Mapping[str, Dimension] | None = None,
) -> Result:
    """Transform sources given as file name and text. Raises a Refusal if that cannot be done safely."""
    given = [Source.from_text(name, text) for name, text in files.items()]
    units = [source for source in given if source.path.suffix.lower() in SUFFIXES]
    sources = Sources(units, headers=[source for source in given if source not in units])
    selection = Selection.of_drivers(drivers, disable=tuple(disable), strict=strict)
    outcome = run_pipeline(pipeline, sources, selection, dimensions)
    written: dict[Path, Source] = {**outcome.files, **outcome.added}
    return Result({str(path): source.text for path, source in written.items()}, outcome.warnings)

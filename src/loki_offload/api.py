"""Running pipelines from Python, without a configuration file."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from loki_offload.analysis.selection import Selection
from loki_offload.analysis.sources import Sources
from loki_offload.diagnostics import Diagnostic, Refusal
from loki_offload.fortran.source import SUFFIXES, Source
from loki_offload.passes import Dimension, Transformation
from loki_offload.scheduler.causes import run_or_list_causes, without_advice_taken
from loki_offload.scheduler.config.sections import FrontendKeys, is_mode_name
from loki_offload.scheduler.discovery import discover
from loki_offload.scheduler.doubts import doubts_about
from loki_offload.scheduler.outcome import Outcome
from loki_offload.scheduler.reading import read_files
from loki_offload.scheduler.request import Request
from loki_offload.scheduler.writing import Output, check_outputs, output_path, write_outputs

Names = str | Iterable[str]
Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


@dataclass(frozen=True)
class Result:
    """The new text of every file of the call tree and of any new file, by name, and the warnings.

    `outputs` are the files on disk that hold them, if a build folder was given.
    """

    files: dict[str, str]
    warnings: tuple[Diagnostic, ...]
    outputs: tuple[Path, ...] = ()


def transform_text(
    pipeline: Transformation,
    files: Mapping[str, str],
    drivers: Names,
    *,
    disable: Names = (),
    strict: bool = True,
    dimensions: Mapping[str, Dimension] | None = None,
) -> Result:
    """Transform sources given as file name and text. Raises a Refusal if that cannot be done safely."""
    given = [Source.from_text(name, text) for name, text in files.items()]
    units = [source for source in given if source.path.suffix.lower() in SUFFIXES]
    sources = Sources(units, headers=[source for source in given if source not in units])
    outcome = run_or_list_causes(pipeline, sources, _selection(drivers, disable, strict), _by_name(dimensions))
    return Result(_texts(outcome), (*outcome.warnings, *doubts_about([outcome])))


def transform_files(
    pipeline: Transformation,
    sources: Paths,
    drivers: Names,
    *,
    build: str | os.PathLike[str] | None = None,
    mode: str = "offload",
    cpp: bool = False,
    includes: Paths = (),
    defines: Names = (),
    disable: Names = (),
    strict: bool = True,
    dimensions: Mapping[str, Dimension] | None = None,
) -> Result:
    """Transform files, or those under folders. With `build`, also write them there as `<stem>.<mode><suffix>`.

    Raises a Refusal, with nothing written, if that cannot be done safely.
    """
    if not is_mode_name(mode):
        raise ValueError(f"`mode` is part of the outputs' names, and cannot be {mode!r}")
    folder = None if build is None else Path(build)
    frontend = FrontendKeys(preprocess=cpp, defines=_names(defines))
    request = Request(Path(os.devnull), mode, sources=_paths(sources), build=folder, includes=_paths(includes))
    discovery = discover(request)
    warnings = list(discovery.warnings)
    try:
        read = read_files(request, lambda _: frontend, discovery, warnings)
        outcome = run_or_list_causes(pipeline, read, _selection(drivers, disable, strict), _by_name(dimensions))
    except Refusal as refusal:
        raise Refusal(*warnings, *(without_advice_taken(each, lambda _: cpp) for each in refusal.diagnostics)) from None
    result = Result(_texts(outcome), (*warnings, *outcome.warnings, *doubts_about([outcome])))
    if folder is None:
        return result
    outputs = [Output(output_path(path, mode, folder), each.encode(), path) for path, each in outcome.files.items()]
    outputs += [Output(folder / path.name, each.encode()) for path, each in outcome.added.items()]
    check_outputs(outputs, [*discovery.files, *read.included])
    write_outputs(outputs, discovery.folders)
    return replace(result, outputs=tuple(output.path for output in outputs))


def _by_name(dimensions: Mapping[str, Dimension] | None) -> dict[str, Dimension]:
    return {name.lower(): each for name, each in (dimensions or {}).items()}


def _selection(drivers: Names, disable: Names, strict: bool) -> Selection:
    return Selection.of_drivers(_names(drivers), disable=_names(disable), strict=strict)


def _texts(outcome: Outcome) -> dict[str, str]:
    return {str(path): source.text for path, source in {**outcome.files, **outcome.added}.items()}


def _names(names: Names) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


def _paths(paths: Paths) -> tuple[Path, ...]:
    return (Path(paths),) if isinstance(paths, str | os.PathLike) else tuple(map(Path, paths))

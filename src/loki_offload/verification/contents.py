"""The files of the original program and of the transformed one."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from loki_offload.analysis.sources import Sources
from loki_offload.diagnostics import Diagnostic, Refusal
from loki_offload.fortran import File, Module, Routine, Source
from loki_offload.scheduler.conversion import Conversion
from loki_offload.verification.build_order import included_names


def original_sources(conversion: Conversion) -> Sources:
    return next(iter(conversion.outcomes.values())).before.sources


def generated_files(conversion: Conversion) -> dict[Path, Source]:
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


def included_files(sources: Sources) -> dict[Path, str]:
    """The files that any source includes, since a USE in one of them bears on the order of the build."""
    pending = list(sources.originals.values())
    for source in pending:
        for name in included_names(source.text):
            with suppress(Refusal):  # the compiler will say so, if it matters
                header = sources.include(name, source.path)
                if header and all(header.source.path != each.path for each in pending):
                    pending.append(header.source)
    return {source.path: source.text for source in pending if source.path not in sources.originals}

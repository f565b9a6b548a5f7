"""Reads every Fortran file under some folders, summarises every routine, and lists what could not be read."""

import argparse
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from loki_offload.analysis import Project
from loki_offload.analysis.selection import Selection
from loki_offload.analysis.sources import Sources
from loki_offload.diagnostics import Diagnostic, Refusal
from loki_offload.fortran import Call, File, Module, Source, Unknown
from loki_offload.fortran.source import SUFFIXES


def faults_in(file: File, project: Project) -> Iterator[Diagnostic]:
    for unit in (file, *file.find(Module)):
        yield from unit.problems
    for routine in file.all_routines():
        try:
            yield from (each for each in project.summary(routine).problems if each.code != "missing-include")
        except Refusal as refusal:
            yield from refusal.diagnostics
        for statement in routine.find(Unknown):
            yield statement.warning("syntax-error", "a macro, or not understood", "")


def survey(folder: Path) -> str:
    paths = sorted(path for path in folder.rglob("*") if path.suffix.lower() in SUFFIXES and path.is_file())
    sources = Sources(map(Source.read, paths), sorted({path.parent for path in folder.rglob("*.h")}))
    project = Project(sources, Selection())
    counts: Counter[str] = Counter(files=len(paths))
    faults: dict[Diagnostic, None] = {}
    for path in paths:
        file = sources.file(path)
        routines = file.all_routines()
        calls = sum(1 for routine in routines for _ in routine.find(Call))
        counts.update(lines=file.source.text.count("\n"), routines=len(routines), calls=calls)
        faults.update(dict.fromkeys(faults_in(file, project)))
    for fault in faults:
        print(f"{fault.location}: {fault.code}: {fault.message}: {fault.location and fault.location.text.strip()}")
    counts.update(fault.code for fault in faults)
    return f"{folder.name}: " + ", ".join(f"{count:,} {name}" for name, count in counts.items())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    for total in [survey(folder) for folder in parser.parse_args().folders]:
        print(total)

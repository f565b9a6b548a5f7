"""What a run of a pipeline gives."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from loki_offload.analysis.project import Project
from loki_offload.diagnostics import Diagnostic
from loki_offload.fortran.source import Source
from loki_offload.passes.facts import Facts


@dataclass(frozen=True)
class Outcome:
    """`files` are all those of the call tree and all that changed, by the path of their input; `added` are new."""

    files: dict[Path, Source]
    added: dict[Path, Source]
    warnings: tuple[Diagnostic, ...]
    facts: Facts
    before: Project
    after: Project
    searched: tuple[Path, ...] = ()  # the files in which `regions: auto` looked for loops

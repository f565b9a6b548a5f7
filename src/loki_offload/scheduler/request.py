"""What one conversion is asked to do."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

# What each of `defines` must match, wherever it is given.
MACRO_DEFINITION = r"[A-Za-z_]\w*(\([\w, .]*\))?(=[^\r\n]*)?"


@dataclass(frozen=True)
class Request:
    """The options of `convert`, which `plan`, `explain` and `verify` share. Paths are as the user gave them."""

    config: Path
    mode: str = "idem"
    sources: tuple[Path, ...] = ()
    headers: tuple[Path, ...] = ()
    build: Path | None = None
    cpp: bool = False
    includes: tuple[Path, ...] = ()
    defines: tuple[str, ...] = ()
    multipipeline: bool = False
    loki_python: str | None = None
    root: Path | None = None
    plan_file: Path | None = None
    callgraph: Path | None = None
    depfile: Path | None = None
    depfile_target: Path | None = None

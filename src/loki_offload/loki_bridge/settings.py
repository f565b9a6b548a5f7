"""What Loki is to run, and how."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal


@dataclass(frozen=True)
class LokiSettings:
    """How Loki is run. Neighbouring steps share a process if their settings are equal."""

    python: str | None = None  # an interpreter that has Loki; else $LOKI_OFFLOAD_PYTHON, else this one
    timeout: float | None = None  # seconds for one step on one unit; else $LOKI_OFFLOAD_TIMEOUT, else 600
    headers: tuple[Path, ...] = ()  # sources whose definitions Loki is to know, whatever the call tree
    dimensions: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # as a Loki configuration has them
    output_dir: Path | None = None  # for passes that write files of their own
    style: Literal["fortran", "ifs"] | None = None  # print all that Loki is handed in this style
    cuf: bool = False  # print CUDA Fortran
    speedups: bool = True  # off runs Loki without the patches that make it faster
    allow_untested: bool = False  # run a version of Loki that we have not tested; else $LOKI_OFFLOAD_ALLOW_UNTESTED


@dataclass(frozen=True)
class LokiRun:
    """The fact that a stage leaves for a later one: its items' data, as JSON."""

    item_data: str


@dataclass(frozen=True)
class LokiPass:
    """Names a Transformation or Pipeline of Loki's, with its options."""

    module: str
    classname: str
    options: Mapping[str, Any] = field(default_factory=dict)
    path: str | Path | None = None
    settings: LokiSettings = field(default_factory=LokiSettings, kw_only=True)
    given: object = field(default=None, kw_only=True, repr=False)  # the class or instance, if it came from Python
    planning: bool = field(default=False, kw_only=True, repr=False)

"""Reading the files that were found, and setting up their preprocessing."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from loki_offload.analysis.sources import Sources
from loki_offload.diagnostics import Diagnostic, Refusal
from loki_offload.fortran.source import Source
from loki_offload.scheduler.config.sections import FrontendKeys
from loki_offload.scheduler.discovery import Discovery
from loki_offload.scheduler.request import Request


def read_files(
    request: Request, frontend_for: Callable[[Path], FrontendKeys], discovery: Discovery, warnings: list[Diagnostic]
) -> Sources:
    """A file that cannot be read is an error if it was named, and a warning if it merely lies in a folder."""
    found = []
    for path in discovery.files:
        try:
            found.append(Source.read(path))
        except Refusal as refusal:
            if path in (*request.sources, *request.headers):
                raise
            warnings += [replace(each, severity="warning") for each in refusal.diagnostics]
    return Sources(found, request.includes)

"""Reading the files that were found, and setting up their preprocessing."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from loki_offload.analysis.sources import Sources
from loki_offload.analysis.store import Store
from loki_offload.diagnostics import Diagnostic, Refusal
from loki_offload.fortran.source import Source
from loki_offload.scheduler.config.sections import FrontendKeys
from loki_offload.scheduler.discovery import Discovery
from loki_offload.scheduler.preprocessed import preprocessed
from loki_offload.scheduler.request import Request
from loki_offload.stopwatch import Stopwatch

# A macro may be a routine's name, and a file included first, or between routines, may hold whole ones.
# Each line is found by the line end before it, which is many times faster than by `^`.
_HIDES_ROUTINES = re.compile(
    r"\n[ \t]*+(?: \#[ \t]*define | (?:contains|end[ \t]*(?:subroutine|function|module))\b.*\n"
    r"(?:[ \t]*(?:!.*|\#[ \t]*(?:if|el|en|un).*)?\r?\n)*+ [ \t]*\#[ \t]*include )",
    re.IGNORECASE | re.VERBOSE,
)


def read_files(
    request: Request,
    frontend_for: Callable[[Path], FrontendKeys],
    discovery: Discovery,
    warnings: list[Diagnostic],
    store: Store | None = None,
    stopwatch: Stopwatch | None = None,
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
    store = store or Store()
    preparer = _Preparer(request, frontend_for, warnings, store)
    sources = Sources(map(preparer.early, found), request.includes, preparer.prepare, (), store, stopwatch)
    sources.included.update(preparer.included)
    preparer.included = sources.included
    return sources


def is_preprocessed(path: Path, request: Request, frontend_for: Callable[[Path], FrontendKeys]) -> bool:
    chosen = frontend_for(path).preprocess
    return request.cpp if chosen is None else chosen


class _Preparer:
    """Preprocesses the files for which --cpp or `frontend_args` asks it."""

    def __init__(
        self, request: Request, frontend_for: Callable[[Path], FrontendKeys], warnings: list[Diagnostic], store: Store
    ) -> None:
        self._request, self._frontend_for, self._warnings = request, frontend_for, warnings
        self._early_warnings: dict[Path, list[Diagnostic]] = {}
        self.included: dict[Path, Source] = {}
        self._store = store

    def early(self, source: Source) -> Source:
        """Preprocess at once a file whose routines cannot be found otherwise. Its messages wait until it is used."""
        may_hide = self._wanted(source.path) and "#" in source.text
        if may_hide and _HIDES_ROUTINES.search(f"\ncontains\n{source.text}"):  # its start is between routines too
            warnings: list[Diagnostic] = []
            with suppress(Refusal):
                source = self._preprocessed(source, warnings)
                self._early_warnings[source.path] = warnings
        return source

    def prepare(self, source: Source) -> Source:
        if source.path in self._early_warnings:
            self._warnings += [each for each in self._early_warnings[source.path] if each not in self._warnings]
            return source
        return self._preprocessed(source, self._warnings) if self._wanted(source.path) else source

    def _wanted(self, path: Path) -> bool:
        return is_preprocessed(path, self._request, self._frontend_for)

    def _preprocessed(self, source: Source, warnings: list[Diagnostic]) -> Source:
        keys = self._frontend_for(source.path)
        defines = self._request.defines if keys.defines is None else keys.defines
        folders = self._request.includes if keys.includes is None else [Path(each) for each in keys.includes]
        return preprocessed(source, defines, folders, self.included, warnings, self._store)

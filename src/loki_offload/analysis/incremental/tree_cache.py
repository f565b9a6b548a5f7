"""Keeps the syntax trees that are in use or were lately, so that a large model need not fit in memory."""

from __future__ import annotations

from weakref import WeakValueDictionary

from loki_offload.fortran.source import Source
from loki_offload.fortran.structure import parse_file
from loki_offload.fortran.units import File
from loki_offload.stopwatch import Stopwatch

# A small model stays whole. Of a larger one few files are kept, as trees that die young are the cheapest to collect.
SMALL_MODEL_CHARACTERS, _RECENT_FILES = 1_500_000, 48


class TreeCache:
    def __init__(self, stopwatch: Stopwatch) -> None:
        self._stopwatch = stopwatch
        self._alive: WeakValueDictionary[Source, File] = WeakValueDictionary()
        self._recent: dict[Source, File] = {}
        self._characters = 0

    def parsed(self, source: Source) -> File:
        file = self._alive.get(source)
        if file is None:
            with self._stopwatch.phase("parsing", str(source.path)):
                file = self._alive[source] = parse_file(source)
            self._stopwatch.counts["files parsed"] += 1
            self._characters += len(source.text)
        self._recent.pop(source, None)
        self._recent[source] = file
        while self._characters > SMALL_MODEL_CHARACTERS and len(self._recent) > _RECENT_FILES:
            del self._recent[next(iter(self._recent))]
        return file

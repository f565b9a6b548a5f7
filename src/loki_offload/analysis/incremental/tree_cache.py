"""Keeps syntax trees from step to step, but not so many that a large model would not fit in memory."""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from weakref import WeakValueDictionary

from loki_offload.fortran.source import Source
from loki_offload.fortran.structure import parse_file
from loki_offload.fortran.units import File
from loki_offload.stopwatch import Stopwatch

# So much text keeps its trees and analyses. Those that come first stay, as steps go through the files in turn and
# would find none of the most recent. So a larger model pays for the rest alone.
SMALL_MODEL_CHARACTERS, _RECENT_FILES = 2_600_000, 48


class TreeCache:
    def __init__(self, stopwatch: Stopwatch) -> None:
        self._stopwatch = stopwatch
        self._alive: WeakValueDictionary[Source, File] = WeakValueDictionary()
        self._kept: dict[Source, File] = {}
        self._recent: dict[Source, File] = {}
        self._borrowers = Counter[Source]()
        self._characters = 0
        self._seen: set[Path] = set()
        self._seen_characters = 0

    def parsed(self, source: Source) -> File:
        """The tree stays whole at least until it is given back."""
        self._borrowers[source] += 1
        if file := self._kept.get(source):
            return file
        file = self._alive.get(source)
        if file is None:
            with self._stopwatch.phase("parsing", str(source.path)):
                file = self._alive[source] = parse_file(source)
            self._stopwatch.counts["files parsed"] += 1
        self._recent.pop(source, None)
        if source.path not in self._seen:
            self._seen.add(source.path)
            self._seen_characters += len(source.text)
        if self._characters + len(source.text) <= self._room():
            self._kept[source] = file
            self._characters += len(source.text)
        else:
            self._recent[source] = file
            if len(self._recent) > _RECENT_FILES:
                del self._recent[oldest := next(iter(self._recent))]
                self._free_if_unused(oldest)
        return file

    def give_back(self, source: Source) -> None:
        self._borrowers[source] -= 1
        if self._borrowers[source] <= 0:
            del self._borrowers[source]
            self._free_if_unused(source)

    def drop(self, source: Source, release: bool = False) -> None:
        """Make room, as an edited text has taken the place of this one. With `release`, nothing holds its nodes."""
        self._recent.pop(source, None)
        if self._kept.pop(source, None):
            self._characters -= len(source.text)
        if release:
            self._borrowers.pop(source, None)
        self._free_if_unused(source)

    def _room(self) -> float:
        """Where only a small share of the files would fit, the memory is better left to their texts and records."""
        return SMALL_MODEL_CHARACTERS * min(1, 4 * SMALL_MODEL_CHARACTERS / (self._seen_characters or 1))

    def _free_if_unused(self, source: Source) -> None:
        is_used = source in self._borrowers or source in self._kept or source in self._recent
        if not is_used and (file := self._alive.pop(source, None)):
            file.release()

"""What a run carries besides its request. None of it can change the result."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from loki_offload.hashing import file_fingerprint
from loki_offload.scheduler.discovery import Discovery, discover
from loki_offload.scheduler.request import Request
from loki_offload.stopwatch import Stopwatch

if TYPE_CHECKING:
    from loki_offload.analysis.store import Store
    from loki_offload.scheduler.jobserver import Slots


@dataclass
class Session:
    """`fingerprints` are taken before a file is used, so that an edit during the run is seen by the next."""

    stopwatch: Stopwatch = field(default_factory=Stopwatch)
    note: Callable[[str], None] = lambda message: None
    slots: Slots | None = None  # for more than one process
    store: Store | None = None
    fingerprints: dict[str, str] | None = None  # None if there is no cache
    discovery: Discovery | None = None

    def discover(self, request: Request) -> Discovery:
        if self.discovery is None:
            with self.stopwatch.phase("finding files"):
                self.discovery = discover(request)
        return self.discovery

    def about_to_use(self, paths: Iterable[str | Path]) -> None:
        if self.fingerprints is not None:
            with self.stopwatch.phase("cache"):
                new = (name for name in map(str, paths) if name not in self.fingerprints)
                self.fingerprints.update({name: file_fingerprint(name) for name in new})

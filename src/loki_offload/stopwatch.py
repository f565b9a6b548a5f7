"""Where the time of one run goes, and how far it has come."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from time import perf_counter


class Stopwatch:
    """Seconds by phase, pass and file. Time in an inner phase, or on an inner file, does not count for the outer."""

    def __init__(self) -> None:
        self.started = self._since = perf_counter()
        self.phases: dict[str, float] = defaultdict(float)
        self.passes: dict[str, float] = defaultdict(float)
        self.files: dict[str, float] = defaultdict(float)
        self.counts: dict[str, int] = defaultdict(int)
        self.transformed: set[str] = set()  # the files on which a pass had work to do anew
        self.position = ("starting", 0, 0)  # the task at hand, with the parts of it done and known of
        self._open = [("other", "")]

    @contextmanager
    def phase(self, name: str, file: str = "") -> Iterator[None]:
        self._charge()
        self._open.append((name, file))
        try:
            yield
        finally:
            self._charge()
            self._open.pop()

    @contextmanager
    def step(self, name: str) -> Iterator[None]:
        """Time a pass, with all the analysis that it asks for."""
        start = perf_counter()
        with self.phase("passes"):
            yield
        self.passes[name] += perf_counter() - start

    def add(self, files: Mapping[str, float], counts: Mapping[str, int]) -> None:
        """Take in the tallies of a worker."""
        for file, seconds in files.items():
            self.files[file] += seconds
        for name, count in counts.items():
            self.counts[name] += count

    def _charge(self) -> None:
        (phase, file), now = self._open[-1], perf_counter()
        self.phases[phase] += now - self._since
        if file:
            self.files[file] += now - self._since
        self._since = now

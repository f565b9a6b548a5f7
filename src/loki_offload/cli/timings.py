"""Showing where the time of a run went, and how far it has come."""

from __future__ import annotations

import os
import signal
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from time import perf_counter

from loki_offload.stopwatch import Stopwatch

_SLOWEST_FILES = 10
_QUIET_SECONDS, _REFRESH_SECONDS, _BAR_WIDTH = 1.0, 0.2, 24


def timings_text(stopwatch: Stopwatch) -> str:
    total = perf_counter() - stopwatch.started
    phases = {name: seconds for name, seconds in stopwatch.phases.items() if name != "other"}
    phases = {**_slowest(phases), "other": total - sum(phases.values())}
    tables = {
        "by phase": phases,
        "by pass, with the analysis that it asked for": stopwatch.passes,
        "slowest files": dict(list(_slowest(stopwatch.files).items())[:_SLOWEST_FILES]),
    }
    counts = {"files parsed": 0, "files analysed": 0, "files transformed": len(stopwatch.transformed)}
    counts |= stopwatch.counts
    lines = [f"timings: {total:.3f} s in all; " + ", ".join(f"{name}: {count}" for name, count in counts.items())]
    for title, table in tables.items():
        lines += [title] if table else []
        lines += [f"{seconds:9.3f} s {seconds / total:5.0%}  {name}" for name, seconds in table.items()]
    return "\n".join(lines)


@contextmanager
def progress_bar(stopwatch: Stopwatch, wanted: bool) -> Iterator[None]:
    """Draw a bar once a run has lasted a second, and wipe it at the end. Only a terminal gets one."""
    if not (wanted and sys.stderr.isatty()) or os.environ.get("TERM") == "dumb":
        yield
        return
    finished = threading.Event()
    painter = threading.Thread(target=_paint, args=(stopwatch, finished), daemon=True)
    painter.start()
    try:
        yield
    finally:
        finished.set()
        painter.join()


def _paint(stopwatch: Stopwatch, finished: threading.Event) -> None:
    # Signals must reach the main thread alone, which puts them off while it handles tokens.
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    # It writes to the descriptor, as a lock of sys.stderr could be held while a worker is forked.
    if finished.wait(_QUIET_SECONDS):
        return
    terminal = sys.stderr.fileno()
    while not finished.is_set():
        task, done, total = stopwatch.position
        bar = "#" * (_BAR_WIDTH * done // max(total, 1))
        line = f"[{bar:{_BAR_WIDTH}}] {perf_counter() - stopwatch.started:.0f} s {done}/{total} {task}"
        os.write(terminal, f"\x1b[K{line[: (os.get_terminal_size(terminal).columns or 80) - 1]}\r".encode())
        finished.wait(_REFRESH_SECONDS)
    os.write(terminal, b"\x1b[K")


def _slowest(table: Mapping[str, float]) -> dict[str, float]:
    return dict(sorted(table.items(), key=lambda entry: -entry[1]))

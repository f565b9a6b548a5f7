"""Slots for worker processes: as many as were asked for, and under make or Ninja only those that it hands out."""

from __future__ import annotations

import os
import re
import signal
import stat
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_AUTHORITY = re.compile(r"(?:^|\s)--jobserver-(?:auth|fds)=((?:\\.|\S)*)")
ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


class Slots:
    """One slot is this process's own. Each other takes a token, if there is a jobserver.

    Make it before any file is opened: make names its descriptors even where it has closed them.
    """

    def __init__(self, wanted: int, makeflags: str = "") -> None:
        self.limit = wanted or _cores()
        self.obstacle = ""  # why there can be no second process
        self.reader: int | None = None
        self._writer = -1
        self._tokens: list[bytes] = []
        options = makeflags.partition(" -- ")[0]
        if authorities := _AUTHORITY.findall(options):
            self._connect(re.sub(r"\\(.)", r"\1", authorities[-1]))
        elif "-j1" in options.split():
            self.obstacle = "make was given -j1"
        if self.limit == 1:
            self.obstacle = "there is only one core"
        if threading.current_thread() is not threading.main_thread():
            self.obstacle = "only the main thread can look after workers"

    def take(self) -> bool:
        """Get one more slot, if that needs no waiting."""
        if self.reader is None:
            return True
        with signals_held():
            try:
                token = os.read(self.reader, 1)
            except BlockingIOError:
                return False
            self._tokens += [token] if token else []
        return bool(token)

    def give_back(self, keep: int = 0) -> None:
        """Return the tokens, each as the byte that it came as."""
        with signals_held():
            while len(self._tokens) > keep:
                os.write(self._writer, self._tokens.pop())

    def close(self) -> None:
        self.give_back()
        if self.reader is not None:
            os.close(self.reader)
            self.reader = None

    def _connect(self, authority: str) -> None:
        try:
            if authority.startswith("fifo:"):
                path = authority.removeprefix("fifo:")
                pipes = [os.stat(path)]  # noqa: PTH116
            else:
                reader, self._writer = map(int, authority.split(","))
                # Opened anew, it can be read without waiting while make's own descriptor stays blocking.
                path, pipes = f"/proc/self/fd/{reader}", [os.fstat(reader), os.fstat(self._writer)]
            if not all(stat.S_ISFIFO(each.st_mode) and each.st_ino == pipes[0].st_ino for each in pipes):
                raise ValueError(authority)
            self.reader = self._writer = os.open(path, os.O_RDWR | os.O_NONBLOCK)
        except (OSError, ValueError, OverflowError):
            way_out = "" if authority.startswith("fifo:") else "; mark the recipe with `+`"
            self.obstacle = f"the jobserver `{authority}` in MAKEFLAGS cannot be reached{way_out}"


def is_dry_run(makeflags: str) -> bool:
    """Whether this is `make -n`, which runs the recipes that are marked `+` all the same."""
    return re.match(r"[A-Za-z]*n[A-Za-z]*(\s|$)", makeflags) is not None


@contextmanager
def signals_held() -> Iterator[None]:
    """Put off the signals that end a run, so that no token or process is lost between two statements."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, ENDING_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

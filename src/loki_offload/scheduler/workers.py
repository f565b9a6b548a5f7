"""One fan-out: forked workers draw numbered tasks from a pipe, and each sends its results down a pipe of its own."""

from __future__ import annotations

import os
import selectors
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn

from loki_offload.diagnostics import Diagnostic, Refusal
from loki_offload.scheduler.jobserver import ENDING_SIGNALS, Slots, signals_held

MOST_TASKS = 256  # a task's number is one byte
_END = b"\0"
_LONGEST_WAIT = 0.2  # seconds; Python handles a signal that comes just before a wait only after it


def fan_out(tasks: int, work: Callable[[int], bytes], take: Callable[[bytes], None], slots: Slots) -> int:
    """Call `work` on each number in a worker, and `take` here on each result, which must hold no NUL.

    This process only waits, so the first worker runs in its slot. Returns how many workers there were.
    """
    pool = _Pool(tasks, work, slots)
    with signals_as_exits():
        try:
            while pool.grow():
                for result in pool.results():
                    take(result)
        finally:
            pool.close()
    return pool.started


class _Pool:
    def __init__(self, tasks: int, work: Callable[[int], bytes], slots: Slots) -> None:
        self._work, self._slots, self._most = work, slots, min(slots.limit, tasks)
        self._tasks, writer = os.pipe()
        os.write(writer, bytes(range(tasks)))
        os.close(writer)
        self.started = 0
        self._running: dict[int, tuple[int, bytearray]] = {}  # by pipe, the process and what it has sent

    def grow(self) -> bool:
        """Start workers in the slots that are free. Tells whether any is running."""
        while self.started < self._most and (not self.started or self._slots.take()):
            try:
                self._start()
            except OSError:  # the system allows no more; the others, or the caller, do the work
                self._stop_growing()
        return bool(self._running)

    def results(self) -> Iterator[bytes]:
        """Wait until a worker has something to tell, or a slot comes free, but not for long."""
        with selectors.DefaultSelector() as selector:
            wanted = [self._slots.reader] if self._slots.reader is not None and self.started < self._most else []
            for pipe in (*self._running, *wanted):
                selector.register(pipe, selectors.EVENT_READ)
            ready = [key.fd for key, _ in selector.select(_LONGEST_WAIT) if key.fd in self._running]
        for pipe in ready:
            data, received = os.read(pipe, 1 << 20), self._running[pipe][1]
            received += data
            if _END in data:
                *whole, received[:] = received.split(_END)
                yield from map(bytes, whole)
            elif not data:
                self._finish(pipe)

    def close(self) -> None:
        with signals_held():
            for pipe, (process, _) in self._running.items():
                os.kill(process, signal.SIGKILL)
                os.waitpid(process, 0)
                os.close(pipe)
            os.close(self._tasks)
            self._slots.give_back()

    def _start(self) -> None:
        with signals_held():
            reader, writer = os.pipe()
            try:
                process = os.fork()
                if not process:
                    self._serve(writer, [reader, *self._running])
            except OSError:
                os.close(reader)
                raise
            finally:
                os.close(writer)
            self._running[reader] = process, bytearray()
            self.started += 1

    def _serve(self, writer: int, readers: list[int]) -> NoReturn:
        """With no reader left here, a worker whose parent has gone fails at its next result."""
        status = 1
        try:
            for reader in readers:
                os.close(reader)
            end_on_signals()
            signal.pthread_sigmask(signal.SIG_UNBLOCK, ENDING_SIGNALS)
            with os.fdopen(writer, "wb") as pipe:
                while task := os.read(self._tasks, 1):
                    pipe.write(self._work(task[0]) + _END)
                    pipe.flush()
            status = 0
        finally:
            os._exit(status)

    def _finish(self, pipe: int) -> None:
        with signals_held():
            status = os.waitstatus_to_exitcode(os.waitpid(self._running.pop(pipe)[0], 0)[1])
            os.close(pipe)
        if status:
            raise death_of(status)
        self._stop_growing()  # a worker ends only when no task is left

    def _stop_growing(self) -> None:
        self._most = self.started
        self._slots.give_back(keep=max(len(self._running) - 1, 0))


def death_of(status: int) -> Refusal:
    cause = f"was ended by signal {-status} ({signal.strsignal(-status)})" if status < 0 else "failed"
    way_out = "run again without -j; if memory ran out, use a smaller -j"
    return Refusal(Diagnostic("worker-died", f"a worker process {cause}", None, way_out))


def end_on_signals() -> None:
    """For a worker, which has nothing to give back."""
    for number in ENDING_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)


@contextmanager
def signals_as_exits() -> Iterator[None]:
    """Let the signals that would end this process at once unwind it, so that it can give back what it holds."""

    def leave(number: int, frame: object) -> None:
        raise SystemExit(128 + number)

    taken = [number for number in ENDING_SIGNALS if signal.getsignal(number) == signal.SIG_DFL]
    for number in taken:
        signal.signal(number, leave)
    try:
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)

"""Shares the tasks of passes out among forked copies of this process.

All of them go through the same steps. Each first does the jobs on its own files, whose analyses it keeps from step to
step, and they then exchange what they have put in the store. A record is only ever used while its questions get the
same answers, so the result cannot depend on who made it, or on whether anyone did.
"""

from __future__ import annotations

import json
import os
import signal
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection, Pipe
from pathlib import Path

from loki_offload.analysis.incremental.crew import Crew, Job
from loki_offload.analysis.store import Store, joined_entries, split_entries
from loki_offload.scheduler.jobserver import Slots, signals_held
from loki_offload.scheduler.workers import death_of, end_on_signals, signals_as_exits
from loki_offload.stopwatch import Stopwatch

_LEAST_JOBS_A_PROCESS = 4


class ForkedCrew(Crew):
    def __init__(self, slots: Slots, store: Store, stopwatch: Stopwatch) -> None:
        self._slots, self._store, self._stopwatch = slots, store, stopwatch
        self._is_allowed = False
        self._rank, self._size = 0, 1
        self._links: dict[int, Connection] = {}  # by process: to each worker, or in a worker to the first process
        self._owners: dict[Path, int] = {}
        self._undo = ExitStack()

    def allow(self, is_allowed: bool) -> None:
        self._is_allowed = is_allowed
        if not is_allowed:
            self._disband()

    def share(self, jobs: Sequence[Job]) -> None:
        if self._is_allowed and self._size == 1:
            self._start(min(self._slots.limit, len(jobs) // _LEAST_JOBS_A_PROCESS))
        if self._size == 1 or not jobs:
            return
        for job in jobs:
            if self._owners.setdefault(job.path, len(self._owners) % self._size) == self._rank:
                with suppress(Exception):  # it is met again, and reported, when the job's turn comes
                    job.run()
        with self._stopwatch.phase("workers"):
            self._report() if self._rank else self._gather()

    def _start(self, wanted: int) -> None:
        size = 1
        while size < wanted and self._slots.take():
            size += 1
        if size == 1:
            return
        self._size, self._owners = size, {}
        self._undo.enter_context(signals_as_exits())
        self._store.take_news()
        for rank in range(1, size):
            with signals_held(), suppress(OSError):  # jobs that nobody does are done in their turn
                self._fork(rank)
            if self._rank:
                return
        counts = self._stopwatch.counts
        counts["processes for passes"] = max(counts["processes for passes"], len(self._links) + 1)

    def _fork(self, rank: int) -> None:
        near, far = Pipe()
        if process := os.fork():
            far.close()
            self._links[process] = near
            return
        self._rank = rank
        for link in (near, *self._links.values()):
            link.close()
        self._links = {0: far}
        self._tallies()
        end_on_signals()

    def _report(self) -> None:
        link = self._links[0]
        try:
            link.send_bytes(json.dumps(self._tallies()).encode())
            link.send_bytes(joined_entries(self._store.take_news()))
            self._store.absorb(split_entries(link.recv_bytes()), ())
        except (EOFError, OSError):
            self._disband()

    def _tallies(self) -> Sequence[object]:
        """What has been used and counted since the last time."""
        stopwatch = self._stopwatch
        tallies = [self._store.take_used(), list(stopwatch.transformed), dict(stopwatch.files), dict(stopwatch.counts)]
        for tally in (stopwatch.transformed, stopwatch.files, stopwatch.counts):
            tally.clear()
        return tallies

    def _gather(self) -> None:
        news = self._store.take_news()
        for process, link in list(self._links.items()):
            try:
                used, transformed, *tallies = json.loads(link.recv_bytes())
                entries = split_entries(link.recv_bytes())
            except (EOFError, OSError):
                self._lose(process)
                continue
            news |= entries
            self._store.absorb(entries, used)
            self._stopwatch.add(*tallies)
            self._stopwatch.transformed.update(transformed)
        message = joined_entries(news)
        for link in self._links.values():
            with suppress(OSError):  # the next exchange finds it gone
                link.send_bytes(message)

    def _lose(self, process: int) -> None:
        with signals_held():
            self._links.pop(process).close()
            status = os.waitstatus_to_exitcode(os.waitpid(process, 0)[1])
        if status:
            raise death_of(status)

    def _disband(self) -> None:
        if self._rank:
            os._exit(0)
        with signals_held():
            for process, link in self._links.items():
                os.kill(process, signal.SIGKILL)
                os.waitpid(process, 0)
                link.close()
            self._links, self._size = {}, 1
            self._slots.give_back()
        self._undo.close()

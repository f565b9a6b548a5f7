"""The loop over chunks that goes around a block loop."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from loki_offload.fortran import Assignment, Edit, builder, cased, replace, under
from loki_offload.transformations.offload import Mapping, Plan, Region, Update
from loki_offload.transformations.offload.emitter import wait_lines
from loki_offload.transformations.offload.entries import Clause
from loki_offload.transformations.scaling.block_loop import BlockLoop
from loki_offload.transformations.scaling.buffers import Buffer
from loki_offload.transformations.scaling.runtime import STREAM, Additions
from loki_offload.transformations.syntax import indented


class Around(NamedTuple):
    """Lines before the block loop, and lines after it."""

    before: Sequence[str] = ()
    after: Sequence[str] = ()

    def holding(self, inner: Around) -> Around:
        return Around([*self.before, *inner.before], [*inner.after, *self.after])


class Chunks:
    def __init__(self, loop: BlockLoop, buffers: list[Buffer], plan: Plan, additions: Additions) -> None:
        self._loop, self._buffers, self._plan, self._additions = loop, buffers, plan, additions
        self.kind = additions.imported(STREAM, "loki_i8")
        self.stream = additions.variable("loki_stream", f"type({additions.imported(STREAM, 'loki_stream_type')})")
        self._chunk, self._first, self._last, self._origin, self.low, self.high = (
            self.wide(name) for name in ("chunk", "first", "last", "origin", "low", "high")
        )
        self.queue = additions.variable("loki_chunk_queue", "integer")
        step = loop.loop.step
        self.step = "" if step is None else step.code if re.fullmatch(r"\d+", step.key) else self.wide("step")
        self._variable = loop.loop.control[0].code
        self.slot = (
            f"({self._variable}-{self._origin})/{self.step}" if self.step else f"{self._variable}-{self._origin}"
        )

    def wide(self, name: str) -> str:
        return self._additions.variable(f"loki_{name}", f"integer(kind={self.kind})")

    def call(self, procedure: str, *arguments: str) -> str:
        return f"call {self._additions.imported(STREAM, procedure)}({', '.join([self.stream, *arguments])})"

    def narrow_loop(self) -> Iterator[Edit]:
        for bound, name in zip(self._loop.loop.control[1:], (self._first, self._last, self.step), strict=False):
            yield replace(bound, cased(bound.statement, name))

    def opening(self, place: str) -> list[str]:
        """Starts the stream, and checks that no two iterations write the same block."""
        loop = self._loop.loop
        lines = [f"{self._first} = {loop.lower.code}", f"{self._last} = {loop.upper.code}"]
        step = f"{self.step or 1}_{self.kind}"
        if loop.step and not self.step.isdigit():
            step = self.step
            lines.append(f"{step} = {loop.step.code}")
        lines.append(self.call("loki_open_stream", self._first, self._last, step, f"'{place}'"))
        for buffer in {each.cut.index.key: each for each in self._buffers if each.cut.to_host}.values():
            if buffer.cut.index.key != loop.variable:
                check = self.call("loki_check_block", f"int({buffer.cut.index.code}, {self.kind})")
                lines += under(buffer.compiled, self._over_iterations([buffer], [check]))
        if self._loop.is_read_after(loop.control[0]):
            lines.append(f"{self._variable} = {self._first}")  # as a loop leaves it that has no iteration, and no chunk
        return lines

    def queued(self) -> Around:
        """A chunk is fetched only when its lane is needed again, so that later ones are under way by then."""
        unload = [self._is_due(), *indented([self._use_due(), *self._unload()]), "end if"]
        before = [self._turns(), f"  if ({self._chunk} <= {self.stream}%chunks) then", *indented(self._load(), 2)]
        return Around(before, ["  end if", *indented(unload), "end do"])

    def in_order(self) -> Around:
        """The block loop runs to its end before the next chunk's does, while later chunks are uploaded."""
        load = [f"if ({self._chunk} <= {self.stream}%chunks) then", *indented(self._load()), "end if"]
        start = [self._use_due(), *wait_lines(self.queue)]
        before = [self._turns(), *indented([*load, self._is_due(), *indented(start)])]
        return Around(before, [*indented(self._unload(), 2), "  end if", "end do"])

    def threaded(self) -> Around:
        """OpenMP has no queues, so a host thread drives each lane.

        Each has buffers of its own: flang's updates overwrite an array's descriptor for a moment, on either side.
        """
        lane, lanes = self._additions.variable("loki_lane", "integer"), f"{self.stream}%lanes"
        own = [self._chunk, self._first, self._last, self._origin, self.low, self.high, self.queue, self._variable]
        own += [*(step.target.code for step in _steps(self._buffers)), *(each.name for each in self._buffers)]
        own += dict.fromkeys(name for each in self._buffers if each.number for name in (each.memory, each.places))
        turns = [f"do {self._chunk} = {lane}, {self.stream}%chunks, {lanes}", *indented(self._load())]
        # ifx mixes up the structured data regions of several threads.
        work = self.allocated(f"{self.low}:{self.high}").holding(self.created(structured=False))
        work = work.holding(Around(turns, [*indented(self._unload()), "end do"]))
        before = [
            f"!$omp parallel do num_threads(max({lanes}, 1)) schedule(static, 1) private({', '.join(own)})",
            f"do {lane} = 1, {lanes}",
            *indented([self.call("loki_use_lane", lane, self.low, self.high), *work.before]),
        ]
        return Around(before, [*indented(work.after), "end do", "!$omp end parallel do"])

    def allocated(self, slots: str) -> Around:
        by_build: dict[str, list[str]] = {}
        for buffer in self._buffers:
            by_build.setdefault(buffer.compiled, []).append(buffer.memory)
        frees = [line for test, names in by_build.items() for line in under(test, [builder.deallocate(*names)])]
        return Around([line for each in self._buffers for line in each.allocate(slots, self.stream)], frees)

    def created(self, structured: bool = True) -> Around:
        mappings = tuple(buffer.mapping("create") for buffer in self._buffers)
        return (
            Around(*self._plan.add_region(Region(mappings, "Room for the chunks that are under way", structured)))
            if mappings
            else Around()
        )

    def created_in_part(self) -> Around:
        """Each device gets the slots of its own lanes."""
        enter = Update(self.sections(self._buffers, "create"), "unstructured-data")
        leave = Update(self.sections(self._buffers, "delete"), "exit unstructured-data")
        return Around(self._plan.add_update(enter), self._plan.add_update(leave))

    def on_each_device(self, work: Around) -> Around:
        device = self._additions.variable("loki_device", "integer")
        start = [
            f"do {device} = 1, {self.stream}%devices",
            "  " + self.call("loki_use_device", device, self.low, self.high),
        ]
        before, after = ([*start, *indented(lines), "end do"] if lines else [] for lines in work)
        return Around(before, [*after, self.call("loki_close_stream")])

    def sections(self, buffers: Iterable[Buffer], clause: Clause) -> tuple[Mapping, ...]:
        return tuple(buffer.mapping(clause, f"{self.low}:{self.high}") for buffer in buffers)

    def _turns(self) -> str:
        return f"do {self._chunk} = 1, {self.stream}%chunks + {self.stream}%lanes - 1"

    def _is_due(self) -> str:
        return f"if ({self._chunk} >= {self.stream}%lanes) then"

    def _use_due(self) -> str:
        return self._use(f"{self._chunk} - {self.stream}%lanes + 1")

    def _use(self, chunk: str) -> str:
        return self.call(
            "loki_use_chunk", chunk, self._first, self._last, self._origin, self.low, self.high, self.queue
        )

    def _load(self) -> list[str]:
        moved = [each for each in self._buffers if each.cut.to_device]
        return [self._use(self._chunk), *self._copies(moved, True), *self._update(moved, "device")]

    def _unload(self) -> list[str]:
        moved = [each for each in self._buffers if each.cut.to_host]
        return [*self._update(moved, "host"), *wait_lines(self.queue), *self._copies(moved, False)]

    def _update(self, buffers: list[Buffer], side: Clause) -> list[str]:
        return self._plan.add_update(Update(self.sections(buffers, side), queue=self.queue))

    def _copies(self, buffers: list[Buffer], to_device: bool) -> list[str]:
        return self._over_iterations(buffers, [line for each in buffers for line in each.copy(self.slot, to_device)])

    def _over_iterations(self, buffers: list[Buffer], lines: list[str]) -> list[str]:
        header = f"do {self._variable} = {', '.join(filter(None, [self._first, self._last, self.step]))}"
        return [header, *indented([*(step.code for step in _steps(buffers)), *lines]), "end do"] if lines else []


def _steps(buffers: list[Buffer]) -> list[Assignment]:
    return sorted({step for buffer in buffers for step in buffer.cut.steps}, key=lambda step: step.start)

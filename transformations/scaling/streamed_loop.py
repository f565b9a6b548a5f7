"""Puts together the edits for one block loop: the plan, the buffers, the resident data and the chunks."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from loki_offload.fortran import Edit, insert_after, insert_before
from loki_offload.passes import Context
from loki_offload.transformations.offload import Plan
from loki_offload.transformations.scaling.amounts import widened
from loki_offload.transformations.scaling.block_loop import BlockLoop
from loki_offload.transformations.scaling.buffers import Buffer
from loki_offload.transformations.scaling.chunks import Around, Chunks
from loki_offload.transformations.scaling.cuts import Cut, Cuts
from loki_offload.transformations.scaling.mappings import Mappings
from loki_offload.transformations.scaling.overlaps import Overlaps
from loki_offload.transformations.scaling.request import Request
from loki_offload.transformations.scaling.residents import Residents
from loki_offload.transformations.scaling.runtime import Additions


class StreamedLoop:
    def __init__(self, loop: BlockLoop, mappings: Mappings, cuts: Cuts, request: Request, additions: Additions) -> None:
        self._loop, self._mappings, self._cuts, self._request = loop, mappings, cuts, request
        self._additions, self._split = additions, request.devices == "all"
        self._residents = Residents(loop, mappings, cuts, self._split)
        self._overlaps = Overlaps(loop, mappings, self._residents, cuts)
        twins = self._overlaps.twins()
        self._buffers = [Buffer(cut, _users_name(cut, mappings.plan), twins, loop, additions) for cut in cuts.of[loop]]
        self._chunks = Chunks(loop, self._buffers, mappings.plan, additions)
        # Chunks may run at once only if the loop is known to be parallel and nothing but their own blocks is written.
        self._parallel = loop.launch is not None and not loop.reduces and not self._residents.written

    def edits(self, context: Context) -> Iterator[Edit]:
        for warning in self._residents.warnings() if self._request.limits_memory else ():
            context.report(warning)
        if self._split:
            self._check_split()
        # The threads' PRIVATE clause could not list buffers that exist only in some builds.
        threaded = self._parallel and context.directive == "openmp" and not any(each.compiled for each in self._buffers)
        around = self._threaded() if threaded else self._on_one_thread()
        yield insert_before(self._loop.first, [*self._plan(), *around.before])
        yield insert_after(self._loop.last, around.after)
        yield from self._chunks.narrow_loop()
        indices = [index for buffer in self._buffers for index in buffer.indices]
        for buffer in self._buffers:
            yield from buffer.redirect(self._chunks.slot, indices)
        yield from self._launch()

    def _threaded(self) -> Around:
        residents, chunks = self._residents, self._chunks
        outer = chunks.on_each_device(residents.on_each_device()) if self._split else residents.on_this_device()
        return outer.holding(chunks.threaded())

    def _on_one_thread(self) -> Around:
        residents, chunks = self._residents, self._chunks
        if self._split:
            mapped = chunks.on_each_device(chunks.created_in_part().holding(residents.on_each_device()))
        else:
            mapped = residents.on_this_device().holding(chunks.created())
        turns = chunks.queued() if self._parallel else chunks.in_order()
        return chunks.allocated(f"{chunks.stream}%slots").holding(mapped).holding(turns)

    def _plan(self) -> list[str]:
        chunks, request, kind = self._chunks, self._request, self._chunks.kind
        place = self._loop.loop.location
        lines = chunks.opening(f"{place.path.name}:{place.line}".replace("'", "''"))
        lines += [line for each in self._buffers for line in each.count(chunks.stream)]
        lines += self._overlaps.tests(self._buffers, chunks, self._additions)
        options = [f"queues={request.queues}"]
        if request.max_device_bytes is not None:
            lines += self._residents.counted(chunks)
            options.append(f"budget={widened(request.max_device_bytes, kind)}")
        options += [f"max_chunk={widened(request.block_size, kind)}"] if request.block_size is not None else []
        options += ["split=.true."] if self._split else []
        options += ["per_thread=.true."] if request.queue else []
        return [*lines, chunks.call("loki_plan_stream", *options)]

    def _launch(self) -> Iterator[Edit]:
        if launch := self._loop.launch:
            dropped = {item.mapping for item in self._mappings.items if item.variable in self._cuts.variables}
            kept = (mapping for mapping in launch.entry.mappings if mapping not in dropped)
            present = self._chunks.sections((buffer for buffer in self._buffers if not buffer.compiled), "present")
            queue = self._chunks.queue if self._parallel else ""
            yield from self._mappings.plan.revise(
                launch, replace(launch.entry, mappings=(*kept, *present), queue=queue)
            )

    def _check_split(self) -> None:
        self._residents.check_split()
        for buffer in (each for each in self._buffers if each.compiled and self._loop.launch):
            message = f"`{buffer.cut.text}` is used only in some builds, which the loop's directive cannot follow"
            raise buffer.cut.references[0].refusal("cannot-split", message, "pass --cpp with your -D and -I flags")


def _users_name(cut: Cut, plan: Plan) -> str:
    """A pointer to a field goes by its view, and a buffer by its work array."""
    names = {transfer.pointer.lower(): transfer.view for transfer in plan.transfers}
    names |= {buffer.name.lower(): f"tmp_{buffer.stands_for}" for buffer in plan.buffers}
    return (names.get(cut.text.lower()) or cut.text).lower()

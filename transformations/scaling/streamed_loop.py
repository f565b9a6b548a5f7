"""Puts together the edits for one block loop: the plan, the buffers, the resident data and the chunks."""

from __future__ import annotations

from collections.abc import Iterator

from loki_offload.analysis import Mode
from loki_offload.directives import neutral, neutral_name
from loki_offload.fortran import Edit, insert_after, insert_before, replace_lines, under
from loki_offload.passes import Context
from loki_offload.transformations.field_api import existence_tests, guarded
from loki_offload.transformations.scaling.amounts import widened
from loki_offload.transformations.scaling.block_loop import BlockLoop
from loki_offload.transformations.scaling.buffers import Buffer
from loki_offload.transformations.scaling.chunks import Chunks, indented
from loki_offload.transformations.scaling.cuts import Cuts
from loki_offload.transformations.scaling.mappings import Mapped, Mappings, rewritten
from loki_offload.transformations.scaling.request import Request
from loki_offload.transformations.scaling.runtime import Additions


class StreamedLoop:
    def __init__(
        self, loop: BlockLoop, mappings: Mappings, cuts: Cuts, request: Request, additions: Additions, context: Context
    ) -> None:
        self._loop, self._mappings, self._cuts, self._request = loop, mappings, cuts, request
        self._additions, self._context = additions, context
        self._buffers = [Buffer(cut, loop, additions) for cut in cuts.of[loop]]
        self._chunks = Chunks(loop, self._buffers, additions)
        self._held = [each for each in mappings.held_at(loop.loop, loop.launch) if each.variable not in cuts.variables]
        self._resident = list({each.node.key: each for each in reversed(self._held) if each.allocates}.values())[::-1]

    def edits(self) -> Iterator[Edit]:
        loop, chunks, buffers = self._loop, self._chunks, self._buffers
        self._warn()
        # Chunks may run at once only if the loop is known to be parallel and nothing but their own blocks is written.
        parallel = loop.launch and not loop.launch_has("reduction") and not any(map(self._is_written, self._held))
        threaded = parallel and self._context.directive == "openmp"
        before, after = chunks.threaded() if threaded else chunks.queued() if parallel else chunks.in_order()
        enter, leave = self._on_every_device() if self._request.devices == "all" else self._on_this_device()
        allocations = [line for each in buffers for line in each.allocate(f"{chunks.stream}%slots")]
        frees = chunks.for_buffers(buffers, lambda group: f"deallocate({', '.join(each.name for each in group)})")
        yield insert_before(loop.first, [*self._plan(), *allocations, *enter, *before])
        yield insert_after(loop.last, [*after, *leave, *frees])
        yield from chunks.narrow_loop()
        # A reference within the index of another goes with that index.
        indices = [
            each.parts[-1].arguments[b.cut.dimension]
            for b in buffers
            for each in b.cut.references
            if each.parts[-1].arguments
        ]
        for edit in (each for buffer in buffers for each in buffer.redirect(chunks.slot)):
            if not any(
                each.start <= edit.start
                and edit.end <= each.end
                and edit.end - edit.start < each.end - each.start
                and edit.start < edit.end
                for each in indices
            ):
                yield edit
        if loop.launch:
            own = [each for each in self._mappings.items if each.directive is loop.launch]
            dropped = {each.node.start for each in own if each.variable in self._cuts.variables}
            present = chunks.sections(each for each in buffers if not each.compiled)
            extra = {"present": present, "async": [chunks.queue] if parallel else []}
            yield replace_lines(loop.launch, [rewritten(loop.launch, dropped, extra)])

    def _plan(self) -> list[str]:
        chunks, request, kind = self._chunks, self._request, self._chunks.kind
        place = self._loop.loop.location
        lines = chunks.opening(f"{place.path.name}:{place.line}".replace("'", "''"))
        pointers = [each for each in self._buffers if "pointer" in each.cut.symbol.attributes]
        may_alias = len({each.cut.text for each in pointers}) > 1 and any(each.cut.written for each in pointers)
        lines += [line for each in self._buffers for line in each.count(chunks.stream, may_alias)]
        options = [f"queues={request.queues}"]
        if request.max_device_bytes is not None:
            options.append(f"budget={widened(request.max_device_bytes, kind)}")
            for item in self._resident:
                count = chunks.call(
                    "loki_count_resident", f"storage_size({item.node.code},{kind})", f"shape({item.node.code},{kind})"
                )
                lines += item.repeated(guarded(_own_tests(item), [count]), self._loop.loop)
        options += [f"max_chunk={widened(request.block_size, kind)}"] if request.block_size is not None else []
        options += ["split=.true."] if request.devices == "all" else []
        options += ["per_thread=.true."] if request.queue else []
        return [*lines, chunks.call("loki_plan_stream", *options)]

    def _on_this_device(self) -> tuple[list[str], list[str]]:
        """What the loop's own directive would move for each chunk is moved once, here."""
        launched = [each for each in self._resident if each.directive is self._loop.launch]
        clauses = {
            each.clause: [other.node.code for other in launched if other.clause == each.clause] for each in launched
        }
        enter = self._chunks.for_buffers(
            self._buffers, lambda group: neutral("structured-data", {"create": [each.name for each in group]})
        )
        leave = [
            line
            for compiled in reversed({each.compiled: 0 for each in self._buffers})
            for line in under(compiled, [neutral("end structured-data")])
        ]
        if launched:
            return [neutral("structured-data", clauses), *enter], [*leave, neutral("end structured-data")]
        return enter, leave

    def _on_every_device(self) -> tuple[list[str], list[str]]:
        chunks, loop = self._chunks, self._loop.loop
        self._check_split()
        enter = chunks.for_buffers(
            self._buffers, lambda group: neutral("unstructured-data", {"create": chunks.sections(group)})
        )
        leave = chunks.for_buffers(
            self._buffers, lambda group: neutral("exit unstructured-data", {"delete": chunks.sections(group)})
        )
        for item in filter(self._is_used, self._resident):
            enter += item.repeated([neutral("unstructured-data", {"in": [item.node.code]})], loop)
            leave[:0] = item.repeated([neutral("exit unstructured-data", {"delete": [item.node.code]})], loop)
        for item in self._mappings.items:
            # Module data that is declared for the device has a copy on each.
            declared = item.variable and not any(each.allocates for each in self._mappings.of(item.variable))
            if (
                declared
                and item.clause == "device"
                and neutral_name(item.directive) == "update"
                and item.directive.start < loop.start
            ):
                enter += item.repeated([neutral("update", {"device": [item.node.code]})], loop)
        device = self._additions.variable("loki_device", "integer")
        start = [
            f"do {device} = 1, {chunks.stream}%devices",
            "  " + chunks.call("loki_use_device", device, chunks.low, chunks.high),
        ]
        return [*start, *indented(enter), "end do"], [
            *start,
            *indented(leave),
            "end do",
            chunks.call("loki_close_stream"),
        ]

    def _check_split(self) -> None:
        loop = self._loop
        if loop.launch and loop.launch_has("reduction"):
            message = "each device would have its own part of this reduction"
            raise loop.launch.refusal(
                "cannot-split", message, "store a value for each block, and reduce after the loop"
            )
        for buffer in (each for each in self._buffers if each.compiled and loop.launch):
            message = f"`{buffer.cut.text}` is used only in some builds, which the loop's directive cannot follow"
            raise buffer.cut.references[0].refusal("cannot-split", message, "pass --cpp with your -D and -I flags")
        resident = {each.variable for each in self._resident}
        for item in filter(self._is_used, self._held):
            if item.variable not in resident:
                message = f"`{item.node.code}` is promised to be present, but that holds for one device at most"
                raise item.node.refusal("cannot-split", message, "turn off `present_on_device`")
            if self._is_written(item) and item.variable and (access := self._cuts.written_on_device(item.variable)):
                reason = self._cuts.uncut.get(item.variable)
                notes = [f"it cannot be cut, as {reason.why}: {reason.place.location}"] if reason else []
                message = f"`{item.variable}` is written here, and each device would have its own copy"
                raise access.statement.refusal(
                    "cannot-split", message, "give it a subscript that picks the block", *notes
                )

    def _is_used(self, item: Mapped) -> bool:
        return item.variable is None or any(each.variable.overlaps(item.variable) for each in self._loop.accesses)

    def _is_written(self, item: Mapped) -> bool:
        """Whether device code writes the item's own bytes, rather than a member that is cut."""
        accesses = self._cuts.device_accesses if self._request.devices == "all" else self._loop.accesses
        return self._is_used(item) and any(
            each.mode & Mode.WRITE
            and each.variable not in self._cuts.variables
            and (item.variable is None or each.variable.overlaps(item.variable))
            for each in accesses
        )

    def _warn(self) -> None:
        if not self._request.limits_memory:
            return
        for item in self._resident:
            reason = self._cuts.uncut.get(item.variable) if item.variable else None
            if reason and not reason.expected:
                message = (
                    f"`{item.variable}` stays on the device as a whole, and counts against the budget: {reason.why}"
                )
                way_out = "if it is large, use it only as a section whose one scalar subscript picks the block"
                self._context.report(reason.place.warning("resident-array", message, way_out))
        if not self._buffers:
            message = "this loop has no array that is moved in chunks"
            way_out = "data that `present_on_device` promises is not moved at all; otherwise see the other warnings"
            self._context.report(self._loop.loop.header.warning("resident-array", message, way_out))


def _own_tests(item: Mapped) -> list[str]:
    """The directive's place sees to it that the item's parents exist."""
    if item.designator is None:
        return []
    length = len(item.designator.steps)
    return existence_tests(item.designator, length)[len(existence_tests(item.designator, length - 1)) :]

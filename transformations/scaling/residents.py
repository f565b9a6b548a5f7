"""The data that is on the device as a whole while a block loop runs in chunks."""

from __future__ import annotations

from collections.abc import Iterator

from loki_offload.analysis import Mode
from loki_offload.diagnostics import Diagnostic
from loki_offload.directives import neutral, neutral_name
from loki_offload.transformations.field_api import existence_tests, guarded
from loki_offload.transformations.scaling.block_loop import BlockLoop
from loki_offload.transformations.scaling.chunks import Around, Chunks
from loki_offload.transformations.scaling.cuts import Cuts
from loki_offload.transformations.scaling.mappings import Mapped, Mappings


class Residents:
    def __init__(self, loop: BlockLoop, mappings: Mappings, cuts: Cuts, split: bool) -> None:
        self._loop, self._mappings, self._cuts, self._split = loop, mappings, cuts, split
        self._held = [each for each in mappings.held_at(loop.loop, loop.launch) if each.variable not in cuts.variables]
        first: dict[str, Mapped] = {}
        for item in (each for each in self._held if each.allocates):
            first.setdefault(item.node.key, item)
        self._resident = list(first.values())

    @property
    def written(self) -> bool:
        return any(map(self._is_written, self._held))

    def counted(self, chunks: Chunks) -> Iterator[str]:
        for item in self._resident:
            sizes = (f"{inquiry}({item.node.code},{chunks.kind})" for inquiry in ("storage_size", "shape"))
            count = chunks.call("loki_count_resident", *sizes)
            yield from item.repeated(guarded(_own_tests(item), [count]), self._loop.loop)

    def on_this_device(self) -> Around:
        """What the loop's own directive would move for each chunk is moved once."""
        clauses: dict[str, list[str]] = {}
        for item in (each for each in self._resident if each.directive is self._loop.launch):
            clauses.setdefault(item.clause, []).append(item.node.code)
        return Around([neutral("structured-data", clauses)], [neutral("end structured-data")]) if clauses else Around()

    def on_each_device(self) -> Around:
        loop = self._loop.loop
        enter: list[str] = []
        leave: list[str] = []
        for item in filter(self._is_used, self._resident):
            enter += item.repeated([neutral("unstructured-data", {"in": [item.node.code]})], loop)
            leave[:0] = item.repeated([neutral("exit unstructured-data", {"delete": [item.node.code]})], loop)
        # Module data that is declared for the device has a copy on each, which needs the same updates.
        for item in self._mappings.items:
            updated = item.clause == "device" and neutral_name(item.directive) == "update"
            mapped = item.variable and any(each.allocates for each in self._mappings.of(item.variable))
            if updated and not mapped and item.directive.start < loop.start:
                enter += item.repeated([neutral("update", {"device": [item.node.code]})], loop)
        return Around(enter, leave)

    def check_split(self) -> None:
        loop = self._loop
        if loop.launch and loop.launch_has("reduction"):
            message = "each device would have its own part of this reduction"
            raise loop.launch.refusal(
                "cannot-split", message, "store a value for each block, and reduce after the loop"
            )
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
        accesses = self._cuts.device_accesses if self._split else self._loop.accesses
        return self._is_used(item) and any(
            each.mode & Mode.WRITE
            and each.variable not in self._cuts.variables
            and (item.variable is None or each.variable.overlaps(item.variable))
            for each in accesses
        )

    def warnings(self) -> Iterator[Diagnostic]:
        for item in self._resident:
            reason = self._cuts.uncut.get(item.variable) if item.variable else None
            if reason and not reason.expected:
                message = (
                    f"`{item.variable}` stays on the device as a whole, and counts against the budget: {reason.why}"
                )
                way_out = "if it is large, use it only as a section whose one scalar subscript picks the block"
                yield reason.place.warning("resident-array", message, way_out)
        if not self._cuts.of[self._loop]:
            message = "this loop has no array that is moved in chunks"
            way_out = "data that `present_on_device` promises is not moved at all; otherwise see the other warnings"
            yield self._loop.loop.header.warning("resident-array", message, way_out)


def _own_tests(item: Mapped) -> list[str]:
    """The directive's place sees to it that the item's parents exist."""
    if item.designator is None:
        return []
    length = len(item.designator.steps)
    return existence_tests(item.designator, length)[len(existence_tests(item.designator, length - 1)) :]

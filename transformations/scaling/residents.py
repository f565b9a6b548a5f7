"""The data that is on the device as a whole while a block loop runs in chunks."""

from __future__ import annotations

from collections.abc import Iterator

from loki_offload.analysis import Mode, intrinsic_name
from loki_offload.diagnostics import Diagnostic
from loki_offload.transformations.field_api import guarded
from loki_offload.transformations.offload import Mapping, Region, Update
from loki_offload.transformations.offload.entries import Clause, UpdateKind
from loki_offload.transformations.scaling.block_loop import BlockLoop
from loki_offload.transformations.scaling.chunks import Around, Chunks
from loki_offload.transformations.scaling.cuts import Cuts
from loki_offload.transformations.scaling.mappings import Mapped, Mappings
from loki_offload.transformations.syntax import STATUS_TESTS


class Residents:
    def __init__(self, loop: BlockLoop, mappings: Mappings, cuts: Cuts, split: bool) -> None:
        self._loop, self._mappings, self._cuts, self._split = loop, mappings, cuts, split
        self._held = [each for each in mappings.held_at(loop.loop, loop.launch) if each.variable not in cuts.variables]
        first: dict[str, Mapped] = {}
        for item in (each for each in self._held if each.allocates):
            first.setdefault(item.key, item)
        self.items = list(first.values())

    @property
    def written(self) -> bool:
        return any(map(self._is_written, self._held))

    def counted(self, chunks: Chunks) -> Iterator[str]:
        shape = intrinsic_name("shape", self._loop.driver, self._loop.project.scopes)
        for item in self.items:
            sizes = (f"{inquiry}({item.text},{chunks.kind})" for inquiry in ("storage_size", shape))
            yield from self.with_item(item, [chunks.call("loki_count_resident", *sizes)])

    def with_item(self, item: Mapped, lines: list[str]) -> list[str]:
        """Lines for just before the loop, which run wherever an item is mapped and exists."""
        return self._repeated(item, guarded(_own_tests(item), lines))

    def _repeated(self, item: Mapped, lines: list[str]) -> list[str]:
        loop, name = self._loop.loop, item.mapping.path[0] if item.mapping.path else ""
        here, there = (self._loop.project.lookup(name, place) for place in (loop.header, item.place))
        if here is not there and not (item.variable and self._loop.only_renames(item.variable.root)):
            message = f"`{name}` is on the device, but at the block loop that name stands for something else"
            raise loop.header.refusal("cannot-stream", message, "choose another name in the ASSOCIATE or BLOCK")
        return item.repeated(lines, loop)

    def on_this_device(self) -> Around:
        """What the loop's own directive would move for each chunk is moved once."""
        launch = self._loop.launch
        own = tuple(item.mapping for item in self.items if launch and item.place is launch.opening)
        return Around(*self._mappings.plan.add_region(Region(own))) if own else Around()

    def on_each_device(self) -> Around:
        enter: list[str] = []
        leave: list[str] = []
        for item in filter(self._is_used, self.items):
            enter += self._again(item, "unstructured-data", "in")
            leave[:0] = self._again(item, "exit unstructured-data", "delete")
        # Module data that is declared for the device has a copy on each, which needs the same updates.
        for item in self._mappings.items:
            mapped = item.variable and any(each.allocates for each in self._mappings.of(item.variable))
            if item.mapping.clause == "device" and not mapped and item.place.start < self._loop.loop.start:
                enter += self._again(item, "update", "device")
        return Around(enter, leave)

    def _again(self, item: Mapped, kind: UpdateKind, clause: Clause) -> list[str]:
        mapping = Mapping(item.mapping.text, clause, item.mapping.path, section=item.mapping.section)
        return self._repeated(item, self._mappings.plan.add_update(Update((mapping,), kind)))

    def check_split(self) -> None:
        loop = self._loop
        if loop.launch and loop.reduces:
            message = "each device would have its own part of this reduction"
            raise loop.launch.opening.refusal(
                "cannot-split", message, "store a value for each block, and reduce after the loop"
            )
        resident = {each.variable for each in self.items}
        for item in filter(self._is_used, self._held):
            if item.variable not in resident:
                message = f"`{item.text}` is promised to be present, but that holds for one device at most"
                raise item.place.refusal("cannot-split", message, "turn off `present_on_device`")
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
        for item in self.items:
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
    """The mapping's guards and place see to it that the item's parents exist."""
    attributes = item.symbol.attributes if item.symbol else set()
    return [f"{test}({item.mapping.text})" for attribute, test in STATUS_TESTS.items() if attribute in attributes]

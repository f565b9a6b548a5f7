"""The plan of one driver: what the passes have decided, and what its author wrote by hand."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import Generic, TypeVar

from loki_offload.analysis import Region as Extent
from loki_offload.directives import neutral_name
from loki_offload.fortran import Call, Directive, Edit, Element, If, Routine, remove, replace_lines
from loki_offload.passes import Context, fingerprint
from loki_offload.transformations.offload import emitter
from loki_offload.transformations.offload.entries import Buffer, FieldCall, Launch, Region, Transfer, Update
from loki_offload.transformations.offload.handwritten import REGIONS, entry_of
from loki_offload.transformations.offload.marks import key_of, mark
from loki_offload.transformations.syntax import squeezed

Entry = Region | Update | Launch
E = TypeVar("E", bound=Entry)


@dataclass(eq=False)
class Placed(Generic[E]):
    """An entry with its place. Without a `key` it is a directive of the input."""

    entry: E
    key: str
    opening: Directive
    closing: Directive | None = None  # of a region

    def holds(self, element: Element) -> bool:
        return self.closing is not None and self.opening.end <= element.start < self.closing.start

    @property
    def is_nested(self) -> bool:
        """Whether it is a region that starts and ends in one body, and crosses no other."""
        in_one_body = self.closing is not None and self.closing.branch is self.opening.branch
        return isinstance(self.entry, Region) and self.entry.structured and in_one_body


class Plan:
    """Entries are facts. One that becomes directives has marks in the text until then; see `EmitPlan`.

    Statements are written at once, as the analyses must see what they do.
    """

    def __init__(self, driver: Routine, context: Context) -> None:
        self.driver, self._project, self._facts = driver, context.project, context.facts
        self._numbers = count(1)

    def add_region(self, region: Region) -> tuple[list[str], list[str]]:
        """The lines for where it starts, and those for where it ends."""
        key = self._stored(region)
        return [mark(key)], [mark(key, "end")]

    def add_update(self, update: Update) -> list[str]:
        """The lines for its place."""
        return [mark(self._stored(update))] if update.mappings else []

    def add_launch(self, launch: Launch) -> list[str]:
        """The lines for before its loop."""
        return [mark(self._stored(launch), launch.kind)]

    def add_call(self, call: FieldCall) -> list[str]:
        """Its statements."""
        self._facts.add(self.driver, call)
        return emitter.call_lines(call)

    def add_buffer(self, buffer: Buffer) -> list[str]:
        """The statements that allocate it."""
        self._facts.add(self.driver, buffer)
        return emitter.allocation(buffer)

    def add_transfer(self, transfer: Transfer) -> None:
        self._facts.add(self.driver, transfer)

    @cached_property
    def placed(self) -> list[Placed[Entry]]:
        """The regions, updates and launches in the text as it stands, in the order in which they start."""
        found: list[Placed[Entry]] = []
        by_key: dict[str, Placed[Entry]] = {}
        opened: list[Placed[Entry]] = []
        for directive in self.driver.find(Directive):
            key = key_of(directive)
            if key in by_key and directive.mask.startswith("end"):
                by_key[key].closing = directive
            elif entry := self._latest(key) if key else entry_of(directive, self._project):
                found.append(Placed(entry, key, directive))
                if key:
                    by_key[key] = found[-1]
                elif isinstance(entry, Region):
                    opened.append(found[-1])
            elif opened and neutral_name(directive).removeprefix("end ") in REGIONS:
                opened.pop().closing = directive
        return found

    def find(self, kind: type[E]) -> list[Placed[E]]:
        return [placed for placed in self.placed if isinstance(placed.entry, kind)]  # type: ignore[misc]

    @property
    def extents(self) -> list[Extent]:
        """The code in each region that nests."""
        nested = (placed for placed in self.placed if placed.is_nested)
        return [Extent(self.driver, placed.opening, placed.closing) for placed in nested if placed.closing]

    def launch_at(self, directive: Directive) -> Placed[Launch] | None:
        return self._launches.get(directive)

    def revise(self, placed: Placed[E], entry: E | None) -> list[Edit]:
        """Put another entry in the place of one, or none. A directive of the input gives way to a mark."""
        ends = [placed.opening, *filter(None, [placed.closing])]
        if entry is None:
            return list(map(remove, ends))
        if entry == placed.entry:
            return []
        placed.entry = entry
        if placed.key:
            self._facts.add(placed.key, entry)
            return []
        placed.key = self._stored(entry)
        words = entry.kind if isinstance(entry, Launch) else "", "end"
        return [replace_lines(end, [mark(placed.key, word)]) for end, word in zip(ends, words, strict=False)]

    @property
    def buffers(self) -> list[Buffer]:
        return list(self._facts.find(Buffer, self.driver))

    @property
    def transfers(self) -> list[Transfer]:
        return list(self._facts.find(Transfer, self.driver))

    @cached_property
    def calls(self) -> dict[Call, FieldCall]:
        """Each planned call with the statement that stands for it."""
        planned: dict[str, list[FieldCall]] = {}
        for call in self._facts.find(FieldCall, self.driver):
            planned.setdefault(squeezed(emitter.call_statement(call)), []).append(call)
        found = {}
        for statement in self.driver.find(Call) if planned else ():
            parent = statement.parent
            test = squeezed(parent.header.expressions[0].code) if isinstance(parent, If) else ""
            alike = planned.get(squeezed(statement.code), ())
            if same := next((call for call in alike if not call.guards or squeezed(call.guards[-1]) == test), None):
                found[statement] = same
        return found

    @cached_property
    def _launches(self) -> dict[Directive, Placed[Launch]]:
        return {placed.opening: placed for placed in self.find(Launch)}

    def _latest(self, key: str) -> Entry | None:
        versions: list[Entry] = [*self._facts.find(Region, key), *self._facts.find(Update, key)]
        versions += self._facts.find(Launch, key)
        return versions[-1] if versions else None

    def _stored(self, entry: Entry) -> str:
        """The key does not lead back to the routine, so a mark stays good if that is renamed or copied."""
        owner = fingerprint(str(self.driver.source.path.name), self.driver.qualified_name)[:8]
        key = next(key for number in self._numbers if not self._latest(key := f"k{owner}_{number}"))
        self._facts.add(key, entry)
        return key

"""The report as plain data. Its fields are the keys of the JSON format."""

from __future__ import annotations

import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

Direction = Literal["to_device", "to_host", "both", "none"]
Way = Literal["to_device", "to_host"]
WAYS: tuple[Way, Way] = "to_device", "to_host"
When = Literal["once", "each_step", "some_steps"]
Lifetime = Literal["program", "call", "chunk"]


@dataclass(frozen=True)
class Line:
    file: str
    line: int
    text: str


@dataclass(frozen=True)
class Reason:
    """Why one transfer is made, or is not, and what would remove it."""

    direction: Way
    cause: str
    source: Line | None
    remedy: str = ""


@dataclass(frozen=True)
class Array:
    """Byte counts are None where a dimension has no value. `relative_size` then rests on a guess, for pictures."""

    name: str
    kind: Literal["field", "array", "object"]
    field: str | None
    direction: Direction
    clause: str
    formula: str
    bytes: int | None
    bytes_to_device: int | None
    bytes_to_host: int | None
    upload_unless: str | None
    relative_size: int
    reasons: tuple[Reason, ...]
    module: str | None = None
    resident: bool = False  # it moves only as a time step says

    def goes(self, way: Way) -> bool:
        return self.direction in (way, "both")


@dataclass(frozen=True)
class Temporary:
    """A work array on the device alone. If it lives for a chunk, `bytes` are for one block."""

    name: str
    driver: str
    mode: str
    lifetime: Lifetime
    formula: str
    bytes: int | None
    kept_by: Line | None = None


@dataclass(frozen=True)
class RegionReport:
    """The totals are for one pass through the region, and leave out objects that are not arrays."""

    driver: str
    mode: str
    source: Line
    arrays: tuple[Array, ...]
    definitions: dict[str, str]
    bytes_to_device: int | None
    bytes_to_host: int | None


@dataclass(frozen=True)
class Move:
    """A transfer that remains under `resident_in`, with the statement that forces it and the tests on the way there."""

    direction: Way
    when: When
    cause: str
    source: Line | None
    conditions: tuple[str, ...] = ()


@dataclass(frozen=True)
class StepArray:
    name: str
    kind: Literal["field", "array", "object"]
    formula: str
    bytes: int | None
    moves: tuple[Move, ...]

    def goes(self, way: Way, when: When) -> bool:
        """It counts once in a step, however many statements ask for it."""
        times = {move.when for move in self.moves if move.direction == way}
        return when in times and not (when == "some_steps" and "each_step" in times)


@dataclass(frozen=True)
class Bytes:
    to_device: int | None
    to_host: int | None


@dataclass(frozen=True)
class Step:
    """One run of a routine under `resident_in`. `some_steps` is the most that a step moves beyond `each_step`."""

    routine: str
    mode: str
    source: Line
    arrays: tuple[StepArray, ...]
    once: Bytes
    each_step: Bytes
    some_steps: Bytes

    @property
    def totals(self) -> dict[When, Bytes]:
        return {"once": self.once, "each_step": self.each_step, "some_steps": self.some_steps}


@dataclass(frozen=True)
class CallNode:
    name: str
    role: str
    file: str
    line: int
    callees: tuple[str, ...]


@dataclass(frozen=True)
class Report:
    regions: tuple[RegionReport, ...]
    bytes_to_device: int | None
    bytes_to_host: int | None
    dimensions: dict[str, int]
    missing_dimensions: tuple[str, ...]
    call_tree: tuple[CallNode, ...]
    temporaries: tuple[Temporary, ...] = ()
    time_steps: tuple[Step, ...] = ()
    temporary_bytes: int | None = 0

    @property
    def temporaries_by_driver(self) -> dict[str, list[Temporary]]:
        found: dict[str, list[Temporary]] = {}
        for temporary in self.temporaries:
            found.setdefault(temporary.driver, []).append(temporary)
        return found

    @property
    def missing_option(self) -> str:
        """The option that would give numbers, ready for a shell."""
        return "--dim " + shlex.quote(",".join(f"{name}=N" for name in self.missing_dimensions))

    @property
    def remedies(self) -> dict[str, list[str]]:
        """Each way to remove transfers, with the arrays that it is for."""
        found: dict[str, dict[str, None]] = {}
        for array in (array for region in self.regions for array in region.arrays if not array.resident):
            for reason in (each for each in array.reasons if each.remedy):
                found.setdefault(reason.remedy, {})[array.name] = None
        return {remedy: list(names) for remedy, names in found.items()}


def total(counts: Iterable[int | None]) -> int | None:
    counts = list(counts)
    return None if None in counts else sum(filter(None, counts))


def in_units(count: int) -> str:
    """Such as `1.73 GB`, in powers of 1000."""
    size = float(count)
    for unit in ("B", "kB", "MB", "GB", "TB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:.0f} PB"


def printable(text: str) -> str:
    """Text without control characters or undecodable bytes."""
    return "".join(char if char.isprintable() else "\ufffd" for char in text.expandtabs(4))

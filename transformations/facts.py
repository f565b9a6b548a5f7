"""What the data passes tell later passes and reports."""

from __future__ import annotations

from dataclasses import dataclass

from loki_offload.diagnostics import Location


@dataclass(frozen=True)
class OnDevice:
    """A variable of a driver that an earlier pass keeps on the device throughout its data regions."""

    name: str


@dataclass(frozen=True)
class Transfer:
    """What one region does with one array, field or object, and the lines that make it necessary."""

    region: Location
    name: str
    how: str  # the clause or the FIELD API call
    to_device: bool
    to_host: bool
    read_at: Location | None
    written_at: Location | None
    type: str = ""  # as declared
    extents: tuple[str, ...] = ()  # Fortran expressions in the driver's names; empty if not known

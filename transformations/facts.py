"""What passes tell later passes and reports."""

from __future__ import annotations

from dataclasses import dataclass, replace

from loki_offload.analysis import Proof
from loki_offload.diagnostics import Location

# SingleColumn names its temporaries so. Later passes rely on their carrying nothing from one block to another.
TEMPORARY_PREFIX = "loki_tmp_"


@dataclass(frozen=True)
class OnDevice:
    """A variable of a driver that an earlier pass keeps on the device throughout its data regions."""

    name: str


@dataclass(frozen=True)
class ShapeOnly:
    """A pointer of a driver to memory of its own, which only lends its shape to kernels."""

    name: str


@dataclass(frozen=True)
class ContiguousBlocks:
    """A pointer of a driver that is contiguous in all dimensions but the last, as one to a member of a stack is."""

    name: str


@dataclass(frozen=True)
class Unabridged:
    """The lines of a routine before RemoveCalls, and the addresses of the routines whose calls it lost."""

    text: str
    callees: tuple[str, ...]


@dataclass(frozen=True)
class HostOriginal:
    """A routine that stays as it was for host code, while the device calls a twin. Its directives are not lowered."""


@dataclass(frozen=True)
class Transfer:
    """What one region does with one array, field or object, and the lines that make it necessary.

    If data stays on the device over several regions, the first of them has the upload and the last the download.
    """

    region: Location
    name: str
    how: str  # the clause or the FIELD API call
    to_device: bool
    to_host: bool
    read_at: Location | None
    written_at: Location | None
    type: str = ""  # as declared
    extents: tuple[str, ...] = ()  # Fortran expressions in the driver's names; empty if not known
    upload_unless: str = ""  # the run-time test under which `to_device` does not apply
    pointer: str = ""  # the name that the test knows a field by
    view: str = ""  # of a field
    obstacle: str = ""  # why written data still goes to the device
    obstacle_at: Location | None = None
    remedy: str = ""
    resident: bool = False  # it stays on the device beyond this region
    resident_from: Location | None = None  # then, the region or loop that it stays from; it moves once for that
    stays_fresh: bool = False  # so that the next call need not upload it again

    def with_proof(self, proof: Proof, test: str) -> Transfer:
        """Takes in the attempt to prove that the data need not go to the device."""
        remedy = ""
        if proof.padding_would_help:
            remedy = "promise `padding: undefined`, if the columns past the last real one hold nothing of value"
        elif proof.intent_out_would_help:
            remedy = "promise `trust_intent_out: true`, if the kernel really sets every element"
        if proof.holds:
            return replace(
                self, to_device=self.to_device and bool(test), read_at=None, upload_unless=test, remedy=remedy
            )
        if proof.read_at:
            place = proof.read_at.location
            obstacle = "its old values may be read before they are overwritten"
            return replace(self, read_at=place, obstacle=obstacle, obstacle_at=place, remedy=remedy)
        obstacle = "it is not certain that every element is overwritten"
        remedy = remedy or "assign every element on every path"
        return replace(self, obstacle=obstacle, obstacle_at=self.written_at, remedy=remedy)

"""What a plan is made of. All of it is plain data, with Fortran text in the words of the driver."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

from loki_offload.analysis import Proof
from loki_offload.diagnostics import Location

Clause = Literal["in", "inout", "out", "create", "present", "deviceptr", "attach", "detach", "delete", "host", "device"]
UpdateKind = Literal["update", "unstructured-data", "exit unstructured-data"]


@dataclass(frozen=True)
class Guard:
    """An IF, or with a `counter` a DO, that leads to a member of an optional object or of an array of objects."""

    text: str  # the test, or the bounds
    counter: str = ""
    is_statement: bool = False  # neither test nor loop: it must have run


@dataclass(frozen=True)
class Mapping:
    """One contiguous piece of data in a clause."""

    text: str  # up to its last name
    clause: Clause
    path: tuple[str, ...]  # the variable and its members, in lower case and without subscripts
    level: int = 0  # deeper levels lie in, or hang from, shallower ones, and are mapped later
    guards: tuple[Guard, ...] = ()  # outermost first
    compiled: str = ""  # the preprocessor test under which it is mapped
    overwritten_if: str = ""  # the run-time test without which `out` needs the old values after all
    may_be_uploaded: bool = False  # other code sees to such a test
    shares_memory: bool = True  # it may overlap another, so that the order of the two matters
    section: str = ""  # the subscripts after the text, in brackets
    strided_name: str = ""  # the user's name for it, if the program must stop should it be strided
    status_tests: tuple[str, ...] = ()  # then, the intrinsics that say whether it exists
    is_declared: bool = False  # its module keeps it on the device, so only updates move it

    @property
    def allocates(self) -> bool:
        return self.clause in ("in", "inout", "out", "create")


@dataclass(frozen=True)
class Region:
    """A stretch of a driver throughout which data is on the device."""

    mappings: tuple[Mapping, ...] = ()
    comment: str = ""
    structured: bool = True  # if not, it may cross other regions
    queue: str = ""  # written data moves on it
    awaited: bool = True  # the host waits for that queue on the way in
    condition: str = ""
    other_clauses: tuple[str, ...] = ()  # as the user wrote them


@dataclass(frozen=True)
class Update:
    """A directive that stands alone. It copies data that is on the device, or puts it there or takes it away."""

    mappings: tuple[Mapping, ...]
    kind: UpdateKind = "update"
    queue: str = ""
    awaited: bool = False
    condition: str = ""
    other_clauses: tuple[str, ...] = ()


@dataclass(frozen=True)
class Launch:
    """A block loop that runs on the device."""

    kind: Literal["loop gang", "loop gang vector", "serial"] = "loop gang"
    private: tuple[str, ...] = ()
    firstprivate: tuple[str, ...] = ()
    reductions: tuple[tuple[str, str], ...] = ()  # each operator with a variable
    mappings: tuple[Mapping, ...] = ()
    vector_length: str = ""
    queue: str = ""
    condition: str = ""
    other_clauses: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()  # if it may be collapsed with its vector loop: bounds that will do for every block

    @property
    def own_variables(self) -> set[str]:
        """Those of which each gang has a copy."""
        return {name.lower() for name in (*self.private, *self.firstprivate, *(name for _, name in self.reductions))}


@dataclass(frozen=True)
class Buffer:
    """An array on the device alone, with a slice for each block. No slice carries a value from one block to another."""

    name: str
    stands_for: str  # the user's work array
    type: str
    shape: tuple[str, ...]  # the bounds of each dimension, with the blocks last
    exists_if: str = ""  # the test that the shape needs; if it fails, each block gets one element
    declared: str = ""  # the address of the work array, under which there may be a `KeptBy`


@dataclass(frozen=True)
class KeptBy:
    """A statement for which a work array needs its storage."""

    place: Location


@dataclass(frozen=True)
class FieldCall:
    """A call by which FIELD API moves a field itself."""

    field: str
    method: str  # in lower case
    pointer: str = ""  # that a fetch sets
    guards: tuple[str, ...] = ()  # the tests around it, outermost first
    is_last: bool = False  # it brings the field back once the device is done with it
    queue: str = ""
    wait: str = ""  # with a queue, the driver's name for WAIT_FOR_ASYNC_QUEUE
    releases: bool = False  # the field's device memory is freed after it

    @property
    def is_fetch(self) -> bool:
        return self.method.startswith("get_device_data_")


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

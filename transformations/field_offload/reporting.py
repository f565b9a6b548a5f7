"""The facts that FieldOffload leaves about each field."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from loki_offload.analysis import Mode, Region
from loki_offload.transformations.field_offload.fetching import HostSync
from loki_offload.transformations.field_offload.pointers import FieldPointer
from loki_offload.transformations.offload import Transfer
from loki_offload.transformations.residency import Residency

_CLAUSES = {"in": "copyin", "inout": "copy", "out": "copyout", "create": "create"}
_CALLS = {
    "in": "GET_DEVICE_DATA_RDONLY",
    "inout": "GET_DEVICE_DATA_RDWR",
    "out": "GET_DEVICE_DATA_WRONLY",
    "create": "create",
}


def transfers(
    parts: Sequence[tuple[Region, FieldPointer]],
    test: str,
    residency: Residency | None,
    host_sync: HostSync,
) -> Iterator[Transfer]:
    """For the regions that use one field while it is on the device. `test` is that of the first."""
    comes_back = host_sync != "none" and any(pointer.written for _, pointer in parts)
    for position, (region, pointer) in enumerate(parts):
        read_at, written_at = (
            next((use.reference.location for use in pointer.uses if use.mode & mode), None)
            for mode in (Mode.READ, Mode.WRITE)
        )
        fact = Transfer(
            region.opening.location,
            pointer.field,
            (_CLAUSES if pointer.by_directives else _CALLS)[pointer.clause],
            position == 0 and not pointer.shape_only,
            position == len(parts) - 1 and comes_back,
            read_at,
            written_at,
            pointer.view.type.code if pointer.view.type else "",
            pointer=pointer.name,
            view=str(pointer.variables[0]),
            stays_fresh=not pointer.by_directives and host_sync != "rdwr",
        )
        if pointer.proof and position == 0:
            fact = fact.with_proof(pointer.proof, test)
        yield replace(fact, resident=True, resident_from=residency.first.location) if residency else fact

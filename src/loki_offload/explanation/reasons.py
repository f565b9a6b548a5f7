"""Why a transfer is made, and what would remove it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from loki_offload.analysis import Access, Mode, Project
from loki_offload.diagnostics import Location
from loki_offload.explanation.report import Line, Reason
from loki_offload.explanation.shapes import innermost_cause
from loki_offload.transformations.facts import Transfer

_KEEP_FIELD = "set `host_sync: rdonly`, so that a call need not upload again what the host has left alone"
_LEAVE_FIELD = "set `host_sync: none`, if the host fetches these itself when it needs them"
_KEEP_ARRAY = "name the routine with the time loop under `resident_in`, so that these stay on the device"


def line_of(place: Location) -> Line:
    return Line(str(place.path), place.line, place.text.strip())


def reasons_for(
    transfer: Transfer, skipped: bool | None, accesses: Mapping[Mode, Sequence[Access]], project: Project
) -> Iterator[Reason]:
    """`skipped` is the result of the run-time test for leaving the upload out, if there is one and it is known."""

    def source(place: Location | None, mode: Mode) -> Line | None:
        """The passes may name just the driver's call. The statement in the kernel says more."""
        at_place = (each for each in accesses[mode] if place and _holds(each, place))
        if access := next(at_place, None):
            place = innermost_cause(access, mode, project).statement.location
        return line_of(place) if place else None

    read, written = source(transfer.read_at, Mode.READ), source(transfer.written_at, Mode.WRITE)
    keep = ("" if transfer.stays_fresh else _KEEP_FIELD) if transfer.view else _KEEP_ARRAY
    if transfer.to_device and not skipped:
        if transfer.upload_unless:
            unsure = "uploaded unless a run-time test finds that it is overwritten in full"
            cause = unsure if skipped is None else "at these sizes it is not overwritten in full"
            yield Reason("to_device", f"{cause}; written", written, transfer.remedy)
        elif read and transfer.obstacle_at in (None, transfer.read_at):
            cause = "uploaded again only if the host changes it; read" if transfer.stays_fresh else "read"
            yield Reason("to_device", cause, read, keep)
        elif written:
            cause = transfer.obstacle or "it is not certain that every element is overwritten"
            yield Reason("to_device", f"{cause}; written", written, transfer.remedy or keep)
        else:
            yield Reason("to_device", "the device needs its shape, or a member of it", None, keep)
    elif transfer.resident_from and (read or not transfer.to_host):
        yield Reason("to_device", "stays on the device from the statement", line_of(transfer.resident_from))
    elif transfer.to_host or skipped:
        yield Reason("to_device", "no upload: overwritten in full" + (" at these sizes" if skipped else ""), None)
    elif read or written:
        yield Reason("to_device", "on the device already; used", read or written)
    else:
        yield Reason("to_device", "no kernel uses its values", None)
    if transfer.to_host:
        yield Reason("to_host", "written", written, _LEAVE_FIELD if transfer.view else _KEEP_ARRAY)


def unmapped_reason(access: Access, project: Project) -> Reason:
    place = innermost_cause(access, Mode.UPDATE, project).statement.location
    return Reason("to_device", "no pass maps it, so the program must keep a copy on the device; used", line_of(place))


def _holds(access: Access, place: Location) -> bool:
    statement = access.statement
    first, last = statement.location, statement.source.locate(statement.end - 1)
    return first.path == place.path and first.line <= place.line <= last.line

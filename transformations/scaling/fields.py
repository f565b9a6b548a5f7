"""Queues and release for the fields that FIELD API moves itself."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from loki_offload.fortran import Call, Edit, If, Routine, cased, insert_after, insert_before, replace
from loki_offload.fortran.words import ALIAS_PREFIX
from loki_offload.passes import Context, FileByFile
from loki_offload.transformations.field_api import sync_host
from loki_offload.transformations.scaling.binding import device_fetches, thread_queue
from loki_offload.transformations.scaling.request import request_for
from loki_offload.transformations.scaling.runtime import Additions

_CRITICAL = "critical (loki_field_api)"


@dataclass(frozen=True)
class ReleaseFields(FileByFile):
    """Free a field's device memory where its region brings it back."""

    def transform_driver(self, driver: Routine, context: Context) -> Iterator[Edit]:
        if not request_for(driver, context).release:
            return
        syncs: set[Call] = set()
        for fetch in device_fetches(driver, context):
            own = [each for each in driver.find(Call) if _is_sync_of(each, fetch)]
            if not own:
                message = "this field is not brought back to the host, so its device memory cannot be freed"
                raise fetch.refusal("cannot-release", message, "set `release` on FieldOffload, or change `host_sync`")
            syncs.update(own)
        for sync in sorted(syncs, key=lambda each: each.start):
            # Deleting copies nothing back, and only RDWR marks the device copy as outdated.
            yield replace(sync, cased(sync, sync_host(_field(sync), "rdwr")))
            yield insert_after(sync, [f"call {_field(sync)}%delete_device_data()"])


@dataclass(frozen=True)
class QueueFields(FileByFile):
    """Give each transfer of FIELD API the queue of the host thread.

    A queue can be waited for only once a call has used it, so the wait stands under the same tests as the call.
    FIELD API's allocator and its table of queues have no lock, so threads take turns to start a fetch or to delete.
    """

    def transform_driver(self, driver: Routine, context: Context) -> Iterator[Edit]:
        request, fetches = request_for(driver, context), device_fetches(driver, context)
        if not request.queue or not fetches:
            return
        additions = Additions(driver, context.project)
        queue = thread_queue(driver, context, additions)
        wait = f"call {additions.imported('field_async_module', 'wait_for_async_queue')}({queue})"
        fields = {_field(fetch).lower() for fetch in fetches}
        for call in driver.find(Call):
            if len(call.callee.parts) == 1 or _field(call).lower() not in fields:
                continue
            if call in fetches or call.name == "delete_device_data":
                yield insert_before(call, [f"!$omp {_CRITICAL}"])
                yield insert_after(call, [f"!$omp end {_CRITICAL}"])
            if call in fetches or (call.name.startswith("sync_") and not call.arguments):
                arguments = ", ".join([*(each.code for each in call.arguments), f"queue={queue}"])
                part = call.callee.parts[-1]
                yield replace(call.fragment(part.name_stop, part.stop), cased(call, f"({arguments})"))
                yield insert_after(call, [wait])
        yield from additions.edits()


def _field(call: Call) -> str:
    return call.callee.prefix(len(call.callee.parts) - 1).code


def _is_sync_of(call: Call, fetch: Call) -> bool:
    guard = call.parent
    tested = isinstance(guard, If) and any(
        each.key.removeprefix(ALIAS_PREFIX) == f"associated({fetch.arguments[0].key})"
        for each in guard.header.expressions
    )
    return tested and call.name.startswith("sync_host_")

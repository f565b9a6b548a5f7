"""What a driver does on entry: choose its device and its queue."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from loki_offload.fortran import Call, Directive, Edit, Element, Preprocessor, Routine, Unknown, insert_after
from loki_offload.passes import Context, FileByFile
from loki_offload.transformations.facts import OnDevice
from loki_offload.transformations.scaling.request import request_for
from loki_offload.transformations.scaling.runtime import POOL, Additions

_FIELD_API_QUEUES = 8
_DECLARES = re.compile(r"routine|declare|create|threadprivate")


@dataclass(frozen=True)
class BindDevice(FileByFile):
    """Select the device of the process or of the thread when a driver starts."""

    def transform_driver(self, driver: Routine, context: Context) -> Iterator[Edit]:
        devices = request_for(driver, context).devices
        if devices not in ("rank", "thread"):
            return
        if devices == "thread" and (fetches := device_fetches(driver, context)):
            message = "FIELD API's own transfers know only one device, so threads cannot each have their own"
            way_out = (
                "set `transfers: directives` on FieldOffload, or give each process one device with `devices: rank`"
            )
            raise fetches[0].refusal("cannot-split", message, way_out)
        additions = Additions(driver, context.project)
        yield on_entry(driver, context, [f"call {additions.imported(POOL, f'loki_pool_select_by_{devices}')}()"])
        yield from additions.edits()


def device_fetches(driver: Routine, context: Context) -> list[Call]:
    """The calls by which FieldOffload has FIELD API put a field on the device."""
    pointers = {fact.name for fact in context.facts.find(OnDevice, driver)}
    calls = (call for call in driver.find(Call) if call.name.startswith("get_device_data_"))
    return [call for call in calls if call.arguments and call.arguments[0].key in pointers]


def thread_queue(driver: Routine, context: Context, additions: Additions) -> str:
    """An expression for the queue of the calling thread."""
    limit = _FIELD_API_QUEUES if device_fetches(driver, context) else ""
    return f"{additions.imported(POOL, 'loki_thread_queue')}({limit})"


def on_entry(driver: Routine, context: Context, lines: list[str]) -> Edit:
    """Add lines after all that a driver declares, outside any preprocessor branch."""
    functions = context.project.scope(driver).statement_functions.values()
    anchor: Element = driver.header
    pending = False
    for element in driver.body:
        # A statement that cannot be read may be a macro for a declaration.
        if element.first.executable and element not in functions and not isinstance(element, Unknown):
            break
        acts = isinstance(element, Directive) and not _DECLARES.match(element.mask)
        pending = pending or not (acts or isinstance(element, Preprocessor))
        opens = isinstance(element, Preprocessor) and element.keyword != "endif"
        if pending and not opens and element.conditions == driver.conditions:
            anchor, pending = element, False
    if pending:
        way_out = "end the branch after the declarations, or pass --cpp"
        raise anchor.refusal("conditional-structure", "the next preprocessor branch leaves no place to start", way_out)
    return insert_after(anchor, lines)

"""What the data passes ask for, as a fact for the passes that run once all directives are in place."""

from __future__ import annotations

from dataclasses import fields, replace

from loki_offload.fortran import Routine
from loki_offload.passes import Context
from loki_offload.transformations.notes import plain_data


@plain_data
class Request:
    queue: str | None = None
    release: bool = False
    max_device_bytes: int | str | None = None
    queues: int = 1
    devices: str | None = None
    block_size: int | str | None = None

    @property
    def limits_memory(self) -> bool:
        return self.max_device_bytes is not None or self.block_size is not None

    @property
    def streams(self) -> bool:
        return self.limits_memory or self.queues > 1 or self.devices == "all"


def request_for(driver: Routine, context: Context) -> Request:
    """All that the passes of a pipeline ask of one driver."""
    merged = Request()
    for request in context.facts.find(Request, driver):
        for option in fields(Request):
            earlier, value = getattr(merged, option.name), getattr(request, option.name)
            if value == option.default:
                continue
            if earlier not in (option.default, value):
                message = f"one pass sets `{option.name}` to {earlier} for this driver, and another to {value}"
                raise driver.header.refusal("conflicting-options", message, "set it on one of them, which is enough")
            merged = replace(merged, **{option.name: value})
    return merged

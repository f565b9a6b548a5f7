"""Which variables any block loop may change, by name."""

from __future__ import annotations

from dataclasses import dataclass

from .device_code import DeviceCode
from .relevance import only_for_drivers


@dataclass(frozen=True)
class Written:
    """A note on a name."""


@only_for_drivers
def note_writes(code: DeviceCode) -> None:
    """The survey that `is_written_on_device` needs."""
    for name in sorted(name for loop in code.block_loops for name in code.written(loop)):
        code.note(name, Written())


def is_written_on_device(name: str, code: DeviceCode) -> bool:
    return bool(code.noted(Written, name))

"""Which variables any block loop may change, by name."""

from __future__ import annotations

import re

from loki_offload.analysis import Mode
from loki_offload.fortran import Loop
from loki_offload.fortran.words import without_inquiries
from loki_offload.transformations.notes import plain_data

from .device_code import DeviceCode, routine_of
from .relevance import only_for_drivers


@plain_data
class Written:
    """A note on a name."""


@only_for_drivers
def note_writes(code: DeviceCode) -> None:
    """The survey that `is_written_on_device` needs."""
    for name in sorted(name for loop in code.block_loops for name in code.written(loop)):
        code.note(name, Written())


def is_written_on_device(name: str, code: DeviceCode) -> bool:
    return bool(code.noted(Written, name))


def is_stale_on_host(size: str, loop: Loop, code: DeviceCode) -> bool:
    """Whether it rests on an element or member that a block loop of the driver writes. Scalars come back at once."""
    named, driver = set(re.findall(r"\w+", without_inquiries(size).lower())), routine_of(loop)
    loops = (other for other in code.block_loops if routine_of(other) is driver and named & code.written(other))
    accesses = (access for other in loops for place in code.naming(other, named) for access in code.accesses(place))
    written = (access.variable for access in accesses if access.mode & Mode.WRITE)
    return any((part.root.rank or part.members) and named >= {part.root.name, *part.members} for part in written)

"""Which variables any block loop may change, by name."""

from __future__ import annotations

import re

from loki_offload.analysis import Mode, Variable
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
    names = {name for loop in code.block_loops for name in code.written(loop)}
    names.update(part.root.name for loop in code.block_loops for part in _aliases_written(loop, code))
    for name in sorted(names):
        code.note(name, Written())


def _aliases_written(loop: Loop, code: DeviceCode) -> list[Variable]:
    """What a block loop changes through the pointers of its driver, and the pointers to what it changes."""
    aliases = code.project.summaries.aliases(routine_of(loop))
    accesses = code.project.accesses(loop) if aliases.links else ()
    written = list(dict.fromkeys(access.variable for access in accesses if access.mode & Mode.WRITE))
    roots = {part.root for part in written}
    pointers = (pointer for pointer, _ in aliases.links)
    reached = ((pointer, target) for pointer in pointers for target in aliases.targets(pointer) if target.root in roots)
    return [*written, *(pointer for pointer, target in reached if any(map(target.overlaps, written)))]


def is_written_on_device(name: str, code: DeviceCode) -> bool:
    return bool(code.noted(Written, name))


def is_stale_member(member: Variable, loop: Loop, code: DeviceCode) -> bool:
    """Whether another block loop of the driver writes it, be it in a kernel or through a pointer."""
    others = (other for other in code.block_loops if other is not loop and routine_of(other) is routine_of(loop))
    for other in (other for other in others if is_written_on_device(member.root.name, code)):
        written = (access.variable for access in code.project.accesses(other) if access.mode & Mode.WRITE)
        if any(map(member.overlaps, (*written, *_aliases_written(other, code)))):
            return True
    return False


def is_stale_on_host(size: str, loop: Loop, code: DeviceCode) -> bool:
    """Whether it rests on an element or member that a block loop of the driver writes. Scalars come back at once."""
    named, driver = set(re.findall(r"\w+", without_inquiries(size).lower())), routine_of(loop)
    loops = [other for other in code.block_loops if routine_of(other) is driver]
    places = (place for other in loops if named & code.written(other) for place in code.naming(other, named))
    written = [access.variable for place in places for access in code.accesses(place) if access.mode & Mode.WRITE]
    written += (part for other in loops for part in _aliases_written(other, code))
    return any((part.root.rank or part.members) and named >= {part.root.name, *part.members} for part in written)

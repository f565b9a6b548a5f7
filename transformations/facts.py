"""What passes tell later passes and reports."""

from __future__ import annotations

from typing import Literal

from loki_offload.passes import Context
from loki_offload.transformations.notes import plain_data
from loki_offload.transformations.offload import Transfer as Transfer

# Under --multipipeline, the key in `selection.default` with the qualified names of the other modes' drivers.
OTHER_DRIVERS = "drivers_of_other_modes"


@plain_data
class OnDevice:
    """A variable of a driver that an earlier pass keeps on the device throughout its data regions."""

    name: str


@plain_data
class ShapeOnly:
    """A pointer of a driver to memory of its own, which only lends its shape to kernels."""

    name: str


@plain_data
class ContiguousBlocks:
    """A pointer of a driver that is contiguous in all dimensions but the last, as one to a member of a stack is."""

    name: str


@plain_data
class HostHelper:
    """A procedure that a pass will add for a driver. It runs on the host, and uses no module variable."""

    driver: str
    name: str


@plain_data
class KeepsFields:
    """A driver whose fields go through the table of `resident_in`."""


@plain_data
class PassedAsPointer:
    """A section of a driver's array, where it goes to a dummy of some name, only stands for a pointer.

    That is null if the array is, and is CONTIGUOUS if the section is one piece.
    """

    array: str
    dummy: str
    keeps_bounds: bool  # it has the lower bounds of the array, where a section starts at 1


@plain_data
class Unabridged:
    """The lines of a routine before RemoveCalls, and the addresses of the routines whose calls it lost."""

    text: str
    callees: tuple[str, ...]


@plain_data
class HostOriginal:
    """A routine that stays as it was for host code, while the device calls a twin. Its directives are not lowered."""


@plain_data
class OriginalStays:
    """A source whose output is a renamed copy, so that the program has both. It has no subject."""

    path: str


@plain_data
class LoopBinding:
    """OpenMP's loops are to be LOOP constructs, and those over columns have this binding."""

    binding: Literal["thread", "parallel"]


def disable_host_helpers(context: Context) -> None:
    by_driver: dict[str, list[str]] = {}
    for helper in context.facts.find(HostHelper):
        by_driver.setdefault(helper.driver, []).append(helper.name)
    for driver, names in by_driver.items():
        context.project.selection = context.project.selection.disabling(driver, names)

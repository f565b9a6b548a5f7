"""What `resident_in` has decided, for `explain`. Each fact's subject is the routine that the option names."""

from __future__ import annotations

from typing import Literal

from loki_offload.diagnostics import Location
from loki_offload.transformations.notes import plain_data

# The qualified name of a driver, and what its regions call some data, in lower case and without blanks.
DriverData = tuple[str, str]


@plain_data
class Consulted:
    """The files whose host code decides which files change, and so what a plan lists. It has no subject."""

    paths: tuple[str, ...]


@plain_data
class Kept:
    """Data that stays on the device. It is `name` in the outermost routine that has it, and `used_as` in the drivers.

    A local variable of a routine below has its `ends_at`, where it leaves the device without a copy.
    """

    name: str
    used_as: tuple[DriverData, ...]
    ends_at: Location | None = None


@plain_data
class NotKept:
    """Data that each region moves as it would without the option."""

    data: DriverData
    reason: str
    at: Location


@plain_data
class HostUse:
    """A host statement before which data is brought down or outdated, if it shares memory with any of `may_be`.

    After `reads` both copies are current. `writes` brings it down too, and it goes up before its next use. `overwrites`
    and `frees` need no download. `takes` is `writes`, and frees the device memory.
    """

    at: Location
    name: str  # as the statement has it, or "" for data that it does not name
    action: Literal["reads", "writes", "overwrites", "frees", "takes"]
    may_be: tuple[DriverData, ...]
    conditions: tuple[str, ...]  # the tests on the way from the named routine, outermost first
    in_loop: bool  # a loop with device work is around it, here or in a caller, so it may happen in every step

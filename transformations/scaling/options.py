"""The options that FieldOffload and DataOffload share."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any, Literal

from loki_offload.fortran import Edit, Routine
from loki_offload.passes import Context, FileByFile
from loki_offload.transformations.scaling.amounts import check_amount
from loki_offload.transformations.scaling.request import Request
from loki_offload.transformations.scaling.runtime import files_for


@dataclass(frozen=True, kw_only=True)
class Scalable(FileByFile):
    """A data pass whose regions can have queues, a memory budget and several devices.

    A subclass calls `__post_init__` from its own, and `scale` for each driver.
    """

    _reads_bodies = True  # for the write-only proofs, the bodies of UPDATE_VIEW, and the lines that `explain` names

    queue: Literal["thread"] | None = None
    """Each host thread that calls the driver uses, and waits for, a queue of its own."""
    release: bool = False
    """After each region, bring its fields back and free their device memory and that of work arrays."""
    max_device_bytes: int | str | None = None
    """Run block loops in chunks that fit: a number, or a Fortran expression in the driver's names."""
    queues: int = 1
    """Chunks take turns on so many queues, so that uploads, kernels and downloads overlap."""
    devices: Literal["rank", "thread", "all"] | None = None
    """Select a device by local MPI rank or by host thread, or split the blocks among all."""
    regions: Literal["marked", "auto"] = "marked"  # the scheduler acts on this, before any step
    """`auto` finds the block loops below the driver, so that the sources need no `!$loki data`."""
    resident_in: tuple[str, ...] = ()
    """Routines above the drivers, such as the one with the time loop. Data stays on the device while one runs."""
    self_contained: tuple[str, ...] = ()
    """Promises that these routines or modules use no array but their arguments, keep no pointer to those, and call no
    driver.
    """

    def __post_init__(self) -> None:
        for option in ("resident_in", "self_contained"):
            names = getattr(self, option)
            object.__setattr__(self, option, (names,) if isinstance(names, str) else tuple(names))
            for name in getattr(self, option):
                if len(name.replace(",", " ").split()) != 1 or name != name.strip(" ,"):
                    raise ValueError(f"`{option}` takes a list of names, as in [a, b], and {name!r} is not one name")
        if self.regions not in ("marked", "auto"):
            raise ValueError(f"`regions` must be `marked` or `auto`, not {self.regions!r}")
        if self.queue not in (None, "thread"):
            raise ValueError(f"`queue` must be `thread`, not {self.queue!r}")
        if self.devices not in (None, "rank", "thread", "all"):
            raise ValueError(f"`devices` must be `rank`, `thread` or `all`, not {self.devices!r}")
        if type(self.queues) is not int or self.queues < 1:
            raise ValueError(f"`queues` must be a positive whole number, not {self.queues!r}")
        check_amount("max_device_bytes", self.max_device_bytes)
        if self.resident_in and self.request not in (Request(), Request(devices="rank")):
            raise ValueError(
                "`resident_in` keeps whole arrays on one device, so it cannot go with `queue`, `queues`, `release`, "
                "`max_device_bytes`, or `devices` other than `rank`"
            )

    @property
    def request(self) -> Request:
        return Request(self.queue, self.release, self.max_device_bytes, self.queues, self.devices)

    @property
    def scaling_options(self) -> dict[str, Any]:
        """These options alone, for a pipeline to hand on to its data passes."""
        return {each.name: getattr(self, each.name) for each in fields(Scalable)}

    def scale(self, driver: Routine, context: Context) -> None:
        """Have the options applied once later passes have added their directives too."""
        if self.request != Request():
            context.facts.add(driver, self.request)

    def transform(self, context: Context) -> Iterator[Edit]:
        earlier = len(list(context.facts.find(Request)))
        yield from super().transform(context)
        for request in list(context.facts.find(Request))[earlier:]:
            _prepare_for(request, context)


def _prepare_for(request: Request, context: Context) -> None:
    from loki_offload.transformations.scaling.binding import BindDevice
    from loki_offload.transformations.scaling.fields import QueueFields, ReleaseFields
    from loki_offload.transformations.scaling.queues import QueueDirectives
    from loki_offload.transformations.scaling.streaming import StreamBlocks

    for step in (StreamBlocks(), ReleaseFields(), QueueDirectives(), QueueFields(), BindDevice()):
        context.defer(step)
    for name, text in files_for(request).items():
        context.add_file(name, text)

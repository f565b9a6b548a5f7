"""FieldOffload in chunks, with the options that Loki has for it."""

from __future__ import annotations

from dataclasses import dataclass, replace

from loki_offload.transformations.field_offload import FieldOffload
from loki_offload.transformations.scaling.amounts import check_amount
from loki_offload.transformations.scaling.request import Request


@dataclass(frozen=True, kw_only=True)
class FieldOffloadBlocked(FieldOffload):
    """FieldOffload that moves a few blocks at a time, with the options of Loki's pass."""

    block_size: int | str | None = None
    """The most blocks in a chunk: a number, or a Fortran expression."""
    asynchronous: bool = False
    """Chunks take turns on several queues."""
    num_queues: int = 1
    """How many, with `asynchronous`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_amount("block_size", self.block_size)
        if self.block_size is None and self.max_device_bytes is None:
            raise ValueError("give `block_size` or `max_device_bytes`")
        if type(self.num_queues) is not int or self.num_queues < 1:
            raise ValueError(f"`num_queues` must be a positive whole number, not {self.num_queues!r}")

    @property
    def request(self) -> Request:
        queues = max(self.queues, self.num_queues if self.asynchronous else 1)
        return replace(super().request, block_size=self.block_size, queues=queues)

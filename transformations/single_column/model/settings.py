"""The options that the steps of SingleColumn share."""

from __future__ import annotations

from dataclasses import replace
from typing import Literal

from loki_offload.passes import Context, Dimension
from loki_offload.transformations.notes import plain_data

Shape = Literal["driver", "kernel"]

_USUAL = {
    "horizontal": Dimension("horizontal", ("jl",), ("klon", "nproma"), ("kidia",), ("kfdia",)),
    "vertical": Dimension("vertical", ("jk",), ("klev", "nlev")),
    "block_dim": Dimension("block_dim", ("ibl",), ("ngpblks",)),
}


@plain_data
class Settings:
    vector_loop: Shape = "driver"
    horizontal: Dimension | None = None
    vertical: Dimension | None = None
    block_dim: Dimension | None = None
    max_private_elements: int = 64
    vector_length: str = ""
    complete_switches: tuple[str, ...] = ()
    column_dependence: Literal["warn", "refuse"] = "warn"
    error_status: tuple[str, ...] = ()
    column_private: tuple[str, ...] = ()
    abort_routines: tuple[str, ...] = ()
    message_bytes: int = 0
    collapse_loops: bool = False
    loop_bind: str | None = None
    fuse_levels: bool = False

    def dimension(self, name: str, context: Context) -> Dimension:
        """The pass's own option, or else the configuration's section, or else the names usual in the IFS."""
        given: Dimension = getattr(self, name) or context.dimensions.get(name) or _USUAL[name]
        return replace(given, indices=given.indices or _USUAL[name].indices)

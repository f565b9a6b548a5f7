"""Which local variables fit in the frame of a thread."""

from __future__ import annotations

from loki_offload.analysis import Symbol
from loki_offload.transformations.notes import plain_data

from .characters import has_run_time_length
from .device_code import DeviceCode
from .shapes import element_count


@plain_data
class SetOnEntry:
    """The fact that a kernel assigns a local array of objects its default values, so that it may leave the frame."""

    name: str


def is_small(symbol: Symbol, code: DeviceCode, without: int | None = None) -> bool:
    """Whether a variable, less one dimension, may be kept in the frame of each thread."""
    if has_run_time_length(symbol) and symbol.owner in code.kernels:
        return False
    counts = code.context.shared(element_count, dict[object, int | None])
    # Most arrays of a routine are declared with the same few bounds.
    entity = symbol.entities[0] if len(symbol.entities) == 1 else None
    bounds = entity.declaration.code[slice(*entity.shape_span)] if entity and entity.shape_span else ""
    is_explicit = bounds and not symbol.is_indirect and not bounds.endswith(":")
    key = ((symbol.scope, bounds) if is_explicit else symbol), without
    if key not in counts:
        counts[key] = element_count(symbol, code.project, without)
    return (count := counts[key]) is not None and count <= max(code.settings.max_private_elements, 1)


def is_work_array(symbol: Symbol, code: DeviceCode) -> bool:
    is_plain = bool(symbol.rank) and symbol.attributes <= {"dimension", "target"} and symbol.common is None
    return is_plain and not symbol.is_saved


def is_automatic(symbol: Symbol, code: DeviceCode) -> bool:
    """Whether a variable is a work array of its routine that is too large for a thread's frame, or may be."""
    return is_work_array(symbol, code) and not is_small(symbol, code)

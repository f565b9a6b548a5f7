"""The offload plan, which the passes refine, and the emitter that turns it into directives and calls."""

from loki_offload.transformations.offload.entries import (
    Buffer,
    FieldCall,
    Guard,
    KeptBy,
    Launch,
    Mapping,
    Region,
    Transfer,
    Update,
)
from loki_offload.transformations.offload.plan import Placed, Plan

__all__ = [
    "Buffer",
    "FieldCall",
    "Guard",
    "KeptBy",
    "Launch",
    "Mapping",
    "Placed",
    "Plan",
    "Region",
    "Transfer",
    "Update",
]

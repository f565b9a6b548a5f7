"""Widening of index arithmetic to 64 bits."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from loki_offload.fortran import Edit
from loki_offload.passes import Context, Transformation
from loki_offload.transformations.legalize_indices.bounds import note_bounds
from loki_offload.transformations.legalize_indices.whole_tree import legalize

__all__ = ["LegalizeIndices"]


@dataclass(frozen=True)
class LegalizeIndices(Transformation):
    """Widen to 64 bits the integer arithmetic that can overflow on arrays of more than 2^31 elements."""

    bounds: Mapping[str, int] = field(default_factory=dict)
    """By name: the largest value of a variable, size of a dimension of the configuration, or size of an array."""

    def __post_init__(self) -> None:
        for name, bound in self.bounds.items():
            if type(bound) is not int or bound < 1:
                raise ValueError(f"the bound of `{name}` must be a positive whole number, not {bound!r}")

    def transform(self, context: Context) -> Iterator[Edit]:
        note_bounds(lambda routine: context.options_for(self, routine).bounds, context)
        yield from legalize(self, context)

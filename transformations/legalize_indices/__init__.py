"""Widening of index arithmetic to 64 bits."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from loki_offload.fortran import Edit, Routine
from loki_offload.passes import Context, Transformation
from loki_offload.transformations.legalize_indices.declarations import redeclare
from loki_offload.transformations.legalize_indices.magnitudes import Magnitudes
from loki_offload.transformations.legalize_indices.rewriting import Rewriter
from loki_offload.transformations.legalize_indices.uses import Uses
from loki_offload.transformations.legalize_indices.widening import Widening

__all__ = ["LegalizeIndices"]


@dataclass(frozen=True)
class LegalizeIndices(Transformation):
    """Widen to 64 bits the integer arithmetic that can overflow on arrays of more than 2^31 elements.

    `bounds` gives the largest value of a variable, the largest size of a dimension of the configuration, or the most
    elements of an array, by name. Arithmetic that these show to be small is left alone.
    """

    bounds: Mapping[str, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, bound in self.bounds.items():
            if type(bound) is not int or bound < 1:
                raise ValueError(f"the bound of `{name}` must be a positive whole number, not {bound!r}")

    def transform(self, context: Context) -> Iterator[Edit]:
        project = context.project
        selected = [item.routine for item in project.call_tree.items.values() if item.role in ("driver", "kernel")]
        # Internal routines share their host's variables, whether or not the call tree reaches them.
        routines = list(dict.fromkeys(each for routine in selected for each in (routine, *routine.routines)))
        uses = Uses(routines, project)
        magnitudes = Magnitudes(uses, {routine: self._bounds_in(routine, context) for routine in routines})
        widening = Widening(uses, magnitudes)
        for warning in widening.warnings():
            context.report(warning)
        for routine in routines:
            rewriter = Rewriter(routine, widening, context)
            edits = [*rewriter.edits(), *redeclare(routine, widening, rewriter)]
            yield from [*rewriter.import_kind(), *edits] if edits else ()

    def _bounds_in(self, routine: Routine, context: Context) -> dict[str, int]:
        given = {name.lower(): bound for name, bound in context.options_for(self, routine).bounds.items()}
        shared = {}
        for key, dimension in context.dimensions.items():
            names = (key.lower(), dimension.name, *dimension.sizes)
            if bounds := [given[name] for name in names if name in given]:
                shared.update(dict.fromkeys((*dimension.sizes, *dimension.indices), max(bounds)))
        return {**shared, **given}

"""The expressions in declarations that are worked out on entry to a routine or BLOCK."""

from __future__ import annotations

from collections.abc import Iterator

from loki_offload.analysis.names.scopes import Scopes, per_scopes
from loki_offload.fortran.brackets import Span, closing
from loki_offload.fortran.declarations import Declaration
from loki_offload.fortran.nodes import Construct


@per_scopes
def specification_spans(owner: Construct, scopes: Scopes) -> list[tuple[Declaration, Span]]:
    """Where the lists of bounds and the lengths of strings stand."""
    return [
        (element, span)
        for element in scopes.expanded(owner, scopes.of(owner))
        if isinstance(element, Declaration) and "parameter" not in element.attributes
        for span in dict.fromkeys(_spans(element))
    ]


def _spans(declaration: Declaration) -> Iterator[Span]:
    yield from (span for entity in declaration.entities if (span := entity.shape_span))
    if declaration.type is None or declaration.type.keyword != "character":
        return
    mask = declaration.mask
    places = [(0, len(declaration.type.code))]
    for entity in declaration.entities:
        start = entity.own_shape[1] if entity.own_shape else entity.span[0]
        places.append((start, entity.initial_span[0] if entity.initial_span else entity.span[1]))
    for opening in (found for place in places if (found := mask.find("(", *place)) >= 0):
        end = closing(mask, opening)
        if not mask[opening:end].rstrip().endswith(("*", ":")):
            yield opening + 1, end

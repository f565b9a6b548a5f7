"""Which variables the declarations of a routine ask about, so that a step may not declare them otherwise."""

from __future__ import annotations

import re
from collections.abc import Iterator

from loki_offload.fortran import Declaration, Routine, TypeDefinition
from loki_offload.fortran.brackets import closing
from loki_offload.fortran.words import names_in, without_type_inquiries

_INTENT = re.compile(r"\bintent\s*\([^)]*\)")


def named_in_declarations(routine: Routine) -> frozenset[str]:
    """In a bound, a length, a kind or the value of a constant."""
    return names_in(" ".join(text for line in _declarations(routine) for text in _in_brackets(line.mask)))


def shapes_in_declarations(routine: Routine, but_for_bounds: bool = False) -> frozenset[str]:
    """The same for more than their type.

    `but_for_bounds` is for a step that keeps ranks, and rewrites the bounds of the routine's own variables.
    """
    texts: list[str] = []
    for line in _declarations(routine):
        mask = line.mask
        for entity in line.entities if but_for_bounds and line.parent is routine else ():
            start, end = entity.shape_span or (0, 0)
            mask = mask[:start] + " " * (end - start) + mask[end:]
        texts += _in_brackets(without_type_inquiries(mask, of_elements=but_for_bounds))
    return names_in(" ".join(texts))


def _declarations(routine: Routine) -> list[Declaration]:
    types = (element for element in routine.body if isinstance(element, TypeDefinition))
    lines = (*routine.statements, *(member for definition in types for member in definition.find(Declaration)))
    return [line for line in lines if isinstance(line, Declaration)]


def _in_brackets(mask: str) -> Iterator[str]:
    mask, end = _INTENT.sub("", mask), 0
    while (start := mask.find("(", end)) >= 0:
        end = closing(mask, start)
        yield mask[start:end]

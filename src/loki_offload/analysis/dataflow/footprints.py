"""What a piece of code does to one variable: the elements that it surely writes, and those it may read before that."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from loki_offload.fortran.nodes import Construct, Element, Statement
from loki_offload.symbolic import ALWAYS, Atom, Predicate
from loki_offload.symbolic.predicates import Piece, atoms_in, intersection, possibly_for_some, surely_for_all, union

Exposed = Mapping[Piece, Statement]  # each with a statement that reads it


class Promises(NamedTuple):
    """What the user vouches for."""

    undefined_padding: bool = False
    intent_out: bool = False


class Undecided(Exception):
    """A statement hides what happens to the variable, or where control goes."""

    def __init__(self, statement: Statement) -> None:
        super().__init__(statement)
        self.statement = statement


@dataclass(frozen=True)
class Footprint:
    """`written` holds where control reaches the end, so it is everything on a path that does not."""

    written: Predicate = ()
    exposed: Exposed = field(default_factory=dict)

    def otherwise(self, other: Footprint) -> Footprint:
        """Either of the two runs."""
        return Footprint(intersection(self.written, other.written), {**other.exposed, **self.exposed})

    def forgetting(self, scope: Element) -> Footprint:
        """Without the unknown values that are computed within an element, as they differ each time it runs."""
        local = computed_in(scope, [*self.written, *self.exposed])
        return Footprint(surely_for_all(self.written, local), for_some(self.exposed, local)) if local else self


def computed_in(scope: Element, elements: Iterable[Piece]) -> list[Atom]:
    """The bounds of a loop are computed once, before it."""
    header = scope.header if isinstance(scope, Construct) and not scope.is_unit else None
    return [atom for atom in atoms_in(elements) if atom.home and scope.holds(atom.home) and atom.home is not header]


def for_some(exposed: Exposed, atoms: list[Atom]) -> Exposed:
    return {new: cause for piece, cause in exposed.items() for new in possibly_for_some([piece], atoms)}


def reading(elements: Iterable[Piece], statement: Statement) -> Footprint:
    return Footprint(exposed=dict.fromkeys(elements, statement))


def unknown_use(statement: Statement) -> Footprint:
    return reading(ALWAYS, statement)


def at_once(parts: list[Footprint]) -> Footprint:
    """All reads count as coming before all writes."""
    exposed = {piece: cause for part in parts for piece, cause in part.exposed.items()}
    return Footprint(union(*(part.written for part in parts)), exposed)

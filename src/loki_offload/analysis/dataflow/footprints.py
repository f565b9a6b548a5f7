"""What a piece of code does to one array: the elements that it surely writes, and those it may read before that."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from loki_offload.analysis.overwrites.element_sets import (
    EVERYTHING,
    Elements,
    Piece,
    atoms_in,
    difference,
    intersection,
    possibly_for_some,
    surely_for_all,
    union,
)
from loki_offload.fortran.nodes import Construct, Element, Statement

# Where a jump leads: a label, or a keyword with its construct.
Destination = int | tuple[str, Construct]


class Promises(NamedTuple):
    """What the user vouches for."""

    undefined_padding: bool = False
    intent_out: bool = False


class Undecided(Exception):
    """A statement hides what happens to the array, or where control goes."""

    def __init__(self, statement: Statement) -> None:
        super().__init__(statement)
        self.statement = statement


@dataclass(frozen=True)
class Footprint:
    """`written` holds where control reaches the end, so it is everything on a path that does not."""

    written: Elements = ()
    exposed: Mapping[Piece, Statement] = field(default_factory=dict)  # with a statement that reads it
    exits: Mapping[Destination, Elements] = field(default_factory=dict)  # what is written when control jumps away

    def then(self, later: Footprint) -> Footprint:
        exits = {destination: union(self.written, written) for destination, written in later.exits.items()}
        return Footprint(
            union(self.written, later.written) if later.written else self.written,
            {**_without(later.exposed, self.written), **self.exposed} if later.exposed else self.exposed,
            _met(self.exits, exits),
        )

    def otherwise(self, other: Footprint) -> Footprint:
        """Either of the two runs."""
        written = intersection(self.written, other.written)
        return Footprint(written, {**other.exposed, **self.exposed}, _met(self.exits, other.exits))

    def unless(self, skipped: Elements) -> Footprint:
        """For code that is known not to run under some conditions."""
        return Footprint(skipped).then(self) if skipped else self

    def landed(self, destination: Destination | None) -> Footprint:
        """Where the jumps to a destination arrive."""
        if destination is None or destination not in self.exits:
            return self
        exits = {other: written for other, written in self.exits.items() if other != destination}
        return replace(self, written=intersection(self.written, self.exits[destination]), exits=exits)

    def forgetting(self, scope: Element) -> Footprint:
        """Without the unknown values that are computed within an element, as they differ each time it runs."""
        atoms = atoms_in([*self.written, *self.exposed, *(piece for each in self.exits.values() for piece in each)])
        local = [atom for atom in atoms if atom.home and scope.holds(atom.home) and not _is_header(atom.home, scope)]
        if not local:
            return self
        exposed = {new: cause for piece, cause in self.exposed.items() for new in possibly_for_some([piece], local)}
        exits = {destination: surely_for_all(written, local) for destination, written in self.exits.items()}
        return Footprint(surely_for_all(self.written, local), exposed, exits)


def reading(elements: Iterable[Piece], statement: Statement) -> Footprint:
    return Footprint(exposed=dict.fromkeys(elements, statement))


def unknown_use(statement: Statement) -> Footprint:
    return reading(EVERYTHING, statement)


def at_once(parts: list[Footprint]) -> Footprint:
    """All reads count as coming before all writes."""
    exposed = {piece: cause for part in parts for piece, cause in part.exposed.items()}
    return Footprint(union(*(part.written for part in parts)), exposed)


def _is_header(home: Element, scope: Element) -> bool:
    """The bounds of a loop are computed once, before it."""
    return isinstance(scope, Construct) and not scope.is_unit and home is scope.header


def _without(exposed: Mapping[Piece, Statement], written: Elements) -> dict[Piece, Statement]:
    return {left: cause for piece, cause in exposed.items() for left in difference([piece], written)}


def _met(first: Mapping[Destination, Elements], second: Mapping[Destination, Elements]) -> dict[Destination, Elements]:
    both = {each: intersection(written, second[each]) for each, written in first.items() if each in second}
    return {**first, **second, **both}

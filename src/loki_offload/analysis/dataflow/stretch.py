"""The code that a proof is about, and what its caller knows of it."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from loki_offload.analysis.names.symbols import Variable
from loki_offload.fortran.conditions import Condition
from loki_offload.fortran.nodes import Element, Expression, Statement


@dataclass(frozen=True, eq=False)
class Stretch:
    """Neighbouring elements of one body. The array matters only where `given` and `compiled` hold.

    If the array is a view of a field, `blocks` has the block that each reference to it shows (None if that is not
    known), and `view_updates` are the calls that move views from block to block.
    """

    body: Sequence[Element]
    given: Collection[Expression] = ()  # conditions of IF statements
    compiled: Collection[Condition] = ()
    blocks: Mapping[Expression, Expression | Variable | None] = field(default_factory=dict)
    view_updates: frozenset[Statement] = frozenset()

    def holds(self, element: Element) -> bool:
        first, last = self.body[0], self.body[-1]
        return element.source is first.source and first.start <= element.start and element.end <= last.end

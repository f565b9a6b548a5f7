"""Finds the definition of a variable that reaches a statement."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from typing import Literal, NamedTuple

from loki_offload.analysis.dataflow.mentions import Mentions, by_branch, holding
from loki_offload.analysis.dataflow.stretch import Stretch
from loki_offload.analysis.names.symbols import Variable
from loki_offload.fortran.constructs import Forall, Loop
from loki_offload.fortran.nodes import Branch, Construct, Element, Statement
from loki_offload.fortran.units import Routine


class Definition(NamedTuple):
    """The last point on the way to a statement at which a variable may have got another value."""

    kind: Literal[
        "after",  # a statement or construct that may change it
        "label",  # a jump may come here with another value
        "turn",  # the start of a turn of a loop that changes it
        "header",  # a header of the construct around this element may change it
        "stretch",  # the start of the stretch
        "entry",  # of the routine
    ]
    element: Element


class ReachingDefinitions:
    """Those of one variable. A query takes one binary search for each construct around the statement."""

    def __init__(self, variable: Variable, mentions: Mentions, stretch: Stretch | None) -> None:
        self._mentions, self._stretch = mentions, stretch
        changes = [*mentions.changing(variable), *mentions.hidden_jumps]
        self._changing = holding(changes)
        self._changes = by_branch(self._changing)
        self._joins: dict[Branch, list[Element]] = {}
        self._headers: dict[Construct, set[Statement]] = {}
        for change in changes:
            if change.branch and change is change.branch.header:
                self._headers.setdefault(change.branch.construct, set()).add(change)

    def at(self, place: Statement) -> Definition:
        element: Element = place
        while (self._changing or self._stretch) and element.branch and not isinstance(element, Routine):
            construct = element.branch.construct
            if element is not element.branch.header:
                if found := self._earlier_in(element.branch, element):
                    return found
                if isinstance(construct, Loop | Forall) and construct in self._changing:
                    return Definition("turn", construct)
            if any(header is not place for header in self._headers.get(construct, ())):
                return Definition("header", element)
            element = construct
        return Definition("entry", self._mentions.routine)

    def _earlier_in(self, branch: Branch, element: Element) -> Definition | None:
        found = []
        changes = self._changes.get(branch, [])
        if count := bisect_left(changes, element.start, key=_start):
            found.append(Definition("after", changes[count - 1]))
        targets = self._joins_in(branch) if self._mentions.routine in self._changing else []
        if count := bisect_right(targets, element.start, key=_start):
            found.append(Definition("label", targets[count - 1]))
        if self._stretch and (opening := self._stretch.body[0]).branch is branch and opening.start <= element.start:
            found.append(Definition("stretch", opening))
        return max(found, key=lambda definition: definition.element.start, default=None)

    def _joins_in(self, branch: Branch) -> list[Element]:
        """The labels that a jump may reach with another value. Jumps that pass no change bring the same one."""
        if branch not in self._joins:
            changes = self._changes.get(branch, [])
            if self._stretch and self._stretch.body[0].branch is branch:
                changes = [*changes, self._stretch.body[0]]
            self._joins[branch] = [
                target
                for start, end, targets in self._mentions.jump_ranges.get(branch, ())
                if self._mentions.hidden_jumps
                or not branch.body[0].start <= start < end <= branch.body[-1].end
                or any(change.start < end and start < change.end for change in changes)
                for target in targets
            ]
            self._joins[branch].sort(key=_start)
        return self._joins[branch]


def _start(element: Element) -> int:
    return element.start

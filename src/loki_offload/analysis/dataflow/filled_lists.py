"""What a loop has surely written, going by a count or a flag that changes with each store."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import takewhile
from typing import TypeGuard

from loki_offload.analysis.dataflow.sections import box
from loki_offload.analysis.dataflow.uses import Uses
from loki_offload.analysis.dataflow.values import Bounds
from loki_offload.analysis.dataflow.variables import symbol_of, type_keyword
from loki_offload.analysis.names.designators import Designator
from loki_offload.analysis.names.symbols import Variable
from loki_offload.fortran.constructs import Forall, Loop, Where
from loki_offload.fortran.nodes import Element, Statement
from loki_offload.fortran.statements import Assignment
from loki_offload.symbolic import Predicate
from loki_offload.symbolic.predicates import Piece, intersection
from loki_offload.symbolic.reading import compared


def filled_list(loop: Loop, uses: Uses) -> Predicate:
    """What is surely written when a loop ends, as each `n = n + 1` in it comes with a store such as `list(n) = ...`."""
    values, found = uses.values, list[Piece]()
    increments = {place: values.project.resolve(place.target) for place in values.increments if loop.holds(place)}
    for count in dict.fromkeys(target.variable for target in increments.values() if target):
        own = [statement for statement, target in increments.items() if target and target.variable == count]
        filled = [list(_filled(increment, count, loop, uses)) for increment in own]
        if all(filled) and type_keyword(symbol_of(count)) == "integer":
            changes = [change for change in values.mentions.changing(count) if loop.holds(change)]
            common = (piece for piece in filled[0] if all(piece in other for other in filled))
            found += common if set(changes) == set(own) else ()
    return found


def flagged(loop: Loop, uses: Uses) -> Predicate:
    """What is surely written if a scalar has changed in a loop, as in a search that notes a level and its value."""
    values, found = uses.values, list[Piece]()
    stores = (place for place in uses.accesses if type(place) is Assignment and loop.holds(place))
    beside = (other for store in stores if uses.stored_by(store) for other in _run_with(store))
    targets = (values.project.resolve(other.target) for other in beside)
    for flag in dict.fromkeys(target.variable for target in targets if target and _is_flag(target, uses)):
        changes = [change for change in values.mentions.changing(flag) if loop.holds(change)]
        runs = (_run_with(change) if type(change) is Assignment else [] for change in changes)
        first, *others = [list(_steadily_stored(run, loop, uses)) for run in runs] or [[]]
        common = [piece for piece in first if all(piece in other for other in others)]
        found += intersection(common, compared(values.after(flag, loop), "/=", values.at(flag, loop.header)).holds)
    return found


def unless_just_set(last: Assignment, label: Statement, uses: Uses) -> Predicate:
    """What cannot be as control falls through to a label: that a flag is other than the assignments before left it."""
    values, found = uses.values, list[Piece]()
    for assignment in _run_with(last):
        target, value = values.project.resolve(assignment.target), values.exact(assignment.value)
        if target and value and _is_flag(target, uses) and not values.project.effects(assignment).invocations:
            changes = values.mentions.changing(target.variable)
            if not any(assignment.start < change.start <= last.start for change in changes):
                found += compared(values.at(target.variable, label), "/=", value).holds
    return found


def _is_flag(target: Designator, uses: Uses) -> bool:
    return not target.reference.operands and uses.values.exact(target.reference) is not None


def _steadily_stored(run: list[Assignment], loop: Loop, uses: Uses) -> Iterator[Piece]:
    for section in filter(None, map(uses.stored_by, run)):
        if _are_steady([Bounds(axis.first, axis.last) for axis in section.axes], loop, uses):
            yield from section.elements


def _filled(increment: Assignment, count: Variable, loop: Loop, uses: Uses) -> Iterator[Piece]:
    """The elements for all values that the count takes in the loop, by the stores that go with one increment."""
    values = uses.values
    for section in filter(None, map(uses.stored_by, _run_with(increment))):
        start, end = values.at(count, loop.header), values.after(count, loop)
        bounds = [Bounds(axis.first, axis.last) for axis in section.axes]
        for number, (first, last) in enumerate(bounds):
            shift, others = first - values.at(count, increment), [*bounds[:number], *bounds[number + 1 :]]
            if first == last and shift.value is not None and _are_steady(others, loop, uses):
                yield from box([*others[:number], Bounds(start + shift, end + shift - 1), *others[number:]])


def _are_steady(bounds: list[Bounds], loop: Loop, uses: Uses) -> bool:
    around = (outer for outer in loop.ancestors() if isinstance(outer, Loop))
    outer_turns = {counter.turn for outer in around for counter in uses.values.counters(outer)}
    atoms = (atom for pair in bounds for end in pair if end for atom in end.atoms() if atom not in outer_turns)
    return not any(atom.kind == "turn" or (atom.home and loop.holds(atom.home)) for atom in atoms)


def _run_with(statement: Assignment) -> list[Assignment]:
    """The neighbouring assignments that run exactly when this one does."""

    def is_tied(other: Element) -> TypeGuard[Assignment]:
        if type(other) is not Assignment or other.label is not None or other.conditions != statement.conditions:
            return False
        return not (other.line.spliced or other.line.openmp_only)

    if not statement.branch or isinstance(statement.parent, Where | Forall) or not is_tied(statement):
        return []
    body = statement.branch.body
    place = body.index(statement)
    run = (*takewhile(is_tied, reversed(body[:place])), *takewhile(is_tied, body[place:]))
    return list(filter(is_tied, run))

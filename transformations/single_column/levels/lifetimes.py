"""When the work arrays of a kernel hold values, so that others can have their storage at other times."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from loki_offload.analysis import Symbol
from loki_offload.analysis.dependence import Footprint
from loki_offload.fortran import Element, Loop, Statement
from loki_offload.transformations.notes import plain_data

from ..model.device_code import Site
from .items import Item, ItemReader, is_remark
from .kernel import Kernel

Time = tuple[int, int]  # the place of an outermost element in the new order, and an offset in the text


@plain_data
class IdleAtCall:
    """The fact that some work arrays of a kernel hold nothing during one of its `calls` calls of a routine."""

    callee: str
    number: int
    calls: int
    arrays: tuple[str, ...]


class Lifetime(NamedTuple):
    first: Time
    last: Time

    def holds(self, time: Time) -> bool:
        return self.first <= time <= self.last


def lifetime(statements: Sequence[Statement], order: Sequence[Element]) -> Lifetime:
    """From the first of some statements to the last, with the whole of any loop around them."""
    spans = [
        max((line, *(outer for outer in line.ancestors() if isinstance(outer, Loop))), key=_length)
        for line in statements
    ]
    starts = [time_of(span, order) for span in spans]
    return Lifetime(min(starts), max((place, span.end) for (place, _), span in zip(starts, spans, strict=True)))


def time_of(element: Element, order: Sequence[Element]) -> Time:
    return next(place for place, outer in enumerate(order) if outer.holds(element)), element.start


def place_among_calls(site: Site, sites: list[Site]) -> tuple[str, int, int]:
    """What finds a call again after edits."""
    alike = [other for other in sites if other.callee.name == site.callee.name]
    return site.callee.name, alike.index(site), len(alike)


def postponed(kernel: Kernel, items: list[Item], arrays: Sequence[Symbol], calls: list[Statement]) -> list[Item]:
    """The items in an order in which an array gets its first values only after the `calls` that have no use for it."""
    row = list(items)
    for array in arrays:
        naming = kernel.code.naming(kernel.routine, [array.name])
        users = [place for place, item in enumerate(row) if any(map(item.element.holds, naming))]
        between = row[users[0] + 1 : users[1]] if users[1:] else []
        is_useful = any(item.element.holds(call) for item in between for call in calls)
        if is_useful and _can_wait(row[users[0]], between, row[users[1]], array, kernel):
            row.insert(users[1] - 1, row.pop(users[0]))
    return row


def _can_wait(setting: Item, between: list[Item], user: Item, array: Symbol, kernel: Kernel) -> bool:
    """It must use no other work array, whose lifetime it would stretch."""
    own, reader = setting.footprint, ItemReader(kernel, None)
    if own is None or any(other in own.accesses for other in kernel.work_arrays if other is not array):
        return False
    if not all(root is array or kernel.reordering.is_scratch(root, own) for root in own.written):
        return False
    if user.start > user.element.start or any(map(kernel.calls, reader.statements(setting.element))):
        return False
    passed = [item.element for item in between]
    if any(_unreadable(passed, kernel)):
        return False
    others = (Footprint(element, kernel.accesses(reader.statements(element))) for element in passed)
    return all(kernel.reordering.are_independent(own, other) for other in others)


def _unreadable(elements: list[Element], kernel: Kernel) -> Iterator[Statement]:
    for statement in (statement for element in elements for statement in element.find(Statement)):
        if kernel.code.project.effects(statement).unseen or not (statement.executable or is_remark(statement)):
            yield statement


def _length(element: Element) -> int:
    return element.end - element.start

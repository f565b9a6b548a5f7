"""Finds how long data can stay on the device: over neighbouring regions, and over the loops around them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from loki_offload.analysis import (
    Region,
    jumps_out,
)
from loki_offload.fortran import (
    Associate,
    Block,
    Construct,
    Element,
    Include,
    Loop,
    Statement,
    Unknown,
    jump_labels,
)


@dataclass(frozen=True, eq=False)
class Residency:
    """Neighbouring elements that hold regions, and that control neither leaves nor enters half-way."""

    body: Sequence[Element]
    regions: Sequence[Region]

    @property
    def first(self) -> Element:
        return self.body[0]

    @property
    def last(self) -> Element:
        return self.body[-1]

    def holds(self, element: Element) -> bool:
        return self.first.start <= element.start and element.end <= self.last.end

    def always_enters(self, region: Region) -> bool:
        """Whether no branch or preprocessor test of its own stands before a region."""
        around = (each for each in region.opening.ancestors() if self.holds(each))
        plain = all(type(each) in (Loop, Associate, Block) for each in around)
        return plain and region.opening.conditions == self.first.conditions


def may_be_resident(regions: Sequence[Region]) -> bool:
    return len(regions) > 1 or any(region.opening.enclosing(Loop) for region in regions)


def residencies(
    users: Sequence[Region], regions: Sequence[Region], interrupts: Callable[[Statement], bool], anchored: bool = False
) -> Iterator[Residency]:
    """The longest residencies over the `users` among a driver's regions, other than a single region on its own.

    With `anchored`, a residency always enters one of its regions, which shows that the data exists.
    """
    if not may_be_resident(users) or users[0].routine.irregular:
        return
    bodies = [users[0].routine.body]
    for body in bodies:
        for run in _runs(_parts(body, regions), users, interrupts):
            elements = [element for part in run for element in part]
            residency = Residency(elements, [each for each in users if _within(each.opening, elements)])
            repeated = len(residency.regions) > 1 if len(run) > 1 else isinstance(residency.first, Loop)
            ends_loop = isinstance(residency.last.parent, Loop) and residency.last.parent.footer is None
            placeable = not ends_loop and residency.first.conditions == residency.last.conditions
            certain = not anchored or any(map(residency.always_enters, residency.regions))
            if repeated and placeable and certain and _is_clean(elements, interrupts):
                yield residency
            else:
                bodies += [branch.body for each in elements if isinstance(each, Construct) for branch in each.branches]


def _parts(body: Sequence[Element], regions: Sequence[Region]) -> Iterator[list[Element]]:
    """The elements of a body, with each region as one part."""
    by_opening: dict[Element, list[Element]] = {
        region.opening: [region.opening, *region.body, region.closing] for region in regions
    }
    position = 0
    while position < len(body):
        element = body[position]
        part = by_opening.get(element, [element])
        position += len(part)
        yield part


def _runs(
    parts: Iterator[list[Element]], users: Sequence[Region], interrupts: Callable[[Statement], bool]
) -> Iterator[list[list[Element]]]:
    """Parts that hold users, with those between them wherever nothing interrupts."""
    run: list[list[Element]] = []
    gap: list[list[Element]] = []
    for part in parts:
        if not any(_within(user.opening, part) for user in users):
            gap.append(part)
            continue
        joined = [element for each in (*run[-1:], *gap, part) for element in each]
        if run and run[0][0].conditions == part[0].conditions and _is_clean(joined, interrupts):
            run += [*gap, part]
        else:
            yield from [run] if run else ()
            run = [part]
        gap = []
    yield from [run] if run else ()


def _within(element: Element, elements: Sequence[Element]) -> bool:
    return elements[0].start <= element.start <= elements[-1].end


def _is_clean(elements: Sequence[Element], interrupts: Callable[[Statement], bool]) -> bool:
    statements = [statement for element in elements for statement in element.find(Statement)]
    labels = {statement.label for statement in statements}
    unit = next(each for each in elements[0].ancestors() if each.is_unit)
    jumps = (each for each in unit.find(Statement) if not _within(each, elements))
    if any(labels.intersection(jump_labels(jump)) for jump in jumps):
        return False
    if any(jumps_out(elements)):
        return False
    return not any(isinstance(statement, Include | Unknown) or interrupts(statement) for statement in statements)

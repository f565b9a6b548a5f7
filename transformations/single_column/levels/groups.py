"""Chooses which sweeps become one loop, and where the items between them go."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field

from loki_offload.analysis import Symbol
from loki_offload.analysis.dependence import Footprint, Reordering
from loki_offload.transformations.notes import plain_data

from .counters import common_counter
from .items import Item, Sweep

LONGEST_LAG = 4
_MOST_TRIED = 200  # items after the first sweep


@plain_data
class Window:
    """Of one dimension, an array needs only so many neighbouring values at a time."""

    axis: int
    levels: int
    needs_start: bool  # the analysis of columns can tell that it is scratch only if it is first set as a whole


@dataclass(eq=False)
class Group:
    """At the level `k` of the fused loop, a sweep works on its own level `k + shifts[sweep]`."""

    direction: int
    shifts: dict[Sweep, int]
    windows: dict[Symbol, Window] = field(default_factory=dict)

    @property
    def counter(self) -> Symbol:
        counter = common_counter(self.shifts)
        assert counter
        return counter


Entry = Item | Group
# The windows that a group allows, between the items before and after it.
FindWindows = Callable[[Group, list[Item], list[Item]], dict[Symbol, Window]]


def items_of(entries: Sequence[Entry]) -> list[Item]:
    return [item for entry in entries for item in (entry.shifts if isinstance(entry, Group) else [entry])]


def footprints(entry: Entry) -> Iterator[Footprint]:
    return (item.footprint for item in items_of([entry]) if item.footprint)


class Grouping:
    """Sweeps are fused only if one of the `arrays` shrinks."""

    def __init__(self, reordering: Reordering, arrays: Collection[Symbol], find_windows: FindWindows) -> None:
        self._reordering, self._arrays, self._find_windows = reordering, arrays, find_windows

    def arranged(self, items: Sequence[Item]) -> list[Entry]:
        """The new order of items that may all move."""
        row, position = list[Entry](items), 0
        while position < len(row):
            first = row[position]
            if isinstance(first, Sweep) and (rest := self._with_group(first, row[:position], row[position + 1 :])):
                row[position:] = rest
            else:
                position += 1
        return row

    def _with_group(self, first: Sweep, before: list[Entry], later: list[Entry]) -> list[Entry]:
        used = {array for entry in (first, *later) for part in footprints(entry) for array in part.accesses}
        candidates = used.intersection(self._arrays)
        # An array that an earlier loop has gone through must keep all its levels.
        for part in (part for entry in before for part in footprints(entry)):
            candidates -= {array for array in candidates if self._reordering.goes_through(part, array)}
        if not candidates:
            return []
        directions = [first.direction]
        is_opposed = any(isinstance(entry, Sweep) and entry.direction != first.direction for entry in later)
        if is_opposed and self._reordering.can_be_reversed(first.footprint):
            directions.append(-first.direction)
        tried = [self._attempt(first, direction, before, later, ()) for direction in directions]
        group, row = max(tried, key=lambda pair: len(pair[0].windows))
        if group.windows and (misplaced := self._misplaced(group, row[row.index(group) + 1 :])):
            group, row = self._attempt(first, group.direction, before, later, misplaced)
            return row if group.windows and first not in misplaced else []
        return row if group.windows else []

    def _attempt(
        self, first: Sweep, direction: int, before: list[Entry], later: list[Entry], excluded: Collection[Sweep]
    ) -> tuple[Group, list[Entry]]:
        lags: dict[Sweep, dict[Sweep, int]] = {first: {}}  # by how many turns each must lag behind the earlier ones
        raised, lowered, last = list[Entry](), list[Entry](), 0
        for position, entry in enumerate(later[:_MOST_TRIED]):
            if entry in excluded or not self._passes(entry, lowered):
                lowered.append(entry)
            elif isinstance(entry, Sweep) and (own := self._lags(entry, list(lags), direction)) is not None:
                lags[entry], last = own, position + 1
            else:
                (raised if self._passes(entry, list(lags)) else lowered).append(entry)
        raised, lowered = ([entry for entry in each if entry in later[:last]] for each in (raised, lowered))
        group, after = Group(direction, _shifts(lags, direction)), [*lowered, *later[last:]]
        if any(sweep.loop for sweep in lags):
            group.windows = self._find_windows(group, items_of([*before, *raised]), items_of(after))
        return group, [*raised, group, *after]

    def _passes(self, entry: Entry, earlier: Sequence[Entry]) -> bool:
        pairs = (
            (first, own) for other in reversed(earlier) for first in footprints(other) for own in footprints(entry)
        )
        return all(self._reordering.are_independent(*pair) for pair in pairs)

    def _lags(self, sweep: Sweep, members: list[Sweep], direction: int) -> dict[Sweep, int] | None:
        """None if it cannot join them."""
        if common_counter([*members, sweep]) is None:
            return None
        if sweep.direction != direction and not self._reordering.can_be_reversed(sweep.footprint):
            return None
        lags = {}
        for member in members:
            distances = self._reordering.distances(member.footprint, sweep.footprint)
            if distances is None or any(abs(distance) > LONGEST_LAG for distance in distances):
                return None
            if distances:
                lags[member] = max(-direction * distance for distance in distances)
        return lags

    def _misplaced(self, group: Group, after: list[Entry]) -> list[Sweep]:
        """The sweeps that gain nothing here, and may do so with the later users of their arrays."""
        used = {
            array for entry in after for part in footprints(entry) for array in self._arrays if array in part.accesses
        }
        staying, found = list[Sweep](), list[Sweep]()
        for sweep in reversed(group.shifts):
            own = sweep.footprint.accesses.keys()
            is_wanted = own.isdisjoint(group.windows) and not used.isdisjoint(sweep.footprint.written)
            (found if is_wanted and all(self._passes(other, [sweep]) for other in staying) else staying).append(sweep)
        return found


def _shifts(lags: dict[Sweep, dict[Sweep, int]], direction: int) -> dict[Sweep, int]:
    """The longest sweep is not shifted, and the others as little as they can be."""
    delays: dict[Sweep, int] = {}
    for sweep, own in lags.items():
        delays[sweep] = max([0, *(delays[earlier] + lag for earlier, lag in own.items())])
    base = delays[max(delays, key=lambda sweep: sweep.element.end - sweep.element.start)]
    for sweep in reversed(lags):
        limits = (delays[later] - own[sweep] for later, own in lags.items() if sweep in own)
        delays[sweep] = min([max(delays[sweep], base), *limits])
    return {sweep: direction * (base - delay) for sweep, delay in delays.items()}

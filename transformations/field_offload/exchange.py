"""Places the fetches, syncs and restored views of a driver, around single regions or around whole residencies."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

from loki_offload.analysis import Designator, FieldGroups, Overwrites
from loki_offload.fortran import Edit, Element, compiled_when, insert_after, insert_before, under
from loki_offload.transformations.field_api import existence_tests, guarded, sync_host
from loki_offload.transformations.field_offload.driver import DriverVariables
from loki_offload.transformations.field_offload.fetching import Fetcher, HostSync, given_back, nullified
from loki_offload.transformations.field_offload.holding import Hold, Holds
from loki_offload.transformations.field_offload.other_names import host_uses, other_names
from loki_offload.transformations.field_offload.pointers import FieldPointer, merged
from loki_offload.transformations.field_offload.region import RegionOffload
from loki_offload.transformations.field_offload.reporting import transfers
from loki_offload.transformations.field_offload.restoring import NO_BLOCK, update_call
from loki_offload.transformations.field_offload.views import Update
from loki_offload.transformations.field_offload.write_only import prove_write_only
from loki_offload.transformations.offload import Plan
from loki_offload.transformations.syntax import squeezed

_RESTORING = "! Leave the views at the block that the loop came to last"


class Exchange:
    """GET_VIEW outdates the device copy and needs a fresh host copy, so views are restored only after a residency."""

    def __init__(
        self,
        offloads: Sequence[RegionOffload],
        variables: DriverVariables,
        groups: FieldGroups,
        overwrites: Overwrites,
        host_sync: HostSync,
    ) -> None:
        self._offloads, self._variables, self._overwrites = offloads, variables, overwrites
        self._host_sync: HostSync = host_sync
        self._finder = Holds(offloads, groups)
        self._holds: list[Hold] = []
        self._before: dict[Element, list[str]] = defaultdict(list)
        self._syncs: dict[Element, list[str]] = defaultdict(list)
        self._restores: dict[Element, list[str]] = defaultdict(list)
        self._postponed: dict[Hold, dict[str, list[Update]]] = defaultdict(dict)
        self._marks: dict[Element, list[str]] = defaultdict(list)  # last, so that they join the data region
        self._host_turns: list[Edit] = []
        self._plan = Plan(variables.driver, offloads[0].context)

    def edits(self, residency: bool) -> Iterator[Edit]:
        by_directives = self._offloads[0].by_directives
        if residency:
            self._holds = list(self._finder.of_all_groups() if by_directives else self._finder.of_each_group())
        if by_directives:
            self._place_directives()
        else:
            self._place_calls()
        if self._host_sync == "rdwr":
            self._restore_views()
        for offload in self._offloads:
            self._before[offload.region.opening] += [
                f"{name} = {NO_BLOCK}" for name in offload.indices.recorders.values()
            ]
            self._before[offload.region.opening] += _answers(offload)
        yield from self._host_turns
        for element, lines in self._before.items():
            yield insert_before(element, [*lines, *self._marks[element]])
        for element in dict.fromkeys([*self._syncs, *self._restores]):
            heading = [_RESTORING] if self._restores[element] else []
            yield insert_after(element, [*self._syncs[element], *heading, *self._restores[element]])

    def _in(self, hold: Hold) -> list[RegionOffload]:
        return [each for each in self._offloads if each.region in hold.residency.regions]

    def _held(self, hold: Hold) -> list[FieldPointer]:
        """The pointers of each region in a residency."""
        pointers = (pointer for offload in self._in(hold) for pointer in offload.pointers.values())
        return [
            each for each in pointers if hold.covers(each.variables[0]) and (each.by_directives or not each.shape_only)
        ]

    def _place_directives(self) -> None:
        for hold in self._holds:
            self._map(self._in(hold), merged(self._held(hold), hold.residency.first), hold.residency.body, hold)
        for offload in self._offloads:
            region = offload.region
            if not any(region in hold.residency.regions for hold in self._holds):
                self._map(
                    [offload], list(offload.pointers.values()), [region.opening, *region.body, region.closing], None
                )

    def _map(
        self, offloads: list[RegionOffload], pointers: list[FieldPointer], body: Sequence[Element], hold: Hold | None
    ) -> None:
        if not pointers:
            return
        prove_write_only(pointers, [each.views for each in offloads], body, self._overwrites)
        fetcher = self._fetcher(pointers, offloads, body[0])
        before, after, region = fetcher.by_directives()
        opening, closing = self._plan.add_region(region)
        self._before[body[0]] += before
        self._marks[body[0]] += opening
        self._syncs[body[-1]] += [*closing, *after]
        for pointer in pointers:
            parts = [(o.region, pointer) for o in offloads if squeezed(pointer.field) in o.pointers]
            residency = hold.residency if hold else None
            for transfer in transfers(parts, fetcher.test(pointer), residency, "rdwr"):
                self._plan.add_transfer(transfer)

    def _fetcher(self, pointers: list[FieldPointer], offloads: list[RegionOffload], start: Element) -> Fetcher:
        others = other_names(offloads, start, self._variables)
        fetcher = Fetcher(pointers, others, self._variables, self._plan, offloads[0].views.project)
        if any(other.on_host for other in others):
            from .host_turns import host_turns  # few drivers need it

            for offload in offloads:
                self._host_turns += host_turns(offload, host_uses(offload, offloads), fetcher.fields, start)
        return fetcher

    def _place_calls(self) -> None:
        held = {pointer: hold for hold in self._holds for pointer in self._held(hold)}
        for hold in self._holds:
            pointers = merged(self._held(hold), hold.residency.first)
            self._before[hold.residency.first] += nullified(pointers)
            self._syncs[hold.residency.last] += given_back(pointers, self._host_sync, self._plan)
            self._protect(
                hold.residency.last,
                [u.group for each in self._in(hold) for u in each.views.removed if hold.covers(u.group.variable)],
            )
        tests, fields = {}, defaultdict(list)
        for offload in self._offloads:
            region, pointers = offload.region, list(offload.pointers.values())
            if pointers:
                prove_write_only(pointers, [offload.views], region.body, self._overwrites)
            fetcher = self._fetcher(pointers, [offload], region.opening)
            before, after = fetcher.by_field_api(held)
            self._before[region.opening] += before
            leaving = [pointer for pointer in pointers if pointer not in held]
            self._syncs[region.closing] += [*after, *given_back(leaving, self._host_sync, self._plan)]
            around = [hold for hold in self._holds if hold.lasts_beyond(region.closing)]
            touched = self._finder.host_groups.items()
            groups = [
                g
                for statement, each in touched
                if any(hold.residency.holds(statement) for hold in around)
                for g in each
            ]
            groups += [update.group for update in offload.views.removed]
            kept = (hold for hold in self._holds if hold.residency.holds(region.closing))
            self._protect(region.closing, groups, list(kept))
            self._protect_fields(region.closing, around)
            for pointer in pointers:
                tests[pointer] = fetcher.test(pointer)
                fields[pointer.name, held.get(pointer) or region].append((region, pointer))
        for parts in fields.values():
            first = parts[0][1]
            residency = held[first].residency if first in held else None
            is_spared = not any(pointer.may_be_outdated for _, pointer in parts) and self._is_spared(first)
            for transfer in transfers(parts, tests[first], residency, "rdonly" if is_spared else self._host_sync):
                self._plan.add_transfer(transfer)

    def _is_spared(self, pointer: FieldPointer) -> bool:
        """Whether no restored view outdates a field."""
        view = pointer.variables[0]
        return all(each.restoring and each.restoring.spares(view) for each in self._offloads)

    def _protect(self, point: Element, groups: list[Designator], kept: Sequence[Hold] = ()) -> None:
        """The views of these groups are about to be used, and may show fields that others keep on the device."""
        beyond = (hold for hold in self._holds if hold.lasts_beyond(point))
        if self._host_sync != "none" and any(
            pointer.may_be_outdated for hold in beyond for pointer in self._held(hold)
        ):
            released = [group for group in groups if not any(hold.covers(group.variable) for hold in kept)]
            for group in {squeezed(each.spelt(len(each.steps))): each for each in released}.values():
                compiled = compiled_when([group.reference.statement.conditions], point.conditions)
                self._syncs[point] += under(compiled, self._finder.synced_in_full(group) or [])

    def _protect_fields(self, point: Element, around: list[Hold]) -> None:
        """A field that host code is about to use may share its memory with one that stays on the device."""
        if self._host_sync != "none" and any(pointer.written for hold in around for pointer in self._held(hold)):
            named = self._finder.host_fields.items()
            fields = (
                field for place, each in named if any(hold.residency.holds(place) for hold in around) for field in each
            )
            for field in {each.variable: each for each in fields}.values():
                length = len(field.steps)
                self._syncs[point] += guarded(existence_tests(field, length), [sync_host(field.spelt(length), "rdwr")])

    def _restore_views(self) -> None:
        for offload in self._offloads:
            holds = [
                hold for hold in self._holds if offload.region in hold.residency.regions and not offload.by_directives
            ]
            assert offload.restoring
            lines = offload.restoring.lines(offload.indices, partial(self._restore, holds))
            self._restores[offload.region.closing] += lines
        for hold, by_name in self._postponed.items():
            for name, updates in by_name.items():
                statements = [update.call for update in updates]
                compiled = compiled_when((each.conditions for each in statements), hold.residency.first.conditions)
                self._variables.add(name, f"integer :: {name}", statements)
                self._before[hold.residency.first] += under(compiled, [f"{name} = {NO_BLOCK}"])
                restore = guarded([f"{name} /= {NO_BLOCK}"], [update_call(updates[-1], name)])
                self._restores[hold.residency.last] += under(compiled, restore)

    def _restore(self, holds: list[Hold], update: Update, index: str) -> str:
        hold = next((each for each in holds if each.covers(update.group.variable)), None)
        if hold is None:
            return update_call(update, index)
        name = self._variables.named(f"last {update.text}", f"loki_last_{update.text}")
        self._postponed[hold].setdefault(name, []).append(update)
        return f"{name} = {index if update.index else 0}"


def _answers(offload: RegionOffload) -> list[str]:
    lines = ["! The device cannot ask the groups themselves"] if offload.answers else []
    for answer, users in offload.answers.values():
        lines += under(compiled_when((user.conditions for user in users), offload.region.opening.conditions), answer)
    return lines

"""Keeps plain data on the device between regions, by mapping it once around them all."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterator
from dataclasses import replace
from functools import cached_property

from loki_offload.analysis import Mode, Placement, Project, Region, Symbol, types_in
from loki_offload.directives import neutral_name
from loki_offload.fortran import Directive, Header, Statement
from loki_offload.transformations.data_offload.by_hand import sent_by
from loki_offload.transformations.data_offload.clauses import ClauseSelector, Storage
from loki_offload.transformations.data_offload.mapping import MappedItem
from loki_offload.transformations.residency import Residency, may_be_resident, residencies
from loki_offload.transformations.variables import attributes_on, may_be_shared

_FIELD_API_CALLS = ("get_device_data_", "get_host_data_", "sync_host_rd", "get_dims", "update_view")


class ResidentData:
    """An object stays with all its members, or not at all."""

    def __init__(
        self,
        mappings: dict[Region, list[MappedItem]],
        placements: dict[Region, Placement],
        selector: ClauseSelector,
        helpers: Collection[str],
    ) -> None:
        self._helpers = helpers
        self._mappings, self._placements, self._selector = mappings, placements, selector
        self._project: Project = selector.project
        self._found: dict[Hashable, list[Residency]] = {}

    def residencies(self) -> list[tuple[Residency, list[MappedItem]]]:
        """Each residency with what it maps, outer ones first."""
        by_root: dict[Symbol, dict[Region, list[MappedItem]]] = {}
        for region, mappings in self._mappings.items() if may_be_resident(list(self._mappings)) else ():
            for mapping in mappings:
                by_root.setdefault(mapping.item.variable.root, {}).setdefault(region, []).append(mapping)
        found: dict[tuple[int, int], tuple[Residency, list[MappedItem]]] = {}
        for root, uses in by_root.items():
            own = [mapping for mappings in uses.values() for mapping in mappings]
            if root.common is None and all(map(_can_stay, own)):
                for residency in self._longest(tuple(uses), self._interruptions(own)):
                    key = residency.first.start, -residency.last.end
                    found.setdefault(key, (residency, []))[1].extend(_merged(residency, uses))
        return [self._narrowed(*found[key]) for key in sorted(found) if found[key][1]]

    def _longest(self, users: tuple[Region, ...], interruptions: frozenset[Statement]) -> list[Residency]:
        """Most objects have the same users and interruptions, and share the search."""
        key = users, interruptions
        if key not in self._found:
            self._found[key] = list(residencies(users, list(self._mappings), interruptions.__contains__, anchored=True))
        return self._found[key]

    def _narrowed(self, residency: Residency, mappings: list[MappedItem]) -> tuple[Residency, list[MappedItem]]:
        regions = [region for region in self._mappings if residency.holds(region.opening)]
        items = [mapping.item for region in regions for mapping in self._mappings[region]]
        return replace(residency, regions=regions), self._selector.narrowed(mappings, items, residency.body)

    def _interruptions(self, own: list[MappedItem]) -> frozenset[Statement]:
        """The statements during which one object, of which `own` are all the mappings, cannot stay on the device."""
        root = own[0].item.variable.root
        storages = {self._selector.storage(mapping.item.variable) for mapping in own}
        attributes = {name for mapping in own for name in attributes_on(mapping.item.variable)}
        is_shared = not attributes.isdisjoint(("pointer", "target"))
        is_written = any(mapping.clause == "inout" for mapping in own)
        found = [
            statement for statement in self._host_code if self._needs_on_host(statement, root, is_shared, is_written)
        ]
        # Another name for the same memory would be mapped in its own right, and find it there already.
        for region, roots in self._roots_by_storage.items() if not self._same_everywhere else ():
            if any(mine.may_overlap(other) and roots[other] != {root} for mine in storages for other in roots):
                found += self._device_code[region]
        return frozenset(found)

    def _needs_on_host(self, statement: Statement, root: Symbol, is_shared: bool, is_written: bool) -> bool:
        project = self._project
        is_outside = not any(region.holds(statement) for region in self._mappings)
        if isinstance(statement, Directive):
            is_offload = statement.sentinel == "acc" or "target" in statement.mask
            if not is_outside:
                return is_written and any(each.root is root for each in sent_by(statement, project))
            return root.name in statement.mask and (is_offload or bool(neutral_name(statement)))
        is_header = is_outside and isinstance(statement, Header)
        if is_header and project.lookup(root.name, statement.parent or statement) is not root:
            return True
        effects = project.effects(statement)
        callees = [call.name for call in effects.invocations if not call.intrinsic]
        about_fields = callees and all(name in self._helpers or name.startswith(_FIELD_API_CALLS) for name in callees)
        if effects.unseen and (is_shared or (root.is_global and not about_fields)):
            return True
        if is_shared and effects.kept_types and not effects.kept_types.isdisjoint(types_in(root)):
            return True
        harmful = Mode.WRITE | Mode.REPOINT | (Mode.READ if is_written else Mode.NONE)
        return any(
            access.variable.root is root or (is_shared and may_be_shared(access))
            for access in effects.accesses
            if access.mode & harmful
        )

    @cached_property
    def _device_code(self) -> dict[Region, list[Statement]]:
        return {
            region: [
                line for line in region.statements if not isinstance(line, Directive) and placement.on_device(line)
            ]
            for region, placement in self._placements.items()
        }

    @cached_property
    def _host_code(self) -> list[Statement]:
        """The rest of what stands between the first region and the last, or in a construct around one."""
        regions = list(self._mappings)
        routine, markers = regions[0].routine, [end for region in regions for end in (region.opening, region.closing)]
        outermost = [element for element in routine.body if any(map(element.holds, markers))]
        on_device = {statement for statements in self._device_code.values() for statement in statements}
        near = (line for line in routine.statements if outermost[0].start <= line.start <= outermost[-1].end)
        return [statement for statement in near if statement not in on_device]

    @cached_property
    def _roots_by_storage(self) -> dict[Region, dict[Storage, set[Symbol]]]:
        found: dict[Region, dict[Storage, set[Symbol]]] = {region: {} for region in self._mappings}
        for region, mappings in self._mappings.items():
            for variable in (mapping.item.variable for mapping in mappings):
                found[region].setdefault(self._selector.storage(variable), set()).add(variable.root)
        return found

    @cached_property
    def _same_everywhere(self) -> bool:
        """Whether all regions map the same items, so that none is mapped in a new order."""
        return len({frozenset(each.text.lower() for each in mappings) for mappings in self._mappings.values()}) == 1


def _merged(residency: Residency, uses: dict[Region, list[MappedItem]]) -> Iterator[MappedItem]:
    """One mapping for each item that surely exists."""
    by_text: dict[str, list[MappedItem]] = {}
    for region in residency.regions:
        for mapping in uses[region]:
            by_text.setdefault(mapping.text.lower(), []).append(mapping)
    certain = {mapping for region in filter(residency.always_enters, residency.regions) for mapping in uses[region]}
    for same in by_text.values():
        if model := next((mapping for mapping in same if mapping in certain and not mapping.reached.compiled), None):
            item = replace(model.item, accesses=[access for mapping in same for access in mapping.item.accesses])
            for mapping in same:
                item.mode |= mapping.item.mode
            yield replace(model, item=item, clause="inout" if item.mode & Mode.WRITE else "in")


def _can_stay(mapping: MappedItem) -> bool:
    picks_elements = any(link.symbol is None or link.symbol.rank for link in mapping.item.links[:-1])
    return mapping.clause in ("in", "inout") and mapping.text == mapping.item.text and not picks_elements

"""Keeps plain data on the device between regions, by mapping it once around them all."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from loki_offload.analysis import Mode, Placement, Project, Region, Symbol
from loki_offload.directives import neutral_name
from loki_offload.fortran import Call, Directive, Header, Statement
from loki_offload.transformations.data_offload.clauses import ClauseSelector
from loki_offload.transformations.data_offload.mapping import Mapping
from loki_offload.transformations.residency import Residency, may_be_resident, residencies
from loki_offload.transformations.variables import attributes_on, may_be_shared

_FIELD_API_CALLS = ("get_device_data_", "get_host_data_", "sync_host_rd", "get_dims", "update_view")


class ResidentData:
    """An object stays with all its members, or not at all."""

    def __init__(
        self, mappings: dict[Region, list[Mapping]], placements: dict[Region, Placement], selector: ClauseSelector
    ) -> None:
        self._mappings, self._placements, self._selector = mappings, placements, selector
        self._project: Project = selector.project

    def residencies(self) -> list[tuple[Residency, list[Mapping]]]:
        """Each residency with what it maps, outer ones first."""
        by_root: dict[Symbol, dict[Region, list[Mapping]]] = {}
        for region, mappings in self._mappings.items() if may_be_resident(list(self._mappings)) else ():
            for mapping in mappings:
                by_root.setdefault(mapping.item.variable.root, {}).setdefault(region, []).append(mapping)
        found: dict[tuple[int, int], tuple[Residency, list[Mapping]]] = {}
        for root, uses in by_root.items():
            own = [mapping for mappings in uses.values() for mapping in mappings]
            if root.common is None and all(map(_can_stay, own)):
                for residency in residencies(
                    list(uses), list(self._mappings), partial(self._interrupts, own), anchored=True
                ):
                    key = residency.first.start, -residency.last.end
                    shared = replace(
                        residency, regions=[each for each in self._mappings if residency.holds(each.opening)]
                    )
                    found.setdefault(key, (shared, []))[1].extend(self._merged(residency, uses))
        return [found[key] for key in sorted(found) if found[key][1]]

    def _merged(self, residency: Residency, uses: dict[Region, list[Mapping]]) -> Iterator[Mapping]:
        by_text: dict[str, list[Mapping]] = {}
        for region in residency.regions:
            for mapping in uses[region]:
                by_text.setdefault(mapping.text.lower(), []).append(mapping)
        certain = [each for region in filter(residency.always_enters, residency.regions) for each in uses[region]]
        items = [
            each.item
            for region, mappings in self._mappings.items()
            if residency.holds(region.opening)
            for each in mappings
        ]
        for same in by_text.values():
            if model := next((each for each in same if each in certain and not each.compiled), None):
                item = replace(model.item, accesses=[access for each in same for access in each.item.accesses])
                for each in same:
                    item.mode |= each.item.mode
                others = [each for each in items if each.variable != item.variable]
                merged = replace(model, item=item, clause="inout" if item.mode & Mode.WRITE else "in")
                yield self._selector.narrowed(merged, others, residency.body)

    def _interrupts(self, own: list[Mapping], statement: Statement) -> bool:
        root, project = own[0].item.variable.root, self._project
        region = next((each for each in self._mappings if each.holds(statement)), None)
        if isinstance(statement, Directive):
            named = root.name in statement.mask
            return (
                not region
                and named
                and (statement.sentinel == "acc" or "target" in statement.mask or bool(neutral_name(statement)))
            )
        if (
            not region
            and isinstance(statement, Header)
            and project.lookup(root.name, statement.parent or statement) is not root
        ):
            return True
        effects = project.effects(statement)
        variables = {each.item.variable for each in own}
        if region and self._placements[region].on_device(statement):
            # Another name for the same memory would be mapped in its own right, and find it there already.
            others = [each.item for each in self._mappings[region] if each.item.variable.root is not root]
            overlaps = (self._selector.may_overlap(mine, other.variable) for mine in variables for other in others)
            return len(self._mappings) > 1 and any(overlaps) and not self._same_everywhere()
        shared = any(not attributes_on(each, project).isdisjoint(("pointer", "target")) for each in variables)
        about_fields = isinstance(statement, Call) and statement.name.startswith(_FIELD_API_CALLS)
        if effects.unseen and (shared or (root.is_global and not about_fields)):
            return True
        harmful = Mode.WRITE | Mode.REPOINT | (Mode.READ if any(each.clause == "inout" for each in own) else Mode.NONE)
        return any(
            access.variable.root is root or (shared and may_be_shared(access, project))
            for access in effects.accesses
            if access.mode & harmful
        )

    def _same_everywhere(self) -> bool:
        """Whether all regions map the same items, so that none is mapped in a new order."""
        return len({frozenset(each.text.lower() for each in mappings) for mappings in self._mappings.values()}) == 1


def _can_stay(mapping: Mapping) -> bool:
    picks_elements = any(link.symbol is None or link.symbol.rank for link in mapping.item.links[:-1])
    return mapping.clause in ("in", "inout") and mapping.text == mapping.item.text and not picks_elements

"""Finds the fewest directives that map some data in a safe order."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from loki_offload.transformations.offload.entries import Guard, Mapping, Region


def layers(mappings: Sequence[Mapping]) -> list[list[Mapping]]:
    """The mappings of each directive, outermost first. A parent and its member may not share one."""
    plain = [mapping for mapping in mappings if not (mapping.compiled or mapping.guards)]
    outermost = min((mapping.level for mapping in plain), default=0)
    groups: dict[tuple[int, str, tuple[Guard, ...], bool], list[Mapping]] = {}
    for mapping in mappings:
        level = min(outermost, mapping.level) if _is_free(mapping) else mapping.level
        key = level, mapping.compiled, mapping.guards, mapping.clause == "deviceptr"
        groups.setdefault(key, []).append(mapping)
    return [groups[key] for key in sorted(groups, key=lambda key: key[:2])]


def can_merge(outer: Region, inner: Region) -> bool:
    plain = all(region.structured and not (region.condition or region.other_clauses) for region in (outer, inner))
    return plain and outer.queue == inner.queue


def merged(outer: Region, inner: Region) -> Region:
    """One region for two that start and end together."""
    further = unmapped(inner.mappings, outer.mappings)
    roots = {mapping.path[:1] for mapping in outer.mappings} & {mapping.path[:1] for mapping in further}
    earlier = (mapping for mapping in outer.mappings if not _is_free(mapping) or mapping.path[:1] in roots)
    deeper = 1 + max((mapping.level for mapping in earlier), default=-1)
    further = [
        replace(mapping, level=mapping.level + deeper, shares_memory=mapping.shares_memory or mapping.path[:1] in roots)
        for mapping in further
    ]
    return replace(inner, mappings=(*outer.mappings, *further), comment=outer.comment or inner.comment)


def unmapped(mappings: Sequence[Mapping], around: Sequence[Mapping]) -> list[Mapping]:
    """The mappings, but for those which only say that something is present that those `around` have put there."""
    builds = {(_name(mapping), mapping.compiled) for mapping in around if mapping.allocates}
    return [
        mapping
        for mapping in mappings
        if mapping.clause != "present"
        or builds.isdisjoint((_name(mapping), compiled) for compiled in ("", mapping.compiled))
    ]


def _name(mapping: Mapping) -> str:
    return (mapping.text + mapping.section).lower()


def _is_free(mapping: Mapping) -> bool:
    """Whether it needs nothing to be mapped before it."""
    return not mapping.shares_memory and len(mapping.path) == 1

"""Turns a choice among the loops into the sources and the selection that the user would have given."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from loki_offload.analysis import callee_names
from loki_offload.analysis.selection import Selection
from loki_offload.analysis.sources import Sources
from loki_offload.diagnostics import Diagnostic, Location, Refusal
from loki_offload.directives import neutral
from loki_offload.fortran import Call, Edit, Source, apply_edits, insert_after, insert_before, remove
from loki_offload.scheduler.regions.search import Find, Search, below, entry_of, is_device_call
from loki_offload.scheduler.regions.stretches import Stretch
from loki_offload.transformations.block_loops import block_loops_in


@dataclass(frozen=True, eq=False)
class Candidate:
    """A stretch as plain data, since a run may free syntax trees. Routines are given by their addresses."""

    routine: str
    place: Location
    lines: range
    reached: frozenset[str]
    device_calls: frozenset[str]  # every name that they go by
    has_views: bool
    edits: tuple[Edit, ...]  # to offload it
    unmarking: tuple[Edit, ...]  # to leave it on the host
    obstacle: Diagnostic | None


class Marking:
    def __init__(self, search: Search) -> None:
        self._search, self._sources = search, search.project.sources
        self.candidates = [self._candidate(find) for find in search.finds]
        self._calls = {find.item: {call.name for call in search.calls(find.item)} for find in search.finds}

    def sources(self, chosen: Collection[Candidate]) -> Sources:
        drivers = {each.routine for each in chosen}
        by_source: dict[Source, list[Edit]] = {}
        for each in self.candidates:
            for edit in each.edits if each in chosen else each.unmarking if each.routine in drivers else ():
                by_source.setdefault(edit.source, []).append(edit)
        changes: dict[Path, Source] = {source.path: apply_edits(source, own) for source, own in by_source.items()}
        return self._sources.with_changes({**self._sources.edited, **changes})

    def selection(self, chosen: Collection[Candidate]) -> Selection:
        """Host code is not followed, so that no pass takes it for a kernel."""
        search, selection = self._search, self._search.project.selection
        routines = dict(selection.routines)
        kernels = {address for each in chosen for address in each.reached}
        kernels |= {item.address for item in below(search.others)}
        for item in below(search.hosts):
            own, entry = [each for each in chosen if each.routine == item.address], entry_of(item, search.project)
            if own:
                keys = search.hosts[item]
                on_host = sorted(self._calls[item].difference(*(each.device_calls for each in own)))
                changed = {key: value for key, value in keys.items() if value != selection.default.get(key)}
                blocked = (*keys.get("block", ()), *on_host)
                routines[item.name] = {**changed, "role": "driver", "block": blocked, "host_calls": on_host}
            elif item in search.hosts and item.role == "driver" and item.address in kernels:
                routines[item.name] = {**entry, "role": "kernel"}
            elif entry and item.address not in kernels and (item in search.hosts or not entry.get("role")):
                routines[item.name] = {**entry, "role": None, "expand": False}
        return replace(selection, routines=routines)

    def _candidate(self, find: Find) -> Candidate:
        stretch, obstacle, scopes = find.stretch, find.obstacle, self._search.project.scopes
        edits: tuple[Edit, ...] = ()
        try:
            edits = () if stretch.marks or obstacle else tuple(self._marks(stretch))
        except Refusal as refusal:
            obstacle = refusal.diagnostics[0]
        calls = (call for call in self._search.calls(find.item) if is_device_call(call, stretch))
        return Candidate(
            find.item.address,
            stretch.head.location,
            range(stretch.body[0].location.line, stretch.routine.source.locate(stretch.body[-1].end - 1).line + 1),
            frozenset(item.address for item in find.reached),
            frozenset(name for call in calls for name in callee_names(call, scopes)),
            any(isinstance(each, Call) and each.name == "update_view" for each in stretch.statements),
            edits,
            (remove(stretch.marks.opening), remove(stretch.marks.closing)) if stretch.marks else (),
            obstacle,
        )

    def _marks(self, stretch: Stretch) -> Iterator[Edit]:
        yield insert_before(stretch.body[0], [neutral("data")])
        recognised = block_loops_in(stretch.routine, stretch.body, self._search.project)
        yield from (insert_before(loop, [neutral("driver-loop")]) for loop in stretch.loops if loop not in recognised)
        yield insert_after(stretch.body[-1], [neutral("end data")])

"""Goes down from the drivers through host code, and stops at the block loops."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from loki_offload.analysis import Invocation, Item, Project, listed, parallel_around, pure_surroundings
from loki_offload.diagnostics import Diagnostic, Refusal
from loki_offload.fortran import Directive, Element
from loki_offload.scheduler.regions.mapped_by_hand import MappedByHand
from loki_offload.scheduler.regions.option import is_auto_for
from loki_offload.scheduler.regions.stretches import LoopTest, Stretch, lead_of, marked_stretches, sharing_of, stretches
from loki_offload.scheduler.regions.threads import work_of_single_threads

_INHERITED = ("options", "lib", "mode")
_DIRECTIVE = re.compile(r"\$(omp|loki)")
_OFFLOADING = re.compile(r"target|parallel|kernels|serial|loop")


@dataclass(frozen=True)
class Find:
    """A stretch, all the routines that its device code leads to, and what rules it out before any pass has seen it."""

    item: Item
    stretch: Stretch
    reached: frozenset[Item]
    obstacle: Diagnostic | None


class Search:
    """`hosts` are the routines on the way, each with the item keys that it would have as a driver.

    Only files with a directive or one of the `words` are parsed for loops; without words, all are.
    With `promised`, the user keeps the data of the loops on the device.
    """

    def __init__(
        self, project: Project, auto: bool, test: LoopTest, words: Iterable[str] = (), promised: bool = False
    ) -> None:
        self.project, self._test, self._words = project, test, tuple(words)
        drivers = [item for item in project.call_tree.items.values() if item.role == "driver"]
        self.hosts: dict[Item, Mapping[str, Any]] = {
            each: each.keys for each in drivers if is_auto_for(each.keys, auto)
        }
        self.others = [item for item in drivers if item not in self.hosts]
        self.unread: list[Diagnostic] = []
        self.without_source: dict[str, None] = {}
        self._threaded: dict[Item, Element] = {}  # with the loop or parallel region that calls it
        found = list(self._walk())
        for driver in self.others:
            self._threaded |= {each: driver.routine.header for each in below(driver.callees) if each.role != "driver"}
        self._mapped = MappedByHand(self.hosts, project) if found and not promised else None
        self.finds = [Find(item, each, reached, self._obstacle(item, each)) for item, each, reached in found]

    def calls(self, item: Item) -> list[Invocation]:
        """Those that the call tree follows."""
        calls = self.project.summaries.invocations(item.routine)
        return [call for call in calls if not call.intrinsic and not self.project.excludes(call)]

    def _walk(self) -> Iterator[tuple[Item, Stretch, frozenset[Item]]]:
        queue = list(self.hosts)
        for item in queue:
            callees = item.callees
            if self._may_have_loops(item):
                own, calls = self._stretches(item), self.calls(item)
                for stretch in own:
                    inside = [call for call in calls if is_device_call(call, stretch)]
                    calls = [call for call in calls if call not in inside]
                    reached = below(self._callees(item, inside))
                    self._threaded |= dict.fromkeys(reached, stretch.head)
                    yield item, stretch, frozenset(reached)
                for call in calls:
                    if team := parallel_around(call.reference.statement):
                        self._threaded |= dict.fromkeys(below(self._callees(item, [call])), team)
                callees = self._callees(item, calls)
            excluded = self.project.selection.excluded_by(item.keys)
            edges = (each for each in self.project.digests.edges(item.address) if not listed(each[0], excluded))
            self.without_source.update({edge[2]: None for edge in edges if edge[2:]})
            inherited = {key: self.hosts[item][key] for key in _INHERITED if key in self.hosts[item]}
            for callee in callees:
                own_keys = entry_of(callee, self.project)
                if callee not in self.hosts and not (callee.ignored or callee.implicit or own_keys.get("role")):
                    self.hosts[callee] = {**callee.keys, **inherited, **own_keys}
                    queue.append(callee)

    def _may_have_loops(self, item: Item) -> bool:
        text = self.project.sources.source(item.path).text.lower()
        return not self._words or bool(_DIRECTIVE.search(text)) or any(word in text for word in self._words)

    def _stretches(self, item: Item) -> list[Stretch]:
        try:
            if is_auto_for(self.hosts[item], True):
                return stretches(item.routine, self.project, self._test)
            return marked_stretches(item.routine, self.project)
        except Refusal as refusal:
            self.unread.append(refusal.diagnostics[0])
            return []

    def _callees(self, item: Item, calls: list[Invocation]) -> list[Item]:
        addresses = {self.project.scopes.address(routine) for call in calls for routine in call.routines}
        return [callee for callee in item.callees if callee.address in addresses]

    def _obstacle(self, item: Item, stretch: Stretch) -> Diagnostic | None:
        """The passes take a driver's marks on trust in these matters."""
        routine, form = item.routine, "block-loop-form"
        if caller := self._threaded.get(item):
            message = f"`{routine.name}` is also called from a block loop or by several threads"
            return caller.error(form, message, "give that caller a copy of the routine")
        if stretch.marks:
            return None
        if team := parallel_around(stretch.body[0]):
            return team.error(form, "it is within an OpenMP construct that cannot be dropped", "move it out")
        if not self.project.sources.is_current(routine.source):
            return stretch.head.error("hidden-code", "it is in an included file", "pass --cpp, or write its text out")
        if obstacle := next(pure_surroundings(stretch.body[0], form), None):
            return obstacle
        for loop in stretch.loops:
            if directive := next(filter(_offloads, (*lead_of(loop), *loop.find(Directive))), None):
                return directive.error(form, "it has offload directives of its own", "remove them, or leave it to them")
            if (sharing := sharing_of(loop)) and not parallel_around(loop) and "parallel" not in sharing[0].mask:
                message = "it is shared out among the threads of a parallel region in another routine"
                return sharing[0].error(form, message, "move the loop to that routine, or the region to this one")
        if self._mapped and (obstacle := next(self._mapped.obstacles(stretch), None)):
            return obstacle
        return next(work_of_single_threads(stretch, self.project), None)


def is_device_call(call: Invocation, stretch: Stretch) -> bool:
    """In a region that the user has marked, a call outside the loops may be one too."""
    statement = call.reference.statement
    return stretch.holds(statement) if stretch.marks else any(loop.holds(statement) for loop in stretch.loops)


def below(items: Iterable[Item]) -> list[Item]:
    """Some routines with all that they lead to."""
    seen = dict.fromkeys(items)
    found = list(seen)
    for item in found:
        new = [callee for callee in item.callees if callee not in seen]
        seen.update(dict.fromkeys(new))
        found += new
    return found


def entry_of(item: Item, project: Project) -> dict[str, Any]:
    """What `routines` says of it."""
    routines = project.selection.routines
    return {**routines.get(item.name.rpartition("#")[2], {}), **routines.get(item.name, {})}


def _offloads(directive: Directive) -> bool:
    if directive.sentinel == "acc":
        return _OFFLOADING.match(directive.mask) is not None
    return directive.starts_with("omp", "target") and not re.match(r"target\s*(data|enter|exit|update)", directive.mask)

"""The call tree in parts that can be worked on one after the other."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from loki_offload.fortran import Edit
from loki_offload.passes import Context, Transformation
from loki_offload.transformations.notes import plain_data


@plain_data
class Member:
    """The fact that a routine may be transformed, with the `functions` of its digest."""

    functions: tuple[str, ...]


@dataclass
class Part:
    """A file, or several that call each other, with the addresses of their routines.

    All its callers have a smaller `depth`, so the parts of one depth can be worked on side by side.
    """

    paths: list[Path]
    drivers: list[str] = field(default_factory=list)
    routines: list[str] = field(default_factory=list)
    depth: int = 0


class FindParts(Transformation):
    """Leave the parts as facts, callers first. The steps add no calls, so they hold for all of them."""

    def transform(self, context: Context) -> Iterable[Edit]:
        project, facts = context.project, context.facts
        items = {each.address: each for each in project.call_tree.items.values() if not each.ignored}
        callees: dict[Path, dict[Path, None]] = {each.path: {} for each in items.values()}
        facts.forget(Member)
        facts.forget(Part)
        for address, item in items.items():
            facts.add(address, Member(tuple(project.digests.digest(address).get("functions", ()))))
            # Among these are calls that the tree does not follow from here, but reaches another way.
            reached = (items[each] for edge in project.digests.edges(address) for each in edge[1] if each in items)
            callees[item.path].update(dict.fromkeys(each.path for each in reached))
        parts = [Part(sorted(paths)) for paths in _cycles_together(callees)]
        part_of = {path: part for part in parts for path in part.paths}
        for part in parts:
            for callee in (part_of[callee] for path in part.paths for callee in callees[path]):
                callee.depth = max(callee.depth, part.depth + (callee is not part))
        for part in sorted(parts, key=lambda part: part.depth):
            facts.add("", part)
        for address, item in items.items():
            part_of[item.path].routines.append(address)
            part_of[item.path].drivers += [address] * (item.role == "driver")
        return ()


def _cycles_together(callees: Mapping[Path, Iterable[Path]]) -> Iterator[list[Path]]:
    """The strongly connected components in topological order, by Kosaraju's method."""
    callers: dict[Path, list[Path]] = {path: [] for path in callees}
    for caller, paths in callees.items():
        for path in paths:
            callers[path].append(caller)
    seen: set[Path] = set()
    finished = [each for path in callees for each in _postorder(path, callees, seen)]
    seen.clear()
    return filter(None, (list(_postorder(path, callers, seen)) for path in reversed(finished)))


def _postorder(start: Path, edges: Mapping[Path, Iterable[Path]], seen: set[Path]) -> Iterator[Path]:
    stack = [] if start in seen else [(start, iter(edges[start]))]
    seen.add(start)
    while stack:
        if following := next((each for each in stack[-1][1] if each not in seen), None):
            seen.add(following)
            stack.append((following, iter(edges[following])))
        else:
            yield stack.pop()[0]

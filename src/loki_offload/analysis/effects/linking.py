"""Combines digests into summaries, bottom-up over the call graph and without parsing anything."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from loki_offload.analysis.effects.access import Mode
from loki_offload.analysis.effects.aliases import LONGEST_PATH
from loki_offload.analysis.effects.digests import Digest
from loki_offload.analysis.incremental.digest_cache import DigestCache
from loki_offload.analysis.names.addresses import SHARED, home_of

_READ, _WRITE, _UPDATE = int(Mode.READ), int(Mode.WRITE), int(Mode.UPDATE)
_UNUSED = (("", int(Mode.INQUIRE)),)


@dataclass(slots=True)
class Linked:
    """A summary in terms of addresses. A statement is given by its routine and its place in that."""

    dummies: dict[str, list[tuple[str, int]]]  # for each, the modes by member path: "" or such as "%t"
    outside: dict[str, int]
    host_only: tuple[str, int] | None
    unseen: tuple[str, int] | None
    kept_types: list[str]
    calls_indirectly: bool


class Linker:
    def __init__(self, digests: DigestCache) -> None:
        self._digests = digests
        self.known: dict[str, Linked] = {}

    def linked(self, address: str) -> Linked:
        # A stack of our own, as call chains may be deeper than Python's.
        pending, in_progress = [address], dict[str, Digest]()
        while pending:
            current = pending[-1]
            if current in self.known:
                pending.pop()
            elif current in in_progress:
                self.known[current] = self._link(current, in_progress.pop(current))
            else:
                digest = in_progress[current] = self._digests.digest(current)
                pending += [callee for callee, _ in digest["calls"] if callee not in in_progress]
        return self.known[address]

    def _link(self, address: str, digest: Digest) -> Linked:
        modes = dict(digest["modes"])
        host_only = (address, digest["host_only"]) if "host_only" in digest else None
        unseen = (address, digest["unseen"]) if "unseen" in digest else None
        kept_types, calls_indirectly = set(digest.get("kept_types", ())), "calls_indirectly" in digest
        aliases, own, home = digest.get("aliases"), f"{address}|", home_of(address)
        for callee_address, arguments in digest["calls"]:
            # Only a recursive call finds its callee unfinished.
            callee = self.known.get(callee_address) or self._link(
                callee_address, self._digests.from_intents(callee_address)
            )
            host_only, unseen = host_only or callee.host_only, unseen or callee.unseen
            kept_types.update(callee.kept_types)
            calls_indirectly = calls_indirectly or callee.calls_indirectly
            reached = [
                (variable + members, mode)
                for dummy, variable in arguments.items()
                for members, mode in callee.dummies.get(dummy, _UNUSED)
            ]
            # Only a routine in the same file can be inside this one, and see its variables.
            if callee_address.startswith(home):
                reached += [(_as_own(variable, own), mode) for variable, mode in callee.outside.items()]
            else:
                reached += callee.outside.items()
            if aliases:
                reached += list(_through_aliases(reached, aliases))
            for variable, mode in reached:
                modes[variable] = modes.get(variable, 0) | mode
        return Linked(*_sorted_out(modes, digest), host_only, unseen, sorted(kept_types), calls_indirectly)


def _as_own(variable: str, prefix: str) -> str:
    """A host's address for one of its variables that an internal routine uses."""
    name = variable.removeprefix(prefix)
    return variable if name.startswith(SHARED) else name


def _sorted_out(modes: dict[str, int], digest: Digest) -> tuple[dict[str, list[tuple[str, int]]], dict[str, int]]:
    """The modes of dummies and those of data outside the routine, without those of local variables."""
    dummies: dict[str, list[tuple[str, int]]] = {}
    outside = {}
    names, by_value = set(digest["dummies"]), digest.get("by_value", ())
    for variable, mode in sorted(modes.items()):  # so that moving a statement changes no summary
        if "|" in variable:
            outside[variable] = mode
        elif (name := variable.partition("%")[0]) in names:
            kept = mode & ~_WRITE | _READ if name in by_value and mode & _WRITE else mode
            dummies.setdefault(name, []).append((variable[len(name) :], kept))
    return dummies, outside


def _through_aliases(reached: Iterable[tuple[str, int]], links: list[list[str]]) -> Iterator[tuple[str, int]]:
    for variable, mode in reached:
        found = [variable] if mode & _UPDATE else []
        for current in found:
            for pointer, target in links:
                if f"{current}%".startswith(f"{pointer}%") or pointer.startswith(f"{current}%"):
                    other = target + current[len(pointer) :]
                    if other not in found and other.rpartition("|")[2].count("%") <= LONGEST_PATH:
                        found.append(other)
                        yield other, mode & _UPDATE

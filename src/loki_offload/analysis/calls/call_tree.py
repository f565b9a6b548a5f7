"""The routines that the seeds lead to, with their roles."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterator, Mapping, ValuesView
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from loki_offload.analysis.calls.callee_names import routine_names
from loki_offload.analysis.calls.implicit_calls import FINALISATION
from loki_offload.analysis.incremental.digest_cache import DigestCache
from loki_offload.analysis.names.addresses import AddressedScopes, home_of, name_of, short_name
from loki_offload.analysis.selection import Selection, listed
from loki_offload.diagnostics import Diagnostic, Location
from loki_offload.fortran import Entry
from loki_offload.fortran.units import Routine


@dataclass(eq=False)
class Item:
    """A routine of the call tree, with the keys that the configuration gives it. Only `routine` parses its file."""

    address: str
    scopes: AddressedScopes = field(repr=False)
    keys: Mapping[str, Any]
    ignored: bool = False  # followed and analysed, but not transformed
    implicit: bool = False  # reached only through operators, defined assignment or finalisers
    callees: list[Item] = field(default_factory=list, repr=False)

    @cached_property
    def routine(self) -> Routine:
        return self.scopes.routine(self.address)

    @property
    def name(self) -> str:
        """The qualified name."""
        return name_of(self.address)

    @property
    def path(self) -> Path:
        """The source that holds the routine, itself or by including it."""
        return self.scopes.sources.path(home_of(self.address))

    @property
    def role(self) -> str:
        """What only implicit calls reach has none, so that it adds no file to the output unless it has to change."""
        return "" if self.ignored or self.implicit else str(self.keys.get("role") or "")


class _Items(Mapping[Routine, Item]):
    """Items by routine. Going through the values parses nothing."""

    def __init__(self, by_address: dict[str, Item], scopes: AddressedScopes) -> None:
        self._by_address, self._scopes = by_address, scopes

    def __getitem__(self, routine: Routine) -> Item:
        if not isinstance(routine, Routine) or routine.is_interface:
            raise KeyError(routine)
        return self._by_address[self._scopes.address(routine)]

    def __iter__(self) -> Iterator[Routine]:
        return (item.routine for item in self._by_address.values())

    def __len__(self) -> int:
        return len(self._by_address)

    def values(self) -> ValuesView[Item]:
        return self._by_address.values()


class CallTree:
    """`items` are in the order found, callers first unless there is recursion or sharing."""

    def __init__(self, selection: Selection, scopes: AddressedScopes, digests: DigestCache) -> None:
        self._selection, self._scopes, self._digests = selection, scopes, digests
        self.diagnostics: list[Diagnostic] = []
        seeds = dict.fromkeys(self._seeds())
        found, edges = self._explore(list(seeds))
        by_address = {address: found[address] for address in seeds}
        for address in found.keys() - _reached_by_name(list(seeds), edges):
            found[address].implicit = True
        queue = list(by_address.values())
        for item in queue:
            for names, callees, *call in edges[item.address]:
                if call and not item.implicit:
                    self._report_missing(item, names, *call)
                for address in callees:
                    callee, patterns = found[address], item.keys.get("ignore")
                    ignored = item.ignored or bool(patterns and listed(routine_names(callee.name), patterns))
                    ignored = ignored or FINALISATION in names  # no device runs a finaliser
                    if address not in by_address or (callee.ignored and not ignored):
                        by_address[address], callee.ignored = callee, ignored
                        queue.append(callee)
        self.items: Mapping[Routine, Item] = _Items(by_address, scopes)

    def by_file(self, *roles: str) -> dict[Path, list[Item]]:
        """The items that have one of some roles."""
        found: dict[Path, list[Item]] = {}
        for item in self.items.values():
            if item.role in roles:
                found.setdefault(item.path, []).append(item)
        return found

    def with_role(self, role: str) -> list[Routine]:
        return [item.routine for item in self.items.values() if item.role == role]

    def _explore(self, seeds: list[str]) -> tuple[dict[str, Item], dict[str, list[Any]]]:
        """Every routine reached, and its edges. Depth first, so that a callee's tree is still at hand in its turn."""
        found = {address: self._item(address) for address in seeds}
        edges: dict[str, list[Any]] = {}
        pending, stopwatch = list(found.values()), self._scopes.sources.stopwatch
        while pending:
            item = pending.pop()
            stopwatch.position = ("analysing routines", len(edges), len(found))
            excluded = self._selection.excluded_by(item.keys)
            own = self._digests.edges(item.address) if item.keys.get("expand") else ()
            edges[item.address] = [edge for edge in own if not listed(edge[0], excluded)]
            for address in dict.fromkeys(address for edge in edges[item.address] for address in edge[1]):
                if address not in found:
                    found[address] = self._item(address)
                    pending.append(found[address])
                item.callees.append(found[address])
        return found, edges

    def _item(self, address: str) -> Item:
        return Item(address, self._scopes, self._selection.keys_for(name_of(address)))

    def _seeds(self) -> Iterator[str]:
        seeds = set(self._selection.seeds)
        for seed in self._selection.routines:
            name = seed.rpartition("#")[2]
            surfaces = {path: self._digests.answers.surface(path) for path in self._scopes.sources.candidates(name)}
            defined = (f"{path}|{label}" for path, surface in surfaces.items() for label in surface.routines)
            found = [each for each in defined if seed in (name_of(each), short_name(each))]
            yield from found if seed in seeds else ()
            if not found and not any(seed in each.modules for each in surfaces.values()):
                self._report_missing_seed(seed, name)

    def _report_missing_seed(self, seed: str, name: str) -> None:
        import difflib

        close = difflib.get_close_matches(name, self._scopes.sources.names, 1)
        way_out = f"did you mean `{close[0]}`?" if close and close != [name] else "add its folder with --source"
        message = f"no source defines the routine `{seed}`"
        location = self._selection.locations.get(seed)
        # Shared configurations name routines that a build may lack, but a near miss is a typing error.
        misspelt = close != [name] and difflib.get_close_matches(name, close, 1, 0.85)
        if entry := self._scopes.sources.entry(name):
            message, way_out = _about_entry(entry)
        if lookalike := self._scopes.sources.lookalike(name):
            message, way_out = _about_lookalike(name, *lookalike)
        severity: Literal["error", "warning"] = "error" if misspelt or lookalike else "warning"
        self.diagnostics.append(Diagnostic("missing-routine", message, location, way_out, (), severity))

    def _defines(self, path: Path, name: str) -> bool:
        return name in map(short_name, self._digests.answers.surface(path).routines)

    def _report_missing(self, item: Item, names: list[str], name: str, path: str, offset: int) -> None:
        expected = listed(names, (*item.keys.get("generated", ()), *item.keys.get("ignore", ())))
        if item.keys.get("strict", True) and not (expected or item.ignored):
            sources = self._scopes.sources
            place = sources.source(sources.path(path)).locate(offset, len(name))
            way_out = "add its folder with --source, list it under `disable`, or set `strict: false`"
            if defining := [path for path in sources.candidates(name) if self._defines(path, name)]:
                way_out = f"check the arguments and the USE statements against its definition in {defining[0]}"
            elif item.role == "kernel":  # the other two would only lead to `unseen-callee`
                way_out += "; if it is called on the device, it needs its source or an entry under `remove_calls`"
            message = f"no source defines `{name}` with these arguments"
            if entry := sources.entry(name):
                message, way_out = _about_entry(entry)
            namesakes = (each for path in defining for each in sources.file(path).all_routines() if each.name == name)
            if body := next((each for each in namesakes if each.signature.kind == "procedure"), None):
                message = f"`{name}` is a MODULE PROCEDURE body, at {body.header.location}, and those are not followed"
                way_out = "repeat its header and dummies there, as in `module subroutine`, or set `strict: false`"
            if not defining and (lookalike := sources.lookalike(name)):
                message, way_out = _about_lookalike(name, *lookalike)
            self.diagnostics.append(Diagnostic("missing-callee", message, place, way_out))


def _about_entry(entry: Entry) -> tuple[str, str]:
    message = f"`{entry.names[0]}` is only an ENTRY, at {entry.location}, and those are not followed"
    return message, "make it a routine of its own"


def _about_lookalike(name: str, character: str, place: Location) -> tuple[str, str]:
    what = unicodedata.name(character, "character").lower()
    return f"no source defines `{name}`: the name at {place} has a {what}, which is not ASCII", "type that name again"


def _reached_by_name(seeds: list[str], edges: Mapping[str, list[Any]]) -> set[str]:
    """What the seeds lead to without implicit calls, whose names are such as `operator(+)`."""
    found, pending = set(seeds), list(seeds)
    for address in pending:
        for names, callees, *_ in edges[address]:
            if not any(name.endswith(")") for name in names):
                pending += [callee for callee in callees if callee not in found]
                found.update(callees)
    return found

"""Hands out digests: from the store while all that they were made from is unchanged, else by parsing.

A file's digests are made with scopes of their own, so every look into another file passes through `Sources` and is
noted. They stay valid until the file changes, or one of those questions gets another answer.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from loki_offload.analysis.effects.access import Mode
from loki_offload.analysis.effects.digests import Digest, digest_from_intents, digest_of
from loki_offload.analysis.incremental.answers import Answers, recall, remember
from loki_offload.analysis.names.addresses import AddressedScopes, home_of
from loki_offload.analysis.sources import PARSED, Sources
from loki_offload.diagnostics import Refusal
from loki_offload.fortran.units import Routine

_Maker = Callable[[Routine, AddressedScopes], Digest]
_Digests = dict[str, Digest]  # by what follows the path in an address


class DigestCache:
    def __init__(self, sources: Sources) -> None:
        self._sources, self.answers = sources, Answers(sources)
        self._files: dict[tuple[str, _Maker], _Digests] = {}
        self._others: dict[tuple[str, _Maker], Digest] = {}
        self._earlier: DigestCache | None = None
        self._inherited: dict[str, Digest | None] = {}

    def inherit(self, earlier: DigestCache) -> None:
        """Go on with the digests from before a step that left all routines doing what they did."""
        self._earlier = earlier._earlier or earlier  # so that the texts in between are not kept

    def digest(self, address: str) -> Digest:
        if self._earlier and address not in self._inherited:
            self._inherited[address] = self._carried_over(address, self._earlier)
        if digest := self._inherited.get(address):
            return digest
        path = home_of(address)
        return self._of_file(path, digest_of).get(address[len(path) :]) or self._alone(address, digest_of)

    def edges(self, address: str) -> list[Any]:
        return self.digest(address)["edges"]

    def from_intents(self, address: str) -> Digest:
        return self._alone(address, digest_from_intents)

    def prepare(self, path: Path) -> None:
        """See to it that the store has valid digests of a file."""
        self._of_file(str(path), digest_of)

    def _carried_over(self, address: str, earlier: DigestCache) -> Digest | None:
        """Not if it names a statement by its place, or the routine is new, is included or has an unclear new dummy."""
        path, _, label = address.rpartition("|")
        if "\0" in path or (home := self._sources.path(path)) not in self._sources.originals:
            return None
        dummies = self.answers.surface(home).routines.get(label)
        known = earlier.answers.surface(home).routines.get(label)
        if dummies is None or known is None:
            return None
        new = {name: is_only_read for name, is_only_read in dummies.items() if name not in known}
        if None in new.values():
            return None
        digest = earlier.digest(address)
        if "host_only" in digest or "unseen" in digest or "problems" in digest:
            return None
        added = {name: int(Mode.READ if is_only_read else Mode.UPDATE) for name, is_only_read in new.items()}
        return {**digest, "modes": digest["modes"] | added, "dummies": [*digest["dummies"], *added]}

    def _of_file(self, path: str, make: _Maker) -> _Digests:
        if (path, make) not in self._files:
            sources = self._sources
            name = f"{make.__name__}-{sources.source(sources.path(path)).fingerprint}"
            digests = recall(sources.store, name, self.answers)
            if digests is None:
                with sources.stopwatch.phase("analysis", path):
                    view = sources.view()
                    digests = _digested(path, make, view)
                    asked = [each for each in view.asked if each[0] != PARSED and each != ("surface", path)]
                    remember(sources.store, name, digests, asked, self.answers)
                    view.release()
                sources.stopwatch.counts["files analysed"] += 1
            self._files[path, make] = digests
        return self._files[path, make]

    def _alone(self, address: str, make: _Maker) -> Digest:
        """A digest that is rarely needed, and is not stored."""
        if (address, make) not in self._others:
            scopes = AddressedScopes(self._sources.view())
            self._others[address, make] = make(scopes.routine(address), scopes)
        return self._others[address, make]


def _digested(path: str, make: _Maker, sources: Sources) -> _Digests:
    """All routines at once, so that what is read depends neither on the cache nor on who asks first."""
    scopes = AddressedScopes(sources)
    units = scopes.units(sources.file(sources.path(path)))
    pending = [f"{path}|{label}" for label, unit in units.items() if isinstance(unit, Routine)]
    digests: _Digests = {}
    for address in pending:
        with suppress(Refusal):  # it is raised again for whoever needs this routine
            digest = digests[address[len(path) :]] = make(scopes.routine(address), scopes)
            included = (each for edge in digest["edges"] for each in edge[1] if "\0" in each and home_of(each) == path)
            pending += [callee for callee in dict.fromkeys(included) if callee not in pending]
    scopes.release()
    return digests

"""Hands out digests: from the store while all that they were made from is unchanged, else by parsing.

A file's digests are made with scopes of their own, so every look into another file passes through `Sources` and is
noted. They stay valid until the file changes, or one of those questions gets another answer.
"""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypedDict

from loki_offload.analysis.addresses import AddressedScopes, home_of
from loki_offload.analysis.digests import Digest, digest_from_intents, digest_of
from loki_offload.analysis.sources import Question, Sources
from loki_offload.diagnostics import Refusal
from loki_offload.fortran.declarations import Declaration
from loki_offload.fortran.nodes import Statement
from loki_offload.fortran.statements import Directive
from loki_offload.fortran.units import Routine, Unit
from loki_offload.hashing import fingerprint

_FROM_INTENTS = "?"
_OPEN_FILES = 16  # whose scopes are kept for their other routines


class _Record(TypedDict):
    asked: list[Any]  # [answer, *question]
    digests: dict[str, Digest]


class Ledger:
    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._records: dict[str, _Record] = {}
        self._written: set[str] = set()
        self._answers: dict[Question, str] = {}
        self._scopes: dict[str, AddressedScopes] = {}

    def digest(self, address: str) -> Digest:
        path = home_of(address)
        return self._record(path)["digests"].get(address[len(path) :]) or self._make(path, address)

    def from_intents(self, address: str) -> Digest:
        return self.digest(address + _FROM_INTENTS)

    def knows(self, path: Path) -> bool:
        """Whether the store has valid digests of a file."""
        return self._stored(str(path)) is not None

    def digest_file(self, path: Path) -> None:
        """Digest all of a file ahead of need. A fault is left for whoever turns out to need that routine."""
        try:
            scopes = self._scopes_for(str(path))
            for unit in scopes.units(scopes.sources.file(path)).values():
                if isinstance(unit, Routine):
                    self.digest(scopes.address(unit))
        except Refusal:
            self._scopes.pop(str(path), None)

    def _record(self, path: str) -> _Record:
        if path not in self._records:
            self._records[path] = self._stored(path) or {"asked": [], "digests": {}}
        return self._records[path]

    def _stored(self, path: str) -> _Record | None:
        for generation in range(self._sources.generation, -1, -1):
            record: _Record | None = self._sources.store.get(self._key(path, generation))
            if record and all(self._answer(tuple(entry[1:])) == entry[0] for entry in record["asked"]):
                return record
        return None

    def _key(self, path: str, generation: int) -> str:
        sources = self._sources
        return f"digests-{sources.fingerprint(sources.source(sources.path(path)))}-{generation}"

    def _make(self, path: str, address: str) -> Digest:
        scopes, stopwatch = self._scopes_for(path), self._sources.stopwatch
        with stopwatch.phase("analysis", path):
            make = digest_from_intents if address.endswith(_FROM_INTENTS) else digest_of
            digest = make(scopes.routine(address.removesuffix(_FROM_INTENTS)), scopes)
            record = self._record(path)
            if path not in self._written:
                # An earlier state of the sources may share the record, and must not see what holds only now.
                record = self._records[path] = {"asked": list(record["asked"]), "digests": dict(record["digests"])}
                self._sources.store.put(self._key(path, self._sources.generation), record)
                self._written.add(path)
                stopwatch.counts["files analysed"] += 1
            known = {tuple(entry[1:]) for entry in record["asked"]}
            record["asked"] += [[self._answer(each), *each] for each in scopes.sources.asked if each not in known]
            record["digests"][address[len(path) :]] = digest
        return digest

    def _scopes_for(self, path: str) -> AddressedScopes:
        scopes = self._scopes.pop(path) if path in self._scopes else AddressedScopes(self._sources.view())
        self._scopes[path] = scopes
        if len(self._scopes) > _OPEN_FILES:
            del self._scopes[next(iter(self._scopes))]
        return scopes

    def _answer(self, question: Question) -> str:
        if question not in self._answers:
            sources = self._sources
            if question[0] == "defines":
                answer = "".join(map(self._surface, sources.candidates(question[1])))
            else:
                path = sources.find_include(*question[1:])
                answer = sources.fingerprint(sources.source(path)) if path else ""
            self._answers[question] = answer
        return self._answers[question]

    def _surface(self, path: Path) -> str:
        """Changes with all that other files can see of a file, but not with its executable code or local variables."""
        sources = self._sources
        key = f"surface-{sources.fingerprint(sources.source(path))}"
        surface: str | None = sources.store.get(key)
        if surface is None:
            surface = fingerprint(str(path), "\n".join(_visible_text(sources.view().file(path))))
            sources.store.put(key, surface)
        return surface


def _visible_text(unit: Unit) -> Iterator[str]:
    visible = {*unit.dummies, unit.signature.result} if isinstance(unit, Routine) else None
    for branch in unit.branches:
        yield branch.header.code
        for element in branch.body:
            if isinstance(element, Unit):
                yield from _visible_text(element)
            elif not isinstance(element, Statement) or element.executable or isinstance(element, Directive):
                continue
            elif visible is None or not isinstance(element, Declaration) or _declares_any(element, visible):
                yield element.code
    yield "end"


def _declares_any(declaration: Declaration, names: set[str]) -> bool:
    """Whether it declares one of the names, or a constant that their declarations may use."""
    return "parameter" in declaration.attributes or any(entity.name in names for entity in declaration.entities)

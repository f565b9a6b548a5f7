"""Hands out digests: from the store while all that they were made from is unchanged, else by parsing.

A file's digests are made with scopes of their own, so every look into another file passes through `Sources` and is
noted. They stay valid until the file changes, or one of those questions gets another answer.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TypedDict

from loki_offload.analysis.addresses import AddressedScopes, home_of
from loki_offload.analysis.digests import Digest, digest_from_intents, digest_of, digest_of_edges
from loki_offload.analysis.sources import Question, Sources
from loki_offload.diagnostics import Refusal
from loki_offload.fortran.declarations import Declaration
from loki_offload.fortran.nodes import Statement
from loki_offload.fortran.statements import Directive
from loki_offload.fortran.units import Module, Routine, Unit
from loki_offload.hashing import fingerprint

_Maker = Callable[[Routine, AddressedScopes], Digest]


class _Record(TypedDict):
    asked: list[Any]  # [answer, *question]
    digests: dict[str, Digest]  # by what follows the path in an address


class Ledger:
    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._records: dict[tuple[str, _Maker], _Record] = {}
        self._answers: dict[Question, str] = {}
        self._others: dict[tuple[str, _Maker], Digest] = {}

    def digest(self, address: str, make: _Maker = digest_of) -> Digest:
        path = home_of(address)
        return self._record(path, make)["digests"].get(address[len(path) :]) or self._alone(address, make)

    def edges(self, address: str) -> list[Any]:
        # Edited files are at hand and may soon change again, so they get no more than is asked for.
        edited = self._sources.edited and self._sources.path(home_of(address)) in self._sources.edited
        return self.digest(address, digest_of_edges if edited else digest_of)["edges"]

    def from_intents(self, address: str) -> Digest:
        return self._alone(address, digest_from_intents)

    def prepare(self, path: Path) -> None:
        """See to it that the store has valid digests of a file."""
        self._record(str(path), digest_of)

    def _record(self, path: str, make: _Maker) -> _Record:
        if (path, make) not in self._records:
            sources = self._sources
            name = f"{make.__name__}-{sources.fingerprint(sources.source(sources.path(path)))}"
            # Passes change what a file's questions lead to, so each state of the sources may need its own.
            for generation in range(sources.generation, -1, -1):
                record = sources.store.get(f"{name}-{generation}")
                if record and all(self._answer(tuple(entry[1:])) == entry[0] for entry in record["asked"]):
                    break
            else:
                with sources.stopwatch.phase("analysis", path):
                    record = self._digested(path, make)
                sources.store.put(f"{name}-{sources.generation}", record)
                sources.stopwatch.counts["files analysed"] += 1
            self._records[path, make] = record
        return self._records[path, make]

    def _digested(self, path: str, make: _Maker) -> _Record:
        """All routines at once, so that what is read depends neither on the cache nor on who asks first."""
        scopes = AddressedScopes(self._sources.view())
        units = scopes.units(scopes.sources.file(scopes.sources.path(path)))
        pending = [f"{path}|{label}" for label, unit in units.items() if isinstance(unit, Routine)]
        digests: dict[str, Digest] = {}
        for address in pending:
            with suppress(Refusal):  # it is raised again for whoever needs this routine
                digest = digests[address[len(path) :]] = make(scopes.routine(address), scopes)
                included = (
                    each for edge in digest["edges"] for each in edge[1] if "\0" in each and home_of(each) == path
                )
                pending += [callee for callee in dict.fromkeys(included) if callee not in pending]
        asked = [[self._answer(each), *each] for each in scopes.sources.asked]
        scopes.release()
        return {"asked": asked, "digests": digests}

    def _alone(self, address: str, make: _Maker) -> Digest:
        """A digest that is rarely needed, and is not stored."""
        if (address, make) not in self._others:
            scopes = AddressedScopes(self._sources.view())
            self._others[address, make] = make(scopes.routine(address), scopes)
        return self._others[address, make]

    def _answer(self, question: Question) -> str:
        if question not in self._answers:
            sources, answer = self._sources, "unreadable"
            with suppress(Refusal):
                if question[0] == "defines":
                    answer = self._definitions(question[1])
                else:
                    path = sources.find_include(*question[1:])
                    answer = sources.fingerprint(sources.source(path)) if path else ""
            self._answers[question] = answer
        return self._answers[question]

    def _definitions(self, name: str) -> str:
        sources, paths = self._sources, self._sources.candidates(name)
        surfaces = [self._surface(path) for path in paths]
        if sum(name in modules for _, *modules in surfaces) > 1:
            # Two modules of one name pass only while all their text is the same.
            return "".join(sources.fingerprint(sources.source(path)) for path in paths)
        return "".join(surface[0] for surface in surfaces)

    def _surface(self, path: Path) -> list[str]:
        """A fingerprint of all that other files can see of a file, then the names of its modules."""
        sources = self._sources
        key = f"surface-{sources.fingerprint(sources.source(path))}"
        surface: list[str] | None = sources.store.get(key)
        if surface is None:
            file = sources.view().file(path)
            modules = [unit.name for unit in file.body if isinstance(unit, Module)]
            surface = [fingerprint(str(path), "\n".join(_visible_text(file))), *modules]
            sources.store.put(key, surface)
        return surface


def _visible_text(unit: Unit) -> Iterator[str]:
    """All but executable code, directives and local variables."""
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

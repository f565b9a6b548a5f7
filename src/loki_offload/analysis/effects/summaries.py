"""Access summaries of routines, and the effects of statements. What is not known counts as read and written."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from itertools import islice

from loki_offload.analysis.calls.invocations import Invocation
from loki_offload.analysis.effects.access import Access, Mode, Summary
from loki_offload.analysis.effects.aliases import Aliases
from loki_offload.analysis.effects.bodies import (
    invocations_of,
    seen_by_caller,
    statements_of,
    summary_from_intents,
    widen,
)
from loki_offload.analysis.effects.callbacks import callbacks_around
from loki_offload.analysis.effects.digests import problems_in
from loki_offload.analysis.effects.linking import Linker
from loki_offload.analysis.effects.statements import Effects
from loki_offload.analysis.incremental.digest_cache import DigestCache
from loki_offload.analysis.names.addresses import AddressedScopes
from loki_offload.analysis.names.scopes import Scope
from loki_offload.diagnostics import Diagnostic
from loki_offload.fortran.nodes import Branch, Statement
from loki_offload.fortran.units import Routine
from loki_offload.hashing import fingerprint


class Summaries:
    """A summary is linked from digests, so asking for one parses none of the callees."""

    def __init__(self, scopes: AddressedScopes, digests: DigestCache, linker: Linker) -> None:
        self._scopes, self._digests, self._linker = scopes, digests, linker
        self._summaries: dict[Routine, Summary] = {}
        self._invocations: dict[Routine, list[Invocation]] = {}
        self._aliases: dict[Routine, Aliases] = {}
        self._macros: dict[object, dict[str, str]] = {}
        self._places: dict[Branch | None, tuple[Scope, Aliases | None]] = {}
        self._effects: dict[Statement, Effects] = {}

    def follow(self, digests: DigestCache, linker: Linker) -> None:
        """Take further summaries from changed code."""
        self._digests, self._linker = digests, linker

    def statements(self, routine: Routine) -> Iterator[Statement]:
        """A routine's statements with those of included files. An include line stays if its file is missing."""
        self._scopes.sources.read_whole(routine.source)
        return statements_of(routine, self._scopes)

    def invocations(self, routine: Routine, functions: Collection[str] = ("",)) -> list[Invocation]:
        """The calls and function references in a routine, other than to intrinsic functions.

        They are found sooner with the `functions` of its digest.
        """
        if routine not in self._invocations:
            self._scopes.sources.read_whole(routine.source)
            self._invocations[routine] = invocations_of(routine, self._scopes, functions)
        return self._invocations[routine]

    def aliases(self, routine: Routine) -> Aliases:
        if routine not in self._aliases:
            self._scopes.sources.read_whole(routine.source)
            self._aliases[routine] = Aliases(routine, self._scopes)
        return self._aliases[routine]

    def effects(self, statement: Statement) -> Effects:
        if (effects := self._effects.get(statement)) is None:
            scope, aliases = self._places.get(statement.branch) or self._place(statement)
            if (key := (scope, statement.source, len(scope.macros))) not in self._macros:
                self._macros[key] = self._scopes.macros(statement)
            effects = Effects(statement, self._scopes, self.of)
            if effects.unseen:
                self._add_callbacks(effects)
            self._effects[statement] = widen(effects, self._macros[key], aliases)
        return effects

    def of(self, routine: Routine) -> Summary:
        if routine not in self._summaries:
            make = summary_from_intents if routine.is_interface else self._from_digests
            self._summaries[routine] = make(routine, self._scopes)
        return self._summaries[routine]

    def fingerprint(self, address: str) -> str:
        """Changes with the summary of a routine."""
        with self._scopes.sources.stopwatch.phase("summaries"):
            linked = self._linker.linked(address)
        return fingerprint(ascii((linked, self._digests.digest(address).get("problems"))))

    def problems(self) -> Iterator[Diagnostic]:
        """The faults in all the routines that the summaries so far rest on."""
        for address in self._linker.known:
            yield from problems_in(self._digests.digest(address))

    def accesses(self, routine: Routine) -> Iterator[Access]:
        """The accesses that the callers of a routine can see, found statement by statement."""
        macros = self._scopes.macros(routine.header)
        for statement in self.statements(routine):
            for access in widen(Effects(statement, self._scopes, self.of), macros, self.aliases(routine)).accesses:
                if counted := seen_by_caller(access, routine):
                    yield counted

    def _add_callbacks(self, effects: Effects) -> None:
        """Code without source can call one only if such code was given it."""
        for routine, giving in callbacks_around(effects.statement, self._scopes):
            is_other = giving is not effects.statement
            if is_other and (effects.calls_indirectly or Effects(giving, self._scopes, self.of).unseen):
                effects.assume_call_of(routine)

    def _place(self, statement: Statement) -> tuple[Scope, Aliases | None]:
        routine = statement.enclosing(Routine)
        place = self._scopes.around(statement), self.aliases(routine) if routine else None
        if routine:  # or its file may yet turn out to be included
            self._places[statement.branch] = place
        return place

    def _from_digests(self, routine: Routine, scopes: AddressedScopes) -> Summary:
        address = scopes.address(routine)
        scopes.sources.asked["summary", address] = None
        with scopes.sources.stopwatch.phase("summaries"):
            linked = self._linker.linked(address)
        own = {name + members: mode for name, paths in linked.dummies.items() for members, mode in paths}
        modes = {scopes.variable(each, routine): Mode(mode) for each, mode in (own | linked.outside).items()}
        host_only, unseen = self._statement(linked.host_only), self._statement(linked.unseen)
        problems = problems_in(self._digests.digest(address))
        return Summary(modes, host_only, unseen, problems, frozenset(linked.kept_types), linked.calls_indirectly)

    def _statement(self, place: tuple[str, int] | None) -> Statement | None:
        statements = statements_of(self._scopes.routine(place[0]), self._scopes) if place else iter(())
        return next(islice(statements, place[1], None)) if place else None

"""A digest is all that call trees and summaries need of one routine, as plain data that no callee's body can change."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NotRequired, TypedDict

from loki_offload.analysis.calls.callee_names import callee_names
from loki_offload.analysis.calls.implicit_calls import invocations_in
from loki_offload.analysis.calls.invocations import Invocation, Target
from loki_offload.analysis.effects.access import Access, Summary
from loki_offload.analysis.effects.aliases import Aliases
from loki_offload.analysis.effects.bodies import (
    declared_accesses,
    faults_of,
    is_own_copy,
    is_unclear,
    seen_by_caller,
    statements_of,
    summary_from_intents,
    widen,
)
from loki_offload.analysis.effects.quick_scan import QuickScan
from loki_offload.analysis.effects.saved_pointers import kept_types
from loki_offload.analysis.effects.statements import Effects
from loki_offload.analysis.names.addresses import AddressedScopes
from loki_offload.analysis.names.symbols import Variable
from loki_offload.diagnostics import Diagnostic, Location
from loki_offload.fortran.nodes import Statement
from loki_offload.fortran.units import Routine


class Digest(TypedDict):
    """Units and variables are given by their addresses, and statements by their place in `statements_of`."""

    modes: dict[str, int]  # what its own statements do to data that is not local
    calls: list[Any]  # [callee, {dummy: variable}]; the callee's summary tells the rest
    edges: list[Any]  # [names that patterns match, callees, and for a CALL with no callee: name, path, offset]
    dummies: list[str]  # with the result of a function
    functions: NotRequired[list[str]]  # each statement that calls anything but by CALL has one of these in its text
    by_value: NotRequired[list[str]]
    aliases: NotRequired[list[list[str]]]  # [pointer, target]
    host_only: NotRequired[int]
    unseen: NotRequired[int]
    kept_types: NotRequired[list[str]]
    calls_indirectly: NotRequired[bool]
    problems: NotRequired[list[Any]]


def digest_of(routine: Routine, scopes: AddressedScopes) -> Digest:
    return _Digester(routine, scopes).whole()


def digest_from_intents(routine: Routine, scopes: AddressedScopes) -> Digest:
    """What a recursive call has to assume."""
    return _Digester(routine, scopes).declared()


def problems_in(digest: Digest) -> list[Diagnostic]:
    return [
        Diagnostic(code, message, Location(Path(place[0]), *place[1:]) if place else None, help)
        for code, message, place, help in digest.get("problems", ())
    ]


class _OwnEffects(Effects):
    """Notes the callees that have a body in `calls`, without taking over their effects."""

    def __init__(self, statement: Statement, scopes: AddressedScopes) -> None:
        self.calls: list[tuple[Routine, dict[str, Variable]]] = []
        super().__init__(statement, scopes, lambda routine: summary_from_intents(routine, scopes))

    def _invoke_target(self, invocation: Invocation, target: Target) -> None:
        if target.routine.is_interface:
            super()._invoke_target(invocation, target)
        else:
            passed = {name: designator.variable for name, designator in self._passed(invocation, target)}
            self.calls.append((target.routine, passed))

    def _reach(self, routine: Routine, invocation: Invocation | None) -> Summary:
        if routine.is_interface:
            return super()._reach(routine, invocation)
        self.calls.append((routine, {}))
        return Summary()


class _Digester:
    def __init__(self, routine: Routine, scopes: AddressedScopes) -> None:
        self._routine, self._scopes = routine, scopes
        dummies = [*routine.dummies, *([routine.signature.result] if routine.is_function else [])]
        self._digest: Digest = {"modes": {}, "calls": [], "edges": [], "dummies": dummies}
        self._listed: set[str] = set()

    def declared(self) -> Digest:
        self._record(declared_accesses(self._routine, self._scopes))
        self._digest["unseen"] = 0
        return self._digest

    def whole(self) -> Digest:
        routine, scopes, digest = self._routine, self._scopes, self._digest
        statements = list(statements_of(routine, scopes))
        if is_unclear(routine, statements):
            self.declared()
            self._note(faults_of(routine, statements))
        aliases, macros = Aliases(routine, scopes, for_callers=True), scopes.macros(routine.header)
        if aliases.links:
            digest["aliases"] = [[self._address(end) for end in link] for link in aliases.links]
        symbols = scopes.of(routine).symbols
        if by_value := [name for name in routine.dummies if is_own_copy(symbols[name])]:
            digest["by_value"] = by_value
        if kept := kept_types(routine, statements, scopes):
            digest["kept_types"] = sorted(kept)
        quick = QuickScan(scopes, macros)
        for index, statement in enumerate(statements):
            if not statement.executable and statement is not routine.header:
                continue
            accesses = quick.accesses(statement)
            if accesses is None:
                effects = _OwnEffects(statement, scopes)
                self._take(index, effects, widen(effects, macros, aliases if aliases.links else None).distinct)
            elif accesses:
                self._record(accesses)
                self._record(other for access in accesses for other in aliases.spread(access) if aliases.links)
        return digest

    def _take(self, index: int, effects: _OwnEffects, accesses: list[Access]) -> None:
        digest = self._digest
        self._record(accesses)
        if effects.host_only:
            digest.setdefault("host_only", index)
        if effects.unseen:
            digest.setdefault("unseen", index)
        if effects.calls_indirectly:
            digest["calls_indirectly"] = True
        self._note(effects.problems)
        if any(problem.code != "syntax-error" for problem in effects.problems):
            list(invocations_in(effects.statement, self._scopes))  # refuses if a call may be lost with it
        for callee, passed in effects.calls:
            arguments = {name: self._address(each) for name, each in passed.items() if self._matters(each)}
            self._add_once(digest["calls"], [self._scopes.address(callee), arguments])
        for invocation in effects.invocations:
            self._add_edge(invocation)

    def _add_edge(self, invocation: Invocation) -> None:
        if invocation.intrinsic:
            return
        callees = [self._scopes.address(each) for each in invocation.routines]
        edge: list[Any] = [sorted(callee_names(invocation, self._scopes)), callees]
        # A function from a module that is not available cannot be told from an array, so only a CALL can be missing.
        if not callees and invocation.is_call and not invocation.indirect:
            place = invocation.reference.statement.fragment(*invocation.reference.parts[-1][1:3])
            edge += [invocation.name, str(place.source.path), place.start]
        self._add_once(self._digest["edges"], edge)
        if not invocation.is_call and (word := _telltale(invocation)) not in self._digest.setdefault("functions", []):
            self._digest["functions"].append(word)

    def _matters(self, variable: Variable) -> bool:
        root = variable.root
        return "parameter" not in root.attributes and ("aliases" in self._digest or not root.is_local_to(self._routine))

    def _record(self, accesses: Iterable[Access]) -> None:
        modes = self._digest["modes"]
        for access in accesses:
            if counted := seen_by_caller(access, self._routine):
                address = self._address(counted.variable)
                modes[address] = modes.get(address, 0) | int(counted.mode)

    def _note(self, problems: list[Diagnostic]) -> None:
        for problem in problems:
            at = problem.location
            place = [str(at.path), at.line, at.column, at.text, at.width] if at else None
            self._digest.setdefault("problems", []).append([problem.code, problem.message, place, problem.help])

    def _add_once(self, entries: list[Any], entry: list[Any]) -> None:
        if (text := repr(entry)) not in self._listed:
            self._listed.add(text)
            entries.append(entry)

    def _address(self, variable: Variable) -> str:
        return self._scopes.variable_address(variable, self._routine)


def _telltale(function: Invocation) -> str:
    """Its name, or "" if that is not in the statement, or may give way to that of the routine behind it."""
    is_unnamed = function.implicit or function.object or not function.reference.statement.executable
    return "" if is_unnamed or any(routine.name != function.name for routine in function.routines) else function.name

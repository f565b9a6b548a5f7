"""Access summaries, built bottom-up over the call graph. What is not known counts as read and written."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from loki_offload.analysis.access import Access, Effects, Mode, Summary
from loki_offload.analysis.aliases import Aliases
from loki_offload.analysis.calls import Invocation, invocations_in
from loki_offload.analysis.derived_types import holds_pointers
from loki_offload.analysis.scopes import Scopes
from loki_offload.analysis.symbols import Symbol, Variable
from loki_offload.diagnostics import Refusal
from loki_offload.fortran.declarations import Declaration
from loki_offload.fortran.nodes import Statement
from loki_offload.fortran.statements import NAME, Include
from loki_offload.fortran.units import Routine


class Summaries:
    def __init__(self, scopes: Scopes) -> None:
        self._scopes = scopes
        self.known: dict[Routine, Summary] = {}
        self._in_progress: set[Routine] = set()
        self._invocations: dict[Routine, list[Invocation]] = {}
        self._aliases: dict[Routine, Aliases] = {}
        self._effects: dict[Statement, Effects] = {}

    def statements(self, routine: Routine) -> Iterator[Statement]:
        """A routine's statements with those of included files. An include line stays if its file is missing."""
        pending, seen = routine.statements[::-1], set()
        scope = self._scopes.of(routine)
        while pending:
            statement = pending.pop()
            file = self._scopes.included(statement, scope) if isinstance(statement, Include) else None
            if file is None:
                yield statement
            elif file not in seen:
                seen.add(file)
                pending += file.statements[:0:-1]

    def invocations(self, routine: Routine) -> list[Invocation]:
        """The calls and function references in a routine, other than to intrinsic functions."""
        if routine not in self._invocations:
            found = self._invocations[routine] = []
            for statement in self.statements(routine):
                try:
                    found += invocations_in(statement, self._scopes) if statement.executable else ()
                except Refusal as refusal:
                    if refusal.diagnostics[0].code != "syntax-error":
                        raise
        return self._invocations[routine]

    def aliases(self, routine: Routine) -> Aliases:
        if routine not in self._aliases:
            self._aliases[routine] = Aliases(routine, self._scopes)
        return self._aliases[routine]

    def effects(self, statement: Statement) -> Effects:
        if statement not in self._effects:
            routine = statement.enclosing(Routine)
            self._effects[statement] = self._effects_in(statement, routine, self._scopes.macros(statement))
        return self._effects[statement]

    def of(self, routine: Routine) -> Summary:
        if routine in self._in_progress:
            return self._from_intents(routine)
        # A stack of our own, as call chains may be deeper than Python's.
        pending = [] if routine in self.known else [routine]
        while pending:
            current = pending[-1]
            if current in self.known:
                pending.pop()
            elif current in self._in_progress:
                self.known[current] = self._summarise(current)
                self._in_progress.remove(current)
            else:
                self._in_progress.add(current)
                callees = dict.fromkeys(each for call in self.invocations(current) for each in call.routines)
                pending += [each for each in callees if each not in self._in_progress]
        return self.known[routine]

    def _effects_in(self, statement: Statement, routine: Routine | None, macros: dict[str, str]) -> Effects:
        effects = Effects(statement, self._scopes, self.of)
        if macros and statement.executable and (hidden := macro_text(statement, macros)):
            effects.assume_the_worst(hidden)
        if routine:
            aliases = self.aliases(routine)
            effects.accesses += [other for access in effects.accesses for other in aliases.spread(access)]
        return effects

    def _summarise(self, routine: Routine) -> Summary:
        if routine.is_interface:
            return self._from_intents(routine)
        statements = list(self.statements(routine))
        gap = _missing_code(statements)
        unclear = routine.problems or routine.irregular or routine.header.line.spliced or gap
        summary = self._from_intents(routine) if unclear else Summary()
        summary.problems += routine.problems
        if gap:
            summary.problems.append(
                gap.error("missing-include", f"cannot find `{gap.file_name}`", "give its folder with -I")
            )
        macros = self._scopes.macros(routine.header)
        for statement in statements:
            if statement.executable:
                effects = self._effects_in(statement, routine, macros)
                summary.host_only = summary.host_only or effects.host_only
                summary.unseen = summary.unseen or effects.unseen
                summary.problems += effects.problems
                for access in effects.accesses:
                    if not access.variable.root.is_local_to(routine):
                        self._record(summary, access)
        self._add_declared_effects(routine, summary)
        return summary

    def _record(self, summary: Summary, access: Access) -> None:
        root = access.variable.root
        if "parameter" in root.attributes:
            return
        # INTENT(IN) settles what an unseen callee leaves open; a write that can be seen counts regardless.
        guessed = access.dummy is None and access.mode == Mode.UPDATE
        if access.mode & Mode.WRITE and ("value" in root.attributes or (guessed and _is_constant(root))):
            access = replace(access, mode=access.mode & ~Mode.WRITE | Mode.READ)
        summary.add(access)

    def _add_declared_effects(self, routine: Routine, summary: Summary) -> None:
        """What happens on entry: bounds are read, and INTENT(OUT) frees allocatables and sets defaults."""
        scope = self._scopes.of(routine)
        for symbol in scope.symbols.values():
            if symbol.intent == "out" and (symbol.is_derived or symbol.is_indirect):
                mode = Mode.WRITE | (Mode.REPOINT if symbol.is_indirect else Mode.NONE)
                summary.add(Access(Variable(symbol), mode, symbol.entities[0].declaration))
        seen = set()
        for declaration in routine.find(Declaration):
            for entity in declaration.entities:
                bounds = declaration.mask[slice(*entity.shape_span)] if entity.shape_span else ""
                for path in re.findall(r"[a-z_][\w$%]*", bounds.replace(" ", "")) if bounds not in seen else ():
                    name, *members = path.split("%")
                    meaning = scope.lookup(name)
                    if isinstance(meaning, Symbol) and not meaning.is_local_to(routine):
                        self._record(summary, Access(Variable(meaning, tuple(members)), Mode.READ, declaration))
                seen.add(bounds)

    def _from_intents(self, routine: Routine) -> Summary:
        summary = Summary(unseen=routine.header)
        for name in routine.dummies:
            dummy = self._scopes.of(routine).symbols[name]
            mode = Mode.READ if _is_constant(dummy) or "value" in dummy.attributes else Mode.UPDATE
            if dummy.is_indirect and dummy.intent != "in":
                mode |= Mode.REPOINT
            summary.add(
                Access(Variable(dummy), mode, dummy.entities[0].declaration if dummy.entities else routine.header)
            )
        return summary


def macro_text(statement: Statement, macros: dict[str, str]) -> str:
    """The text that macros may put in a statement or act on, or "" if it uses none that holds a name."""
    names = [name for name in dict.fromkeys(re.findall(r"\w+", statement.code)) if name in macros]
    for name in names:
        names += [inner for inner in re.findall(r"\w+", macros[name]) if inner in macros and inner not in names]
    bodies = [macros[name] for name in names if NAME.search(macros[name].lower())]
    takes_arguments = any(body.startswith(" (") for body in bodies)
    return " ".join([*bodies, statement.mask] if takes_arguments else bodies)


def _is_constant(symbol: Symbol) -> bool:
    return symbol.intent == "in" and "pointer" not in symbol.attributes and not holds_pointers(symbol)


def _missing_code(statements: list[Statement]) -> Include | None:
    """An include line whose file was not found and may hold executable statements."""
    for statement in reversed(statements):
        if isinstance(statement, Declaration):
            break
        if isinstance(statement, Include) and not statement.file_name.endswith(".intfb.h"):
            return statement
    return None

"""What a routine's own text says: its statements, its aliases, and what its declarations imply."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from dataclasses import replace

from loki_offload.analysis.calls.implicit_calls import invocations_in, may_be_overloaded, named_invocations_in
from loki_offload.analysis.calls.invocations import Invocation, may_call
from loki_offload.analysis.effects.access import Access, Mode, Summary
from loki_offload.analysis.effects.aliases import Aliases
from loki_offload.analysis.effects.copies import is_behind_pointer
from loki_offload.analysis.effects.statements import Effects
from loki_offload.analysis.names.derived_types import holds_pointers, symbols_on_path
from loki_offload.analysis.names.scopes import Scope, Scopes, per_scopes
from loki_offload.analysis.names.symbols import Symbol, Variable
from loki_offload.diagnostics import Diagnostic, Refusal
from loki_offload.fortran.constructs import LoopHeader
from loki_offload.fortran.declarations import Declaration, Use
from loki_offload.fortran.nodes import Statement
from loki_offload.fortran.statements import NAME, Assignment, Call, Include
from loki_offload.fortran.units import Routine

_WITHOUT_CALLS, _ARITHMETIC = frozenset((Declaration, Use)), frozenset((Assignment, LoopHeader))


def statements_of(routine: Routine, scopes: Scopes) -> Iterator[Statement]:
    """A routine's statements with those of included files. An include line stays if its file is missing."""
    return iter(_with_its_included(routine, scopes))


@per_scopes
def _with_its_included(routine: Routine, scopes: Scopes) -> list[Statement]:
    own = routine.statements
    return list(with_included(own, scopes.of(routine))) if Include in map(type, own) else own


def with_included(statements: list[Statement], scope: Scope) -> Iterator[Statement]:
    """The statements, with those of an included file in the place of its include line. Each file comes once."""
    pending, seen = statements[::-1], set()
    while pending:
        statement = pending.pop()
        file = scope.scopes.included(statement, scope) if isinstance(statement, Include) else None
        if file is None:
            yield statement
        elif file not in seen:
            seen.add(file)
            pending += file.statements[:0:-1]


def invocations_of(routine: Routine, scopes: Scopes, functions: Collection[str] = ("",)) -> list[Invocation]:
    """`functions` are those of the routine's digest, if that is at hand."""
    found: list[Invocation] = []
    statements = _with_its_included(routine, scopes)
    has_implicit_calls = "" in functions
    if not has_implicit_calls:
        names = re.compile("|".join(map(re.escape, functions)) or "^$").search
        statements = [statement for statement in statements if type(statement) is Call or names(statement.mask)]
    for statement in statements:
        kind, mask = type(statement), statement.mask
        if kind in _WITHOUT_CALLS:
            continue
        try:
            if not has_implicit_calls and kind in (Assignment, Call):
                found += named_invocations_in(statement, scopes)
                continue
            is_plain = kind in _ARITHMETIC and not may_be_overloaded(mask, statement, scopes)
            if not is_plain or may_call(mask, statement, scopes):
                found += invocations_in(statement, scopes)
        except Refusal as refusal:
            if refusal.diagnostics[0].code != "syntax-error":
                raise
    return found


def widen(effects: Effects, macros: dict[str, str], aliases: Aliases | None) -> Effects:
    """Add what macros may hide in a statement, and the other names of what it touches."""
    if macros and effects.statement.executable and (hidden := macro_text(effects.statement, macros)):
        effects.assume_the_worst(hidden)
    if aliases and aliases.links:
        effects.distinct += [other for access in effects.distinct for other in aliases.spread(access)]
    return effects


def macro_text(statement: Statement, macros: dict[str, str]) -> str:
    """The text that macros may put in a statement or act on, or "" if it uses none that holds a name."""
    names = [name for name in dict.fromkeys(re.findall(r"\w+", statement.code)) if name in macros]
    for name in names:
        names += [inner for inner in re.findall(r"\w+", macros[name]) if inner in macros and inner not in names]
    bodies = [macros[name] for name in names if NAME.search(macros[name].lower())]
    takes_arguments = any(body.startswith(" (") for body in bodies)
    return " ".join([*bodies, statement.mask] if takes_arguments else bodies)


def seen_by_caller(access: Access, routine: Routine) -> Access | None:
    """An access as it counts in the summary of the routine that makes it, if it does."""
    root = access.variable.root
    if "parameter" in root.attributes or root.is_local_to(routine):
        return None
    # INTENT(IN) settles what an unseen callee leaves open; a write that can be seen counts regardless.
    guessed = access.dummy is None and access.mode == Mode.UPDATE
    is_copy = "value" in root.attributes and root.owner is routine and not _may_reach_target(access)
    if (is_copy or (guessed and _is_constant(root))) and access.mode & Mode.WRITE:
        return replace(access, mode=access.mode & ~Mode.WRITE | Mode.READ)
    return access


def declared_accesses(routine: Routine, scopes: Scopes) -> list[Access]:
    """All that the declarations of a routine's dummies allow it to do to them."""
    accesses = []
    for name in routine.dummies:
        dummy = scopes.of(routine).symbols[name]
        mode = Mode.READ if _is_constant(dummy) or is_own_copy(dummy) else Mode.UPDATE
        if dummy.is_indirect and dummy.intent != "in":
            mode |= Mode.REPOINT
        statement = dummy.entities[0].declaration if dummy.entities else routine.header
        accesses.append(Access(Variable(dummy), mode, statement))
    return accesses


def summary_from_intents(routine: Routine, scopes: Scopes) -> Summary:
    accesses = declared_accesses(routine, scopes)
    return Summary({access.variable: access.mode for access in accesses}, unseen=routine.header)


def faults_of(routine: Routine, statements: list[Statement]) -> list[Diagnostic]:
    """Why these may not be the routine's statements: broken nesting, or a missing file that may hold more."""
    for statement in reversed(statements) if Include in map(type, statements) else ():
        if isinstance(statement, Declaration):
            break
        if isinstance(statement, Include) and not statement.file_name.endswith(".intfb.h"):
            message = f"cannot find `{statement.file_name}`"
            return [*routine.problems, statement.error("missing-include", message, "give its folder with -I")]
    return list(routine.problems)


def is_unclear(routine: Routine, statements: list[Statement]) -> bool:
    """Whether the routine may do more than its statements show."""
    return bool(routine.irregular or routine.header.line.spliced or faults_of(routine, statements))


def is_own_copy(dummy: Symbol) -> bool:
    """Whether the caller sees no store to it. VALUE copies the pointers of an object, and not their targets."""
    return "value" in dummy.attributes and not holds_pointers(dummy)


def _may_reach_target(access: Access) -> bool:
    last = symbols_on_path(access.variable)[-1]
    is_handed_on = access.mode & Mode.READ and (last is None or holds_pointers(last))
    return bool(is_handed_on) or is_behind_pointer(access.variable)


def _is_constant(symbol: Symbol) -> bool:
    return symbol.intent == "in" and "pointer" not in symbol.attributes and not holds_pointers(symbol)

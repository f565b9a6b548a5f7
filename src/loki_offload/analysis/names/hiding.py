"""How new code reaches an intrinsic function whose name the user has given another meaning."""

from __future__ import annotations

import re
from weakref import WeakKeyDictionary

from loki_offload.analysis.names.scopes import Scopes
from loki_offload.analysis.names.symbols import Symbol
from loki_offload.fortran import builder
from loki_offload.fortran.constructs import Block
from loki_offload.fortran.nodes import Element, Statement
from loki_offload.fortran.units import File, Routine
from loki_offload.fortran.words import ALIAS_PREFIX, names_in
from loki_offload.symbolic import Atom, Expr, formula
from loki_offload.symbolic.reading import FOLDED_INTRINSICS

_answers: WeakKeyDictionary[Routine, dict[str, bool]] = WeakKeyDictionary()


def is_hidden(name: str, place: Element, scopes: Scopes) -> bool:
    """Whether the name of an intrinsic means something else anywhere in the routine, as new code may move within it."""
    routines = [unit for unit in (place, *place.ancestors()) if isinstance(unit, Routine)]
    meaning = scopes.lookup(name, place.header if isinstance(place, Routine) else place)
    if meaning is not None and not (isinstance(meaning, Symbol) and "intrinsic" in meaning.attributes):
        return True
    file = place.enclosing(File)
    return (file is not None and name in file.macros) or any(_takes_name(routine, name) for routine in routines)


def intrinsic_name(name: str, place: Element, scopes: Scopes) -> str:
    """Its own name, or else an alias. See `transformations.intrinsic_aliases` for what gives that its meaning."""
    return ALIAS_PREFIX + name if is_hidden(name, place, scopes) else name


def intrinsic_call(place: Element, scopes: Scopes, name: str, *arguments: builder.Operand) -> str:
    return builder.reference(intrinsic_name(name, place, scopes), arguments)


def formula_at(text: str, place: Element, scopes: Scopes) -> Expr:
    """The normal form of text at a place, with MIN, MAX and MOD worked out where they are the intrinsics."""
    named = names_in(text) & FOLDED_INTRINSICS
    return formula(text, frozenset(name for name in named if not is_hidden(name, place, scopes)))


def spelt(value: Expr, place: Element, scopes: Scopes) -> str:
    """The Fortran for a symbolic value, whose MIN, MAX and MOD are the intrinsics."""

    def aliased(atom: Atom) -> str | None:
        if atom.kind not in ("min", "max", "mod") or not is_hidden(atom.kind, place, scopes):
            return None
        return intrinsic_call(place, scopes, atom.kind, *(operand.to_fortran(aliased) for operand in atom.operands))

    return value.to_fortran(aliased)


def _takes_name(routine: Routine, name: str) -> bool:
    """For what no scope of the routine lists: an implicitly typed variable, a construct, or a name within one."""
    known = _answers.setdefault(routine, {})
    if name not in known:
        mentions = (statement for statement in routine.statements if name in statement.mask)
        known[name] = routine.name == name or any(_gives_meaning(statement, name) for statement in mentions)
    return known[name]


def _gives_meaning(statement: Statement, name: str) -> bool:
    word = rf"(?<![\w$%.]){name}(?![\w$])"
    mask = re.sub(rf"[(,]\s*{name}\s*=(?![=>])", ",", statement.mask)  # keywords of arguments
    if not statement.executable:
        is_in_block = not statement.line.kind and statement.enclosing(Block) is not None
        return is_in_block and re.search(word, mask) is not None
    return re.search(rf"{word}(?!\s*\()|^call\s+{word}", mask) is not None

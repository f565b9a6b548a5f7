"""Finds the local pointers that may still show what an earlier call of their routine was given."""

from __future__ import annotations

from collections.abc import Sequence

from loki_offload.analysis.names.derived_types import holds_pointers
from loki_offload.analysis.names.scopes import Scopes
from loki_offload.analysis.names.symbols import Symbol
from loki_offload.fortran.constructs import Block
from loki_offload.fortran.nodes import Statement
from loki_offload.fortran.statements import NAME, Entry, PointerAssignment
from loki_offload.fortran.units import Routine

_FAMILIES = {"real": "real", "doub": "real", "comp": "real", "inte": "integer", "logi": "logical", "char": "character"}


def kept_types(routine: Routine, statements: Sequence[Statement], scopes: Scopes) -> set[str]:
    """Only a dummy can be such a target: the summary names all else that the routine may aim at."""
    own = (symbol for owner in (routine, *routine.find(Block)) for symbol in scopes.of(owner).made.values())
    possible = (symbol for symbol in own if symbol.is_derived or "pointer" in symbol.attributes)
    saved = (symbol for symbol in possible if symbol.is_local_to(routine) and symbol.is_saved and _points(symbol))
    kept = [symbol for symbol in saved if not _is_aimed_first(symbol.name, routine, statements)]
    if not kept:
        return set()
    seen = (symbol for scope in scopes.of(routine).chain() for symbol in scope.made.values())
    given = (each for each in seen if "dummy" in each.attributes and ("target" in each.attributes or _points(each)))
    return set().union(*map(types_in, kept)) & set().union(*map(types_in, given))


def types_in(symbol: Symbol) -> set[str]:
    """The intrinsic types that a variable may hold. Complex counts as real, and an object as all of them."""
    family = _FAMILIES.get((symbol.type.keyword if symbol.type else symbol.implicit_keyword)[:4])
    return {family} if family else set(_FAMILIES.values())


def _points(symbol: Symbol) -> bool:
    return "pointer" in symbol.attributes or (symbol.is_derived and holds_pointers(symbol))


def _is_aimed_first(name: str, routine: Routine, statements: Sequence[Statement]) -> bool:
    """Whether each use follows an assignment to the pointer, in its own body or one around that."""
    if any(name in NAME.findall(line.mask) for inner in routine.routines for line in inner.statements):
        return False
    aims: list[Statement] = []
    for statement in statements:
        if statement.label is not None or isinstance(statement, Entry):
            aims.clear()
        if not statement.executable or name not in NAME.findall(statement.mask) or statement.mask.startswith("nullify"):
            continue
        pointer, _, target = statement.mask.partition("=>")
        is_aim = isinstance(statement, PointerAssignment) and pointer.strip() == name
        if is_aim and name not in NAME.findall(target):
            aims.append(statement)
        elif not any(_precedes(aim, statement) for aim in aims):
            return False
    return True


def _precedes(aim: Statement, use: Statement) -> bool:
    bodies = (element.branch for element in (use, *use.ancestors()))
    return aim.build_tests <= use.build_tests and aim.branch in bodies

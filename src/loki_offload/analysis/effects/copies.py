"""A copy of an object takes its pointers along, so that their targets get a second name."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from loki_offload.analysis.names.derived_types import components, holds_pointers, symbols_on_path, type_of
from loki_offload.analysis.names.designators import Designator, resolve
from loki_offload.analysis.names.scopes import Scopes
from loki_offload.analysis.names.symbols import Symbol, Variable
from loki_offload.fortran.expressions import Keyword, Reference
from loki_offload.fortran.nodes import Expression, Statement
from loki_offload.fortran.statements import Allocation, Assignment
from loki_offload.fortran.units import Routine

_MOST_PARTS = 500  # past that, the whole object stands for its pointers


class CopiedPointer(NamedTuple):
    copy: Variable
    original: Variable
    is_local: bool  # the copy cannot leave the routine under this name


def copied_pointers(statement: Statement, scopes: Scopes) -> Iterator[CopiedPointer]:
    """Those that an assignment or an ALLOCATE with SOURCE may copy."""
    for target, value in _copies(statement):
        copy = resolve(target, scopes)
        if not (copy and copy.symbol and _has_known_pointers(copy.symbol)):
            continue
        is_local = copy.root.is_local_to(statement.enclosing(Routine)) and not is_behind_pointer(copy.variable)
        own = _pointers_of(copy)
        # A constructor or an intrinsic such as MERGE hands on the objects that it is given.
        for reference in value.find(Reference):
            original = resolve(reference, scopes)
            if not (original and original.symbol and _has_known_pointers(original.symbol)):
                continue
            theirs = _pointers_of(original)
            if own is None or theirs is None:
                pairs = [(copy.variable, original.variable)]
            elif reference is value and list(own.values()) == list(theirs.values()):
                pairs = list(zip(own, theirs, strict=True))
            else:
                pairs = [(new, old) for new in own for old in theirs if own[new] is theirs[old]]
            yield from (CopiedPointer(new, old, is_local) for new, old in pairs if new != old)


def is_behind_pointer(variable: Variable) -> bool:
    return any(symbol and "pointer" in symbol.attributes for symbol in symbols_on_path(variable))


def _copies(statement: Statement) -> list[tuple[Reference, Expression]]:
    if isinstance(statement, Assignment):
        return [(statement.target, statement.value)]
    if not isinstance(statement, Allocation):
        return []
    sources = (each.value for each in statement.expressions if isinstance(each, Keyword) and each.name == "source")
    return [(target, source) for source in sources for target in statement.objects]


def _has_known_pointers(symbol: Symbol) -> bool:
    return symbol.is_derived and type_of(symbol) is not None and holds_pointers(symbol)


def _pointers_of(whole: Designator) -> dict[Variable, Symbol] | None:
    assert whole.symbol
    parts = dict(islice(_parts(whole.variable, whole.symbol), _MOST_PARTS))
    return None if len(parts) == _MOST_PARTS else {part: own for part, own in parts.items() if _is_data_pointer(own)}


def _parts(variable: Variable, symbol: Symbol) -> Iterator[tuple[Variable, Symbol]]:
    """There is no end to them if a type has allocatable members of its own kind."""
    pending = [(variable, symbol)]
    for outer, holder in pending:
        definition = type_of(holder)
        for name, member in components(definition, holder.scope.scopes).items() if definition else ():
            yield outer / (name,), member
            pending += [] if "pointer" in member.attributes else [(outer / (name,), member)]


def _is_data_pointer(member: Symbol) -> bool:
    return "pointer" in member.attributes and not (member.type and member.type.keyword == "procedure")

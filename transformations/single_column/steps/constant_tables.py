"""Gives a kernel its own copy of each array or structure that a module defines as a PARAMETER."""

from __future__ import annotations

from collections.abc import Iterator

from loki_offload.analysis import Symbol
from loki_offload.fortran import Edit, Module, Routine, builder, cased, replace
from loki_offload.transformations.relinking.text import mentions

from ..editing.additions import Additions
from ..model.characters import character_length, character_type
from ..model.device_code import DeviceCode
from ..model.outer_names import outer_symbols
from ..model.skimming import words
from ..model.translation import portable, portable_type


def local_tables(kernel: Routine, code: DeviceCode, additions: Additions) -> Iterator[Edit]:
    """Such a constant has storage in its module, which device code cannot reach."""
    copies: dict[Symbol, str] = {}
    tables = tables_of(kernel, code)
    for statement in (statement for statement in kernel.statements if statement.executable) if tables else ():
        for name in sorted(words(statement.mask).intersection(tables)):
            if code.project.lookup(name, statement) is (symbol := tables[name]):
                if symbol not in copies:
                    copies[symbol] = _declare_copy(symbol, kernel, code, additions)
                yield from (replace(place, cased(statement, copies[symbol])) for place in mentions(statement, [name]))


def tables_of(kernel: Routine, code: DeviceCode) -> dict[str, Symbol]:
    return {name: symbol for name, symbol in outer_symbols(kernel, code).items() if _is_table(symbol)}


def _is_table(symbol: Symbol) -> bool:
    is_constant = "parameter" in symbol.attributes and isinstance(symbol.owner, Module)
    return is_constant and bool(symbol.rank or symbol.is_derived)


def _declare_copy(table: Symbol, kernel: Routine, code: DeviceCode, additions: Additions) -> str:
    place, original = table.entities[0].declaration, f"{table.owner.name}${table.name}"
    if character_length(table):
        own_type = portable(character_type(table, "*"), place, code.project)
    else:
        own_type = portable_type(table, code.project)
    shape = [
        builder.triplet(*(additions.intrinsic(kernel, bound, original, number) for bound in ("lbound", "ubound")))
        if table.varies
        else portable(given.code, place, code.project)
        for number, given in enumerate(table.shape, 1)
    ]
    name = additions.name(kernel, f"loki_{table.name}")
    entity = builder.assignment(builder.subscripted(name, shape), original)
    additions.declare(kernel, additions.spelt(kernel, builder.declaration([own_type, "parameter"], entity)))
    return name

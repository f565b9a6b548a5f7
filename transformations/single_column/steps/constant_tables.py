"""Gives a kernel its own copy of each array or structure that a module defines as a PARAMETER."""

from __future__ import annotations

from collections.abc import Iterator

from loki_offload.analysis import Symbol, meanings
from loki_offload.fortran import Edit, Module, Routine, Statement, builder, cased, replace, under
from loki_offload.transformations.relinking.text import mentions

from ..editing.additions import Additions
from ..model.builds import PREPROCESS, build_test
from ..model.characters import character_length, character_type
from ..model.device_code import DeviceCode
from ..model.outer_names import outer_symbols
from ..model.skimming import words
from ..model.translation import portable, portable_type


def local_tables(kernel: Routine, code: DeviceCode, additions: Additions) -> Iterator[Edit]:
    """Such a constant has storage in its module, which device code cannot reach."""
    tables, project = tables_of(kernel, code), code.project
    uses: dict[Symbol, list[tuple[str, Statement]]] = {}
    for statement in (statement for statement in kernel.statements if statement.executable) if tables else ():
        for name in sorted(words(statement.mask).intersection(tables)):
            if project.lookup(name, statement) is tables[name]:
                if len(meanings(name, statement, project.scopes)) > 1:
                    message = f"the device needs a copy of `{name}`, and which that is depends on the preprocessor"
                    raise statement.refusal("hidden-code", message, PREPROCESS)
                uses.setdefault(tables[name], []).append((name, statement))
    for table, found in uses.items():
        copy = _declare_copy(table, [statement for _, statement in found], kernel, code, additions)
        yield from (replace(at, cased(line, copy)) for name, line in found for at in mentions(line, [name]))


def tables_of(kernel: Routine, code: DeviceCode) -> dict[str, Symbol]:
    return {name: symbol for name, symbol in outer_symbols(kernel, code).items() if _is_table(symbol)}


def _is_table(symbol: Symbol) -> bool:
    is_constant = "parameter" in symbol.attributes and isinstance(symbol.owner, Module)
    return is_constant and bool(symbol.rank or symbol.is_derived)


def _declare_copy(
    table: Symbol, users: list[Statement], kernel: Routine, code: DeviceCode, additions: Additions
) -> str:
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
    with additions.only_for(users):
        declaration = additions.spelt(kernel, builder.declaration([own_type, "parameter"], entity))
    for line in under(build_test(users, kernel), [declaration]):
        additions.declare(kernel, line)
    return name

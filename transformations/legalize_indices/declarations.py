"""Gives the widened variables of a routine their new type."""

from __future__ import annotations

import re
from collections.abc import Iterator

from loki_offload.analysis import Symbol
from loki_offload.fortran import Declaration, Edit, Routine, Statement, cased, replace


def redeclare(routine: Routine, symbols: list[Symbol], kind: str) -> Iterator[Edit]:
    spec = cased(routine, "integer(kind=") + kind + ")"
    if routine.signature.type and any("result" in symbol.attributes for symbol in symbols):
        yield _retype(routine.header, routine.signature.type.code, spec)
    for declaration in routine.find(Declaration):
        moved = [_is_one_of(entity, symbols) for entity in declaration.entities]
        if declaration.type is None or not any(moved):
            continue
        if all(moved):
            yield _retype(declaration, declaration.type.code, spec)
        else:
            yield from _split(declaration, moved, declaration.type.code, spec)


def _is_one_of(entity: object, symbols: list[Symbol]) -> bool:
    return any(entity in symbol.entities for symbol in symbols)


def _retype(statement: Statement, old: str, spec: str) -> Edit:
    start = statement.code.index(old)
    return replace(statement.fragment(start, start + len(old)), spec)


def _split(declaration: Declaration, moved: list[bool], old: str, spec: str) -> Iterator[Edit]:
    """End the statement and start it again wherever the type changes, so that its order and edits are kept."""
    entities = declaration.entities
    attributes = declaration.code[len(old) : entities[0].span[0]]
    if moved[0]:
        yield _retype(declaration, old, spec)
    for index in range(1, len(entities)):
        if moved[index] != moved[index - 1]:
            head = (spec if moved[index] else old) + attributes
            before, after = entities[index - 1].node, entities[index].node
            source = declaration.source
            newline, between = source.newline(before.end), source.text[before.end : after.start]
            comments = "".join(f" {comment}{newline}" for comment in re.findall(r"![^\r\n]*", between))
            margin = re.sub(r"\S", " ", source.text[source.line_start(declaration.start) : declaration.start])
            yield Edit(source, before.end, after.start, (comments or newline) + margin + head, 1_000_000)

"""Edits of argument lists and of the declarations behind them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from loki_offload.analysis import Project, Symbol
from loki_offload.fortran import (
    Declaration,
    Edit,
    Entity,
    Keyword,
    Routine,
    append,
    builder,
    cased,
    insert_after,
    replace,
)
from loki_offload.fortran.brackets import outside
from loki_offload.transformations.relinking.text import without
from loki_offload.transformations.twinning import check_one_header

from ..model.device_code import Site


def add_dummies(routine: Routine, names: list[str]) -> Iterator[Edit]:
    signature, text = routine.signature, cased(routine, ", ".join(names))
    if names:
        check_one_header(routine)
    if names and signature.arguments:
        yield append(signature.arguments[-1], f", {text}")
    elif names:
        stop = signature.name_node.stop
        empty = re.compile(r"\s*\(").match(routine.header.mask, stop)
        yield append(routine.header.fragment(0, empty.end() if empty else stop), text if empty else f"({text})")


def add_arguments(site: Site, actuals: Mapping[str, str]) -> Iterator[Edit]:
    """Pass something for each dummy that `add_dummies` gives the callee."""
    given, statement = site.invocation.arguments, site.statement
    by_keyword = len(given) < len(site.callee.dummies) or any(isinstance(each, Keyword) for each in given)
    text = cased(statement, ", ".join(f"{name}={each}" if by_keyword else each for name, each in actuals.items()))
    last = site.invocation.reference.parts[-1]
    if actuals and given:
        yield append(given[-1], f", {text}")
    elif actuals and last.arguments is None:
        yield append(site.invocation.reference, f"({text})")
    elif actuals:
        yield append(statement.fragment(last.begin, last.stop - 1), text)


def demote_prefix(routine: Routine, pure: bool) -> Iterator[Edit]:
    """Drop ELEMENTAL, which allows no array dummies. Unless the routine stays `pure`, drop PURE too."""
    words = list(
        re.finditer(r"\b(elemental|pure|impure)\b\s*", routine.header.mask[: routine.signature.name_node.begin])
    )
    keep = pure and "impure" not in routine.signature.prefixes
    for index, word in enumerate(words):
        yield replace(routine.header.fragment(*word.span()), cased(routine, "pure ") if keep and not index else "")


def check_called_with_scalars(site: Site, project: Project) -> None:
    """Refuse to take ELEMENTAL from a routine that is still given arrays."""
    for actual in site.target.arguments.values() if "elemental" in site.callee.signature.prefixes else ():
        if project.rank(actual):
            message = f"`{site.callee.name}` needs an array argument on the device, so it cannot stay elemental"
            raise actual.refusal("device-cannot-run", message, "assign its result to an array first, and use that")


def reshape(shapes: Mapping[Symbol, list[str]]) -> Iterator[Edit]:
    """Declare variables with other dimensions, or with none."""
    scalars: dict[Declaration, list[str]] = {}
    for symbol, shape in shapes.items():
        for entity in (each for each in symbol.entities if each.shape_span):
            declaration, text = entity.declaration, f"({','.join(shape)})" if shape else ""
            if not shape and "dimension" in declaration.attributes:
                scalars.setdefault(declaration, []).append(symbol.name)
                continue
            start = entity.span[0] + len(entity.name)
            stop = entity.own_shape[1] + 1 if entity.own_shape else start
            name = declaration.fragment(entity.span[0], stop)
            yield replace(name, entity.spelling + cased(declaration, text))
    for declaration, names in scalars.items():
        entities = declaration.entities
        moved = [index for index, entity in enumerate(entities) if entity.name in names]
        yield from without(declaration, [entity.node for entity in entities], moved)
        if declaration.type:
            listed = (entities[index].spelling + _own_length(entities[index]) for index in moved)
            yield insert_after(declaration, [builder.declaration(declaration.type.code, *listed)])


def _own_length(entity: Entity) -> str:
    """The `*8` of a string."""
    star = outside(entity.declaration.mask, "*", *entity.span)
    return entity.declaration.code[star : entity.span[1]] if star >= 0 else ""

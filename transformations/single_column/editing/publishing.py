"""Lets routines outside a module see the private names that they have come to need."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from loki_offload.analysis.addresses import home_of, name_of
from loki_offload.analysis.scopes import Scope, Scopes
from loki_offload.fortran import (
    Construct,
    Declaration,
    Edit,
    Module,
    Statement,
    TypeDefinition,
    Use,
    cased,
    declare,
    insert_after,
    replace,
)
from loki_offload.passes import Context
from loki_offload.passes.tasks import Tasks
from loki_offload.transformations.relinking.text import without

from ..model.skimming import words


@dataclass(frozen=True)
class Wanted:
    """A note that a name of the module at an address must be public."""

    module: str
    name: str


def publish(context: Context, tasks: Tasks) -> Iterator[Edit]:
    wanted: dict[str, list[str]] = {}
    for each in context.notes.find(Wanted):
        wanted.setdefault(each.module, []).append(each.name)
    sources = context.project.sources
    mentions = sources.mentioning(name for names in wanted.values() for name in names) if wanted else {}
    for address, names in wanted.items():
        for name in names:
            for path in mentions.get(name, ()):
                tasks.run(("clash", address, name), [path], partial(_refuse_clash, path, address, name))
        path = sources.path(home_of(address))
        yield from tasks.run(("publish", address, names), [path], partial(_published, address, names))


def withholding(scope: Scope, name: str) -> set[Construct]:
    """The modules whose private name a scope's own USE statements would bring in, were it public."""
    return _withholding([use for use in scope.uses if _passes(use, name)], scope.scopes, name)


def _passes(use: Use, name: str) -> bool:
    return use.names[name] == name if name in use.names else not use.only and name not in use.names.values()


def _withholding(uses: list[Use], scopes: Scopes, name: str) -> set[Construct]:
    found, seen = set(), set()
    for use in uses:
        module = scopes.module(use.module, use)
        if module and module not in seen:
            seen.add(module)
            scope = scopes.of(module)
            if scope.exports(name):
                uses += (each for each in scope.uses if _passes(each, name))
            elif name in scope.symbols or name in scope.types or name in scope.procedures:
                found.add(scope.owner)
    return found


def _refuse_clash(path: Path, address: str, name: str, context: Context) -> None:
    """A USE without ONLY takes whatever a module makes public, and that hides or collides with a name of the user."""
    scopes = context.project.scopes
    module = scopes.unit(address)
    for statement in _statements(context.project.sources.file(path)):
        if name in words(statement.mask) and module in _rivals(statement, name, scopes):
            message = f"a kernel needs `{name}` of module `{name_of(address)}` to be public, which would clash here"
            raise statement.refusal("hidden-name", message, "rename one of the two, or give the USE an ONLY list")


def _statements(unit: Construct) -> Iterator[Statement]:
    for element in unit.walk():
        if isinstance(element, Statement):
            yield element
        elif isinstance(element, Construct) and element.is_unit and element is not unit:
            yield from _statements(element)


def _rivals(statement: Statement, name: str, scopes: Scopes) -> set[Construct]:
    if isinstance(statement, Use) and name not in statement.names:
        return _withholding([statement], scopes, name)
    is_in_type = isinstance(statement.parent, TypeDefinition)
    if is_in_type and isinstance(statement, Declaration) and any(each.name == name for each in statement.entities):
        return set()
    rivals = set()
    for scope in scopes.around(statement).chain():
        rivals |= withholding(scope, name)
        if name in scope.symbols or any(name in use.names for use in scope.uses):
            break
    return rivals


def _published(address: str, names: list[str], context: Context) -> Iterator[Edit]:
    """A declaration that says PRIVATE is split off from its neighbours."""
    project, module = context.project, context.project.scopes.unit(address)
    assert isinstance(module, Module)
    for statement in module.find(Declaration):
        entities = statement.entities if "private" in statement.attributes else []
        taken = [index for index, entity in enumerate(entities) if entity.name in names]
        if taken and statement.type is None:
            yield from without(statement, [entity.node for entity in entities], taken)
        elif taken:
            attribute = re.search(r",\s*private\b", statement.mask)
            assert attribute
            yield replace(statement.fragment(*attribute.span()), "")
            if others := [entity.spelling for entity in entities if entity.name not in names]:
                yield insert_after(statement, [f"private :: {', '.join(others)}"])
    for definition in (project.scope(module).types.get(name) for name in names):
        if definition and (attribute := re.search(r",\s*private\b", definition.header.mask)):
            yield replace(definition.header.fragment(*attribute.span()), "")
    yield declare(module, [cased(module, f"public :: {', '.join(names)}")])

"""Lets routines outside a module see the private names that they have come to need."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from loki_offload.analysis import home_of, mentioning_anywhere, name_of, statements_anywhere
from loki_offload.diagnostics import Refusal
from loki_offload.fortran import Declaration, Edit, Module, Statement, builder, cased, declare, insert_after, replace
from loki_offload.passes import Context, Tasks
from loki_offload.transformations.notes import plain_data
from loki_offload.transformations.relinking.text import without

from .clashes import shadowing_at


@plain_data
class Wanted:
    """A note that a name of the module at an address must be public."""

    module: str
    name: str


@plain_data
class Contested:
    """A note that new code in a routine uses a name which would change its meaning if a module made it public."""

    module: str
    name: str
    routine: str


def publish(context: Context, tasks: Tasks) -> Iterator[Edit]:
    wanted: dict[str, list[str]] = {}
    for each in context.notes.find(Wanted):
        wanted.setdefault(each.module, []).append(each.name)
    for use in context.notes.find(Contested):
        if use.name in wanted.get(use.module, ()):
            raise _clash(context.project.scopes.routine(use.routine).header, use.module, use.name)
    sources = context.project.sources
    mentions = mentioning_anywhere(sources, (name for names in wanted.values() for name in names))
    for address, names in wanted.items():
        for name in names:
            for path in mentions.get(name, ()):
                tasks.run(("clash", address, name), [path], partial(_refuse_clash, path, address, name))
        path = sources.path(home_of(address))
        yield from tasks.run(("publish", address, names), [path], partial(_published, address, names))


def _refuse_clash(path: Path, address: str, name: str, context: Context) -> None:
    scopes = context.project.scopes
    module = scopes.unit(address)
    for statement in statements_anywhere(context.project.sources.file(path), scopes):
        if module in shadowing_at(statement, name, scopes):
            raise _clash(statement, address, name)


def _clash(place: Statement, module: str, name: str) -> Refusal:
    message = f"a kernel needs `{name}` of module `{name_of(module)}` to be public, which would clash here"
    return place.refusal("hidden-name", message, "rename one of the two, or give the USE an ONLY list")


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
                yield insert_after(statement, [builder.declaration("private", *others)])
    for definition in (project.scope(module).types.get(name) for name in names):
        if definition and (attribute := re.search(r",\s*private\b", definition.header.mask)):
            yield replace(definition.header.fragment(*attribute.span()), "")
    yield declare(module, [cased(module, builder.declaration("public", *names))])

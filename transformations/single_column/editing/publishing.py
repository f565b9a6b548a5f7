"""Lets routines outside a module see the private names that they have come to need."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from loki_offload.analysis.addresses import home_of
from loki_offload.fortran import Declaration, Edit, Module, cased, declare, insert_after, replace
from loki_offload.passes import Context
from loki_offload.passes.tasks import Tasks
from loki_offload.transformations.relinking.text import without


@dataclass(frozen=True)
class Wanted:
    """A note that a name of the module at an address must be public."""

    module: str
    name: str


def publish(context: Context, tasks: Tasks) -> Iterator[Edit]:
    wanted: dict[str, list[str]] = {}
    for each in context.notes.find(Wanted):
        wanted.setdefault(each.module, []).append(each.name)
    for address, names in wanted.items():
        path = context.project.sources.path(home_of(address))
        yield from tasks.run(("publish", address, names), [path], partial(_published, address, names))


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

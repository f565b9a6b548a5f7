"""The names and declarations of the dummies that take the place of objects."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from functools import cache, partial

from loki_offload.analysis import NameMaker, Project, Symbol
from loki_offload.fortran import Declaration, Edit, Routine, builder, cased, insert_after, replace
from loki_offload.transformations.relinking.text import respelt_list, without
from loki_offload.transformations.single_column.editing.additions import Additions

from .paths import Member
from .survey import Dummy, outermost_routine
from .tables import entry_definition, entry_type


class Signatures:
    """A routine's names depend on its own text alone, so its callers come to the same ones."""

    def __init__(self, dummies: list[tuple[Dummy, tuple[Member, ...]]], as_pointers: bool, project: Project) -> None:
        self._as_pointers = as_pointers
        self._names: dict[Symbol, dict[Member, str]] = {}
        makers = cache(partial(NameMaker, project=project))
        for dummy, members in dummies:
            routine = project.scopes.routine(dummy.routine)
            project.sources.read_whole(routine.source)
            new_name = makers(outermost_routine(routine))
            symbol = project.scope(routine).symbols[dummy.name]
            self._names[symbol] = {
                member: dummy.name if member.is_root else new_name(_wish(member)) for member in members
            }

    def __contains__(self, dummy: Symbol) -> bool:
        return dummy in self._names

    def names(self, dummy: Symbol) -> dict[Member, str]:
        return self._names[dummy]

    def is_made_pointer(self, member: Member) -> bool:
        return self._as_pointers and member.needs_pointer

    def of(self, routine: Routine) -> list[Symbol]:
        return [dummy for dummy in self._names if dummy.owner is routine]


def _wish(member: Member) -> str:
    words = [link.text.rstrip(")") for link in member.links]
    return "_".join([*words, member.links[-1].test] if member.role == "status" else words)


def declarations(routine: Routine, signatures: Signatures, additions: Additions) -> Iterator[Edit]:
    """The members are declared where their object was, which is before any bound that uses them."""
    dummies = sorted(signatures.of(routine), key=lambda dummy: dummy.entities[0].node.start)
    arguments = {argument.key: argument for argument in routine.signature.arguments}
    texts = {
        arguments[dummy.name]: [cased(routine, name) for name in signatures.names(dummy).values()] for dummy in dummies
    }
    yield from (replace(node, text) for node, text in respelt_list(routine.signature.arguments, texts))
    gone: dict[Declaration, list[int]] = {}
    lines: dict[Declaration, list[str]] = {}
    defined: set[str] = set()
    for dummy in dummies:
        names = signatures.names(dummy)
        typed = next(entity.declaration for entity in dummy.entities if entity.declaration.type)
        for entity in () if any(member.is_root for member in names) else dummy.entities:
            gone.setdefault(entity.declaration, []).append(entity.declaration.entities.index(entity))
        by_specifiers: dict[str, list[str]] = {}
        for member, name in (pair for pair in names.items() if not pair[0].is_root):
            if member.is_table:
                entry = member.links[-1]
                if entry_type(entry) not in defined:
                    defined.add(entry_type(entry))
                    lines.setdefault(typed, []).extend(entry_definition(entry, additions.spelt(routine, entry.type)))
                entities = by_specifiers.setdefault(", ".join(_table_specifiers(member, dummy)), [])
                entities.append(builder.subscripted(name, member.links[0].shape))
                continue
            member = _as_pointer(member) if signatures.is_made_pointer(member) else member
            shape = () if member.role == "status" else member.links[-1].shape
            entities = by_specifiers.setdefault(", ".join(_specifiers(member, dummy, routine, additions)), [])
            entities.append(builder.subscripted(name, (additions.spelt(routine, bound) for bound in shape)))
        lines.setdefault(typed, []).extend(builder.declaration(key, *names) for key, names in by_specifiers.items())
    for declaration, places in gone.items():
        yield from without(declaration, [entity.node for entity in declaration.entities], places)
    yield from (insert_after(declaration, own) for declaration, own in lines.items())


def _as_pointer(member: Member) -> Member:
    *outer, last = member.links
    attributes = ("pointer", "contiguous") if last.shape else ("pointer",)
    return Member(
        (*outer, dataclasses.replace(last, attributes=attributes, shape=(":",) * len(last.shape))), member.role
    )


def _table_specifiers(member: Member, dummy: Symbol) -> list[str]:
    further = {
        "allocatable": dummy.is_indirect,
        "optional": "optional" in dummy.attributes,
        f"intent({dummy.intent})": dummy.intent,
    }
    return [f"type({entry_type(member.links[-1])})", *(word for word, holds in further.items() if holds)]


def _specifiers(member: Member, dummy: Symbol, routine: Routine, additions: Additions) -> list[str]:
    if member.role == "status":
        return ["logical", "intent(in)"]
    *outer, last = member.links
    # The INTENT of an object says nothing about what its pointers lead to.
    is_behind_pointer = any("pointer" in link.attributes for link in outer)
    is_pure = "pure" in outermost_routine(routine).signature.prefixes | routine.signature.prefixes
    intent = (dummy.intent or "inout") if is_pure else "" if is_behind_pointer else dummy.intent
    is_target = (is_behind_pointer or "target" in dummy.attributes) and "pointer" not in last.attributes
    further = {"target": is_target, "optional": "optional" in dummy.attributes, f"intent({intent})": intent}
    return [additions.spelt(routine, last.type), *last.attributes, *(word for word, holds in further.items() if holds)]

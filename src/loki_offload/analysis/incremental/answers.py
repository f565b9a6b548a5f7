"""What a piece of work has learnt from outside its own files, and whether that still holds.

A record of work lists the questions that it put to `Sources`, in order, each with a fingerprint of the answer.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from loki_offload.analysis.names.addresses import AddressedScopes, short_name
from loki_offload.analysis.names.types import NUMBER_TYPES
from loki_offload.analysis.sources import Question, Sources
from loki_offload.analysis.store import Store
from loki_offload.diagnostics import Refusal
from loki_offload.fortran.constructs import If, Loop
from loki_offload.fortran.declarations import Declaration
from loki_offload.fortran.nodes import Statement
from loki_offload.fortran.statements import Assignment, Directive
from loki_offload.fortran.units import Module, Routine, TypeDefinition, Unit
from loki_offload.hashing import fingerprint

_INTRINSIC_TYPES = (*NUMBER_TYPES, "character")
_EXECUTABLE = frozenset((Assignment, If, Loop))
Answer = Callable[[Question], str]
Answered = tuple[str, ...]  # an answer, followed by its question


def recall(store: Store, name: str, answer: Answer) -> Any:
    """The result of earlier work of this name, if all its questions get the same answers now."""
    # Passes change what a file's questions lead to, so one run may need several versions.
    for version in itertools.count():
        record = store.get(key := f"{name}-{version}")
        if record is None:
            return None
        if still_hold(record["asked"], answer):
            store.claimed.add(key)
            return record["result"]


def still_hold(entries: Iterable[Sequence[str]], answer: Answer) -> bool:
    """Each entry is an earlier answer, followed by its question."""
    return all(answer(tuple(entry[1:])) == entry[0] for entry in entries)


def remember(
    store: Store, name: str, result: Any, asked: list[Question], answer: Answer, files: Iterable[str] = ()
) -> list[Answered]:
    """Keep a result, in the place of a version that this run has had no use for. Gives what must `still_hold`."""
    version, entries = 0, [(answer(question), *question) for question in asked]
    while (key := f"{name}-{version}") in store.claimed:
        version += 1
    store.claimed.add(key)
    store.put(key, {"asked": entries, "result": result}, files)
    return entries


class Surface(NamedTuple):
    """All that other files can see of a file."""

    fingerprint: str
    modules: list[str]
    routines: dict[str, dict[str, bool | None]]  # by the last parts of their addresses: see `_only_read`

    def defines(self, name: str) -> bool:
        return name in self.modules or name in map(short_name, self.routines)


class Answers:
    """The answers that one state of the sources gives."""

    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._answers: dict[Question, str] = {}
        self._surfaces: dict[Path, Surface] = {}

    def __call__(self, question: Question) -> str:
        if question not in self._answers:
            self._answers[question] = "unreadable"
            with suppress(Refusal, KeyError):
                self._answers[question] = self._answer(*question)
        return self._answers[question]

    def surface(self, path: Path) -> Surface:
        if path not in self._surfaces:
            self._surfaces[path] = self._surface(path)
        return self._surfaces[path]

    def _surface(self, path: Path) -> Surface:
        sources = self._sources
        key = f"surface-{self._text(path)}"
        if known := sources.store.get(key):
            return Surface(*known)
        file = (view := sources.view()).file(path)
        units = AddressedScopes(sources).units(file)
        surface = Surface(
            fingerprint(str(path), "\n".join(_visible_text(file, []))),
            [unit.name for unit in file.body if isinstance(unit, Module)],
            {label: _only_read(unit) for label, unit in units.items() if isinstance(unit, Routine)},
        )
        view.release()
        sources.store.put(key, surface)
        return surface

    def _answer(self, kind: str, name: str, includer: str = "") -> str:
        sources = self._sources
        if kind == "defines":
            return self._definitions(name)
        if kind == "include":
            path = sources.find_include(name, includer)
            return self._text(path) if path else ""
        if kind == "word":
            return str(sources.has_word(name))
        return self._text(sources.path(name)) if kind == "text" else self.surface(sources.path(name)).fingerprint

    def _text(self, path: Path) -> str:
        return self._sources.source(path).fingerprint

    def _definitions(self, name: str) -> str:
        paths = self._sources.candidates(name)
        surfaces = [self.surface(path) for path in paths]
        if sum(name in each.modules for each in surfaces) > 1:
            # Two modules of one name pass only while all their text is the same.
            return "".join(map(self._text, paths))
        # Files that have the name only in a comment or an interface block do not matter.
        defining = (each for each in surfaces if name.startswith("extends ") or each.defines(name))
        return "".join(each.fingerprint for each in defining) or "?" * bool(paths)


def _only_read(routine: Routine) -> dict[str, bool | None]:
    """Whether each dummy is only read. None where its declaration says so, but it may lead to other data."""
    types = {unit.name for unit in routine.body if isinstance(unit, TypeDefinition) and _holds_numbers_alone(unit)}
    declarations = [line for line in routine.body if isinstance(line, Declaration)]
    found: dict[str, bool | None] = {}
    for line in [line for line in declarations if "value" in line.mask or "intent" in line.mask]:
        spec, attributes, intent, entities = line.layout
        if "value" in attributes or intent == "in":
            is_plain = spec and "pointer" not in attributes and (spec.keyword in _INTRINSIC_TYPES or spec.name in types)
            is_sure = ("value" in attributes or is_plain) and line.conditions == routine.conditions
            found |= {entity[0]: True if is_sure else None for entity in entities}
    pointers = (line for line in declarations if line.mask.startswith("pointer"))
    found |= {entity.name: None for line in pointers for entity in line.entities}
    return {dummy: found.get(dummy, False) for dummy in routine.dummies}


def _holds_numbers_alone(definition: TypeDefinition) -> bool:
    members = list(definition.find(Declaration))
    is_closed = any(line.mask == "sequence" for line in definition.statements)
    return is_closed and all(
        line.type and line.type.keyword in NUMBER_TYPES and not line.attributes for line in members
    )


def _visible_text(unit: Unit, found: list[str]) -> list[str]:
    """All but executable code, its directives, and local variables."""
    visible = {*unit.dummies, unit.signature.result} if isinstance(unit, Routine) else None
    for branch in unit.branches:
        found.append(branch.header.code)
        for element in [element for element in branch.body if type(element) not in _EXECUTABLE]:
            if isinstance(element, Declaration):
                if visible is None or _declares_any(element, visible):
                    found.append(element.code)
            elif isinstance(element, Unit):
                _visible_text(element, found)
            elif not isinstance(element, Statement) or element.executable:
                continue
            elif not isinstance(element, Directive):
                found.append(element.code)
            elif visible is None or element.mask.startswith("routine"):
                found.append(f"{element.sentinel} {element.code}")
    found.append("end")
    return found


def _declares_any(declaration: Declaration, names: set[str]) -> bool:
    """Whether it declares one of the names, or a constant that their declarations may use."""
    _, attributes, _, entities = declaration.layout
    return "parameter" in attributes or not names.isdisjoint([entity[0] for entity in entities])

"""What a renamed copy of a file keeps, and what it takes from its original so that data and types stay one."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from loki_offload.analysis import Project
from loki_offload.fortran import (
    Declaration,
    Element,
    File,
    Interface,
    Module,
    Node,
    Routine,
    Statement,
    TypeDefinition,
    Unit,
    Use,
)
from loki_offload.transformations.relinking.moves import file_of
from loki_offload.transformations.relinking.references import blocked_for
from loki_offload.transformations.relinking.text import statements_in, words_of


class Outside:
    """The code that goes on using the original routines: all but the call tree."""

    def __init__(self, project: Project, active: Collection[Routine]) -> None:
        self._project, self._active = project, active
        self._written = set(map(file_of, active))

    def uses(self, file: File) -> bool:
        """Whether any of it needs a module or an external routine of a file."""
        modules = {unit.name for unit in file.body if isinstance(unit, Module)}
        externals = {routine.name for routine in file.routines}
        defined = {routine.name for routine in file.all_routines()}
        for other in self._files_naming(modules | externals):
            for unit in _top_units(other) if other is not file else ():
                if isinstance(unit, Module) and other in self._written:
                    if any(use.module in modules and self.pins(use) for use in unit.find(Use)):
                        return True
                elif unit in self._active:
                    if defined & blocked_for(unit, self._project):
                        return True
                elif _refers(unit, modules, externals):
                    return True
        return False

    def pins(self, use: Use) -> bool:
        """Whether a USE statement also serves code that must go on seeing the original module."""
        module, home = self._project.scopes.module(use.module, use), use.parent
        if module is None:
            return False
        if not isinstance(home, Module):
            return bool(blocked_for(use, self._project) & {routine.name for routine in module.routines})
        scope = self._project.scope(module)
        given = set(use.names) | (set() if use.only else {*scope.symbols, *scope.procedures, *scope.types})
        exported = {name for name in given if self._project.scope(home).exports(name)}
        clients = (unit for file in self._files_naming({home.name}) for unit in _top_units(file) if unit is not home)
        return any(
            unit not in self._active and words_of(statements_in(unit)) & (given if home.holds(unit) else exported)
            for unit in clients
            if home.holds(unit) or home.name in words_of(statements_in(unit.enclosing(Module) or unit))
        )

    def _files_naming(self, names: Collection[str]) -> Iterator[File]:
        paths = dict.fromkeys(path for name in sorted(names) for path in self._mentions.get(name, ()))
        return map(self._project.sources.file, paths)

    @cached_property
    def _mentions(self) -> dict[str, list[Path]]:
        """The sources whose text has the name of a module or external routine of the call tree."""
        names = {unit.name for file in self._written for unit in file.body if isinstance(unit, Routine | Module)}
        sources = self._project.sources
        found: dict[str, list[Path]] = {}
        for path, source in {**sources.originals, **sources.edited}.items():
            for name in names.intersection(re.findall(r"[\w$]+", source.text.lower())):
                found.setdefault(name, []).append(path)
        return found


def _top_units(file: File) -> Iterator[Unit]:
    for unit in file.body:
        if isinstance(unit, Routine | Module):
            yield from (unit, *unit.routines) if isinstance(unit, Module) else (unit,)
    if any(isinstance(element, Use) for element in file.body):
        yield file  # a main program without a PROGRAM statement


def _refers(unit: Unit, modules: set[str], externals: set[str]) -> bool:
    own = unit.statements if isinstance(unit, Module) else list(statements_in(unit))
    if isinstance(unit, Module) and unit.extends in modules:
        return True
    used = {statement.module for statement in own if isinstance(statement, Use)}
    return bool(used & modules or words_of(each for each in own if each.executable) & externals)


def with_needs(staying: Collection[File], files: Collection[File]) -> set[File]:
    """The files that stay in the program as they were, with those among `files` that they need."""
    homes = {unit.name: file for file in files for unit in file.body if isinstance(unit, Routine | Module)}
    queue, found = list(staying), set(staying)
    for file in queue:
        needed = {homes[name] for name in _words([file]) if name in homes} - found
        found |= needed
        queue += needed
    return found


@dataclass
class Variant:
    """`dropped` units are not copied; `shared` names of each module come from the original by USE."""

    beside_original: bool
    dropped: set[Element] = field(default_factory=set)
    shared: dict[Module, list[str]] = field(default_factory=dict)
    unshared: dict[Module, set[str]] = field(default_factory=dict)  # all names that the copy no longer declares
    obstacle: tuple[Node, str] | None = None


def names_wanted(active: Collection[Routine]) -> set[str]:
    """Every name that the call tree has in its statements, or that its modules import."""
    homes = {routine.parent for routine in active if isinstance(routine.parent, Module)}
    return _words(active) | words_of(use for home in homes for use in home.find(Use))


def plan_variant(
    file: File, beside_original: bool, prune: bool, active: Collection[Routine], wanted: set[str], project: Project
) -> Variant:
    variant = Variant(beside_original)
    homes = {routine.parent for routine in file.all_routines() if routine in active}
    for unit in file.body:
        if isinstance(unit, Module) and unit in homes:
            _plan_module(unit, variant, prune, wanted, active, project)
        elif isinstance(unit, Routine | Module) and unit not in active:
            unwanted = prune and isinstance(unit, Routine) and unit.name not in wanted
            variant.dropped |= {unit} if beside_original or unwanted else set()
    kept = [unit for unit in file.routines if unit not in variant.dropped]
    while not beside_original and (back := [u for u in file.routines if u not in kept and u.name in _words(kept)]):
        kept += back
        variant.dropped.difference_update(back)
    for routine in (each for each in file.all_routines() if each in active):
        for statement in routine.statements:
            if re.match(r"entry\s+\w", statement.mask):
                variant.obstacle = statement, "it has an ENTRY statement"
        if routine.irregular and any(each.start < routine.header.start for each in routine.irregular):
            variant.obstacle = routine.header, "its first statement depends on the preprocessor"
    return variant


def _words(units: Collection[Unit]) -> set[str]:
    return words_of(statement for unit in units for statement in statements_in(unit))


def _plan_module(
    module: Module, variant: Variant, prune: bool, wanted: set[str], active: Collection[Routine], project: Project
) -> None:
    scope = project.scope(module)
    own = [routine for routine in module.routines if routine in active]
    parts = [each for each in module.body if isinstance(each, TypeDefinition | Interface)]
    if module.extends or any("module" in body.signature.prefixes for part in parts for body in part.routines):
        variant.obstacle = module.header, "it is part of a family of submodules"
    names = {routine.name for routine in own}
    left: set[str] = set()
    if variant.beside_original:
        left = {name for name in (*scope.symbols, *scope.types) if scope.exports(name)}
        left |= {each.name for each in module.routines if each not in own and scope.exports(each.name)}
        generics = (each for each in parts if isinstance(each, Interface) and each.name)
        left |= {each.name for each in generics if scope.exports(each.name) and not names & _words([each])}
    kept: list[Unit] = [*own, *(part for part in parts if part.name not in left)]
    spare = [routine for routine in module.routines if routine not in own and routine.name not in left]
    needed = _words(kept) | (set() if variant.beside_original else wanted)
    while back := [each for each in spare if each not in kept and (each.name in needed or not prune)]:
        kept += back
        needed |= _words(back)
    variant.dropped |= {unit for unit in (*parts, *module.routines) if unit not in kept}
    variant.unshared[module] = left | {each.name for each in spare if each not in kept}
    plain = [each for each in module.statements[1:] if not isinstance(each, Use) and not is_access_list(each)]
    for statement in plain:
        if isinstance(statement, Declaration) and statement.entities:
            if any(entity.name not in left for entity in statement.entities):
                needed |= words_of([statement])
        elif clash := words_of([statement]) & left & set(scope.symbols):
            variant.obstacle = statement, f"this statement about `{min(clash)}` cannot be repeated in a copy"
    variant.shared[module] = sorted(name for name in left if name in needed | wanted or not name.isidentifier())
    if variant.beside_original:
        variant.obstacle = _private_state(module, own, kept, left, project) or variant.obstacle


def _private_state(
    module: Module, own: list[Routine], kept: list[Unit], left: set[str], project: Project
) -> tuple[Node, str] | None:
    """Private data that both the copy and the rest of the original need."""
    scope, copied = project.scope(module), _words(kept)
    rest = _words([routine for routine in module.routines if routine not in own])
    for name, symbol in scope.symbols.items():
        if name not in left and name in copied & rest and symbol.attributes.isdisjoint(("parameter", "external")):
            return symbol.entities[0].node, f"a copy could not share the private variable `{name}`"
    for definition in (each for each in scope.types.values() if each.name in left):
        hidden = any(isinstance(each, Statement) and each.mask == "private" for each in definition.body)
        for name, member in project.scope(definition).symbols.items():
            private = "private" in member.attributes or (hidden and "public" not in member.attributes)
            if private and name in copied:
                return member.entities[0].node, f"a copy could not reach the private component `{name}`"
    return None


def is_access_list(statement: Element) -> bool:
    return isinstance(statement, Declaration) and re.match(r"(public|private)\b", statement.mask) is not None

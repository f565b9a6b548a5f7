"""Finds the units that Loki may need. It goes by names alone, so it finds all that Loki's own graph can hold."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from loki_offload.analysis import Project
from loki_offload.analysis.selection import listed
from loki_offload.fortran import File, Interface, Module, Routine, Statement, TypeDefinition, Use
from loki_offload.fortran.declarations import Binding
from loki_offload.fortran.units import Unit

WORD = re.compile(r"[a-z_][\w$]*")


class Reach:
    """`whole` units are handed over as they are; of `named` routines Loki needs to know only the arguments."""

    def __init__(self, project: Project, headers: Iterable[Path]) -> None:
        self._sources, self._selection = project.sources, project.selection
        self._defined = set(project.sources.names)
        self._file = cache(project.sources.file)  # units are told apart by identity
        self.files: dict[Path, File] = {}
        self.whole: dict[Unit, None] = {}
        self.named: set[Unit] = set()
        self.missing_modules: set[str] = set()
        self._queue: list[Unit] = []
        self._wanted: set[str] = set()
        self._mentioned: set[str] = set()
        for item in project.call_tree.items.values():
            for routine in self._file(item.path).all_routines():
                if routine.qualified_name == item.name:
                    self._add(routine)
        for seed in self._selection.seeds:
            self._want(WORD.findall(seed), seed=True)
        offered = [unit for path in headers for unit in self._file(path).body if isinstance(unit, Module | Routine)]
        while self._queue:
            while self._queue:
                self._follow(self._queue.pop(0))
            self._add_module_routines()
            for unit in offered:
                if unit.name in self._mentioned:
                    self._add(unit)
        routines = (routine for file in self.files.values() for routine in file.all_routines())
        self.named = {routine for routine in routines if routine.name in self._mentioned}

    def _add(self, unit: Unit) -> None:
        if unit not in self.whole:
            self.whole[unit] = None
            self._queue.append(unit)
            self.files.setdefault(unit.source.path, self._file(unit.source.path))
            if isinstance(unit.parent, Module | Routine):
                self._add(unit.parent)

    def _follow(self, unit: Unit) -> None:
        keys: Mapping[str, Any] = self._selection.keys_for(
            unit.qualified_name if isinstance(unit, Routine) else unit.name
        )
        excluded = [*self._selection.default.get("disable", ()), *keys.get("disable", ()), *keys.get("block", ())]
        self._want((word for name in keys.get("enrich", ()) for word in WORD.findall(name.lower())), seed=True)
        words: set[str] = set()
        for statement in statements_of(unit, routines=isinstance(unit, Routine)):
            if isinstance(statement, Use):
                if keys.get("expand") and not listed([statement.module], excluded):
                    self._use(statement.module)
                else:
                    self._mentioned.update(WORD.findall(statement.mask))
                    continue
            if not isinstance(statement, Binding) and not statement.mask.startswith(("public", "private", "end")):
                words.update(WORD.findall(statement.mask))
        self._mentioned |= words
        if keys.get("expand"):
            self._wanted |= {word for word in words - self._defined - self._wanted if not listed([word], excluded)}
            self._want(word for word in sorted(words & self._defined) if not listed([word, f"#{word}"], excluded))

    def _use(self, name: str) -> None:
        modules = [unit for unit in self._top_units(name) if isinstance(unit, Module)]
        for module in modules:
            self._add(module)
        if not modules:
            self.missing_modules.add(name)

    def _want(self, names: Iterable[str], seed: bool = False) -> None:
        for name in names:
            if seed or name not in self._wanted:
                self._wanted.add(name)
                for unit in self._top_units(name):
                    if seed or isinstance(unit, Routine):
                        self._add(unit)
                for file in self._defining(name) if seed else ():
                    for routine in (each for each in file.all_routines() if each.name == name):
                        self._add(routine)

    def _defining(self, name: str) -> list[File]:
        return [self._file(path) for path in self._sources.candidates(name)]

    def _top_units(self, name: str) -> list[Unit]:
        units = (unit for file in self._defining(name) for unit in file.body)
        return [unit for unit in units if isinstance(unit, Module | Routine) and unit.name == name]

    def _add_module_routines(self) -> None:
        """Add the routines of handed modules that are wanted by their own name, a generic one or a binding."""
        modules = [unit for unit in self.whole if isinstance(unit, Module)]
        links = [
            (owner.name if isinstance(owner := binding.parent, Interface) else name, targets)
            for module in modules
            for binding in statements_of(module, routines=False)
            if isinstance(binding, Binding)
            for name, targets in binding.targets.items()
        ]
        while new := {each for name, targets in links if name in self._wanted for each in targets} - self._wanted:
            self._wanted |= new
        for routine in (routine for module in modules for routine in module.routines):
            if routine.name in self._wanted:
                self._add(routine)


def statements_of(unit: Unit, routines: bool) -> list[Statement]:
    """The statements of a unit with those of its types and interfaces, and with those of its routines if asked."""
    found = []
    nested = Unit if routines else (Interface, TypeDefinition)
    for element in unit.walk():
        if isinstance(element, Statement):
            found.append(element)
        elif element is not unit and isinstance(element, nested):
            found += statements_of(element, True)
    return found

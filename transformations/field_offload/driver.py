"""The variables and imports that FieldOffload adds to a driver, shared between its regions."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from loki_offload.analysis import NameMaker, Project, Symbol
from loki_offload.fortran import Edit, Element, Routine, add_use, builder, compiled_when, declare, under
from loki_offload.transformations.field_offload.field_types import FieldType
from loki_offload.transformations.field_offload.runtime import RuntimeName
from loki_offload.transformations.runtime_modules import top_unit
from loki_offload.transformations.syntax import listed, squeezed


class DriverVariables:
    def __init__(self, driver: Routine, new_name: NameMaker, prefix: str) -> None:
        self.driver, self.new_name, self.prefix = driver, new_name, prefix
        self._names: dict[str, str] = {}
        self._declared: dict[str, tuple[str, list[Element]]] = {}
        self._used: dict[Symbol, list[Element]] = {}
        self._imported: dict[tuple[str, FieldType | None], tuple[str, list[Element]]] = {}

    def named(self, key: str, wish: str) -> str:
        """The same new name whenever the key is the same."""
        if squeezed(key) not in self._names:
            self._names[squeezed(key)] = self.new_name(wish)
        return self._names[squeezed(key)]

    def add(self, name: str, declaration: str, users: Iterable[Element]) -> None:
        """Declare a variable in the builds that compile any of its users."""
        self._declared.setdefault(name, (declaration, []))[1].extend(users)

    def from_runtime(self, name: str, users: Iterable[Element], field: FieldType | None = None) -> str:
        """What the driver calls a name of the runtime, or its routine of that name for one type of field."""
        if (name, field) not in self._imported:
            self._imported[name, field] = self.new_name(f"{name}_{field.tag}" if field else name), []
        self._imported[name, field][1].extend(users)
        return self._imported[name, field][0]

    def from_module(self, variable: Symbol, users: Iterable[Element]) -> str:
        """What the driver calls a module's variable that it does not import itself."""
        self._used.setdefault(variable, []).extend(users)
        return self.named(f"use {variable.owner.name} {variable.name}", f"loki_{variable.name}")

    def object_of(self, type_name: str, wish: str, user: Element) -> str:
        """A variable of one of the runtime's types."""
        name = self.named(f"runtime {wish}", wish)
        self.add(name, f"type({self.from_runtime(type_name, [user])}) :: {name}", [user])
        return name

    def counter(self, depth: int, user: Element) -> str:
        """For the loops that stand before a region, so many levels deep."""
        name = self.named(f"counter {depth}", f"loki_i{depth + 1}")
        self.add(name, f"integer :: {name}", [user])
        return name

    def declarations(self) -> Iterator[Edit]:
        """Variables of one type share a statement."""
        by_build: dict[str, dict[str, list[str]]] = {}
        for declaration, users in self._declared.values():
            compiled = compiled_when((user.conditions for user in users), self.driver.conditions)
            spec, _, entity = declaration.partition(" :: ")
            by_build.setdefault(compiled, {}).setdefault(spec, []).append(entity)
        lines = []
        for compiled, by_spec in by_build.items():
            statements = (f"{spec} :: {names}" for spec, entities in by_spec.items() for names in listed(entities))
            lines += under(compiled, list(statements))
        if lines:
            yield declare(self.driver, lines)
        for variable, users in self._used.items():
            use = builder.use(variable.owner.name, [(self.from_module(variable, ()), variable.name)])
            compiled = compiled_when((user.conditions for user in users), self.driver.conditions)
            yield add_use(self.driver, under(compiled, [use]))

    def runtime_names(self, project: Project) -> Iterator[RuntimeName]:
        macros = project.scopes.macros(self.driver.header) if self._imported else {}

        def needed(users: list[Element], place: Element) -> str:
            """A macro that the file defines may have no value yet where the runtime stands."""
            test = compiled_when((user.conditions for user in users), place.conditions)
            return test if macros.keys().isdisjoint(re.findall(r"\w+", test)) else ""

        unit, path = top_unit(self.driver), str(self.driver.source.path)
        for (name, field), (local, users) in self._imported.items():
            yield RuntimeName(local, name, field, needed(users, unit.last), needed(users, self.driver), path)

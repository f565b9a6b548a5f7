"""Carries the decisions about a whole call tree to the tasks that edit its files.

Each is a note of its own, so that a task is done again only when one that it has asked for changes.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TypeVar

from loki_offload.analysis import Procedure, name_of, short_name
from loki_offload.fortran import Module, Routine, TypeDefinition, Use
from loki_offload.passes import Context
from loki_offload.transformations.notes import plain_data
from loki_offload.transformations.relinking.moves import Move
from loki_offload.transformations.relinking.outlines import Import
from loki_offload.transformations.relinking.survey import Survey, module_of

T = TypeVar("T")


@plain_data
class _MovedName:
    external: str  # the address of the moved routine of this name that is in no module, if there is one


@plain_data
class _RenamedModule:
    name: str


@plain_data
class _KeepsOriginal:
    pass


@plain_data
class _Exposed:
    pass


@plain_data
class InterfaceBlock:
    """How to call a moved routine that stays external."""

    lines: list[str]


class Decisions:
    """`moves` go by the addresses of routines."""

    def __init__(self, survey: Survey, moves: Mapping[str, Move]) -> None:
        self._survey, self._notes = survey, survey.context.notes
        self._names = dict.fromkeys(map(short_name, moves), "")
        for routine, move in moves.items():
            self._notes.add(routine, move)
            if module_of(routine):
                self._notes.add(name_of(routine), move)
            else:
                self._names[short_name(routine)] = routine
        for name, external in self._names.items():
            self._notes.add(name, _MovedName(external))

    def rename_module(self, old: str, new: str, beside_original: bool) -> None:
        self._notes.add(old, _RenamedModule(new))
        if beside_original:
            self._notes.add(old, _KeepsOriginal())

    def turn(self, module: str, imports: Iterable[Import]) -> None:
        """Have some USE statements of the module at an address name the new modules, although it keeps its own name."""
        for each in imports:
            self._notes.add(module, each)

    def named_in(self, file: str) -> list[str]:
        """The names of moved routines in a file. Its task is given them, to spare it a question for every word."""
        return sorted(word for word in self._survey.outline(file).words() if word in self._names)

    def exposed_in(self, file: str) -> list[str]:
        """The private routines of a file that the tasks so far have imported."""
        addresses = (unit.address for unit in self._survey.outline(file).top_units())
        return [each for each in addresses if self._notes.has(_Exposed, each)]


class Decided:
    """The decisions as a task sees them."""

    def __init__(self, context: Context) -> None:
        self.project, self._notes = context.project, context.notes

    def move(self, routine: Routine) -> Move | None:
        return None if routine.is_interface else self._find(Move, self.project.scopes.address(routine))

    def move_from(self, module: str, name: str) -> Move | None:
        return self._find(Move, f"{module}#{name}")

    def is_moved_name(self, name: str) -> bool:
        return self._find(_MovedName, name) is not None

    def external(self, name: str) -> Routine | None:
        """The moved routine of a name that is in no module."""
        moved = self._find(_MovedName, name)
        return self.project.scopes.routine(moved.external) if moved and moved.external else None

    def interface(self, routine: Routine) -> list[str]:
        return next(self._notes.find(InterfaceBlock, self.project.scopes.address(routine))).lines

    def module(self, name: str) -> str | None:
        """The new name of a module that is renamed as a whole."""
        renamed = self._find(_RenamedModule, name)
        return renamed.name if renamed else None

    def is_copied(self, definition: TypeDefinition) -> bool:
        """Whether a renamed module declares a type, rather than taking it from its original."""
        home = definition.enclosing(Module)
        if not home or not self.module(home.name):
            return False
        is_public = definition.parent is home and self.project.scope(home).exports(definition.name)
        return not (is_public and self._notes.has(_KeepsOriginal, home.name))

    def copies_of(self, name: str, generic: Procedure) -> list[str]:
        """The renamed modules that declare a generic. A public one without their kernels stays behind."""
        return [
            renamed
            for scope, specific in generic.specifics
            if (renamed := self.module(home := scope.owner.name))
            if not self._notes.has(_KeepsOriginal, home)
            or self.move_from(home, specific)
            or (name in self.project.scope(scope.owner).procedures and not scope.exports(name))
        ]

    def is_turned(self, use: Use, module: Module) -> bool:
        return Import.of(use) in self._notes.find(Import, self.project.scopes.address(module))

    def note_import(self, routine: Routine) -> None:
        """Say that a new USE statement names a moved routine, whose module must then make it public."""
        if isinstance(routine.parent, Module) and not self.project.scope(routine.parent).exports(routine.name):
            self._notes.add(self.project.scopes.address(routine), _Exposed())

    def _find(self, kind: type[T], subject: str) -> T | None:
        return next(self._notes.find(kind, subject), None)

"""Collects the declarations and imports that a step adds, so that each is made once."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from loki_offload.analysis import FUNCTIONS, NameMaker, Symbol, intrinsic_call, is_hidden
from loki_offload.fortran import (
    Declaration,
    Edit,
    Interface,
    Module,
    Routine,
    TypeDefinition,
    add_use,
    builder,
    declare,
    insert_before,
)
from loki_offload.fortran.words import ALIAS_PREFIX, substituted
from loki_offload.passes import Context

from ..model.device_code import DeviceCode
from ..model.translation import home_module
from .clashes import shadowing_in, withholding
from .publishing import Contested, Wanted

_TYPES = ("integer", "real", "complex", "logical")


class Additions:
    def __init__(self, context: Context) -> None:
        self._project, self._notes = context.project, context.notes
        self._makers: dict[Routine, NameMaker] = {}
        self._imported: dict[tuple[Routine, str, str], str] = {}
        self._imports: dict[Routine, dict[str, list[tuple[str, str]]]] = {}  # by module, local and remote names
        self._spelt: dict[tuple[Routine, str], str] = {}
        self._first: dict[Routine, list[str]] = {}
        self._last: dict[Routine, list[str]] = {}
        self._shared: dict[tuple[Routine, str], str] = {}

    @classmethod
    def of(cls, code: DeviceCode) -> Additions:
        """One for all the steps that share a reading of the code, so that their names differ."""
        return code.for_this_task(cls, lambda: cls(code.context))

    def name(self, routine: Routine, wish: str, home: Module | None = None) -> str:
        """A new name, which stays free if a module other than `home` makes its private names public."""
        if routine not in self._makers:
            self._makers[routine] = NameMaker(routine, self._project)
        while True:
            name = self._makers[routine](wish)
            if name not in FUNCTIONS and withholding(self._project.scope(routine), name) <= {home}:
                return name

    def declare(self, routine: Routine, line: str, first: bool = False) -> None:
        """Add a declaration after the routine's own or, for what those may use, before them."""
        (self._first if first else self._last).setdefault(routine, []).append(line)

    def variable(
        self, routine: Routine, wish: str, portable_type: str, value: str = "", shape: Sequence[str] = ()
    ) -> str:
        """A variable that is declared on first use, and is the same for the same wish."""
        if (routine, wish) not in self._shared:
            name = self._shared[routine, wish] = self.name(routine, wish)
            entity = builder.subscripted(name, shape)
            entity = builder.assignment(entity, value) if value else entity
            self.declare(routine, builder.declaration(self.spelt(routine, portable_type), entity))
        return self._shared[routine, wish]

    def long(self, routine: Routine) -> str:
        """The kind for counts of elements."""
        return self.variable(
            routine, "loki_long", "integer, parameter", self.intrinsic(routine, "selected_int_kind", 18)
        )

    def intrinsic(self, routine: Routine, name: str, *arguments: builder.Operand) -> str:
        """A reference to an intrinsic function, whatever the name means in the routine."""
        return intrinsic_call(routine, self._project.scopes, name, *arguments)

    def spelt(self, routine: Routine, portable: str) -> str:
        """Portable text in the words of a routine, which gets the USE statements that it takes."""

        def visible(name: str) -> str | None:
            if "$" in name:
                return self._visible(routine, *name.split("$", 1))
            return ALIAS_PREFIX + name if self._is_foreign_intrinsic(name, portable.lower(), routine) else None

        if (routine, portable) not in self._spelt:
            self._spelt[routine, portable] = substituted(portable, visible)
        return self._spelt[routine, portable]

    def edits(self) -> Iterator[Edit]:
        """Those for what has been added since the last time."""
        for routine, lists in self._imports.items():
            yield add_use(routine, [builder.use(module, names) for module, names in lists.items()])
        for routine, lines in self._first.items():
            yield _declare_first(routine, lines)
        for routine, lines in self._last.items():
            yield declare(routine, lines)
        self._imports, self._first, self._last = {}, {}, {}

    def _is_foreign_intrinsic(self, name: str, text: str, routine: Routine) -> bool:
        """Types and the values of constants bring intrinsics along from where their names are not hidden."""
        is_call = name in FUNCTIONS and name not in _TYPES and _is_applied(name, text)
        if not is_call or not is_hidden(name, routine, self._project.scopes):
            return False
        meaning = self._project.lookup(name, routine.header)
        is_array = isinstance(meaning, Symbol) and meaning.rank
        may_be_own = is_array or any(_is_applied(name, statement.mask) for statement in routine.statements)
        return text.partition("(")[0] in _TYPES or not may_be_own

    def _visible(self, routine: Routine, module: str, name: str) -> str:
        meaning = self._project.lookup(name, routine.last)
        home = self._project.scopes.module(module, routine)
        if meaning is None and home and home.holds(routine):
            return name  # a routine that this step adds to the module
        if isinstance(meaning, Symbol) and (home_module(meaning), meaning.name) == (module, name):
            return self._as_it_stands(routine, name, home)
        if isinstance(meaning, TypeDefinition) and meaning.parent is home and meaning.name == name:
            return self._as_it_stands(routine, name, home)
        if (routine, module, name) not in self._imported:
            if home and home.holds(routine):
                message = f"`{name}` is hidden here by another use of the name, and a kernel needs the module's"
                raise routine.header.refusal("hidden-name", message, "rename one of the two")
            if self._project.scope(routine).symbol(module):
                message = f"a kernel needs `{name}` of module `{module}`, whose name a variable has here"
                raise routine.header.refusal("hidden-name", message, "rename the variable")
            local = self._imported[routine, module, name] = self.name(routine, name, home)
            self._imports.setdefault(routine, {}).setdefault(module, []).append((local, name))
            if home and not self._project.scope(home).exports(name):
                self._notes.add("", Wanted(self._project.scopes.address(home), name))
        return self._imported[routine, module, name]

    def _as_it_stands(self, routine: Routine, name: str, home: Module | None) -> str:
        address = self._project.scopes.address
        for module in sorted(map(address, shadowing_in(self._project.scope(routine), name) - {home})):
            self._notes.add("", Contested(module, name, address(routine)))
        return name


def _is_applied(name: str, text: str) -> bool:
    return re.search(rf"(?<![\w$%]){name}\s*\(", text) is not None


def _declare_first(routine: Routine, lines: list[str]) -> Edit:
    body = routine.body
    index = next((i for i, each in enumerate(body) if isinstance(each, Declaration | TypeDefinition | Interface)), None)
    if index is None:
        return declare(routine, lines)
    while index and len(body[index].conditions) > len(routine.conditions):
        index -= 1
    return insert_before(body[index], lines)

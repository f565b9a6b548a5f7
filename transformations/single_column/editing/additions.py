"""Collects the declarations and imports that a step adds, so that each is made once."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from loki_offload.analysis import (
    FUNCTIONS,
    NameMaker,
    Symbol,
    common_source,
    intrinsic_call,
    is_always_there,
    is_hidden,
    meanings,
)
from loki_offload.fortran import (
    Declaration,
    Edit,
    Element,
    Interface,
    Module,
    Routine,
    TypeDefinition,
    add_use,
    builder,
    declare,
    insert_before,
    under,
)
from loki_offload.fortran.words import ALIAS_PREFIX, name_places, substituted
from loki_offload.passes import Context

from ..model.builds import PREPROCESS, build_test
from ..model.device_code import DeviceCode
from ..model.translation import MACRO, home_module
from .clashes import shadowing_in, withholding
from .publishing import Contested, Wanted

_TYPES = ("integer", "real", "complex", "logical")


class _Import(NamedTuple):
    module: str
    local: str
    remote: str


class Additions:
    def __init__(self, context: Context) -> None:
        self._project, self._notes = context.project, context.notes
        self._makers: dict[Routine, NameMaker] = {}
        self._imported: dict[tuple[Routine, str, str], str] = {}
        self._imports: dict[Routine, dict[_Import, list[Element]]] = {}  # with the places that need each
        self._in_all_builds: set[tuple[Routine, str]] = set()
        self._places: tuple[Element, ...] = ()
        self._spelt: dict[tuple[Routine, str, tuple[Element, ...]], str] = {}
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

    @contextmanager
    def only_for(self, places: Iterable[Element]) -> Iterator[None]:
        """What is spelt meanwhile is imported only in the builds that have one of some places."""
        places = tuple(places)
        self._places = places if all(place.conditions for place in places) else ()
        try:
            yield
        finally:
            self._places = ()

    def spelt(self, routine: Routine, portable: str) -> str:
        """Portable text in the words of a routine, which gets the USE statements that it takes."""

        def visible(name: str) -> str | None:
            module, _, remote = name.partition("$")
            if remote:
                return self._macro(routine, remote) if module == MACRO else self._visible(routine, module, remote)
            if self._is_foreign_intrinsic(name, portable.lower(), routine):
                return ALIAS_PREFIX + name
            return self._as_written(routine, name)

        if (key := (routine, portable, self._places)) not in self._spelt:
            self._spelt[key] = substituted(portable, visible)
        return self._spelt[key]

    def edits(self) -> Iterator[Edit]:
        """Those for what has been added since the last time."""
        for routine, imports in self._imports.items():
            yield add_use(routine, _use_lines(imports, routine))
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
        if self._stands_for(routine, module, name, home):
            return self._as_it_stands(routine, name, home)
        if (routine, module, name) not in self._imported:
            if home and home.holds(routine):
                message = f"`{name}` is hidden here by another use of the name, and a kernel needs the module's"
                raise routine.header.refusal("hidden-name", message, "rename one of the two")
            if self._project.scope(routine).symbol(module):
                message = f"a kernel needs `{name}` of module `{module}`, whose name a variable has here"
                raise routine.header.refusal("hidden-name", message, "rename the variable")
            self._imported[routine, module, name] = self._local_name(routine, module, name, home)
            if home and not self._project.scope(home).exports(name):
                self._notes.add("", Wanted(self._project.scopes.address(home), name))
        local = self._imported[routine, module, name]
        if (routine, local) not in self._in_all_builds:
            places = self._imports.setdefault(routine, {}).setdefault(_Import(module, local, name), [])
            places += self._places or [routine]
            self._in_all_builds.update([] if self._places else [(routine, local)])
        return local

    def _local_name(self, routine: Routine, module: str, name: str, home: Module | None) -> str:
        project = self._project
        meaning = project.lookup(name, routine.last)
        if meaning and len(meanings(name, routine.last, project.scopes)) == 1 and _is_from(meaning, module, name, home):
            return name  # some builds have it already
        scope = project.scope(routine)
        # A new name would take the old one from a USE without ONLY.
        uses: list[Element] = [use for use in scope.uses if use.module == module and not use.only]
        is_brought = uses and home and project.scope(home).exports(name) and not scope.renames(module, name)
        if (
            is_brought
            and isinstance(meaning, Symbol | TypeDefinition)
            and len(meanings(name, routine.last, project.scopes)) > 1
        ):
            self._imports.setdefault(routine, {})[_Import(module, name, name)] = uses
        return self.name(routine, name, home)

    def _stands_for(self, routine: Routine, module: str, name: str, home: Module | None) -> bool:
        """Whether the routine has a module's name already, in all the builds that need it."""
        project, places = self._project, self._places or (routine.last,)
        meaning = project.lookup(name, routine.last)
        if not isinstance(meaning, Symbol | TypeDefinition):
            return False
        is_at_home = home is not None and home.holds(routine)
        if not (is_at_home or all(is_always_there(name, place, project.scopes) for place in places)):
            return False
        if any(len(meanings(name, place, project.scopes)) > 1 for place in places):
            return all(common_source(name, place, project.scopes) == (module, name) for place in places)
        return _is_from(meaning, module, name, home)

    def _macro(self, routine: Routine, name: str) -> str:
        for macro in (macro for macro in self._project.scopes.macros(routine.last) if macro.lower() == name):
            return macro
        message = f"a declaration must be repeated here, but this file does not define its macro `{name.upper()}`"
        raise routine.header.refusal("hidden-code", message, PREPROCESS)

    def _as_written(self, routine: Routine, name: str) -> str | None:
        """Formulas are in lower case, but a name that nothing declares may be a macro, whose case matters."""
        if name in FUNCTIONS or name.startswith("loki_") or self._project.lookup(name, routine.last):
            return None
        naming = (line for line in routine.executed if name in line.mask)
        spellings = (line.code[at : at + len(name)] for line in naming for at in name_places(line.mask, name))
        spelling = next(spellings, None)
        text = self._project.scopes.macros(routine.last).get(spelling or "", "")
        return f"({spelling})" if re.fullmatch(r"\s+[\w\s()]*[-+*/].*", text) else spelling

    def _as_it_stands(self, routine: Routine, name: str, home: Module | None) -> str:
        address = self._project.scopes.address
        for module in sorted(map(address, shadowing_in(self._project.scope(routine), name) - {home})):
            self._notes.add("", Contested(module, name, address(routine)))
        return name


def _is_from(meaning: object, module: str, name: str, home: Module | None) -> bool:
    if isinstance(meaning, Symbol):
        return (home_module(meaning), meaning.name) == (module, name)
    return isinstance(meaning, TypeDefinition) and meaning.parent is home and meaning.name == name


def _use_lines(imports: dict[_Import, list[Element]], routine: Routine) -> Iterator[str]:
    lists: dict[tuple[str, str], list[tuple[str, str]]] = {}
    for (module, local, remote), places in imports.items():
        lists.setdefault((build_test(places, routine), module), []).append((local, remote))
    for (test, module), names in lists.items():
        yield from under(test, [builder.use(module, names)])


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

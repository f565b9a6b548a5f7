"""Scopes, and name lookup through USE, host association and included files."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterator
from functools import wraps
from itertools import chain
from typing import Any, TypeVar

from loki_offload.analysis.names.implicit_rules import ImplicitType, default_rule, implicit_rule
from loki_offload.analysis.names.symbols import Association, Procedure, Symbol
from loki_offload.analysis.sources import Sources
from loki_offload.fortran import Entry
from loki_offload.fortran.constructs import Associate, AssociateHeader, Block, If, Loop
from loki_offload.fortran.declarations import Binding, Declaration, Storage, Use
from loki_offload.fortran.lazy import cached_property
from loki_offload.fortran.nodes import Branch, Construct, Element, Statement
from loki_offload.fortran.operations import INTRINSIC_OPERATORS
from loki_offload.fortran.statements import Assignment, Call, Include, Unknown
from loki_offload.fortran.units import File, Interface, Module, Routine, TypeDefinition
from loki_offload.fortran.words import generic_name, initialised_names

Meaning = Symbol | Procedure | TypeDefinition | Association
NAMING_CONSTRUCTS = (Associate, Block)
_SURELY_EXECUTABLE = frozenset((Assignment, Call, If, Loop))
_SCOPED_UNITS = (Routine, Module, File)
_STATEMENT_FUNCTION = re.compile(r"([\w$]+)\s*\([\w\s,$]*\)\s*=")
_OVERLOADS = frozenset({"assignment(=)", *(f"operator({name})" for name in INTRINSIC_OPERATORS)})

Subject = TypeVar("Subject", bound=Hashable)
Result = TypeVar("Result")

_WITHOUT_VARIABLES = ("iso_fortran_env", "iso_c_binding", "ieee_arithmetic", "ieee_exceptions", "ieee_features")
_STANDARD_UNITS = {("iso_fortran_env", name) for name in ("input_unit", "output_unit", "error_unit")}


class Scope:
    """The names of one unit or BLOCK."""

    def __init__(self, owner: Construct, scopes: Scopes) -> None:
        self.owner, self.scopes = owner, scopes
        self.made: dict[str, Symbol] = {}  # the symbols that exist so far
        self.procedures: dict[str, Procedure] = {}
        self.types: dict[str, TypeDefinition] = {}
        self.uses: list[Use] = []
        self.storage: list[Storage] = []
        self.macros: dict[str, str] = {}
        self.statement_functions: dict[str, Assignment] = {}
        self.constants: dict[str, int | None] = {}  # see `constant_value`
        self._executing = False
        self._visibility: dict[str, bool] = {}
        self._found: dict[str, Meaning | None] = {}
        self._found_types: dict[str, TypeDefinition | None] = {}
        self._undeclared: dict[str, Symbol] = {}
        self._read()

    def _read(self) -> None:
        owner, scopes = self.owner, self.scopes
        self.symbols = self.made
        if isinstance(owner, Routine):
            signed = self._interface_of(owner) or owner
            self.made.update({name: Symbol(name, self, {"dummy"}) for name in signed.dummies})
            if signed.is_function:
                result = self._symbol(signed.signature.result)
                result.attributes.add("result")
                if signed.signature.type:
                    result.set_type(signed.signature.type)
            for element in scopes.expanded(signed, self) if signed is not owner else ():
                self._take(element)
        for element in scopes.expanded(owner, self):
            if type(element) is Declaration:
                self._declare(element)
            elif not (self._executing and type(element) in _SURELY_EXECUTABLE):
                self._take(element)

    def symbol(self, name: str) -> Symbol | None:
        """One that it declares itself."""
        return self.made.get(name)

    @cached_property
    def host(self) -> Scope | None:
        if isinstance(self.owner, Module):
            parent = self.scopes.module(self.owner.extends, self.owner) if self.owner.extends else None
            return self.scopes.of(parent) if parent else None
        return None if isinstance(self.owner, File) else self.scopes.around(self.owner)

    @cached_property
    def saves_all(self) -> bool:
        return any(statement.mask == "save" for statement in self._specifications)

    @cached_property
    def in_data_statements(self) -> frozenset[str]:
        masks = (statement.mask for statement in self._specifications)
        return frozenset().union(*(initialised_names(mask) for mask in masks if re.match(r"data\b", mask)))

    @cached_property
    def has_default_typing(self) -> bool:
        """Whether a name that nothing here declares is typed by its first letter, from I to N as an integer."""
        if any(statement.mask.startswith("implicit") for statement in self._specifications):
            return False
        if any(not use.only and not self.scopes.module(use.module, use) for s in self._reached for use in s.uses):
            return False
        return self.host is None or self.host.has_default_typing

    def implicit_keyword(self, letter: str) -> str:
        """The intrinsic type of the undeclared names that start with a letter, or "" if that is not certain."""
        return self.implicit_type(letter).keyword

    def implicit_type(self, letter: str) -> ImplicitType:
        if self._has_unseen_declarations:
            return ImplicitType()
        for statement in self._specifications:
            if statement.mask.startswith("implicit") and (rule := implicit_rule(statement, letter)):
                return rule if statement.conditions == self.owner.conditions else ImplicitType()
        if self.host and not isinstance(self.host.owner, File):
            return self.host.implicit_type(letter)
        return default_rule(letter)

    @cached_property
    def _has_unseen_declarations(self) -> bool:
        if any(not use.only and not self.scopes.module(use.module, use) for s in self._reached for use in s.uses):
            return True
        includes = (each for each in self.scopes.expanded(self.owner, self) if isinstance(each, Include))
        if any(not self.scopes.included(each, self) and not each.file_name.endswith(".intfb.h") for each in includes):
            return True
        return self.host is not None and self.host._has_unseen_declarations

    @cached_property
    def overloads_operators(self) -> bool:
        """Whether an interface block that extends assignment or an intrinsic operator may be visible."""
        for scope in self._reached:
            if _OVERLOADS & {*scope.procedures, *(name for use in scope.uses for name in use.names)}:
                return True
        return self.host is not None and self.host.overloads_operators

    @cached_property
    def _reached(self) -> list[Scope]:
        """Itself and the modules all of whose names it takes, at any distance."""
        found, seen = [self], {self}
        for scope in found:
            modules = (self.scopes.module(use.module, use) for use in scope.uses if not use.only)
            new = [used for module in modules if module and (used := self.scopes.of(module)) not in seen]
            seen.update(new)
            found += new
        return found

    @cached_property
    def _specifications(self) -> list[Statement]:
        elements = self.scopes.expanded(self.owner, self)
        statements = (element for element in elements if isinstance(element, Statement) and not element.executable)
        return [statement for statement in statements if not statement.line.kind]  # `!$acc data` is no DATA statement

    def lookup(self, name: str) -> Meaning | None:
        """What a name means here, or None if no available source declares it."""
        if name not in self._found:
            found = self._own(name)
            if found is None or isinstance(found, Procedure):
                found = self._own_or_used(name)
            if self.host and (found is None or (isinstance(found, Procedure) and found.specifics)):
                found = _merged(found, self.host.lookup(name))
            self._found[name] = found
        return self._found[name]

    def derived_type(self, name: str) -> TypeDefinition | None:
        """A type by name, also where a generic procedure shares the name."""
        if name not in self._found_types:
            found = self._own_or_used(name, types_only=True)
            if not isinstance(found, TypeDefinition):
                found = self.host.derived_type(name) if self.host else None
            self._found_types[name] = found
        return self._found_types[name]

    def undeclared(self, name: str) -> Symbol:
        """The symbol for a name that nothing declares. Internal routines share it with their host."""
        if self.host and isinstance(self.host.owner, Routine | Block):
            return self.host.undeclared(name)
        return self._undeclared.get(name) or self._undeclared.setdefault(name, Symbol(name, self, {"undeclared"}))

    def chain(self) -> Iterator[Scope]:
        scope: Scope | None = self
        while scope:
            yield scope
            scope = scope.host

    def exports(self, name: str) -> bool:
        symbol = self.symbol(name)
        if symbol and not symbol.attributes.isdisjoint(("public", "private")):
            return "public" in symbol.attributes
        return self._visibility.get(name, self._visibility.get("", True))

    def renames(self, module: str, name: str) -> bool:
        """Whether any of its USE statements lists a name, which one without ONLY then does not bring."""
        return any(use.module == module and name in use.names.values() for use in self.uses)

    def _interface_of(self, routine: Routine) -> Routine | None:
        """What declares the dummies of a `MODULE PROCEDURE` body."""
        for scope in self.host.chain() if routine.signature.kind == "procedure" and self.host else ():
            for each in scope.procedures.get(routine.name, Procedure()).routines:
                if each.is_interface:
                    return each
        return None

    def _own_or_used(self, name: str, types_only: bool = False) -> Meaning | None:
        """Only procedures need the whole search, as generic names and preprocessor branches add to them."""
        found: Meaning | None = None
        imported: Symbol | None = None
        pending, seen = [(self, name)], {(self, name)}
        while pending and (found is None or isinstance(found, Procedure)):
            scope, local = pending.pop()
            own = scope.types.get(local) if types_only else scope._own(local)
            found = _merged(found, own)
            for use in reversed(scope.uses) if own is None or isinstance(own, Procedure) else ():
                remote = use.names.get(local)
                if remote is None and (use.only or scope.renames(use.module, local)):
                    continue
                module = self.scopes.module(use.module, use)
                if module is None and (remote or (use.module, local) in _STANDARD_UNITS) and not types_only:
                    imported = self.scopes.imported(use.module, remote or local, scope)
                elif module and (step := (self.scopes.of(module), remote or local)) not in seen:
                    seen.add(step)
                    pending += [step] if step[0].exports(step[1]) else []
        return found or imported

    def _own(self, name: str) -> Meaning | None:
        symbol = self.symbol(name)
        if symbol and "dummy" in symbol.attributes:
            return symbol
        return self.procedures.get(name) or symbol or self.types.get(name)

    def _symbol(self, name: str) -> Symbol:
        if name not in self.symbols:
            self.symbols[name] = Symbol(name, self)
        return self.symbols[name]

    def _take(self, element: Element) -> None:
        if isinstance(element, Declaration):
            self._declare(element)
        elif not self._executing and isinstance(element, Assignment) and self._defines_function(element):
            self.statement_functions[self._symbol(element.mask.partition("(")[0].strip()).name] = element
        elif isinstance(element, Entry):
            for name in element.names[1:]:
                self._symbol(name).attributes.add("dummy")
        elif element.first.executable:
            self._executing = self._executing or not isinstance(element, Unknown)
        elif isinstance(element, Use):
            self.uses.append(element)
        elif isinstance(element, TypeDefinition):
            self.types.setdefault(element.name, element)
            if access := re.search(r",\s*(public|private)\b", element.header.mask):
                self._visibility[element.name] = access.group(1) == "public"
        elif isinstance(element, Routine) and not isinstance(self.owner, File):
            self.procedures.setdefault(element.name, Procedure()).routines.append(element)
        elif isinstance(element, Interface):
            specifics = []
            for inner in self.scopes.expanded(element, self):
                if isinstance(inner, Routine):
                    self._take(inner)
                    specifics.append(inner.name)
                elif isinstance(inner, Binding):
                    specifics += inner.targets
            if element.name:
                generic = self.procedures.setdefault(generic_name(element.name), Procedure())
                generic.specifics += [(self, name) for name in specifics]

    def _defines_function(self, assignment: Assignment) -> bool:
        if not (found := _STATEMENT_FUNCTION.match(assignment.mask)):
            return False
        name = found[1]
        if symbol := self.symbols.get(name):
            return not symbol.rank
        if not (isinstance(self.owner, Routine) and self.implicit_keyword(name[0])):
            return False
        is_macro = any(name == macro.lower() for macro in self.macros)
        return not (is_macro or self._own_or_used(name) or (self.host and self.host.lookup(name)))

    def _declare(self, declaration: Declaration) -> None:
        if declaration.layout.type is None and declaration.sets_access:
            if isinstance(self.owner, TypeDefinition) and _follows_contains(declaration, self.owner):
                return  # it is about the bindings
            for name in [generic_name(entity.node.key) for entity in declaration.entities] or [""]:
                self._visibility[name] = "public" in declaration.attributes
            return
        symbols = self.made
        for entity in declaration.entities:
            if (symbol := symbols.get(entity.name)) is None:
                symbol = symbols[entity.name] = Symbol(entity.name, self)
            symbol.declare(entity)
        if isinstance(declaration, Storage):
            self.storage.append(declaration)
            for group, entities in declaration.groups:
                if declaration.keyword == "namelist" and group:
                    self._symbol(group).attributes.add("namelist")
                for entity in entities if declaration.keyword == "common" else ():
                    self.symbols[entity.name].common = group


class _PlainModuleScope(Scope):
    """A routine uses few of the variables of a module, so each gets its symbol when it is asked for."""

    def _read(self) -> None:
        assert isinstance(self.owner, Module) and self.owner.plain_parts
        self._entities, others = self.owner.plain_parts
        for element in others:
            self._take(element)

    @cached_property
    def symbols(self) -> dict[str, Symbol]:  # type: ignore[override]
        return {name: symbol for name in self._entities if (symbol := self.symbol(name))}

    def symbol(self, name: str) -> Symbol | None:
        if (symbol := self.made.get(name)) is None and name in self._entities:
            symbol = self.made[name] = Symbol(name, self)  # type: ignore[arg-type]
            for entity in self._entities[name]:
                symbol.declare(entity)
        return symbol


def _follows_contains(statement: Statement, definition: TypeDefinition) -> bool:
    return any(line.mask == "contains" and line.start < statement.start for line in definition.statements)


def _merged(first: Meaning | None, second: Meaning | None) -> Meaning | None:
    if isinstance(first, Procedure) and isinstance(second, Procedure) and first is not second:
        return Procedure(list(dict.fromkeys(first.routines + second.routines)), first.specifics + second.specifics)
    return first or second


class Names:
    """What has been found out about the words in a stretch of code, so that most statements need only a glance."""

    __slots__ = ("meanings", "not_arrays", "not_calling", "not_objects", "single_subscripts")

    def __init__(self) -> None:
        self.meanings: dict[str, Meaning | None] = {}
        self.not_arrays: set[str] = set()  # paths to scalars
        self.single_subscripts: set[str] = set()  # the keys of those that pick one element
        self.not_calling: set[str] = set()  # arrays and intrinsic functions
        self.not_objects: set[str] = set()  # paths such as `a%b` to data of intrinsic type, and intrinsic operators


class Scopes:
    """The scopes of a set of sources, each built on first use."""

    def __init__(self, sources: Sources) -> None:
        self.sources = sources
        self.memo: dict[Hashable, Any] = {}  # see `per_scopes`
        self._scopes: dict[Construct, Scope] = {}
        self._modules: dict[str, Module | None] = {}
        self._imported: dict[tuple[str, str], Symbol] = {}
        self._includers: dict[Construct, Scope] = {}
        self._copies: dict[File, dict[Scope, int]] = {}
        self._places: dict[Branch | None, tuple[Construct, tuple[Construct, ...]]] = {}
        self._names: dict[object, Names] = {}
        self._names_by_branch: dict[Branch | None, Names] = {}

    def of(self, owner: Construct) -> Scope:
        if owner not in self._scopes:
            is_plain_module = type(owner) is Module and owner.plain_parts
            self._scopes[owner] = (_PlainModuleScope if is_plain_module else Scope)(owner, self)
        return self._scopes[owner]

    def around(self, element: Element) -> Scope:
        """The innermost scope that holds an element."""
        owner = (self._places.get(element.branch) or self._place(element))[0]
        return self._includers.get(owner) or self._scopes.get(owner) or self.of(owner)

    def lookup(self, name: str, place: Element) -> Meaning | None:
        """What a name means at a place, ASSOCIATE names included."""
        known = None if type(place) is AssociateHeader else self._names_by_branch.get(place.branch)
        meanings = (known or self.names_at(place)).meanings
        if name not in meanings:
            meanings[name] = self._look_up(name, place)
        return meanings[name]

    def names_at(self, place: Element) -> Names:
        """The same object for all places at which names mean the same."""
        if type(place) is AssociateHeader:
            return Names()  # its own names do not hold yet
        if (names := self._names_by_branch.get(place.branch)) is None:
            owner, naming = self._places.get(place.branch) or self._place(place)
            key = (self._includers.get(owner, owner), naming[:1])
            names = self._names.get(key) or self._names.setdefault(key, Names())
            if not isinstance(owner, File) or owner in self._includers:  # or it may yet turn out to be included
                self._names_by_branch[place.branch] = names
        return names

    def _look_up(self, name: str, place: Element) -> Meaning | None:
        owner, naming = self._places.get(place.branch) or self._place(place)
        for construct in naming:
            if isinstance(construct, Associate):
                header = construct.branches[0].header
                if header is not place and isinstance(header, AssociateHeader) and name in header.selector_spans:
                    return Association(construct.selectors[name], construct)
            elif name in self.of(construct).symbols:
                return self.of(construct).symbols[name]
        return (self._includers.get(owner) or self._scopes.get(owner) or self.of(owner)).lookup(name)

    def _place(self, element: Element) -> tuple[Construct, tuple[Construct, ...]]:
        """The owner of the scope around an element, and the ASSOCIATE and BLOCK constructs around it in its unit."""
        parent = element.parent
        assert parent
        owner, naming = parent, tuple[Construct, ...]()
        if not isinstance(parent, _SCOPED_UNITS):
            outer, naming = self._places.get(parent.branch) or self._place(parent)
            owner = parent if isinstance(parent, Block) else outer
            naming = () if parent.is_unit else (parent, *naming) if isinstance(parent, NAMING_CONSTRUCTS) else naming
        self._places[element.branch] = owner, naming
        return owner, naming

    def modules_named(self, name: str) -> list[Module]:
        files = self.sources.defining(name)
        return [unit for file in files for unit in file.body if isinstance(unit, Module) and unit.name == name]

    def module(self, name: str, asker: Element) -> Module | None:
        """The module of a name, or None if it is not among the sources."""
        if name not in self._modules:
            found = self.modules_named(name)
            duplicates = [unit for unit in found if unit.source is not found[0].source and unit.text != found[0].text]
            if duplicates:
                way_out = "give only one of the two files with --source"
                notes = [f"it is defined at {unit.location}" for unit in (found[0], *duplicates)]
                raise asker.first.refusal("ambiguous-module", f"two modules are named `{name}`", way_out, *notes)
            self._modules[name] = found[0] if found else None
        return self._modules[name]

    def lookup_variable(self, name: str, place: Element) -> Meaning | None:
        """As `lookup`, but a name that nothing declares is a variable if it surely has an implicit type."""
        if found := self.lookup(name, place):
            return found
        scope = self.around(place)
        return scope.undeclared(name) if scope.implicit_keyword(name[0]) else None

    def imported(self, module: str, name: str, scope: Scope) -> Symbol:
        """The one symbol for a name from a module that is not among the sources."""
        attributes = {"undeclared", "imported", *(["standard"] if module in _WITHOUT_VARIABLES else [])}
        return self._imported.setdefault((module, name), Symbol(name, scope, attributes))

    def included(self, include: Include, scope: Scope) -> File | None:
        """The file behind an include line, with its names looked up in `scope`."""
        name, includer = include.file_name, include.source.path
        file = self.sources.include(name, includer) if name else None
        if file:
            # The same text means other things in another scope, so each has a tree of its own.
            scopes = self._copies.setdefault(file, {})
            file = self.sources.include(name, includer, scopes.setdefault(scope, len(scopes)))
        if file:
            self._includers[file] = scope
            scope.macros.update(file.macros)
        return file

    def expanded(self, owner: Construct, scope: Scope) -> Iterator[Element]:
        """The elements directly in a construct, with those of included files in place. Each file comes once."""
        elements = [*chain.from_iterable([branch.body for branch in owner.branches])]
        return self._with_included(elements[::-1], scope) if Include in map(type, elements) else iter(elements)

    def _with_included(self, pending: list[Element], scope: Scope) -> Iterator[Element]:
        seen = set()
        while pending:
            element = pending.pop()
            yield element
            if isinstance(element, Include) and (file := self.included(element, scope)) and file not in seen:
                seen.add(file)
                pending += reversed(file.body)

    def macros(self, place: Element) -> dict[str, str]:
        """The macros defined in the file of an element, or in files included around it."""
        found: dict[str, str] = {}
        for scope in self.around(place).chain():
            found.update(scope.macros)
        file = place.enclosing(File)
        return {**self.of(file).macros, **found, **file.macros} if file else found


def per_scopes(function: Callable[[Subject, Scopes], Result]) -> Callable[[Subject, Scopes], Result]:
    """Keep each answer for as long as the scopes that it rests on."""

    @wraps(function)
    def remembering(subject: Subject, scopes: Scopes) -> Result:
        key = function, subject
        if key not in scopes.memo:
            scopes.memo[key] = function(subject, scopes)
        result: Result = scopes.memo[key]
        return result

    return remembering

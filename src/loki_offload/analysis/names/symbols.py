"""What a name can stand for."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from loki_offload.fortran.declarations import Entity, Storage, TypeSpec, Use
from loki_offload.fortran.nodes import Construct, Expression
from loki_offload.fortran.statements import Assignment
from loki_offload.fortran.units import Module, Routine, TypeDefinition
from loki_offload.fortran.words import names_in


class SymbolTable(Hashable, Protocol):
    """What can be asked of the scope that declares a symbol. `Scope` builds on symbols, so they cannot name it."""

    owner: Construct
    uses: list[Use]
    storage: list[Storage]
    statement_functions: dict[str, Assignment]
    constants: dict[str, int | None]
    symbols: dict[str, Symbol]

    @property
    def scopes(self) -> Any:
        """The `Scopes` that it is one of."""

    @property
    def saves_all(self) -> bool: ...

    @property
    def in_data_statements(self) -> frozenset[str]: ...

    @property
    def has_default_typing(self) -> bool: ...

    def implicit_keyword(self, letter: str) -> str: ...

    def lookup(self, name: str) -> Symbol | Procedure | TypeDefinition | Association | None: ...

    def derived_type(self, name: str) -> TypeDefinition | None: ...

    def exports(self, name: str) -> bool: ...

    def chain(self) -> Iterator[SymbolTable]: ...


class Symbol:
    """A variable, constant or component. It has several entities if several statements declare it.

    Besides Fortran's own, the attributes may hold `dummy`, `result`, `namelist` (a group's name), `undeclared`
    (implicitly typed, or from a module that is not among the sources) and `imported` (surely the latter).
    """

    __slots__ = (
        "attributes", "common", "entities", "intent", "is_derived", "name", "owner", "rank", "scope", "type",
        "variable",
    )  # fmt: skip

    def __init__(
        self,
        name: str,
        scope: SymbolTable,
        attributes: set[str] | None = None,
        entities: list[Entity] | None = None,
        type: TypeSpec | None = None,
        intent: str = "",
        common: str | None = None,
        rank: int = 0,
    ) -> None:
        self.name, self.scope, self.owner = name, scope, scope.owner
        self.attributes, self.entities = attributes or set(), entities or []
        self.intent, self.common, self.rank = intent, common, rank
        self.type: TypeSpec | None = None
        self.is_derived = False
        if type:
            self.set_type(type)
        self.variable = tuple.__new__(Variable, (self, ()))  # the whole of it, made in half the usual time

    def __repr__(self) -> str:
        return f"Symbol({self.name})"

    def declare(self, entity: Entity) -> None:
        spec, attributes, intent, _ = entity.declaration.layout
        self.entities.append(entity)
        self.attributes.update(attributes)
        self.rank = self.rank or entity.rank
        if spec and not self.type:
            self.set_type(spec)
        if intent:
            self.intent = intent if self.intent in ("", intent) else "inout"
        if entity.initial_span and "parameter" not in self.attributes:
            self.attributes.add("save")

    def set_type(self, spec: TypeSpec) -> None:
        self.type, self.is_derived = spec, spec.keyword in ("type", "class")

    @property
    def spelling(self) -> str:
        return self.entities[0].spelling if self.entities else self.name

    @property
    def implicit_keyword(self) -> str:
        """The intrinsic type that its first letter gives it, or "" if it has a declared type or that is not certain."""
        return "" if self.type or "imported" in self.attributes else self.scope.implicit_keyword(self.name[0])

    @property
    def shape(self) -> tuple[Expression, ...]:
        """The declared bounds of each dimension; see `varies`."""
        for entity in self.entities:
            if entity.shape_span:
                return entity.shape
        return ()

    @property
    def varies(self) -> bool:
        """Whether preprocessor branches declare it with different shapes."""
        if len(self.entities) < 2:
            return False
        return len({tuple(bound.key for bound in each.shape) for each in self.entities if each.shape_span}) > 1

    @property
    def is_indirect(self) -> bool:
        """Whether its data lies elsewhere than the variable or object itself."""
        return not self.attributes.isdisjoint(("pointer", "allocatable"))

    @property
    def is_global(self) -> bool:
        return isinstance(self.owner, Module) or self.common is not None or "imported" in self.attributes

    @property
    def is_saved(self) -> bool:
        """Whether a local keeps its value between calls, also by DATA or by a SAVE without a list."""
        if "save" in self.attributes or self.name in self.scope.in_data_statements:
            return True
        if not self.scope.saves_all or "dummy" in self.attributes:
            return False
        # SAVE without a list passes over automatic arrays.
        meanings = (self.scope.lookup(name) for bound in self.shape for name in names_in(bound.key))
        return all("parameter" in meaning.attributes for meaning in meanings if isinstance(meaning, Symbol))

    def is_local_to(self, routine: Routine | None) -> bool:
        """Whether only this routine, with its internal ones, can see it."""
        if not self.attributes.isdisjoint(("dummy", "result")):
            return False
        owner = self.owner
        return (owner if owner.is_unit else owner.enclosing(Routine)) is routine and not self.is_global


@dataclass
class Procedure:
    """A procedure name. It has several routines if it is generic or has a definition in each preprocessor branch."""

    routines: list[Routine] = field(default_factory=list)
    specifics: list[tuple[SymbolTable, str]] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Association:
    """A name that ASSOCIATE or SELECT TYPE gives to a selector."""

    selector: Expression
    construct: Construct


class Variable(NamedTuple):
    """A variable or a member of one, whatever its subscripts: `st%t`."""

    root: Symbol
    members: tuple[str, ...] = ()

    def __str__(self) -> str:
        return "%".join((self.root.name, *self.members))

    def __truediv__(self, members: tuple[str, ...]) -> Variable:
        return Variable(self.root, self.members + members) if members else self

    def holds(self, other: Variable) -> bool:
        return self.root is other.root and other.members[: len(self.members)] == self.members

    def overlaps(self, other: Variable) -> bool:
        return self.root is other.root and (self.holds(other) or other.holds(self))

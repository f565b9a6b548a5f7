"""Which objects are the field groups that the options list."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar, Protocol

from loki_offload.analysis import (
    Access,
    Designator,
    FieldGroups,
    Mode,
    Project,
    Variable,
    ViewSource,
    lineage,
    symbols_on_path,
    type_of,
)
from loki_offload.fortran import Call, Statement, TypeDefinition


class GroupOptions(Protocol):
    """Those of FieldOffload that the steps before it need too."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    @property
    def field_group_types(self) -> tuple[str, ...]: ...

    @property
    def field_prefix(self) -> str | Mapping[str, str]: ...


class ListedGroups(FieldGroups):
    def __init__(self, options: GroupOptions, project: Project) -> None:
        super().__init__(project, self._prefix_of)
        self._prefix = options.field_prefix
        self.names = {name.lower() for name in options.field_group_types}
        self._holding: dict[TypeDefinition | None, bool] = {}

    def is_listed(self, designator: Designator) -> bool:
        """Whether a listed group is on the way to some data."""
        return any(self.lists(designator, depth) for depth in range(1, len(designator.steps) + 1))

    def lists(self, designator: Designator, depth: int) -> bool:
        """Whether its first steps lead to a listed group."""
        symbol = designator.steps[depth - 1].symbol
        if symbol is None or symbol.type is None or not symbol.is_derived:
            return False
        definition = type_of(symbol)
        if definition is None and symbol.type.name in self.names:
            message = f"the definition of `{symbol.type.name}` is not among the sources"
            raise designator.reference.refusal("missing-type", message, "add its file with --source or --header")
        return symbol.type.name in self.names or self._is_listed_type(definition)

    def concerns(self, designator: Designator) -> bool:
        """Whether an object is a listed group, holds one or lies in one."""
        return self.is_listed(designator) or (designator.type is not None and self._holds_listed(designator.type))

    def updated_by(self, statement: Statement) -> Designator | None:
        """The group of a call of UPDATE_VIEW, if that concerns listed ones."""
        if not isinstance(statement, Call) or statement.name != "update_view" or not statement.callee.parts[1:]:
            return None
        group = self._project.resolve(statement.callee.prefix(len(statement.callee.parts) - 1))
        return group if group and self.concerns(group) else None

    def source_of(self, variable: Variable) -> ViewSource | None:
        """What a variable shows, if it is a view of a listed group."""
        for depth, symbol in enumerate(symbols_on_path(variable)[:-1]):
            definition = type_of(symbol) if symbol else None
            layout = self.layout(definition) if definition and self._is_listed_type(definition) else {}
            if source := layout.get(variable.members[depth:]):
                return source
        return None

    def may_move_views(self, access: Access) -> bool:
        """Whether a callee may point views elsewhere. One that cannot be seen may do so to all of an object."""
        symbol = symbols_on_path(access.variable)[-1]
        definition = type_of(symbol) if symbol else None
        if definition:
            return bool(access.mode & Mode.WRITE) and self._holds_listed(definition)
        return bool(access.mode & Mode.REPOINT) and self.source_of(access.variable) is not None

    def _is_listed_type(self, definition: TypeDefinition | None) -> bool:
        family = lineage(definition, self._project.scopes) if definition else ()
        return any(ancestor.name in self.names for ancestor in family)

    def _holds_listed(self, outer: TypeDefinition) -> bool:
        if outer not in self._holding:
            found = [outer]
            for definition in found:
                scopes = map(self._project.scope, lineage(definition, self._project.scopes))
                inner = {type_of(member): None for scope in scopes for member in scope.symbols.values()}
                found += (held for held in inner if held and held not in found)
            self._holding[outer] = any(map(self._is_listed_type, found))
        return self._holding[outer]

    def _prefix_of(self, type_names: list[str]) -> str:
        if isinstance(self._prefix, str):
            return self._prefix
        prefixes = {name.lower(): prefix for name, prefix in self._prefix.items()}
        return next((prefixes[name] for name in type_names if name in prefixes), "F_")

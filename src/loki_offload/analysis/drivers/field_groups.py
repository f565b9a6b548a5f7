"""Which field is behind each view of a derived type: read from UPDATE_VIEW, or else told by a name prefix."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace

from loki_offload.analysis.drivers.update_bodies import BodyReader
from loki_offload.analysis.drivers.update_calls import block_argument, target_of
from loki_offload.analysis.drivers.view_sources import Arguments, Layout, Value, ViewSource
from loki_offload.analysis.names.derived_types import bindings, components, extensions, lineage, passed_object, type_of
from loki_offload.analysis.names.designators import Designator
from loki_offload.analysis.names.symbols import Procedure, Symbol
from loki_offload.analysis.project import Project
from loki_offload.fortran.expressions import Keyword
from loki_offload.fortran.nodes import Expression
from loki_offload.fortran.statements import Call
from loki_offload.fortran.units import Routine, TypeDefinition


class FieldGroups:
    def __init__(self, project: Project, prefix_for: Callable[[list[str]], str]) -> None:
        """`prefix_for` is given the names of a type and its parents."""
        self._project, self._prefix_for = project, prefix_for
        self._layouts: dict[object, Layout] = {}

    def layout(
        self, definition: TypeDefinition, polymorphic: bool = False, arguments: Arguments | None = None
    ) -> Layout:
        """The views of a type. Raises a Refusal if its UPDATE_VIEW does more than point them at a block."""
        key = definition, polymorphic, None if arguments is None else tuple(arguments.items())
        if key not in self._layouts:
            layout = self._layouts[key] = {}
            by_name = self._by_prefix(definition)
            routines = self._updates(definition)
            layout.update({path: each for path, each in by_name.items() if not (routines and each.blocked)})
            for extension in extensions(definition, self._project.scopes) if polymorphic and routines else ():
                routines += [each for each in self._updates(extension) if each not in routines]
            readers = {
                each: BodyReader(each, owner, arguments, layout, self.layout_of, self._project)
                for each, owner in routines
            }
            views = {routine: reader.read() for routine, reader in readers.items()}
            for routine, own in views.items():
                for path in set().union(*views.values()) - own:
                    layout[path] = replace(layout[path], passed_over=routine.header)
        return self._layouts[key]

    def layout_of(self, group: Designator, arguments: Arguments | None = None) -> Layout:
        """Without `arguments`, UPDATE_VIEW is given none of its optional ones, and the others are not known."""
        declared = group.symbol.type if group.symbol else None
        polymorphic = bool(
            declared and declared.keyword == "class" and group.symbol and type_of(group.symbol) is group.type
        )
        return self.layout(group.type, polymorphic, arguments) if group.type else {}

    def layout_after(self, update: Call, group: Designator) -> Layout:
        """The views as one call of UPDATE_VIEW leaves them."""
        target = target_of(update, self._project) if update.arguments[1:] else None
        if target is None:
            return self.layout_of(group)
        arguments: Arguments = {}
        for name in target.routine.dummies:
            given = target.arguments.get(name)
            designator = self._project.resolve(given) if given else None
            symbols = [self._project.scope(target.routine).symbols[name], designator.symbol if designator else None]
            may_be_absent = all(each and ("optional" in each.attributes or each.is_indirect) for each in symbols)
            if given is None or not (may_be_absent or given.begin == update.callee.begin):
                arguments[name] = Value(given.code, (given,)) if given else None
        return self.layout_of(group, arguments)

    def has_body(self, update: Call) -> bool:
        return target_of(update, self._project) is not None

    def block_of(self, update: Call) -> Expression | None:
        """The argument of a call of UPDATE_VIEW that is the block."""
        return block_argument(update, self._project)

    def needs_keywords(self, update: Call) -> bool:
        """Whether the arguments of a call of UPDATE_VIEW may mean something else without their keywords."""
        if len(update.arguments) != 1 or not isinstance(given := update.arguments[0], Keyword):
            return True
        target = target_of(update, self._project)
        if target is None:
            return given.name != "block_index"
        passed = {name for name, actual in target.arguments.items() if actual.begin == update.callee.begin}
        return given.name != next((name for name in target.routine.dummies if name not in passed), "")

    def _updates(self, definition: TypeDefinition) -> list[tuple[Routine, str]]:
        """The available routines behind the binding, each with the dummy that takes the group."""
        scopes, found = self._project.scopes, []
        for binding, name in bindings(definition, "update_view", scopes):
            meaning = scopes.around(binding).lookup(name)
            routines = meaning.routines if isinstance(meaning, Procedure) else []
            found += [(each, passed_object(binding, each)) for each in routines if not each.is_interface]
        return found

    def _by_prefix(self, definition: TypeDefinition, outer: tuple[TypeDefinition, ...] = ()) -> Layout:
        scopes = self._project.scopes
        members = components(definition, scopes)
        prefix = self._prefix_for([each.name for each in lineage(definition, scopes)]).lower()
        layout: Layout = {}
        for name, member in members.items():
            field = members.get(prefix + name)
            if field and field.is_derived and member.rank and "pointer" in member.attributes:
                layout[name,] = ViewSource((field.name,), blocked=_field_rank(field) != member.rank)
            elif (inner := type_of(member)) and inner not in (*outer, definition) and not _field_rank(member):
                for path, source in self._by_prefix(inner, (*outer, definition)).items():
                    layout[name, *path] = source.within((name,))
        return layout


def _field_rank(field: Symbol) -> int:
    found = re.fullmatch(r"field_(\d)[a-z]{2}", field.type.name if field.type else "")
    return int(found.group(1)) if found else 0

"""Which field is behind each view of a derived type: read from UPDATE_VIEW, or else told by a name prefix."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from loki_offload.analysis.dataflow.dominance import branches_around, condition_of
from loki_offload.analysis.effects.access import Mode
from loki_offload.analysis.names.derived_types import bindings, components, extensions, lineage, passed_object, type_of
from loki_offload.analysis.names.designators import Designator
from loki_offload.analysis.names.symbols import Procedure, Symbol
from loki_offload.analysis.project import Project
from loki_offload.fortran.constructs import If, Select
from loki_offload.fortran.expressions import Keyword, Reference
from loki_offload.fortran.nodes import Expression, Statement
from loki_offload.fortran.statements import Allocation, Call, Jump, PointerAssignment
from loki_offload.fortran.units import Routine, TypeDefinition

Path = tuple[str, ...]
_STATUS_TEST = re.compile(r"(?:(?:associated|allocated)\([^,]*\)(?:\.and\.)?)+")


@dataclass(frozen=True)
class ViewSource:
    """The field behind a view, as a path of components from the group."""

    field: Path
    nullable: bool = True
    blocked: bool = True  # False if the view is the whole field
    obstacle: Statement | None = None  # makes the view something else than one block of that field


Layout = dict[Path, ViewSource]


class FieldGroups:
    def __init__(self, project: Project, prefix_for: Callable[[list[str]], str]) -> None:
        """`prefix_for` is given the names of a type and its parents."""
        self._project, self._prefix_for = project, prefix_for
        self._layouts: dict[tuple[TypeDefinition, bool], Layout] = {}

    def layout(self, definition: TypeDefinition, polymorphic: bool = False) -> Layout:
        """The views of a type. Raises a Refusal if its UPDATE_VIEW does more than point them at a block."""
        if (definition, polymorphic) not in self._layouts:
            layout = self._layouts[definition, polymorphic] = {}
            by_name = self._by_prefix(definition)
            routines = self._updates(definition)
            layout.update({path: each for path, each in by_name.items() if not (routines and each.blocked)})
            for extension in extensions(definition, self._project.scopes) if polymorphic and routines else ():
                routines += [each for each in self._updates(extension) if each not in routines]
            for routine, owner in routines:
                _BodyReader(routine, owner, layout, self, self._project).read()
        return self._layouts[definition, polymorphic]

    def layout_of(self, group: Designator) -> Layout:
        declared = group.symbol.type if group.symbol else None
        polymorphic = bool(
            declared and declared.keyword == "class" and group.symbol and type_of(group.symbol) is group.type
        )
        return self.layout(group.type, polymorphic) if group.type else {}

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
                    layout[name, *path] = replace(source, field=(name, *source.field))
        return layout


class _BodyReader:
    def __init__(self, routine: Routine, owner: str, layout: Layout, groups: FieldGroups, project: Project) -> None:
        self.routine, self.owner, self.layout, self.groups, self.project = routine, owner, layout, groups, project
        self.index = next((dummy for dummy in routine.dummies if dummy != owner), "")

    def read(self) -> None:
        for statement in self.project.summaries.statements(self.routine):
            if isinstance(statement, PointerAssignment) and (view := self._member(statement.pointer)):
                self._pointer_assignment(statement, view)
            elif isinstance(statement, Call) and (group := self._nested_group(statement)):
                given = self._is_index(statement.arguments)
                for path, source in self.groups.layout_of(group).items():
                    inner = replace(source, field=group.variable.members + source.field)
                    self._note(group.variable.members + path, inner, statement, given)
            elif statement.executable and self._has_effects(statement):
                raise self._refusal(statement)

    def _pointer_assignment(self, statement: PointerAssignment, view: Designator) -> None:
        target, path = statement.target, view.variable.members
        plain = view.steps[-1].subscripts is None
        if view.symbol is None or view.symbol.type is None:
            message = f"the declaration of `{view.variable}` is not among the sources"
            raise statement.pointer.refusal("missing-type", message, "add its file with --source or --header")
        if isinstance(target, Reference) and len(target.parts) > 1 and target.parts[-1].name == "get_view":
            arguments = target.parts[-1].arguments or ()
            if len(arguments) > 1 and not arguments[1].key.endswith(".false."):
                raise self._refusal(statement)
            field = self._member(target.prefix(len(target.parts) - 1))
            usable = plain and self._is_index(arguments[:1]) and field is not None and _same_element(view, field)
            nullable = any(condition_of(branch) for branch in branches_around(statement))
            self._note(path, ViewSource(field.variable.members if field else (), nullable), statement, usable)
        elif (other := self._member(target)) and other.variable.members in self.layout:
            usable = plain and other.steps[-1].subscripts is None and _same_element(view, other)
            self._note(path, self.layout[other.variable.members], statement, usable)
        elif target.key != "null()":
            self._note(path, ViewSource(()), statement, False)

    def _note(self, path: Path, source: ViewSource, statement: Statement, usable: bool) -> None:
        known = self.layout.get(path, source)
        for branch in branches_around(statement):
            if isinstance(branch.construct, If | Select):
                condition = condition_of(branch)
                usable = usable and condition is not None and _STATUS_TEST.fullmatch(condition.key) is not None
        if known.field != source.field or not usable:
            source = replace(source, obstacle=statement)
        self.layout[path] = replace(source, obstacle=known.obstacle or source.obstacle)

    def _member(self, expression: Expression) -> Designator | None:
        designator = self.project.resolve(expression)
        return designator if designator and designator.root.name == self.owner else None

    def _nested_group(self, call: Call) -> Designator | None:
        parts = call.callee.parts
        return self._member(call.callee.prefix(len(parts) - 1)) if call.name == "update_view" and parts[1:] else None

    def _is_index(self, arguments: tuple[Expression, ...]) -> bool:
        return [(each.value if isinstance(each, Keyword) else each).key for each in arguments] == [self.index]

    def _has_effects(self, statement: Statement) -> bool:
        if isinstance(statement, Allocation) and statement.mask.startswith("nullify"):
            return False
        if isinstance(statement, Jump):
            return statement.keyword not in ("stop", "errorstop")
        effects = self.project.effects(statement)
        if isinstance(statement, Call) and all(map(self.project.excludes, effects.invocations)):
            return any(each.variable.root.name == self.owner and each.mode & Mode.WRITE for each in effects.accesses)
        changes = (each.variable.root for each in effects.accesses if each.mode & (Mode.WRITE | Mode.REPOINT))
        return bool(effects.host_only or effects.unseen) or any(not root.is_local_to(self.routine) for root in changes)

    def _refusal(self, statement: Statement) -> Exception:
        message = "this would no longer happen once the calls of UPDATE_VIEW are gone"
        way_out = "move it out of UPDATE_VIEW, or take the type out of `field_group_types`"
        return statement.refusal("update-has-effects", message, way_out)


def _field_rank(field: Symbol) -> int:
    found = re.fullmatch(r"field_(\d)[a-z]{2}", field.type.name if field.type else "")
    return int(found.group(1)) if found else 0


def _same_element(first: Designator, second: Designator) -> bool:
    """Whether two members lie in the same element of every array of groups on the way."""
    subscripted = [
        [
            (index, step.name, [each.key for each in step.subscripts])
            for index, step in enumerate(steps)
            if step.subscripts
        ]
        for steps in (first.steps, second.steps)
    ]
    return subscripted[0] == subscripted[1]

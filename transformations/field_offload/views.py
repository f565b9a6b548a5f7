"""Finds the view updates of a region and every use of a view in it."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace

from loki_offload.analysis import (
    Access,
    Designator,
    FieldGroups,
    Flow,
    Mode,
    Project,
    Region,
    Symbol,
    Variable,
    ViewSource,
    lineage,
    type_of,
)
from loki_offload.fortran import Allocation, Assignment, Call, Expression, Keyword, Reference, Statement, Where
from loki_offload.transformations.syntax import plain, squeezed


@dataclass(eq=False)
class Update:
    """A call of UPDATE_VIEW."""

    call: Call
    group: Designator
    views: set[Variable]

    @property
    def index(self) -> Expression | None:
        return plain(self.call.arguments[0]) if self.call.arguments else None

    @property
    def text(self) -> str:
        return self.group.spelt(len(self.group.steps))

    def sets(self, use: ViewUse) -> bool:
        prefix = use.designator.spelt(min(len(self.group.steps), len(use.designator.steps)))
        return use.designator.variable in self.views and squeezed(prefix) == squeezed(self.text)


@dataclass(eq=False)
class ViewUse:
    """One reference to a view, with all that is done through it."""

    designator: Designator
    source: ViewSource
    depth: int  # how many steps lead to the group
    accesses: list[Access] = field(default_factory=list)
    lends_bounds: bool = False  # to an array that the statement allocates

    @property
    def reference(self) -> Reference:
        return self.designator.reference

    @property
    def mode(self) -> Mode:
        found = Mode.NONE
        for access in self.accesses:
            found |= access.mode
        return found

    @property
    def named_at(self) -> Reference:
        """Where the view itself is named: the reference, or the selector behind an ASSOCIATE name."""
        return self.designator.steps[-1].reference

    @property
    def shared_steps(self) -> int:
        """How many steps of the view also lead to its field."""
        names = [step.name for step in self.designator.steps[self.depth : -1]]
        pairs = zip(names, self.source.field, strict=False)
        return self.depth + next((count for count, pair in enumerate(pairs) if pair[0] != pair[1]), len(names))

    @property
    def field_text(self) -> str:
        shared = self.shared_steps
        return "%".join([self.designator.spelt(shared), *self.source.field[shared - self.depth :]])

    @property
    def field_variable(self) -> Variable:
        return Variable(self.designator.root, self.designator.variable.members[: self.depth - 1] + self.source.field)


class RegionViews:
    """`updates` are all those of the routine on listed groups; `removed` are the ones in the region."""

    def __init__(self, region: Region, project: Project, groups: FieldGroups, listed: Collection[str]) -> None:
        self.region, self.project, self._groups, self._listed = region, project, groups, listed
        calls = (call for call in region.routine.find(Call) if call.name == "update_view" and "%" in call.mask)
        self.updates = [update for call in calls if (update := self._update(call))]
        self.removed = [update for update in self.updates if region.holds(update.call)]
        self.uses: list[ViewUse] = []
        self.other_accesses: list[Access] = []
        calls_removed = {update.call for update in self.removed}
        for statement in region.statements:
            if statement not in calls_removed:
                self._take(statement)
        self.views = {view for update in self.removed for view in update.views}
        self.views |= {use.designator.variable for use in self.uses}
        self._views_by_root: dict[Symbol, list[Variable]] = {}
        for view in sorted(self.views, key=str):
            self._views_by_root.setdefault(view.root, []).append(view)
        self._fields_by_root: dict[Symbol, list[tuple[Variable, ViewUse]]] = {}
        for use in self.uses:
            self._fields_by_root.setdefault(use.designator.root, []).append((use.field_variable, use))
        self.flow = Flow(region.routine, project, {update.call for update in self.updates}, self.views)

    def overlapping(self, variable: Variable) -> Iterator[Variable]:
        """The views that a variable holds or lies in, by name."""
        return (view for view in self._views_by_root.get(variable.root, ()) if view.overlaps(variable))

    def uses_of_field(self, variable: Variable) -> Iterator[ViewUse]:
        """Those whose field a variable holds or lies in."""
        return (use for named, use in self._fields_by_root.get(variable.root, ()) if named.overlaps(variable))

    def is_listed(self, designator: Designator) -> bool:
        """Whether a listed group is on the way to some data."""
        return any(self._lists(designator, depth) for depth in range(1, len(designator.steps) + 1))

    def _lists(self, designator: Designator, depth: int) -> bool:
        symbol = designator.steps[depth - 1].symbol
        if symbol is None or symbol.type is None or not symbol.is_derived:
            return False
        definition = type_of(symbol)
        names = [each.name for each in lineage(definition, self.project.scopes)] if definition else []
        listed = any(name in self._listed for name in (symbol.type.name, *names))
        if listed and definition is None:
            message = f"the definition of `{symbol.type.name}` is not among the sources"
            raise designator.reference.refusal("missing-type", message, "add its file with --source or --header")
        return listed

    def _update(self, call: Call) -> Update | None:
        group = self.project.resolve(call.callee.prefix(len(call.callee.parts) - 1))
        if group is None or not (self._lists(group, len(group.steps)) or self._holds_listed(group)):
            return None
        if len(call.arguments) > 1 and self.region.holds(call):
            message = "what this further argument asks for would be lost with the call"
            raise call.arguments[1].refusal("update-has-effects", message, "do that in a statement of its own")
        layout = self._groups.layout_of(group)
        return Update(call, group, {group.variable / path for path, source in layout.items() if source.blocked})

    def _holds_listed(self, group: Designator) -> bool:
        """Whether the update of a group that is not listed reaches one that is, or lies in one."""
        pending, seen = [group.type], set()
        while pending:
            definition = pending.pop()
            if definition and definition not in seen:
                seen.add(definition)
                family = lineage(definition, self.project.scopes)
                if any(each.name in self._listed for each in family):
                    return True
                pending += [type_of(member) for each in family for member in self.project.scope(each).symbols.values()]
        return self.is_listed(group)

    def _take(self, statement: Statement) -> None:
        by_reference: dict[Reference, ViewUse | None] = {}
        for access in self.project.effects(statement).accesses:
            designator = access.designator
            if designator and designator.reference not in by_reference:
                by_reference[designator.reference] = self._use(designator)
            use = by_reference[designator.reference] if designator else None
            (use.accesses if use else self.other_accesses).append(access)
        self.uses += filter(None, by_reference.values())

    def _use(self, designator: Designator) -> ViewUse | None:
        members = designator.variable.members
        updated = {len(each.group.steps) for each in self.removed if designator.variable in each.views}
        for depth in range(1, len(designator.steps)):
            symbol = designator.steps[depth - 1].symbol
            if symbol and (depth in updated or self._lists(designator, depth)):
                group = replace(designator, steps=designator.steps[:depth], type=type_of(symbol))
                if source := self._groups.layout_of(group).get(members[depth - 1 :]):
                    return ViewUse(designator, source, depth, lends_bounds=self._lends_bounds(designator.reference))
        return None

    def _lends_bounds(self, reference: Reference) -> bool:
        statement = reference.statement
        if isinstance(statement, Allocation):
            return any(isinstance(each, Keyword) and each.value is reference for each in statement.expressions)
        if (
            not isinstance(statement, Assignment)
            or statement.value is not reference
            or isinstance(statement.parent, Where)
        ):
            return False
        target = self.project.resolve(statement.target)
        whole = target.symbol if target and target.steps[-1].subscripts is None else None
        return bool(whole and "allocatable" in whole.attributes)

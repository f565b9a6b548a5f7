"""Finds the view updates of a region and every use of a view in it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from loki_offload.analysis import (
    Access,
    Association,
    Designator,
    Flow,
    Mode,
    Project,
    Region,
    Symbol,
    Variable,
    ViewSource,
    type_of,
)
from loki_offload.fortran import (
    Allocation,
    Assignment,
    Call,
    Expression,
    Keyword,
    PointerAssignment,
    Range,
    Reference,
    Statement,
    Where,
)
from loki_offload.transformations.field_offload.listing import ListedGroups
from loki_offload.transformations.members import KeptWhole
from loki_offload.transformations.syntax import plain, squeezed


@dataclass(eq=False)
class Update:
    """A call of UPDATE_VIEW."""

    call: Call
    group: Designator
    index: Expression | None
    layout: dict[tuple[str, ...], ViewSource]
    needs_keywords: bool  # as the block is not its only argument, or not its first dummy

    @cached_property
    def views(self) -> set[Variable]:
        return {self.group.variable / path for path, source in self.layout.items() if source.blocked}

    @property
    def further(self) -> list[Expression]:
        """Its arguments other than the block."""
        return [plain(argument) for argument in self.call.arguments if plain(argument) is not self.index]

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
    section: Reference | None = None  # for an ASSOCIATE name, the first selector that gives the view subscripts
    is_taken_whole: bool = False  # it lends its bounds to an array that the statement allocates, or is remapped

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
    def field_rank(self) -> int:
        assert self.designator.symbol
        return (len(self.source.section) or self.designator.symbol.rank) + self.source.blocked

    @property
    def shows_whole_block(self) -> bool:
        """Whether it stands for its field element by element, whenever that is there."""
        return not (self.source.section or self.source.flags)

    @property
    def shows_status(self) -> bool:
        """Whether code can tell from it if the view is associated."""
        statement, calls = self.reference.statement, (access.invocation for access in self.accesses)
        attributes = {attribute for access in self.accesses if access.dummy for attribute in access.dummy.attributes}
        return self.reference.parts[-1].arguments is None and (
            not attributes.isdisjoint(("pointer", "optional"))
            or any(call and call.name == "associated" for call in calls)
            or (isinstance(statement, PointerAssignment) and statement.target is self.reference)
        )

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

    def __init__(
        self, region: Region, project: Project, groups: ListedGroups, kept_whole: Sequence[KeptWhole] = ()
    ) -> None:
        self.region, self.project, self._groups = region, project, groups
        self.kept_whole = kept_whole
        calls = (call for call in region.routine.find(Call) if call.name == "update_view" and "%" in call.mask)
        self.updates = [update for call in calls if (update := self._update(call))]
        self.removed = [update for update in self.updates if region.holds(update.call)]
        self._sources: dict[tuple[Variable, int], ViewSource | None] = {}
        self._updates_by_root: dict[Symbol, list[Update]] = {}
        for update in self.updates:
            self._updates_by_root.setdefault(update.group.root, []).append(update)
        self.uses: list[ViewUse] = []
        self.other_accesses: list[Access] = []
        calls_removed = {update.call for update in self.removed}
        for statement in region.statements:
            if statement not in calls_removed:
                self._take(statement)
        asked = {use.designator.variable for use in self.uses if use.source.in_loop and use.shows_status}
        for use in (use for use in self.uses if use.designator.variable in asked):
            use.source = use.source.as_asked()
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
        return self._groups.is_listed(designator)

    def lies_beside_groups(self, member: Designator) -> bool:
        """Whether it is no pointer, in an object that holds listed groups. It may have been passed in that."""
        outer = replace(member, steps=member.steps[:1], type=type_of(member.root))
        return bool(member.symbol and "pointer" not in member.symbol.attributes) and self._groups.concerns(outer)

    def _update(self, call: Call) -> Update | None:
        group = self._groups.updated_by(call)
        if group is None:
            return None
        groups = self._groups
        update = Update(
            call, group, groups.block_of(call), groups.layout_after(call, group), groups.needs_keywords(call)
        )
        if update.further and self.region.holds(call) and not self._groups.has_body(call):
            message = "what this further argument asks for would be lost with the call"
            way_out = "add the source of UPDATE_VIEW, or do that in a statement of its own"
            raise update.further[0].refusal("update-has-effects", message, way_out)
        return update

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
            if symbol and (depth in updated or self._groups.lists(designator, depth)):
                group = replace(designator, steps=designator.steps[:depth], type=type_of(symbol))
                if source := self._groups.layout_of(group).get(members[depth - 1 :]):
                    source = self._as_updated(designator.variable, depth) or source
                    reference = designator.reference
                    return ViewUse(
                        designator,
                        source,
                        depth,
                        section=self._section_behind(reference),
                        is_taken_whole=self._is_taken_whole(reference),
                    )
        return None

    def _as_updated(self, view: Variable, depth: int) -> ViewSource | None:
        """What the routine's own updates make of a view, from the group at some depth. They must all agree."""
        if (view, depth) not in self._sources:
            found = None
            for update in self._updates_by_root.get(view.root, ()):
                own = update.group.variable.members
                if len(own) >= depth - 1 and view in update.views:
                    source = update.layout[view.members[len(own) :]].within(own[depth - 1 :])
                    found = found or source
                    obstacle = (
                        found.obstacle or source.obstacle or (None if found.shows_the_same(source) else update.call)
                    )
                    needs = tuple(dict.fromkeys(found.needs + source.needs))
                    found = replace(found, nullable=found.nullable or source.nullable, obstacle=obstacle, needs=needs)
            self._sources[view, depth] = found
        return self._sources[view, depth]

    def _section_behind(self, reference: Reference) -> Reference | None:
        meaning = self.project.lookup(reference.name, reference.statement) if len(reference.parts) == 1 else None
        if not (isinstance(meaning, Association) and isinstance(meaning.selector, Reference)):
            return None
        own = meaning.selector if meaning.selector.parts[-1].arguments is not None else None
        return self._section_behind(meaning.selector) or own

    def _is_taken_whole(self, reference: Reference) -> bool:
        statement = reference.statement
        if isinstance(statement, PointerAssignment):  # a section of a device pointer is not known to be contiguous
            bounds = statement.pointer.parts[-1].arguments or ()
            return statement.target is reference and any(isinstance(each, Range) and each.upper for each in bounds)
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

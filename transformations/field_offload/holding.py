"""Finds the residencies over which the fields of a group need neither a sync nor their views restored."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from loki_offload.analysis import Access, Designator, FieldGroups, Mode, Variable, symbols_on_path, type_of
from loki_offload.fortran import Block, Directive, Element, Statement
from loki_offload.transformations import field_api
from loki_offload.transformations.field_offload.region import RegionOffload
from loki_offload.transformations.field_offload.views import Update
from loki_offload.transformations.field_offload.wrapped import is_wrapped
from loki_offload.transformations.residency import Residency, may_be_resident, residencies
from loki_offload.transformations.variables import may_be_shared


@dataclass(frozen=True, eq=False)
class Hold:
    """A residency of one group, with the groups within it, or of all groups."""

    residency: Residency
    group: Variable | None

    def covers(self, variable: Variable) -> bool:
        return self.group is None or self.group.holds(variable)

    def lasts_beyond(self, element: Element) -> bool:
        return self.residency.holds(element) and element is not self.residency.last


class Holds:
    """Host code that uses another group does not end a residency, although that group may hold the same fields.

    FIELD API knows when it does: a sync of all the fields of that group settles it at run time.
    """

    def __init__(self, offloads: Sequence[RegionOffload], groups: FieldGroups) -> None:
        self._offloads, self._groups = offloads, groups
        self._views, self._project = offloads[0].views, offloads[0].views.project
        self._regions = [each.region for each in offloads]
        self._updates: dict[Statement, Update] = {update.call: update for update in self._views.updates}
        # Views that are restored later would follow what flags and subscripts have become by then.
        self._has_settings = any(source.needs for update in self._views.updates for source in update.layout.values())
        self.host_groups: dict[Statement, list[Designator]] = {}
        self.host_fields: dict[Statement, list[Designator]] = {}

    def of_each_group(self) -> Iterator[Hold]:
        designators = (
            [each for offload in self._offloads for each in offload.groups] if may_be_resident(self._regions) else []
        )
        variables = list(dict.fromkeys(each.variable for each in designators))
        for group in (each for each in variables if not any(other.holds(each) for other in variables if other != each)):
            updates = (each.group for offload in self._offloads for each in offload.views.removed)
            if len({len(each.steps) for each in updates if group.holds(each.variable)}) > 1:
                continue  # which update comes last would have to be recorded too
            users = [each.region for each in self._offloads if any(group.holds(g.variable) for g in each.groups)]
            own = [each for each in designators if group.holds(each.variable)]
            yield from (
                Hold(residency, group)
                for residency in residencies(users, self._regions, partial(self._ends, group, own))
            )

    def of_all_groups(self) -> Iterator[Hold]:
        """FIELD API does not know of the copies that directives make, so all groups stay together or not at all."""
        users = [each.region for each in self._offloads if each.pointers]
        designators = [each for offload in self._offloads for each in offload.groups]
        for residency in residencies(users, self._regions, partial(self._ends, None, designators), anchored=True):
            if all(map(residency.always_enters, residency.regions)):
                yield Hold(residency, None)

    def synced_in_full(self, group: Designator) -> list[str] | None:
        """The lines that bring all the fields of a group to the host, or None if the driver cannot name them."""
        lines = []
        for path in dict.fromkeys(source.field for source in self._groups.layout_of(group).values()):
            symbols = symbols_on_path(group.variable / path)[len(group.steps) :]
            for symbol in symbols or [None]:
                if symbol is None or symbol.rank or not symbol.scope.exports(symbol.name):
                    return None
                declarations = (entity.declaration for entity in symbol.entities)
                if symbol.is_indirect != (symbol is symbols[-1]) or any(each.conditions for each in declarations):
                    return None
            field = "%".join([group.spelt(len(group.steps)), *path])
            lines += field_api.guarded([f"associated({field})"], [field_api.sync_host(field, "rdwr")])
        return field_api.guarded(field_api.existence_tests(group, len(group.steps)), lines)

    def _ends(self, group: Variable | None, own: list[Designator], statement: Statement) -> bool:
        offload = next((each for each in self._offloads if each.region.holds(statement)), None)
        subscripts = [each for designator in own for step in designator.steps for each in step.subscripts or ()]
        subscripts += (argument for update in self._updates.values() for argument in update.further)
        flow = self._views.flow
        if self._has_settings or not all(flow.is_steady(each, [statement]) for each in subscripts):
            return True
        if offload:
            return self._ends_in_region(group, offload, statement)
        if isinstance(statement, Directive):
            return group is None and statement.sentinel != "omp" and statement not in self._markers
        if isinstance(statement.parent, Block) or not all(flow.means_the_same(each, statement) for each in subscripts):
            return True
        if statement in self._updates:
            return not self._leaves_alone(group, self._updates[statement].group, statement)
        effects = self._project.effects(statement)
        reaching = (each for each in effects.accesses if self._may_reach_a_field(each))
        touches = (each for each in reaching if not self._is_to_another_field(group, each))
        return bool(effects.unseen) or not all(self._leaves_alone(group, self._group_of(a), statement) for a in touches)

    @property
    def _markers(self) -> list[Statement]:
        return [marker for region in self._regions for marker in (region.opening, region.closing)]

    def _ends_in_region(self, group: Variable | None, offload: RegionOffload, statement: Statement) -> bool:
        views = offload.views
        if update := self._updates.get(statement):
            return (
                group is not None
                and not group.holds(update.group.variable)
                and self.synced_in_full(update.group) is None
            )
        asked = (use for use in offload.left_as_they_are if use.reference.statement is statement)
        if any(group is None or group.holds(use.designator.variable) for use in asked):
            return True
        touches = [
            each for each in views.other_accesses if each.statement is statement and self._may_reach_a_field(each)
        ]
        if group and any(each.variable.overlaps(group) for each in touches):
            return True
        # What is safe beside the fields of this region need not be beside those of another.
        pointers = (pointer for each in self._offloads for pointer in each.pointers.items())
        foreign = any(
            key not in offload.pointers and (group is None or (pointer.written and group.holds(pointer.variables[0])))
            for key, pointer in pointers
        )
        unseen = self._project.effects(statement).unseen and not offload.placement.on_device(statement)
        return foreign and bool(touches or unseen)

    def _may_reach_a_field(self, access: Access) -> bool:
        symbol = symbols_on_path(access.variable)[-1]
        is_view = bool(access.variable.members and symbol and symbol.rank and "pointer" in symbol.attributes)
        is_unmarked = bool(access.mode & Mode.UPDATE) and is_wrapped(access.variable, self._offloads[0].context)
        return is_view or is_unmarked or may_be_shared(access)

    def _is_to_another_field(self, held: Variable | None, access: Access) -> bool:
        """Whether host code names a field itself, and no region uses that one as part of the held group."""
        designator, statement = access.designator, access.statement
        if held is None or designator is None or any(step.subscripts for step in designator.steps):
            return False
        field = designator.variable
        used = (use.field_variable for each in self._offloads for use in each.views.uses)
        moved = access.mode & Mode.REPOINT and access.variable == field
        in_every_build = statement.conditions == self._regions[0].routine.conditions
        if moved or not in_every_build or (held.holds(field) and field in used) or not self._is_field(designator):
            return False
        self.host_fields.setdefault(statement, []).append(designator)
        return True

    def _is_field(self, designator: Designator) -> bool:
        steps = designator.steps
        holder = steps[-2].symbol if steps[1:] else None
        group = replace(designator, steps=steps[:-1], type=type_of(holder) if holder else None)
        sources = self._groups.layout_of(group).values() if holder and self._views.is_listed(group) else ()
        return any(source.field == (steps[-1].name,) for source in sources)

    def _group_of(self, access: Access) -> Designator | None:
        designator = access.designator
        if designator is None or access.mode & Mode.REPOINT:
            return None
        for depth, step in enumerate(designator.steps, 1):
            group = replace(
                designator, steps=designator.steps[:depth], type=type_of(step.symbol) if step.symbol else None
            )
            if self._views.is_listed(group):
                return group if access.variable.members[depth - 1 :] in self._groups.layout_of(group) else None
        return None

    def _leaves_alone(self, held: Variable | None, other: Designator | None, statement: Statement) -> bool:
        if held is None or other is None or other.variable.overlaps(held) or any(s.subscripts for s in other.steps):
            return False
        self.host_groups.setdefault(statement, []).append(other)
        return (
            not statement.conditions[len(self._regions[0].routine.conditions) :]
            and self.synced_in_full(other) is not None
        )

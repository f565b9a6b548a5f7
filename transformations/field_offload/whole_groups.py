"""Hands kernels the views of the groups that they are given whole."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from loki_offload.analysis import Designator, Project, Variable, data_regions
from loki_offload.fortran import Call, Expression, Routine
from loki_offload.passes import Context
from loki_offload.transformations.field_offload.listing import GroupOptions, ListedGroups
from loki_offload.transformations.members import Allocatables, PassMembers


@dataclass(frozen=True)
class PassViews(PassMembers):
    """FieldOffload, whose `options` these are, then finds every view named in the driver."""

    options: GroupOptions

    def objects(self, driver: Routine, context: Context) -> Iterator[Expression]:
        """A group that the driver never updates goes on showing the block that the driver's caller chose."""
        project = context.project
        groups = ListedGroups(context.options_for(self.options, driver), project)
        updates = {call: group.variable for call in driver.statements if (group := groups.updated_by(call))}
        updated = set(updates.values())
        statements = (statement for region in data_regions(driver, project) for statement in region.statements)
        for access in project.accesses(*(statement for statement in statements if statement not in updates)):
            given, reached = access.designator, access.variable
            if access.dummy and access.dummy.is_derived and given and groups.concerns(given):
                holders = (Variable(reached.root, reached.members[:depth]) for depth in range(len(reached.members) + 1))
                source = groups.source_of(reached)
                if not updated.isdisjoint(holders) if source is None or source.blocked else True:
                    yield given.reference

    def is_guarded(self, member: Designator, project: Project) -> bool:
        """A field is fetched only if its group is there, and its views are null otherwise."""
        return self._groups(project).source_of(member.variable) is not None

    def allocatables(self, context: Context) -> Allocatables:
        """An OpenMP device gets them through pointers, which DataOffload sees to."""
        return "left" if context.directive == "openmp" else "kept"

    def omits(self, call: Call, project: Project) -> bool:
        """The driver makes these updates by now."""
        return self._groups(project).updated_by(call) is not None

    def _groups(self, project: Project) -> ListedGroups:
        memo = project.scopes.memo
        groups: ListedGroups = memo.get(ListedGroups) or ListedGroups(self.options, project)
        memo[ListedGroups] = groups
        return groups

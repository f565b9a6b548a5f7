"""The step that leaves a driver with its groups and their updates in plain sight."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from loki_offload.analysis import data_regions
from loki_offload.fortran import Edit, Routine
from loki_offload.passes import Context, FileByFile
from loki_offload.transformations.field_offload.listing import GroupOptions, ListedGroups
from loki_offload.transformations.intrinsic_aliases import with_aliases


@dataclass(frozen=True)
class ExposeGroups(FileByFile):
    """`options` are those of FieldOffload."""

    _reads_bodies = True

    options: GroupOptions

    def transform_driver(self, driver: Routine, context: Context) -> Iterator[Edit]:
        return with_aliases(self._edits(driver, context), driver, context.project)

    def _edits(self, driver: Routine, context: Context) -> Iterator[Edit]:
        from .group_copies import copies_moved_out  # pipelines without fields import this module too
        from .helper_updates import HelperUpdates

        project = context.project
        groups = ListedGroups(context.options_for(self.options, driver), project)
        helpers = HelperUpdates(groups, project)
        for region in data_regions(driver, project):
            yield from copies_moved_out(region, groups, project)
            for statement in region.statements:
                yield from helpers.edits(statement, driver)

"""Refuses the use of views that `host_sync` leaves unrestored."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from loki_offload.analysis import Access, Mode
from loki_offload.diagnostics import Diagnostic
from loki_offload.fortran import Loop, Statement, jump_labels
from loki_offload.transformations.field_offload.region import RegionOffload
from loki_offload.transformations.variables import place_of


def stale_view_uses(offloads: Sequence[RegionOffload], host_sync: str) -> Iterator[Diagnostic]:
    routine, project = offloads[0].region.routine, offloads[0].views.project
    updates = {update.call for update in offloads[0].views.updates}
    host = (each for each in routine.statements if not any(other.region.holds(each) for other in offloads))
    accesses = project.accesses(*(each for each in host if each not in updates))
    accesses += [access for each in offloads for use in each.left_as_they_are for access in use.accesses]
    labels = {each.label: each.start for each in routine.statements}
    goes_back = any(labels.get(label, 0) < each.start for each in routine.statements for label in jump_labels(each))
    reported: set[Statement] = set()
    for offload in offloads:
        region = offload.region
        loops = [each for each in region.opening.ancestors() if isinstance(each, Loop)]
        start = 0 if goes_back else loops[-1].header.end if loops else region.closing.end
        for access in (each for each in accesses if each.statement.start > start and each.statement not in reported):
            view = next((each for each in sorted(offload.views.views, key=str) if each.overlaps(access.variable)), None)
            if view and (access.variable == view or _may_use_its_views(access, offload)):
                reported.add(access.statement)
                place = place_of(access)
                message = f"`host_sync: {host_sync}` does not restore the view `{view}` after the region"
                way_out = "set `host_sync: rdwr`, or fetch the data with GET_HOST_DATA_RDONLY or _RDWR"
                yield place.error("stale-view", message, way_out, region.note)


def _may_use_its_views(access: Access, offload: RegionOffload) -> bool:
    """For a whole group. A callee that the configuration disables is taken to work on the fields."""
    disabled = access.invocation and offload.views.project.excludes(access.invocation)
    return bool(access.mode & Mode.UPDATE) and not disabled

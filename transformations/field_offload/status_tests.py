"""Asks on the host whether groups and fields are there. On the device, that would need the group to be mapped."""

from __future__ import annotations

from collections.abc import Iterator

from loki_offload.analysis import Designator, Mode, Placement
from loki_offload.fortran import Reference
from loki_offload.transformations.field_api import existence_tests, guarded
from loki_offload.transformations.field_offload.views import RegionViews
from loki_offload.transformations.syntax import STATUS_TESTS


def status_tests(views: RegionViews, placement: Placement) -> Iterator[tuple[Reference, Designator]]:
    """Each PRESENT, ASSOCIATED or ALLOCATED in device code that asks about a group or field, and keeps its answer."""
    region, flow = views.region, views.flow
    for access in views.other_accesses:
        call, asked = access.invocation, access.designator
        if not (call and asked and call.intrinsic and call.name in STATUS_TESTS.values() and len(call.arguments) == 1):
            continue
        is_object = asked.symbol and asked.symbol.is_derived and not any(step.subscripts for step in asked.steps)
        if (
            is_object
            and access.mode == Mode.INQUIRE
            and placement.on_device(access.statement)
            and (views.is_listed(asked) or any(views.overlapping(asked.variable)))
            and flow.can_name(asked, region.opening)
            and flow.is_steady(call.reference, region.statements)
        ):
            yield call.reference, asked


def answered(name: str, test: Reference, asked: Designator) -> list[str]:
    """The lines that put the answer in a variable."""
    text = f"{test.name}({asked.spelt(len(asked.steps))})"
    needed = existence_tests(asked, len(asked.steps))
    needed = needed[: needed.index(text)] if text in needed else needed
    return [*([f"{name} = .false."] if needed else []), *guarded(needed, [f"{name} = {text}"])]

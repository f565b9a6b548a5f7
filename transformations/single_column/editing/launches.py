"""Refines the plan's launch of a block loop."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial

from loki_offload.analysis import Symbol
from loki_offload.fortran import Edit, Loop
from loki_offload.transformations import offload
from loki_offload.transformations.offload import Launch, Placed, Plan, Update
from loki_offload.transformations.offload.entries import Clause

from ..model.device_code import DeviceCode, launch, routine_of


def plan_of(loop: Loop, code: DeviceCode) -> Plan:
    driver = routine_of(loop)
    return code.for_this_task((Plan, driver), partial(Plan, driver, code.context))


def planned_launch(loop: Loop, code: DeviceCode) -> Placed[Launch]:
    placed = plan_of(loop, code).launch_at(launch(loop)[0])
    assert placed
    return placed


def privatise(
    loop: Loop,
    code: DeviceCode,
    private: Iterable[str] = (),
    firstprivate: Iterable[str] = (),
    reductions: Mapping[str, Iterable[str]] | None = None,
) -> list[Edit]:
    """Give each gang its own copy of some variables. What the launch says of one already is left at that."""
    placed = planned_launch(loop, code)
    entry, settled = placed.entry, placed.entry.own_variables
    folded = ((operator, name) for operator, names in (reductions or {}).items() for name in names)
    refined = replace(
        entry,
        private=(*entry.private, *(name for name in private if name.lower() not in settled)),
        firstprivate=(*entry.firstprivate, *(name for name in firstprivate if name.lower() not in settled)),
        reductions=(*entry.reductions, *(pair for pair in folded if pair[1].lower() not in settled)),
    )
    return plan_of(loop, code).revise(placed, refined)


def take_along(loop: Loop, code: DeviceCode, names: Iterable[str]) -> list[Edit]:
    """Have each run of a launch copy some variables to the device."""
    placed = planned_launch(loop, code)
    mappings = (*placed.entry.mappings, *whole(names, "in"))
    return plan_of(loop, code).revise(placed, replace(placed.entry, mappings=mappings))


def whole(names: Iterable[str], clause: Clause) -> tuple[offload.Mapping, ...]:
    return tuple(offload.Mapping(name, clause, (name.lower(),), shares_memory=False) for name in names)


def mapped_already(plan: Plan, loop: Loop, in_all_builds: bool = False) -> set[str]:
    """The variables of the regions around a loop, and those that the driver has put on the device for good."""
    earlier = [placed for placed in plan.placed if placed.opening.start < loop.start]
    if in_all_builds:
        earlier = [placed for placed in earlier if placed.opening.build_tests <= loop.build_tests]
    ended = [placed for placed in earlier if placed.closing and not placed.holds(loop)]
    lasting = (
        placed.entry
        for placed in earlier
        if placed.holds(loop)
        or (
            isinstance(placed.entry, Update)
            and placed.entry.kind == "unstructured-data"
            and not any(region.holds(placed.opening) for region in ended)
        )
    )
    return {name for entry in lasting for name in variables_in(entry.mappings)}


def variables_in(mappings: Iterable[offload.Mapping]) -> set[str]:
    return {name for mapping in mappings for name in mapping.path[:1]}


def around_host_code(variables: Iterable[Symbol], loop: Loop, code: DeviceCode) -> tuple[list[str], list[str]]:
    """The updates before and after host code beside a launch that changes some variables."""
    plan = plan_of(loop, code)
    mapped = mapped_already(plan, loop)
    names = [symbol.spelling for symbol in dict.fromkeys(variables) if symbol.name in mapped]
    return plan.add_update(Update(whole(names, "host"))), plan.add_update(Update(whole(names, "device")))

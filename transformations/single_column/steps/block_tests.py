"""Tests at run time that blocks keep to their own elements, where the sources do not tell."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from loki_offload.analysis import Designator, Mode, Symbol
from loki_offload.analysis.dependence import Verdict
from loki_offload.fortran import Assignment, Edit, Element, Loop, builder, insert_before
from loki_offload.symbolic import formula, number

from ..editing.additions import Additions
from ..messages.marks import expect_messages
from ..model.actuals import in_caller
from ..model.association import ArgumentAssociation
from ..model.blocks import ByBlock, WidthTest
from ..model.columns import Columns
from ..model.device_code import DeviceCode, Site, launch, routine_of, start_of
from ..model.device_writes import is_written_on_device
from ..model.path_conditions import earlier_tests, is_always_reached
from ..model.shapes import axes, declared_bounds, ranges
from ..model.translation import portable
from .extent_tests import ExtentTests


def partition_tests(
    loop: Loop, partition: ByBlock, verdict: Verdict, columns: Columns, additions: Additions
) -> Iterator[Edit]:
    code, lookups = columns.code, dict[Assignment, None]()
    for test in (test for test in partition.tests if test.variable in verdict.partitioned):
        if isinstance(test, WidthTest):
            message = f"loki-offload: a slice of {test.variable} reaches into the next block"
            place = columns.horizontal.loop_around(test.statement) or test.statement
            yield stop_before(place, test.too_wide, message, code)
        elif any(is_always_reached(t.statement, loop) for t in verdict.partitioned[test.variable] if t.writes):
            lookups[test.lookup] = None
    for lookup in (lookup for lookup in lookups if _is_known_on_host(lookup, loop, code)):
        yield insert_before(launch(loop)[0], _all_differ(lookup, loop, code, additions))
    extents = ExtentTests(code, additions, "! A dummy that is given an element must end within the block of that")
    for site in code.sites[loop]:
        for name, given in site.target.arguments.items():
            dummy = code.project.scope(site.callee).symbols[name]
            actual = code.project.resolve(given) if dummy.rank else None
            if actual and actual.variable in verdict.partitioned and not ranges(actual):
                yield from _ends_within_block(
                    site, dummy, actual, partition.axes[actual.variable], extents, code, additions
                )
    yield from extents.edits()


def stop_before(place: Element, condition: str, message: str, code: DeviceCode) -> Edit:
    expect_messages(code.context)
    stop = builder.guarded(condition, builder.error_stop(message))
    return insert_before(start_of(place), builder.only_if(earlier_tests(place, code), [stop]))


def _is_known_on_host(lookup: Assignment, loop: Loop, code: DeviceCode) -> bool:
    """A pointer may stand for a field, whose values are on the device."""
    effects = code.project.effects(lookup)
    read = (access.variable.root for access in effects.accesses if access.mode & Mode.READ)
    sources = (symbol for symbol in read if symbol.name != loop.variable)
    return (
        is_always_reached(lookup, loop)
        and code.project.type(lookup.value).category == "integer"
        and all(invocation.intrinsic for invocation in effects.invocations)
        and not any("pointer" in symbol.attributes or is_written_on_device(symbol.name, code) for symbol in sources)
    )


def _all_differ(lookup: Assignment, loop: Loop, code: DeviceCode, additions: Additions) -> list[str]:
    driver = routine_of(loop)
    taken = additions.variable(driver, "loki_taken", "logical, allocatable", shape=[":"])
    indices = builder.array([f"({lookup.value.code}, {builder.loop_control(*loop.control)})"])
    extreme = partial(additions.intrinsic, driver)
    flags = builder.reference(taken, [builder.triplet(extreme("minval", indices), extreme("maxval", indices))])
    flag = builder.reference(taken, [lookup.value])
    stop = builder.error_stop(f"loki-offload: two blocks have the same {lookup.target.code}")
    return [
        "! Blocks run side by side, so each needs an index of its own",
        builder.allocate(flags, "source=.false."),
        *builder.do_loop(
            loop.control[0], loop.control[1:], [builder.guarded(flag, stop), builder.assignment(flag, ".true.")]
        ),
        builder.deallocate(taken),
    ]


def _ends_within_block(
    site: Site,
    dummy: Symbol,
    element: Designator,
    block_axis: int,
    extents: ExtentTests,
    code: DeviceCode,
    additions: Additions,
) -> Iterator[Edit]:
    """The dummy takes the elements in storage order, so it may run on into those of the next block."""
    within = [axis for axis in axes(element)[:block_axis] if axis.step == len(element.steps) - 1]
    is_blocked_array = block_axis < len(axes(element)) and axes(element)[block_axis].step == len(element.steps) - 1
    if not is_blocked_array or (association := ArgumentAssociation(element, dummy, site, code)).is_exact:
        return
    place, project = dummy.entities[0].declaration, code.project
    if not within and association.needs_first_extent:
        first = in_caller(portable(str(declared_bounds(dummy, 0).extent), place, project), site, project)
        assert first
        differs = builder.joined(
            " /= ", [additions.spelt(routine_of(site.caller), first), axes(element)[block_axis].declared.extent]
        )
        message = f"loki-offload: {dummy.name} of {site.callee.name} must have the first extent of {element.variable}"
        yield stop_before(site.statement, differs, message, code)
    if len(within) < dummy.rank or dummy.shape[-1].key.endswith(("*", ":", "..")):
        return
    own = (portable(str(declared_bounds(dummy, axis).extent), place, project) for axis in range(dummy.rank))
    wanted = [in_caller(extent, site, project) for extent in own]
    stride, offset = number(1), number(0)
    for axis in within:
        offset += (formula(axis.bounds.lower) - formula(axis.declared.lower)) * stride
        stride *= axis.declared.extent
    if all(wanted):
        yield from extents.of_element(site, dummy, str(stride - offset), builder.joined("*", filter(None, wanted)))

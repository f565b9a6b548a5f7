"""Completes the launch of each block loop."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

from loki_offload.analysis import Mode, NameMaker, Placement, Region, Symbol, holds_pointers
from loki_offload.fortran import Directive, Edit, Loop, Module, Routine, builder, declare, insert_after, insert_before
from loki_offload.passes import Context
from loki_offload.transformations import offload
from loki_offload.transformations.data_offload.items import Items
from loki_offload.transformations.data_offload.mapping import Counters, Mapper, mark_strided
from loki_offload.transformations.data_offload.reporting import transfer
from loki_offload.transformations.module_directives import directives_naming, is_declared_on_device
from loki_offload.transformations.offload import Launch, Plan, Update

from ..editing.clauses import check_declared
from ..editing.launches import mapped_already, plan_of, planned_launch, privatise, take_along, variables_in, whole
from ..messages.marks import HasMessages
from ..model.device_code import DeviceCode, launch, routine_of
from ..model.device_writes import is_written_on_device, note_writes
from ..model.private_scalars import verdict_on_scalars
from ..model.relevance import only_for_drivers
from ..model.reports import between_blocks
from .base import Step
from .launch_shapes import shaped


class CompleteLaunches(Step):
    """List the scalars that each gang has for itself, and map what no data region around the loop has mapped."""

    surveys = (note_writes,)
    precedes_messages = False

    def is_due(self, context: Context) -> bool:
        return context.facts.has(HasMessages, "") == self.precedes_messages

    @only_for_drivers
    def edit(self, code: DeviceCode) -> Iterator[Edit]:
        counters: dict[Routine, Counters] = {}
        updated: dict[Plan, set[str]] = {}
        for loop in code.block_loops:
            driver, opening = routine_of(loop), launch(loop)[0]
            declared = _declared_on_device(loop, code)
            values = [name for name, each in declared.items() if not (each.rank or each.is_derived or each.is_indirect)]
            yield from _private_scalars(loop, values, code)
            plan, placed = plan_of(loop, code), planned_launch(loop, code)
            tables = [name for name in declared if name not in values]
            updated.setdefault(plan, set()).update(map(str.lower, tables))
            yield from take_along(loop, code, _optional_scalars(loop, placed.entry, code))
            yield from plan.revise(placed, shaped(placed.entry, loop, code))
            if driver not in counters:
                counters[driver] = Counters(partial(NameMaker, driver, code.project))
            regions = (around.entry for around in plan.placed if around.holds(loop) and around is not placed)
            yield from _name_sections(loop, (mapping for region in regions for mapping in region.mappings), code)
            yield from _mapped(loop, counters[driver], updated[plan], code)
            # A scalar is updated too, so that it is right whichever of its two copies the loop reads.
            folded = [name for _, name in placed.entry.reductions if _is_declared(name, loop, code)]
            updates = (Update(whole(names, "device")) for names in ([*values, *folded], tables))
            yield insert_before(opening, [line for update in updates for line in plan.add_update(update)])
            yield insert_after(launch(loop)[1], plan.add_update(Update(whole(folded, "host"))))
        for plan, names in updated.items():
            yield from _without_second_updates(plan, names) if names else ()
        for driver, made in counters.items():
            if made.names:
                yield declare(driver, [builder.declaration("integer", *made.names)])


class CompleteLaunchesFirst(CompleteLaunches):
    """The same while messages are still plain statements. Without any, it shares the last reading of the code."""

    precedes_messages = True


def _private_scalars(loop: Loop, only_read: list[str], code: DeviceCode) -> list[Edit]:
    verdict = verdict_on_scalars(loop, planned_launch(loop, code).entry.own_variables, code)
    for dependence in verdict.dependences:
        code.context.report(between_blocks(dependence, loop))
    private = [symbol.spelling for symbol in verdict.private if symbol not in verdict.firstprivate]
    check_declared(verdict.private, loop)
    return privatise(loop, code, private, [*(symbol.spelling for symbol in verdict.firstprivate), *only_read])


def _optional_scalars(loop: Loop, entry: Launch, code: DeviceCode) -> list[str]:
    """Left alone they would be FIRSTPRIVATE, which reads them even if they are absent. Mapping them does not."""
    roots = (access.variable.root for statement in code.statements(loop) for access in code.accesses(statement))
    optional = (root for root in roots if "optional" in root.attributes and "value" not in root.attributes)
    settled = code.written(loop) | entry.own_variables | variables_in(entry.mappings)
    scalars = [root for root in optional if not (root.rank or root.is_derived or root.name in settled)]
    check_declared(scalars, loop, "named in the launch")
    return [scalar.spelling for scalar in scalars]


def _name_sections(loop: Loop, mappings: Iterable[offload.Mapping], code: DeviceCode) -> list[Edit]:
    """A compiler cannot map an assumed-size array unasked, even if it is there, so the launch repeats its section."""
    sections = {mapping.text: mapping.section for mapping in mappings if mapping.section and len(mapping.path) == 1}
    repeated: list[offload.Mapping] = []
    for name, section in sections.items():
        symbol = code.project.lookup(name.lower(), loop.header)
        is_open = isinstance(symbol, Symbol) and symbol.shape and symbol.shape[-1].key.endswith("*")
        if is_open and code.uses(loop, name.lower()):
            repeated += (replace(mapping, section=section) for mapping in whole([name], "in"))
    if not repeated:
        return []
    placed = planned_launch(loop, code)
    return plan_of(loop, code).revise(placed, replace(placed.entry, mappings=(*placed.entry.mappings, *repeated)))


def _without_second_updates(plan: Plan, tables: set[str]) -> Iterator[Edit]:
    """The regions of a driver need not update what each of its launches does."""
    for placed in plan.placed:
        if isinstance(region := placed.entry, offload.Region):
            mappings = tuple(_unless_updated(mapping, tables) for mapping in region.mappings)
            yield from plan.revise(placed, replace(region, mappings=mappings)) if mappings != region.mappings else ()


def _unless_updated(mapping: offload.Mapping, tables: set[str]) -> offload.Mapping:
    return replace(mapping, is_declared=False) if mapping.is_declared and mapping.path[0] in tables else mapping


def _is_declared(name: str, loop: Loop, code: DeviceCode) -> bool:
    symbol = code.project.lookup(name.lower(), loop.header)
    return isinstance(symbol, Symbol) and is_declared_on_device(symbol)


def _declared_on_device(loop: Loop, code: DeviceCode) -> dict[str, Symbol]:
    """What the loop only reads and its module keeps a device copy of, which may be out of date."""
    found = {}
    for access in (each for statement in code.statements(loop) for each in code.accesses(statement)):
        symbol = access.variable.root
        if (
            access.designator
            and isinstance(symbol.owner, Module)
            and not (symbol.is_derived and holds_pointers(symbol, ("pointer", "allocatable")))
        ):
            name = access.designator.steps[0].spelling
            if directives_naming(symbol) and not is_written_on_device(symbol.name, code):
                found[name] = symbol
    return found


def _mapped(loop: Loop, counters: Counters, tables: set[str], code: DeviceCode) -> Iterator[Edit]:
    opening, closing = launch(loop)
    assert isinstance(closing, Directive)
    plan, entry = plan_of(loop, code), planned_launch(loop, code).entry
    known = {*map(str.lower, entry.private + entry.firstprivate), *variables_in(entry.mappings)}
    known |= mapped_already(plan, loop, in_all_builds=True)
    accesses = (each for statement in code.statements(loop) for each in code.accesses(statement))
    if all(
        each.variable.root.name in known or not (each.variable.root.rank or each.variable.root.is_derived)
        for each in accesses
    ):
        return
    region = Region(routine_of(loop), opening, closing)
    placement = Placement(region, code.project)
    mapper = Mapper(region, code.project, placement, counters)
    used, aliases = Items(region, code.project, placement).all, code.project.summaries.aliases(region.routine)
    mapped = [each for each in used if each.links[0].spelling.lower() in known]
    behind = {target for each in mapped for target in aliases.targets(each.variable)}
    items = (each for each in used if each not in mapped and each.variable not in behind)
    moved = [mapper.mapping(item, "inout" if item.mode & Mode.WRITE else "in") for item in items]
    if code.context.directive == "openmp":
        mark_strided(moved)
    for mapping in moved:
        plan.add_transfer(transfer(mapping, region))
    mappings = tuple(_unless_updated(mapping.planned, tables) for mapping in moved)
    yield from _name_sections(loop, mappings, code)
    before, after = plan.add_region(offload.Region(mappings, "No data region around this loop maps these"))
    yield insert_before(opening, before)
    yield insert_after(closing, after)

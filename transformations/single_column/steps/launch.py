"""Completes the directive of each block loop."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from loki_offload.analysis import Mode, NameMaker, Placement, Region, Symbol, holds_pointers
from loki_offload.directives import clauses_of, neutral, neutral_name
from loki_offload.fortran import Directive, Edit, Loop, Module, Routine, builder, declare, insert_after, insert_before
from loki_offload.transformations.data_offload.items import Items
from loki_offload.transformations.data_offload.mapping import Counters, Mapper, region_lines
from loki_offload.transformations.syntax import DATA_REGIONS

from ..editing.clauses import add_clauses, check_declared, listed
from ..model.device_code import DeviceCode, launch, routine_of
from ..model.device_writes import is_written_on_device, note_writes
from ..model.module_directives import directives_naming
from .base import Step

_DATA = ("in", "inout", "out", "create", "present", "vars", "deviceptr")


class CompleteLaunches(Step):
    """List the scalars that each gang has for itself, and map what no data region around the loop has mapped."""

    surveys = (note_writes,)

    def edit(self, code: DeviceCode) -> Iterator[Edit]:
        counters: dict[Routine, Counters] = {}
        for loop in code.block_loops:
            driver, opening = routine_of(loop), launch(loop)[0]
            accesses = (each for statement in code.statements(loop) for each in code.accesses(statement))
            written = dict.fromkeys(each.variable.root for each in accesses if each.mode & Mode.WRITE)
            scalars = [each for each in written if not (each.rank or each.is_derived or loop.holds(each.owner))]
            check_declared(scalars, loop)
            declared = _declared_on_device(loop, code)
            values = [name for name, each in declared.items() if not (each.rank or each.is_derived or each.is_indirect)]
            tables = [name for name in declared if name not in values]
            has_length = any(each.name == "vlength" for each in clauses_of(opening))
            length = [] if has_length else [code.settings_for(driver).vector_length]
            private, optional = [symbol.spelling for symbol in scalars], _optional_scalars(loop, code)
            clauses = {"private": private, "firstprivate": values, "in": optional, "vlength": length}
            yield from add_clauses(opening, clauses, {})
            if driver not in counters:
                counters[driver] = Counters(partial(NameMaker, driver, code.project))
            yield from _mapped(loop, counters[driver], code)
            # A scalar is updated too, so that it is right whichever of its two copies the loop reads.
            yield insert_before(opening, [neutral("update", {"device": names}) for names in (values, tables) if names])
        for driver, made in counters.items():
            if made.names:
                yield declare(driver, [builder.declaration("integer", *made.names)])


def _optional_scalars(loop: Loop, code: DeviceCode) -> list[str]:
    """Left alone they would be FIRSTPRIVATE, which reads them even if they are absent. Mapping them does not."""
    roots = (access.variable.root for statement in code.statements(loop) for access in code.accesses(statement))
    optional = (root for root in roots if "optional" in root.attributes and "value" not in root.attributes)
    settled = code.written(loop) | listed(launch(loop)[0], *_DATA)
    return [root.spelling for root in optional if not (root.rank or root.is_derived or root.name in settled)]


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


def _mapped(loop: Loop, counters: Counters, code: DeviceCode) -> Iterator[Edit]:
    opening, closing = launch(loop)
    assert isinstance(closing, Directive)
    known = listed(opening, "private", "firstprivate", *_DATA) | _mapped_already(opening, loop)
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
    before, after = region_lines([mapper.mapping(each, "inout" if each.mode & Mode.WRITE else "in") for each in items])
    yield insert_before(opening, before)
    yield insert_after(closing, after)


def _mapped_already(opening: Directive, loop: Loop) -> set[str]:
    around: list[set[str]] = [set()]
    for directive in (each for each in routine_of(loop).find(Directive) if each.start < opening.start):
        name = neutral_name(directive)
        if name in DATA_REGIONS:
            around.append(listed(directive, *_DATA))
        elif name == "unstructured-data":
            around[-1] |= listed(directive, *_DATA)
        elif name.removeprefix("end ") in DATA_REGIONS and len(around) > 1:
            around.pop()
    return set().union(*around)

"""Lets work arrays that are never in use together have the same storage."""

from __future__ import annotations

from collections.abc import Hashable, Iterator

from loki_offload.analysis import Symbol
from loki_offload.analysis.dependence import offsets
from loki_offload.fortran import Declaration, Edit, Element, cased, insert_before, replace
from loki_offload.fortran.moving import Rearrangement, has_own_lines
from loki_offload.fortran.words import comparable
from loki_offload.transformations.notes import plain_data
from loki_offload.transformations.relinking.text import without

from ..editing.additions import Additions
from ..levels.items import ItemReader
from ..levels.kernel import Kernel
from ..levels.lifetimes import IdleAtCall, Lifetime, lifetime, place_among_calls, postponed, time_of
from ..model.characters import whole_type
from ..model.device_code import DeviceCode, Site
from ..model.guarded_bounds import GuardedBounds
from .base import ColumnStep

_LONGEST_NAME = 40


@plain_data
class _NeedsStorage:
    """A note that a kernel or one of its callees has work arrays."""


class ShareStorage(ColumnStep):
    """Two arrays of one kernel become one with both names, as Fortran lets no two dummies overlap.

    For the arrays of callees it leaves facts, by which `HoistTemporaries` lends them what lies idle.
    """

    def edit(self, code: DeviceCode) -> Iterator[Edit]:
        additions = Additions(code.context)
        for routine in code.kernels:
            kernel = Kernel(routine, code)
            sites = [site for site in code.sites[routine] if code.noted(_NeedsStorage, site.callee)]
            if sites or kernel.work_arrays:
                code.note(routine, _NeedsStorage())
            may_gain = len(kernel.work_arrays) + bool(sites) > 1 and code.settings_for(routine).fuse_levels
            if may_gain and code.elements(routine) and kernel.is_structured:
                yield from _shared(kernel, sites, additions)


def _shared(kernel: Kernel, sites: list[Site], additions: Additions) -> list[Edit]:
    code, routine = kernel.code, kernel.routine
    arrays = [array for array in kernel.uses if _can_share(array, kernel)]
    order, items, row = code.elements(routine), [], []
    if arrays and sites:
        items = ItemReader(kernel, None).items(order)
        row = postponed(kernel, items, arrays, [site.statement for site in sites])
        order = [item.element for item in row]
    lives = {array: lifetime([use.statement for use in kernel.uses[array]], order) for array in arrays}
    chains = {_name(chain, kernel, additions): chain for chain in _chains(lives, kernel)}
    for site in sites:
        time = time_of(site.statement, order)
        idle = (name.lower() for name, chain in chains.items() if not any(lives[array].holds(time) for array in chain))
        code.context.facts.add(routine, IdleAtCall(*place_among_calls(site, code.sites[routine]), tuple(idle)))
    edits = list(_joined({name: chain for name, chain in chains.items() if chain[1:]}, lives, order, kernel))
    if not (moved := [old for old, new in zip(items, row, strict=True) if old is not new]):
        return edits
    text = Rearrangement(moved[0].element, moved[0].start, moved[-1].end, edits)
    for item in row[items.index(moved[0]) : items.index(moved[-1]) + 1]:
        text.take(item.start, item.end)
    return text.edits()


def _can_share(array: Symbol, kernel: Kernel) -> bool:
    """Each use within a column loop must be at that column, so that no thread has to wait for another."""
    code, routine = kernel.code, kernel.routine
    is_special = array.name in code.settings_for(routine).column_private
    if is_special or any(fact.array == array.name for fact in code.context.facts.find(GuardedBounds, routine)):
        return False
    uses, axis = kernel.uses[array], kernel.column_axis(array)
    if not uses:
        return False
    if axis is None:
        return routine in kernel.horizontal.helpers
    columns = ((use, kernel.horizontal.loop_around(use.statement)) for use in uses)
    return all(offsets(kernel.subscripts(use), loop).get(axis) == 0 if loop else use.dummy for use, loop in columns)


def _chains(lives: dict[Symbol, Lifetime], kernel: Kernel) -> list[list[Symbol]]:
    """Arrays that are declared alike, of which each is done with before the next is first used."""
    found: dict[Hashable, list[list[Symbol]]] = {}
    for array in sorted(lives, key=lambda array: lives[array]):
        assert array.type
        kind = (
            comparable(whole_type(array)),
            *(bound.key for bound in array.shape),
            array.entities[0].conditions,
        )
        alike = found.setdefault(kind, [])
        free = (chain for chain in alike if lives[chain[-1]].last < lives[array].first)
        if chain := next((chain for chain in free if len(_both([*chain, array])) <= _LONGEST_NAME), None):
            chain.append(array)
        else:
            alike.append([array])
    return [chain for alike in found.values() for chain in alike]


def _both(chain: list[Symbol]) -> str:
    return "_".join(array.spelling for array in chain)


def _name(chain: list[Symbol], kernel: Kernel, additions: Additions) -> str:
    return cased(kernel.routine, additions.name(kernel.routine, _both(chain))) if chain[1:] else chain[0].name


def _joined(
    chains: dict[str, list[Symbol]], lives: dict[Symbol, Lifetime], order: list[Element], kernel: Kernel
) -> Iterator[Edit]:
    dropped: dict[Declaration, list[int]] = {}
    for name, chain in chains.items():
        entity = chain[0].entities[0]
        yield replace(entity.declaration.fragment(entity.span[0], entity.span[0] + len(entity.name)), name)
        for array in chain[1:]:
            entity = array.entities[0]
            dropped.setdefault(entity.declaration, []).append(entity.declaration.entities.index(entity))
            place, start = lives[array].first
            first = next(element for element in order[place].walk() if element.start == start)
            if has_own_lines(first.first) and not (first.branch and first.branch.header is first):
                yield insert_before(first, [f"! From here on, {name} holds {array.spelling}"])
        uses = (use for array in chain for use in kernel.uses[array])
        for reference in dict.fromkeys(use.designator.reference for use in uses if use.designator):
            yield replace(reference.statement.fragment(reference.begin, reference.parts[0].name_stop), name)
    for declaration, places in dropped.items():
        yield from without(declaration, [entity.node for entity in declaration.entities], places)

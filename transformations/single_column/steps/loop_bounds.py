"""Works out ahead the bounds of a loop that later steps could not repeat elsewhere."""

from __future__ import annotations

from collections.abc import Iterator

from loki_offload.analysis import Mode
from loki_offload.fortran import Edit, Element, Expression, Loop, Reference, builder, cased, insert_before, replace
from loki_offload.fortran.words import names_in

from ..editing.additions import Additions
from ..model.device_code import DeviceCode, launch, routine_of, statements_in
from ..model.horizontal import Horizontal, note_helpers
from ..model.relevance import only_for_drivers
from ..model.translation import index_type
from .base import Step


class HoldBlockBounds(Step):
    """A bound is evaluated once. If it calls a function, or the loop changes it, a new variable takes its place."""

    needs_notes = False

    @only_for_drivers
    def edit(self, code: DeviceCode) -> Iterator[Edit]:
        additions = Additions(code.context)
        for loop in code.block_loops:
            yield from _held(loop, launch(loop)[0], code, additions)
        yield from additions.edits()


class HoldColumnBounds(Step):
    """The same for column loops."""

    surveys = (note_helpers,)

    def edit(self, code: DeviceCode) -> Iterator[Edit]:
        additions, calling = Additions(code.context), {site.statement for site in code.all_sites}
        for loop in (loop for loops in Horizontal.of(code).loops.values() for loop in loops):
            if loop.header in calling or code.varies(loop.header.mask.partition("=")[2], loop):
                yield from _held(loop, loop, code, additions)
        yield from additions.edits()


def _held(loop: Loop, start: Element, code: DeviceCode, additions: Additions) -> Iterator[Edit]:
    routine, lines = routine_of(loop), []
    for role, bound in zip(("first", "last", "step"), loop.control[1:], strict=False):
        if not _is_steady(bound, loop, code):
            name = additions.name(routine, f"loki_{role}")
            own_type = additions.spelt(routine, index_type(loop.variable, loop, code.project))
            additions.declare(routine, builder.declaration(own_type, name))
            lines.append(builder.assignment(name, bound))
            yield replace(bound, cased(loop, name))
    yield insert_before(start, lines)


def _is_steady(bound: Expression, loop: Loop, code: DeviceCode) -> bool:
    references = list(bound.find(Reference))
    calls = [call for call in map(code.project.invocation, references) if call]
    if any(not call.intrinsic or call.name in code.written(loop) for call in calls):
        return False
    if not (names_in(bound.code) and code.varies(bound.code, loop)):
        return True
    read = [designator.variable for designator in map(code.project.resolve, references) if designator]
    accesses = (access for statement in statements_in([loop]) for access in code.accesses(statement))
    return not any(access.mode & Mode.WRITE and any(map(access.variable.overlaps, read)) for access in accesses)

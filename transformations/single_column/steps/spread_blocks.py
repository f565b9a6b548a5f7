"""Shows that the iterations of each block loop are independent, and gives each gang what it needs of its own."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from loki_offload.analysis import Symbol
from loki_offload.analysis.dependence import Iterations, Touch, can_run_in_parallel
from loki_offload.fortran import Edit, Loop, builder, insert_after
from loki_offload.fortran.builder import subscripted

from ..editing.additions import Additions
from ..editing.buffers import block_number, buffer_name
from ..editing.clauses import by_operator, check_declared
from ..editing.launches import privatise
from ..model.blocks import ByBlock
from ..model.columns import Columns, privatisation_of_blocks
from ..model.device_code import DeviceCode, routine_of
from ..model.frames import is_small
from ..model.private_scalars import remember_private
from ..model.relevance import only_for_drivers
from ..model.reports import between_blocks
from ..model.stale_padding import with_stale_padding
from .base import ColumnStep
from .block_tests import partition_tests, stop_before
from .slices import Slices, allocation_test


class SpreadBlocks(ColumnStep):
    """Refuse dependences between blocks, and name the reductions over blocks.

    A work array of the driver that every block fills for itself gets one slice for each block.
    """

    @only_for_drivers
    def edit(self, code: DeviceCode) -> Iterator[Edit]:
        columns, additions = Columns(code), Additions(code.context)
        for loop in code.block_loops:
            yield from _spread(loop, columns, additions)
        yield from additions.edits()


def _spread(loop: Loop, columns: Columns, additions: Additions) -> Iterator[Edit]:
    code, driver = columns.code, routine_of(loop)
    flow = privatisation_of_blocks(loop, code)
    written, partition = columns.touches.by_variable(loop.body), ByBlock(loop, flow.values, code)
    verdict = can_run_in_parallel(Iterations.of(loop), written, partition, flow, is_outermost=True)
    if padded := with_stale_padding(verdict, loop, partition, flow, columns):
        verdict = replace(verdict, dependences=[], private=[*verdict.private, *padded])
    for dependence in verdict.dependences:
        code.context.report(between_blocks(dependence, loop))
    touches: dict[Symbol, list[Touch]] = {}
    for variable, group in written.items():
        touches.setdefault(variable.root, []).extend(group)
    scratch: dict[Symbol, str] = {}
    clauses: dict[str, list[str]] = {"private": [], "firstprivate": []}
    scalars: list[Symbol] = []
    for symbol in (symbol for symbol in verdict.private if not loop.holds(symbol.owner)):
        is_bulky, inherits = symbol.rank or symbol.is_derived, symbol in verdict.firstprivate
        if is_bulky and _needs_slices(symbol, touches[symbol], inherits, columns):
            scratch[symbol] = buffer_name(symbol.name, driver, additions)
        elif is_bulky or inherits:
            clauses["firstprivate" if inherits else "private"].append(symbol.spelling)
        else:
            scalars.append(symbol)
    remember_private(scalars, loop, code)
    listed = (symbol for symbol in (*verdict.firstprivate, *verdict.reductions) if not loop.holds(symbol.owner))
    check_declared((symbol for symbol in listed if not (symbol.rank or symbol.is_derived)), loop)
    yield from privatise(loop, code, clauses["private"], clauses["firstprivate"], by_operator(verdict.reductions, loop))
    own = (symbol for symbol in scratch if symbol not in verdict.firstprivate and not is_small(symbol, code))
    yield from Slices(scratch, own, loop, columns, additions).edits() if scratch else ()
    copies: list[str] = []
    for symbol in (symbol for symbol in scratch if symbol in verdict.firstprivate):
        own_slice = subscripted(scratch[symbol], [":"] * symbol.rank + [block_number(loop)])
        copies += builder.only_if(allocation_test(symbol, loop, code), [builder.assignment(own_slice, symbol.spelling)])
    yield insert_after(loop.header, copies)
    yield from _tests_before_calls(scratch, loop, code)
    yield from partition_tests(loop, partition, verdict, columns, additions)


def _needs_slices(symbol: Symbol, touches: list[Touch], inherits: bool, columns: Columns) -> bool:
    """What the threads of a gang share must not lie in its frame. What only column loops use, each has for itself."""
    if not is_small(symbol, columns.code) or any(touch.column_axis is not None for touch in touches):
        return True
    by_gang = [touch for touch in touches if not columns.horizontal.loop_around(touch.statement)]
    return any(inherits or touch.access.dummy for touch in by_gang)


def _tests_before_calls(scratch: dict[Symbol, str], loop: Loop, code: DeviceCode) -> Iterator[Edit]:
    """An unallocated argument counts as absent, which its slice would not."""
    for symbol in (symbol for symbol in scratch if "allocatable" in symbol.attributes):
        is_missing = builder.expression(".not. {}", *allocation_test(symbol, loop, code))
        message = f"loki-offload: {symbol.spelling} must be allocated, as each block passes on a copy of it"
        passed = (use for use in code.uses(loop, symbol.name) if use.dummy and "optional" in use.dummy.attributes)
        calls = (use.statement for use in passed if use.designator and use.designator.reference.is_name)
        yield from (stop_before(call, is_missing, message, code) for call in dict.fromkeys(calls))

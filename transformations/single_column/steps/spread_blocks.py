"""Shows that the iterations of each block loop are independent, and gives each gang what it needs of its own."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from loki_offload.analysis import Symbol, Variable
from loki_offload.analysis.dependence import Iterations, Privatisation, Touch, Verdict, can_run_in_parallel
from loki_offload.fortran import Edit, Loop, builder, insert_after
from loki_offload.fortran.builder import subscripted
from loki_offload.passes import Context
from loki_offload.transformations.notes import plain_data

from ..editing.additions import Additions
from ..editing.buffers import block_number, buffer_name
from ..editing.clauses import by_operator, check_declared
from ..editing.launches import privatise
from ..messages.statuses import note_status_texts
from ..model.blocks import ByBlock
from ..model.columns import Columns, privatisation_of_blocks
from ..model.device_code import DeviceCode, routine_of
from ..model.frames import is_small
from ..model.horizontal import note_helpers
from ..model.private_scalars import remember_private
from ..model.relevance import only_for_drivers
from ..model.reports import between_blocks
from ..model.shapes import ranges
from ..model.stale_padding import with_stale_padding
from ..model.touches import Touches, note_touches
from .base import ColumnStep, Step
from .block_tests import partition_tests, stop_before
from .slices import Slices, allocation_test


@plain_data
class _FirstLook:
    """The fact whether it takes the subscripts in their kernels to judge the block loops of a part."""

    needs_kernels: bool


class SpreadPlainBlocks(Step):
    """Most drivers give each block a slice of all that it writes. No look into their kernels is needed for that."""

    surveys = (note_helpers,)

    @only_for_drivers
    def edit(self, code: DeviceCode) -> Iterator[Edit]:
        touches = Touches(code, follows_calls=False)
        answers = [_ask(loop, touches, code) for loop in code.block_loops]
        are_plain = all(map(_is_plain, answers))
        code.context.facts.add(code.paths[0], _FirstLook(not are_plain))
        yield from _spread_all(answers, code) if are_plain else ()


class SpreadBlocks(ColumnStep):
    """Refuse dependences between blocks, and name the reductions over blocks.

    A work array of the driver that every block fills for itself gets one slice for each block.
    """

    leads = (note_touches, note_status_texts)

    def is_due(self, context: Context) -> bool:
        return any(look.needs_kernels for look in context.facts.find(_FirstLook))

    @only_for_drivers
    def edit(self, code: DeviceCode) -> Iterator[Edit]:
        *_, look = code.context.facts.find(_FirstLook, code.paths[0])
        if look.needs_kernels:
            yield from _spread_all((_ask(loop, Touches.of_part(code), code) for loop in code.block_loops), code)


class _Answer(NamedTuple):
    """A verdict on a block loop, with what it rests on."""

    loop: Loop
    verdict: Verdict
    written: dict[Variable, list[Touch]]
    partition: ByBlock
    flow: Privatisation


def _ask(loop: Loop, touches: Touches, code: DeviceCode) -> _Answer:
    flow = privatisation_of_blocks(loop, code)
    written, partition = touches.by_variable(loop.body), ByBlock(loop, flow.values, code)
    verdict = can_run_in_parallel(Iterations.of(loop), written, partition, flow, is_outermost=True)
    return _Answer(loop, verdict, written, partition, flow)


def _is_plain(answer: _Answer) -> bool:
    """Whether the verdict stands whatever the kernels do with their arguments, and they could not improve it."""
    verdict = answer.verdict
    if verdict.dependences or answer.partition.tests or any(own.rank or own.is_derived for own in verdict.private):
        return False
    for variable, touches in answer.written.items():
        for touch in touches:
            actual, dummy = touch.access.designator, touch.access.dummy
            starts_sequence = dummy and dummy.rank and not (actual and ranges(actual))
            if starts_sequence or (touch.writes and touch.access.invocation and variable not in verdict.partitioned):
                return False
    return True


def _spread_all(answers: Iterable[_Answer], code: DeviceCode) -> Iterator[Edit]:
    columns, additions = Columns(code), Additions(code.context)
    for answer in answers:
        yield from _spread(answer, columns, additions)
    yield from additions.edits()


def _spread(answer: _Answer, columns: Columns, additions: Additions) -> Iterator[Edit]:
    loop, verdict, written, partition, flow = answer
    code, driver = columns.code, routine_of(loop)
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
    listed = (symbol for symbol in (*verdict.private, *verdict.reductions) if not loop.holds(symbol.owner))
    check_declared((symbol for symbol in listed if symbol not in scratch and symbol not in scalars), loop)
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

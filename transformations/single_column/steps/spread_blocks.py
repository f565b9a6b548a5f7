"""Shows that the iterations of each block loop are independent, and gives each gang what it needs of its own."""

from __future__ import annotations

from collections.abc import Iterator

from loki_offload.analysis import Mode, Symbol, intrinsic_call
from loki_offload.analysis.dependence import Iterations, Touch, can_run_in_parallel
from loki_offload.fortran import Edit, Element, Loop, Reference, builder, insert_after, insert_before
from loki_offload.fortran.builder import subscripted
from loki_offload.transformations.facts import TEMPORARY_PREFIX

from ..editing.additions import Additions
from ..editing.buffers import allocate_around, block_number
from ..editing.clauses import add_clauses, by_operator
from ..editing.references import rewrite_all, rewritten, with_first_part
from ..model.blocks import ByBlock
from ..model.columns import Columns, privatisation_of_blocks
from ..model.device_code import DeviceCode, launch, routine_of, start_of
from ..model.frames import is_small
from ..model.horizontal import span_of
from ..model.reports import between_blocks
from ..model.shapes import declared_bounds, inquired_bounds
from ..model.translation import at_most, portable_type
from .base import ColumnStep


class SpreadBlocks(ColumnStep):
    """Refuse dependences between blocks, and name the reductions over blocks.

    A work array of the driver that every block fills for itself gets one slice for each block.
    """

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
    for dependence in verdict.dependences:
        code.context.report(between_blocks(dependence, loop))
    touches: dict[Symbol, list[Touch]] = {}
    for variable, group in written.items():
        touches.setdefault(variable.root, []).extend(group)
    scratch: dict[Symbol, str] = {}
    clauses: dict[str, list[str]] = {"private": [], "firstprivate": []}
    for symbol in (symbol for symbol in verdict.private if not loop.holds(symbol.owner)):
        is_bulky, inherits = symbol.rank or symbol.is_derived, symbol in verdict.firstprivate
        if is_bulky and _needs_slices(symbol, touches[symbol], inherits, columns):
            scratch[symbol] = additions.name(driver, f"{TEMPORARY_PREFIX}{symbol.name}")
        elif is_bulky or inherits:  # the other scalars are listed last of all, as later steps add some
            clauses["firstprivate" if inherits else "private"].append(symbol.spelling)
    yield from add_clauses(launch(loop)[0], clauses, by_operator(verdict.reductions, loop))
    own = (symbol for symbol in scratch if symbol not in verdict.firstprivate and not is_small(symbol, code))
    widths = {symbol: width for symbol in own if (width := _width_if_private(symbol, loop, columns))}
    yield from _sliced(scratch, widths, loop, columns, additions)
    copies: list[str] = []
    for symbol in (symbol for symbol in scratch if symbol in verdict.firstprivate):
        own_slice = subscripted(scratch[symbol], [":"] * symbol.rank + [block_number(loop)])
        copies += builder.only_if(_is_there(symbol, loop, code), [builder.assignment(own_slice, symbol.spelling)])
    yield insert_after(loop.header, copies)
    yield from _tests_before_calls(scratch, loop, code)
    for statement, variable, too_wide in partition.tests:
        if variable in verdict.partitioned:
            message = f"loki-offload: a slice of {variable} reaches into the next block"
            yield _stop_before(columns.horizontal.loop_around(statement) or statement, too_wide, message)


def _needs_slices(symbol: Symbol, touches: list[Touch], inherits: bool, columns: Columns) -> bool:
    """What the threads of a gang share must not lie in its frame. What only column loops use, each has for itself."""
    if not is_small(symbol, columns.code) or any(touch.column_axis is not None for touch in touches):
        return True
    by_gang = [touch for touch in touches if not columns.horizontal.loop_around(touch.statement)]
    return any(inherits or touch.access.dummy for touch in by_gang)


def _width_if_private(symbol: Symbol, loop: Loop, columns: Columns) -> str | None:
    """The columns of any block, in portable words, if each of them fills an array for itself."""
    bounds = set()
    for user in {columns.horizontal.loop_around(access.statement) for access in columns.code.uses(loop, symbol.name)}:
        verdict = columns.of_loop(user, loop) if user else None
        if not (user and verdict and symbol in verdict.private) or symbol in verdict.firstprivate:
            return None
        lower, upper = span_of(user)
        bounds.add(
            (at_most(lower, user.header, loop, columns.code, -1), at_most(upper, user.header, loop, columns.code))
        )
    (first, last), *others = bounds
    return builder.triplet(first, last) if first and last and not others else None


def _sliced(
    scratch: dict[Symbol, str], widths: dict[Symbol, str], loop: Loop, columns: Columns, additions: Additions
) -> Iterator[Edit]:
    """Those in `widths` get a slice for each column too."""
    code, driver, shapes = columns.code, routine_of(loop), {}
    accesses = [each for statement in code.statements(loop) for each in code.accesses(statement)]
    # By place, as the object of a type-bound call is only the start of a reference.
    used = {
        (access.designator.reference.statement, access.designator.reference.begin)
        for access in accesses
        if access.designator and (access.mode & Mode.UPDATE or access.dummy)
    }

    def in_slice(reference: Reference) -> str | None:
        symbol = code.project.lookup(reference.name, reference.statement)
        if (
            not isinstance(symbol, Symbol)
            or symbol not in scratch
            or (reference.statement, reference.begin) not in used
        ):
            return None
        given = [rewritten(each, in_slice) for each in reference.parts[0].arguments or ()] or [":"] * symbol.rank
        if symbol in widths and (column_loop := columns.horizontal.loop_around(reference.statement)):
            given.append(column_loop.control[0].code)
        return with_first_part(reference, subscripted(scratch[symbol], [*given, block_number(loop)]), in_slice)

    for symbol, name in scratch.items():
        declared = additions.spelt(driver, portable_type(symbol, code.project))
        width = [additions.spelt(driver, widths[symbol])] if symbol in widths else []
        entity = subscripted(name, [":"] * (symbol.rank + len(width) + 1))
        additions.declare(driver, builder.declaration([declared, "allocatable"], entity))
        shapes[name] = [_dimension(symbol, number, loop, code) for number in range(symbol.rank)] + width
    yield from rewrite_all([each.statement for each in accesses] if scratch else (), in_slice)
    tests = {name: test for symbol, name in scratch.items() for test in _is_there(symbol, loop, code)}
    yield from allocate_around(loop, shapes, code, tests=tests)


def _tests_before_calls(scratch: dict[Symbol, str], loop: Loop, code: DeviceCode) -> Iterator[Edit]:
    """An unallocated argument counts as absent, which its slice would not."""
    for symbol in (symbol for symbol in scratch if "allocatable" in symbol.attributes):
        is_missing = builder.expression(".not. {}", *_is_there(symbol, loop, code))
        message = f"loki-offload: {symbol.spelling} must be allocated, as each block passes on a copy of it"
        passed = (use for use in code.uses(loop, symbol.name) if use.dummy and "optional" in use.dummy.attributes)
        calls = (use.statement for use in passed if use.designator and use.designator.reference.is_name)
        yield from (_stop_before(call, is_missing, message) for call in dict.fromkeys(calls))


def _stop_before(place: Element, condition: str, message: str) -> Edit:
    place = start_of(place)
    return insert_before(place, [builder.guarded(condition, builder.error_stop(message))])


def _dimension(symbol: Symbol, number: int, loop: Loop, code: DeviceCode) -> str:
    lower, upper = declared_bounds(symbol, number)
    if code.varies(f"{lower} {upper}", routine_of(loop)):
        lower, upper = inquired_bounds(symbol, number, loop)
    return upper if lower == "1" else builder.triplet(lower, upper)


def _is_there(symbol: Symbol, loop: Loop, code: DeviceCode) -> list[str]:
    """The test that an allocatable needs, as that of a scheme which is switched off may not be allocated."""
    is_allocatable = "allocatable" in symbol.attributes
    return [intrinsic_call(loop, code.project.scopes, "allocated", symbol.spelling)] if is_allocatable else []

"""Shows that the iterations of each block loop are independent, and gives each gang what it needs of its own."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from loki_offload.analysis import Mode, Symbol, Variable, holds_pointers
from loki_offload.fortran import Edit, Expression, If, Loop, Reference, Select, Statement, insert_after
from loki_offload.transformations.facts import TEMPORARY_PREFIX

from ..editing.additions import Additions
from ..editing.buffers import allocate_around, block_number
from ..editing.clauses import add_clauses
from ..editing.references import rewrite_all, rewritten, subscripted, with_first_part
from ..model.columns import Columns
from ..model.device_code import DeviceCode, launch, routine_of
from ..model.flow import Flow
from ..model.formulas import Linear, linear, names_in, without_inquiries
from ..model.horizontal import span_of
from ..model.sections import is_small
from ..model.shapes import axes, declared_bounds, evaluated
from ..model.touches import COLUMN, Touch, common_operator
from ..model.translation import expanded, portable_type
from .base import ColumnStep

_WAY_OUT = "give each block its own part of it, or make it a scalar reduction such as `x = x + ...`"


@dataclass(frozen=True)
class _Refused:
    """A note that columns depend on each other, after which more would be said about blocks than helps."""


class SpreadBlocks(ColumnStep):
    """Refuse dependences between columns and between blocks, and name the reductions over blocks.

    A work array of the driver that every block fills for itself gets one slice for each block.
    """

    def edit(self, code: DeviceCode) -> Iterator[Edit]:
        columns, additions = Columns(code), Additions(code.context)
        problems = [each for body in reversed(code.bodies) for each in columns.dependences(body)]
        for problem in problems:
            code.context.report(problem)
        if any(each.severity == "error" for each in problems):
            code.note("", _Refused())
        for loop in (each for each in code.block_loops if not code.noted(_Refused, "")):
            yield from _spread(loop, columns, additions)
        yield from additions.edits()


def _spread(loop: Loop, columns: Columns, additions: Additions) -> Iterator[Edit]:
    code, driver = columns.code, routine_of(loop)
    reductions: dict[str, list[str]] = {}
    scalars: dict[Symbol, Touch] = {}
    scratch: dict[Symbol, str] = {}
    inheriting: list[Symbol] = []
    groups = columns.touches.by_variable(loop.body)
    for variable, group in groups.items():
        symbol, write = variable.root, next(each for each in group if each.writes)
        if not symbol.rank and not symbol.is_derived and (operator := common_operator(group)):
            reductions.setdefault(operator, []).append(symbol.spelling)
        elif not symbol.rank and not symbol.is_derived and not symbol.is_global:
            scalars[symbol] = write
        elif _keeps_to_its_block(group, loop, columns):
            continue
        elif not _is_scratch(variable, group, loop, code):
            message = f"`{variable}` is written here, and other blocks may use the same elements"
            code.context.report(
                write.place.error("block-dependence", message, _WAY_OUT, f"the block loop is at {loop.location}")
            )
        elif _is_record(symbol) and _inherits(symbol, groups, loop, code):
            inheriting.append(symbol)
            if symbol not in scratch:
                scratch[symbol] = additions.name(driver, f"{TEMPORARY_PREFIX}{symbol.name}")
        elif is_small(symbol, code) and all(each.column_axis is None and not each.access.dummy for each in group):
            scalars[symbol] = write
        elif symbol not in scratch:
            scratch[symbol] = additions.name(driver, f"{TEMPORARY_PREFIX}{symbol.name}")
    carried = [each for each in scalars if not each.rank]
    for read in Flow(driver, code, dict.fromkeys(loop.body[:1], carried), {}).reads:
        if loop.holds(read.access.statement) and not read.switches:
            message = f"`{read.access.variable}` may hold the value of another block here"
            way_out = "set it in each iteration before it is used, from the loop's variable"
            code.context.report(read.access.statement.error("block-dependence", message, way_out))
    # Scalars are listed last of all, as later steps add some.
    clauses = {"private": [each.spelling for each in scalars if each.rank or each.is_derived]}
    yield from add_clauses(launch(loop)[0], clauses, reductions)
    yield from _sliced(scratch, loop, code, additions)
    if inheriting:
        copies = [f"{scratch[each]}({block_number(loop)}) = {each.spelling}" for each in dict.fromkeys(inheriting)]
        yield insert_after(loop.header, copies)


def _keeps_to_its_block(group: list[Touch], loop: Loop, columns: Columns) -> bool:
    """Whether in some dimension all the touches have one subscript, which differs from block to block."""
    for axis in range(min(len(each.subscripts) for each in group)):
        forms = {_block_part(each, axis, loop, columns) for each in group}
        if len(forms) == 1 and forms != {None}:
            return True
    return False


def _block_part(touch: Touch, axis: int, loop: Loop, columns: Columns) -> Linear | None:
    """The subscript, or the start of the stretch of them, that an iteration has to itself."""
    code, form, designator = columns.code, touch.subscripts[axis], touch.access.designator
    given = axes(designator)[axis : axis + 1] if designator else []
    is_stretch = form is None or bool(form.factor(COLUMN))
    if form is None and given and given[0].is_range and given[0].extent.terms:
        form = linear(given[0].bounds.lower.lower())
    if form is None:
        return None
    around = columns.horizontal.loop_around(touch.access.statement)
    first = span_of(around).lower.lower() if around else "1"
    form = form.at(COLUMN, linear(first if code.varies(first, loop) else "1"))
    moving = [(atom, factor) for atom, factor in form.terms if code.varies(atom, loop)]
    if len(moving) != 1:
        return None
    indices = code.settings.dimension("block_dim", code.context).indices
    value = linear(expanded(moving[0][0], loop, code).lower())
    varying = [atom for atom, _ in value.terms if code.varies(atom, loop)]
    if len(varying) != 1:
        return None
    atom, step = without_inquiries(varying[0]), loop.step.key if loop.step else "1"
    counter = rf"(?:{loop.variable}|\(+{loop.variable}(?:[-+][\w%]+)*\)+)"
    # A stretch of an array that is not blocked starts a whole block width after the one before.
    wide = (atom == loop.variable and step != "1") or re.fullmatch(rf"{counter}\*[\w%]+|[\w%]+\*{counter}", atom)
    if is_stretch:
        return form if wide or abs(value.factor(atom) * moving[0][1]) > 1 else None
    counts = re.fullmatch(rf"{counter}(/{re.escape(step)})?", atom)
    # The configuration vouches for its block index, as long as that follows from the loop's variable.
    return form if wide or counts or (moving[0][0] in indices and loop.variable in names_in(atom)) else None


def _is_scratch(variable: Variable, group: list[Touch], loop: Loop, code: DeviceCode) -> bool:
    """Whether a local of the driver is used in block loops alone, and each block starts by writing it."""
    symbol, driver = variable.root, routine_of(loop)
    if not symbol.is_local_to(driver) or code.is_saved(symbol) or "pointer" in symbol.attributes:
        return False
    users = (
        code.statements(driver)
        if driver.routines or "target" in symbol.attributes
        else code.naming(driver, [symbol.name])
    )
    for statement in (each for each in users if not loop.holds(each)):
        # Another block loop must pass this same test, which it does only if it writes the array too.
        on_device = any(each.holds(statement) and symbol.name in code.written(each) for each in code.block_loops)
        uses = (each for each in code.accesses(statement) if each.variable.root is symbol)
        if _is_record(symbol):
            # The host may set it up, as long as it does not read what the blocks write.
            uses = (each for each in uses if each.mode & Mode.READ and each.variable.overlaps(variable))
            uses = (each for each in uses if _may_follow(statement, loop))
        if any(each.mode & Mode.UPDATE and not each.mode & Mode.REPOINT for each in uses) and not on_device:
            return False
    first = group[0].place
    statement = first.statement if isinstance(first, Expression) else group[0].access.statement
    if not group[0].writes or any(not each.writes and statement.holds(each.place) for each in group):
        return False
    for position, read in enumerate(group):
        if not read.writes and not any(_may_supply(each, read, loop, code) for each in group[:position]):
            return False
    choices = [
        each
        for place in (statement, group[0].access.statement)
        for each in place.ancestors()
        if isinstance(each, If | Select)
    ]
    steady = ((loop.holds(each) and not code.varies(each.header.mask, loop)) or each.holds(loop) for each in choices)
    return all(sure or each.exhaustive for sure, each in zip(steady, choices, strict=True))


def _may_supply(write: Touch, read: Touch, loop: Loop, code: DeviceCode) -> bool:
    """False if a touch leaves out what a later one reads, or if it depends on the block whether it does."""
    for written, wanted in zip(write.subscripts, read.subscripts, strict=False):
        if written is None or wanted is None or COLUMN in written.names | wanted.names:
            continue
        apart = evaluated(str(written.minus(wanted)), loop, code.project)
        if loop.variable in names_in(expanded(str(apart), loop, code)) or (apart.constant and not apart.terms):
            return False
    return write.writes and write.variable.overlaps(read.variable)


def _is_record(symbol: Symbol) -> bool:
    """Whether a variable is one object that an assignment copies in full."""
    return symbol.is_derived and not symbol.rank and not holds_pointers(symbol, ("pointer", "allocatable"))


def _inherits(symbol: Symbol, written: Collection[Variable], loop: Loop, code: DeviceCode) -> bool:
    """Whether blocks may read members that were set before the loop, as of an object that holds their bounds."""
    read = {each.variable for each in code.uses(loop, symbol.name) if each.mode & Mode.READ}
    return not read.issubset(written)


def _may_follow(statement: Statement, loop: Loop) -> bool:
    repeats = any(isinstance(each, Loop) and each.holds(statement) for each in loop.ancestors())
    return statement.start > loop.start or repeats or any(each.label for each in routine_of(loop).statements)


def _sliced(scratch: dict[Symbol, str], loop: Loop, code: DeviceCode, additions: Additions) -> Iterator[Edit]:
    driver, shapes = routine_of(loop), {}
    accesses = [each for statement in code.statements(loop) for each in code.accesses(statement)]
    used = {
        each.designator.reference for each in accesses if each.designator and (each.mode & Mode.UPDATE or each.dummy)
    }

    def in_slice(reference: Reference) -> str | None:
        symbol = code.project.lookup(reference.name, reference.statement)
        if not isinstance(symbol, Symbol) or symbol not in scratch or reference not in used:
            return None
        given = [rewritten(each, in_slice) for each in reference.parts[0].arguments or ()] or [":"] * symbol.rank
        return with_first_part(reference, subscripted(scratch[symbol], [*given, block_number(loop)]), in_slice)

    for symbol, name in scratch.items():
        declared = additions.spelt(driver, portable_type(symbol, code.project))
        additions.declare(driver, f"{declared}, allocatable :: {name}({':,' * symbol.rank}:)")
        bounds = (declared_bounds(symbol, number) for number in range(symbol.rank))
        shapes[name] = [upper if lower == "1" else f"{lower}:{upper}" for lower, upper in bounds]
    yield from rewrite_all([each.statement for each in accesses] if scratch else (), in_slice)
    yield from allocate_around(loop, shapes, code)

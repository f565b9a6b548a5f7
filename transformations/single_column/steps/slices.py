"""Replaces a work array of the driver by one with a slice for each block."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from loki_offload.analysis import Mode, Symbol, intrinsic_call, spelt
from loki_offload.fortran import Edit, Loop, Reference, builder
from loki_offload.fortran.builder import subscripted
from loki_offload.symbolic import applied, formula
from loki_offload.transformations.offload import KeptBy

from ..editing.additions import Additions
from ..editing.buffers import allocate_around, block_number, for_each_block
from ..editing.references import rewrite_all, rewritten, with_first_part
from ..editing.widths import WidthTests
from ..levels.keepers import keeper
from ..model.columns import Columns
from ..model.device_code import DeviceCode, routine_of
from ..model.horizontal import span_of
from ..model.shapes import Bounds, declared_bounds, inquired_bounds
from ..model.translation import portable_type


class Slices:
    """`names` has the new array for each. Those that are `large` get a slice for each column that fills its own."""

    def __init__(
        self, names: dict[Symbol, str], large: Iterable[Symbol], loop: Loop, columns: Columns, additions: Additions
    ) -> None:
        self._names, self._loop, self._columns, self._additions = names, loop, columns, additions
        self._code = code = columns.code
        self._accesses = [access for statement in code.statements(loop) for access in code.accesses(statement)]
        # By place, as the object of a type-bound call is only the start of a reference.
        self._used = {
            (access.designator.reference.statement, access.designator.reference.begin)
            for access in self._accesses
            if access.designator and (access.mode & Mode.UPDATE or access.dummy)
        }
        self._tests, self._widths = WidthTests(loop, code, additions), dict[Symbol, str]()
        self._widths |= {symbol: width for symbol in large if (width := self._width_if_private(symbol))}

    def edits(self) -> Iterator[Edit]:
        code, loop, additions, driver = self._code, self._loop, self._additions, routine_of(self._loop)
        buffers = []
        for symbol, name in self._names.items():
            declared = additions.spelt(driver, portable_type(symbol, code.project))
            width = [additions.spelt(driver, self._widths[symbol])] if symbol in self._widths else []
            shape = [self._dimension(symbol, number) for number in range(symbol.rank)] + width
            exists = allocation_test(symbol, loop, code)
            buffers.append(for_each_block(loop, code, name, symbol.spelling, declared, shape, *exists))
            if statement := keeper(symbol.name, loop, code):
                code.context.facts.add(buffers[-1].declared, KeptBy(statement.location))
        yield from self._tests.edits()
        yield from rewrite_all([access.statement for access in self._accesses], self._in_slice)
        yield from allocate_around(loop, buffers, code, additions)

    def _width_if_private(self, symbol: Symbol) -> str | None:
        """Room for the columns of any block, in portable words, if each of them fills an array for itself."""
        code, columns, loop, users = self._code, self._columns, self._loop, []
        for user in dict.fromkeys(
            columns.horizontal.loop_around(use.statement) for use in code.uses(loop, symbol.name)
        ):
            verdict = columns.of_loop(user, loop) if user else None
            if not (user and verdict and symbol in verdict.private) or symbol in verdict.firstprivate:
                return None
            if code.varies(" ".join(span_of(user)), user):
                return None
            users.append(user)
        rooms = [self._tests.room_for(str(span_of(u).extent), u.header, str(self._span(u).extent)) for u in users]
        widest = applied("max", *map(formula, filter(None, rooms))) if all(rooms) else None
        return widest and spelt(widest, loop, code.project.scopes)

    def _span(self, column_loop: Loop) -> Bounds:
        ends = {end.code: rewritten(end, self._in_slice) for end in (column_loop.lower, column_loop.upper)}
        return Bounds(*(ends[end] for end in span_of(column_loop)))

    def _in_slice(self, reference: Reference) -> str | None:
        statement = reference.statement
        symbol = self._code.project.lookup(reference.name, statement)
        if not (isinstance(symbol, Symbol) and symbol in self._names and (statement, reference.begin) in self._used):
            return None
        given = [rewritten(index, self._in_slice) for index in reference.parts[0].arguments or ()] or [
            ":"
        ] * symbol.rank
        if symbol in self._widths and (column_loop := self._columns.horizontal.loop_around(statement)):
            given.append(str(Bounds(self._span(column_loop).lower, column_loop.control[0].code).extent))
        own_slice = subscripted(self._names[symbol], [*given, block_number(self._loop)])
        return with_first_part(reference, own_slice, self._in_slice)

    def _dimension(self, symbol: Symbol, number: int) -> str:
        lower, upper = declared_bounds(symbol, number)
        if self._code.varies(f"{lower} {upper}", routine_of(self._loop)):
            lower, upper = inquired_bounds(symbol, number, self._loop)
        return upper if lower == "1" else builder.triplet(lower, upper)


def allocation_test(symbol: Symbol, loop: Loop, code: DeviceCode) -> list[str]:
    """The test that an allocatable needs, as that of a scheme which is switched off may not be allocated."""
    is_allocatable = "allocatable" in symbol.attributes
    return [intrinsic_call(loop, code.project.scopes, "allocated", symbol.spelling)] if is_allocatable else []

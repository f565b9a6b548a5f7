"""Room for the columns of a block, in storage that is allocated before the blocks start."""

from __future__ import annotations

from collections.abc import Iterator

from loki_offload.analysis import intrinsic_call
from loki_offload.fortran import Edit, Element, Expression, Loop, Range, Statement, builder, insert_before, parse_text
from loki_offload.symbolic import Expr, formula
from loki_offload.transformations.syntax import directives_before, with_operands

from ..messages.marks import expect_messages
from ..model.actuals import in_caller
from ..model.device_code import Body, DeviceCode, Site, is_vector_loop, routine_of, start_of
from ..model.shapes import axes, declared_bounds, ranges
from ..sizing.upper_bounds import at_most
from .additions import Additions

_TOO_WIDE = "loki-offload: a block has more than {room} columns"
_NO_ROOM = "loki-offload: the work arrays have no room for {count} > {room}"


class WidthTests:
    """A number of columns that comes from a call or a table gets the horizontal size, and a test that this will do."""

    def __init__(self, body: Body, code: DeviceCode, additions: Additions) -> None:
        self._body, self._code, self._additions = body, code, additions
        self._tests: dict[tuple[Element, str, str, str], None] = {}

    def room_for(self, count: str, statement: Statement, after_edits: str = "") -> str | None:
        """An upper bound of a number of columns at a statement, fixed before the body starts and in portable words.

        `after_edits` is the number in the words that will hold once the step has made its edits, if those differ.
        """
        body, code = self._body, self._code
        if bound := at_most(count, statement, body, code):
            return bound
        if room := self._horizontal_size(statement):
            self._tests[self._place_for(count, statement), after_edits or count, room, _TOO_WIDE] = None
        return room

    def room_by_arguments(self, extent: str, site: Site) -> str | None:
        """The same for any extent, by what a call suggests about its arguments. Each guess that is used is tested."""
        body, code, statement = self._body, self._code, site.statement
        guesses, used = dict(reversed(list(self._guesses(site)))), list[tuple[str, str]]()

        def limited(part: Expression) -> str:
            limit, sign = guesses.get(formula(part.key), ("", 0))
            is_open = limit and not at_most(part.code, statement, body, code, sign)
            if not (room := is_open and at_most(limit, statement, body, code, sign)):
                return with_operands(part, limited)
            used.append((part.code, room) if sign > 0 else (room, part.code))
            return intrinsic_call(statement, code.project.scopes, "min" if sign > 0 else "max", part.code, room)

        bound = at_most(limited(parse_text(extent)), statement, body, code)
        for low, high in used if bound else ():
            self._tests[self._place_for(f"{low} {high}", statement), low, high, _NO_ROOM] = None
        return bound

    def edits(self) -> Iterator[Edit]:
        for place, *ends, message in self._tests:
            count, room = (self._additions.spelt(routine_of(self._body), end) for end in ends)
            expect_messages(self._code.context)
            stop = builder.error_stop(message.format(count=count, room=room))
            yield insert_before(place, [builder.guarded(builder.joined(" > ", [count, room]), stop)])

    def _guesses(self, site: Site) -> Iterator[tuple[Expr, tuple[str, int]]]:
        """Values in the caller, each with an upper (1) or lower (-1) limit. The best reasons come first."""
        project, arguments = self._code.project, site.target.arguments
        for name, given in arguments.items():
            actual, dummy = project.resolve(given), project.scope(site.callee).symbols[name]
            taken = ranges(actual) if actual else []
            for number, axis in enumerate(taken):
                if isinstance(section := axis.subscript, Range) and not section.step:
                    ends = (section.lower, axis.declared.lower, -1), (section.upper, axis.declared.upper, 1)
                    yield from ((formula(end.key), (limit, sign)) for end, limit, sign in ends if end)
                if len(taken) == dummy.rank and (extent := arguments.get(dummy.shape[number].key)):
                    yield formula(extent.key), (str(axis.extent), 1)
        names = self._code.settings.dimension("horizontal", self._code.context)
        room = self._horizontal_size(site.statement)
        for listed, guess in (((*names.sizes, *names.uppers), (room or "", 1)), (names.lowers, ("1", -1))):
            yield from ((formula(arguments[name].key), guess) for name in listed if name in arguments)
            yield from ((formula(name), guess) for name in listed)

    def _horizontal_size(self, statement: Statement) -> str | None:
        sizes = (at_most(size, statement, self._body, self._code) for size in self._horizontal_sizes(statement) if size)
        return next(filter(None, sizes), None)

    def _horizontal_sizes(self, statement: Statement) -> Iterator[str | None]:
        """Those of the callee, then of the arrays that the statement or its construct names, then the caller's."""
        code = self._code
        names = code.settings.dimension("horizontal", code.context).sizes
        for site in (site for site in code.sites[self._body] if site.statement is statement):
            yield from (in_caller(name, site, code.project) for name in names if name in site.callee.dummies)
        for access in code.project.accesses(start_of(statement)):
            for axis in axes(access.designator)[:1] if access.designator else ():
                arrays = (array for array in (axis.symbol, axis.is_range and access.dummy) if array and array.rank)
                if any(declared_bounds(array, 0).upper.lower().rpartition("%")[2] in names for array in arrays):
                    yield str(axis.declared.extent)
        yield from (name for name in names if name in routine_of(self._body).dummies)

    def _place_for(self, count: str, statement: Statement) -> Element:
        """One thread makes the test, if it can."""
        loop = statement.parent
        if isinstance(loop, Loop) and is_vector_loop(loop) and not self._code.varies(count, loop):
            return next(directives_before(loop))
        return start_of(statement)

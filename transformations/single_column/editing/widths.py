"""Room for the columns of a block, in storage that is allocated before the blocks start."""

from __future__ import annotations

from collections.abc import Iterator

from loki_offload.fortran import Edit, Element, Loop, Statement, builder, insert_before
from loki_offload.transformations.syntax import directives_before

from ..model.device_code import Body, DeviceCode, is_vector_loop, routine_of, start_of
from ..model.shapes import axes, declared_bounds
from ..model.translation import at_most, in_caller, on_entry
from .additions import Additions


class WidthTests:
    """A number of columns that comes from a call or a table gets the horizontal size, and a test that this will do."""

    def __init__(self, body: Body, code: DeviceCode, additions: Additions) -> None:
        self._body, self._code, self._additions = body, code, additions
        self._tests: dict[tuple[Element, str, str], None] = {}

    def room_for(self, count: str, statement: Statement, after_edits: str = "") -> str | None:
        """An upper bound of a number of columns at a statement, fixed before the body starts and in portable words.

        `after_edits` is the number in the words that will hold once the step has made its edits, if those differ.
        """
        body, code = self._body, self._code
        if bound := at_most(count, statement, body, code):
            return bound
        sizes = (on_entry(size, body, code) for size in self._horizontal_sizes(statement) if size)
        if room := next(filter(None, sizes), None):
            self._tests[self._place_for(count, statement), after_edits or count, room] = None
        return room

    def edits(self) -> Iterator[Edit]:
        for place, *ends in self._tests:
            count, room = (self._additions.spelt(routine_of(self._body), end) for end in ends)
            stop = builder.error_stop(f"loki-offload: a block has more than {room} columns")
            yield insert_before(place, [builder.guarded(builder.joined(" > ", [count, room]), stop)])

    def _horizontal_sizes(self, statement: Statement) -> Iterator[str | None]:
        """Those of the callee, then those of the arrays that the statement or its construct names."""
        code = self._code
        names = code.settings.dimension("horizontal", code.context).sizes
        for site in (site for site in code.sites[self._body] if site.statement is statement):
            yield from (in_caller(name, site, code.project) for name in names if name in site.callee.dummies)
        for access in code.project.accesses(start_of(statement)):
            for axis in axes(access.designator)[:1] if access.designator else ():
                arrays = (array for array in (axis.symbol, axis.is_range and access.dummy) if array and array.rank)
                if any(declared_bounds(array, 0).upper.lower().rpartition("%")[2] in names for array in arrays):
                    yield str(axis.declared.extent)

    def _place_for(self, count: str, statement: Statement) -> Element:
        """One thread makes the test, if it can."""
        loop = statement.parent
        if isinstance(loop, Loop) and is_vector_loop(loop) and not self._code.varies(count, loop):
            return next(directives_before(loop))
        return start_of(statement)

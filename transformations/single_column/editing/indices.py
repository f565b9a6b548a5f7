"""The variable that holds the column in each routine."""

from __future__ import annotations

from functools import cache, cached_property

from loki_offload.analysis import Symbol
from loki_offload.fortran import Loop
from loki_offload.transformations.notes import plain_data
from loki_offload.transformations.syntax import squeezed

from ..model.device_code import Body, DeviceCode, routine_of, statements_in
from ..model.horizontal import Horizontal
from ..model.skimming import assigned_name
from ..model.translation import portable_type
from .additions import Additions


@plain_data
class _IndexType:
    text: str


def note_index_types(code: DeviceCode) -> None:
    """The survey that `ColumnIndices` needs."""
    loops = (loop for loops in Horizontal.of(code).loops.values() for loop in loops)
    variables = (code.project.lookup(assigned_name(loop.header) or "", loop) for loop in loops)
    for symbol in dict.fromkeys(each if isinstance(each, Symbol) else None for each in variables):
        code.note("", _IndexType(_type(symbol, code)))


class ColumnIndices:
    """All have one type, as they are passed from routine to routine. A routine's own is used where it can be."""

    def __init__(self, code: DeviceCode, additions: Additions) -> None:
        self._code, self._horizontal, self._additions = code, Horizontal.of(code), additions
        self.of = cache(self._chosen)

    @cached_property
    def _integer(self) -> str:
        types = self._code.noted(_IndexType, "")
        return (types[0].text if len(types) == 1 else "") or "integer"

    def _chosen(self, body: Body) -> str:
        routine, loops = routine_of(body), self._horizontal.loops[body]
        headers = {loop.header for loop in loops}
        for name in dict.fromkeys(
            [*(assigned_name(loop.header) or "" for loop in loops), *self._horizontal.names.indices]
        ):
            symbol = self._code.project.lookup(name, body.last)
            if not isinstance(symbol, Symbol) or symbol.owner is not routine or not symbol.is_local_to(routine):
                continue
            writers = set(self._code.writers(body, name))
            if (
                _type(symbol, self._code) == self._integer
                and not symbol.rank
                and writers <= headers
                and self._only_counts(name, body)
            ):
                return symbol.spelling
        return self._additions.variable(routine, self._horizontal.names.indices[0], self._integer)

    def _only_counts(self, name: str, body: Body) -> bool:
        """Whether a variable is used within its own loops alone, so that another loop may take it too."""
        routine = routine_of(body)
        loops = [loop for loop in routine.find(Loop) if assigned_name(loop.header) == name]
        within, code = set(statements_in(list(loops))), self._code
        calls = (site.statement for site in code.sites[body] if routine.routines and site.statement not in within)
        is_read_by_callee = any(use.variable.root.name == name for call in calls for use in code.accesses(call))
        return not is_read_by_callee and within.issuperset(code.naming(routine, [name]))


def _type(symbol: Symbol | None, code: DeviceCode) -> str:
    if symbol is None or symbol.type is None or "parameter" in symbol.attributes:
        return ""
    return squeezed(portable_type(symbol, code.project))

"""The share of one file in the solution, in terms of its own symbols and expressions."""

from __future__ import annotations

from collections.abc import Iterator

from loki_offload.analysis import Symbol
from loki_offload.diagnostics import Diagnostic
from loki_offload.fortran import Expression, Operation, Reference, Routine
from loki_offload.transformations.legalize_indices.magnitudes import LIMIT, Magnitudes, Role, Value
from loki_offload.transformations.legalize_indices.reading import Reading
from loki_offload.transformations.legalize_indices.widening import Share


class SolvedFile:
    """A value is None for what is not known to be an integer."""

    def __init__(self, reading: Reading, share: Share) -> None:
        self.uses, self.meanings, self._formulas = reading.uses, reading.meanings, reading.formulas
        self._magnitudes, keys = Magnitudes(share.values.__getitem__), reading.symbols.items()
        self._roles = {symbol: share.roles[key] for symbol, key in keys if key in share.roles}
        self.widened = {symbol for symbol, key in keys if key in share.widened}
        self.fixed = {symbol: share.fixed[key] for symbol, key in keys if key in share.fixed}

    def role(self, symbol: Symbol | None) -> Role:
        return self._roles.get(symbol, Role.OTHER) if symbol else Role.OTHER

    def value(self, expression: Expression, role: Role) -> Value | None:
        formula = self._formulas.of(expression)
        return self._magnitudes.value(formula, role) if formula else None

    def partial_values(self, operation: Operation, role: Role) -> list[Value | None]:
        """The first operand, and the result after each further one."""
        values = self._magnitudes.partial_values(self._formulas.chain(operation), role)
        return [*values, *[None] * (len(operation.operands) - len(values))]

    def subscripts(self, reference: Reference) -> Iterator[tuple[Expression, Role]]:
        return ((each, self._magnitudes.role_at(place)) for each, place in self._formulas.subscripts(reference))

    def overflows(self, routine: Routine) -> dict[str, Diagnostic]:
        """By key, the first large value that a routine assigns to each variable that keeps its kind."""
        found: dict[str, Diagnostic] = {}
        for symbol, given in self.uses[routine].values:
            if symbol in self.fixed and (value := self.value(given, self.role(symbol))) and value.bound > LIMIT:
                message = f"`{symbol.spelling}` can exceed 32 bits, but keeps its kind because {self.fixed[symbol]}"
                way_out = "declare it with 64 bits yourself, or show with `bounds` that it is small"
                found.setdefault(self.meanings.key(symbol), given.warning("index-overflow", message, way_out))
        return found

"""The values of named integer constants."""

from __future__ import annotations

from loki_offload.analysis.names.symbols import Symbol
from loki_offload.fortran.expressions import Reference
from loki_offload.fortran.nodes import Expression
from loki_offload.symbolic import Expr, number
from loki_offload.symbolic.reading import Reader

_LONGEST_CHAIN = 60  # of constants that are defined by each other


def constant_value(symbol: Symbol, depth: int = 0) -> int | None:
    """The value of a scalar integer PARAMETER, if integer arithmetic gives it and every build has the same."""
    is_integer = symbol.type.keyword == "integer" if symbol.type else symbol.name[0] in "ijklmn"
    if "parameter" not in symbol.attributes or symbol.rank or not is_integer or depth > _LONGEST_CHAIN:
        return None
    known = symbol.scope.constants
    if symbol.name not in known:
        known[symbol.name] = None  # for a definition that goes round in a circle
        given = [entity.initial for entity in symbol.entities if entity.initial]
        if len(given) == 1 and not given[0].statement.line.spliced:
            value = _ConstantReader(symbol, depth).exact(given[0])
            known[symbol.name] = value.value if value else None
    return known[symbol.name]


class _ConstantReader(Reader):
    def __init__(self, defined: Symbol, depth: int) -> None:
        self._scope, self._depth = defined.scope, depth

    def leaf(self, expression: Expression) -> Expr | None:
        is_name = isinstance(expression, Reference) and expression.is_name
        symbol = self._scope.lookup(expression.key) if is_name else None
        value = constant_value(symbol, self._depth + 1) if isinstance(symbol, Symbol) else None
        return None if value is None else number(value)

    def is_intrinsic(self, call: Reference) -> bool:
        return self._scope.lookup(call.name) is None

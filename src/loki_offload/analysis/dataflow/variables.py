"""What declarations say about a variable."""

from __future__ import annotations

from collections.abc import Iterator

from loki_offload.analysis.dataflow.atoms import of_variable
from loki_offload.analysis.names.derived_types import component, type_of
from loki_offload.analysis.names.symbols import Symbol, Variable
from loki_offload.symbolic.expr import Expr


def symbol_of(variable: Variable, through_arrays: bool = False) -> Symbol | None:
    """The last component of a variable, unless an array comes before it or a type is not available."""
    symbol: Symbol | None = variable.root
    for name in variable.members:
        definition = type_of(symbol) if symbol and (through_arrays or not symbol.rank) else None
        symbol = component(definition, name, variable.root.scope.scopes) if definition else None
    return symbol


def symbols_along(variable: Variable) -> Iterator[Symbol | None]:
    """Its root, then each of its components in turn."""
    return (symbol_of(Variable(variable.root, variable.members[:n])) for n in range(len(variable.members) + 1))


def type_keyword(symbol: Symbol | None) -> str:
    """The type, if every preprocessor branch declares the same."""
    types = (entity.declaration.type for entity in symbol.entities) if symbol else ()
    keywords = {each.keyword.replace("doubleprecision", "real") for each in types if each}
    return keywords.pop() if len(keywords) == 1 else ""


def on_entry(variable: Variable) -> Expr:
    return of_variable("flag" if type_keyword(symbol_of(variable)) == "logical" else "value", variable)


def is_fixed(variable: Variable) -> bool:
    constant = variable.root.intent == "in" or "parameter" in variable.root.attributes
    return constant and all(symbol and "pointer" not in symbol.attributes for symbol in symbols_along(variable))

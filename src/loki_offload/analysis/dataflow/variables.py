"""What declarations say about a variable."""

from __future__ import annotations

from collections.abc import Iterator

from loki_offload.analysis.dataflow.atoms import of_variable
from loki_offload.analysis.names.derived_types import component, type_of
from loki_offload.analysis.names.symbols import Symbol, Variable
from loki_offload.symbolic.expr import Expr


def symbol_of(variable: Variable, through_arrays: bool = False) -> Symbol | None:
    """The last component of a variable, unless an array comes before it or a type is not available.

    A part of a complex scalar has the symbol of that scalar.
    """
    symbol: Symbol | None = variable.root
    for name in variable.members:
        if name in ("re", "im") and symbol and not symbol.rank and type_keyword(symbol) == "complex":
            continue
        definition = type_of(symbol) if symbol and (through_arrays or not symbol.rank) else None
        symbol = component(definition, name, variable.root.scope.scopes) if definition else None
    return symbol


def is_member_of_each(variable: Variable) -> bool:
    """Whether it is one scalar in each element of an array of objects, and so an array of the same shape."""
    if not (variable.members and variable.root.rank) or variable.root.is_indirect:
        return False
    if type_keyword(variable.root) == "complex":
        return True
    members = (Variable(variable.root, variable.members[: n + 1]) for n in range(len(variable.members)))
    symbols = (symbol_of(member, through_arrays=True) for member in members)
    return all(symbol and not (symbol.rank or symbol.is_indirect) for symbol in symbols)


def symbols_along(variable: Variable) -> Iterator[Symbol | None]:
    """Its root, then each of its components in turn."""
    return (symbol_of(Variable(variable.root, variable.members[:n])) for n in range(len(variable.members) + 1))


def type_keyword(symbol: Symbol | None) -> str:
    """The type, if every preprocessor branch declares the same."""
    if symbol and not symbol.type:
        return symbol.implicit_keyword
    types = (entity.declaration.type for entity in symbol.entities) if symbol else ()
    keywords = {each.keyword.replace("doubleprecision", "real") for each in types if each}
    return keywords.pop() if len(keywords) == 1 else ""


def on_entry(variable: Variable) -> Expr:
    return of_variable("flag" if type_keyword(symbol_of(variable)) == "logical" else "value", variable)


def is_fixed(variable: Variable) -> bool:
    constant = variable.root.intent == "in" or "parameter" in variable.root.attributes
    return constant and all(symbol and "pointer" not in symbol.attributes for symbol in symbols_along(variable))

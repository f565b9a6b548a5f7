"""The variables that a kernel has from modules and from its host."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from loki_offload.analysis import Symbol
from loki_offload.fortran import Construct, Declaration, Routine, Statement
from loki_offload.fortran.words import names_in

from .characters import character_length
from .device_code import DeviceCode
from .shapes import ranges
from .skimming import words


def outer_variables(kernel: Routine, code: DeviceCode) -> dict[str, Symbol]:
    """Those in a kernel's statements, statement functions and declarations, by its names for them."""
    return {name: symbol for name, symbol in outer_symbols(kernel, code).items() if is_outer(symbol, kernel)}


def outer_symbols(kernel: Routine, code: DeviceCode) -> dict[str, Symbol]:
    """The same with the constants and the rest of what it does not declare itself."""

    def find() -> dict[str, Symbol]:
        found: dict[str, Symbol] = {}
        scopes, own = code.project.scopes, {*code.project.scope(kernel).symbols, *_construct_names(kernel)}
        seen = defaultdict[object, set[str]](lambda: set(own))
        for statement in code.project.summaries.statements(kernel):
            names, known = _values_in(statement, code), seen[scopes.names_at(statement)]
            for name in () if names <= known else sorted(names - known):
                known.add(name)
                symbol = scopes.lookup(name, statement)
                if isinstance(symbol, Symbol) and not kernel.holds(symbol.owner):
                    found.setdefault(name, symbol)
        for array in sequences_of_host(kernel, code):
            found = _in_bounds_of(array, kernel, code) | found  # first, as they are declared in this order
        return found

    return code.context.shared((outer_symbols, kernel), find)


def _construct_names(kernel: Routine) -> Iterator[str]:
    return (construct.name for construct in kernel.find(Construct) if construct.name and not construct.is_unit)


def sequences_of_host(kernel: Routine, code: DeviceCode) -> list[Symbol]:
    """The arrays of its host that it hands on from an element on. For that they must keep an explicit shape."""
    found: list[Symbol] = []
    for site in code.sites[kernel] if isinstance(kernel.parent, Routine) else ():
        dummies = code.project.scope(site.callee).symbols
        given = (code.project.resolve(actual) for name, actual in site.target.arguments.items() if dummies[name].rank)
        elements = (each for each in given if each and each.symbol is each.root and not ranges(each))
        found += (element.root for element in elements if element.root.rank)
    return [array for array in dict.fromkeys(found) if array.owner is kernel.parent and not array.is_indirect]


def _in_bounds_of(array: Symbol, kernel: Routine, code: DeviceCode) -> dict[str, Symbol]:
    found: dict[str, Symbol] = {}
    for bound in array.shape:
        for name in sorted(names_in(bound.key)):
            symbol = array.scope.lookup(name)
            if code.project.scope(kernel).lookup(name) is not symbol:
                message = f"`{name}` gives the bounds of `{array.name}`, but `{kernel.name}` declares it again"
                raise bound.refusal("hidden-name", message, "rename one of the two")
            found |= {name: symbol} if isinstance(symbol, Symbol) else {}
    return found


def in_bounds_and_lengths(kernel: Routine, code: DeviceCode) -> Iterator[str]:
    yield from (name for array in sequences_of_host(kernel, code) for name in _in_bounds_of(array, kernel, code))
    for statement in code.project.summaries.statements(kernel):
        yield from _values_in(statement, code) if isinstance(statement, Declaration) else ()


def is_outer(symbol: Symbol, kernel: Routine) -> bool:
    is_data = symbol.attributes.isdisjoint(("parameter", "undeclared", "enumerator", "external"))
    is_function = symbol.name in symbol.scope.statement_functions
    return is_data and not is_function and symbol.common is None and not kernel.holds(symbol.owner)


def _values_in(statement: Statement, code: DeviceCode) -> frozenset[str]:
    """The names whose values a statement may take."""
    if not isinstance(statement, Declaration):
        return words(statement.mask) if statement.executable else frozenset()
    spans = (entity.shape_span for entity in statement.entities if entity.shape_span)
    names = words(" ".join(statement.mask[start:end] for start, end in spans))
    if statement.type and statement.type.keyword == "character":
        strings = (code.project.lookup(entity.name, statement) for entity in statement.entities)
        names = names.union(*(names_in(character_length(s)) for s in strings if isinstance(s, Symbol)))
    return names

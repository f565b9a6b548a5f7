"""What several passes ask about a variable, or about an access to it."""

from __future__ import annotations

from collections.abc import Sequence

from loki_offload.analysis import Access, Mode, Project, Symbol, Variable, components, holds_pointers, type_of
from loki_offload.fortran import Reference, Statement
from loki_offload.transformations.syntax import squeezed

_SPELLINGS = {"doubleprecision": "real", "doublecomplex": "complex"}


def place_of(access: Access) -> Reference | Statement:
    """Where a message about an access points: at the reference, or at the statement if that does not name it."""
    return access.designator.reference if access.designator else access.statement


def keyword_of(symbol: Symbol) -> str:
    """The first word of its type, in one spelling."""
    word = squeezed(symbol.type.keyword) if symbol.type else symbol.implicit_keyword
    return _SPELLINGS.get(word, word)


def symbols_along(start: Symbol | None, members: Sequence[str], project: Project) -> list[Symbol | None]:
    """A symbol and each of the components that lead on from it; None from where the type is not available."""
    path = [start]
    for name in members:
        definition = type_of(path[-1]) if path[-1] else None
        path.append(components(definition, project.scopes).get(name) if definition else None)
    return path


def symbols_on(variable: Variable, project: Project) -> list[Symbol | None]:
    return symbols_along(variable.root, variable.members, project)


def attributes_on(variable: Variable, project: Project) -> set[str]:
    """What is not known may be a pointer."""
    path = symbols_on(variable, project)
    unknown = any(each is None or "imported" in each.attributes for each in path)
    return {attribute for each in path if each for attribute in each.attributes} | ({"pointer"} if unknown else set())


def may_be_shared(access: Access, project: Project) -> bool:
    """Whether an access may be to an array that goes by other names too."""
    if not access.mode & (Mode.UPDATE | Mode.REPOINT):
        return False
    symbol = symbols_on(access.variable, project)[-1]
    if symbol is None or "pointer" in symbol.attributes or (symbol.is_derived and holds_pointers(symbol)):
        return True
    bulk = symbol.rank or symbol.is_derived or "imported" in symbol.attributes
    return bool(bulk) and not attributes_on(access.variable, project).isdisjoint(("pointer", "target"))

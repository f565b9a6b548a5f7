"""What several passes ask about a variable, or about an access to it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from loki_offload.analysis import (
    Access,
    Mode,
    Project,
    Symbol,
    Variable,
    holds_pointers,
    symbols_on_path,
)
from loki_offload.fortran import Node, Reference, Routine, Statement, compiled_when
from loki_offload.transformations.syntax import squeezed

_MACRO = re.compile(r"\b[A-Za-z_]\w*")
_TEST = re.compile(r"^[ \t]*#[ \t]*(?:el)?if(?:n?def)?\b(.*)", re.M)
_SETS_MACROS = re.compile(r"^[ \t]*#[ \t]*(define|undef|include(?!.*\.intfb\.h))", re.M)
_SPELLINGS = {"doubleprecision": "real", "doublecomplex": "complex"}


def place_of(access: Access) -> Reference | Statement:
    """Where a message about an access points: at the reference, or at the statement if that does not name it."""
    return access.designator.reference if access.designator else access.statement


def keyword_of(symbol: Symbol) -> str:
    """The first word of its type, in one spelling."""
    word = squeezed(symbol.type.keyword) if symbol.type else symbol.implicit_keyword
    return _SPELLINGS.get(word, word)


def symbols_along(start: Symbol | None, members: Sequence[str]) -> list[Symbol | None]:
    """As `symbols_on_path`, from a symbol that may not be known."""
    return symbols_on_path(Variable(start, tuple(members))) if start else [None] * (len(members) + 1)


def with_members(test: str, members: Iterable[Symbol | None], place: Node) -> str:
    """A preprocessor test for a place, narrowed to the builds whose types have some members.

    Files may be compiled with different macros, so a member's test counts only if the place's file tests them too.
    """
    tests = [test]
    for member in (member for member in members if member and any(e.conditions for e in member.entities)):
        own = compiled_when((entity.conditions for entity in member.entities), member.owner.conditions)
        asked = {"defined", *_MACRO.findall(" ".join(_TEST.findall(place.source.text)))}
        if asked.issuperset(_MACRO.findall(own)) and not _SETS_MACROS.search(member.owner.source.text):
            tests.append(own)
    parts = dict.fromkeys(filter(None, tests))
    return " && ".join(f"({part})" if len(parts) > 1 else part for part in parts)


def attributes_on(variable: Variable) -> set[str]:
    """What is not known may be a pointer."""
    path = symbols_on_path(variable)
    unknown = any(each is None or "imported" in each.attributes for each in path)
    return {attribute for each in path if each for attribute in each.attributes} | ({"pointer"} if unknown else set())


def private_member(variable: Variable, driver: Routine, project: Project) -> Symbol | None:
    """The first component on the way to a variable that a driver may not name."""
    hosts = {scope.owner for scope in project.scope(driver).chain()}
    members = filter(None, symbols_on_path(variable)[1:])
    return next(
        (each for each in members if not each.scope.exports(each.name) and each.owner.parent not in hosts), None
    )


def may_be_shared(access: Access) -> bool:
    """Whether an access may be to an array that goes by other names too."""
    if not access.mode & (Mode.UPDATE | Mode.REPOINT):
        return False
    symbol = symbols_on_path(access.variable)[-1]
    if symbol is None or "pointer" in symbol.attributes or (symbol.is_derived and holds_pointers(symbol)):
        return True
    bulk = symbol.rank or symbol.is_derived or "imported" in symbol.attributes
    return bool(bulk) and not attributes_on(access.variable).isdisjoint(("pointer", "target"))

"""What the words of a statement tell without parsing it. Most steps concern few statements, and find them so."""

from __future__ import annotations

import re
from functools import lru_cache
from sys import intern

from loki_offload.analysis import Project, Symbol, components, type_of
from loki_offload.fortran import Assignment, Call, If, Loop, Select, Statement

_UNSUBSCRIPTED = re.compile(r"\.[a-z]+\.|\d[\w$]*|[a-z][\w$]*+\s*+\(|(%|[a-z][\w$]*(?:\s*%\s*[\w$]+)*)")
_WORD = re.compile(r"\.[a-z]+\.|\d[\w$]*|%\s*[\w$]+|([a-z][\w$]*)")
_WITH_PLAIN_HEADERS = (If, Loop, Select)
_TARGET = re.compile(r"[\w$]+")
_COUNTER = re.compile(r"(?:[\w$]+\s*:\s*)?do[\s\d,]*([a-z][\w$]*)\s*=")


@lru_cache(maxsize=65536)
def words(mask: str) -> frozenset[str]:
    """The names in a statement other than components, its keywords included."""
    return frozenset(map(intern, filter(None, _WORD.findall(mask))))


def assigned_name(statement: Statement) -> str | None:
    """What a statement that calls nothing assigns to: a name or "". None if it takes parsing to tell."""
    if type(statement) is Assignment:
        return _target(statement.mask)
    branch = statement.branch
    if not branch or not isinstance(construct := branch.construct, _WITH_PLAIN_HEADERS):
        return None
    if branch.header is statement:
        return _counter(statement.mask) if isinstance(construct, Loop) else ""
    return "" if construct.footer is statement else None


@lru_cache(maxsize=65536)
def _target(mask: str) -> str | None:
    return target[0] if (target := _TARGET.match(mask)) else None


@lru_cache(maxsize=1024)
def _counter(mask: str) -> str:
    return counter[1] if (counter := _COUNTER.match(mask)) else ""


def may_have_arrays(statement: Statement, project: Project) -> bool:
    """False only if every reference in a statement is to a scalar or an element."""
    if ":" in statement.mask or isinstance(statement, Call):
        return True
    scalars = project.scopes.names_at(statement).not_arrays
    for path in set(_UNSUBSCRIPTED.findall(statement.mask)) - scalars:
        if path == "%" or (path and _is_bulky(path, statement, project)):
            return True
        scalars.add(path)
    return False


def _is_bulky(path: str, statement: Statement, project: Project) -> bool:
    first, *members = path.replace(" ", "").split("%")
    symbol = project.lookup(first, statement)
    if not isinstance(symbol, Symbol):
        return bool(members)
    for member in members:
        definition = None if symbol.rank else type_of(symbol)
        found = components(definition, project.scopes).get(member) if definition else None
        if found is None:
            return True
        symbol = found
    return bool(symbol.rank)

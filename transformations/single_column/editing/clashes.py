"""Where a module's private name cannot be made public.

A USE without ONLY takes whatever a module makes public, and that would hide or collide with a name of the user.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from loki_offload.analysis import Association, Scope, Scopes
from loki_offload.diagnostics import Refusal
from loki_offload.fortran import (
    AssociateHeader,
    Binding,
    Construct,
    Declaration,
    Module,
    Statement,
    Storage,
    TypeDefinition,
    Use,
)
from loki_offload.fortran.brackets import closing

from ..model.skimming import words

_ARGUMENTS = re.compile(r"[\w$]\s*\(")


def withholding(scope: Scope, name: str) -> set[Construct]:
    """The modules whose private name a scope's own USE statements would bring in, were it public."""
    return _withholding([use for use in scope.uses if _passes(use, name)], scope.scopes, name)


def shadowing_in(scope: Scope, name: str) -> set[Construct]:
    """The modules whose private name, were it public, would take the place of what the name means in a scope."""
    chain = list(scope.chain())
    offers = [withholding(each, name) for each in chain]
    modules: set[Construct] = set()
    for each, offered in zip(chain, offers, strict=True) if any(offers) else ():
        modules |= offered
        is_listed = any(name in use.names for use in each.uses)
        if is_listed or (each.host and each.lookup(name) is not each.host.lookup(name)):
            break
    return modules


def shadowing_at(statement: Statement, name: str, scopes: Scopes) -> set[Construct]:
    """The same for a statement, which may not use the name at all."""
    if name not in words(statement.mask) or not _uses_name(statement, name):
        return set()
    if isinstance(statement, Use) and name not in statement.names:
        return _withholding([statement], scopes, name)
    modules = shadowing_in(scopes.around(statement), name)
    return set() if modules and isinstance(scopes.lookup(name, statement), Association) else modules


def _uses_name(statement: Statement, name: str) -> bool:
    """Components, bindings, COMMON blocks, argument keywords and associate names do not count."""
    mask, word = statement.mask, re.escape(name)
    if isinstance(statement, Binding) and isinstance(statement.parent, TypeDefinition):
        return not statement.generic and any(name in each for each in statement.targets.values())
    if isinstance(statement, Declaration) and any(each.name == name for each in statement.entities):
        return not isinstance(statement.parent, TypeDefinition)
    if isinstance(statement, Storage) and statement.keyword == "common":
        mask = re.sub(rf"/\s*{word}\s*/", "/ /", mask)
    if isinstance(statement, AssociateHeader):
        mask = re.sub(rf"\b{word}\s*=>", "", mask)
    return name in words(re.sub(rf"(?<=[(,])\s*{word}\s*=(?![=>])", _unless_keyword, mask))


def _unless_keyword(found: re.Match[str]) -> str:
    """The counter of an implied DO looks the same, but no name comes before its bracket."""
    mask, place = found.string, found.start()
    around = [index for index in range(place) if mask[index] == "(" and closing(mask, index) > place]
    is_keyword = around and any(each.end() == around[-1] + 1 for each in _ARGUMENTS.finditer(mask))
    return "" if is_keyword else found[0]


def _passes(use: Use, name: str) -> bool:
    return use.names[name] == name if name in use.names else not use.only and name not in use.names.values()


def _withholding(uses: list[Use], scopes: Scopes, name: str) -> set[Construct]:
    found, seen = set(), set()
    for module in (module for use in uses for module in _modules(use, scopes)):
        if module not in seen:
            seen.add(module)
            scope = scopes.of(module)
            if scope.exports(name):
                uses += (each for each in scope.uses if _passes(each, name))
            elif name in scope.symbols or name in scope.types or name in scope.procedures:
                found.add(scope.owner)
    return found


def _modules(use: Use, scopes: Scopes) -> Iterator[Module]:
    """Outside the call tree, two modules of one name are no fault."""
    try:
        yield from filter(None, [scopes.module(use.module, use)])
    except Refusal:
        yield from scopes.modules_named(use.module)

"""What a name stands for in the several builds of sources that are not preprocessed. A lookup gives only the first."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from loki_offload.analysis.names.intrinsics import FUNCTIONS
from loki_offload.analysis.names.scopes import Scope, Scopes
from loki_offload.analysis.names.symbols import Procedure
from loki_offload.fortran.nodes import Element
from loki_offload.fortran.units import Module


class _Way(NamedTuple):
    """How some builds come by a name: under which tests, and through which modules, each with its name there."""

    meaning: object
    tests: frozenset[str] = frozenset()
    modules: tuple[tuple[str, str], ...] = ()


def meanings(name: str, place: Element, scopes: Scopes) -> list[object]:
    """Those in the builds that compile a place. All procedures count as one, as the calls tell them apart."""
    memo, key = scopes.memo, (meanings, scopes.around(place), place.conditions, name)
    if key not in memo:
        ways = _ways_at(name, place, scopes)
        is_open = name in FUNCTIONS and not _is_sure(ways, place)
        memo[key] = [*dict.fromkeys(way.meaning for way in ways), *["intrinsic"] * is_open]
    found: list[object] = memo[key]
    return found


def common_source(name: str, place: Element, scopes: Scopes) -> tuple[str, str] | None:
    """The last module that all of those builds take a name from, with its name there."""
    ways = _ways_at(name, place, scopes)
    shared = (
        step for first in ways[:1] for step in reversed(first.modules) if all(step in way.modules for way in ways)
    )
    return next(shared, None)


def is_always_there(name: str, place: Element, scopes: Scopes) -> bool:
    """False if it takes a USE or declaration of the routine or its hosts that only some of those builds have."""
    return _is_sure(_ways_at(name, place, scopes), place)


def _is_sure(ways: list[_Way], place: Element) -> bool:
    return any(not way.tests or way.tests <= place.build_tests for way in ways)


def _ways_at(name: str, place: Element, scopes: Scopes) -> list[_Way]:
    found: list[_Way] = []
    for scope in scopes.around(place).chain():
        ways = _ways_in(scope, name, scopes)
        if isinstance(scope.owner, Module):
            ways = [way._replace(modules=((scope.owner.name, name), *way.modules)) for way in ways]
        found += (way for way in ways if not (way.tests and _exclude(way.tests, place.build_tests)))
        if _is_sure(found, place):
            break
    return found


def _exclude(some: frozenset[str], others: frozenset[str]) -> bool:
    both = some | others
    return any(f"!({test})" in both or f"!{test}" in both for test in both)


def _ways_in(scope: Scope, name: str, scopes: Scopes) -> list[_Way]:
    """By its own declarations and USE statements."""
    memo, key = scopes.memo, (_Way, scope, name)
    if key not in memo:
        memo[key] = ways = list(_declared(scope, name))  # at once, for modules that use each other
        if all(way.tests for way in ways):
            memo[key] = list(dict.fromkeys([*ways, *_imported(scope, name, scopes)]))
    found: list[_Way] = memo[key]
    return found


def _declared(scope: Scope, name: str) -> Iterator[_Way]:
    own = scope.owner.build_tests if scope.owner.branch else frozenset()
    if name in scope.procedures:
        yield _Way(Procedure)
    elif symbol := scope.symbol(name):
        places = {entity.build_tests - own for entity in symbol.entities}
        yield _Way(symbol, places.pop() if len(places) == 1 and "dummy" not in symbol.attributes else frozenset())
    elif name in scope.types:
        yield _Way(scope.types[name])


def _imported(scope: Scope, name: str, scopes: Scopes) -> Iterator[_Way]:
    for use in scope.uses:
        if name not in use.names and (use.only or scope.renames(use.module, name)):
            continue
        remote, tests = use.names.get(name, name), use.build_tests - scope.owner.build_tests
        step, first = (use.module, remote), scopes.module(use.module, use)
        if first is None:
            ways = [_Way(scopes.imported(*step, scope))] if name in use.names else []
        else:
            modules = map(scopes.of, scopes.modules_named(use.module) if first.conditions else [first])
            ways = [way for used in modules if used.exports(remote) for way in _ways_in(used, remote, scopes)]
        # The tests of another file say nothing here.
        yield from (_Way(way.meaning, tests, (step, *way.modules)) for way in ways)

"""What a name stands for in the several builds of sources that are not preprocessed. A lookup gives only the first."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from loki_offload.analysis import FUNCTIONS, Procedure, Project, Scope, Symbol
from loki_offload.fortran import Element, Module, TypeDefinition

from .builds import tests_around


class _Way(NamedTuple):
    """How some builds come by a name: under which tests, and through which modules, each with its name there."""

    meaning: object
    tests: frozenset[str] = frozenset()
    modules: tuple[tuple[str, str], ...] = ()


def meanings(name: str, place: Element, project: Project) -> list[object]:
    """Those in the builds that compile a place. All procedures count as one, as the calls tell them apart."""
    memo, key = project.scopes.memo, (meanings, project.scopes.around(place), place.conditions, name)
    if key not in memo:
        ways = _ways_at(name, place, project)
        is_open = name in FUNCTIONS and not _is_sure(ways, place)
        memo[key] = [*dict.fromkeys(way.meaning for way in ways), *["intrinsic"] * is_open]
    found: list[object] = memo[key]
    return found


def are_constants(found: list[object]) -> bool:
    """Whether all are such that a kernel can go on naming them as it does."""
    return all(
        isinstance(meaning, TypeDefinition)
        or (isinstance(meaning, Symbol) and not meaning.attributes.isdisjoint(("parameter", "enumerator", "imported")))
        for meaning in found
    )


def common_source(name: str, place: Element, project: Project) -> tuple[str, str] | None:
    """The last module that all of those builds take a name from, with its name there."""
    ways = _ways_at(name, place, project)
    shared = (
        step for first in ways[:1] for step in reversed(first.modules) if all(step in way.modules for way in ways)
    )
    return next(shared, None)


def is_always_there(name: str, place: Element, project: Project) -> bool:
    """False if it takes a USE or declaration of the routine or its hosts that only some of those builds have."""
    return _is_sure(_ways_at(name, place, project), place)


def _is_sure(ways: list[_Way], place: Element) -> bool:
    return any(not way.tests or way.tests <= tests_around(place) for way in ways)


def _ways_at(name: str, place: Element, project: Project) -> list[_Way]:
    found: list[_Way] = []
    for scope in project.scopes.around(place).chain():
        ways = _ways_in(scope, name, project)
        if isinstance(scope.owner, Module):
            ways = [way._replace(modules=((scope.owner.name, name), *way.modules)) for way in ways]
        found += (way for way in ways if not (way.tests and _exclude(way.tests, tests_around(place))))
        if _is_sure(found, place):
            break
    return found


def _exclude(some: frozenset[str], others: frozenset[str]) -> bool:
    both = some | others
    return any(f"!({test})" in both or f"!{test}" in both for test in both)


def _ways_in(scope: Scope, name: str, project: Project) -> list[_Way]:
    """By its own declarations and USE statements."""
    memo, key = project.scopes.memo, (_Way, scope, name)
    if key not in memo:
        memo[key] = ways = list(_declared(scope, name))  # at once, for modules that use each other
        if all(way.tests for way in ways):
            memo[key] = list(dict.fromkeys([*ways, *_imported(scope, name, project)]))
    found: list[_Way] = memo[key]
    return found


def _declared(scope: Scope, name: str) -> Iterator[_Way]:
    own = tests_around(scope.owner) if scope.owner.branch else frozenset()
    if name in scope.procedures:
        yield _Way(Procedure)
    elif symbol := scope.symbol(name):
        places = {tests_around(entity.declaration) - own for entity in symbol.entities}
        yield _Way(symbol, places.pop() if len(places) == 1 and "dummy" not in symbol.attributes else frozenset())
    elif name in scope.types:
        yield _Way(scope.types[name])


def _imported(scope: Scope, name: str, project: Project) -> Iterator[_Way]:
    scopes = project.scopes
    for use in scope.uses:
        if name not in use.names and (use.only or scope.renames(use.module, name)):
            continue
        remote, tests = use.names.get(name, name), tests_around(use) - tests_around(scope.owner)
        step, first = (use.module, remote), scopes.module(use.module, use)
        if first is None:
            ways = [_Way(scopes.imported(*step, scope))] if name in use.names else []
        else:
            modules = map(project.scope, scopes.modules_named(use.module) if first.conditions else [first])
            ways = [way for used in modules if used.exports(remote) for way in _ways_in(used, remote, project)]
        # The tests of another file say nothing here.
        yield from (_Way(way.meaning, tests, (step, *way.modules)) for way in ways)

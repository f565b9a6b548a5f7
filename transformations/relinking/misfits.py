"""Finds the habits of old code that compile only as long as an external routine is in no module.

Callers and callees each leave notes, so that no task has to look into another file.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Literal

from loki_offload.analysis import Invocation, Procedure, Project, Target, declared_type
from loki_offload.fortran import Expression, File, Range, Routine
from loki_offload.passes import Context
from loki_offload.transformations.notes import plain_data

_ASSUMED_LENGTH = re.compile(r"character\s*\*?\s*\(\s*(len\s*=\s*)?\*", re.I)
_Form = Literal["scalar", "array", "either"]


@plain_data
class _Takes:
    dummies: dict[str, tuple[str, _Form]]  # each with its type, without the kind
    has_assumed_length: bool


@plain_data
class _Given:
    caller: str
    arguments: dict[str, tuple[str, _Form]]


def note_dummies(routine: Routine, context: Context) -> None:
    symbols, dummies = context.project.scope(routine).symbols, _dummies(routine, context.project)
    result = symbols.get(routine.signature.result) if routine.is_function else None
    has_assumed_length = bool(result and result.type and _ASSUMED_LENGTH.match(result.type.code))
    context.notes.add(context.project.scopes.address(routine), _Takes(dummies, has_assumed_length))


def note_arguments(host: Routine, context: Context) -> None:
    """Those of the calls that it makes without an interface."""
    project = context.project
    for call in (call for caller in (host, *host.routines) for call in project.summaries.invocations(caller)):
        for target in _without_interface(call, project):
            known = {name: found for name, actual in target.arguments.items() if (found := _known(actual, project))}
            context.notes.add(project.scopes.address(target.routine), _Given(host.name, known))


def misfits(routine: str, context: Context) -> Iterator[str]:
    """What the notes hold against a module for the routine at an address."""
    for takes in context.notes.find(_Takes, routine):
        yield from ["its result has an assumed length"] * takes.has_assumed_length
        for given in context.notes.find(_Given, routine):
            for name, argument in given.arguments.items():
                if not _fits(argument, takes.dummies.get(name)):
                    yield f"`{given.caller}` gives `{name}` an argument of another type or rank"


def misfits_in(call: Invocation, project: Project) -> Iterator[tuple[str, Expression]]:
    """The dummies of one call, each with its argument, that an interface would rule out."""
    for target in _without_interface(call, project):
        dummies = _dummies(target.routine, project)
        given = ((name, actual, _known(actual, project)) for name, actual in target.arguments.items())
        yield from ((name, actual) for name, actual, known in given if known and not _fits(known, dummies.get(name)))


def _without_interface(call: Invocation, project: Project) -> list[Target]:
    if call.implicit or call.object or isinstance(project.lookup(call.name, call.reference.statement), Procedure):
        return []
    return [target for target in call.targets if isinstance(target.routine.parent, File)]


def _fits(given: tuple[str, _Form], wanted: tuple[str, _Form] | None) -> bool:
    return wanted is None or (given[0] == wanted[0] and given[1] in (wanted[1], "either"))


def _dummies(routine: Routine, project: Project) -> dict[str, tuple[str, _Form]]:
    symbols = project.scope(routine).symbols
    names = (name for name in routine.dummies if name != "*" and "external" not in symbols[name].attributes)
    types = ((name, declared_type(symbols[name])) for name in names)
    known = ((name, own) for name, own in types if own.category and own.rank is not None)
    return {name: (own.category, "array" if own.rank else "scalar") for name, own in known}


def _known(actual: Expression, project: Project) -> tuple[str, _Form] | None:
    given, meaning = project.type(actual), project.lookup(actual.key, actual.statement)
    if not given.category or given.rank is None or isinstance(meaning, Procedure):
        return None
    if given.rank:
        return given.category, "array"
    designator = project.resolve(actual)
    array = designator.symbol if designator else None
    starts_sequence = given.category == "character"
    if array and array.rank and "pointer" not in array.attributes:
        has_descriptor = all(isinstance(bound, Range) and bound.upper is None for bound in array.shape)
        starts_sequence = starts_sequence or "allocatable" in array.attributes or not has_descriptor
    return given.category, "either" if starts_sequence else "scalar"

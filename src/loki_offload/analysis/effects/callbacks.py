"""Finds the internal routines that other code may call, because their host has handed them out."""

from __future__ import annotations

import re
from collections.abc import Iterator

from loki_offload.analysis.effects.bodies import statements_of
from loki_offload.analysis.names.scopes import Scopes, per_scopes
from loki_offload.fortran.nodes import Statement
from loki_offload.fortran.units import Routine

_WHOLE_ARGUMENT = re.compile(r"(?:=>|[(,=])\s*([\w$]+)\s*(?=[,)]|$)")  # or the target of a pointer


def callbacks_around(statement: Statement, scopes: Scopes) -> list[tuple[Routine, Statement]]:
    """Each with a statement that hands it out."""
    routine = statement.enclosing(Routine)
    host = routine and (routine.enclosing(Routine) or routine)
    return _callbacks_of(host, scopes) if host and host.routines else []


@per_scopes
def _callbacks_of(host: Routine, scopes: Scopes) -> list[tuple[Routine, Statement]]:
    return [pair for unit in (host, *host.routines) for pair in _handed_out(unit, host, scopes)]


def _handed_out(unit: Routine, host: Routine, scopes: Scopes) -> Iterator[tuple[Routine, Statement]]:
    # Within a function, its name is that of its result.
    by_name = {inner.name: inner for inner in host.routines if not (inner is unit and inner.is_function)}
    for statement in (statement for statement in statements_of(unit, scopes) if statement.executable):
        yield from ((by_name[name], statement) for name in _WHOLE_ARGUMENT.findall(statement.mask) if name in by_name)

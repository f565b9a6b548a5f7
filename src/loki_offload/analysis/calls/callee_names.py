"""The names that a callee goes by in the `disable`, `block`, `ignore` and `generated` lists."""

from __future__ import annotations

from loki_offload.analysis.calls.invocations import Invocation
from loki_offload.analysis.names.scopes import Scopes
from loki_offload.fortran.units import Module


def callee_names(invocation: Invocation, scopes: Scopes) -> set[str]:
    """The callee's own names, and those of its module and type."""
    name, statement = invocation.name, invocation.reference.statement
    names = {name, *(each for routine in invocation.routines for each in routine_names(routine.qualified_name))}
    imported = name
    if owner := invocation.object:
        declared = next((step.symbol for step in reversed(owner.steps) if step.symbol), None)
        imported = declared.type.name if declared and declared.type else owner.root.name
        names |= {imported, f"{imported}%{name}", "%".join(part.name for part in invocation.reference.parts)}
        if owner.type and (home := owner.type.enclosing(Module)):
            names |= {home.name, f"{home.name}#{imported}", f"{home.name}#{imported}%{name}"}
    for scope in scopes.around(statement).chain():
        for use in scope.uses:
            unseen_wildcard = not use.only and not invocation.targets and not scopes.module(use.module, use)
            if imported in use.names or unseen_wildcard:
                names |= {use.module, f"{use.module}#{use.names.get(imported, imported)}"}
    return names


def routine_names(qualified_name: str) -> list[str]:
    return [qualified_name, *filter(None, qualified_name.split("#"))]

"""Loki's inliner brings along the declaration of a callee's statement function, but not its definition."""

from __future__ import annotations

from typing import Any, NamedTuple

from loki import FindNodes, FindVariables, fgen, ir


class Definition(NamedTuple):
    name: str
    node: Any
    names: set[str]  # all that it names
    movable: bool  # it names no argument of its routine


def definitions(routine: Any) -> list[Definition]:
    found = []
    for node in FindNodes(ir.StatementFunction).visit(routine.spec):
        own = {each.name.lower() for each in node.arguments}
        names = own | {each.name.lower() for each in FindVariables().visit(node.rhs)}
        movable = not (names - own) & {name.lower() for name in routine.argnames}
        found.append(Definition(node.variable.name.lower(), node, names, movable))
    return found


def complete(routine: Any, known: list[Definition], callees: list[str]) -> None:
    """Define the statement functions that a routine declares without defining them, or raise if that is unsafe."""
    declared = {each.name.lower(): each for each in routine.variables}
    defined = {each.name for each in definitions(routine)}
    missing = [name for name, each in declared.items() if each.type.is_stmt_func and name not in defined]
    for name in missing:
        versions = [each for each in known if each.name == name]
        # On a clash, the inliner puts the callee's name before that of a variable.
        renamed = {f"{callee}_{used}" for each in versions for used in each.names for callee in callees} & set(declared)
        if len({fgen(each.node) for each in versions}) != 1 or renamed or not all(each.movable for each in versions):
            raise ValueError(
                f"it loses the statement function `{name}`; set `inline_stmt_funcs`, or make it a function"
            )
    for definition in {each.name: each for each in known if each.name in missing}.values():
        routine.spec.append(definition.node.clone(parent=routine))
    if missing:
        routine.rescope_symbols()

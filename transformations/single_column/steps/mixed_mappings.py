"""Splits a driver's own ENTER DATA or EXIT DATA that has an object beside its members, which gfortran 12 rejects."""

from __future__ import annotations

from collections.abc import Iterator

from loki_offload.directives import Clause, clauses_of
from loki_offload.fortran import Directive, Edit, Routine, builder, replace_lines

_DATA_CLAUSES = ("copyin", "create", "attach", "copyout", "delete", "detach")


def split_mixed_mappings(driver: Routine) -> Iterator[Edit]:
    """Objects go to the device before their members and leave after them, as they would in the one directive."""
    for directive in driver.find(Directive):
        is_exit = directive.starts_with("acc", "exit data")
        if "%" not in directive.mask or not (is_exit or directive.starts_with("acc", "enter data")):
            continue
        clauses = clauses_of(directive)
        keys = [item.key for clause in clauses if clause.name in _DATA_CLAUSES for item in clause.items or ()]
        members = {key for key in keys if "%" in key}
        if not {_root(key) for key in members}.isdisjoint(_root(key) for key in keys if key not in members):
            parts = [set(keys) - members, members]
            yield replace_lines(directive, [_only(part, clauses) for part in (parts[::-1] if is_exit else parts)])


def _root(key: str) -> str:
    return key.partition("%")[0].partition("(")[0]


def _only(keys: set[str], clauses: list[Clause]) -> str:
    words = ["!$acc"]
    for clause in clauses:
        if clause.name not in _DATA_CLAUSES:
            words.append(clause.node.code)
        elif items := [item for item in clause.items or () if item.key in keys]:
            words.append(builder.reference(clause.name, items))
    return " ".join(words)

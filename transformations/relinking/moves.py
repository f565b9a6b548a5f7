"""Where routines go, and under which names."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from loki_offload.analysis import Project
from loki_offload.fortran import File, Routine
from loki_offload.transformations.relinking.text import statements_in, words_of

_MAX_NAME_LENGTH = 63


@dataclass(frozen=True)
class Move:
    """The new home and name of a routine, in lower case. An external routine has no module."""

    module: str
    name: str


def check_suffix(option: str, suffix: str) -> None:
    if not re.fullmatch(r"\w{1,40}", suffix, re.ASCII):
        raise ValueError(f"`{option}` becomes part of Fortran names: give 1 to 40 letters, digits or underscores")


def outermost(routine: Routine) -> Routine:
    return routine.enclosing(Routine) or routine


def file_of(routine: Routine) -> File:
    file = routine.enclosing(File)
    assert file
    return file


def active_routines(project: Project) -> dict[Routine, str]:
    """The drivers and kernels with their roles. An internal routine counts as part of its host."""
    items = project.call_tree.items
    hosts = dict.fromkeys(outermost(routine) for routine, item in items.items() if item.role)
    return {host: items[host].role if host in items else "driver" for host in hosts}


def kernel_files(active: Mapping[Routine, str]) -> list[File]:
    """The files with kernels alone. One with a driver has to stand in for its original, so its names stay."""
    fixed = {
        file_of(routine) for routine, role in active.items() if role != "kernel" or routine.signature.kind == "program"
    }
    return [file for file in dict.fromkeys(map(file_of, active)) if file not in fixed]


def named_as_ignored(project: Project) -> list[Routine]:
    """The routines that a driver or kernel calls and names under `ignore`: another run transforms them."""
    found = (
        callee.routine
        for item in project.call_tree.items.values()
        if item.role
        for callee in item.callees
        if callee.ignored
        and {callee.routine.name, callee.routine.qualified_name} & _lowered(item.keys.get("ignore", ()))
    )
    return list(dict.fromkeys(found))


def carry_settings(project: Project, moves: Mapping[Routine, Move]) -> None:
    """Let later steps find what the configuration says of a routine under its new name as well."""
    selection = project.selection
    routines = dict(selection.routines)
    for routine, move in moves.items():
        for each in (routine, *routine.routines):
            if own := [name for name in (each.name, each.qualified_name) if name in selection.routines]:
                inner = each.qualified_name.removeprefix(routine.qualified_name)
                keys = {key: value for name in own for key, value in selection.routines[name].items()}
                routines[f"{move.module}#{move.name}{inner}"] = keys
    project.selection = replace(selection, routines=routines)


class GlobalNames:
    """Gives names that no module or routine has, and that the code of the call tree does not use."""

    def __init__(self, project: Project, active: Iterable[Routine]) -> None:
        files = dict.fromkeys(map(file_of, active))
        self._sources = project.sources
        self._taken = words_of(statement for file in files for statement in statements_in(file))
        self._given: dict[str, str] = {}

    def __call__(self, key: str, stem: str, suffix: str) -> str:
        """`stem` and `suffix` joined, the same each time for one key."""
        count = 1
        while key not in self._given:
            ending = (str(count) if count > 1 else "") + suffix.lower()
            name = stem[: _MAX_NAME_LENGTH - len(ending)] + ending
            units = (unit for file in self._sources.defining(name) for unit in file.body)
            if name not in self._taken and not any(getattr(unit, "name", "") == name for unit in units):
                self._taken.add(name)
                self._given[key] = name
            count += 1
        return self._given[key]


def _lowered(names: Iterable[str]) -> set[str]:
    return {name.lower() for name in names}

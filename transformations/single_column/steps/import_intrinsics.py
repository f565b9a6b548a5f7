"""Gives a meaning to the aliases by which new code calls hidden intrinsics."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from loki_offload.analysis import Project
from loki_offload.fortran import Edit, Routine, Unit, add_use, builder, insert_before
from loki_offload.fortran.words import ALIAS_PREFIX
from loki_offload.passes import Context, Tasks, Transformation

from ..model.outline import Part

_ALIAS = re.compile(rf"\b{ALIAS_PREFIX}(\w+)")


@dataclass(frozen=True)
class ImportIntrinsics(Transformation):
    """Only a USE can rename an intrinsic, so a small module goes before each unit that needs one."""

    def transform(self, context: Context) -> Iterator[Edit]:
        tasks, sources = Tasks(context, type(self).__name__, self), context.project.sources
        for path in (path for part in context.facts.find(Part) for path in part.paths):
            if ALIAS_PREFIX in sources.source(path).text.lower():
                yield from tasks.run((), [path], partial(_imports, path))


def _imports(path: Path, context: Context) -> Iterator[Edit]:
    project = context.project
    file = project.sources.file(path)
    wanted = {routine: names for routine in file.all_routines() if (names := _unresolved(routine, project))}
    for unit in (element for element in file.body if isinstance(element, Unit)):
        users = {routine: names for routine, names in wanted.items() if unit.holds(routine)}
        if not users:
            continue
        module, count = f"{unit.name[:48]}_intrinsics", 1
        while project.sources.defining(module) or re.search(rf"\b{module}\b", file.source.text, re.I):
            module = f"{unit.name[:48]}_intrinsics_{(count := count + 1)}"
        listed = builder.declaration("intrinsic", *sorted({name for names in users.values() for name in names}))
        yield insert_before(unit, [*builder.module(module, [listed]), ""])
        for routine, names in users.items():
            yield add_use(routine, [builder.use(module, ((ALIAS_PREFIX + name, name) for name in names))])


def _unresolved(routine: Routine, project: Project) -> list[str]:
    names = {name for statement in routine.statements for name in _ALIAS.findall(statement.mask)}
    return sorted(name for name in names if project.scope(routine).lookup(ALIAS_PREFIX + name) is None)

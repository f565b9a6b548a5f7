"""Gives a meaning to the aliases by which new code calls hidden intrinsics."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from loki_offload.fortran import Edit, Unit
from loki_offload.fortran.words import ALIAS_PREFIX
from loki_offload.passes import Context, Tasks, Transformation
from loki_offload.transformations.intrinsic_aliases import imports_for, unresolved

from ..model.outline import Part


class ImportIntrinsics(Transformation):
    """It comes last, so that one module serves all the steps."""

    def transform(self, context: Context) -> Iterator[Edit]:
        tasks, sources = Tasks(context, type(self).__name__, self), context.project.sources
        for path in (path for part in context.facts.find(Part) for path in part.paths):
            if ALIAS_PREFIX in sources.source(path).text.lower():
                yield from tasks.run((), [path], partial(_imports, path))


def _imports(path: Path, context: Context) -> Iterator[Edit]:
    project = context.project
    file = project.sources.file(path)
    wanted = {
        routine: unresolved((statement.mask for statement in routine.statements), routine, project)
        for routine in file.all_routines()
    }
    for unit in (element for element in file.body if isinstance(element, Unit)):
        users = {routine: names for routine, names in wanted.items() if names and unit.holds(routine)}
        yield from imports_for(users, unit.name, project)

"""The base of passes that work on one routine at a time, and whose results are cached."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, ClassVar

from loki_offload.passes.plug_in_code import is_built_in
from loki_offload.passes.transformation import Transformation

if TYPE_CHECKING:
    from loki_offload.fortran.edits import Edit
    from loki_offload.passes.context import Context


@dataclass(frozen=True)
class FileByFile(Transformation):
    """The hooks run in one task for each file: see `Tasks`.

    A plug-in that extends a built-in pass runs in full, as it may look at anything, unless it lists this base too.
    """

    _reads_bodies: ClassVar[bool] = False  # see `Tasks.run`

    def transform(self, context: Context) -> Iterator[Edit]:
        from loki_offload.passes.tasks import Tasks

        if not self._runs_in_tasks():
            yield from super().transform(context)
            return
        tasks, jobs = Tasks(context, type(self).__name__, self), []
        for path, items in context.project.call_tree.by_file(*self._visited_roles()).items():
            roles = {item.address: item.role for item in items}
            work = partial(self._visit_all, roles)
            jobs.append((path, partial(tasks.run, roles, [path], work, reads_bodies=self._reads_bodies)))
        yield from tasks.side_by_side(jobs)

    def _runs_in_tasks(self) -> bool:
        foreign = [kind for kind in type(self).__mro__ if not is_built_in(kind)]
        return not foreign or any(FileByFile in kind.__bases__ for kind in foreign)

    def _can_be_shared(self) -> bool:
        return super()._can_be_shared() or (self._runs_in_tasks() and is_built_in(type(self).transform))

    def _visit_all(self, roles: dict[str, str], context: Context) -> Iterator[Edit]:
        for address, role in roles.items():
            yield from self._visit(context.project.scopes.routine(address), role, context)

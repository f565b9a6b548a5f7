"""The base of the built-in passes that work on one routine at a time."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, ClassVar

from loki_offload.passes.tasks import Tasks
from loki_offload.passes.transformation import Transformation

if TYPE_CHECKING:
    from loki_offload.fortran.edits import Edit
    from loki_offload.passes.context import Context


@dataclass(frozen=True)
class FileByFile(Transformation):
    """The hooks run in one task for each file. A plug-in's subclass runs in full, as it may look at anything."""

    _reads_bodies: ClassVar[bool] = False  # see `Tasks.run`

    def transform(self, context: Context) -> Iterator[Edit]:
        if not type(self).__module__.startswith("loki_offload."):
            yield from super().transform(context)
            return
        tasks = Tasks(context, type(self).__name__, self)
        for path, items in context.project.call_tree.by_file(*self._visited_roles()).items():
            roles = {item.address: item.role for item in items}
            yield from tasks.run(roles, [path], partial(self._visit_all, roles), reads_bodies=self._reads_bodies)

    def _visit_all(self, roles: dict[str, str], context: Context) -> Iterator[Edit]:
        for address, role in roles.items():
            yield from self._visit(context.project.scopes.routine(address), role, context)

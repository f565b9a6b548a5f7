"""The name tables and analyses that tasks on the same files leave for each other."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from loki_offload.analysis.incremental.tree_cache import SMALL_MODEL_CHARACTERS
from loki_offload.fortran.edits import Edit
from loki_offload.passes.facts import TaskFacts
from loki_offload.passes.task_records import Result

if TYPE_CHECKING:
    from loki_offload.analysis.incremental.answers import Answered
    from loki_offload.analysis.project import Project
    from loki_offload.analysis.sources import Question
    from loki_offload.fortran.source import Source
    from loki_offload.passes.context import Context

_YOUNG_OBJECTS = 400_000
Work = Callable[["Context"], Iterable[Edit] | None]
Paths = tuple[Path, ...]


class Survey(NamedTuple):
    """The result of a task that only leaves notes. Several steps need it, so it is kept as it is, and not as text."""

    answered: list[Answered]
    result: Result


class TaskContext:
    """The context in which the tasks on some files run."""

    def __init__(self, outer: Context, paths: Paths) -> None:
        project = outer.project.view()
        self.sources, self.has_served_plug_in = project.sources, False
        self._own = [project.sources.source(path) for path in paths]
        self._facts, self._notes = TaskFacts(outer.facts, "facts"), TaskFacts(outer.notes, "notes")
        self.group = ""  # the key of its last group of questions
        self.grouped: tuple[int, list[Source]] | None = None  # how many those were, and the other files read whole
        self._context = outer.for_task(project, self._facts, self._notes)

    def run(self, work: Work) -> Result:
        context = self._context
        self._notes.asked.clear()
        edits = list(work(context) or ())
        if context.deferred or context.new_files:
            raise TypeError("a task can neither defer a pass nor add a file; do that in `transform`")
        diagnostics, context.diagnostics = context.diagnostics, []
        return Result(edits, diagnostics, self._facts.take(), self._notes.take())

    @property
    def size(self) -> int:
        return sum(len(source.text) for source in self._own)

    @property
    def asked_of_passes(self) -> list[Question]:
        return [*self._facts.asked, *self._notes.asked]

    def follow(self, project: Project) -> bool:
        """Go on with changed code, unless it has opened a file that has changed, or its `group` is incomplete."""
        view = self.sources
        is_recorded = self.grouped and self.grouped[0] == len(view.asked) and not view.saw_everything
        opened = (source for source in (*self._own, *view.parsed) if view.is_current(source))
        if not (is_recorded and all(map(project.sources.is_current, opened))):
            return False
        self._context.project.follow(project)
        return True

    def release(self) -> None:
        """Break the cycles among its analyses, so that they are freed at once. A plug-in may still hold its own."""
        if not self.has_served_plug_in:
            self._context.project.release()
            for value in (*self._context._shared.values(), self._context):
                getattr(value, "__dict__", {}).clear()


class TaskContexts:
    """Those of one pass, for files with `size` characters in all. It keeps as many as there is room for."""

    def __init__(self, size: int) -> None:
        # Where only a small share of the files would fit, the memory is better left to their texts and records.
        self._room = SMALL_MODEL_CHARACTERS * min(1, 2 * SMALL_MODEL_CHARACTERS / (size or 1))
        self._kept: dict[Paths, TaskContext] = {}
        self._passing: dict[Paths, TaskContext] = {}  # the last one for which there was no room
        self._unchecked: set[Paths] = set()  # those from before the code last changed
        self.surveys: dict[str, Survey] = {}  # by the names of their tasks
        self.earlier_surveys: dict[str, Survey] = {}

    def get(self, paths: Paths, outer: Context, holds: Callable[[str], bool]) -> TaskContext:
        """`holds` tells whether a group of questions still gets the same answers."""
        if paths in self._unchecked and not holds(self._kept[paths].group):
            self._take(paths).release()
        self._unchecked.discard(paths)
        if found := self._kept.get(paths) or self._passing.get(paths):
            return found
        made = TaskContext(outer, paths)
        if made.size <= self._room:
            self._room -= made.size
            self._kept[paths] = made
        else:
            if self._passing:
                self._passing.popitem()[1].release()
                if gc.get_count()[0] > _YOUNG_OBJECTS:  # a step over a large model leaves many small cycles
                    gc.collect(0)
            self._passing[paths] = made
        return made

    def move_on(self, project: Project | None, frees: bool) -> None:
        """Keep those that can follow to `project`. Unless it `frees` the others, they are left to the collector."""
        ended = [
            self._take(paths) for paths, each in list(self._kept.items()) if not (project and each.follow(project))
        ]
        for each in (*ended, *self._passing.values()) if frees else ():
            each.release()
        self._passing, self._unchecked = {}, set(self._kept)
        self.surveys, self.earlier_surveys = {}, self.surveys if project else {}

    def _take(self, paths: Paths) -> TaskContext:
        self._room += self._kept[paths].size
        return self._kept.pop(paths)

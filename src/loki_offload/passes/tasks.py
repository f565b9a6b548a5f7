"""Splits the work of a pass into tasks, each on a few files, and skips those that an earlier run has done.

A task has name tables of its own, and cannot see the call tree. So all that it learns of other files, of their
summaries and of facts is noted, and its result is used again while those questions get the same answers.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from loki_offload.analysis.incremental.answers import recall, remember
from loki_offload.analysis.incremental.tree_cache import SMALL_MODEL_CHARACTERS
from loki_offload.analysis.sources import PARSED, Question, Sources
from loki_offload.diagnostics import Diagnostic, Refusal
from loki_offload.fortran.edits import Edit
from loki_offload.fortran.source import Source
from loki_offload.hashing import fingerprint
from loki_offload.passes.facts import Fact, TaskFacts
from loki_offload.passes.plain_data import from_plain, to_json

if TYPE_CHECKING:
    from loki_offload.passes.context import Context

Work = Callable[["Context"], Iterable[Edit] | None]


@dataclass
class _Result:
    edits: list[Edit]
    diagnostics: list[Diagnostic]
    facts: list[Fact]
    notes: list[Fact]


class _TaskContext:
    """The context in which the tasks on some files run."""

    def __init__(self, outer: Context) -> None:
        project = outer.project.view()
        self.sources = project.sources
        self._facts = TaskFacts(outer.facts, "facts", self.sources.asked)
        self._notes = TaskFacts(outer.notes, "notes", self.sources.asked)
        self._context = outer.for_task(project, self._facts, self._notes)

    def run(self, work: Work) -> _Result:
        context, asked = self._context, self.sources.asked
        for question in [each for each in asked if each[0] == "notes"]:
            del asked[question]
        edits = list(work(context) or ())
        assert not (context.deferred or context.new_files), "a task can neither defer a pass nor add a file"
        diagnostics, context.diagnostics = context.diagnostics, []
        return _Result(edits, diagnostics, self._facts.take(), self._notes.take())


class Tasks:
    """Runs the tasks of one pass on one state of the code. `options` are all those of the pass.

    A task on `shared_files` finds the name tables and `shared` values of the earlier ones on the same files, or in a
    large model of the one just before it. Where such a value rests on notes, it must ask for them again.
    """

    def __init__(self, context: Context, name: str, options: object, shared_files: Collection[Path] = ()) -> None:
        self._context, self._project, self._sources = context, context.project, context.project.sources
        configuration = (options, context.project.selection.default, context.dimensions, context.directive)
        self._prefix = fingerprint(name, to_json(configuration))
        self._task_contexts: dict[tuple[Path, ...], _TaskContext] = {}
        self._shares_work = bool(shared_files)
        size = sum(len(self._sources.source(each).text) for each in shared_files)
        self._keeps_all = 0 < size < SMALL_MODEL_CHARACTERS
        self._summaries: dict[str, str] = {}

    def run(self, given: object, paths: Sequence[Path], work: Work, *, reads_bodies: bool = False) -> list[Edit]:
        """The edits of `work`, which may depend on nothing but its context and the plain data in `given`.

        Of other files it sees the declarations, and the statements of those that it passes to `Sources.read_whole`.
        With `reads_bodies` it may read them all.
        """
        sources, context = self._sources, self._context
        texts = (sources.fingerprint(sources.source(path)) for path in paths)
        name = f"task-{fingerprint(self._prefix, to_json(given), *texts)}"
        if record := recall(sources.store, name, self._answer):
            result = _from_record(record, sources)
        else:
            sources.stopwatch.transformed.update(map(str, paths))
            task_context = self._task_context(tuple(paths))
            with sources.stopwatch.phase("passes", str(paths[0])):
                result = task_context.run(work)
            if _can_be_kept(result, task_context.sources):
                asked = _questions(task_context.sources, paths, result, reads_bodies)
                remember(sources.store, name, _as_record(result), asked, self._answer)
        for diagnostic in result.diagnostics:
            context.report(diagnostic)
        context.facts.extend(result.facts)
        context.notes.extend(result.notes)
        return result.edits

    def _task_context(self, paths: tuple[Path, ...]) -> _TaskContext:
        if paths not in self._task_contexts or not self._shares_work:
            if not self._keeps_all:
                self._task_contexts.clear()
            self._task_contexts[paths] = _TaskContext(self._context)
        return self._task_contexts[paths]

    def _answer(self, question: Question) -> str:
        kind, context = question[0], self._context
        if kind in ("facts", "notes"):
            return (context.facts if kind == "facts" else context.notes).answer(*question[1:])
        if kind == "keys":
            return fingerprint(to_json(self._project.selection.keys_for(question[1])))
        if kind == "summary":
            if question[1] not in self._summaries:
                self._summaries[question[1]] = "unreadable"
                with suppress(Refusal, KeyError):  # the task meets it again, and may have its own words for it
                    self._summaries[question[1]] = self._project.summaries.fingerprint(question[1])
            return self._summaries[question[1]]
        return self._project.digests.answers(question)


def _can_be_kept(result: _Result, view: Sources) -> bool:
    """Errors and edits of included files end the run."""
    is_refused = any(each.severity == "error" for each in result.diagnostics)
    is_writable = all(view.is_current(source) for source in {each.source for each in result.edits})
    return is_writable and not is_refused and not view.saw_everything


def _questions(view: Sources, paths: Sequence[Path], result: _Result, reads_bodies: bool) -> list[Question]:
    """In the order asked, so that none is put again unless the task would come to it."""
    # A message may name a line in any file that was looked at.
    whole = view.parsed if reads_bodies or result.diagnostics else [*view.whole, *(e.source for e in result.edits)]
    names = [str(each.path) for each in whole if view.is_current(each)]
    texts: dict[Question, Question] = {(PARSED, name): ("text", name) for name in names}
    own = {(kind, str(path)) for path in paths for kind in ("text", "surface")}
    asked = (texts.get(each, each) for each in dict.fromkeys((*view.asked, *texts)))
    return [each for each in asked if each[0] != PARSED and each not in own]


def _as_record(result: _Result) -> dict[str, Any]:
    edits: dict[str, list[Any]] = {}
    for edit in result.edits:
        edits.setdefault(str(edit.source.path), []).append(_packed(edit))
    return {
        "edits": edits,
        "diagnostics": [to_json(each) for each in result.diagnostics],
        "facts": [each.record() for each in result.facts],
        "notes": [each.record() for each in result.notes],
    }


def _packed(edit: Edit) -> list[Any]:
    return [edit.start, edit.end, edit.text, edit.order, [_packed(each) for each in edit.needs], edit.origin]


def _from_record(record: dict[str, Any], sources: Sources) -> _Result:
    edits: list[Edit] = []
    for path, packed in record["edits"].items():
        edits += _unpacked(packed, sources.source(sources.path(path)))
    return _Result(
        edits,
        [from_plain(json.loads(each), Diagnostic) for each in record["diagnostics"]],
        [Fact.from_record(*each) for each in record["facts"]],
        [Fact.from_record(*each) for each in record["notes"]],
    )


def _unpacked(packed: list[Any], source: Source) -> tuple[Edit, ...]:
    return tuple(
        Edit(source, start, end, text, order, _unpacked(needs, source) if needs else (), origin)
        for start, end, text, order, needs, origin in packed
    )

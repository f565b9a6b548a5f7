"""Splits the work of a pass into tasks, each on a few files, and skips those that an earlier run has done.

A task has name tables of its own, and cannot see the call tree. So all that it learns of other files, of their
summaries and of facts is noted, and its result is used again while those questions get the same answers.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, cast

from loki_offload.analysis.incremental.answers import recall, remember, still_hold
from loki_offload.analysis.incremental.crew import Job
from loki_offload.analysis.sources import PARSED, Question, Sources
from loki_offload.diagnostics import Diagnostic, Refusal
from loki_offload.fortran.edits import Edit
from loki_offload.fortran.source import Source
from loki_offload.hashing import fingerprint
from loki_offload.passes.plain_data import to_json
from loki_offload.passes.plug_in_code import code_files, identity_of, is_built_in
from loki_offload.passes.task_contexts import Survey, TaskContext, TaskContexts, Work
from loki_offload.passes.task_records import Result, as_record, from_record

if TYPE_CHECKING:
    from loki_offload.passes.context import Context


class Tasks:
    """Runs the tasks of one pass on one state of the code. `options` are all those of the pass.

    A task on `shared_files` finds the name tables and `shared` values of the earlier ones on the same files, or in a
    large model of the one just before it. Where such a value rests on notes, it must ask for them again.
    With `lasting`, they also serve the next step with this name and options, as long as all that they rest on holds.
    """

    def __init__(
        self,
        context: Context,
        name: str,
        options: object,
        shared_files: Collection[Path] = (),
        *,
        lasting: bool = False,
    ) -> None:
        self._context, self._project, self._sources = context, context.project, context.project.sources
        configuration = (options, context.project.selection.default, context.dimensions, context.directive)
        self._prefix, self._owner = fingerprint(name, to_json(configuration)), type(options)
        self._shares_work = bool(shared_files)
        self._task_contexts = TaskContexts(sum(len(self._sources.source(path).text) for path in shared_files))
        if lasting:
            self._task_contexts = cast("TaskContexts", context._lasting.setdefault(self._prefix, self._task_contexts))
        self._summaries: dict[str, str] = {}
        self._groups: dict[str, bool] = {}  # whether all their questions get the answers that they did
        self._named: set[str] = set()
        self._named_before = len(self._sources.store.named)
        if shared_files:
            context._in_use.append(self._task_contexts)

    def run(self, given: object, paths: Sequence[Path], work: Work, *, reads_bodies: bool = False) -> list[Edit]:
        """The edits of `work`, which may depend on nothing but its context and the plain data in `given`.

        Of other files it sees the declarations, and the statements of those that it passes to `Sources.read_whole`.
        With `reads_bodies` it may read them all, as a plug-in's task always may.
        """
        sources, context = self._sources, self._context
        is_plug_in = not (is_built_in(work) and is_built_in(self._owner))
        texts = (sources.source(path).fingerprint for path in paths)
        code = identity_of(work, self._owner) if is_plug_in else ()
        name = f"task-{fingerprint(self._prefix, to_json(given), *texts, *code)}"
        surveys = self._task_contexts.surveys
        known = surveys.get(name) or self._task_contexts.earlier_surveys.pop(name, None)
        if known and still_hold(known.answered, self._answer):
            surveys[name], result = known, known.result
        elif record := recall(sources.store, name, self._answer):
            result = from_record(record, sources)
        else:
            sources.stopwatch.transformed.update(map(str, paths))
            task_context = self._task_context(tuple(paths))
            task_context.has_served_plug_in |= is_plug_in
            with sources.stopwatch.phase("passes", str(paths[0])):
                result = task_context.run(work)
            files = self._files_behind(work, result) if is_plug_in else ()
            if files is not None and _can_be_kept(result, task_context.sources):
                group = self._group(task_context, paths, result, reads_bodies or is_plug_in)
                asked = [*task_context.asked_of_passes, ("group", group)]
                answered = remember(sources.store, name, as_record(result), asked, self._answer, files)
                if self._shares_work and not (is_plug_in or result.edits or result.facts or result.diagnostics):
                    surveys[name] = Survey(answered, result)
            if not self._shares_work:
                task_context.release()
        for diagnostic in result.diagnostics:
            context.report(diagnostic)
        context.facts.extend(result.facts)
        context.notes.extend(result.notes)
        return result.edits

    def side_by_side(self, jobs: Sequence[tuple[Path, Callable[[], list[Edit]]]]) -> list[Edit]:
        """The edits of some jobs, each of which does nothing but `run` tasks on a file.

        Under `-j` they are shared out first. That is in vain for one that needs the facts or notes of another.
        """
        return list(self.as_they_come(jobs))

    def as_they_come(self, jobs: Sequence[tuple[Path, Callable[[], list[Edit]]]]) -> Iterator[Edit]:
        """The same, but a job runs only when its edits are asked for, so that they need not all be held."""
        self._sources.crew.share([Job(path, partial(self._rehearse, job)) for path, job in jobs])
        causes: list[Diagnostic] = []
        for _, job in jobs:
            try:
                yield from job()
            except Refusal as refusal:  # the other files may have causes of their own
                causes += refusal.diagnostics
        if causes:
            raise Refusal(*causes)

    def _rehearse(self, job: Callable[[], object]) -> None:
        context = self._context
        reported = len(context.diagnostics)
        try:
            with context.facts.on_trial(), context.notes.on_trial():
                job()
        except BaseException:
            self._task_contexts.move_on(None, frees=False)  # one of them was left half way
            raise
        finally:
            del context.diagnostics[reported:]

    def _files_behind(self, work: Work, result: Result) -> list[str] | None:
        """A plug-in's code, and the files that its tasks have named so far. None if its result cannot be kept."""
        named = self._sources.store.named
        self._named.update(named[self._named_before :])
        self._named_before = len(named)
        code = code_files(work, *self._owner.__mro__)
        is_plain = all(fact.survives_storing() for fact in (*result.facts, *result.notes))
        return sorted({*code, *self._named}) if code is not None and is_plain else None

    def _task_context(self, paths: tuple[Path, ...]) -> TaskContext:
        if not self._shares_work:
            return TaskContext(self._context, paths)
        return self._task_contexts.get(paths, self._context, lambda group: bool(self._answer(("group", group))))

    def _group(self, task_context: TaskContext, paths: Sequence[Path], result: Result, reads_bodies: bool) -> str:
        """The key of what a task has asked of the code. The tasks on a file mostly ask the same, so it is kept once."""
        view = task_context.sources
        # A message may name a line in any file that was looked at.
        edited = {edit.source: None for edit in result.edits}
        whole = view.parsed if reads_bodies or result.diagnostics else [*view.whole, *edited]
        others = [source for source in dict.fromkeys(whole) if source.path not in paths]
        if task_context.grouped != (state := (len(view.asked), others)):
            entries = [(self._answer(question), *question) for question in _questions(view, paths, others)]
            task_context.grouped, task_context.group = state, fingerprint("\n".join(map("\t".join, entries)))
            if not self._groups.get(task_context.group):
                self._sources.store.put(f"asked-{task_context.group}", entries)
                self._groups[task_context.group] = True
        return task_context.group

    def _answer(self, question: Question) -> str:
        kind, context = question[0], self._context
        if kind in ("facts", "notes"):
            return (context.facts if kind == "facts" else context.notes).answer(*question[1:])
        if kind == "group":
            if question[1] not in self._groups:
                entries = self._sources.store.get(f"asked-{question[1]}")
                self._groups[question[1]] = entries is not None and still_hold(entries, self._answer)
            return "holds" if self._groups[question[1]] else ""
        if kind == "keys":
            return fingerprint(to_json(self._project.selection.keys_for(question[1])))
        if kind == "summary":
            if question[1] not in self._summaries:
                self._summaries[question[1]] = "unreadable"
                with suppress(Refusal, KeyError):  # the task meets it again, and may have its own words for it
                    self._summaries[question[1]] = self._project.summaries.fingerprint(question[1])
            return self._summaries[question[1]]
        return self._project.digests.answers(question)


def _can_be_kept(result: Result, view: Sources) -> bool:
    """Errors and edits of included files end the run."""
    is_refused = any(each.severity == "error" for each in result.diagnostics)
    is_writable = all(view.is_current(source) for source in {each.source for each in result.edits})
    return is_writable and not is_refused and not view.saw_everything


def _questions(view: Sources, paths: Sequence[Path], whole: list[Source]) -> list[Question]:
    """In the order asked, so that none is put again unless the task would come to it."""
    names = [str(source.path) for source in whole if view.is_current(source)]
    texts: dict[Question, Question] = {(PARSED, name): ("text", name) for name in names}
    own = {(kind, str(path)) for path in paths for kind in ("text", "surface")}
    asked = [texts.get(question, question) for question in {**view.asked, **texts}]
    return [question for question in asked if question[0] != PARSED and question not in own]

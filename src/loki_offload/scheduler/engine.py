"""Applies a pipeline to sources in memory."""

from __future__ import annotations

import gc
import sys
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import cast

from loki_offload.analysis.incremental.crew import Job
from loki_offload.analysis.incremental.tree_cache import SMALL_MODEL_CHARACTERS
from loki_offload.analysis.project import Project
from loki_offload.analysis.selection import Selection
from loki_offload.analysis.sources import Sources
from loki_offload.diagnostics import Diagnostic, Refusal, refuse_on_errors
from loki_offload.fortran.edits import Edit, apply_edits
from loki_offload.fortran.source import Source
from loki_offload.loki_bridge.step import staged
from loki_offload.passes.context import Context, Dimension, Model
from loki_offload.passes.held_edits import HeldEdits
from loki_offload.passes.plug_in_code import is_built_in
from loki_offload.passes.transformation import Preserved, Transformation
from loki_offload.scheduler.outcome import Outcome
from loki_offload.scheduler.regions.option import is_auto_anywhere
from loki_offload.transformations.offload.emission import EmitPlan, marked_files
from loki_offload.transformations.pragma_model import PragmaModel

_WORTH_COLLECTING, _MOST_GARBAGE = 2_000_000, 8_000_000  # blocks of memory


def run_pipeline(
    pipeline: Transformation, sources: Sources, selection: Selection, dimensions: Mapping[str, Dimension] | None = None
) -> Outcome:
    """Run every step, parsing again what each one changed. Raises a Refusal after the first step with errors."""
    run = partial(_run_steps, pipeline, dimensions or {})
    if not is_auto_anywhere(pipeline, selection):
        return run(sources, selection)
    from loki_offload.scheduler.regions.trials import run_on_found_loops

    return run_on_found_loops(run, pipeline, Project(sources, selection), dimensions or {})


def _run_steps(
    pipeline: Transformation, dimensions: Mapping[str, Dimension], sources: Sources, selection: Selection
) -> Outcome:
    before = Project(sources, selection)
    context = Context(before, directive_of(pipeline), dimensions)
    pruning = len(pruning_steps(pipeline))
    # A callee without source is a fault only if its call stays.
    doubtful = set(missing_callees(before) if pruning else ())
    context.diagnostics += (each for each in before.call_tree.diagnostics if each not in doubtful)
    paths = [item.path for item in before.call_tree.items.values() if item.role]
    if not paths:
        way_out = "name a driver under `routines`, and check that --source holds it"
        context.report(Diagnostic("nothing-to-do", "no routine was selected", None, way_out, severity="warning"))
    steps = [*staged(pipeline)[1], PragmaModel()]
    kept = sys.getallocatedblocks()
    only_built_in = True  # and so nothing holds on to the nodes of earlier steps
    try:
        for done, step in enumerate(steps):
            if doubtful and done == pruning:
                context.diagnostics += missing_callees(context.project)
                refuse_on_errors(context.diagnostics)
            for each in _with_deferred(step, context):
                name = each._title()
                sources.stopwatch.position = (name, done, len(steps))
                sources.crew.allow(each._can_be_shared())
                only_built_in = only_built_in and is_built_in(type(each))
                with sources.stopwatch.step(name):
                    if _run_step(each, context, only_built_in and each is not steps[-1]):
                        kept = _collect_garbage(kept, context.project.sources)
    finally:
        sources.crew.allow(False)
    after = context.project
    written = {path: after.sources.source(path) for path in dict.fromkeys([*paths, *after.sources.edited])}
    added = {path: written.pop(path) for path in context.new_files}
    return Outcome(written, added, tuple(dict.fromkeys(context.diagnostics)), context.facts, before, after)


def pruning_steps(pipeline: Transformation) -> list[Transformation]:
    """Those at its start that only settle which code there is."""
    return list(takewhile(lambda step: step._prunes_calls(), staged(pipeline)[1]))


def missing_callees(project: Project) -> list[Diagnostic]:
    return [each for each in project.call_tree.diagnostics if each.code == "missing-callee"]


def directive_of(pipeline: Transformation) -> Model:
    chosen = {model: type(step).__name__ for step in staged(pipeline)[0] if (model := step.chosen_directive())}
    if len(chosen) > 1:
        message = f"{chosen['openacc']} asks for OpenACC and {chosen['openmp']} for OpenMP"
        raise Refusal(
            Diagnostic("mixed-directives", message, None, "one program can use only one: set the same `directive`")
        )
    return next(iter(chosen), "openacc")


def _with_deferred(step: Transformation, context: Context) -> Iterator[Transformation]:
    """A step with those that must come before it."""
    is_lowering = isinstance(step, PragmaModel)
    while is_lowering and context.deferred:
        yield from _with_deferred(cast("Transformation", context.deferred.pop(0)), context)
    if (is_lowering or not step._knows_the_plan()) and marked_files(context):
        yield EmitPlan(last=is_lowering)
    yield step


def _run_step(step: Transformation, context: Context, release: bool) -> bool:
    """Tells whether the code has changed."""
    project, known_files = context.project, dict(context.new_files)
    changes = {}
    context.notes.clear()
    context.keeps_effects = False
    try:
        held = HeldEdits(step.transform(context))
        _report_guesses(context)
        refuse_on_errors(context.diagnostics)
        for source, edits in held.take():
            edited = apply_edits(source, edits)
            if edited.text != source.text:
                _check_writable(source, edits[0], project.sources)
                changes[source.path] = edited
    except Refusal as refusal:
        raise Refusal(*context.diagnostics, *refusal.diagnostics) from None
    for path, text in context.new_files.items():
        if known_files.get(path) != text:
            changes[path] = Source.from_text(path, text)
    if changes:
        _move_on(context, changes, Preserved(effects=True) if context.keeps_effects else step.preserves(), release)
    return bool(changes)


def _collect_garbage(kept: int, sources: Sources) -> int:
    """Nearly all that a step made is freed with its text, so a look pays only once much has piled up."""
    if sys.getallocatedblocks() < kept + _WORTH_COLLECTING + _MOST_GARBAGE * _is_small(sources.edited):
        return kept
    gc.collect()
    return sys.getallocatedblocks()


def _has_room_for_garbage(sources: Sources, changes: dict[Path, Source]) -> bool:
    """Fresh memory costs less than freeing old, for a small model and as long as no collection falls due."""
    is_small = _is_small({**sources.edited, **changes})
    return is_small and sys.getallocatedblocks() < min(_MOST_GARBAGE, gc.get_threshold()[0])


def _is_small(edited: dict[Path, Source]) -> bool:
    return sum(len(source.text) for source in edited.values()) <= 2 * SMALL_MODEL_CHARACTERS


def _move_on(context: Context, changes: dict[Path, Source], preserved: Preserved, release: bool) -> None:
    earlier = context.project
    frees = not _has_room_for_garbage(earlier.sources, changes)
    project = Project(earlier.sources.with_changes(changes, release and frees), earlier.selection)
    context.move_on(project, preserved.reach or preserved.effects, frees)
    if preserved.effects:
        project.digests.inherit(earlier.digests)
    elif not preserved.reach:
        jobs = [Job(path, partial(project.digests.prepare, path)) for path in changes]
        project.sources.crew.share(jobs)


def _report_guesses(context: Context) -> None:
    """Warn of code that a summary had to take at its worst."""
    reported = set(context.diagnostics)
    for problem in context.project.summaries.problems():
        if problem not in reported:
            note = "so the routine is taken to read and write all that it could"
            context.report(replace(problem, severity="warning", notes=(note,)))


def _check_writable(source: Source, edit: Edit, sources: Sources) -> None:
    if source.path not in sources.originals and source.path not in sources.edited:
        way_out = "pass --cpp, so that the text becomes part of the file that includes it"
        raise Refusal(
            Diagnostic("hidden-code", "an included file would have to change", source.locate(edit.start), way_out)
        )

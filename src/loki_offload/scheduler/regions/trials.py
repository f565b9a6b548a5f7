"""Runs the pipeline with all the loops that were found, and again without those that it refuses."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from loki_offload.analysis import Project, short_name
from loki_offload.analysis.selection import Selection
from loki_offload.analysis.sources import Sources
from loki_offload.diagnostics import Diagnostic, Location, Refusal
from loki_offload.passes import Context, Dimension, Transformation
from loki_offload.passes.transformation import flattened
from loki_offload.scheduler.outcome import Outcome
from loki_offload.scheduler.regions.marking import Candidate, Marking
from loki_offload.scheduler.regions.option import is_auto
from loki_offload.scheduler.regions.search import Search
from loki_offload.scheduler.regions.stretches import over_blocks
from loki_offload.transformations.single_column import SingleColumn
from loki_offload.transformations.single_column.model.settings import Settings

_Causes = dict[Candidate, list[Diagnostic]]
_ABOUT_NO_LOOP = ("worker-died", "cannot-keep", "leaves-device")


@dataclass(frozen=True)
class FoundLoop:
    """The fact that a block loop was found. With `causes` it stays on the host."""

    routine: str
    place: Location
    kernels: int
    causes: tuple[Diagnostic, ...]
    later_causes: Callable[[], list[Diagnostic]]  # those that later steps would find, which takes further runs
    warnings: tuple[Diagnostic, ...]  # of the passes, about the loop and its kernels


@dataclass(frozen=True)
class WithoutSource:
    """The fact that host code calls a routine in which no loop could be looked for."""

    name: str


def run_on_found_loops(
    run: Callable[[Sources, Selection], Outcome],
    pipeline: Transformation,
    project: Project,
    dimensions: Mapping[str, Dimension],
) -> Outcome:
    """`before` in the outcome is the program with its marks."""
    blocks, horizontal = _dimensions(pipeline, Context(project, dimensions=dimensions))
    words = (*blocks.indices, *blocks.sizes, *blocks.uppers, *blocks.steps, *horizontal.sizes)
    with project.sources.stopwatch.phase("finding block loops"):
        promised = any(getattr(step, "present_on_device", False) for step, _ in flattened(pipeline))
        search = Search(project, is_auto(pipeline), over_blocks(blocks, horizontal), words, promised)
        marking = Marking(search)
    trials = _Trials(run, marking)
    outcome, chosen = trials.settle()
    due = [each for each in outcome.warnings if not (search.hosts and trials.is_moot(each, chosen))]
    warnings = list(due)
    for each in marking.candidates:
        causes = tuple(trials.causes.get(each, ()))
        own = (warning for warning in due if each in chosen and each in trials.touched_by(warning, chosen))
        later = partial(trials.later_causes, each)
        fact = FoundLoop(short_name(each.routine), each.place, len(each.reached), causes, later, tuple(own))
        outcome.facts.add("", fact)
        warnings += [_stays_on_host("this block loop stays", each.place, causes)] if causes else []
    warnings += (_stays_on_host("the loops of this routine stay", each.location, (each,)) for each in search.unread)
    for name in search.without_source:
        outcome.facts.add("", WithoutSource(name))
    if search.hosts and not marking.candidates:
        warnings.append(_none_found(project.selection))
    before = Project(marking.sources(chosen), marking.selection(chosen))
    searched = tuple(dict.fromkeys(item.path for item in project.call_tree.items.values()))
    return replace(outcome, warnings=tuple(warnings), before=before, searched=searched)


class _Trials:
    def __init__(self, run: Callable[[Sources, Selection], Outcome], marking: Marking) -> None:
        self._run, self._marking = run, marking
        self.causes: _Causes = {each: [each.obstacle] for each in marking.candidates if each.obstacle}
        self._spans: dict[Path, list[tuple[range, str]]] = {}
        self._fit: set[Candidate] = set()  # each has passed on its own

    def settle(self) -> tuple[Outcome, list[Candidate]]:
        while True:
            chosen = [each for each in self._marking.candidates if each not in self.causes]
            try:
                return self._attempt(chosen), chosen
            except Refusal as refusal:
                if not (blamed := self._blame(refusal, chosen)):
                    raise
                self.causes |= blamed

    def later_causes(self, loop: Candidate) -> list[Diagnostic]:
        from loki_offload.scheduler.later_causes import later_errors

        if loop.obstacle or loop not in self.causes:
            return []
        sources, selection = self._marking.sources([loop]), self._marking.selection([loop])
        return later_errors(self.causes[loop], lambda changed: self._run(changed, selection), sources, selection)

    def touched_by(self, diagnostic: Diagnostic, chosen: list[Candidate]) -> list[Candidate]:
        """The loops in whose lines, kernels or routine it is."""
        place = diagnostic.location
        routine = self._routine_at(place) if place and diagnostic.code not in _ABOUT_NO_LOOP else None
        own = [each for each in chosen if each.routine == routine]
        inside = [each for each in own if place and place.line in each.lines]
        return inside or [*own, *(each for each in chosen if routine in each.reached)]

    def is_moot(self, warning: Diagnostic, chosen: list[Candidate]) -> bool:
        """That nothing is offloaded has a warning of its own."""
        if warning.code in ("nothing-to-do", "no-region"):
            return not chosen
        # One pipeline serves all the loops, so that one with plain arrays alone is no sign of a forgotten group.
        loops = self.touched_by(warning, chosen) if warning.code == "not-a-field" else []
        return bool(loops) and not any(each.has_views for each in loops)

    def _attempt(self, chosen: list[Candidate]) -> Outcome:
        return self._run(self._marking.sources(chosen), self._marking.selection(chosen))

    def _blame(self, refusal: Refusal, chosen: list[Candidate]) -> _Causes:
        """Nothing, if an error is not about a loop: it is then the user's to see."""
        suspects = {error: self._suspects(error, chosen) for error in _errors(refusal)}
        if not all(suspects.values()):
            return {}
        blamed: _Causes = {}
        sure = {loops[0] for loops in suspects.values() if len(loops) == 1}
        for each in sure:
            blamed[each] = [error for error, loops in suspects.items() if each in loops]
        # A kernel may be at fault for only one of its callers.
        for each in dict.fromkeys(each for loops in suspects.values() for each in loops):
            if each not in sure and each not in self._fit:
                try:
                    self._attempt([each])
                    self._fit.add(each)
                except Refusal as alone:
                    blamed[each] = _errors(alone)
        if blamed:
            return blamed
        error, loops = next(iter(suspects.items()))  # they fail only together
        return {loops[-1]: [error]}

    def _suspects(self, error: Diagnostic, chosen: list[Candidate]) -> list[Candidate]:
        place, sources = error.location, self._marking.sources(())
        if (
            error.code in _ABOUT_NO_LOOP
            or not place
            or not (place.path in sources.originals or place.path in sources.included)
        ):
            return []
        return self.touched_by(error, chosen) if self._routine_at(place) else chosen

    def _routine_at(self, place: Location) -> str | None:
        """The innermost one."""
        if place.path not in self._spans:
            project = Project(self._marking.sources(()), Selection())
            is_source = place.path in project.sources.originals
            self._spans[place.path] = [
                (range(each.location.line, each.last.location.line + 1), project.scopes.address(each))
                for each in (project.sources.file(place.path).all_routines() if is_source else ())
            ]
        return next((address for lines, address in reversed(self._spans[place.path]) if place.line in lines), None)


def _dimensions(pipeline: Transformation, context: Context) -> tuple[Dimension, Dimension]:
    columns = next((step for step, _ in flattened(pipeline) if isinstance(step, SingleColumn)), SingleColumn())
    settings = Settings(horizontal=columns.horizontal, block_dim=columns.block_dim)
    return settings.dimension("block_dim", context), settings.dimension("horizontal", context)


def _errors(refusal: Refusal) -> list[Diagnostic]:
    return [each for each in refusal.diagnostics if each.severity == "error"]


def _stays_on_host(subject: str, place: Location | None, causes: tuple[Diagnostic, ...]) -> Diagnostic:
    first = causes[0]
    notes = [f"the cause is `{first.code}`" + (f" at {first.location}" if first.location else ""), *first.notes]
    notes += [f"{len(causes) - 1} more stand in its way"] if causes[1:] else []
    return Diagnostic(
        "loop-on-host", f"{subject} on the host: {first.message}", place, first.help, (*notes,), "warning"
    )


def _none_found(selection: Selection) -> Diagnostic:
    place = next(map(selection.locations.get, selection.routines), None)
    way_out = "give the index or the count of blocks under `dimensions.block_dim`; `loki-transform survey` infers them"
    return Diagnostic("no-block-loop", "no block loop was found below the drivers", place, way_out, (), "warning")

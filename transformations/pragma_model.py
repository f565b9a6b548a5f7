"""Lowering of neutral directives."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Literal

from loki_offload.diagnostics import Refusal
from loki_offload.directives import lower, neutral_name
from loki_offload.fortran import Directive, Edit, Module, Routine, remove, replace_lines
from loki_offload.passes import Context, Model, Preserved, Tasks, Transformation
from loki_offload.transformations.facts import HostOriginal, LoopBinding

_SENTINEL = re.compile(r"\$[lL][oO][kK][iI]")  # files without it are not parsed
_BY_HAND = re.compile(r"\$loki\s+(loop|serial)", re.I)


@dataclass(frozen=True)
class PragmaModel(Transformation):
    """Spell neutral `!$loki` directives in OpenACC or OpenMP target."""

    directive: Literal["openacc", "openmp", "omp-gpu", False] | None = None
    """The model; the pipeline's by default or with `false`. `omp-gpu` is Loki's name for `openmp`."""
    keep_loki_pragmas: bool = True
    """Keep the `!$loki` lines that are only markers."""
    loop_bind: Literal["thread", "parallel"] | None = field(default=None, kw_only=True)
    """As for SingleColumn, whose value is the default."""

    def __post_init__(self) -> None:
        if self.loop_bind not in ("thread", "parallel", None):
            raise ValueError(f"`loop_bind` must be thread or parallel, not {self.loop_bind!r}")

    def chosen_directive(self) -> Model | None:
        return ("openacc" if self.directive == "openacc" else "openmp") if self.directive else None

    def transform(self, context: Context) -> Iterator[Edit]:
        if not self.loop_bind and (asked := next(context.facts.find(LoopBinding), None)):
            yield from replace(self, loop_bind=asked.binding).transform(context)
            return
        sources, tasks = context.project.sources, Tasks(context, "PragmaModel", self)
        jobs = []
        for path, addresses in {**context.reached(), **{path: [] for path in sources.edited}}.items():
            if _SENTINEL.search(sources.source(path).text):
                is_edited = path in sources.edited
                work = partial(self._lower_file, addresses, path if is_edited else None)
                jobs.append((path, partial(tasks.run, (addresses, is_edited), [path], work)))
        yield from tasks.side_by_side(jobs)

    def preserves(self) -> Preserved:
        return Preserved(effects=True)

    def _lower_file(self, addresses: list[str], edited: Path | None, context: Context) -> Iterator[Edit]:
        """Some routines with their modules, and all of a file that a pass has edited."""
        routines = [context.project.scopes.routine(each) for each in addresses]
        modules = [module for routine in routines if (module := routine.enclosing(Module))]
        if edited:
            file = context.project.sources.file(edited)
            modules += [unit for unit in file.body if isinstance(unit, Module)]
            routines += file.all_routines()
        routines = [routine for routine in routines if not _is_host_original(routine, context)]
        for unit in dict.fromkeys([*routines, *modules]):
            try:
                yield from self._lower([each for each in unit.find(Directive) if each.sentinel == "loki"], context)
            except Refusal as refusal:
                context.report(refusal.diagnostics[0])

    def _lower(self, directives: list[Directive], context: Context) -> Iterator[Edit]:
        opened: dict[str, list[tuple[bool, bool]]] = {}
        for directive in directives:
            name = neutral_name(directive)
            if not name:
                if not self.keep_loki_pragmas:
                    yield remove(directive)
                continue
            lines = lower(directive, context.directive, self.loop_bind)
            if lines and context.directive == "openmp" and name.startswith(("loop", "serial")):
                lines = [" ".join([*lines, *_implied(directive, context)])]
            # A region with nothing to move is dropped, and its end with it.
            if not name.startswith("end "):
                association = _association(directive, context) if lines and name == "structured-data" else []
                opened.setdefault(name, []).append((bool(lines), bool(association)))
                lines = [*association, *lines]
            elif starts := opened.get(name.removeprefix("end ")):
                is_kept, is_associated = starts.pop()
                lines = [*lines, *["end associate"] * is_associated] if is_kept else []
            yield replace_lines(directive, lines)


def _implied(directive: Directive, context: Context) -> list[str]:
    """A pass lists all that its own directives need."""
    if not _BY_HAND.search(directive.location.text):
        return []
    from loki_offload.transformations.implied_clauses import implied_clauses

    return implied_clauses(directive, context.project)


def _association(opening: Directive, context: Context) -> list[str]:
    if context.directive != "openmp" or "character" not in opening.source.text.lower():
        return []
    from loki_offload.transformations.string_arrays import association_for

    return association_for(opening, context.project)


def _is_host_original(routine: Routine, context: Context) -> bool:
    units = (routine, *routine.ancestors())
    return any(isinstance(unit, Routine) and context.facts.has(HostOriginal, unit) for unit in units)

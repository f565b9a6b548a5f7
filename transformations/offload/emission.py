"""The step that puts directives in the place of a plan's marks."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from loki_offload.analysis import Scope
from loki_offload.fortran import Directive, Edit, Element, Routine, replace_lines
from loki_offload.passes import Context, Preserved, Tasks, Transformation
from loki_offload.transformations.intrinsic_aliases import with_aliases
from loki_offload.transformations.offload.collapsing import collapsed
from loki_offload.transformations.offload.emitter import launch_lines, region_lines, update_lines
from loki_offload.transformations.offload.entries import Launch, Mapping, Region, Update
from loki_offload.transformations.offload.marks import may_have_marks
from loki_offload.transformations.offload.nesting import can_merge, merged, unmapped
from loki_offload.transformations.offload.plan import Placed, Plan


@dataclass(frozen=True)
class EmitPlan(Transformation):
    """Runs before directives are lowered, and before any step that does not know the plan.

    Such a step may change the directives, so from then on they are input like those written by hand. Only the
    `last` emission, after which no step looks for regions, leaves out those around launches that move nothing, and
    collapses loops.
    """

    last: bool = False

    def transform(self, context: Context) -> Iterator[Edit]:
        tasks, paths = Tasks(context, "EmitPlan", self), marked_files(context)
        jobs = [(path, partial(tasks.run, (), [path], partial(self._emit_file, path))) for path in paths]
        yield from tasks.side_by_side(jobs)

    def preserves(self) -> Preserved:
        return Preserved(effects=True)

    def _emit_file(self, path: Path, context: Context) -> Iterator[Edit]:
        project = context.project
        for routine in project.sources.file(path).all_routines():
            if may_have_marks(routine.text):
                edits = self._edits(routine, Plan(routine, context), project.scope(routine))
                yield from with_aliases(edits, routine, project)

    def _edits(self, routine: Routine, plan: Plan, scope: Scope) -> Iterator[Edit]:
        lines = self._lines(routine, plan, scope)
        launches = {placed.opening: placed.entry for placed in plan.find(Launch) if self.last}
        for mark, spelt in lines.items():
            yield from (mark in launches and collapsed(mark, launches[mark])) or [replace_lines(mark, spelt)]

    def _lines(self, routine: Routine, plan: Plan, scope: Scope) -> dict[Directive, list[str]]:
        lines: dict[Directive, list[str]] = {}
        own = [placed for placed in plan.placed if placed.key and placed.opening.enclosing(Routine) is routine]
        for placed in own:
            placed.entry = replace(placed.entry, mappings=tuple(_as_declared(m, scope) for m in placed.entry.mappings))
            if isinstance(placed.entry, Update):
                lines[placed.opening] = update_lines(placed.entry)
            elif isinstance(placed.entry, Launch):
                lines[placed.opening] = launch_lines(placed.entry)
            else:
                lines |= {end: [] for end in (placed.opening, placed.closing) if end}
        launches = [placed.opening for placed in plan.find(Launch)]
        around: list[Placed[Region]] = []
        for region in _merged([placed for placed in plan.find(Region) if placed.opening in lines]):
            assert region.closing
            around = [outer for outer in around if outer.holds(region.opening)]
            # Without a launch, the region is all that tells device code from host code.
            if not (self.last and _moves_nothing(region, around) and any(map(region.holds, launches))):
                lines[region.opening], lines[region.closing] = region_lines(region.entry)
            around.append(region)
        return lines


def marked_files(context: Context) -> list[Path]:
    sources = context.project.sources
    return [path for path in sources.edited if may_have_marks(sources.source(path).text)]


def _as_declared(mapping: Mapping, scope: Scope) -> Mapping:
    """A new name took the case of its surroundings when it was declared."""
    symbol = scope.symbols.get(mapping.text)
    return replace(mapping, text=symbol.spelling) if symbol and symbol.entities else mapping


def _moves_nothing(region: Placed[Region], around: list[Placed[Region]]) -> bool:
    lasting = (outer.entry for outer in around if region.closing and outer.holds(region.closing))
    held = [mapping for entry in lasting if not entry.condition for mapping in entry.mappings]
    return not region.entry.other_clauses and not unmapped(region.entry.mappings, held)


def _merged(regions: list[Placed[Region]]) -> list[Placed[Region]]:
    """Regions that start and end together become one, in the place of the innermost."""
    found: list[Placed[Region]] = []
    for inner in regions:
        outer = found[-1] if found else None
        if (
            outer
            and _follows(inner.opening, outer.opening)
            and _follows(outer.closing, inner.closing)
            and can_merge(outer.entry, inner.entry)
        ):
            found[-1] = replace(inner, entry=merged(outer.entry, inner.entry))
        else:
            found.append(inner)
    return found


def _follows(element: Element | None, earlier: Element | None) -> bool:
    if element is None or earlier is None or element.branch is None or element.branch is not earlier.branch:
        return False
    body = element.branch.body
    return body.index(element) == body.index(earlier) + 1

"""Removal of the device code that `!$loki remove` marks."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from loki_offload.analysis import Project, Region, home_of
from loki_offload.fortran import Directive, Edit, Element, Preprocessor, Routine, Statement, jump_labels
from loki_offload.passes import Context, Transformation
from loki_offload.transformations.block_loops import device_elements
from loki_offload.transformations.remove_calls import callees_of, note_unabridged

_MARK = re.compile(r"\$[lL][oO][kK][iI][\s&]*(?i:end\s*)?(?i:remove)")


@dataclass(frozen=True)
class RemoveMarkedRegions(Transformation):
    """Remove what stands between `!$loki remove` and `!$loki end remove` from block loops and from all that they call.

    Host code keeps it, as do the originals that SingleColumn leaves for host callers.
    """

    def _prunes_calls(self) -> bool:
        return True

    def transform(self, context: Context) -> Iterator[Edit]:
        project = context.project

        @cache
        def has_marks(path: Path) -> bool:
            return _MARK.search(project.sources.source(path).text) is not None

        items = {item.address: item for item in project.call_tree.items.values() if not item.ignored}
        if not any(has_marks(item.path) for item in items.values()):
            return
        reached: list[str] = []
        for driver in (item.routine for item in items.values() if item.role == "driver"):
            elements = device_elements(driver, project)
            regions = _marked_regions(driver, elements, context)
            yield from map(_removed, regions)
            reached += _callees_outside(regions, elements, project)
        reached = list(dict.fromkeys(reached))
        for address in (each for each in reached if each in items):
            if has_marks(project.sources.path(home_of(address))):
                kernel = items[address].routine
                regions = _marked_regions(kernel, [kernel], context)
                yield from map(_removed, regions)
                if regions:
                    note_unabridged(kernel, {each for region in regions for each in region.statements}, context)
                callees = _callees_outside(regions, [kernel], project)
            else:
                callees = [callee.address for callee in items[address].callees]
            reached += (callee for callee in dict.fromkeys(callees) if callee not in reached)


def _marked_regions(routine: Routine, elements: list[Element], context: Context) -> list[Region]:
    """The outermost ones in some elements of a routine."""
    regions, opened = [], []
    for directive in (each for element in elements for each in element.find(Directive)):
        if directive.starts_with("loki", "remove"):
            opened.append(directive)
        elif directive.starts_with("loki", "end remove"):
            opening = opened.pop() if opened else None
            if opening is None:
                _report_unpaired(directive, "no `!$loki remove` is open here", context)
            elif opening.branch is not directive.branch or opening.conditions != directive.conditions:
                _report_unpaired(directive, "the region ends in another construct or branch than it starts in", context)
            elif not opened:
                regions.append(Region(routine, opening, directive))
    for directive in opened:
        _report_unpaired(directive, "this region is never closed", context)
    for region in regions:
        labels = {statement.label for statement in region.statements}
        for jump in (each for each in routine.statements if labels.intersection(jump_labels(each))):
            if not any(other.holds(jump) for other in regions):
                message = "this jump leads into code that `!$loki remove` takes out"
                context.report(jump.error("enters-region", message, "move the label out of the region"))
    return regions


def _report_unpaired(directive: Directive, message: str, context: Context) -> None:
    way_out = "pair each `!$loki remove` with an `!$loki end remove` in the same body"
    context.report(directive.error("unpaired-region", message, way_out))


def _removed(region: Region) -> Edit:
    """FORMAT statements and macros stay, as other code may use them."""
    source = region.opening.source
    lasting = [each for each in region.statements if _serves_others(each)]
    if any(isinstance(each, Preprocessor) or each.conditions != region.opening.conditions for each in lasting):
        lasting = [each for each in region.statements if each in lasting or isinstance(each, Preprocessor)]
    text = "".join(source.text[source.line_start(each.start) : source.next_line(each.end)] for each in lasting)
    start, end = source.line_start(region.opening.start), source.next_line(region.closing.end)
    return Edit(source, start, end, text, verbatim=True)


def _serves_others(statement: Statement) -> bool:
    if isinstance(statement, Preprocessor):
        return statement.keyword in ("define", "undef")
    return not statement.executable and statement.label is not None and statement.mask.startswith("format")


def _callees_outside(regions: list[Region], elements: list[Element], project: Project) -> list[str]:
    statements = (each for element in elements for each in element.find(Statement))
    return callees_of((each for each in statements if not any(region.holds(each) for region in regions)), project)

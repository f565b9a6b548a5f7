"""Replicated files that leave the call tree before a Loki step renames them. A copy would clash with its original."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path

from loki_offload.analysis.calls.call_tree import Item
from loki_offload.analysis.project import Project
from loki_offload.diagnostics import Diagnostic, Location
from loki_offload.fortran import Call, Module, Routine
from loki_offload.loki_bridge.step import loki_steps
from loki_offload.passes import Pipeline
from loki_offload.scheduler.file_set import Placing
from loki_offload.scheduler.outcome import Outcome

EMPTY_COPY = b"! The transformed code no longer calls this file's routines, and the original stays in the build.\n"
_MARK = re.compile(r"!\$(?i:loki)\s+inline")


def needless_copies(
    pipeline: Pipeline, outcome: Outcome, placings: Mapping[Path, Placing], planning: bool
) -> tuple[set[Path], set[Path], list[Diagnostic]]:
    """Those that a plan foresees without starting Loki, which are not written, and the others, which are left empty.

    The warnings are for those that a plan leaves out wrongly.
    """
    before, steps = outcome.before, loki_steps(pipeline)
    replicated = {path for path, placing in placings.items() if placing.replicate} & _paths(before) if steps else set()
    inlines = any(
        step.classname == "InlineTransformation" and step.options.get("inline_marked", True) for step in steps
    )
    foreseen = replicated - _paths_after_inlining(before) if replicated and inlines else set()
    if planning:
        return foreseen, set(), []
    unrenamed = {path for path in replicated if _names(path, before) == _names(path, outcome.after)}
    needless = unrenamed and unrenamed - _paths(outcome.after)
    missed = foreseen and foreseen & _paths(outcome.after)
    return needless & foreseen, needless - foreseen, [_not_inlined(path) for path in sorted(missed)]


def _not_inlined(path: Path) -> Diagnostic:
    message = "Loki has not inlined every marked call of this file's routines, so a plan lacks its copy"
    way_out = "remove `!$loki inline` from the calls that stay"
    return Diagnostic("loki-warning", message, Location(path), way_out, (), "warning")


def _paths(project: Project) -> set[Path]:
    return {item.path for item in project.call_tree.items.values()}


def _names(path: Path, project: Project) -> set[str]:
    return {unit.name for unit in project.sources.file(path).body if isinstance(unit, Module | Routine)}


def _paths_after_inlining(project: Project) -> set[Path]:
    """An inlined routine hands its callees to its caller, so only the routine itself goes."""
    seeds, paths = set(project.selection.seeds), set()
    for item in project.call_tree.items.values():
        inlined = _inlined_callees(item, project)
        paths |= {callee.path for callee in item.callees if callee not in inlined}
        if seeds & {item.name, item.name.rpartition("#")[2]}:
            paths.add(item.path)
    return paths


def _is_marked(call: Call) -> bool:
    """As Loki reads a mark: in lower case, and with nothing but other directives between it and the call."""
    source, start = call.source, call.source.line_start(call.start)
    if source.text[start : call.start].strip():
        return False
    while start:
        end, start = start, source.line_start(start - 1)
        if _MARK.match(line := source.text[start:end].lstrip()):
            return True
        if not re.match(r"!\$[a-z]", line, re.IGNORECASE):
            break
    return False


def _inlined_callees(item: Item, project: Project) -> set[Item]:
    """Those that it reaches by no call but such as are marked `!$loki inline`."""
    if item.ignored or not _MARK.search(project.sources.source(item.path).text):
        return set()
    marked: set[Routine] = set()
    others: set[Routine] = set()
    for call in item.routine.find(Call):
        if invocation := project.invocation(call.callee):
            is_marked = _is_marked(call)
            is_plain = len(call.callee.parts) == len(invocation.targets) == 1
            (marked if is_marked and is_plain else others).update(invocation.routines)
    names = {routine.qualified_name for routine in marked} - {routine.qualified_name for routine in others}
    return {callee for callee in item.callees if callee.name in names}

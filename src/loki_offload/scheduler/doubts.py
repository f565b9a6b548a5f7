"""Warnings about a run that went through, but perhaps not over the code that the user meant."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from loki_offload.analysis.calls.call_tree import Item
from loki_offload.analysis.names.addresses import is_included_in_unit
from loki_offload.analysis.project import Project
from loki_offload.diagnostics import Diagnostic
from loki_offload.fortran import Routine
from loki_offload.scheduler.outcome import Outcome


def doubts_about(outcomes: Iterable[Outcome]) -> list[Diagnostic]:
    return list(dict.fromkeys(doubt for each in outcomes for doubt in (*_no_driver(each), *_twins(each.before))))


def _no_driver(outcome: Outcome) -> Iterator[Diagnostic]:
    """Some pipelines work on kernels alone, so the lack of a driver is worth a word only if nothing changed."""
    roles = {item.role for item in outcome.before.call_tree.items.values()}
    if "kernel" in roles and "driver" not in roles and not outcome.after.sources.edited:
        selection = outcome.before.selection
        place = next(map(selection.locations.get, selection.routines), None)
        message = "no routine is a driver, and nothing was changed"
        yield Diagnostic("nothing-to-do", message, place, "give one `role: driver`", (), "warning")


def _twins(project: Project) -> Iterator[Diagnostic]:
    """Routines of the call tree that two files define. A program can link only one."""
    first: dict[str, Item] = {}
    for item in project.call_tree.items.values():
        if is_included_in_unit(item.address):
            continue
        other = first.setdefault(item.name, item)
        if item.role and other.path != item.path and not item.routine.enclosing(Routine):
            message = f"`{item.routine.name}` is also defined in {other.path}, and both are transformed"
            way_out = "unless the build chooses between them, give only one of the two files with --source"
            yield Diagnostic("defined-twice", message, item.routine.header.location, way_out, (), "warning")

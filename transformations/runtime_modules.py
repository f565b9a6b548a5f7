"""Where a generated module goes in a driver's own file, and what it is called."""

from __future__ import annotations

from loki_offload.analysis import MAX_NAME_LENGTH, Project
from loki_offload.fortran import Element, File, Routine
from loki_offload.passes import fingerprint


def top_unit(routine: Routine) -> Element:
    return next(outer for outer in (routine, *routine.ancestors()) if isinstance(outer.parent, File))


def name_of(unit: Element) -> str:
    return getattr(unit, "name", "") or "main"


def module_name(prefix: str, unit: Element, project: Project, number: int = 0) -> str:
    """The unit's name is unique in a program, so files can be linked together."""
    name = f"{prefix}_{name_of(unit)}" + (f"_{number + 1}" if number else "")
    if len(name) > MAX_NAME_LENGTH or project.sources.defining(name):
        return f"{name[: MAX_NAME_LENGTH - 9]}_{fingerprint(name)[:8]}"
    return name


def start_of(unit: Element) -> Element:
    """The unit, or the `#if` before it if preprocessor branches give it several first statements."""
    assert unit.branch
    earlier = unit.branch.body[: unit.branch.body.index(unit) + 1]
    return next((element for element in earlier[::-1] if len(element.conditions) <= len(unit.last.conditions)), unit)

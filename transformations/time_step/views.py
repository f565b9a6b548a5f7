"""Which fields a call of UPDATE_VIEW or GET_VIEW on the host concerns."""

from __future__ import annotations

import re
from dataclasses import replace

from loki_offload.analysis import (
    Designator,
    FieldGroups,
    Invocation,
    Project,
    Symbol,
    components,
    symbols_on_path,
    type_of,
)
from loki_offload.diagnostics import Refusal
from loki_offload.fortran import Statement
from loki_offload.transformations.field_api import is_field
from loki_offload.transformations.field_offload.runtime import has_library_members
from loki_offload.transformations.time_step.places import Link, Place, place_of

_ZEROING = re.compile(r"get_view\s*\([^()]*,|zero\s*=")


def fields_behind(call: Invocation, groups: FieldGroups) -> list[tuple[str, ...]] | None:
    """The members that lead from the object to each field. None if the call may do more than aim views."""
    group = call.object
    if group is None or group.symbol is None or group.symbol.type is None:
        return None
    if is_field(group.symbol):
        return [()]
    try:
        return list(dict.fromkeys(source.field for source in groups.layout_of(group).values())) or None
    except Refusal:
        return None


def field_asked_for_view(designator: Designator, project: Project) -> Designator | None:
    """Where the type of a field has no source, its GET_VIEW looks like an array."""
    reference = designator.reference
    if designator.symbol is not None or len(reference.parts) < 2 or reference.parts[-1].name != "get_view":
        return None
    return project.resolve(reference.prefix(len(reference.parts) - 1))


def field_memories(
    group: Designator | None, paths: list[tuple[str, ...]], statement: Statement, project: Project
) -> list[Place] | None:
    """The public PTR of each field, unless one cannot be named."""
    places = []
    if group is None or not has_library_members(project):
        return None
    for path in paths:
        field = symbols_on_path(group.variable / path)[-1]
        place = place_of(group.variable / path, group, statement, project)
        if not (field and is_field(field) and place and place.links[-1].symbol is field):
            return None
        definition = type_of(field)
        if field.rank or (definition and "ptr" not in components(definition, project.scopes)):
            return None
        memory = Link("ptr", Symbol("ptr", field.scope, {"pointer"}), 1)
        places.append(replace(place, text=f"{place.text}%ptr", links=(*place.links, memory)))
    return places


def fills_with_zeroes(call: Invocation) -> bool:
    if call.name == "get_view":
        return len(call.arguments) > 1
    return any(_ZEROING.search(text) for text in (call.reference.key, *(body.text.lower() for body in call.routines)))

"""Reads the neutral directives of the input into entries, so that the passes meet them in the same terms."""

from __future__ import annotations

from typing import Any, cast, get_args

from loki_offload.analysis import Project
from loki_offload.directives import Clause, clauses_of, neutral_name
from loki_offload.fortran import Directive, Expression, Reference, parse_expression
from loki_offload.transformations.offload import entries
from loki_offload.transformations.offload.entries import Launch, Mapping, Region, Update

# Each has an `end` of the same name. With them is what their clause `vars` means.
REGIONS = {"structured-data": "", "device-present": "present", "device-ptr": "deviceptr"}
_UPDATES = get_args(entries.UpdateKind)
_LAUNCHES = ("loop gang", "loop gang vector", "serial")


def entry_of(directive: Directive, project: Project) -> Region | Update | Launch | None:
    name = neutral_name(directive)
    if name not in (*REGIONS, *_UPDATES, *_LAUNCHES):
        return None
    mappings: list[Mapping] = []
    others: list[str] = []
    parts: dict[str, Any] = {}
    for clause in clauses_of(directive):
        if clause.items is None and clause.name in name.split():
            continue
        word = (REGIONS.get(name) or clause.name) if clause.name == "vars" else clause.name
        if word in get_args(entries.Clause) and clause.items is not None:
            moved = cast("entries.Clause", word)
            mappings += [_mapping(item, moved, project) for item in clause.items]
        elif not (clause.items and _take(clause, parts, name in _LAUNCHES)):
            others.append(clause.node.code)
    parts |= {"mappings": tuple(mappings), "other_clauses": tuple(others)}
    if name in REGIONS:
        return Region(**parts)
    return (Update if name in _UPDATES else Launch)(**parts, kind=cast("Any", name))


def is_asynchronous(entry: Region | Update | Launch) -> bool:
    return bool(entry.queue) or any(clause.lower().startswith("async") for clause in entry.other_clauses)


def _take(clause: Clause, parts: dict[str, Any], is_launch: bool) -> bool:
    """Whether an entry has a part for the clause, which then gets it."""
    if clause.name == "if":
        parts["condition"] = clause.argument
    elif is_launch and clause.name == "vlength":
        parts["vector_length"] = clause.argument
    elif is_launch and clause.name in ("private", "firstprivate"):
        parts[clause.name] = (*parts.get(clause.name, ()), *(item.code for item in clause.items or ()))
    elif is_launch and clause.name == "reduction" and ":" in clause.argument:
        operator, _, names = clause.argument.partition(":")
        pairs = ((operator.strip(), name.strip()) for name in names.split(","))
        parts["reductions"] = (*parts.get("reductions", ()), *pairs)
    else:
        return False
    return True


def _mapping(item: Expression, clause: entries.Clause, project: Project) -> Mapping:
    """That of a COMMON block has no path."""
    reference = None if item.key.startswith("/") else parse_expression(item.statement, item.begin, item.stop)
    if not isinstance(reference, Reference):
        return Mapping(item.code, clause, ())
    designator, length = project.resolve(reference), reference.parts[-1].name_stop - item.begin
    path = [step.name for step in designator.steps] if designator else [part.name for part in reference.parts]
    return Mapping(item.code[:length], clause, tuple(path), section=item.code[length:])

"""Keeps the host's assignments in a region from allocating mapped data anew, which the device would not follow."""

from __future__ import annotations

from functools import partial

from loki_offload.analysis import Access, NameMaker, Project, has_deferred_type, intrinsic_call
from loki_offload.fortran import Assignment, Edit, builder, replace, replace_lines
from loki_offload.transformations.single_column.model.reallocation import conforming


def in_place(access: Access, new_name: NameMaker, project: Project) -> Edit:
    """Even a value that fits may get new memory, as gfortran keeps that of some results. A section never moves."""
    statement, symbol = access.statement, access.designator.symbol if access.designator else None
    if not isinstance(statement, Assignment) or access.invocation or symbol is None or has_deferred_type(symbol):
        message = f"`{access.variable}` may be allocated anew here, after the region has mapped it"
        raise statement.refusal("moves-in-region", message, "do that before the region, or assign to a section")
    call, target = partial(intrinsic_call, statement, project.scopes), statement.target
    section = builder.subscripted(target.code, [":"] * symbol.rank)
    if any(operand.reference.key == target.key for operand in conforming(statement.value, project)):
        return replace(target, section)
    stop = builder.error_stop(f"loki-offload: {access.variable} must be allocated with the shape that it is assigned")
    exists = builder.guarded(builder.expression(".not. {}", call("allocated", target)), stop)
    if not symbol.rank:
        return replace_lines(statement, [exists, statement.code])
    value = new_name("loki_value")
    old, new = call("shape", target), call("shape", value)
    if project.rank(statement.value) is None:  # it may be a scalar, which fits
        new = call("reshape", builder.array([new, old]), builder.array([symbol.rank]))
    differs = call("any", builder.joined(" /= ", [old, new]))
    body = [exists, builder.guarded(differs, stop), builder.assignment(section, value)]
    opening = builder.expression("associate ({} => ({}))", value, statement.value)
    return replace_lines(statement, [opening, *builder.indented(body), builder.end("associate")])

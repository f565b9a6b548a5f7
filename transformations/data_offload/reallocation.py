"""Keeps the host's assignments in a region from allocating mapped data anew, which the device would not follow."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from loki_offload.analysis import Access, Mode, NameMaker, Project, has_deferred_type, intrinsic_call
from loki_offload.fortran import Assignment, Edit, Routine, builder, insert_before, replace, replace_lines
from loki_offload.transformations.single_column.model.reallocation import conforming, has_own_shape


def in_place(access: Access, driver: Routine, project: Project) -> Iterator[Edit]:
    """Even a value that fits may get new memory, as gfortran keeps that of some results. A section never moves."""
    statement, symbol = access.statement, access.designator.symbol if access.designator else None
    if _surely_fits(access, project, ()):
        return
    if not isinstance(statement, Assignment) or access.invocation or symbol is None or has_deferred_type(symbol):
        message = f"`{access.variable}` may be allocated anew here, after the region has mapped it"
        raise statement.refusal("moves-in-region", message, "do that before the region, or assign to a section")
    call, target = partial(intrinsic_call, statement, project.scopes), statement.target
    section = builder.subscripted(target.code, [":"] * symbol.rank)
    stop = builder.error_stop(f"loki-offload: {access.variable} must be allocated with the shape that it is assigned")
    exists = builder.guarded(builder.expression(".not. {}", call("allocated", target)), stop)

    def tests(shape: str) -> list[str]:
        return [exists, builder.guarded(call("any", builder.joined(" /= ", [call("shape", target), shape])), stop)]

    operands = (part for part in conforming(statement.value, project) if "optional" not in part.root.attributes)
    model = next((part.reference for part in operands if project.rank(part.reference) == symbol.rank), None)
    if not symbol.rank:
        yield insert_before(statement, [exists])
    elif model and all(invocation.intrinsic for invocation in project.effects(statement).invocations):
        yield insert_before(statement, tests(call("shape", model)))
        yield replace(target, section)
    else:
        value = NameMaker(driver, project)("loki_value")
        shape = call("shape", value)
        if project.rank(statement.value) is None:  # it may be a scalar, which fits
            shape = call("reshape", builder.array([shape, call("shape", target)]), builder.array([symbol.rank]))
        opening = builder.expression("associate ({} => ({}))", value, statement.value)
        body = builder.indented([*tests(shape), builder.assignment(section, value)])
        yield replace_lines(statement, [opening, *body, builder.end("associate")])


def _surely_fits(access: Access, project: Project, callers: tuple[Routine, ...]) -> bool:
    """Whether the value has the shape of the variable itself, also wherever a callee assigns a whole allocatable."""
    statement, target = access.statement, access.designator
    if access.invocation:
        callees = (callee for callee in access.invocation.routines if callee not in callers)
        inner = ((callee, use) for callee in callees for use in project.summaries.accesses(callee))
        return all(
            _surely_fits(use, project, (*callers, callee)) for callee, use in inner if use.mode & Mode.REALLOCATE
        )
    if not (isinstance(statement, Assignment) and target and target.symbol) or has_deferred_type(target.symbol):
        return False
    return has_own_shape(statement, project)

"""Keeps allocation by assignment off the device."""

from __future__ import annotations

from collections.abc import Iterator

from loki_offload.analysis import Access, Mode, Symbol
from loki_offload.fortran import Assignment, Block, Edit, Routine, Statement, insert_before, replace
from loki_offload.fortran.builder import subscripted

from ..model.device_code import DeviceCode
from ..model.reallocation import allocates_if, allocation_before, keeps_allocation, shape_checks
from ..model.skimming import assigned_name
from .base import Step


class AssignInPlace(Step):
    """Assign to the section `z(:)` in the place of all of `z`, once it is proved or tested that this is the same."""

    needs_notes = False

    def edit(self, code: DeviceCode) -> Iterator[Edit]:
        for body in reversed(code.bodies):
            entry = [body.header] if isinstance(body, Routine) else []
            statements = [statement for statement in code.statements(body) if _may_reallocate(statement, code)]
            accesses = (access for statement in (*entry, *statements) for access in code.accesses(statement))
            for access in accesses:
                if access.mode & Mode.REALLOCATE and not access.invocation:
                    yield from _in_place(access, code)


def _may_reallocate(statement: Statement, code: DeviceCode) -> bool:
    """False if that shows without parsing it."""
    if not isinstance(statement, Assignment):
        return isinstance(statement.parent, Block)
    target = code.project.lookup(assigned_name(statement) or "", statement)
    return not isinstance(target, Symbol) or target.is_derived or target.is_indirect


def _in_place(access: Access, code: DeviceCode) -> Iterator[Edit]:
    statement, target = access.statement, access.designator
    if not isinstance(statement, Assignment) or target is None:
        message = f"INTENT(OUT) frees the allocatable members of `{access.variable}`, which a device cannot do"
        code.context.report(statement.error("device-cannot-run", message, "declare it INTENT(INOUT)"))
        return
    if not keeps_allocation(statement, target, allocation_before(statement, target, code), code):
        if not (tests := allocates_if(statement, target, code)):
            message = f"this may allocate `{access.variable}` anew, and allocation cannot be put on the device"
            way_out = "ALLOCATE it beforehand, and assign to a section such as `z(:)` or member by member"
            code.context.report(statement.error("device-cannot-run", message, way_out))
            return
        yield insert_before(statement, shape_checks(tests, access.variable, code))
    if target.symbol and target.symbol.rank:
        yield replace(statement.target, subscripted(statement.target.code, [":"] * target.symbol.rank))

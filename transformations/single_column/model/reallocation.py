"""Shows that an assignment to a whole allocatable leaves it as it is allocated."""

from __future__ import annotations

from collections.abc import Iterator

from loki_offload.analysis import ELEMENTAL_FUNCTIONS, Designator, Flow, Mode, has_deferred_type, holds_allocatables
from loki_offload.fortran import Allocation, Assignment, Expression, Operation, Parenthesised, Range, Reference, Routine
from loki_offload.symbolic import Expr

from .device_code import DeviceCode
from .shapes import Bounds, evaluated, ranges


def keeps_allocation(assignment: Assignment, target: Designator, allocated: Reference | None, code: DeviceCode) -> bool:
    """It does if the value conforms to the target itself, or has the extents that it is `allocated` with."""
    symbol = target.symbol
    if symbol is None or has_deferred_type(symbol) or holds_allocatables(symbol):
        return False
    operands = list(_conforming(assignment.value, code))
    if any(operand.reference.key == target.reference.key for operand in operands):
        return True
    if not symbol.rank:
        return allocated is not None
    known = [_extents(target, code), allocated and _allocated_extents(allocated, code)]
    return any(_extents(operand, code) in known for operand in operands)


def allocation_before(assignment: Assignment, target: Designator, code: DeviceCode) -> Reference | None:
    """The target in the routine's one ALLOCATE of it, if nothing else changes its bounds or what they are made of."""
    project, routine = code.project, assignment.enclosing(Routine)
    assert routine
    on_device = {statement for loop in code.block_loops for statement in code.statements(loop)}
    moves = [
        access
        for access in project.accesses(*routine.statements)
        if access.mode & (Mode.REPOINT | Mode.REALLOCATE) and access.variable.overlaps(target.variable)
        if not access.statement.mask.startswith("deallocate") and access.statement not in on_device
    ]
    if len(moves) != 1 or not isinstance(moves[0].statement, Allocation) or not moves[0].designator:
        return None
    allocation, allocated, flow = moves[0].statement, moves[0].designator, Flow(routine, project)
    if allocated.variable != target.variable or any(step.subscripts for step in allocated.steps[:-1]):
        return None
    bounds, between = allocated.reference.operands, flow.between(allocation, assignment)
    hold = all(flow.means_the_same(bound, assignment) and flow.is_steady(bound, between) for bound in bounds)
    return allocated.reference if hold and flow.dominates(allocation, assignment) else None


def _conforming(value: Expression, code: DeviceCode) -> Iterator[Designator]:
    """The variables in a value that have its shape, unless they are scalars."""
    if designator := code.project.resolve(value):
        rank = code.project.type(value).rank
        yield from [designator] if rank == len(ranges(designator)) else ()  # no vector subscripts
        return
    call = code.project.invocation(value) if isinstance(value, Reference) else None
    if call and not call.intrinsic:
        is_elemental = bool(call.targets) and all("elemental" in t.routine.signature.prefixes for t in call.targets)
    elif isinstance(value, Operation):
        is_elemental = not any(each.implicit for each in code.project.effects(value.statement).invocations)
    else:
        is_elemental = call.name in ELEMENTAL_FUNCTIONS if call else isinstance(value, Parenthesised)
    for operand in value.operands if is_elemental else ():
        yield from _conforming(operand, code)


def _extents(array: Designator, code: DeviceCode) -> list[Expr]:
    return [evaluated(str(axis.extent).lower(), array.reference.statement, code.project) for axis in ranges(array)]


def _allocated_extents(allocated: Reference, code: DeviceCode) -> list[Expr]:
    limits = (
        Bounds(bound.lower.key, bound.upper.key)
        if isinstance(bound, Range) and bound.lower and bound.upper
        else Bounds("1", bound.key)
        for bound in allocated.operands
    )
    return [evaluated(str(limit.extent), allocated.statement, code.project) for limit in limits]

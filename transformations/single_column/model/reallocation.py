"""Shows, or has it tested, that an assignment to a whole allocatable leaves it as it is allocated."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from loki_offload.analysis import (
    ELEMENTAL_FUNCTIONS,
    Access,
    Designator,
    Flow,
    Mode,
    Project,
    Symbol,
    has_deferred_type,
    holds_allocatables,
    intrinsic_call,
)
from loki_offload.fortran import (
    Allocation,
    Assignment,
    Expression,
    Operation,
    Parenthesised,
    Range,
    Reference,
    Routine,
    builder,
)
from loki_offload.fortran.words import names_in
from loki_offload.symbolic import Expr

from ..messages.marks import expect_messages
from .device_code import DeviceCode
from .shapes import Bounds, evaluated, ranges
from .translation import expanded


def keeps_allocation(assignment: Assignment, target: Designator, allocated: Reference | None, code: DeviceCode) -> bool:
    """It does if the value conforms to the target itself, or has the extents that it is `allocated` with."""
    symbol = target.symbol
    if symbol is None or has_deferred_type(symbol) or holds_allocatables(symbol):
        return False
    if has_own_shape(assignment, code.project):
        return True
    operands = list(conforming(assignment.value, code.project))
    if not symbol.rank:
        return allocated is not None
    known = [_extents(target, code), allocated and _allocated_extents(allocated, code)]
    if any(_extents(operand, code) in known for operand in operands):
        return True
    kernel = assignment.enclosing(Routine)
    if allocated is None or kernel is None or kernel not in code.kernels:
        return False

    def spelt_out(extents: list[Expr]) -> list[Expr]:
        """`n` and `last - first + 1` may be one value."""
        return [evaluated(expanded(str(extent), kernel, code).lower(), assignment, code.project) for extent in extents]

    wanted = spelt_out(_allocated_extents(allocated, code))
    is_steady = code.written(kernel).isdisjoint(names_in(" ".join(map(str, wanted))))
    return is_steady and any(spelt_out(_extents(operand, code)) == wanted for operand in operands)


def has_own_shape(assignment: Assignment, project: Project) -> bool:
    """Whether the value conforms to the target itself, as in `z = 2*z`."""
    return any(operand.reference.key == assignment.target.key for operand in conforming(assignment.value, project))


def allocates_if(assignment: Assignment, target: Designator, code: DeviceCode) -> list[str]:
    """The tests, to be made in turn, of whether it would allocate. There are none if it looks meant to do so."""
    symbol, root, moves = target.symbol, target.root, _moves_on_host(assignment, target, code)
    if symbol is None or has_deferred_type(symbol) or holds_allocatables(symbol) or root.is_global:
        return []
    if not moves and "dummy" not in root.attributes:
        return []
    is_allocated = intrinsic_call(assignment, code.project.scopes, "allocated", assignment.target)
    tests = [builder.expression(".not. {}", is_allocated)]
    if not symbol.rank:
        return tests
    if (operand := _shaping(assignment, symbol.rank, code)) is None:
        return []
    wanted = _extents(operand, code)
    loops = (loop for loop in code.block_loops if loop.holds(assignment) and len(target.steps) == 1)
    if any(code.varies(str(extent), loop) for loop in loops for extent in wanted):
        return []
    if any(_are_unlike(*pair, code) for move in moves for pair in zip(_given_by(move, code), wanted, strict=False)):
        return []
    return [*tests, _shapes_differ(assignment, operand, code)]


def reshapes_if(assignment: Assignment, allocations: list[Reference], code: DeviceCode) -> str | None:
    """The test of whether an allocated local would take another shape, if only the caller's arguments can tell."""
    symbol = code.project.lookup(assignment.target.name, assignment)
    if not isinstance(symbol, Symbol) or symbol.is_derived or not symbol.rank:
        return None
    if (operand := _shaping(assignment, symbol.rank, code)) is None or "dummy" not in operand.root.attributes:
        return None
    for allocated in allocations:
        if not allocated.operands:
            return None
        for given, wanted in zip(_allocated_extents(allocated, code), _extents(operand, code), strict=True):
            if given != wanted and (operand.root.name not in wanted.names or _are_unlike(given, wanted, code)):
                return None
    return _shapes_differ(assignment, operand, code)


def shape_checks(tests: list[str], variable: object, code: DeviceCode) -> list[str]:
    """The lines that stop the program where an assignment would have allocated."""
    expect_messages(code.context)
    stop = builder.error_stop(f"loki-offload: {variable} must be allocated with the shape that it is assigned")
    return [builder.guarded(test, stop) for test in tests]


def _shaping(assignment: Assignment, rank: int, code: DeviceCode) -> Designator | None:
    """An array in the value that has its shape, and is always there."""
    shaping = (operand for operand in conforming(assignment.value, code.project) if len(ranges(operand)) == rank)
    return next((operand for operand in shaping if "optional" not in operand.root.attributes), None)


def _shapes_differ(assignment: Assignment, operand: Designator, code: DeviceCode) -> str:
    call = partial(intrinsic_call, assignment, code.project.scopes)
    extents = enumerate((call("max", 0, axis.extent) for axis in ranges(operand)), 1)
    unequal = (builder.joined(" /= ", [call("size", assignment.target, number), extent]) for number, extent in extents)
    return builder.joined(" .or. ", unequal)


def allocation_before(assignment: Assignment, target: Designator, code: DeviceCode) -> Reference | None:
    """The target in the routine's one ALLOCATE of it, if nothing else changes its bounds or what they are made of."""
    project, routine = code.project, assignment.enclosing(Routine)
    assert routine
    moves = _moves_on_host(assignment, target, code)
    if len(moves) != 1 or not isinstance(moves[0].statement, Allocation) or not moves[0].designator:
        return None
    allocation, allocated, flow = moves[0].statement, moves[0].designator, Flow(routine, project)
    if allocated.variable != target.variable or any(step.subscripts for step in allocated.steps[:-1]):
        return None
    bounds, between = allocated.reference.operands, flow.between(allocation, assignment)
    hold = all(flow.means_the_same(bound, assignment) and flow.is_steady(bound, between) for bound in bounds)
    return allocated.reference if hold and flow.dominates(allocation, assignment) else None


def _moves_on_host(assignment: Assignment, target: Designator, code: DeviceCode) -> list[Access]:
    """What else may allocate it in the routine."""
    routine = assignment.enclosing(Routine)
    assert routine
    bodies = [routine] if routine in code.kernels else code.block_loops
    on_device = {statement for body in bodies for statement in code.statements(body)}
    return [
        access
        for access in code.project.accesses(*routine.statements)
        if access.mode & (Mode.REPOINT | Mode.REALLOCATE) and access.variable.overlaps(target.variable)
        if not access.statement.mask.startswith("deallocate") and access.statement not in on_device
    ]


def _given_by(move: Access, code: DeviceCode) -> list[Expr]:
    """The extents, if the statement shows them."""
    if move.designator and isinstance(move.statement, Allocation):
        return _allocated_extents(move.designator.reference, code) if move.designator.steps[-1].subscripts else []
    operands = conforming(move.statement.value, code.project) if isinstance(move.statement, Assignment) else ()
    return next(filter(None, (_extents(operand, code) for operand in operands)), [])


def _are_unlike(given: Expr, wanted: Expr, code: DeviceCode) -> bool:
    """Whether two extents differ by a number, or stand for different things. 1 is the size of a placeholder."""
    names = {str(given).lower(), str(wanted).lower()}
    dimensions = (code.settings.dimension(name, code.context).sizes for name in ("horizontal", "vertical"))
    is_placeholder = given != wanted and given.value in (0, 1)
    return bool((given - wanted).value) or is_placeholder or all(not names.isdisjoint(sizes) for sizes in dimensions)


def conforming(value: Expression, project: Project) -> Iterator[Designator]:
    """The variables in a value that have its shape, unless they are scalars."""
    if designator := project.resolve(value):
        rank = project.type(value).rank
        yield from [designator] if rank == len(ranges(designator)) else ()  # no vector subscripts
        return
    call = project.invocation(value) if isinstance(value, Reference) else None
    if call and not call.intrinsic:
        is_elemental = bool(call.targets) and all("elemental" in t.routine.signature.prefixes for t in call.targets)
    elif isinstance(value, Operation):
        is_elemental = not any(each.implicit for each in project.effects(value.statement).invocations)
    else:
        is_elemental = call.name in ELEMENTAL_FUNCTIONS if call else isinstance(value, Parenthesised)
    for operand in value.operands if is_elemental else ():
        yield from conforming(operand, project)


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

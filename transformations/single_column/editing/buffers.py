"""Arrays of the driver that exist on the device alone, with one slice for each block."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from loki_offload.analysis import Mode, Procedure, Symbol, Variable, intrinsic_call, jumps_out, symbols_on_path
from loki_offload.fortran import (
    Assignment,
    Edit,
    Element,
    Jump,
    Loop,
    Routine,
    Statement,
    builder,
    insert_after,
    insert_before,
    jump_labels,
)
from loki_offload.fortran.words import names_in, without_inquiries
from loki_offload.symbolic import formula
from loki_offload.transformations.offload import Buffer, Launch, Region
from loki_offload.transformations.syntax import directives_before

from ..model.device_code import DeviceCode, launch, routine_of, statements_in
from .additions import Additions
from .launches import plan_of, whole

_PATH = re.compile(r"[a-z][\w$%]*")
_MOST_IN_A_STATEMENT = 100  # well within the standard's limit on continuation lines


def buffer_name(work_array: str, routine: Routine, additions: Additions) -> str:
    return additions.name(routine, f"loki_tmp_{work_array}")


def block_number(loop: Loop) -> str:
    """Which iteration this is, counted from 1."""
    return _number_of(loop.control[0].code, loop)


def block_count(loop: Loop) -> str:
    """Below 1 for a loop that does not run."""
    return str(formula(builder.expression("({0} - {1} + {2})/{2}", loop.upper, loop.lower, loop.step or 1)))


def block_number_at(statement: Statement, loop: Loop, code: DeviceCode) -> str:
    """The same, by the loop's own variable for it if that has been set."""
    number = block_number(loop)
    for element in loop.body if not number.isidentifier() else ():
        if not isinstance(element, Assignment) or element.start >= statement.start or element.label is not None:
            break
        name = element.target.name
        symbol = code.project.lookup(name, element)
        is_count = isinstance(symbol, Symbol) and symbol.type and symbol.type.keyword == "integer" and not symbol.rank
        if (
            is_count
            and element.target.is_name
            and element.conditions == loop.conditions
            and code.project.lookup(name, statement) is symbol
            and code.writers(loop, name) == [element]
            and formula(element.value.code) == formula(number)
        ):
            return element.target.code
    return number


def for_each_block(
    loop: Loop, code: DeviceCode, name: str, work_array: str, own_type: str, shape: Sequence[str], exists_if: str = ""
) -> Buffer:
    """`shape` is that of one block."""
    count = intrinsic_call(loop, code.project.scopes, "max", 1, _number_of(loop.upper.code, loop))
    return Buffer(name, work_array, own_type, (*shape, count), exists_if, f"{code.address(routine_of(loop))}|{name}")


def allocate_around(
    loop: Loop, buffers: Sequence[Buffer], code: DeviceCode, additions: Additions, sizing: Sequence[str] = ()
) -> Iterator[Edit]:
    """Keep buffers on the device for all runs of a block loop. `sizing` works out the variables in their shapes."""
    if not buffers:
        return
    by_type: dict[str, list[str]] = {}
    for buffer in buffers:
        by_type.setdefault(buffer.type, []).append(builder.subscripted(buffer.name, [":"] * len(buffer.shape)))
    for own_type, entities in by_type.items():
        for start in range(0, len(entities), _MOST_IN_A_STATEMENT):
            declared = entities[start : start + _MOST_IN_A_STATEMENT]
            additions.declare(routine_of(loop), builder.declaration([own_type, "allocatable"], *declared))
    plan, names = plan_of(loop, code), [buffer.name for buffer in buffers]
    lines = [*sizing, *(line for buffer in buffers for line in plan.add_buffer(buffer))]
    sizes = " ".join([*sizing, *(bound for buffer in buffers for bound in buffer.shape)])
    first, last = _around_regions(*_around_loops(loop, sizes, code), loop, sizes, code)
    opening, closing = plan.add_region(Region(whole(names, "create")))
    yield insert_before(first, ["! Work arrays, with a slice for each block", *lines, *opening])
    yield insert_after(last, [*closing, builder.deallocate(*names)])


def _around_loops(loop: Loop, sizes: str, code: DeviceCode) -> tuple[Element, Element]:
    """The launch, or the outermost of the time loops around it that leave the sizes alone."""
    first: Element
    first, last = launch(loop)
    for outer in loop.ancestors():
        if not isinstance(outer, Loop) or outer.footer is None or outer.conditions != loop.conditions:
            break
        if _changes([outer], sizes, outer, code) or any(jumps_out([outer])) or _is_shared_out(outer):
            break
        first = last = outer
    return first, last


def _around_regions(first: Element, last: Element, loop: Loop, sizes: str, code: DeviceCode) -> tuple[Element, Element]:
    """Further out, around the regions that are there for this launch alone, so that one directive does for all."""
    plan = plan_of(loop, code)
    for region in reversed([placed for placed in plan.find(Region) if placed.is_nested and placed.holds(first)]):
        opening, closing = region.opening, region.closing
        assert opening.branch and closing
        is_level = opening.branch is first.branch and opening.conditions == closing.conditions == loop.conditions
        if not (region.key and is_level) or sum(region.holds(other.opening) for other in plan.find(Launch)) > 1:
            break
        skipped = [element for element in opening.branch.body if opening.start < element.start < first.start]
        if statements_in(skipped) and not _can_precede(skipped, sizes, loop, code):
            break
        first, last = opening, closing
    return first, last


def _can_precede(elements: list[Element], sizes: str, loop: Loop, code: DeviceCode) -> bool:
    """Whether sizes may as well be worked out before some host code, which may call routines without source."""
    if any(isinstance(statement, Jump) or jump_labels(statement) for statement in statements_in(elements)):
        return False
    meanings = (code.project.lookup(name, loop) for name in names_in(sizes))
    variables = (symbol for symbol in meanings if isinstance(symbol, Symbol) and "parameter" not in symbol.attributes)
    is_exposed = any(
        symbol.is_global or symbol.is_derived or "target" in symbol.attributes or symbol.is_indirect
        for symbol in variables
    )
    return not is_exposed and not _changes(elements, sizes, loop, code)


def _changes(elements: list[Element], sizes: str, place: Element, code: DeviceCode) -> bool:
    """Unlike device code, host code may also allocate anew the arrays whose bounds are asked for."""
    asked = names_in(sizes) - names_in(without_inquiries(sizes))
    symbols = (code.project.lookup(name, place) for element in elements for name in asked & code.written(element))
    movable = {symbol for symbol in symbols if isinstance(symbol, Symbol) and (symbol.is_indirect or symbol.is_derived)}
    accesses = code.project.accesses(*elements) if movable else ()
    if code.varies(sizes, *elements) or any(a.variable.root in movable and a.mode & Mode.REPOINT for a in accesses):
        return True
    return _may_change_unnamed(elements, sizes, place, code)


def _may_change_unnamed(elements: list[Element], sizes: str, place: Element, code: DeviceCode) -> bool:
    """Through a function, or through a pointer that may have been aimed anywhere."""
    values = without_inquiries(sizes).lower().replace(" ", "")
    if any(isinstance(code.project.lookup(name, place), Procedure) for name in names_in(values)):
        return True
    paths = (path.split("%") for path in _PATH.findall(values))
    parts = ((code.project.lookup(name, place), tuple(members)) for name, *members in paths)
    read = [_reach(Variable(root, members)) for root, members in parts if isinstance(root, Symbol)]
    if not any(read):
        return False
    changed = {access.variable for access in code.project.accesses(*elements) if access.mode & Mode.WRITE}
    written = [_reach(variable) for variable in changed]
    return any(own and other and "pointer" in own | other for own in read for other in written)


def _reach(variable: Variable) -> set[str]:
    """Which of POINTER and TARGET lie on the way to what may hold an integer."""
    *way, last = symbols_on_path(variable)
    if last and last.type and last.type.keyword in ("real", "doubleprecision", "logical", "complex", "character"):
        return set()
    return {"pointer", "target"}.intersection(a for symbol in (*way, last) if symbol for a in symbol.attributes)


def _is_shared_out(loop: Loop) -> bool:
    return any(each.sentinel != "loki" for each in directives_before(loop))


def _number_of(value: str, loop: Loop) -> str:
    return str(formula(builder.expression("({} - {})/{} + 1", value, loop.lower, loop.step or 1)))

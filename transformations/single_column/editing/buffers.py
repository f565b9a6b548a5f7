"""Arrays of the driver that exist on the device alone, with one slice for each block."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from loki_offload.analysis import Mode, Symbol, intrinsic_call, jumps_out
from loki_offload.directives import neutral
from loki_offload.fortran import Edit, Element, Loop, builder, insert_after, insert_before
from loki_offload.fortran.words import names_in, without_inquiries
from loki_offload.symbolic import formula

from ..model.device_code import DeviceCode, directives_before, launch


def block_number(loop: Loop) -> str:
    """Which iteration this is, counted from 1."""
    return _number_of(loop.control[0].code, loop)


def allocate_around(
    loop: Loop,
    shapes: Mapping[str, list[str]],
    code: DeviceCode,
    sizing: Sequence[str] = (),
    tests: Mapping[str, str] | None = None,
) -> Iterator[Edit]:
    """Keep arrays, given with the dimensions of one block, on the device for all runs of a block loop.

    `sizing` are the lines that work out variables in the shapes. A shape that asks for the bounds of an allocatable has
    one of the `tests`, and the block gets one element if that fails.
    """
    if not shapes:
        return
    count = intrinsic_call(loop, code.project.scopes, "max", 1, _number_of(loop.upper.code, loop))
    texts = {name: builder.reference(name, [*shape, count]) for name, shape in shapes.items()}
    lines = list(sizing)
    for name, text in texts.items():
        if tests and name in tests:
            stand_in = builder.reference(name, [*["1"] * len(shapes[name]), count])
            lines += builder.if_construct((tests[name], [builder.allocate(text)]), (None, [builder.allocate(stand_in)]))
        else:
            lines.append(builder.allocate(text))
    first: Element
    first, last = launch(loop)
    for outer in loop.ancestors():
        if not isinstance(outer, Loop) or outer.footer is None or outer.conditions != loop.conditions:
            break
        if _changes(outer, [*sizing, *texts.values()], code) or any(jumps_out([outer])) or _is_shared_out(outer):
            break
        first = last = outer
    yield insert_before(first, [*lines, neutral("structured-data", {"create": shapes})])
    yield insert_after(last, [neutral("end structured-data"), builder.deallocate(*shapes)])


def _changes(outer: Loop, lines: list[str], code: DeviceCode) -> bool:
    """Unlike device code, a loop on the host may also allocate anew the arrays whose bounds are asked for."""
    text = " ".join(lines)
    asked = names_in(text) - names_in(without_inquiries(text))
    symbols = (code.project.lookup(name, outer) for name in asked & code.written(outer))
    movable = {symbol for symbol in symbols if isinstance(symbol, Symbol) and (symbol.is_indirect or symbol.is_derived)}
    accesses = code.project.accesses(outer) if movable else ()
    return code.varies(text, outer) or any(a.variable.root in movable and a.mode & Mode.REPOINT for a in accesses)


def _is_shared_out(loop: Loop) -> bool:
    return any(each.sentinel != "loki" for each in directives_before(loop))


def _number_of(value: str, loop: Loop) -> str:
    return str(formula(builder.expression("({} - {})/{} + 1", value, loop.lower, loop.step or 1)))

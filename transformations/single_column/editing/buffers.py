"""Arrays of the driver that exist on the device alone, with one slice for each block."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from loki_offload.analysis import jumps_out
from loki_offload.directives import neutral
from loki_offload.fortran import Edit, Element, Loop, insert_after, insert_before
from loki_offload.symbolic import formula

from ..model.device_code import DeviceCode, directives_before, launch


def block_number(loop: Loop) -> str:
    """Which iteration this is, counted from 1."""
    return _number_of(loop.control[0].code, loop)


def allocate_around(loop: Loop, shapes: Mapping[str, list[str]], code: DeviceCode) -> Iterator[Edit]:
    """Keep arrays, given with the dimensions of one block, on the device for all runs of a block loop."""
    if not shapes:
        return
    count = f"max(1, {_number_of(loop.upper.code, loop)})"
    texts = [f"{name}({', '.join([*shape, count])})" for name, shape in shapes.items()]
    first: Element
    first, last = launch(loop)
    for outer in loop.ancestors():
        if not isinstance(outer, Loop) or outer.footer is None or outer.conditions != loop.conditions:
            break
        if code.varies(" ".join(texts), outer) or any(jumps_out([outer])) or _is_shared_out(outer):
            break
        first = last = outer
    yield insert_before(
        first, [*(f"allocate({each})" for each in texts), neutral("structured-data", {"create": shapes})]
    )
    yield insert_after(last, [neutral("end structured-data"), f"deallocate({', '.join(shapes)})"])


def _is_shared_out(loop: Loop) -> bool:
    return any(each.sentinel != "loki" for each in directives_before(loop))


def _number_of(value: str, loop: Loop) -> str:
    return str(formula(f"({value} - ({loop.lower.code}))/({loop.step.code if loop.step else 1}) + 1"))

"""Run-time tests that no cut array shares memory with another array, which would not see what its buffer holds."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from loki_offload.analysis import NUMBER_TYPES, Project, Symbol, Variable
from loki_offload.fortran import under
from loki_offload.transformations.field_api import guarded
from loki_offload.transformations.scaling.buffers import Buffer
from loki_offload.transformations.scaling.chunks import Chunks
from loki_offload.transformations.scaling.cuts import Cuts
from loki_offload.transformations.scaling.residents import Residents
from loki_offload.transformations.scaling.runtime import Additions
from loki_offload.transformations.variables import attributes_on


class _Array(NamedTuple):
    text: str
    variable: Variable
    symbol: Symbol
    is_cut: bool
    is_written: bool
    where_it_exists: Callable[[list[str]], list[str]]


def overlap_tests(
    buffers: list[Buffer], residents: Residents, cuts: Cuts, chunks: Chunks, additions: Additions, project: Project
) -> Iterator[str]:
    arrays = [each for each in _arrays(buffers, residents, cuts) if _has_address(each, project)]
    for array in arrays:
        if any(_may_clash(array, other, project) for other in arrays):
            yield from array.where_it_exists(_test(array, chunks, additions))


def _arrays(buffers: list[Buffer], residents: Residents, cuts: Cuts) -> Iterator[_Array]:
    for buffer in {each.cut.text.lower(): each for each in buffers}.values():
        cut = buffer.cut
        yield _Array(cut.text, cut.designator.variable, cut.symbol, True, cut.written, partial(_with_buffer, buffer))
    named = {access.variable for access in cuts.device_accesses if access.designator}
    for item in residents.items:
        if item.variable and item.symbol and item.variable in named and not item.mapping.section:
            is_written = cuts.written_on_device(item.variable) is not None
            yield _Array(item.text, item.variable, item.symbol, False, is_written, partial(residents.with_item, item))


def _with_buffer(buffer: Buffer, lines: list[str]) -> list[str]:
    return under(buffer.compiled, guarded([buffer.exists] if buffer.exists else [], lines))


def _has_address(array: _Array, project: Project) -> bool:
    """Whether C_LOC takes its first and last element."""
    symbol, is_assumed_size = array.symbol, any(bound.key.endswith("*") for bound in array.symbol.shape)
    is_plain = bool(symbol.rank and symbol.type and symbol.type.keyword in NUMBER_TYPES) and not is_assumed_size
    return is_plain and not attributes_on(array.variable, project).isdisjoint(("pointer", "target"))


def _may_clash(first: _Array, second: _Array, project: Project) -> bool:
    """Targets that are neither pointed to nor dummies have memory of their own."""
    matters = (first.is_cut or second.is_cut) and (first.is_written or second.is_written)
    attributes = attributes_on(first.variable, project) | attributes_on(second.variable, project)
    return first is not second and matters and not attributes.isdisjoint(("pointer", "dummy"))


def _test(array: _Array, chunks: Chunks, additions: Additions) -> list[str]:
    text, kind, address = array.text, chunks.kind, additions.imported("iso_c_binding", "c_loc", "loki_address")
    dimensions = range(1, array.symbol.rank + 1)
    corners = (",".join(f"{bound}({text},{each},{kind})" for each in dimensions) for bound in ("lbound", "ubound"))
    sizes = (f"storage_size({text},{kind})", f"size({text},kind={kind})")
    flags = (f"cut=.{str(array.is_cut).lower()}.", f"written=.{str(array.is_written).lower()}.")
    call = chunks.call("loki_check_target", *(f"{address}({text}({corner}))" for corner in corners), *sizes, *flags)
    return [f"if ({sizes[1]} > 0) {call}"]

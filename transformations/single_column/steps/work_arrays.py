"""The local arrays of a kernel that must move to the driver."""

from __future__ import annotations

import re
from typing import NamedTuple

from loki_offload.analysis import Symbol, holds_pointers, intrinsic_call, is_hidden
from loki_offload.analysis.dependence import COLUMN
from loki_offload.fortran import Block, Routine, Statement, builder
from loki_offload.fortran.words import INQUIRY, bracketed

from ..model.builds import PREPROCESS
from ..model.characters import character_length, has_default_kind, has_run_time_length
from ..model.device_code import DeviceCode, is_gang_level
from ..model.frames import SetOnEntry, is_automatic, is_small, is_work_array
from ..model.guarded_bounds import guarded_bounds, guarded_variables
from ..model.shapes import Bounds, bound_by_inquiry, declared_bounds
from ..model.skimming import words
from ..model.translation import on_entry, portable, portable_type
from .temporaries import ColumnSubscripts, OverColumns


class WorkArray(NamedTuple):
    address: str
    spelling: str


class Buffer(NamedTuple):
    """Room for a work array: its type, and the factors of its size in the portable words of some routine.

    Its `layout` tells which elements are a column's, if each thread keeps to those: their place in one dimension, in
    terms of `COLUMN`, and the true extents up to that dimension. The last dimension counts as 0, as none follows it.
    """

    array: WorkArray
    type: str
    extents: tuple[str, ...]
    layout: tuple[str, ...] = ()
    shares: tuple[int, ...] = ()  # for each size of a thread's share that the driver passes down, its number of extents
    widths: tuple[int, ...] = ()  # the extents that count columns
    bounds: tuple[str, ...] = ()  # those that the driver works out for the kernel, which might not be able to


def own_buffers(kernel: Routine, code: DeviceCode) -> dict[Symbol, Buffer]:
    project, found = code.project, {}
    # The threads of a gang cannot reach into the frame of the routine that called theirs.
    actuals = (
        each for site in code.sites[kernel] if is_gang_level(site.callee) for each in site.target.arguments.values()
    )
    lent = {designator.root for designator in map(project.resolve, actuals) if designator}
    over_columns, guarded = set(code.context.facts.find(OverColumns, kernel)), guarded_variables(kernel, code)
    facts = code.context.facts.find(ColumnSubscripts, kernel)
    pins = {name: (axis, subscript) for fact in facts for name, axis, subscript in fact.arrays}
    inner = (each for block in kernel.find(Block) for each in project.scope(block).symbols.values())
    for symbol in (*project.scope(kernel).symbols.values(), *inner):
        if is_string := has_run_time_length(symbol):
            _check_string(symbol, kernel)
        is_result = "result" in symbol.attributes and symbol.rank and not is_small(symbol, code)
        if not (is_automatic(symbol, code) or is_result or (symbol in lent and is_work_array(symbol, code))):
            continue
        entity = symbol.entities[0]
        is_set = symbol.is_derived and SetOnEntry(symbol.name) in code.context.facts.find(SetOnEntry, kernel)
        bound_to_frame = ("pointer", "allocatable") if is_set else ("pointer", "allocatable", "save")
        if is_result or symbol.owner is not kernel or holds_pointers(symbol, bound_to_frame):
            way_out = "declare it at the top of a subroutine, with a type that has no pointers or allocatables"
            message = f"`{symbol.spelling}` cannot be moved to the driver"
            code.context.report(entity.node.error("cannot-hoist", message, way_out))
            continue
        if symbol.varies or entity.conditions != kernel.conditions:
            message = f"`{symbol.spelling}` must move to the driver, but its declaration depends on the preprocessor"
            code.context.report(entity.node.error("cannot-hoist", message, PREPROCESS))
            continue
        bounds = (declared_bounds(symbol, number) for number in range(symbol.rank))
        texts = (_without_local_inquiries(str(each.extent), kernel, code) for each in bounds)
        extents = tuple(portable(text, entity.declaration, project) for text in texts)
        layout = _layout(symbol, *pins[symbol.name], extents, kernel, code) if symbol.name in pins else ()
        if is_string:  # its length counts as a first dimension
            extents = portable(character_length(symbol), entity.declaration, project), *extents
            layout = layout and (layout[0], extents[0], *layout[1:])
        array = WorkArray(f"{code.address(kernel)}|{symbol.name}", symbol.spelling)
        widths = (len(extents) - 1,) if OverColumns(symbol.name) in over_columns else ()
        ends = tuple(portable(end.code, entity.declaration, project) for end in guarded_bounds(symbol, guarded))
        own_type = "character" if is_string else portable_type(symbol, project)
        found[symbol] = Buffer(array, own_type, extents, layout, (), widths, ends)
    return found


def _without_local_inquiries(text: str, kernel: Routine, code: DeviceCode) -> str:
    """Callers know nothing of other local arrays, so their declarations must answer."""

    def answer(inquiry: re.Match[str]) -> str:
        array, function = code.project.lookup(inquiry[2].lower(), kernel.last), inquiry[1].lower()
        if not (isinstance(array, Symbol) and array.owner is kernel and is_work_array(array, code)):
            return inquiry[0]
        if is_hidden(inquiry[0].partition("(")[0].strip().lower(), kernel, code.project.scopes):
            return inquiry[0]
        every = [declared_bounds(array, n) for n in ([int(inquiry[3]) - 1] if inquiry[3] else range(array.rank))]
        sizes = (intrinsic_call(kernel, code.project.scopes, "max", 0, bounds.extent) for bounds in every)
        if function != "size" and not inquiry[3]:
            return inquiry[0]
        value = (
            builder.joined("*", sizes)
            if function == "size"
            else bound_by_inquiry(function, every[0], kernel.last, code.project)
        )
        return bracketed(_without_local_inquiries(value, kernel, code))

    return INQUIRY.sub(answer, text) if "(" in text else text


def _layout(
    array: Symbol, axis: int, subscript: str, extents: tuple[str, ...], kernel: Routine, code: DeviceCode
) -> tuple[str, ...]:
    lower = declared_bounds(array, axis).lower
    is_plain = (lower, subscript) == ("1", COLUMN)
    place = COLUMN if is_plain else on_entry(str(Bounds(lower, subscript).extent), kernel, code)
    return (place, *(*extents[:-1], "0")[: axis + 1]) if place else ()


def _check_string(symbol: Symbol, kernel: Routine) -> None:
    """Of a run-time length. Only an array of default characters may be given its storage under another length."""
    naming = [statement for statement in symbol.owner.find(Statement) if symbol.name in words(statement.mask)]
    can_move = symbol.rank and symbol.owner is kernel and "result" not in symbol.attributes and has_default_kind(symbol)
    if not can_move and len(naming) > 1:  # compilers drop one that is unused
        message = f"the length of `{symbol.spelling}` is known only at run time, and a device has no stack for that"
        way_out = "give it a constant length, or declare it at the top of a subroutine, without a kind"
        raise symbol.entities[0].node.refusal("cannot-hoist", message, way_out)

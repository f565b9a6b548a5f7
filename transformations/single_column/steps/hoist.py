"""Moves the work arrays of kernels to the driver."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from loki_offload.analysis import holds_pointers
from loki_offload.fortran import Block, Edit, Loop, Routine, Statement
from loki_offload.fortran.words import bracketed, names_in
from loki_offload.symbolic import formula
from loki_offload.transformations.facts import TEMPORARY_PREFIX

from ..editing.additions import Additions
from ..editing.buffers import allocate_around, block_number
from ..editing.references import subscripted
from ..editing.signatures import add_arguments, add_dummies, check_called_with_scalars, demote_prefix
from ..model.device_code import Body, DeviceCode, Site, is_gang_level, is_vector_loop, routine_of
from ..model.horizontal import span_of
from ..model.sections import is_automatic, is_small, is_work_array
from ..model.shapes import Bounds, declared_bounds
from ..model.translation import at_most, in_caller, on_entry, portable, portable_type
from .base import Step
from .spread_columns import OneColumn


class WorkArray(NamedTuple):
    address: str
    spelling: str
    rank: int
    column_axis: int | None


class Buffer(NamedTuple):
    """Room for a work array: its type, and the factors of its size in the portable words of some routine."""

    array: WorkArray
    type: str
    extents: tuple[str, ...]
    layout: tuple[str | None, ...] = ()  # the extents that calls really give it; only calls that agree may share it


@dataclass(frozen=True)
class _Needs:
    """A note of the buffers that a kernel takes, each with its dummy."""

    buffers: tuple[tuple[Buffer, str], ...]


class HoistTemporaries(Step):
    """A device has no stack for arrays of run-time size, so each becomes a dummy, and the driver allocates it once.

    Kernels keep their declarations: they are handed enough storage, and lay their array out in it themselves.
    """

    def edit(self, code: DeviceCode) -> Iterator[Edit]:
        additions = Additions(code.context)
        for body in code.bodies:
            routine = routine_of(body)
            own = _own_buffers(body, code) if isinstance(body, Routine) else {}
            passed: dict[Buffer, str] = {}
            for site in code.sites[body]:
                actuals = {}
                needs = [each for note in code.noted(_Needs, site.callee) for each in note.buffers]
                if needs:
                    check_called_with_scalars(site, code.project)
                for needed, dummy in needs:
                    buffer, start = _at_site(needed, site, code, additions)
                    if buffer not in passed:
                        passed[buffer] = additions.name(routine, f"{TEMPORARY_PREFIX}{buffer.array.spelling}")
                    subscripts = [start or ":", block_number(body)] if isinstance(body, Loop) else [start] * bool(start)
                    actuals[dummy] = subscripted(passed[buffer], subscripts)
                yield from add_arguments(site, actuals)
            for buffer, name in passed.items():
                shape = f", allocatable :: {name}(:,:)" if isinstance(body, Loop) else f" :: {name}(*)"
                additions.declare(routine, additions.spelt(routine, buffer.type) + shape)
            if isinstance(body, Loop):
                shapes = {name: [_size(each.extents, routine, additions)] for each, name in passed.items()}
                yield from allocate_around(body, shapes, code)
            elif taken := own | passed:
                code.note(body, _Needs(tuple(taken.items())))
                yield from add_dummies(body, list(taken.values()))
                yield from demote_prefix(body, pure=False)
        yield from additions.edits()


def _own_buffers(kernel: Routine, code: DeviceCode) -> dict[Buffer, str]:
    project, found, sizes = code.project, {}, code.settings.dimension("horizontal", code.context).sizes
    # The threads of a gang cannot reach into the frame of the routine that called theirs.
    actuals = (
        each for site in code.sites[kernel] if is_gang_level(site.callee) for each in site.target.arguments.values()
    )
    lent = {designator.root for designator in map(project.resolve, actuals) if designator}
    inner = (each for block in kernel.find(Block) for each in project.scope(block).symbols.values())
    for symbol in (*project.scope(kernel).symbols.values(), *inner):
        is_result = "result" in symbol.attributes and symbol.rank and not is_small(symbol, code)
        if not (is_automatic(symbol, code) or is_result or (symbol in lent and is_work_array(symbol, code))):
            continue
        entity = symbol.entities[0]
        if is_result or symbol.owner is not kernel or holds_pointers(symbol, ("pointer", "allocatable", "save")):
            way_out = "declare it at the top of a subroutine, with an intrinsic type"
            raise entity.node.refusal("cannot-hoist", f"`{symbol.spelling}` cannot be moved to the driver", way_out)
        if symbol.varies or entity.declaration.conditions != kernel.conditions:
            message = f"`{symbol.spelling}` must move to the driver, but its declaration depends on the preprocessor"
            raise entity.node.refusal("cannot-hoist", message, "pass --cpp with your -D and -I flags")
        bounds = (declared_bounds(symbol, number) for number in range(symbol.rank))
        extents = tuple(portable(str(each.extent), entity.declaration, project) for each in bounds)
        column_axis = next((n for n, each in enumerate(symbol.shape) if each.key.rpartition("%")[2] in sizes), None)
        array = WorkArray(f"{code.address(kernel)}|{symbol.name}", symbol.spelling, symbol.rank, column_axis)
        found[Buffer(array, portable_type(symbol, project), extents)] = symbol.spelling
    return found


def _at_site(buffer: Buffer, site: Site, code: DeviceCode, additions: Additions) -> tuple[Buffer, str]:
    """What the caller needs for a call, and the first element of the callee's share if that is not the first."""
    routine = routine_of(site.caller)

    columns = list(code.context.facts.find(OneColumn, routine)) if routine is site.caller else []

    def fixed(text: str | None, sign: int = 1) -> str:
        bound = text and at_most(text, site.statement, site.caller, code, sign)
        if not bound or any(each.index.lower() in names_in(bound) for each in columns):
            message = f"the size of `{buffer.array.spelling}` is not known before the block loop starts"
            way_out = "size it by arguments that are the same for all blocks, such as NPROMA and the number of levels"
            declared = code.project.scopes.variable(buffer.array.address, routine).root.entities[0].node.location
            raise site.statement.refusal("cannot-hoist", message, way_out, f"it is declared at {declared}")
        return bound.lower()

    exact = [in_caller(each, site, code.project) for each in buffer.extents]
    extents = tuple(map(fixed, exact))
    buffer = buffer._replace(layout=(*buffer.layout, *(each and str(formula(each.lower())) for each in exact)))
    in_columns = any(code.context.facts.find(OneColumn, site.callee)) and _keeps_columns(buffer, exact, site, code)
    spread = None if in_columns else _threads(site.caller, site.statement, code)
    if spread is None:
        return buffer._replace(extents=extents), ""
    # The callee does not keep the columns apart, so each thread brings it storage of its own.
    lower, upper = fixed(spread.span.lower, -1), fixed(spread.span.upper)
    before = additions.spelt(routine, str(formula(spread.index) - formula(lower)))
    start = f"1 + {bracketed(before)}*{_size(extents, routine, additions)}"
    return buffer._replace(extents=(*extents, str(Bounds(lower, upper).extent))), start


def _keeps_columns(buffer: Buffer, extents: list[str | None], site: Site, code: DeviceCode) -> bool:
    """Whether each element stays with one column from call to call. Threads need not be at the same call."""
    last = buffer.array.column_axis
    strides = extents if last is None or len(extents) > buffer.array.rank else extents[: last + 1]
    text = " ".join(filter(None, strides))
    for loop in site.statement.ancestors():
        if isinstance(loop, Loop) and is_vector_loop(loop):
            return not code.varies(text, loop)
    return on_entry(text, site.caller, code) is not None


def _threads(body: Body, statement: Statement, code: DeviceCode) -> OneColumn | None:
    """The threads that run a statement side by side."""
    for loop in statement.ancestors():
        if isinstance(loop, Loop) and is_vector_loop(loop):
            return OneColumn(loop.control[0].code, span_of(loop))
    return next(code.context.facts.find(OneColumn, body), None) if isinstance(body, Routine) else None


def _size(extents: tuple[str, ...], routine: Routine, additions: Additions) -> str:
    first, *others = (
        f"max(1, {each})" if formula(each).terms else str(max(1, formula(each).constant)) for each in extents
    )
    return additions.spelt(routine, "*".join([f"int({first}, {additions.long(routine)})", *others]))

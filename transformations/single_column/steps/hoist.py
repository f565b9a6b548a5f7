"""Moves the work arrays of kernels to the driver."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from loki_offload.analysis.dependence import COLUMN
from loki_offload.diagnostics import Diagnostic
from loki_offload.fortran import Edit, Loop, Routine, Statement, builder, cased, replace
from loki_offload.fortran.words import names_in
from loki_offload.symbolic import formula
from loki_offload.transformations.notes import plain_data
from loki_offload.transformations.offload import KeptBy

from ..editing.additions import Additions
from ..editing.buffers import allocate_around, block_number_at, buffer_name, for_each_block
from ..editing.signatures import add_arguments, add_dummies, check_called_with_scalars, demote_prefix
from ..editing.sizes import Sizes, is_size_of_grid, long_integer, product
from ..levels.keepers import keeper
from ..model.actuals import in_caller
from ..model.builds import check_modules_exist
from ..model.device_code import Body, DeviceCode, Site, is_vector_loop, routine_of
from ..model.device_writes import note_writes
from ..model.guarded_bounds import GuardedBounds, guarded_bounds, guarded_variables
from ..model.horizontal import span_of
from ..model.path_conditions import fixed_on_entry, path_conditions
from ..model.shapes import Bounds
from ..model.translation import on_entry
from ..sizing.rooms import Rooms
from ..sizing.upper_bounds import at_most
from .base import Step
from .lending import Lenders
from .spread_columns import OneColumn
from .work_arrays import Buffer, own_buffers


class _Need(NamedTuple):
    buffer: Buffer
    storage: str
    bounds: tuple[str, ...] = ()  # the names for those of the buffer
    shares: tuple[str, ...] = ()
    conditions: tuple[str, ...] = ()  # unless all these hold, no call comes to the kernel that declares it

    @property
    def names(self) -> tuple[str, ...]:
        return self.storage, *self.bounds, *self.shares


@plain_data
class _Needs:
    """A note of the buffers that a kernel takes."""

    needs: tuple[_Need, ...]


class _Slots:
    """The storage that a body needs for its calls."""

    def __init__(self) -> None:
        self.needs: dict[Hashable, _Need] = {}
        self.calls: dict[str, list[Statement]] = {}  # by storage
        self._taken = Counter[Hashable]()

    def start_call(self) -> None:
        self._taken.clear()

    def take(self, kind: Hashable) -> Hashable:
        """The first slot of a kind that the call at hand has not taken."""
        self._taken[kind] += 1
        return kind, self._taken[kind]


class HoistTemporaries(Step):
    """A device has no stack for arrays of run-time size, so each becomes a dummy, and the driver allocates it once.

    Kernels keep their declarations: they are handed enough storage, and lay their array out in it themselves.
    """

    surveys = (note_writes,)

    def edit(self, code: DeviceCode) -> Iterator[Edit]:
        additions = Additions(code.context)
        for body in code.bodies:
            routine = routine_of(body)
            slots = _Slots()
            passed = slots.needs
            rooms = Rooms(body, code, additions)
            buffers = own_buffers(body, code) if isinstance(body, Routine) else {}
            lenders = Lenders(buffers, code)
            for site in code.sites[body]:
                yield from add_arguments(site, _actuals(site, slots, lenders, rooms, code, additions))
            yield from rooms.tests.edits()
            if isinstance(body, Loop):
                yield from _allocated(slots, rooms, body, code, additions)
                continue
            own = []
            for array, buffer in buffers.items():
                if statement := keeper(array.name, body, code):
                    code.context.facts.add(buffer.array.address, KeptBy(statement.location))
                guarded = guarded_bounds(array, guarded_variables(body, code))
                bounds = _bound_names(buffer, routine, additions)
                yield from (replace(end, cased(routine, name)) for end, name in zip(guarded, bounds, strict=True))
                facts = (fact for fact in code.context.facts.find(GuardedBounds, body) if fact.array == array.name)
                own.append(_Need(buffer, array.spelling, bounds, (), next((fact.conditions for fact in facts), ())))
            if dummies := [name for need in (*own, *passed.values()) for name in need.bounds]:
                additions.declare(routine, builder.declaration(["integer", "value"], *dummies), first=True)
            for buffer, name, _, shares, _ in passed.values():
                own_type = additions.spelt(routine, buffer.type)
                additions.declare(routine, builder.declaration(own_type, builder.subscripted(name, ["*"])))
                if shares:
                    additions.declare(
                        routine, builder.declaration([long_integer(routine, additions), "value"], *shares)
                    )
            if needs := (*own, *passed.values()):
                code.note(body, _Needs(needs))
                yield from add_dummies(body, [name for need in needs for name in need.names])
                yield from demote_prefix(body, pure=False)
        yield from additions.edits()


def _allocated(slots: _Slots, rooms: Rooms, loop: Loop, code: DeviceCode, additions: Additions) -> Iterator[Edit]:
    sizes, buffers = Sizes(loop, code, additions), []
    for buffer, name, bounds, shares, conditions in slots.needs.values():
        array, own_type = buffer.array.spelling, additions.spelt(routine_of(loop), buffer.type)
        counts, ends = dict(zip(shares, buffer.shares, strict=True)), dict(zip(bounds, buffer.bounds, strict=True))
        size = sizes.of(buffer.extents, conditions, counts, ends, array, slots.calls[name])
        entry = for_each_block(loop, code, name, array, own_type, [size])
        buffers.append(dataclasses.replace(entry, declared=buffer.array.address))
    return allocate_around(loop, buffers, code, additions, [*rooms.lines, *sizes.lines])


def _bound_names(buffer: Buffer, routine: Routine, additions: Additions) -> tuple[str, ...]:
    return tuple(additions.name(routine, f"loki_bound_{buffer.array.spelling}") for _ in buffer.bounds)


def _actuals(
    site: Site, slots: _Slots, lenders: Lenders, rooms: Rooms, code: DeviceCode, additions: Additions
) -> dict[str, str]:
    """What a call gives for the buffers of its callee. The caller's own needs are added to `slots`."""
    body, routine = site.caller, routine_of(site.caller)
    needs = [need for note in code.noted(_Needs, site.callee) for need in note.needs]
    if not needs:
        return {}
    check_called_with_scalars(site, code.project)
    actuals: dict[str, str] = {}
    reached = fixed_on_entry(path_conditions(site.statement, body, code), body, code)
    block = block_number_at(site.statement, body, code) if isinstance(body, Loop) else ""
    placed: dict[object, tuple[Buffer, str]] = {}
    passed = slots.needs
    slots.start_call()
    threads = _vector_loop_around(site.statement) or body
    lenders.start_call(site, threads if _threads(body, site.statement, code) else None)
    for need in needs:
        needed = need.buffer
        # A kernel near the driver passes on the work arrays of all below it, and most are laid out alike.
        array = needed.array
        key = array.address.rpartition("|")[0] == code.address(site.callee), needed[2:]
        if key not in placed:
            placed[key] = _at_site(needed, site, rooms, code)
        buffer, threads_before = Buffer(array, needed.type, *placed[key][0][2:]), placed[key][1]
        further = fixed_on_entry(
            (in_caller(condition, site, code.project) for condition in need.conditions), body, code
        )
        conditions = tuple(dict.fromkeys((*reached, *further)))
        # A call finds nothing in its work arrays, so the next may have their storage. Threads need not be at the same
        # call, so the two must give each column the same elements.
        is_private = buffer.bounds or buffer.shares or not site.invocation.is_call
        if not (is_private or threads_before or needed.shares) and (lent := lenders.take(buffer)):
            actuals[need.storage] = lent
            continue
        slot = slots.take(buffer if is_private else (buffer[1:], conditions))
        if slot in passed:
            own = passed[slot]._replace(conditions=tuple(filter(conditions.__contains__, passed[slot].conditions)))
        else:
            storage, bounds = buffer_name(array.spelling, routine, additions), _bound_names(buffer, routine, additions)
            shares = tuple(additions.name(routine, f"loki_share_{array.spelling}") for _ in buffer.shares)
            own = _Need(buffer, storage, bounds, shares, conditions)
        passed[slot], names, start = own, own.names, ""
        slots.calls.setdefault(own.storage, []).append(site.statement)
        # A driver declares a buffer in all builds, but works out its size only in those that have the call.
        for_all_builds = (buffer.type, *(() if block else (*buffer.extents, *buffer.bounds, *further)))
        check_modules_exist(" ".join(for_all_builds), site.statement, routine, code.project)
        if threads_before:
            is_passed = len(buffer.shares) > len(needed.shares)
            share = names[-1] if is_passed else product(buffer.extents[:-1], routine, additions)
            start = builder.expression("1 + {}*{}", additions.spelt(routine, threads_before), share)
        subscripts = [start or ":", block] if block else [start] * bool(start)
        actuals |= zip(need.names, (builder.subscripted(names[0], subscripts), *names[1:]), strict=False)
    return actuals


def _at_site(buffer: Buffer, site: Site, rooms: Rooms, code: DeviceCode) -> tuple[Buffer, str]:
    """What the caller needs for a call, and how many threads have their shares before this one if each has its own."""
    routine = routine_of(site.caller)

    columns = list(code.context.facts.find(OneColumn, routine)) if routine is site.caller else []

    unknown: list[str | None] = []

    def checked(bound: str | None) -> str:
        if bound and not any(each.index.lower() in names_in(bound) for each in columns):
            return bound.lower()
        if not unknown:
            code.context.report(_unknown_size(buffer, site, code))
        unknown.append(bound)
        return "1"

    # A size that rests on an absent argument is that of an array which this call does not come to.
    absent = set(site.callee.dummies).difference(site.target.arguments)
    exact, ends = (
        ["1" if names_in(text) & absent else in_caller(text, site, code.project, code.context) for text in texts]
        for texts in (buffer.extents, buffer.bounds)
    )
    buffer = buffer._replace(bounds=tuple(checked(end and rooms.for_bound(end, site)) for end in ends))
    extents = tuple(checked(text and rooms.for_extent(text, site, n in buffer.widths)) for n, text in enumerate(exact))
    spread = _threads(site.caller, site.statement, code)
    layout = _layout_at(buffer, site, absent, code) if any(code.context.facts.find(OneColumn, site.callee)) else ()
    buffer = buffer._replace(layout=layout)
    if spread is None or layout:
        return buffer._replace(extents=extents), ""
    # The callee does not keep the columns apart, so each thread brings it storage of its own.
    loop = _vector_loop_around(site.statement)
    is_steady = not (loop and code.varies(" ".join(spread.span), loop))
    lower = at_most(spread.span.lower, site.statement, site.caller, code, -1) or spread.span.lower
    # Only the driver tests whether a size can be worked out, and the callee may never come to it.
    is_callees_own = buffer.array.address.rpartition("|")[0] == code.address(site.callee)
    for_all = (*extents, checked(rooms.for_extent(str(Bounds(lower, spread.span.upper).extent), site, is_steady)))
    buffer = buffer._replace(widths=(*buffer.widths, len(extents)))
    if not ((is_callees_own and not buffer.bounds) or is_size_of_grid(for_all, site.caller, code)):
        buffer = buffer._replace(shares=(*buffer.shares, len(extents)))
    layout = str(Bounds(lower.lower(), COLUMN).extent), *extents, "0"
    return buffer._replace(extents=for_all, layout=layout), str(formula(spread.index) - formula(lower.lower()))


def _unknown_size(buffer: Buffer, site: Site, code: DeviceCode) -> Diagnostic:
    array = code.project.scopes.variable(buffer.array.address, routine_of(site.caller)).root
    message = f"the size of `{buffer.array.spelling}` is not known before the block loop starts"
    way_out = "limit the size that this call passes, as in `min(n, nmax)`, by a value that is the same for all blocks"
    return site.statement.error(
        "cannot-hoist", message, way_out, f"it is declared at {array.entities[0].node.location}"
    )


def _layout_at(buffer: Buffer, site: Site, absent: set[str], code: DeviceCode) -> tuple[str, ...]:
    """The layout in the caller's words, if it is the same whenever a thread comes to the call."""
    loop, layout = _vector_loop_around(site.statement), []
    for text in buffer.layout:
        if text not in (COLUMN, "0"):
            given = "1" if names_in(text) & absent else in_caller(text, site, code.project, code.context)
            steady = given and (on_entry(given, site.caller, code) if loop is None else given)
            if not steady or (loop and code.varies(steady, loop)):
                return ()
            text = str(formula(steady.lower()))
        layout.append(text)
    return tuple(layout)


def _threads(body: Body, statement: Statement, code: DeviceCode) -> OneColumn | None:
    """The threads that run a statement side by side."""
    if loop := _vector_loop_around(statement):
        return OneColumn(loop.control[0].code, span_of(loop))
    return next(code.context.facts.find(OneColumn, body), None) if isinstance(body, Routine) else None


def _vector_loop_around(statement: Statement) -> Loop | None:
    return next((outer for outer in statement.ancestors() if isinstance(outer, Loop) and is_vector_loop(outer)), None)

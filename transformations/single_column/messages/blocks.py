"""Gives each block its own copy of a status, text or flag that all blocks write, and defers jumps after a failure."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import takewhile

from loki_offload.analysis import Designator, Mode, Variable, jump_target, jumps_out
from loki_offload.analysis.dependence import Iterations, common_constant
from loki_offload.fortran import Assignment, Edit, Element, Loop, builder, insert_after, insert_before, replace_lines
from loki_offload.transformations.field_api import existence_tests
from loki_offload.transformations.notes import plain_data
from loki_offload.transformations.offload import Region
from loki_offload.transformations.syntax import squeezed

from ..editing.additions import Additions
from ..editing.buffers import block_count, block_number
from ..editing.launches import around_host_code, plan_of, whole
from ..editing.references import rewrite_all
from ..model.columns import privatisation_of_blocks
from ..model.device_code import DeviceCode, launch, routine_of
from ..model.horizontal import note_helpers
from ..model.path_conditions import is_always_reached
from ..model.relevance import only_for_drivers
from ..model.touches import Touches, note_touches
from ..steps.base import Step
from ..steps.sweeps import Sweeps
from . import marks
from .copies import likeness_of, unset_status
from .statuses import AlsoStatus, Statuses, has_one_target, note_status_texts, one_scalar, sets_whole


@plain_data
class _MayShare:
    """A note that a block loop needs to know what its kernels do to some scalars."""


@only_for_drivers
def _note_sharing(code: DeviceCode) -> None:
    if any(_candidates(loop, code) for loop in code.block_loops):
        code.note("", _MayShare())


class ShareOutcomes(Step):
    """After the launch, the host takes the values of the first block that failed, or else the last that were set."""

    surveys = (_note_sharing,)

    def prepare(self, sweeps: Sweeps) -> None:
        if sweeps.context.notes.has(_MayShare, ""):
            sweeps.downwards(note_helpers)
            sweeps.upwards([note_touches, note_status_texts])

    @only_for_drivers
    def edit(self, code: DeviceCode) -> Iterator[Edit]:
        additions = Additions(code.context)
        for loop in code.block_loops:
            yield from _Sharing(loop, code, additions).edits()
        yield from additions.edits()


def _candidates(loop: Loop, code: DeviceCode) -> list[Variable]:
    """The integers and strings of which each block writes the same one. A flag matters only if it is read later."""
    found, is_promised = dict[Variable, None](), bool(code.settings.error_status)
    for access in (access for statement in code.statements(loop) for access in code.accesses(statement)):
        scalar = access.designator if access.mode & Mode.WRITE else None
        if not (scalar and scalar.symbol and scalar.symbol.type) or loop.holds(scalar.root.owner):
            continue
        keyword, statement = scalar.symbol.type.keyword, access.statement
        is_constant = isinstance(statement, Assignment) and not code.varies(statement.value.code, loop)
        may_be_flag = keyword == "integer" and (access.dummy or is_constant)
        if (may_be_flag or (is_promised and keyword in ("integer", "character"))) and _is_fixed(scalar, loop, code):
            found[access.variable] = None
    flow = privatisation_of_blocks(loop, code) if found and not is_promised else None
    return [part for part in found if not flow or flow.read_after(part.root, Iterations.of(loop))]


def _is_fixed(scalar: Designator, loop: Loop, code: DeviceCode) -> bool:
    subscripts = " ".join(part.code for part in scalar.reference.operands)
    return code.project.rank(scalar.reference) == 0 and not code.varies(subscripts, loop)


class _Sharing:
    def __init__(self, loop: Loop, code: DeviceCode, additions: Additions) -> None:
        self._loop, self._code, self._additions, self._driver = loop, code, additions, routine_of(loop)
        self._statuses = Statuses.of(loop, code)
        jumps = jumps_out(loop.body, loop) if code.settings.error_status else ()
        exits = (jump for jump in jumps if has_one_target(jump) and (loop.name or jump.enclosing(Loop) is loop))
        self._exits = {jump: status for jump in exits if (status := self._statuses.on_failure(jump)) is not None}
        self._further = [jump for jump in self._exits if jump_target(jump) is not loop]
        self._scalars = self._shared()
        self._renamed: dict[str, str] = {}

    def edits(self) -> Iterator[Edit]:
        if not (self._scalars or self._exits):
            return
        loop, code, number = self._loop, self._code, block_number(self._loop)
        slots = builder.triplet(0, self._additions.intrinsic(self._driver, "max", 0, block_count(loop)))
        block = self._additions.variable(self._driver, "loki_each_block", "integer")
        opening, copies, failed = list[str](), dict[str, Designator](), list[str]()
        for scalar in self._scalars:
            likeness = likeness_of(scalar, self._driver, code, self._additions)
            name = self._array(f"loki_{scalar.steps[-1].name}", likeness.type)
            self._renamed[scalar.reference.key] = builder.subscripted(name, [number]) + likeness.substring
            opening += [*likeness.set_up, builder.allocate(f"{name}({slots})"), f"{name}(:) = {scalar.reference.code}"]
            copies[name] = scalar
            if self._statuses.is_status(scalar):
                code.context.facts.add(self._driver, AlsoStatus(name.lower()))
                failed.append(f"{name}({block}) /= 0")
        names, left = list(copies), self._array("loki_left", "integer") if self._exits else ""
        if left:
            opening += [builder.allocate(f"{left}({slots})"), f"{left}(:) = 0"]
            names, failed = [*names, left], [*failed, f"{left}({block}) /= 0"]
        start, end = plan_of(loop, code).add_region(Region(whole(names, "inout")))
        fetch, send = around_host_code([scalar.root for scalar in self._scalars], loop, code)
        comment = "! Each block has its own copy of these. Element 0 keeps the old value"
        yield insert_before(launch(loop)[0], [comment, *fetch, *opening, *start])
        after = [*end, *self._choice(copies, failed, block), *self._indices_at_exit(left), *send]
        pick, jumps = self._jumps_further(left, block)
        yield insert_after(launch(loop)[1], [*after, *pick, builder.deallocate(*names), *jumps])
        yield from self._within(left)

    def _shared(self) -> list[Designator]:
        loop, code, statuses = self._loop, self._code, self._statuses
        candidates = _candidates(loop, code)
        groups = Touches.of_part(code).by_variable(loop.body) if candidates else {}
        found, texts = list[Designator](), list[Designator]()
        for group in (groups[variable] for variable in candidates if variable in groups):
            scalar = one_scalar(group, [loop], code)
            is_named = any(is_always_reached(touch.statement, loop) for touch in group)
            if not scalar or not (is_named or not existence_tests(scalar, len(scalar.steps))):
                continue
            if statuses.is_status(scalar) or (common_constant(group) and self._is_read_later(scalar)):
                found.append(scalar)
            elif statuses.is_message(scalar, group, loop.body):
                texts.append(scalar)
        accesses = (access for statement in code.statements(loop) for access in code.accesses(statement))
        written = (access.designator for access in accesses if access.mode & Mode.WRITE and access.designator)
        return found + texts if any(map(statuses.is_status, written)) else found

    def _is_read_later(self, scalar: Designator) -> bool:
        flow = privatisation_of_blocks(self._loop, self._code)
        return flow.read_after(scalar.root, Iterations.of(self._loop)) is not None

    def _array(self, wish: str, portable_type: str) -> str:
        name = self._additions.name(self._driver, wish)
        specifiers = [self._additions.spelt(self._driver, portable_type), "allocatable"]
        self._additions.declare(self._driver, builder.declaration(specifiers, f"{name}(:)"))
        return name

    def _within(self, left: str) -> Iterator[Edit]:
        statements = self._code.statements(self._loop)
        yield from rewrite_all(statements if self._renamed else (), lambda used: self._renamed.get(used.key))
        for number, (jump, status) in enumerate(self._exits.items(), 1):
            marks.expect_messages(self._code.context)
            test = unset_status(self._renamed.get(squeezed(status), status))
            flag = builder.assignment(builder.subscripted(left, [block_number(self._loop)]), number)
            yield replace_lines(jump, [*test, flag, marks.mark(marks.LEAVE), f"cycle {self._loop.name}".rstrip()])

    def _jumps_further(self, left: str, block: str) -> tuple[list[str], list[str]]:
        """The lines that find the jump of the first block that left, and those that make it if it is no plain EXIT."""
        if not self._further:
            return [], []
        taken = self._additions.variable(self._driver, "loki_block_jump", "integer")
        last = self._additions.intrinsic(self._driver, "ubound", left, 1)
        pick = builder.do_loop(block, [0, last], [f"{taken} = {left}({block})", f"if ({taken} /= 0) exit"])
        numbered = (pair for pair in enumerate(self._exits, 1) if pair[1] in self._further)
        return pick, [builder.guarded(f"{taken} == {number}", jump.code) for number, jump in numbered]

    def _choice(self, copies: dict[str, Designator], failed: list[str], block: str) -> list[str]:
        if not copies:
            return []
        taken = {name: builder.assignment(scalar.reference, f"{name}({block})") for name, scalar in copies.items()}
        body = [
            line if self._is_always_set(copies[name]) else builder.guarded(f"{name}({block}) /= {name}(0)", line)
            for name, line in taken.items()
        ]
        if failed:
            of_failure = (line for name, line in taken.items() if self._goes_with_failure(copies[name]))
            body += builder.if_construct((builder.joined(" .or. ", failed), [*of_failure, "exit"]))
        last = self._additions.intrinsic(self._driver, "ubound", next(iter(copies)), 1)
        return ["! The first block that failed decides"] * bool(failed) + builder.do_loop(block, [1, last], body)

    def _is_always_set(self, scalar: Designator) -> bool:
        """Whether it is a text of which the last block's counts, even if that is the old one again."""
        uses = (use for use in self._code.uses(self._loop, scalar.root.name) if use.variable == scalar.variable)
        return self._statuses.is_text(scalar) and any(sets_whole(use, self._loop) for use in uses)

    def _goes_with_failure(self, scalar: Designator) -> bool:
        return self._statuses.is_status(scalar) or self._statuses.is_text(scalar)

    def _indices_at_exit(self, left: str) -> list[str]:
        """Later code may ask which block it was."""
        loop, code = self._loop, self._code
        steps, unset = list[Element](), code.written(loop) - {loop.variable}
        for step in takewhile(self._is_index_step, loop.body):
            read = {access.variable.root.name for access in code.accesses(step.first) if access.mode & Mode.READ}
            if unset.isdisjoint(read):  # or it is a sum, which the device has made already
                steps.append(step)
                unset -= code.written(step)
        indices = map(code.project.resolve, [loop.control[0], *(step.first.expressions[0] for step in steps)])
        if not left or not (self._further or any(index and self._is_read_later(index) for index in indices)):
            return []
        leave = builder.guarded(f"{builder.subscripted(left, [block_number(loop)])} /= 0", "exit")
        return builder.do_loop(loop.control[0], loop.control[1:], [*(step.first.code for step in steps), leave])

    def _is_index_step(self, element: object) -> bool:
        if not isinstance(element, Assignment) or element.conditions != self._loop.conditions:
            return False
        effects, shared = self._code.project.effects(element), {scalar.root for scalar in self._scalars}
        roots = [access.variable.root for access in effects.accesses]
        is_plain = not any(root.rank or root.is_derived or root in shared for root in roots)
        return is_plain and all(call.intrinsic for call in effects.invocations)

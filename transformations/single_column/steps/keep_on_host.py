"""Leaves on the host what a block loop does for the host's sake."""

from __future__ import annotations

from collections.abc import Iterator

from loki_offload.analysis import Mode, Symbol, jump_target, jumps_out
from loki_offload.analysis.dependence import Iterations, common_operator, reduction_operator
from loki_offload.fortran import (
    Assignment,
    Branch,
    Call,
    Construct,
    Edit,
    Element,
    If,
    Jump,
    Loop,
    Module,
    Statement,
    builder,
    compiled_when,
    insert_after,
    jump_labels,
    remove,
    under,
)
from loki_offload.transformations.notes import plain_data

from ..model.columns import privatisation_of_blocks
from ..model.device_code import DeviceCode, launch
from ..model.device_writes import is_stale_member, is_written_on_device, note_writes
from ..model.horizontal import note_helpers
from ..model.relevance import only_for_drivers
from ..model.touches import Touches, note_touches
from .base import Step
from .sweeps import Sweeps


@plain_data
class _MayFold:
    """A note that a block loop needs to know what all its kernels touch."""


@only_for_drivers
def _note_folding(code: DeviceCode) -> None:
    if any(_Replay(loop, code).may_fold() for loop in code.block_loops):
        code.note("", _MayFold())


class KeepOnHost(Step):
    """Repeat the index arithmetic of a block loop in a loop on the host, if the host needs it.

    That is so for calls of disabled routines, such as timers, which move there, and for scalars that are used later.
    """

    surveys = (note_writes, _note_folding)

    def prepare(self, sweeps: Sweeps) -> None:
        if sweeps.context.notes.has(_MayFold, ""):
            sweeps.downwards(note_helpers)
            sweeps.upwards([note_touches])

    @only_for_drivers
    def edit(self, code: DeviceCode) -> Iterator[Edit]:
        for loop in code.block_loops:
            yield from _Replay(loop, code).edits()


class _Replay:
    def __init__(self, loop: Loop, code: DeviceCode) -> None:
        self._loop, self._code = loop, code
        self._statements = code.statements(loop)
        self._calls = [each for each in self._statements if self._is_host_call(each)]
        self._writers: dict[Symbol, list[Statement]] = {}
        for statement in (each for each in self._statements if each not in self._calls):
            for access in (each for each in code.accesses(statement) if each.mode & Mode.WRITE):
                self._writers.setdefault(access.variable.root, []).append(statement)
        self._kept: set[Statement] = set()

    def edits(self) -> Iterator[Edit]:
        loop, used_later = self._loop, self._used_later()
        for call in self._calls:
            if not self._keep(call) or self._feeds_device(call):
                message = "this call stays on the host, but it shares values with the device code of the loop"
                raise call.refusal(
                    "host-call", message, "move it out of the block loop, or list it under `remove_calls`"
                )
        for symbol, use in used_later.items():
            for writer in (each for each in self._writers.get(symbol, ()) if not self._keep(each)):
                message = (
                    f"`{symbol.spelling}` is used after the block loop, with the value that the last block gave it"
                )
                way_out = "store one value for each block, or make it a reduction such as `x = max(x, ...)`"
                if self._code.settings.error_status:
                    way_out += "; `error_status` covers integers, and the strings that are set along with them"
                else:
                    way_out += "; for an error and its message, promise `error_status`"
                raise writer.refusal("block-dependence", message, way_out, f"it is used at {use.location}")
        if self._calls or used_later:
            yield from map(remove, self._calls)
            lines = [_opening(loop.branches[0]), *self._lines(loop.body, loop), builder.end("do")]
            yield insert_after(launch(loop)[1], ["! What the block loop does on the host", *lines])

    def _is_host_call(self, statement: Statement) -> bool:
        invocation = self._code.project.invocation(statement.callee) if isinstance(statement, Call) else None
        if invocation is None or not self._code.project.excludes(invocation):
            return False
        return invocation.name != "update_view"

    def _used_later(self) -> dict[Symbol, Statement]:
        code, loop = self._code, self._loop
        groups = Touches.of_part(code).by_variable([loop]) if self.may_fold() else {}
        folded = {variable.root for variable, group in groups.items() if common_operator(group)}
        counter = [each.variable.root for each in code.accesses(loop.header) if each.mode & Mode.WRITE]
        # A module's variable can only be a reduction, which shows once kernels take it as an argument.
        written = (each for each in self._writers if not isinstance(each.owner, Module))
        scalars = [each for each in [*counter, *written] if not (each.rank or each.is_derived or each in folded)]
        flow = privatisation_of_blocks(loop, code)
        return {symbol: read for symbol in scalars if (read := flow.read_after(symbol, Iterations.of(loop)))}

    def _only_folds(self, symbol: Symbol) -> bool:
        """Whether the device code makes a variable a reduction over blocks."""
        accesses = (access for writer in self._writers.get(symbol, ()) for access in self._code.accesses(writer))
        writes = [access for access in accesses if access.variable.root is symbol and access.mode & Mode.WRITE]
        return bool(writes) and all(reduction_operator(access, self._code.project) for access in writes)

    def _may_be_skipped(self, statement: Statement) -> bool:
        """Whether a jump, which the host's loop does not repeat, has a say in how often a statement runs."""
        jumps = self._loop.find(Jump)
        targets = (
            jump_target(jump) for jump in jumps if jump.start < statement.start or jump_target(jump) is not self._loop
        )
        return (
            any(jumps_out(self._loop.body, self._loop))
            or any(target and target.holds(statement) for target in targets)
            or any(other.start < statement.start and jump_labels(other) for other in self._statements)
        )

    def may_fold(self) -> bool:
        """Only a scalar that a kernel writes or an assignment folds into is worth the look into every kernel."""
        accesses = (each for statement in self._statements for each in self._code.accesses(statement))
        return any(
            each.mode & Mode.WRITE
            and each.variable.root in self._writers
            and not each.variable.root.rank
            and (each.invocation or reduction_operator(each, self._code.project))
            for each in accesses
        )

    def _keep(self, statement: Statement) -> bool:
        """Take a statement into the host's loop with all that it depends on, if the host can run that."""
        if statement in self._kept:
            return True
        self._kept.add(statement)
        effects, parent = self._code.project.effects(statement), statement.parent
        is_header = isinstance(parent, If | Loop) and any(branch.header is statement for branch in parent.branches)
        computes = (is_header or isinstance(statement, Assignment)) and all(
            each.intrinsic for each in effects.invocations
        )
        if not (computes or statement in self._calls) or self._may_be_skipped(statement):
            return False
        if any(access.mode & Mode.WRITE and self._only_folds(access.variable.root) for access in effects.accesses):
            return False  # the device has counted it already
        needed = [each.header for around in statement.ancestors() if self._is_inner(around) for each in around.branches]
        unnamed = (access for access in effects.accesses if access.mode & Mode.READ and not access.designator)
        if not computes and any(access.variable.root in self._writers for access in unnamed):
            return False  # the callee itself reads what the device writes
        accesses = (access for access in effects.accesses if computes or access.designator)
        for variable in (access.variable for access in accesses if access.mode & Mode.READ):
            if variable.root.rank and self._is_device_data(variable.root, statement):
                return False
            if variable.members and is_stale_member(variable, self._loop, self._code):
                return False
            needed += self._writers.get(variable.root, [])
        return all(self._keep(each) for each in needed)

    def _is_device_data(self, symbol: Symbol, statement: Statement) -> bool:
        """Only a table of indices that no block loop writes is taken to have the same values on the host."""
        is_table = symbol.type is not None and symbol.type.keyword == "integer" and "pointer" not in symbol.attributes
        return statement in self._calls or not is_table or is_written_on_device(symbol.name, self._code)

    def _feeds_device(self, call: Statement) -> bool:
        """Whether the call may set something that the rest of the loop reads."""
        for access in self._code.accesses(call):
            symbol = access.variable.root
            if access.mode & Mode.WRITE and symbol.name != self._loop.variable and symbol.intent != "in":
                is_set_anew = any(each.parent is self._loop for each in self._writers.get(symbol, ()))
                others = (each for each in self._statements if each not in self._calls)
                readers = (each for each in others if each.start > call.start or not is_set_anew)
                if any(each.variable.root is symbol for reader in readers for each in self._code.accesses(reader)):
                    return True
        return False

    def _is_inner(self, construct: Construct) -> bool:
        return construct is not self._loop and self._loop.holds(construct)

    def _lines(self, elements: list[Element], around: Construct) -> list[str]:
        lines = []
        for element in (each for each in elements if each.first in self._kept):
            own = [element.code] if isinstance(element, Statement) else []
            for branch in element.branches if isinstance(element, Construct) else ():
                own += [_opening(branch), *self._lines(branch.body, branch.construct)]
            if isinstance(element, Construct):
                own.append(builder.end("do" if isinstance(element, Loop) else "if"))
            lines += under(compiled_when([element.conditions], around.conditions), builder.indented(own))
        return lines


def _opening(branch: Branch) -> str:
    """The header of a branch of an IF or DO, without the name and label that the original keeps."""
    construct, given = branch.construct, branch.header.expressions
    if isinstance(construct, Loop):
        return builder.do(*given) if construct.control else builder.expression("do while ({})", *given)
    if branch.header is construct.header:
        return builder.if_then(given[0])
    return builder.expression("else if ({}) then", given[0]) if given else "else"

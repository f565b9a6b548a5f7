"""The calls of the runtime that take the place of one output statement or mark."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from loki_offload.analysis import DEFAULT
from loki_offload.fortran import Assignment, Edit, Expression, InputOutput, Loop, Routine, builder

from ..editing.additions import Additions
from ..model.device_code import DeviceCode
from ..model.horizontal import direction_of
from . import marks
from .output import output_of, postfix
from .runtime import Runtime


class Records:
    """For one place, at which `log` is the block's log and `cursor` that of the thread.

    The `inner` edits add arguments to the functions that the statement calls.
    """

    def __init__(
        self,
        routine: Routine,
        log: str,
        cursor: str,
        inner: list[Edit],
        runtime: Runtime,
        additions: Additions,
        code: DeviceCode,
    ) -> None:
        self._routine, self._runtime, self._additions, self._project = routine, runtime, additions, code.project
        self.log, self.cursor, self._inner = log, cursor, inner

    def call(self, name: str, *arguments: builder.Operand) -> str:
        return builder.call(builder.reference(self._runtime.name(self._routine, name), map(self._text, arguments)))

    def on_log(self, name: str, *arguments: builder.Operand) -> str:
        return self.call(name, self.log, self.cursor, *arguments)

    def of_column(self, loop: Loop) -> str:
        column = builder.text_of(self._plain_integer(loop.control[0]))
        return self.call("start_column", self.cursor, f"-{column}" if direction_of(loop) < 0 else column)

    def of_output(self, statement: InputOutput) -> list[str]:
        output = output_of(statement, self._project)
        if output.unit and output.is_internal:
            return [self.on_log("format", output.format), *self._puts(output.items), self.on_log("end_in", output.unit)]
        unit = self._plain_integer(output.unit) if output.unit else self._runtime.name(self._routine, "stdout")
        if statement.keyword == "flush":
            return [self.on_log("flush", unit)]
        start = self.on_log("write", unit, output.format, output.advance or "'yes'")
        return [start, *self._puts(output.items), self.on_log("end")]

    def of_assignment(self, assignment: Assignment) -> list[str]:
        return [self.on_log("format", "' '"), *self._puts([assignment.value]), self.on_log("end_in", assignment.target)]

    def of_argument(self, value: Expression, handle: str) -> list[str]:
        return [self.on_log("format", "' '"), *self._puts([value]), self.on_log("end_as", handle)]

    def of_mark(self, key: str, items: Sequence[Expression]) -> list[str]:
        if key == marks.NEXT_LOOP:
            return [self.call("next_loop", self.cursor, self._plain_integer(items[0]))]
        if key == marks.LEAVE:
            return [self.call("leave", self.log)]
        if key == marks.FAILURE:
            return [self.on_log("offer", items[0], ".true."), *self._puts(items[1:]), self.on_log("end")]
        if key == marks.CHANGE:
            tests = (builder.joined(" /= ", pair) for pair in zip(items[::2], items[1::2], strict=True))
            offer = [self.on_log("offer", 0, ".false."), *self._puts(items[::2]), self.on_log("end")]
            return builder.if_construct((builder.joined(" .or. ", tests), offer))
        if key == marks.CHOICE:
            taken = (self.on_log("take", item) for item in items[:0:-1])
            return [self.on_log("choose", items[0]), *taken, self.on_log("join")]
        return [self.on_log("abort", key), *self._puts(items), self.on_log("end")]

    def _puts(self, items: Iterable[Expression]) -> Iterator[str]:
        for item in items:
            if loop := InputOutput.implied_loop(item):
                yield from builder.do_loop(loop[1][0], loop[1][1:], self._puts(loop[0]))
                continue
            for step in postfix(item, self._project):
                yield (
                    self.on_log("apply", self._runtime.name(self._routine, step))
                    if isinstance(step, str)
                    else self._put(step)
                )

    def _put(self, value: Expression) -> str:
        found = self._project.type(value)
        is_odd_logical = found.category == "logical" and found.kind != DEFAULT
        given = (
            self._additions.intrinsic(self._routine, "logical", self._text(value))
            if is_odd_logical
            else self._text(value)
        )
        name = self._runtime.put(self._routine, found.category, 2 if found.rank is None else found.rank)
        return builder.call(builder.reference(name, [self.log, self.cursor, given]))

    def _plain_integer(self, value: Expression) -> builder.Operand:
        is_plain = self._project.type(value).kind == DEFAULT
        return value if is_plain else self._additions.intrinsic(self._routine, "int", self._text(value))

    def _text(self, value: builder.Operand) -> builder.Operand:
        if not isinstance(value, Expression):
            return value
        added = {edit.start: edit.text for edit in self._inner}
        ends = (value.statement.fragment(value.begin, stop) for stop in range(value.begin + 1, value.stop + 1))
        return "".join(part.code[-1] + added.get(part.end, "") for part in ends) if added else value

"""The host's code around a launch that has messages."""

from __future__ import annotations

from collections.abc import Iterable

from loki_offload.analysis import Symbol
from loki_offload.fortran import Loop, builder
from loki_offload.transformations.facts import HostHelper
from loki_offload.transformations.offload import Mapping, Region, Update
from loki_offload.transformations.scaling.request import request_for
from loki_offload.transformations.syntax import STATUS_TESTS

from ..editing.additions import Additions
from ..editing.buffers import block_count
from ..editing.launches import around_host_code, plan_of, planned_launch, whole
from ..model.device_code import DeviceCode, routine_of
from .aborts import Abort
from .runtime import Runtime
from .texts import HANDLE_LENGTH, Texts, is_shorter

BYTES_IN_CHUNKS = 16384  # for each block, where logs move with every chunk and count against a budget


class Replay:
    """`logs` has a log for each block, and `filled` says which of them the host must fetch."""

    def __init__(self, loop: Loop, runtime: Runtime, additions: Additions, code: DeviceCode) -> None:
        self._loop, self._runtime, self._additions, self._code = loop, runtime, additions, code
        self._driver = driver = routine_of(loop)
        self._word = runtime.name(driver, "word")
        self.logs = additions.variable(driver, "loki_logs", f"integer(kind={self._word}), allocatable", shape="::")
        self.filled = additions.variable(driver, "loki_filled", "integer, allocatable", shape=":")
        self._abort = additions.variable(driver, "loki_first_abort", f"integer(kind={self._word})", shape="3")

    def lines(self, aborts: Iterable[str]) -> tuple[list[str], list[str]]:
        """Those before the launch, and those after it."""
        code, plan = self._code, plan_of(self._loop, self._code)
        in_chunks = request_for(self._driver, code.context).streams
        size = code.settings.message_bytes or (BYTES_IN_CHUNKS if in_chunks else 0)
        count = self._additions.intrinsic(self._driver, "int", block_count(self._loop), self._word)
        open_logs, close_logs = plan.add_region(Region(whole([self.logs], "inout" if in_chunks else "create")))
        open_flags, close_flags = plan.add_region(Region(whole([self.filled], "inout")))
        before = ["! A log for the messages of each block", self._call("open", count, size), *open_logs, *open_flags]
        after = [*close_flags, *([] if in_chunks else self._fetch()), *close_logs]
        after += ["! The messages, in the order of the blocks", self._call("replay", self._abort)]
        return before, [*after, *self._aborts(aborts), *self._texts(), builder.deallocate(self.logs, self.filled)]

    def _call(self, name: str, *arguments: builder.Operand) -> str:
        return builder.call(builder.reference(self._helper(name), [self.logs, self.filled, *arguments]))

    def _helper(self, name: str) -> str:
        local = self._runtime.name(self._driver, name)
        self._code.context.facts.add(self._driver, HostHelper(self._driver.qualified_name, local.lower()))
        return local

    def _fetch(self) -> list[str]:
        block = self._additions.variable(self._driver, "loki_logged", "integer")
        log = Mapping(self.logs, "host", (self.logs.lower(),), shares_memory=False, section=f"(:,{block})")
        update = plan_of(self._loop, self._code).add_update(Update((log,)))
        count = self._additions.intrinsic(self._driver, "size", self.filled)
        return builder.do_loop(block, [1, count], builder.if_construct((f"{self.filled}({block}) /= 0", update)))

    def _aborts(self, keys: Iterable[str]) -> list[str]:
        branches = [
            (f"{self._abort}(1) == {key}", [self._statement(next(self._code.context.facts.find(Abort, key)))])
            for key in keys
        ]
        if any(lines[0].startswith("call") for _, lines in branches):
            stop = builder.error_stop("loki-offload: an abort routine has returned")
            return [*builder.if_construct(*branches), builder.guarded(f"{self._abort}(1) /= 0", stop)]
        return builder.if_construct(*branches) if branches else []

    def _statement(self, abort: Abort) -> str:
        driver, recorded = self._driver, []
        for number, value in enumerate(abort.values, 1):
            text = builder.reference(self._helper(value.category), [self.logs, self._abort, number])
            if value.category != "character":
                kind = [self._additions.spelt(driver, value.kind)] if value.kind else []
                conversion = "int" if value.category == "integer" else value.category
                kind = kind or (["kind(1.0)"] if conversion == "real" else [])
                text = self._additions.intrinsic(driver, conversion, text, *kind)
            recorded.append(f"{value.keyword}={text}" if value.keyword else text)
        arguments = [argument or recorded.pop(0) for argument in abort.arguments]
        if abort.callee:
            if "$" not in abort.callee:  # an external keeps its name, by which the kernel's original calls it
                self._code.context.facts.add(driver, HostHelper(driver.qualified_name, abort.callee))
            return builder.call(builder.reference(self._additions.spelt(driver, abort.callee), arguments))
        lead = "," if arguments and arguments[0].lower().startswith("quiet") else ""
        return f"{abort.keyword}{lead} {', '.join(arguments)}".rstrip()

    def _texts(self) -> list[str]:
        """The strings that outlast the launch get the texts that their handles stand for."""
        loop, code = self._loop, self._code
        own = planned_launch(loop, code).entry.own_variables
        strings = [s for s in Texts.of(loop, code).filled if s.name not in own and not loop.holds(s.owner)]
        buffers = {buffer.name.lower() for buffer in plan_of(loop, code).buffers}
        lines = [line for string in strings if string.name not in buffers for line in self._filled_in(string)]
        any_filled = self._additions.intrinsic(self._driver, "any", f"{self.filled} /= 0")
        return builder.if_construct((any_filled, lines)) if lines else []

    def _filled_in(self, string: Symbol) -> list[str]:
        if not string.rank or string.shape[-1].key.endswith("*") or is_shorter(string, HANDLE_LENGTH, self._code):
            message = f"the host cannot put the text that the device writes into `{string.spelling}`"
            way_out = f"make it an array of known size, of strings with at least {HANDLE_LENGTH} characters"
            raise Texts.of(self._loop, self._code).filled[string].refusal("device-io", message, way_out)
        fetch, send = around_host_code([string], self._loop, self._code)
        call = self._call("fill_in", string.spelling, self._additions.intrinsic(self._driver, "size", string.spelling))
        tests = [
            self._additions.intrinsic(self._driver, test, string.spelling)
            for attribute, test in STATUS_TESTS.items()
            if attribute in string.attributes
        ]
        return builder.only_if(tests, [*fetch, call, *send])

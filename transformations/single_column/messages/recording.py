"""Hands the log of its block to all device code that has messages, and has a thread leave after an abort."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby

from loki_offload.analysis import jump_target
from loki_offload.fortran import (
    Edit,
    Element,
    File,
    InputOutput,
    Jump,
    Loop,
    Routine,
    Statement,
    append,
    builder,
    cased,
    insert_after,
    insert_before,
    remove,
    replace,
    replace_lines,
)
from loki_offload.transformations.notes import plain_data
from loki_offload.transformations.syntax import directives_before

from ..editing.additions import Additions
from ..editing.buffers import block_number
from ..editing.launches import privatise
from ..editing.signatures import add_arguments, add_dummies, check_called_with_scalars, demote_prefix
from ..model.device_code import Body, DeviceCode, Site, is_vector_loop, launch, routine_of
from . import marks
from .aborts import abort_of, is_deferred_stop
from .records import Records
from .replay import Replay
from .runtime import Runtime
from .texts import HANDLE_LENGTH, Texts


@plain_data
class _Logs:
    """A note that a kernel takes a log and a cursor, with the keys of the aborts that it may come to."""

    dummies: tuple[str, str]
    aborts: tuple[str, ...]
    may_stop: bool


def record_messages(code: DeviceCode) -> Iterator[Edit]:
    additions, runtimes = Additions(code.context), dict[File, Runtime]()
    for body in code.bodies:
        statements = code.statements(body)
        outputs: list[Statement] = [statement for statement in statements if isinstance(statement, InputOutput)]
        # These are the tests that earlier steps have added. The STOP after the mark of an abort is for the analyses.
        ends = {end for mark in outputs if _is_abort(mark) for end in _after(mark)[:1] if isinstance(end, Jump)}
        outputs += (stop for stop in statements if is_deferred_stop(stop, body) and stop not in ends)
        sites = [site for site in code.sites[body] if code.noted(_Logs, site.callee)]
        texts = Texts.of(body, code)
        for problem in texts.problems():
            code.context.report(problem)
        if sites or texts.deferred_arguments or any(marks.key_of(statement) != marks.LEAVE for statement in outputs):
            file = body.enclosing(File)
            assert file
            runtime = runtimes.get(file) or runtimes.setdefault(file, Runtime(file, code.context, additions))
            yield from _Recording(body, outputs, sites, runtime, additions, code).edits()
            yield from map(remove, sorted(ends, key=lambda stop: stop.start))
        else:
            yield from map(remove, outputs)
    yield from (edit for runtime in runtimes.values() for edit in runtime.edits())
    yield from additions.edits()


class _Recording:
    def __init__(
        self,
        body: Body,
        outputs: list[Statement],
        sites: list[Site],
        runtime: Runtime,
        additions: Additions,
        code: DeviceCode,
    ) -> None:
        self._body, self._outputs, self._runtime, self._additions, self._code = body, outputs, runtime, additions, code
        self._routine = routine = routine_of(body)
        self._sites = [(site, code.noted(_Logs, site.callee)[0]) for site in sites]
        self._assignments = sorted(Texts.of(body, code).deferred, key=lambda statement: statement.start)
        self._arguments = Texts.of(body, code).deferred_arguments
        self._handles: dict[Loop | None, list[str]] = {}  # for those, by vector loop
        self._replaced: set[Element] = {*outputs, *self._assignments}
        self._stopping = list(dict.fromkeys(site.statement for site, note in self._sites if note.may_stop))
        self._aborts = {key for _, note in self._sites for key in note.aborts}
        self._type = f"integer(kind={self._name('word')})"
        self._cursor = self._cursor_named("loki_at")
        self._names: dict[Loop, str] = {}  # of the loops that a thread or block may have to leave
        if isinstance(body, Loop):
            self._replay = Replay(body, runtime, additions, code)
            self._log = builder.subscripted(self._replay.logs, [":", block_number(body)])
        else:
            self._log = additions.variable(routine, "loki_log", self._type, shape="*")

    def edits(self) -> Iterator[Edit]:
        body, code = self._body, self._code
        yield from map(self._recorded, self._outputs)
        for assignment in self._assignments:
            yield replace_lines(assignment, self._at(assignment).of_assignment(assignment))
        yield from self._deferring_arguments()
        for site, note in self._sites:
            check_called_with_scalars(site, code.project)
            yield from () if self._is_rewritten(site) else self._passing(site, note)
        for statement in (statement for statement in self._stopping if statement not in self._replaced):
            yield from self._leaving_after(statement)
        places = [*self._replaced, *(actual.statement for actual in self._arguments)]
        places += (site.statement for site, _ in self._sites)
        for loop in sorted(filter(None, set(map(_vector_loop, places))), key=lambda loop: loop.start):
            yield from self._around_columns(loop)
        if isinstance(body, Loop):
            yield from self._around_block(body)
        else:
            may_stop = self._aborts or self._stopping or marks.CHOICE in map(marks.key_of, self._outputs)
            code.note(body, _Logs((self._log, self._cursor), tuple(sorted(self._aborts)), bool(may_stop)))
            yield from add_dummies(body, [self._log, self._cursor])
            yield from demote_prefix(body, pure=False)

    def _name(self, name: str) -> str:
        return self._runtime.name(self._routine, name)

    def _cursor_named(self, wish: str) -> str:
        return self._additions.variable(self._routine, wish, self._type, shape=[self._name("cursor")])

    def _cursor_at(self, place: Element) -> str:
        return self._cursor_named("loki_thread_at") if _vector_loop(place) else self._cursor

    def _at(self, place: Element) -> Records:
        within = (pair for pair in self._sites if pair[0].statement is place and self._is_rewritten(pair[0]))
        inner = [edit for site, note in within for edit in self._passing(site, note)]
        cursor = self._cursor_at(place)
        return Records(self._routine, self._log, cursor, inner, self._runtime, self._additions, self._code)

    def _is_rewritten(self, site: Site) -> bool:
        around = (actual for actual in self._arguments if actual.statement is site.statement)
        begin = site.invocation.reference.begin
        return site.statement in self._replaced or any(actual.begin <= begin < actual.stop for actual in around)

    def _deferring_arguments(self) -> Iterator[Edit]:
        for call, actuals in groupby(self._arguments, key=lambda actual: actual.statement):
            loop = _vector_loop(call)
            for number, actual in enumerate(actuals, 1):
                wish = f"loki_{'thread_' if loop else ''}text{number}"
                handle = self._additions.variable(self._routine, wish, f"character(len={HANDLE_LENGTH})")
                self._handles.setdefault(loop, []).append(handle)
                yield insert_before(call, self._at(call).of_argument(actual, handle))
                yield replace(actual, cased(call, handle))

    def _private(self, loop: Loop | None, cursor: str) -> list[str]:
        return [cursor, *dict.fromkeys(self._handles.get(loop, ()))]

    def _passing(self, site: Site, note: _Logs) -> Iterator[Edit]:
        return add_arguments(site, dict(zip(note.dummies, (self._log, self._cursor_at(site.statement)), strict=True)))

    def _recorded(self, statement: Statement) -> Edit:
        key, records = marks.key_of(statement), self._at(statement)
        if isinstance(statement, Jump):
            key, items = abort_of(statement, self._code) or ("", [])
            lines = [f"! On the host: {statement.code}", *records.of_mark(key, items)] if key else [statement.code]
        elif isinstance(statement, InputOutput) and not key:
            lines = records.of_output(statement)
        else:
            lines = records.of_mark(key, marks.items_of(statement))
        if key.isdecimal():
            self._aborts.add(key)
            lines += self._leaving(statement)
        elif statement in self._stopping or key == marks.CHOICE:
            lines += self._leaving_if_stopped(statement)
        return replace_lines(statement, lines)

    def _leaving(self, place: Element) -> list[str]:
        loop = _vector_loop(place) or self._body
        if isinstance(loop, Routine):
            return ["return"]
        if loop not in self._names:
            wish = "loki_blocks" if loop is self._body else "loki_columns"
            self._names[loop] = loop.name or self._additions.name(self._routine, wish)
        return [*([self._end_of_block(loop)] if loop is self._body else []), f"cycle {self._names[loop]}"]

    def _leaving_if_stopped(self, place: Element) -> list[str]:
        return builder.only_if([f"{self._cursor_at(place)}({self._name('stopped')}) /= 0"], self._leaving(place))

    def _leaving_after(self, statement: Statement) -> Iterator[Edit]:
        """A function in the test of a construct is followed by any of its branches, or by none."""
        construct = statement.parent
        if not construct or all(branch.header is not statement for branch in construct.branches):
            is_last = isinstance(self._body, Loop) and self._body.body[-1] is statement
            if statement in self._code.statements(self._body) and not is_last:
                yield insert_after(statement, self._leaving_if_stopped(statement))
            return
        later = (branch for branch in construct.branches if branch.header.start >= statement.start)
        for first in (branch.body[0] for branch in later if branch.body):
            yield insert_before(first, self._leaving_if_stopped(first))
        last = _after(construct)[0] if isinstance(construct, Loop) and is_vector_loop(construct) else construct
        yield insert_after(last, self._leaving_if_stopped(construct))

    def _around_columns(self, loop: Loop) -> Iterator[Edit]:
        inside, (closing, *later) = self._at(loop.last if loop.footer else loop.body[0]), _after(loop)
        private = ", ".join(self._private(loop, inside.cursor))
        yield append(next(directives_before(loop)), cased(loop, f" private({private})"))
        yield insert_after(loop.header, [inside.of_column(loop)])
        if not any(marks.key_of(element.first) == marks.CHOICE for element in later[:1]):
            check = self._leaving_if_stopped(loop) if loop in self._names else []
            yield insert_after(closing, [self._at(loop).on_log("join"), *check])
        yield from _ended(loop, self._names.get(loop, loop.name), [])

    def _end_of_block(self, loop: Loop) -> str:
        filled = builder.subscripted(self._replay.filled, [block_number(loop)])
        return builder.assignment(filled, builder.reference(self._name("is_filled"), [self._log]))

    def _around_block(self, loop: Loop) -> Iterator[Edit]:
        words = self._additions.intrinsic(self._routine, "size", self._replay.logs, 1)
        number = self._additions.intrinsic(self._routine, "int", block_number(loop), self._name("word"))
        yield insert_after(loop.header, [self._at(loop).on_log("start", words, number)])
        yield from privatise(loop, self._code, self._private(None, self._cursor))
        for jump in (jump for jump in loop.find(Jump) if jump_target(jump) is loop):
            yield insert_before(jump, [self._end_of_block(loop)])
        yield from _ended(loop, self._names.get(loop, loop.name), [self._end_of_block(loop)])
        before, after = self._replay.lines(sorted(self._aborts))
        yield insert_before(launch(loop)[0], before)
        yield insert_after(launch(loop)[1], after)


def _ended(loop: Loop, name: str, last: list[str]) -> Iterator[Edit]:
    """Give a parallel loop a name, and some last lines in each turn. For that it needs an END DO."""
    if name != loop.name or (last and not loop.footer):
        yield replace(loop.header.fragment(0, loop.control[0].begin), cased(loop, f"{name}: do " if name else "do "))
        if not loop.footer:
            yield insert_before(_after(loop)[0], [*last, builder.end("do", name).rstrip()])
    if loop.footer:
        yield insert_before(loop.footer, last)
        yield from [append(loop.footer, cased(loop, f" {name}"))] if name != loop.name else ()


def _is_abort(statement: Statement) -> bool:
    return marks.key_of(statement).isdecimal()


def _vector_loop(place: Element) -> Loop | None:
    loops = (outer for outer in place.ancestors() if isinstance(outer, Loop) and outer.header is not place)
    return next(filter(is_vector_loop, loops), None)


def _after(element: Element) -> list[Element]:
    siblings = element.branch.body if element.branch else []
    return siblings[siblings.index(element) + 1 :]

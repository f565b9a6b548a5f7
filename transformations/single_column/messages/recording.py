"""Hands the log of its block to all device code that has messages, and has a thread leave after an abort."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from loki_offload.analysis import jump_target
from loki_offload.fortran import (
    Construct,
    Directive,
    Edit,
    Element,
    File,
    InputOutput,
    Jump,
    Loop,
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
from loki_offload.passes import Context
from loki_offload.transformations.syntax import directives_before

from ..editing.additions import Additions
from ..editing.buffers import block_number
from ..editing.launches import privatise
from ..editing.signatures import add_arguments, add_dummies, check_called_with_scalars, demote_prefix
from ..model.device_code import Body, DeviceCode, Site, is_vector_loop, launch, routine_of
from ..steps.base import Step
from . import marks
from .records import Records
from .replay import Replay
from .runtime import Runtime
from .texts import Texts, note_texts


@dataclass(frozen=True)
class _Logs:
    """A note that a kernel takes a log and a cursor, with the keys of the aborts that it may come to."""

    dummies: tuple[str, str]
    aborts: tuple[str, ...]
    may_stop: bool


class RecordMessages(Step):
    """It comes after all analyses, which have seen plain output statements."""

    leads = (note_texts,)

    def is_due(self, context: Context) -> bool:
        return context.facts.has(marks.HasMessages, "")

    def edit(self, code: DeviceCode) -> Iterator[Edit]:
        additions, runtimes = Additions(code.context), dict[File, Runtime]()
        for body in code.bodies:
            outputs = [statement for statement in code.statements(body) if isinstance(statement, InputOutput)]
            sites = [site for site in code.sites[body] if code.noted(_Logs, site.callee)]
            texts = Texts.of(body, code)
            for problem in texts.problems():
                code.context.report(problem)
            if not sites and all(marks.key_of(statement) == marks.LEAVE for statement in outputs):
                yield from map(remove, outputs)
                continue
            file = body.enclosing(File)
            assert file
            runtime = runtimes.get(file) or runtimes.setdefault(file, Runtime(file, code.context, additions))
            yield from _Recording(body, outputs, sites, runtime, additions, code).edits()
        yield from (edit for runtime in runtimes.values() for edit in runtime.edits())
        yield from additions.edits()


class _Recording:
    def __init__(
        self,
        body: Body,
        outputs: list[InputOutput],
        sites: list[Site],
        runtime: Runtime,
        additions: Additions,
        code: DeviceCode,
    ) -> None:
        self._body, self._outputs, self._runtime, self._additions, self._code = body, outputs, runtime, additions, code
        self._routine = routine = routine_of(body)
        self._sites = {site.invocation.reference: (site, code.noted(_Logs, site.callee)[0]) for site in sites}
        self._aborts = [statement for statement in outputs if marks.key_of(statement).isdecimal()]
        self._stopping = [site.statement for site, note in self._sites.values() if note.may_stop]
        self._type = f"integer(kind={runtime.name(routine, 'word')})"
        self._cursor = self._cursor_named("loki_at")
        if isinstance(body, Loop):
            self._replay = Replay(body, runtime, additions, code)
            self._log = builder.subscripted(self._replay.logs, [":", block_number(body)])
            self._loop_name = body.name or additions.name(routine, "loki_blocks")
        else:
            self._log = additions.variable(routine, "loki_log", self._type, shape="*")
        self._is_named = False
        self._replaced: set[Element] = {*outputs, *Texts.of(body, code).deferred}

    def edits(self) -> Iterator[Edit]:
        body, code = self._body, self._code
        for output in self._outputs:
            yield from self._recorded(output)
        for assignment in sorted(Texts.of(body, code).deferred, key=lambda statement: statement.start):
            yield replace_lines(assignment, self._at(assignment).of_assignment(assignment))
        for site, _ in self._sites.values():
            check_called_with_scalars(site, code.project)
            if site.statement not in self._replaced:
                yield from self._passing(site, self._at(site.statement).cursor)
        for statement in dict.fromkeys(self._stopping):
            yield from self._leaving_after(statement) if statement not in self._replaced else ()
        keys = {*map(marks.key_of, self._aborts), *(key for _, note in self._sites.values() for key in note.aborts)}
        if isinstance(body, Loop):
            yield from self._around_block(body, sorted(keys))
        else:
            may_stop = bool(keys or self._stopping) or any(
                marks.key_of(line) == marks.FAILURE for line in self._outputs
            )
            code.note(body, _Logs((self._log, self._cursor), tuple(sorted(keys)), may_stop))
            yield from add_dummies(body, [self._log, self._cursor])
            yield from demote_prefix(body, pure=False)

    def _cursor_named(self, wish: str) -> str:
        return self._additions.variable(self._routine, wish, self._type, shape=[self._name("cursor")])

    def _name(self, name: str) -> str:
        return self._runtime.name(self._routine, name)

    def _vector_loop(self, place: Element) -> Loop | None:
        loops = (outer for outer in place.ancestors() if isinstance(outer, Loop) and outer.header is not place)
        return next(filter(is_vector_loop, loops), None)

    def _at(self, place: Element) -> Records:
        cursor = self._cursor_named("loki_thread_at") if self._vector_loop(place) else self._cursor
        sites = (site for site, _ in self._sites.values() if site.statement is place and place in self._replaced)
        inner = [edit for site in sites for edit in self._passing(site, cursor)]
        return Records(self._routine, self._log, cursor, inner, self._runtime, self._additions, self._code)

    def _passing(self, site: Site, cursor: str) -> Iterator[Edit]:
        dummies = self._sites[site.invocation.reference][1].dummies
        return add_arguments(site, dict(zip(dummies, (self._log, cursor), strict=True)))

    def _recorded(self, statement: InputOutput) -> Iterator[Edit]:
        key, records = marks.key_of(statement), self._at(statement)
        lines = records.of_mark(key, marks.items_of(statement)) if key else records.of_output(statement)
        if key == marks.COLUMN and (loop := self._vector_loop(statement)):
            yield append(next(directives_before(loop)), cased(loop, f" private({records.cursor})"))
        elif statement in self._aborts:
            lines += self._leaving(statement)
            yield from (remove(stop) for stop in _next(statement)[:1] if isinstance(stop, Jump))
        elif statement in self._stopping or (key == marks.JOIN and self._may_have_stopped(statement)):
            lines += self._leaving_if_stopped(statement)
        yield replace_lines(statement, lines)

    def _may_have_stopped(self, join: Statement) -> bool:
        assert join.branch
        *_, loop = (element for element in join.branch.body if isinstance(element, Loop) and element.end < join.end)
        return bool(marks.items_of(join)) or any(map(loop.holds, [*self._aborts, *self._stopping]))

    def _leaving(self, place: Element) -> list[str]:
        if loop := self._vector_loop(place):
            return [f"cycle {loop.name}"]
        if not isinstance(self._body, Loop):
            return ["return"]
        self._is_named = True
        return [self._end_of_block(self._body), f"cycle {self._loop_name}"]

    def _leaving_if_stopped(self, place: Element) -> list[str]:
        return builder.only_if([self._at(place).has_stopped()], self._leaving(place))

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
        yield insert_after(_with_end_directive(construct), self._leaving_if_stopped(construct))

    def _end_of_block(self, loop: Loop) -> str:
        filled = builder.subscripted(self._replay.filled, [block_number(loop)])
        return builder.assignment(filled, builder.reference(self._name("is_filled"), [self._log]))

    def _around_block(self, loop: Loop, aborts: list[str]) -> Iterator[Edit]:
        opening, closing = launch(loop)
        words = self._additions.intrinsic(self._routine, "size", self._replay.logs, 1)
        number = self._additions.intrinsic(self._routine, "int", block_number(loop), self._name("word"))
        yield insert_after(loop.header, [self._at(loop).on_log("start", words, number)])
        yield from privatise(loop, self._code, [self._cursor])
        for jump in (jump for jump in loop.find(Jump) if jump_target(jump) is loop):
            yield insert_before(jump, [self._end_of_block(loop)])
        name = self._loop_name if self._is_named or loop.name else ""
        if name != loop.name or not loop.footer:
            start = loop.header.fragment(0, loop.control[0].begin)
            yield replace(start, cased(loop, f"{name}: do " if name else "do "))
        if loop.footer:
            yield insert_before(loop.footer, [self._end_of_block(loop)])
            yield from [append(loop.footer, cased(loop, f" {name}"))] if name != loop.name else ()
        else:
            yield insert_before(closing, [self._end_of_block(loop), builder.end("do", name).rstrip()])
        before, after = self._replay.lines(aborts)
        yield insert_before(opening, before)
        yield insert_after(closing, after)


def _next(element: Element) -> list[Element]:
    siblings = element.branch.body if element.branch else []
    return siblings[siblings.index(element) + 1 :]


def _with_end_directive(construct: Construct) -> Element:
    ends = [line for line in _next(construct)[:1] if isinstance(line, Directive) and line.mask.startswith("end loop")]
    return ends[0] if ends else construct

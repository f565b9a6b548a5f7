"""Works out what callees do to their arrays: on demand, once each, and without recursion."""

from __future__ import annotations

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar, cast

from loki_offload.analysis.dataflow.exposure import Exposure
from loki_offload.analysis.dataflow.footprints import Footprint, Promises, Undecided, unknown_use
from loki_offload.analysis.dataflow.guards import Assumptions
from loki_offload.analysis.dataflow.mentions import Mentions
from loki_offload.analysis.dataflow.sections import box
from loki_offload.analysis.dataflow.uses import Answer, Question, Uses
from loki_offload.analysis.dataflow.values import Bounds, Values
from loki_offload.analysis.names.symbols import Variable
from loki_offload.analysis.project import Project
from loki_offload.diagnostics import Refusal
from loki_offload.fortran.nodes import Element
from loki_offload.fortran.units import Routine
from loki_offload.symbolic.expr import TooComplex
from loki_offload.symbolic.predicates import ALWAYS

T = TypeVar("T")
_Task = Generator[Question, Answer, Answer]
# Beyond this many routines for one array, only each routine's first call is followed, so a huge tree is not parsed.
_MOST_ROUTINES = 30


@dataclass
class _Frame:
    question: Question | None
    task: Generator[Question, Answer, object]
    has_descended: bool = False


class Questions:
    def __init__(
        self,
        project: Project,
        promises: Promises,
        promises_of: Callable[[Routine], Promises],
        assumptions: Assumptions,
        values_of: Callable[[Mentions], Values] = Values,
    ) -> None:
        self._project, self._promises, self._promises_of = project, promises, promises_of
        self.assumptions, self._values_of = assumptions, values_of
        self._values: dict[Routine, Values] = {}
        self._answers: dict[Question, Answer] = {}

    @cached_property
    def by_case(self) -> Questions:
        """The same questions, with answers that prove more and take longer. The atoms of the two do not mix."""
        from loki_offload.analysis.dataflow.cases import ValuesByCase

        return Questions(self._project, self._promises, self._promises_of, self.assumptions, ValuesByCase)

    def follow(self, variable: Variable, body: Sequence[Element], bounds: list[Bounds], values: Values) -> Answer:
        """What some code, with all that it calls, does to an array."""
        return self.run(self._through(variable, body, bounds, values, True))

    def run(self, task: Generator[Question, Answer, T]) -> T:
        """The result of some work, whose questions about callees are answered on the way."""
        stack = [_Frame(None, task)]
        answer: Answer | None = None
        known_before = len(self._answers)
        while True:
            frame = stack[-1]
            try:
                asked = next(frame.task) if answer is None else frame.task.send(answer)
            except StopIteration as finished:
                if frame.question is None:
                    return cast("T", finished.value)
                answer = self._answers[frame.question] = finished.value
                stack.pop()
                continue
            answer = self._answers.get(asked)
            if answer is None:
                unknown = Answer(unknown_use(asked.routine.header), self.values_in(asked.routine))
                if frame.has_descended and len(self._answers) - known_before > _MOST_ROUTINES:
                    answer = unknown
                    continue
                # For a routine that calls itself, this stands until the real answer is known.
                self._answers[asked], frame.has_descended = unknown, True
                stack.append(_Frame(asked, self._answer(asked)))

    def values_in(self, routine: Routine) -> Values:
        if routine not in self._values:
            self._values[routine] = self._values_of(Mentions(routine, self._project))
        return self._values[routine]

    def _answer(self, question: Question) -> _Task:
        routine, variable, untouched = question
        values, promises = self.values_in(routine), self._promises_of(routine)
        own_promise = promises.undefined_padding != self._promises.undefined_padding
        declared_out = variable.root.owner is routine and variable.root.intent == "out" and not variable.members
        if declared_out and promises.intent_out:
            return Answer(Footprint(ALWAYS), values, own_promise)
        bounds = values.bounds(variable)
        answer = Answer(unknown_use(routine.header), values)
        hidden = routine.is_interface or routine.header.line.spliced or "value" in variable.root.attributes
        if bounds is not None and not hidden:
            answer = yield from self._through(variable, [routine], bounds, values, untouched)
        other_padding = answer.other_padding or (own_promise and bool(answer.footprint.written))
        return Answer(answer.footprint, values, other_padding, answer.intent_out or declared_out)

    def _through(
        self, variable: Variable, body: Sequence[Element], bounds: list[Bounds], values: Values, untouched: bool
    ) -> _Task:
        routine = values.mentions.routine
        uses = Uses(variable, values, untouched)
        start = body[0].first if values.stretch else routine.header
        try:
            _check_visible(variable, values)
            span = self._project.control_flow(routine).span(body)
            footprint = yield from Exposure(uses, box(bounds), self.assumptions).of(span)
            footprint = footprint if values.stretch else footprint.forgetting(routine)
        except Undecided as undecided:
            footprint = unknown_use(undecided.statement)
        except (TooComplex, Refusal):
            footprint = unknown_use(uses.write or start)
        answers = uses.answers
        return Answer(footprint, values, any(a.other_padding for a in answers), any(a.intent_out for a in answers))


def _check_visible(variable: Variable, values: Values) -> None:
    mentions, root = values.mentions, variable.root
    routine = mentions.routine
    private = not variable.members and root.name in mentions.private_names
    if routine.problems or routine.irregular or private or mentions.shares_storage(root):
        raise Undecided(routine.irregular[0] if routine.irregular else routine.header)

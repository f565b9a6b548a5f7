"""Works out what callees do to their arrays: on demand, once each, and without recursion."""

from __future__ import annotations

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass

from loki_offload.analysis.dataflow.footprints import Footprint, Promises, Undecided, unknown_use
from loki_offload.analysis.dataflow.mentions import Mentions
from loki_offload.analysis.dataflow.sections import box
from loki_offload.analysis.dataflow.uses import Answer, Question, Uses
from loki_offload.analysis.dataflow.values import Bounds, Values
from loki_offload.analysis.dataflow.walker import Walker
from loki_offload.analysis.names.symbols import Variable
from loki_offload.analysis.overwrites.element_sets import EVERYTHING
from loki_offload.analysis.overwrites.polynomials import TooComplex
from loki_offload.analysis.project import Project
from loki_offload.diagnostics import Refusal
from loki_offload.fortran.nodes import Element
from loki_offload.fortran.units import Routine

_Task = Generator[Question, Answer, Answer]
# Beyond this many routines for one array, only each routine's first call is followed, so a huge tree is not parsed.
_MOST_ROUTINES = 30


@dataclass
class _Frame:
    question: Question | None
    task: _Task
    has_descended: bool = False


class Questions:
    def __init__(self, project: Project, promises: Promises, promises_of: Callable[[Routine], Promises]) -> None:
        self._project, self._promises, self._promises_of = project, promises, promises_of
        self._values: dict[Routine, Values] = {}
        self._answers: dict[Question, Answer] = {}

    def follow(self, variable: Variable, body: Sequence[Element], bounds: list[Bounds], values: Values) -> Answer:
        """What some code, with all that it calls, does to an array."""
        stack = [_Frame(None, self._through(variable, body, bounds, values, True))]
        answer: Answer | None = None
        known_before = len(self._answers)
        while stack:
            frame = stack[-1]
            try:
                asked = next(frame.task) if answer is None else frame.task.send(answer)
            except StopIteration as finished:
                answer = done = finished.value
                stack.pop()
                if frame.question:
                    self._answers[frame.question] = done
                continue
            answer = self._answers.get(asked)
            if answer is None:
                unknown = Answer(unknown_use(asked.routine.header), self._values_in(asked.routine))
                if frame.has_descended and len(self._answers) - known_before > _MOST_ROUTINES:
                    answer = unknown
                    continue
                # For a routine that calls itself, this stands until the real answer is known.
                self._answers[asked], frame.has_descended = unknown, True
                stack.append(_Frame(asked, self._answer(asked)))
        assert answer
        return answer

    def _values_in(self, routine: Routine) -> Values:
        if routine not in self._values:
            self._values[routine] = Values(Mentions(routine, self._project))
        return self._values[routine]

    def _answer(self, question: Question) -> _Task:
        routine, variable, untouched = question
        values, promises = self._values_in(routine), self._promises_of(routine)
        own_promise = promises.undefined_padding != self._promises.undefined_padding
        declared_out = variable.root.owner is routine and variable.root.intent == "out" and not variable.members
        if declared_out and promises.intent_out:
            return Answer(Footprint(EVERYTHING), values, own_promise)
        bounds = values.bounds(variable)
        answer = Answer(unknown_use(routine.header), values)
        hidden = routine.is_interface or routine.header.line.spliced or "value" in variable.root.attributes
        if bounds is not None and not hidden:
            answer = yield from self._through(variable, [*routine.body], bounds, values, untouched)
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
            depth = len(start.conditions if values.stretch else routine.conditions)
            footprint = yield from Walker(uses, box(bounds)).outermost(body, depth)
            footprint = footprint.landed(routine.footer.label if routine.footer else None).landed(("return", routine))
            if footprint.exits:  # a jump backwards, or into a construct
                raise Undecided(values.mentions.jumps[0])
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
    gives_bounds = {root.name, *variable.members} <= mentions.names_in_bounds
    if routine.problems or routine.irregular or private or gives_bounds or mentions.shares_storage(root):
        raise Undecided(routine.irregular[0] if routine.irregular else routine.header)

"""Decides which stretches of code run as one loop over the threads of a gang."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import dropwhile, groupby

from loki_offload.analysis import Symbol, Variable, formula_at, jumps_out, spelt
from loki_offload.analysis.dependence import Dependence, Verdict, common_pin
from loki_offload.diagnostics import Diagnostic, Refusal
from loki_offload.fortran import (
    Block,
    Call,
    Construct,
    Element,
    InputOutput,
    Jump,
    Loop,
    Routine,
    Statement,
    jump_labels,
)
from loki_offload.fortran.words import names_in
from loki_offload.symbolic import Expr, applied
from loki_offload.transformations.notes import plain_data
from loki_offload.transformations.syntax import squeezed

from ..messages.outcomes import ColumnVerdict, Outcomes
from .actuals import in_caller, with_actuals
from .builds import is_balanced
from .call_forms import CallForm
from .columns import Columns
from .device_code import Body, DeviceCode, routine_of
from .frames import is_small, is_work_array
from .horizontal import span_of
from .preconditions import Preconditions
from .reports import across_columns, on_one_thread, unset_by_switches
from .shapes import Bounds
from .translation import on_entry


@dataclass
class Section:
    """Neighbouring elements that each thread runs for its own column, without waiting for the others."""

    elements: list[Element]
    span: Bounds  # for a whole kernel, in portable words that hold on entry
    work: dict[Element, Bounds | None]  # column loops and calls of per-column kernels, with their columns if fewer
    verdict: ColumnVerdict
    reporting: frozenset[Element] = frozenset()  # the work that has output or may fail

    @property
    def column_axes(self) -> dict[Variable, int]:
        """The dimension that the column picks, for each array that is written and always subscripted alike."""
        return {variable: axis for variable, (axis, _) in self._pins.items()}

    @property
    def array_pins(self) -> dict[Symbol, tuple[int, Expr]]:
        """That dimension and its subscript, for the arrays in which it is their own and serves all their members."""
        found: dict[Symbol, tuple[int, Expr] | None] = {}
        for variable in self.verdict.partitioned:
            pin = self._pins.get(variable)
            found[variable.root] = pin if found.get(variable.root, pin) == pin else None
        return {array: pin for array, pin in found.items() if pin and pin[0] < array.rank}

    @cached_property
    def _pins(self) -> dict[Variable, tuple[int, Expr]]:
        partitioned = self.verdict.partitioned.items()
        return {variable: pin for variable, touches in partitioned if (pin := common_pin(touches))}

    @property
    def loop(self) -> Loop | None:
        """The one column loop that it consists of, which then needs no new loop around it."""
        first = self.elements[0]
        is_alone = list(self.work) == [first] == self.elements and not self.verdict.outcomes.may_fail
        return first if isinstance(first, Loop) and is_alone else None

    def holds(self, element: Element) -> bool:
        return any(each.holds(element) for each in self.elements)


@plain_data
class _Plan:
    """A note that a kernel has work for the threads. It has a span if it takes its column as an argument."""

    span: Bounds | None


@plain_data
class _Reports:
    """A note that a kernel, or one that it calls, has output or aborts."""


class Sections:
    """`per_column` kernels are one section each and take their column as an argument.

    `per_block` has the block loops and the other kernels with work for the threads. What lies between their sections
    runs on one thread, as does a column loop with a dependence. `problems` has the messages about those.
    """

    def __init__(self, columns: Columns) -> None:
        self._columns, self._code = columns, columns.code
        self.per_column: dict[Routine, Section] = {}
        self.per_block: dict[Body, list[Section]] = {}
        self._work: dict[Element, Bounds] = {}
        self._risks_of: dict[Bounds, list[str]] = {}  # for the body that is being planned
        self._barriers: set[Element] = set()
        self._serial: set[Element] = set()
        self._outputs: set[Element] = set()
        self._once: set[Element] = set()  # output outside the column loops, which threads must not each repeat
        self._failures: set[Element] = set()  # the jumps that columns may take for themselves
        self.problems: list[Diagnostic] = []
        for body in self._code.bodies:
            self._plan(body)

    def span_of(self, kernel: Routine) -> Bounds | None:
        """The columns of a kernel, in this part or another, that takes one of them as an argument."""
        return next((each.span for each in self._code.noted(_Plan, kernel)), None)

    def is_confined(self, symbol: Symbol, elements: list[Element], body: Body) -> bool:
        """Whether a local variable is used in these elements alone, which run once."""
        if any(isinstance(each, Loop) and each is not body and body.holds(each) for each in elements[0].ancestors()):
            return False
        start, end = elements[0].start, elements[-1].end
        is_repeated = any(label.start <= start and jump.start >= end for label, jump in self._jumps(body))
        return not is_repeated and self.is_named_only_in(symbol, elements, body)

    def _jumps(self, body: Body) -> list[tuple[Statement, Statement]]:
        """Each labelled statement with each jump to it."""

        def find() -> list[tuple[Statement, Statement]]:
            statements = self._code.statements(body)
            labelled = {statement.label: statement for statement in statements}
            return [(labelled[label], jump) for jump in statements for label in jump_labels(jump) if label in labelled]

        return self._code.for_this_task((Sections, body), find)

    def is_named_only_in(self, symbol: Symbol, elements: list[Element], body: Body) -> bool:
        routine = routine_of(body)
        start, end = elements[0].start, elements[-1].end
        users = self._code.naming(routine, [symbol.name])
        return symbol.is_local_to(routine) and all(start <= each.start < end for each in users)

    def _plan(self, body: Body) -> None:
        code, elements = self._code, self._code.elements(body)
        obstacles: dict[Loop, list[Dependence]] = {}
        self._risks_of.clear()
        for loop in self._columns.horizontal.loops[body]:
            self._work[loop] = span_of(loop)
            verdict = self._columns.of_loop(loop, body)
            if obstacle := next(iter(verdict.dependences), None) or self._without_room(verdict, loop, body):
                obstacles[loop] = verdict.dependences or [obstacle]
                self._serial.add(loop)
            else:
                self.problems += unset_by_switches(verdict, loop, body, self._columns)
                self._failures.update(verdict.outcomes.jumps)
            if obstacle or verdict.reductions:
                self._barriers.add(loop)
        self.problems += on_one_thread(obstacles, body, code) if obstacles else ()
        self.problems += across_columns(body, self._columns)
        for site in code.sites[body]:
            if span := self.span_of(site.callee):
                lower, upper = (in_caller(bound, site, code.project) for bound in span)
                assert lower and upper
                self._work[site.statement] = Bounds(lower, upper)
            elif code.noted(_Plan, site.callee):
                self._barriers.add(site.statement)
        self._find_output(body)
        if isinstance(body, Routine) and not any(map(self._has_work, elements)):
            return
        section = self._for_one_column(body) if isinstance(body, Routine) else None
        if isinstance(body, Routine):
            code.note(body, _Plan(section.span if section else None))
        if isinstance(body, Routine) and section:
            self.per_column[body] = section
        else:
            self.per_block[body] = list(self._partition(elements, body))

    def _find_output(self, body: Body) -> None:
        code = self._code
        found = [statement for statement in code.statements(body) if type(statement) is InputOutput]
        outputs = [*found, *(site.statement for site in code.sites[body] if code.noted(_Reports, site.callee))]
        self._outputs.update(outputs)
        outside = (statement for statement in outputs if not self._columns.horizontal.loop_around(statement))
        self._once.update(statement for statement in outside if statement not in self._work)
        if outputs and isinstance(body, Routine):
            code.note(body, _Reports())

    def _for_one_column(self, kernel: Routine) -> Section | None:
        code, uses = self._code, self._code.noted(CallForm, kernel)
        if kernel.is_function or kernel in self._columns.horizontal.helpers:
            return None
        if not all(each.can_pass_column for each in uses):
            return None
        section = self._candidate(code.elements(kernel), kernel, whole=True)
        lower, upper = (on_entry(bound, kernel, code) for bound in section.span) if section else (None, None)
        if not (section and lower and upper):
            return None
        if not all(
            with_actuals(end, kernel, each.actuals.get, code.project) for each in uses for end in (lower, upper)
        ):
            return None
        section.span = Bounds(lower, upper)
        return section

    def _partition(self, elements: list[Element], body: Body) -> Iterator[Section]:
        for apart, group in groupby(elements, self._stands_apart):
            run = list(group)
            busy = [each for each in run if self._has_work(each)]
            tried = [] if apart or not busy else self._stretches(run, busy, body)
            section = next(filter(None, (self._candidate(each, body) for each in tried)), None)
            if section:
                yield section
                continue
            for element in busy:
                if element in self._serial:
                    continue
                if (not apart or element in self._work) and (section := self._candidate([element], body)):
                    yield section
                elif isinstance(element, Call) and element in self._work:
                    raise self._overlapping_arguments(element, body)
                elif isinstance(element, Construct) and element not in self._work:
                    for branch in element.branches:
                        yield from self._partition(list(dropwhile(_declares, branch.body)), body)

    def _stretches(self, run: list[Element], busy: list[Element], body: Body) -> list[list[Element]]:
        """Longest first. A block loop gains nothing from merging work on different columns."""
        trimmed = run[run.index(busy[0]) : run.index(busy[-1]) + 1]
        if isinstance(body, Routine):
            return [run, trimmed]
        spans = {span.key for element in trimmed for each in element.walk() if (span := self._work.get(each))}
        return [trimmed] if len(spans) == 1 else []

    def _stands_apart(self, element: Element) -> bool:
        return not self._can_be_repeated(list(element.walk())) or self._is_left([element])

    def _can_be_repeated(self, inner: list[Element]) -> bool:
        return self._barriers.isdisjoint(inner) and self._once.isdisjoint(inner)

    def _is_left(self, elements: list[Element]) -> bool:
        return not self._failures.issuperset(jumps_out(elements))

    def _has_work(self, element: Element) -> bool:
        return any(each in self._work or each in self._barriers for each in element.walk())

    def _candidate(self, elements: list[Element], body: Body, whole: bool = False) -> Section | None:
        """The elements as a section, if threads can run them side by side."""
        inner = [each for element in elements for each in element.walk()]
        work = {each: span for each in inner if (span := self._work.get(each))}
        alone = not whole and len(elements) == 1 and elements[0] in work
        if not work or not (alone or self._can_be_repeated(inner)) or not (whole or self._encloses(elements, body)):
            return None
        if not alone and not self._are_movable(work, elements):
            return None
        counted = [span for each, span in work.items() if not self._fills_locals(each, elements, body)]
        place, scopes = elements[0], self._code.project.scopes
        ends = {span: [formula_at(end, place, scopes) for end in span] for span in dict.fromkeys(work.values())}
        lowers, uppers = zip(*(ends[span] for span in dict.fromkeys(counted or work.values())), strict=True)
        widest = [applied("min", *lowers), applied("max", *uppers)]
        hull = Bounds(*(spelt(end, place, scopes) for end in widest))
        events = self._outputs | self._failures
        reporting = frozenset(part for part in work if events and not events.isdisjoint(part.walk()))
        if alone and isinstance(loop := elements[0], Loop):
            return Section(elements, hull, {loop: None}, self._columns.of_loop(loop, body), reporting)
        columns = self._columns
        verdict = columns.of_kernel(body) if whole and isinstance(body, Routine) else columns.of_section(elements, body)
        if verdict.dependences or not (whole or self._has_room(verdict, elements, hull, body)):
            return None
        flags = (
            flag for loop in work if isinstance(loop, Loop) for flag, _ in columns.of_loop(loop, body).outcomes.flags
        )
        if any(flag.root in verdict.private for flag in flags):
            return None  # each column would see only its own setting
        narrower = {part: span if ends[span] != widest else None for part, span in work.items()}
        return Section(elements, hull, narrower, verdict, reporting)

    def _overlapping_arguments(self, call: Call, body: Body) -> Refusal:
        write, other = (
            self._columns.of_section([call], body).dependences[0][1:] if self._encloses([call], body) else (None, call)
        )
        if write is None:
            return call.refusal("block-loop-form", "no loop can be put around this call", "give it a line of its own")
        message = f"this call passes `{write.variable}` twice, and the kernel changes one of the two"
        notes = f"it is written at {write.place.location}", f"it is used at {other.location}"
        return call.refusal("column-dependence", message, "pass a copy for the one that is only read", *notes)

    def _encloses(self, elements: list[Element], body: Body) -> bool:
        """Whether a loop can be put around the elements."""
        graph = self._code.project.control_flow(routine_of(body))
        entered = not graph.has_one_entry(graph.span(elements))
        closes_loop = isinstance(elements[-1].parent, Loop) and elements[-1].parent.last is elements[-1].last
        balanced = elements[0].conditions == elements[-1].last.conditions and is_balanced(elements)
        return balanced and not entered and not closes_loop and not self._is_left(elements)

    def _are_movable(self, work: dict[Element, Bounds], elements: list[Element]) -> bool:
        """Whether the bounds of the column loops can be worked out before the section starts."""
        if any(self._code.varies(" ".join(span), *elements) for span in set(work.values())):
            return False
        if risks := {risk for element, span in work.items() for risk in self._risks(span, element)}:
            loops = {loop: span_of(loop) for loop in elements if isinstance(loop, Loop) and loop.control}
            reached = (pair for pair in (loops | work).items() if _is_always_reached(pair[0], elements))
            if not risks <= {risk for element, span in reached for risk in self._risks(span, element)}:
                return False
        first, lookup = elements[0], self._code.project.lookup
        inner = (element for element in work if element.enclosing(Block) is not first.enclosing(Block))
        names = ((name, element) for element in inner for name in names_in(" ".join(work[element])))
        return all(lookup(name, element) is lookup(name, first) for name, element in names)

    def _risks(self, span: Bounds, place: Element) -> list[str]:
        """What must hold for some bounds to be evaluated at all."""
        if span not in self._risks_of:
            preconditions = Preconditions(place, self._code.project)
            self._risks_of[span] = [squeezed(test) for end in span for test in preconditions.of(end)]
        return self._risks_of[span]

    def _fills_locals(self, work: Element, elements: list[Element], body: Body) -> bool:
        """Whether a loop over the full width only fills temporaries, whose spare columns nothing will read."""
        if not isinstance(work, Loop) or not self._columns.horizontal.is_whole(self._work[work], body):
            return False
        if not isinstance(body, Routine) or any(isinstance(inner, Call | Jump) for inner in work.walk()):
            return False
        verdict = self._columns.of_loop(work, body)
        if verdict.outcomes != Outcomes() or not self._outputs.isdisjoint(work.walk()):
            return False
        return all(self.is_confined(variable.root, elements, body) for variable in verdict.partitioned)

    def _has_room(self, verdict: Verdict, elements: list[Element], span: Bounds, body: Body) -> bool:
        return next(self._too_large(verdict, elements, span, body), None) is None

    def _without_room(self, verdict: Verdict, loop: Loop, body: Body) -> Dependence | None:
        """A private array that no thread has room for ties the columns together just as a shared one would."""
        symbol = next(self._too_large(verdict, [loop], span_of(loop), body), None)
        groups = self._columns.touches.by_variable(loop.body).values() if symbol else ()
        write = next(
            (touch for group in groups for touch in group if touch.writes and touch.variable.root is symbol), None
        )
        return Dependence("shared", write, write.place) if write else None

    def _too_large(self, verdict: Verdict, elements: list[Element], span: Bounds, body: Body) -> Iterator[Symbol]:
        """The private arrays that neither fit a thread's frame nor can be given a horizontal dimension."""
        for symbol in (symbol for symbol in verdict.private if not is_small(symbol, self._code)):
            can_grow = isinstance(body, Routine) and all(on_entry(bound, body, self._code) for bound in span)
            if not can_grow or not (
                self.is_named_only_in(symbol, elements, body) or _has_plain_copies(symbol, body, self._code)
            ):
                yield symbol


def _declares(element: Element) -> bool:
    """Whether it belongs to the specification part of a BLOCK, if all before it do."""
    return isinstance(element.parent, Block) and not element.first.executable


def _is_always_reached(work: Element, elements: list[Element]) -> bool:
    """From the start of some elements. Even a loop around it may have no turns."""
    jumps = (jump for element in elements for jump in element.find(Jump) if jump.start < work.start)
    return work in elements and work.conditions == elements[0].conditions and not any(jumps)


def _has_plain_copies(symbol: Symbol, body: Body, code: DeviceCode) -> bool:
    """Whether another array can be declared like it, and take its place in some statements."""
    is_in_function = any(symbol.name in names_in(line.mask) for line in symbol.scope.statement_functions.values())
    return (
        symbol.owner is body
        and is_work_array(symbol, code)
        and bool(symbol.type)
        and not (symbol.varies or is_in_function)
    )

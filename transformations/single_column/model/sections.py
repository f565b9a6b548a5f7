"""Decides which stretches of code run as one loop over the threads of a gang."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby

from loki_offload.analysis import Symbol, Variable, jumps_out
from loki_offload.fortran import Call, Construct, Element, Loop, Routine, jump_labels

from .columns import Columns
from .device_code import Body, DeviceCode, routine_of, statements_in
from .flow import Flow
from .formulas import extreme, names_in
from .horizontal import span_of
from .shapes import Bounds, element_count
from .touches import common_operator, common_pin
from .translation import Actual, actual_for, in_caller, on_entry, with_actuals


@dataclass
class Section:
    """Neighbouring elements that each thread runs for its own column, without waiting for the others."""

    elements: list[Element]
    span: Bounds  # for a whole kernel, in portable words that hold on entry
    work: dict[Element, Bounds | None]  # column loops and calls of per-column kernels, with their columns if fewer
    private: list[Symbol] = field(default_factory=list)
    reductions: dict[Symbol, str] = field(default_factory=dict)
    column_axes: dict[Variable, int] = field(default_factory=dict)  # of the arrays that it writes

    def holds(self, element: Element) -> bool:
        return any(each.holds(element) for each in self.elements)


@dataclass(frozen=True)
class _Plan:
    """A note that a kernel has work for the threads. It has a span if it takes its column as an argument."""

    span: Bounds | None


@dataclass(frozen=True)
class _Use:
    """A note on how a kernel is called, without the text of the arguments, so that most calls leave the same."""

    can_pass_column: bool
    actuals: dict[str, Actual]


def note_uses(code: DeviceCode) -> None:
    """The survey that `Sections` needs."""
    for site in code.all_sites:
        shape = code.settings_for(routine_of(site.caller)).vector_loop if isinstance(site.caller, Loop) else ""
        given = ((name, actual_for(site, code.project, name)) for name in site.callee.dummies)
        blanks = {name: each._replace(code="x", extents=("x",) * len(each.extents)) for name, each in given if each}
        code.note(site.callee, _Use(isinstance(site.statement, Call) and shape != "kernel", blanks))


class Sections:
    """`per_column` kernels are one section each and take their column as an argument.

    `per_block` has the block loops and the other kernels with work for the threads. What lies between their sections
    runs on one thread, as does a column loop that can be no section.
    """

    def __init__(self, columns: Columns) -> None:
        self._columns, self._code = columns, columns.code
        self.per_column: dict[Routine, Section] = {}
        self.per_block: dict[Body, list[Section]] = {}
        self._work: dict[Element, Bounds] = {}
        self._barriers: set[Element] = set()
        for body in self._code.bodies:
            self._plan(body)

    def span_of(self, kernel: Routine) -> Bounds | None:
        """The columns of a kernel, in this part or another, that takes one of them as an argument."""
        return next((each.span for each in self._code.noted(_Plan, kernel)), None)

    def is_confined(self, symbol: Symbol, elements: list[Element], body: Body) -> bool:
        """Whether a local variable is used in these elements alone, which run once."""
        if any(isinstance(each, Loop) and each is not body and body.holds(each) for each in elements[0].ancestors()):
            return False
        routine = routine_of(body)
        start, end = elements[0].start, elements[-1].end
        users = self._code.naming(routine, [symbol.name])
        return symbol.is_local_to(routine) and all(start <= each.start < end for each in users)

    def _plan(self, body: Body) -> None:
        code, elements = self._code, self._code.elements(body)
        for loop in self._columns.horizontal.loops[body]:
            self._work[loop] = span_of(loop)
            self._barriers.update([loop] if self._columns.reductions(loop) else [])
        for site in code.sites[body]:
            if span := self.span_of(site.callee):
                lower, upper = (in_caller(bound, site, code.project) for bound in span)
                assert lower and upper
                self._work[site.statement] = Bounds(lower, upper)
            elif code.noted(_Plan, site.callee):
                self._barriers.add(site.statement)
        if isinstance(body, Routine) and not any(map(self._has_work, elements)):
            return
        section = self._for_one_column(body) if isinstance(body, Routine) else None
        if isinstance(body, Routine):
            code.note(body, _Plan(section.span if section else None))
        if isinstance(body, Routine) and section:
            self.per_column[body] = section
        else:
            self.per_block[body] = list(self._partition(elements, body))

    def _for_one_column(self, kernel: Routine) -> Section | None:
        code, uses = self._code, self._code.noted(_Use, kernel)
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
                if (not apart or element in self._work) and (section := self._candidate([element], body)):
                    yield section
                elif isinstance(element, Construct) and element not in self._work:
                    for branch in element.branches:
                        yield from self._partition(branch.body, body)

    def _stretches(self, run: list[Element], busy: list[Element], body: Body) -> list[list[Element]]:
        """Longest first. A block loop gains nothing from merging work on different columns."""
        trimmed = run[run.index(busy[0]) : run.index(busy[-1]) + 1]
        if isinstance(body, Routine):
            return [run, trimmed]
        spans = {span.key for element in trimmed for each in element.walk() if (span := self._work.get(each))}
        return [trimmed] if len(spans) == 1 else []

    def _stands_apart(self, element: Element) -> bool:
        return not self._barriers.isdisjoint(element.walk()) or any(jumps_out([element]))

    def _has_work(self, element: Element) -> bool:
        return any(each in self._work or each in self._barriers for each in element.walk())

    def _candidate(self, elements: list[Element], body: Body, whole: bool = False) -> Section | None:
        """The elements as a section, if threads can run them side by side."""
        inner = [each for element in elements for each in element.walk()]
        work = {each: span for each in inner if (span := self._work.get(each))}
        alone = list(work) == elements
        if not work or not (alone or self._barriers.isdisjoint(inner)) or not (whole or self._encloses(elements, body)):
            return None
        if not alone and not all(self._is_movable(each, span, elements) for each, span in work.items()):
            return None
        counted = {each: span for each, span in work.items() if not self._fills_locals(each, elements, body)} or work
        lowers, uppers = zip(*counted.values(), strict=True)
        hull = Bounds(extreme("min", lowers), extreme("max", uppers))
        narrower = {each: span for each, span in counted.items() if span.key != hull.key}
        section = Section(elements, hull, {each: narrower.get(each) for each in work})
        for variable, group in self._columns.touches.by_variable(elements).items():
            pin, symbol = common_pin(group), variable.root
            if pin and not self._code.varies(str(pin[1]), *elements):
                section.column_axes[variable] = pin[0]
            elif alone and isinstance(elements[0], Call):
                continue  # the kernel has been found to keep to its column
            elif any(each.column_axis is not None for each in group) or not _is_own(symbol, body):
                return None
            elif alone and (operator := common_operator(group)):
                if symbol.rank or symbol.is_derived:
                    return None
                section.reductions[symbol] = operator
            elif symbol not in section.private:
                section.private.append(symbol)
        if any(variable.root in section.private for variable in section.column_axes):
            return None
        return section if whole or self._can_be_private(section, body) else None

    def _encloses(self, elements: list[Element], body: Body) -> bool:
        """Whether a loop can be put around the elements."""
        inside = set(statements_in(elements))
        labels = {each.label for each in inside if each is not elements[0].first}
        entered = any(
            labels.intersection(jump_labels(each)) for each in self._code.statements(body) if each not in inside
        )
        closes_loop = isinstance(elements[-1].parent, Loop) and elements[-1].parent.last is elements[-1].last
        balanced = elements[0].conditions == elements[-1].last.conditions
        return balanced and not entered and not closes_loop and not any(jumps_out(elements))

    def _is_movable(self, work: Element, span: Bounds, elements: list[Element]) -> bool:
        """Whether the bounds of a column loop can be worked out before the section starts."""
        text = " ".join(span)
        if self._code.varies(text, *elements):
            return False
        meanings = [self._code.project.lookup(name, work) for name in names_in(text)]
        symbols = [each for each in meanings if isinstance(each, Symbol)]
        may_be_absent = any(each.is_indirect or "optional" in each.attributes for each in symbols) or (
            "(" in text and "%" in text
        )
        around = [each for each in work.ancestors() if any(element.holds(each) for element in elements)]
        return not may_be_absent or all(isinstance(each, Loop) for each in around)

    def _fills_locals(self, work: Element, elements: list[Element], body: Body) -> bool:
        """Whether a loop over the full width only fills temporaries, whose spare columns nothing will read."""
        if not isinstance(work, Loop) or not self._columns.horizontal.is_whole(self._work[work]):
            return False
        written = self._columns.touches.by_variable([work])
        return isinstance(body, Routine) and all(self.is_confined(each.root, elements, body) for each in written)

    def _can_be_private(self, section: Section, body: Body) -> bool:
        elements = section.elements
        shared = [each for each in section.private if not self.is_confined(each, elements, body)]
        large = [each for each in section.private if not is_small(each, self._code)]
        if large and (isinstance(body, Loop) or set(large) & set(shared)):
            return False
        if large and not all(on_entry(bound, body, self._code) for bound in section.span):
            return False
        flow = Flow(routine_of(body), self._code, {elements[0]: shared}, {elements[-1]: shared}) if shared else None
        return flow is None or all(read.switches or not body.holds(read.access.statement) for read in flow.reads)


def _is_own(symbol: Symbol, body: Body) -> bool:
    return symbol.is_local_to(routine_of(body)) or "value" in symbol.attributes


def is_small(symbol: Symbol, code: DeviceCode, without: int | None = None) -> bool:
    """Whether a variable, less one dimension, may be kept in the frame of each thread."""
    count = element_count(symbol, code.project, without)
    return count is not None and count <= max(code.settings.max_private_elements, 1)


def is_work_array(symbol: Symbol, code: DeviceCode) -> bool:
    is_plain = bool(symbol.rank) and symbol.attributes <= {"dimension", "target"} and symbol.common is None
    return is_plain and not code.is_saved(symbol)


def is_automatic(symbol: Symbol, code: DeviceCode) -> bool:
    """Whether a variable is a work array of its routine that is too large for a thread's frame, or may be."""
    return is_work_array(symbol, code) and not is_small(symbol, code)

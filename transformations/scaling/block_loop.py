"""A block loop with the directives that belong to it, and whether its iterations can be run in pieces."""

from __future__ import annotations

import re
from itertools import takewhile

from loki_offload.analysis import Access, Association, Flow, Project, Promises, Symbol, jumps_out
from loki_offload.analysis.dependence import Assumptions, Iterations, Privatisation, Questions
from loki_offload.fortran import Associate, Block, Directive, Element, Expression, Jump, Loop, Statement
from loki_offload.transformations.offload import Plan
from loki_offload.transformations.offload.handwritten import is_asynchronous
from loki_offload.transformations.syntax import STATUS_TESTS

_LOOP_DIRECTIVE = re.compile(
    r"(end\s*)?(parallel|kernels|serial|teams|distribute|loop|do|simd|target(?!\s*(data|update|enter|exit)))"
)
_TEAM = re.compile(r"(end\s*)?(parallel|kernels|serial|target(?!\s*(data|update|enter|exit)))")
_COMBINED = re.compile(r"[a-z\s]*\b(do|loop|distribute)\b")


class BlockLoop:
    def __init__(self, loop: Loop, plan: Plan, project: Project) -> None:
        driver = plan.driver
        self.loop, self.driver, self.project, self.flow = loop, driver, project, Flow(driver, project)
        assert loop.branch
        siblings = loop.branch.body
        position = siblings.index(loop)
        self.head = list(takewhile(_opens_loop, reversed(siblings[:position])))[::-1]
        self.tail = list(takewhile(_closes_loop, siblings[position + 1 :]))[: len(self.head)]
        launches = (plan.launch_at(element) for element in self.head if isinstance(element, Directive))
        self.launch = next(filter(None, launches), None)
        self.statements = [each for each in loop.find(Statement) if each is not loop.header]
        self.accesses: list[Access] = project.accesses(*self.statements)

    @property
    def first(self) -> Element:
        return self.head[0] if self.head else self.loop

    @property
    def last(self) -> Element:
        return self.tail[-1] if self.tail else self.loop

    @property
    def reduces(self) -> bool:
        return bool(self.launch and self.launch.entry.reductions)

    def check(self) -> None:
        loop = self.loop
        if not loop.control:
            raise self._refusal(loop.header, "it is not a counted loop", "write it as `do i = first, last`")
        if jump := next(jumps_out(loop.body, loop), None):
            raise self._refusal(jump, "this leaves it early", "skip the remaining blocks with CYCLE")
        for directive in (each for each in self.head if isinstance(each, Directive)):
            is_queued = self.launch and self.launch.opening is directive and is_asynchronous(self.launch.entry)
            if is_queued or re.search(r"\b(async|nowait)\b", directive.mask):
                raise self._refusal(directive, "it is asynchronous already", "remove that clause, and set `queues`")
        if team := self._team_around():
            way_out = "set `remove_openmp`, or put the directive straight before the loop"
            raise self._refusal(team, "this construct shares it out", way_out)

    def always_runs(self, statement: Statement) -> bool:
        branches = (each for each in statement.ancestors() if self.loop.holds(each) and each is not self.loop)
        skips = any(isinstance(each, Jump) and each.start < statement.start for each in self.statements)
        return not skips and all(type(each) in (Associate, Block) for each in branches)

    def only_renames(self, variable: Symbol) -> bool:
        """Whether an ASSOCIATE around the loop gives a plain variable its own name again."""
        meaning = self.project.lookup(variable.name, self.loop.header)
        selected = self.project.resolve(meaning.selector) if isinstance(meaning, Association) else None
        is_whole = selected is not None and selected.root is variable and selected.spelt(2).lower() == variable.name
        return is_whole and variable.attributes.isdisjoint(STATUS_TESTS)

    def is_read_after(self, name: Expression) -> bool:
        """Whether the value that the loop leaves in a variable may be used."""
        designator = self.project.resolve(name)
        if designator is None:
            return True
        questions = Questions(self.project, Promises(), lambda _: Promises(), Assumptions())
        values = Privatisation(self.driver, [designator.root], [], questions)
        return values.read_after(designator.root, Iterations.of(self.loop)) is not None

    def _team_around(self) -> Directive | None:
        """A parallel construct of the user's that starts earlier than the loop's own directives and holds it."""
        opened: list[Directive] = []
        for directive in self.driver.find(Directive):
            found = _TEAM.match(directive.mask)
            if directive.sentinel == "loki" or not found or _COMBINED.match(directive.mask):
                continue
            if directive.start < self.loop.start and not found[1]:
                opened.append(directive)
            elif opened and (directive.start < self.loop.start or (directive in self.tail and opened[-1] in self.head)):
                opened.pop()
        return opened[-1] if opened else None

    def _refusal(self, place: Statement, why: str, way_out: str) -> Exception:
        return place.refusal("cannot-stream", f"the block loop cannot be run in chunks: {why}", way_out)


def _opens_loop(element: Element) -> bool:
    return _is_loop_directive(element) and not element.first.mask.startswith("end")


def _closes_loop(element: Element) -> bool:
    return _is_loop_directive(element) and element.first.mask.startswith("end")


def _is_loop_directive(element: Element) -> bool:
    return isinstance(element, Directive) and bool(
        _LOOP_DIRECTIVE.match(element.mask) or element.starts_with("loki", "driver-loop")
    )

"""What the OpenACC directives that a region has already do with its data. Those of OpenMP are dropped, as a rule."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from loki_offload.analysis import Project, Region, Variable
from loki_offload.directives import clauses_of
from loki_offload.fortran import Directive, Element, Expression, Statement, compiled_when, parse_expression
from loki_offload.transformations.syntax import end_of_launch, launched_by

_LAUNCH = re.compile(r"parallel|kernels|serial")
_OPENACC = {"defined(_OPENACC)", "_OPENACC"}  # a build without it has no device
_VARIABLE = re.compile(r"[a-z][\w%]*(\(|$)")  # not a COMMON block or a modifier


class Launched(NamedTuple):
    """A statement or construct directly within a compute construct."""

    element: Element
    directive: Directive
    compiled: str  # the preprocessor test without which it has no directive
    switch: Expression | None  # the test of an IF clause

    @property
    def is_sure(self) -> bool:
        """Whether it runs on the device wherever it runs."""
        return not (self.compiled or self.switch)

    @property
    def last(self) -> Element:
        """The end of the compute construct, which after a loop needs no directive."""
        return end_of_launch(self.directive) or self.element


def launches_in(region: Region) -> Iterator[Launched]:
    lines = (line for line in region.statements if isinstance(line, Directive) and line.sentinel in ("acc", "loki"))
    for line in (line for line in lines if _LAUNCH.match(line.mask)):
        tests = (clause.items[0] for clause in clauses_of(line) if clause.name == "if" and clause.items)
        switch = next((parse_expression(line, test.begin, test.stop) for test in tests), None)
        for element in launched_by(line):
            own = [each for each in line.conditions if each.test not in element.build_tests | _OPENACC]
            yield Launched(element, line, compiled_when([own]), switch)


def launched_in(region: Region) -> set[Statement]:
    """The statements that its compute constructs surely run on the device."""
    return statements_of(each for each in launches_in(region) if each.is_sure)


def statements_of(launched: Iterable[Launched]) -> set[Statement]:
    return {statement for each in launched for statement in each.element.find(Statement)}


def sent_by(directive: Directive, project: Project) -> list[Variable]:
    """What an update copies to the device."""
    clauses = clauses_of(directive) if directive.starts_with("acc", "update") else ()
    items = (item for clause in clauses if clause.name == "device" for item in clause.items or ())
    references = (parse_expression(directive, item.begin, item.stop) for item in items if _VARIABLE.match(item.key))
    return [designator.variable for designator in map(project.resolve, references) if designator]

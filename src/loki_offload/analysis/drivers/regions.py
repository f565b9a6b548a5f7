"""Data regions, and the checks that every pass needs before it works on one."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from loki_offload.analysis.effects.bodies import macro_text
from loki_offload.analysis.names.symbols import Association, Symbol
from loki_offload.analysis.project import Project
from loki_offload.diagnostics import Diagnostic, Refusal, refuse_on_errors
from loki_offload.fortran import Entry, Loop
from loki_offload.fortran.jumps import jumps_out
from loki_offload.fortran.nodes import Construct, Element, Statement
from loki_offload.fortran.statements import NAME, Directive, Include, Jump, Unknown, jump_labels
from loki_offload.fortran.units import Routine

_PREPROCESS = "pass --cpp with your -D and -I flags"
_CONCURRENT = re.compile(r"[^(]*concurrent\s*\(")


@dataclass(frozen=True, eq=False)
class Region:
    """What stands between two directives of one body."""

    routine: Routine
    opening: Directive
    closing: Directive

    @cached_property
    def body(self) -> list[Element]:
        assert self.opening.branch
        siblings = self.opening.branch.body
        return siblings[siblings.index(self.opening) + 1 : siblings.index(self.closing)]

    @cached_property
    def statements(self) -> list[Statement]:
        return [statement for element in self.body for statement in element.find(Statement)]

    def holds(self, element: Element) -> bool:
        return element.source is self.opening.source and self.opening.end <= element.start < self.closing.start

    def around(self, element: Element) -> list[Construct]:
        """The constructs of the region that hold an element, innermost first."""
        return [construct for construct in element.ancestors() if self.holds(construct)]

    @property
    def note(self) -> str:
        return f"the data region starts at {self.opening.location}"


def data_regions(routine: Routine, project: Project) -> list[Region]:
    """The `!$loki data` regions of a routine. Raises a Refusal with all that makes any of them unsafe to work on."""
    regions, errors, opened = [], list(routine.problems), None
    for directive in routine.find(Directive):
        if directive.starts_with("loki", "data"):
            if opened:
                errors.append(_unpaired(opened, "this region is still open where the next one starts"))
            opened = directive
        elif directive.starts_with("loki", "end data"):
            if opened is None:
                errors.append(_unpaired(directive, "no region is open here"))
            elif opened.branch is not directive.branch or _tests(opened) != _tests(directive):
                errors.append(_unpaired(directive, "the region ends in another construct or branch than it starts in"))
            else:
                regions.append(Region(routine, opened, directive))
            opened = None
    if opened:
        errors.append(_unpaired(opened, "this region is never closed"))
    if routine.problems and (regions or len(errors) > len(routine.problems)):
        raise Refusal(*routine.problems)
    for region in regions:
        errors += pure_surroundings(region.opening, "region-in-pure")
        errors += _unreadable(region, project)
        errors += _jumps_across(region)
    refuse_on_errors(errors[len(routine.problems) :])
    return regions


def pure_surroundings(element: Element, code: str) -> Iterator[Diagnostic]:
    """An error with this code for each routine or loop around an element in which no data may move."""
    for outer in element.ancestors():
        prefixes = outer.signature.prefixes if isinstance(outer, Routine) else set()
        if prefixes & {"pure", "elemental", "simple"} and "impure" not in prefixes:
            yield outer.header.error(code, "a pure routine cannot move data", "declare it impure")
        elif isinstance(outer, Loop) and not outer.control and _CONCURRENT.match(outer.header.mask):
            yield outer.header.error(code, "DO CONCURRENT cannot move data", "make it a counted DO")


def _tests(statement: Statement) -> list[str]:
    return [condition.test for condition in statement.conditions]


def _unpaired(directive: Directive, message: str) -> Diagnostic:
    way_out = "pair each `!$loki data` with an `!$loki end data` in the same body; regions do not nest"
    return directive.error("unpaired-region", message, way_out)


def _unreadable(region: Region, project: Project) -> Iterator[Diagnostic]:
    for line in region.routine.irregular:
        if region.holds(line):
            message = "the branches of this conditional open or close constructs in the region"
            yield line.error("conditional-structure", message, f"put whole constructs in each branch, or {_PREPROCESS}")
            return
    macros = project.scopes.macros(region.opening)
    for statement in region.statements:
        yield from project.effects(statement).problems
        hidden = NAME.findall(macro_text(statement, macros).lower()) if statement.executable else []
        meanings = [project.lookup(name, statement) for name in hidden]
        if isinstance(statement, Include):
            way_out = f"write its text here, or {_PREPROCESS}" if statement.line.kind else "write its text here"
            yield statement.error("hidden-code", "the region includes a file", way_out)
        elif any(
            isinstance(each, Association) or (isinstance(each, Symbol) and (each.rank or each.is_derived))
            for each in meanings
        ):
            yield statement.error("hidden-code", "a macro here hides a use of an array or object", _PREPROCESS)
        elif isinstance(statement, Entry):
            yield statement.error("leaves-region", "this ENTRY leads into the region", "put it before the region")
        elif isinstance(statement, Unknown) and not hidden:
            yield statement.error("syntax-error", "cannot read this as Fortran", f"correct it, or {_PREPROCESS}")


def _jumps_across(region: Region) -> Iterator[Diagnostic]:
    inside = {statement.label for statement in region.statements}
    leaving = set(jumps_out(region.body))
    for statement in region.routine.statements:
        if not region.holds(statement):
            if inside.intersection(jump_labels(statement)):
                message = "this jump into the region skips the copy to the device"
                yield statement.error("enters-region", message, "jump to a label before `!$loki data`", region.note)
            continue
        if statement in leaving:
            returns = isinstance(statement, Jump) and statement.keyword == "return"
            message = f"{'RETURN' if returns else 'this jump'} skips the copy back to the host"
            way_out = "leave the loop with EXIT, and return or jump after `!$loki end data`"
            yield statement.error("leaves-region", message, way_out, region.note)

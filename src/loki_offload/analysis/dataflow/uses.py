"""The footprint of a single statement."""

from __future__ import annotations

from collections.abc import Generator
from functools import reduce
from itertools import takewhile
from typing import NamedTuple

from loki_offload.analysis.calls.invocations import Invocation, Target
from loki_offload.analysis.dataflow.arguments import Binding
from loki_offload.analysis.dataflow.atoms import index, unknown
from loki_offload.analysis.dataflow.footprints import Footprint, Undecided, at_once, reading, unknown_use
from loki_offload.analysis.dataflow.sections import Axis, Section, section_of, whole
from loki_offload.analysis.dataflow.values import Values
from loki_offload.analysis.dataflow.variables import is_member_of_each, symbol_of, symbols_along, type_keyword
from loki_offload.analysis.effects.access import Access, Mode
from loki_offload.analysis.names.symbols import Procedure, Variable
from loki_offload.fortran.constructs import If, LoopHeader, Select
from loki_offload.fortran.expressions import Range, Reference
from loki_offload.fortran.nodes import Element, Expression, Statement
from loki_offload.fortran.statements import Assignment, InputOutput
from loki_offload.fortran.units import Routine
from loki_offload.symbolic import ALWAYS, Predicate, where


class Question(NamedTuple):
    """What does this routine do to this dummy, or to this array from outside it?"""

    routine: Routine
    variable: Variable
    untouched: bool  # nothing is written yet and the call is sure to be made, so any read settles the matter


class Answer(NamedTuple):
    footprint: Footprint
    values: Values
    other_padding: bool = False  # whether a routine that writes has a promise of its own about padding
    intent_out: bool = False  # whether an INTENT(OUT) on the way was not trusted


Work = Generator[Question, Answer, Footprint]


class Uses:
    """The statements of one routine that touch one array."""

    def __init__(self, variable: Variable, values: Values, untouched: bool) -> None:
        self.variable, self.values, self._project = variable, values, values.project
        self._blocks = values.stretch.blocks if values.stretch else {}
        self.accesses = values.mentions.accesses(variable)
        self._untouched = untouched
        self.answers: list[Answer] = []
        self.write: Statement | None = None

    def of(self, statement: Statement) -> Work:
        accesses = self.accesses.get(statement, [])
        for access in accesses:
            replaces_holder = access.mode & Mode.WRITE and not self.variable.holds(access.variable)
            if access.mode & Mode.REPOINT or (replaces_holder and not self._is_part_of(access)):
                raise Undecided(statement)
        if not accesses:
            return Footprint()
        if not self._is_plain(statement, accesses):
            return unknown_use(statement) if any(each.mode & Mode.READ for each in accesses) else Footprint()
        parts = []
        calls = dict.fromkeys(each.invocation for each in accesses if each.invocation and self._is_followed(each))
        for call in calls:
            branches = []
            for target in call.targets:
                branches.append((yield from self._call(call, target)))
            footprint = reduce(Footprint.otherwise, branches)
            # A function need not be evaluated if the value of the expression is clear without it.
            parts.append(footprint if call.is_call else Footprint(exposed=footprint.exposed))
        parts += [self._direct(each) for each in accesses if not self._is_followed(each)]
        if any(each.mode & Mode.WRITE for each in accesses):
            self.write = self.write or statement
        return at_once(parts)

    def is_untouched(self, place: Element) -> bool:
        """Whether nothing can have been written before a place, and no branch or jump can skip it."""
        if not self._untouched or self.write:
            return False
        stretch, mentions = self.values.stretch, self.values.mentions
        around = takewhile(lambda each: stretch.holds(each) if stretch else not each.is_unit, place.ancestors())
        jumps = (each for each in mentions.jumps if each.start < place.start and (not stretch or stretch.holds(each)))
        return not any(isinstance(each, If | Select) for each in around) and not any(jumps)

    def section(self, reference: Expression, enclosing: bool = False) -> Section | None:
        found = section_of(reference, self.values, enclosing)
        if not found or found.variable != self.variable:
            return None
        if not self._blocks:
            return found
        block = self._blocks.get(reference)
        position = unknown(f"block {reference.begin}", reference.statement)
        if block:
            position = (
                self.values.at(block, reference.statement) if isinstance(block, Variable) else self.values.of(block)
            )
        return found._replace(axes=(*found.axes, Axis(position, position, None)))

    def stored_by(self, assignment: Assignment) -> Section | None:
        """The elements that an intrinsic assignment surely writes."""
        accesses = self.accesses.get(assignment, [])
        writes = [access for access in accesses if access.mode & Mode.WRITE]
        is_sure = writes and self._is_plain(assignment, accesses) and not any(write.invocation for write in writes)
        return self.section(assignment.target) if is_sure else None

    def _characters(self, access: Access) -> Predicate | None:
        """Those of a substring of a scalar, whose places stand for its subscripts."""
        designator = access.designator
        given = designator.steps[-1].subscripts if designator and designator.exact else None
        symbol = symbol_of(self.variable) if given and access.variable == self.variable else None
        if not (given and symbol) or symbol.rank or not isinstance(span := given[0], Range):
            return None
        lower = [index(0) - self.values.of(span.lower)] if span.lower and span.lower.key != "1" else []
        return where(*lower, *([self.values.of(span.upper) - index(0)] if span.upper else []))

    def _is_plain(self, statement: Statement, accesses: list[Access]) -> bool:
        """Whether its subscripts mean what they do in the code around it."""
        if statement.line.spliced or any(each.statement is not statement for each in accesses):
            return False
        if (
            self._project.effects(statement).problems
            or statement in self.values.mentions.scope.statement_functions.values()
        ):
            return False
        return not self.values.mentions.has_implied_do(statement)

    def _is_followed(self, access: Access) -> bool:
        call = access.invocation
        if call is None or not call.targets:
            return False
        if not self.variable.holds(access.variable):
            return self._is_part_of(access)
        if access.variable != self.variable:  # a part of it, which the callee may have got with the whole
            return bool(access.dummy and access.designator and access.designator.variable.holds(self.variable))
        if access.designator:
            return access.dummy is not None
        procedures = (self._project.lookup(a.name, a.statement) for a in call.reference.find(Reference) if a.is_name)
        hands_on_code = any(isinstance(each, Procedure) for each in procedures) and bool(call.arguments)
        return not (access.dummy or hands_on_code or self.values.mentions.has_pointers_to(self.variable))

    def _direct(self, access: Access) -> Footprint:
        statement = access.statement
        reference = access.designator.reference if access.designator else None
        if access.mode & Mode.READ:
            return reading(self.reach(access), statement)
        if isinstance(statement, LoopHeader) and access.variable == self.variable and not access.invocation:
            return Footprint(ALWAYS if reference is statement.expressions[0] else ())
        target = statement.unit if isinstance(statement, InputOutput) else None
        if not reference or reference is not (statement.target if isinstance(statement, Assignment) else target):
            return Footprint()
        if access.invocation:
            return unknown_use(statement)
        if self._is_part_of(access):
            return Footprint(ALWAYS)
        section = self.section(reference)
        return Footprint(section.elements if section else self._characters(access) or ())

    def reach(self, access: Access) -> Predicate:
        """At least the elements that an access may be to."""
        reference = access.designator.reference if access.designator else None
        section = self.section(reference, enclosing=True) if reference else None
        if reference and not access.variable.members and is_member_of_each(self.variable):
            section = section_of(reference, self.values, enclosing=True)  # whole elements, each with its part
        # An element that goes to a routine may stand for all that follows it.
        passed = reference if access.invocation and not access.invocation.intrinsic else None
        in_sequence = passed and not self._project.rank(passed)
        if in_sequence:
            return ALWAYS
        return section.elements if section else self._characters(access) or ALWAYS

    def _is_part_of(self, access: Access) -> bool:
        """Whether it assigns to, or hands to a subroutine, a whole object in whose own storage the variable lies."""
        designator, statement, call = access.designator, access.statement, access.invocation
        if not designator or self.variable.holds(access.variable):
            return False
        is_assigned = not call and isinstance(statement, Assignment) and designator.reference is statement.target
        is_passed = call and call.is_call and call.routines and access.dummy and not access.dummy.rank
        is_whole = designator.exact and not any(step.subscripts for step in designator.steps)
        is_inside = all(symbol and not symbol.is_indirect for symbol in symbols_along(self.variable))
        return bool(is_assigned or is_passed) and is_whole and is_inside

    def _call(self, call: Invocation, target: Target) -> Work:
        statement, symbols = call.reference.statement, self._project.scope(target.routine).symbols
        summary = self._project.summary(target.routine)
        routes: list[tuple[Variable, Section | None]] = []
        if self.variable.root.owner is not target.routine:
            routes.append((self.variable, whole(self.variable, self.values)))
        passed = self.values.mentions.passed(call, target)
        for length in range(len(self.variable.members) + 1):
            members = self.variable.members[length:]
            for name in passed.get(Variable(self.variable.root, self.variable.members[:length]), ()):
                section = whole(self.variable, self.values) if members else self.section(target.arguments[name])
                routes.append((Variable(symbols[name], members), section))
        parts = []
        for dummy, section in routes:
            mode = summary.mode(dummy)
            if not mode & Mode.UPDATE:
                continue
            if section is None or type_keyword(symbol_of(dummy)) != type_keyword(self.values.symbol(self.variable)):
                parts += [unknown_use(statement)] if mode & Mode.READ else []
                continue
            untouched = self.is_untouched(statement)
            answer = yield Question(target.routine, dummy, untouched)
            self.answers.append(answer)
            if untouched and mode & Mode.READ and () in answer.footprint.exposed:
                raise Undecided(answer.footprint.exposed[()])
            carried = Binding(statement, target, self.values, answer.values).carried(answer.footprint, dummy, section)
            parts.append(carried if mode & Mode.READ else Footprint(carried.written))
        return at_once(parts)


class Changes(Uses):
    """The writes in the place of the reads, so that what is exposed is what may be written."""

    def stored_by(self, assignment: Assignment) -> None:
        return None

    def of(self, statement: Statement) -> Work:
        yield from ()
        accesses = self.accesses.get(statement, [])
        writes = [access for access in accesses if access.mode & (Mode.WRITE | Mode.REPOINT)]
        if writes and not self._is_plain(statement, accesses):
            return unknown_use(statement)
        return at_once([reading(self.reach(access), statement) for access in writes])

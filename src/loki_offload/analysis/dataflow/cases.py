"""Values that are followed through the branches that choose them. This costs more, so it is kept for a second look."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from loki_offload.analysis.dataflow.atoms import unknown
from loki_offload.analysis.dataflow.counters import Counter, by_value
from loki_offload.analysis.dataflow.footprints import Exposed, computed_in
from loki_offload.analysis.dataflow.mentions import Mentions
from loki_offload.analysis.dataflow.values import Values
from loki_offload.analysis.dataflow.variables import type_keyword
from loki_offload.analysis.names.symbols import Variable
from loki_offload.fortran.constructs import If, Loop
from loki_offload.fortran.expressions import Keyword, Reference, unbracketed
from loki_offload.fortran.jumps import jump_target
from loki_offload.fortran.nodes import Construct, Element, Expression, Statement
from loki_offload.fortran.statements import Assignment, Jump
from loki_offload.fortran.words import comparable
from loki_offload.symbolic import ALWAYS, Atom, Expr, Predicate, TooComplex, applied, number, single
from loki_offload.symbolic import predicates as sets
from loki_offload.symbolic.predicates import Piece
from loki_offload.symbolic.reading import Truth, compared

_SETS_FLAG = re.compile(r"[\w%]+ *= *(\.true\.|\.false\.|[-+]? *\d+) *")


class Case(NamedTuple):
    possible: Predicate
    value: Expr


class ValuesByCase(Values):
    """It knows each value that an IF, MERGE or SIGN may leave in a scalar, and follows loops with a run-time step."""

    follows_flags = True

    def __init__(self, mentions: Mentions) -> None:
        super().__init__(mentions)
        self._origins: dict[Atom, tuple[Variable, Element]] = {}
        self._carried: dict[Element, dict[Atom, Variable]] = {}  # the values with which the turns of a loop start
        self._cases = cache(self._cases_of)

    def narrowed(self, exposed: Exposed, scope: Element) -> Exposed:
        try:
            return {part: cause for piece, cause in exposed.items() for part in self._by_case(piece, scope)}
        except TooComplex:
            return exposed

    def on_the_way(self, exposed: Exposed, start: Statement) -> Exposed:
        with suppress(TooComplex):
            for known in self._known_at(start):
                atoms = set(sets.atoms_in(known))
                exposed = {
                    part: cause
                    for piece, cause in exposed.items()
                    for part in (
                        [piece] if atoms.isdisjoint(sets.atoms_in([piece])) else sets.intersection([piece], known)
                    )
                }
        return exposed

    def on_first_turn(self, exposed: Exposed, written: Predicate, loop: Construct) -> Exposed:
        counters = self.counters(loop)
        turns = {counter.turn for counter in counters}
        steady = [piece for piece in written if turns.isdisjoint(sets.atoms_in([piece]))]
        if not all(counter.ordered for counter in counters) or not sets.entails(list(exposed), steady):
            return exposed
        starts = {atom: self.at(variable, loop.header) for atom, variable in self._carried.get(loop, {}).items()}
        if not starts or any(loop.header in self.mentions.changing(own) for own in self._carried[loop].values()):
            return exposed
        return {part: cause for piece, cause in exposed.items() for part in sets.substituted([piece], starts.get)}

    def leaf(self, expression: Expression) -> Expr | None:
        """An element of an array of integers, such as the top level of a column, has a value too."""
        if (value := super().leaf(expression)) or not isinstance(expression, Reference) or not expression.operands:
            return value
        designator = self.project.resolve(expression)
        is_integer = designator and designator.exact and type_keyword(designator.symbol) == "integer"
        is_element = is_integer and all(map(self.exact, expression.operands)) and self.project.rank(expression) == 0
        return self._function_of([expression], "") if is_element else None

    def result_of(self, parts: Sequence[Expression], prefix: str) -> Expr | None:
        return self._function_of([unbracketed(part) for part in parts], prefix)

    def outcome(self, header: Statement) -> Truth:
        construct = header.parent
        if not isinstance(construct, If) or not any(_SETS_FLAG.fullmatch(s.mask) for s in construct.find(Assignment)):
            return Truth()
        place = [branch.header for branch in construct.branches].index(header)
        return compared(unknown("branch", construct), "<=", number(place))

    def meaning(self, flag: Expression) -> Expression | None:
        value = self.exact(flag) if isinstance(flag, Reference) else None
        atom = next(value.atoms(), None) if value else None
        return self._given(*self._origins[atom]) if atom and atom in self._origins and value == single(atom) else None

    def _counted(self, loop: Construct) -> list[Counter]:
        if not (isinstance(loop, Loop) and loop.step and (step := self.of(loop.step)).terms):
            return super()._counted(loop)
        is_unit = not any(
            part for piece in _longer_than_one(step) for part in self._by_case(piece, self.mentions.routine)
        )
        return [by_value(loop, self.of(loop.lower), self.of(loop.upper), step, is_unit)]

    def _left_by(self, variable: Variable, element: Element) -> Expr:
        value = super()._left_by(variable, element)
        self._origins[next(value.atoms())] = variable, element
        return value

    def _known_at(self, place: Statement) -> Iterator[Predicate]:
        """What the loops and branches around a statement say, and the IFs before it that end in a jump away."""
        is_header = place.branch is not None and place.branch.header is place
        element: Element = place.parent if is_header and place.parent else place
        while element.branch and element is not self.mentions.routine and not self.mentions.hidden_jumps:
            branch, construct = element.branch, element.branch.construct
            for earlier in branch.body[: branch.body.index(element)] if element in branch.body else ():
                if isinstance(earlier, If) and self._jumps_away(earlier) and not self._has_labels(earlier, place):
                    yield _unless(self.truth(earlier.header.expressions[0]).holds)
            is_sure = element in branch.body and all(self._is_in_every_build(own.header) for own in construct.branches)
            if is_sure and isinstance(construct, Loop):
                yield from (counter.turns() for counter in self.counters(construct))
            for other in construct.branches if is_sure and isinstance(construct, If) else ():
                truth = self.truth(other.header.expressions[0]) if other.header.expressions else Truth()
                yield _unless(truth.fails if other is branch else truth.holds)
                if other is branch:
                    break
            element = construct

    def _jumps_away(self, construct: If) -> bool:
        last = construct.branches[0].body[-1] if construct.branches[0].body else None
        leaves = isinstance(last, Jump) and last.keyword != "goto" and jump_target(last) is not construct
        jumps = [jump for jump in self.mentions.jumps if construct.holds(jump) and jump is not last]
        return leaves and not jumps and all(map(self._is_in_every_build, construct.find(Statement)))

    def _has_labels(self, first: Element, last: Statement) -> bool:
        """Whether a jump may lead to a place from one element to another."""
        labels = self.mentions.labels
        return any(s.label in labels and first.start <= s.start <= last.start for s in self.mentions.routine.statements)

    def _looking_back(self, variable: Variable, place: Statement, evaluate: bool) -> Expr:
        value = super()._looking_back(variable, place, evaluate)
        kind, loop = self._definitions[variable].at(place)
        atom = next(value.atoms(), None)
        if evaluate and kind == "turn" and atom and atom.home and value == single(atom) and loop.holds(atom.home):
            self._carried.setdefault(loop, {})[atom] = variable
        return value

    def _function_of(self, parts: list[Expression], prefix: str) -> Expr | None:
        """The integers within become operands, so that `x(k)` in one loop can be matched with `x(k)` in another."""
        integers: list[Expr] = []
        versions: list[Expr | None] = []

        def form(part: Expression) -> str:
            versions.extend([self.version(part)] if isinstance(part, Reference) else ())
            code, text, position = part.statement.code, "", part.begin
            for operand in part.operands:
                value = self.exact(operand)
                integers.extend([value] if value else ())
                text += code[position : operand.begin] + ("#" if value else form(operand))
                position = operand.stop
            return text + code[position : part.stop]

        forms, known = [comparable(form(part)) for part in parts], list(filter(None, versions))
        if len(known) < len(versions):
            return None
        return applied("function", self._resting_on(known, [prefix, *forms]), *integers)

    def _by_case(self, piece: Piece, scope: Element) -> list[Piece]:
        """The piece for each value that its atoms from some code may have. Those are made of earlier atoms alone."""
        atom = next((atom for atom in computed_in(scope, [piece]) if self._cases(atom)), None)
        if atom is None:
            return [] if sets.is_empty(piece) else [piece]
        parts = (
            sets.intersection(sets.substituted([piece], {atom: case.value}.get), case.possible)
            for case in self._cases(atom)
        )
        return sets.union([found for part in parts for own in part for found in self._by_case(own, scope)])

    def _cases_of(self, atom: Atom) -> list[Case]:
        """Together they cover every run. There are none if that is not sure."""
        if atom not in self._origins:
            return []
        variable, element = self._origins[atom]
        if isinstance(element, If):
            return list(self._branch_cases(variable, element)) if self._is_plain(element, variable) else []
        call = (given := self._given(variable, element)) and unbracketed(given)
        if not isinstance(call, Reference) or call.name not in ("merge", "sign") or not self.is_intrinsic(call):
            return []
        if any(isinstance(operand, Keyword) for operand in call.operands) or not (
            first := self.exact(call.operands[0])
        ):
            return []
        if call.name == "sign":
            return [Case(ALWAYS, first), Case(ALWAYS, -first)]
        second, truth = self.exact(call.operands[1]), self.truth(call.operands[2])
        return [Case(_unless(truth.fails), first), Case(_unless(truth.holds), second)] if second else []

    def _branch_cases(self, variable: Variable, construct: If) -> Iterator[Case]:
        taken, reached = unknown("branch", construct), list(ALWAYS)
        changes, before = self.mentions.changing(variable), self.at(variable, construct.header)
        for place, branch in enumerate(construct.branches):
            last = next((element for element in reversed(branch.body) if any(map(element.holds, changes))), None)
            given = last and self._given(variable, last)
            value = ((given and self.exact(given)) or self._left_by(variable, last)) if last else before
            if not branch.header.expressions:
                yield Case(reached, value)
                return
            truth = self.truth(branch.header.expressions[0])
            yield Case(sets.intersection(sets.difference(reached, truth.fails), sets.where(-taken + place)), value)
            reached = sets.intersection(sets.difference(reached, truth.holds), sets.where(taken - place - 1))
        yield Case(reached, before)

    def _is_plain(self, construct: If, variable: Variable) -> bool:
        """Whether one branch at most runs, from end to end, and no test changes the variable."""
        mentions = self.mentions
        if any(branch.header in mentions.changing(variable) for branch in construct.branches):
            return False
        has_jumps = any(map(construct.holds, (*mentions.jumps, *mentions.hidden_jumps)))
        return not has_jumps and all(self._is_in_every_build(s) and s.label is None for s in construct.find(Statement))

    def _is_in_every_build(self, statement: Statement) -> bool:
        line = statement.line
        return statement.conditions == self.mentions.routine.conditions and not (line.spliced or line.openmp_only)

    def _given(self, variable: Variable, element: Element) -> Expression | None:
        """What an intrinsic assignment gives a variable."""
        if not isinstance(element, Assignment) or element in self.mentions.hidden_jumps:
            return None
        target, calls = self.project.resolve(element.target), self.project.effects(element).invocations
        is_sure = self._is_in_every_build(element) and all(call.intrinsic for call in calls)
        return element.value if is_sure and target and target.variable == variable else None


def _longer_than_one(step: Expr) -> list[Piece]:
    return sets.where(step - 2) + sets.where(-step - 2)


def _unless(excluded: Predicate) -> Predicate:
    return sets.difference(ALWAYS, excluded)

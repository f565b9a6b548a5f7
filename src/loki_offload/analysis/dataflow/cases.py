"""Values that are followed through the branches that choose them. This costs more, so it is kept for a second look."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from loki_offload.analysis.dataflow.atoms import unknown
from loki_offload.analysis.dataflow.counters import Counter, by_value
from loki_offload.analysis.dataflow.footprints import Exposed, computed_in
from loki_offload.analysis.dataflow.mentions import Mentions
from loki_offload.analysis.dataflow.values import Values
from loki_offload.analysis.names.symbols import Variable
from loki_offload.fortran.constructs import If, Loop
from loki_offload.fortran.expressions import Keyword, Reference, unbracketed
from loki_offload.fortran.nodes import Construct, Element, Expression, Statement
from loki_offload.fortran.statements import Assignment
from loki_offload.symbolic import ALWAYS, Atom, Expr, Predicate, TooComplex, number, single
from loki_offload.symbolic import predicates as sets
from loki_offload.symbolic.predicates import Piece
from loki_offload.symbolic.reading import Truth, compared

SETS_FLAG = re.compile(r"[\w%]+ *= *(\.true\.|\.false\.|[-+]? *\d+) *")


class Case(NamedTuple):
    possible: Predicate
    value: Expr


class ValuesByCase(Values):
    """It knows each value that an IF, MERGE or SIGN may leave in a scalar, and follows loops with a run-time step."""

    follows_flags = True

    def __init__(self, mentions: Mentions) -> None:
        super().__init__(mentions)
        self._origins: dict[Atom, tuple[Variable, Element]] = {}
        self._cases = cache(self._cases_of)

    def narrowed(self, exposed: Exposed, scope: Element) -> Exposed:
        try:
            return {part: cause for piece, cause in exposed.items() for part in self._by_case(piece, scope)}
        except TooComplex:
            return exposed

    def outcome(self, header: Statement) -> Truth:
        construct = header.parent
        if not isinstance(construct, If) or not any(SETS_FLAG.fullmatch(s.mask) for s in construct.find(Assignment)):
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

"""When an edge of the control-flow graph is surely not taken, as far as the tests and the preprocessor tell."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterator
from functools import cached_property, reduce
from operator import or_
from typing import NamedTuple

from loki_offload.analysis.dataflow.atoms import unknown
from loki_offload.analysis.dataflow.graph import Choice, Guard
from loki_offload.analysis.dataflow.values import Values
from loki_offload.analysis.dataflow.variables import type_keyword
from loki_offload.analysis.names.symbols import Variable
from loki_offload.fortran.constructs import If, Select
from loki_offload.fortran.expressions import Literal, Operation, Parenthesised, Range, Reference, unbracketed
from loki_offload.fortran.nodes import Construct, Element, Expression, Statement
from loki_offload.fortran.statements import Preprocessor
from loki_offload.fortran.words import comparable
from loki_offload.symbolic import ALWAYS, Expr, Predicate, number
from loki_offload.symbolic.predicates import union
from loki_offload.symbolic.reading import COMPARISONS, TRUE, Reader, Truth, compared, halves

_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "/=": "/="}
_NEGATED_TEST = re.compile(r"!\((.*)\)|!(defined\(\w+\))")
_ZERO = number(0)


class Assumptions(NamedTuple):
    """What may be taken for granted about tests."""

    complete_switches: frozenset[str] = frozenset()  # the variables for whose every value there is a branch
    ordered_reals: bool = False  # no NaN is compared, so `a < b` and `a >= b` cover everything


class Guards(Reader):
    """`array` is taken to be present, since nothing is asked about it otherwise.

    A test that is not on integer scalars is an unknown, keyed by its structure and by the last change of each variable
    in it. One that stands only once among the `relevant` elements can tell nothing, and is left out.
    """

    def __init__(
        self, values: Values, array: Variable, relevant: Collection[Element], assumptions: Assumptions
    ) -> None:
        self._values, self._array, self._relevant, self._assumptions = values, array, relevant, assumptions
        self._project, self._routine = values.project, values.mentions.routine
        self._truths: dict[Statement, Truth] = {}

    def skipped(self, guard: Guard) -> Predicate:
        if guard is None or isinstance(guard, Choice):
            return self._not_compiled(guard) if guard else ()
        header, construct = guard.header, guard.header.parent
        if not isinstance(construct, If | Select):
            return ()
        promised = self._assumptions.complete_switches
        is_last = header is construct.branches[-1].header
        if promised and is_last and not guard.outcome and switch_variable(construct) in promised:
            return ALWAYS
        if header not in self._truths:
            tests = header.expressions
            cases = [
                self._case(construct.header.expressions[0], test) for test in tests if isinstance(construct, Select)
            ]
            truth = reduce(or_, cases) if cases else self.truth(tests[0]) if tests else Truth()
            self._truths[header] = _by_either(truth, self._values.outcome(header))
        return self._truths[header].fails if guard.outcome else self._truths[header].holds

    def truth(self, condition: Expression) -> Truth:
        stretch = self._values.stretch
        return TRUE if stretch and condition in stretch.given else super().truth(condition)

    def exact(self, expression: Expression) -> Expr | None:
        if value := self._values.exact(expression):
            return value
        designator = self._project.resolve(expression)
        is_integer = designator and type_keyword(designator.symbol) == "integer"
        return self._unknown(expression) if is_integer else None

    def proposition(self, condition: Expression) -> Truth:
        if isinstance(condition, Reference) and condition.name == "present" and len(condition.operands) == 1:
            asked = self._project.resolve(condition.operands[0])
            if asked and asked.root is self._array.root and self._values.is_intrinsic(condition):
                return TRUE
        flag = self._values.exact(condition) or self._unknown(condition)
        truth = compared(flag, ">", _ZERO) if flag else Truth()
        meaning = self._values.meaning(condition)
        return _by_either(truth, self.truth(meaning)) if meaning else truth

    def comparison(self, left: Expression, sign: str, right: Expression) -> Truth:
        if (truth := super().comparison(left, sign, right)) != Truth():
            return truth
        truth = self._by_order(left, sign, right)
        if not (self._values.follows_flags and self._assumptions.ordered_reals):
            return truth
        from loki_offload.analysis.dataflow.thresholds import against, is_number

        if is_number(left):
            left, sign, right = right, _MIRRORED[sign], left
        rank = self._unknown(left, prefix="rank") if is_number(right) and not is_number(left) else None
        return _by_either(truth, against(rank, sign, right)) if rank else truth

    def _by_order(self, left: Expression, sign: str, right: Expression) -> Truth:
        if _key(right) < _key(left):
            left, sign, right = right, _MIRRORED[sign], left
        order = self._unknown(left, right)  # the sign of their difference
        if order is None:
            return Truth()
        truth = compared(order, "==" if sign == "/=" else sign, _ZERO)
        if not self._assumptions.ordered_reals and (has_nan := self._unknown(left, right, prefix="nan")):
            truth &= compared(has_nan, "<=", _ZERO)
        return ~truth if sign == "/=" else truth

    def _case(self, selector: Expression, value: Expression) -> Truth:
        if value.key in (".true.", ".false."):
            return self.truth(selector) if value.key == ".true." else ~self.truth(selector)
        if not isinstance(value, Range):
            return self.comparison(selector, "==", value)
        above = self.comparison(selector, ">=", value.lower) if value.lower else TRUE
        return above & (self.comparison(selector, "<=", value.upper) if value.upper else TRUE)

    def _unknown(self, *parts: Expression, prefix: str = "") -> Expr | None:
        """One value for all the places at which some expressions have the same values."""
        if any(self._counts[_key(part)] < 2 for part in parts):
            return None
        if not all(call.intrinsic for part in parts for call in self._project.effects(part.statement).invocations):
            return None
        return self._values.result_of(parts, prefix)

    @cached_property
    def _counts(self) -> Counter[str]:
        counts: Counter[str] = Counter()
        for construct in (element for element in self._relevant if isinstance(element, If | Select)):
            tests = [test for branch in construct.branches for test in branch.header.expressions]
            tests += tests[:1] if isinstance(construct, Select) else []  # each CASE tests the selector again
            parts = [part for test in tests for part in _operands(test)]
            for part in parts:  # it grows by what the flags stand for
                parts += _operands(meaning) if (meaning := self._values.meaning(part)) else ()
            counts.update(map(_key, parts))
        return counts

    def _not_compiled(self, choice: Choice) -> Predicate:
        stretch = self._values.stretch
        if known := [branch for branch in choice.branches if stretch and branch in stretch.compiled]:
            return () if choice.branch in known else ALWAYS
        if choice.branch:
            return self._compiled(choice.branch.test).fails
        return reduce(or_, (self._compiled(branch.test) for branch in choice.branches)).holds

    def _compiled(self, test: str) -> Truth:
        plain, is_negated = _plain_test(test)
        if plain not in self._repeated_tests:
            return Truth()
        truth = compared(unknown(f"#{plain}", self._routine), ">", _ZERO)
        return ~truth if is_negated else truth

    @cached_property
    def _repeated_tests(self) -> set[str]:
        """The preprocessor tests that several conditionals make, if the routine changes no macro between them."""
        conditions = {condition for element in self._relevant for condition in element.conditions}
        counts = Counter(test for _, test in {(at, _plain_test(test)[0]) for at, test in conditions})
        repeated = {test for test, count in counts.items() if count > 1}
        lines = self._routine.find(Preprocessor) if repeated else ()
        return set() if any(line.keyword in ("define", "undef") for line in lines) else repeated


def switch_variable(construct: Construct) -> str:
    """The last name of the variable by whose value alone a construct picks one of several branches, if there is one."""
    selectors: list[Expression | None] = []
    if isinstance(construct, Select):
        selectors = [construct.header.expressions[0]] * (len(construct.branches) - 1)
    for branch in construct.branches if isinstance(construct, If) else ():
        test = next(iter(branch.header.expressions), None)
        is_equation = isinstance(test, Operation) and len(test.operands) == 2 and test.operators[0] in ("==", ".eq.")
        selectors.append(test.operands[0] if test and is_equation else None)
    first = selectors[0] if len(selectors) > 1 else None
    if (
        not isinstance(first, Reference)
        or first.operands
        or any(not other or other.key != first.key for other in selectors)
    ):
        return ""
    return first.parts[-1].name


def _by_either(first: Truth, second: Truth) -> Truth:
    """Two accounts of one condition."""
    if not (second.holds or second.fails):
        return first
    return Truth(union(first.holds, second.holds), union(first.fails, second.fails))


def _key(expression: Expression) -> str:
    return comparable(unbracketed(expression).code)


def _operands(test: Expression) -> Iterator[Expression]:
    """The propositions and the sides of comparisons in a test. A literal counts as repeated."""
    pending = [test]
    while pending:
        part = pending.pop()
        if isinstance(part, Parenthesised | Range) or (isinstance(part, Operation) and part.operators == (".not.",)):
            pending += part.operands
        elif isinstance(part, Operation) and part.operators[-1] in (*COMPARISONS, ".and.", ".or.", ".eqv.", ".neqv."):
            pending += halves(part)[::2]
        else:
            yield from [part] * (1 + isinstance(part, Literal))


def _plain_test(test: str) -> tuple[str, bool]:
    is_negated = False
    while "&&" not in test and "||" not in test and (found := _NEGATED_TEST.fullmatch(test)):
        test, is_negated = found[1] or found[2], not is_negated
    return test, is_negated

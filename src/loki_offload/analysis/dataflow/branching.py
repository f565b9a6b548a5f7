"""When a branch surely does not run, as far as sizes, switches and the preprocessor tell."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from loki_offload.analysis.dataflow.values import Values
from loki_offload.analysis.names.symbols import Variable
from loki_offload.analysis.overwrites.element_sets import EVERYTHING, Elements, intersection, union, where
from loki_offload.fortran.expressions import Operation, Parenthesised, Reference
from loki_offload.fortran.nodes import Element, Expression
from loki_offload.fortran.statements import Preprocessor

_COMPARISONS = {".lt.": "<", ".le.": "<=", ".gt.": ">", ".ge.": ">=", ".eq.": "==", ".ne.": "/="}


class Truth(NamedTuple):
    """When a condition surely holds, and when it surely fails."""

    holds: Elements = ()
    fails: Elements = ()


class Alternatives(NamedTuple):
    """The branches of a preprocessor conditional."""

    bodies: list[list[Element]]
    exhaustive: bool


def truth_of(condition: Expression, values: Values, array: Variable) -> Truth:
    """`array` is taken to be present, since nothing is asked about it otherwise."""
    if values.stretch and condition in values.stretch.given:
        return Truth(EVERYTHING)
    if isinstance(condition, Parenthesised):
        return truth_of(condition.operands[0], values, array)
    if isinstance(condition, Operation):
        return _of_operation(condition, values, array)
    if isinstance(condition, Reference) and condition.name == "present" and len(condition.operands) == 1:
        call, asked = values.project.invocation(condition), values.project.resolve(condition.operands[0])
        return Truth(EVERYTHING) if call and call.intrinsic and asked and asked.root is array.root else Truth()
    flag = values.exact(condition)
    return Truth(where(flag - 1), where(-flag)) if flag else Truth()


def _of_operation(operation: Operation, values: Values, array: Variable) -> Truth:
    *earlier, last = operation.operands
    sign = _COMPARISONS.get(operation.operators[-1], operation.operators[-1])
    if not earlier:
        return Truth(*reversed(truth_of(last, values, array))) if sign == ".not." else Truth()
    left = earlier[0]
    if len(earlier) > 1:
        left = Operation(operation.statement, operation.begin, earlier[-1].stop, tuple(earlier))
        left.operators = operation.operators[:-1]
    if sign in (".and.", ".or.") and len(earlier) < 8:
        first, second = truth_of(left, values, array), truth_of(last, values, array)
        if sign == ".and.":
            return Truth(intersection(first.holds, second.holds), union(first.fails, second.fails))
        return Truth(union(first.holds, second.holds), intersection(first.fails, second.fails))
    if sign not in _COMPARISONS.values() or not (lower := values.exact(left)) or not (upper := values.exact(last)):
        return Truth()
    gap = upper - lower
    if sign in ("==", "/="):
        truth = Truth(where(gap, -gap), where(gap - 1) + where(-gap - 1))
    else:
        gap -= int(sign in ("<", ">="))
        truth = Truth(where(gap), where(-gap - 1))
    return truth if sign in ("==", "<", "<=") else Truth(truth.fails, truth.holds)


def grouped(body: Sequence[Element], depth: int) -> Iterator[Element | Alternatives]:
    """A body with each preprocessor conditional that is nested `depth` deep as one item."""
    branches: dict[str, list[Element]] = {}
    current = None
    for element in body:
        if isinstance(element, Preprocessor):
            continue
        condition = element.conditions[depth] if len(element.conditions) > depth else None
        if branches and (condition is None or condition.conditional != current):
            yield _alternatives(branches)
            branches = {}
        if condition:
            current = condition.conditional
            branches.setdefault(condition.test, []).append(element)
        else:
            yield element
    if branches:
        yield _alternatives(branches)


def _alternatives(branches: dict[str, list[Element]]) -> Alternatives:
    first, *others = branches
    none_so_far = f"!({first})"
    for test in others[:-1]:
        none_so_far += " && !" + test.removeprefix(f"{none_so_far} && ")
    return Alternatives(list(branches.values()), others[-1:] == [none_so_far])

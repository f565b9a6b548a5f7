"""Reads expressions of the IR as symbolic ones. What names stand for is left to subclasses."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from loki_offload.fortran.expressions import Keyword, Literal, Operation, Parenthesised, Reference
from loki_offload.fortran.nodes import Expression
from loki_offload.symbolic.expr import Expr, TooComplex, applied, number, power
from loki_offload.symbolic.predicates import ALWAYS, Predicate, intersection, union, where

COMPARISONS = {".lt.": "<", ".le.": "<=", ".gt.": ">", ".ge.": ">=", ".eq.": "==", ".ne.": "/="}
COMPARISONS |= {sign: sign for sign in COMPARISONS.values()}
INTEGER = re.compile(r"(\d+)(?:_([\w$]+))?")
_LOGICAL = re.compile(r"\.(true|false)\.(?:_\w+)?")
_FUNCTIONS = {"min": "min", "max": "max", "mod": "mod", "min0": "min", "max0": "max"}
FOLDED_INTRINSICS = frozenset(_FUNCTIONS)
_LONGEST_CONDITION = 9  # operands


class Truth(NamedTuple):
    """When a condition surely holds, and when it surely fails."""

    holds: Predicate = ()
    fails: Predicate = ()

    def __invert__(self) -> Truth:
        return Truth(self.fails, self.holds)

    def __and__(self, other: Truth) -> Truth:
        return Truth(intersection(self.holds, other.holds), union(self.fails, other.fails))

    def __or__(self, other: Truth) -> Truth:
        return ~(~self & ~other)


TRUE = Truth(ALWAYS)


def compared(left: Expr, sign: str, right: Expr) -> Truth:
    """A comparison of integers, with the operator in either spelling."""
    sign, gap = COMPARISONS[sign], right - left
    if sign in ("==", "/="):
        truth = Truth(where(gap, -gap), where(gap - 1) + where(-gap - 1))
    else:
        gap -= int(sign in ("<", ">="))
        truth = Truth(where(gap), where(-gap - 1))
    return truth if sign in ("==", "<", "<=") else ~truth


def halves(operation: Operation) -> tuple[Expression, str, Expression]:
    """The two sides of the operator that is applied last, for an operation with at least two operands."""
    *earlier, last = operation.operands
    left = _operation(earlier, operation.operators[:-1]) if len(earlier) > 1 else earlier[0]
    return left, operation.operators[-1], last


def grouped(operation: Operation) -> Operation | None:
    """With `a**b**c` as `a**(b**c)`. None where compilers differ, as on how far the sign in `a/-b*c` reaches."""
    operands, operators = operation.operands, operation.operators
    for operator, operand in zip(operators, operands[1:], strict=False):
        is_signed = isinstance(operand, Operation) and len(operand.operands) == 1
        if is_signed and operator in ("*", "/", "**") and isinstance(operand.operands[0], Operation):
            return None
    if operators[:2] != ("**", "**"):
        return operation
    height = operators.count("**")
    exponent = _operation(operands[1 : height + 1], operators[1:height])
    return _operation((operands[0], exponent, *operands[height + 1 :]), operators[height - 1 :])


def _operation(operands: Sequence[Expression], operators: tuple[str, ...]) -> Operation:
    operation = Operation(operands[0].statement, operands[0].begin, operands[-1].stop, tuple(operands))
    operation.operators = operators
    return operation


class Reader:
    """A logical value is read as 0 or 1."""

    def exact(self, expression: Expression) -> Expr | None:
        """The value of a scalar expression made of integers alone, or of a logical constant or variable."""
        if isinstance(expression, Parenthesised):
            return self.exact(expression.operands[0])
        try:
            value = self._taken_apart(expression)
        except TooComplex:
            value = None
        return value or self.leaf(expression)

    def truth(self, condition: Expression) -> Truth:
        if isinstance(condition, Parenthesised):
            return self.truth(condition.operands[0])
        if not isinstance(condition, Operation):
            return self.proposition(condition)
        if len(condition.operands) == 1:
            return ~self.truth(condition.operands[0]) if condition.operators == (".not.",) else Truth()
        left, sign, right = halves(condition)
        if sign in COMPARISONS:
            return self.comparison(left, COMPARISONS[sign], right)
        if sign not in (".and.", ".or.", ".eqv.", ".neqv.") or len(condition.operands) >= _LONGEST_CONDITION:
            return Truth()
        first, second = self.truth(left), self.truth(right)
        if sign in (".and.", ".or."):
            return first & second if sign == ".and." else first | second
        alike = (first & second) | (~first & ~second)
        return alike if sign == ".eqv." else ~alike

    def leaf(self, expression: Expression) -> Expr | None:
        """The value of a variable, or of whatever else arithmetic has no rule for."""
        return None

    def is_intrinsic(self, call: Reference) -> bool:
        """Whether a reference to MIN, MAX or MOD is to the intrinsic function."""
        return True

    def proposition(self, condition: Expression) -> Truth:
        """The truth of a logical variable, constant or function."""
        flag = self.exact(condition)
        return compared(flag, ">", number(0)) if flag else Truth()

    def comparison(self, left: Expression, sign: str, right: Expression) -> Truth:
        first = self.exact(left)
        second = first and self.exact(right)
        return compared(first, sign, second) if first and second else Truth()

    def _taken_apart(self, expression: Expression) -> Expr | None:
        if isinstance(expression, Literal):
            if digits := INTEGER.fullmatch(expression.key):
                return number(int(digits[1]))
            truth = _LOGICAL.fullmatch(expression.key)
            return number(int(truth[1] == "true")) if truth else None
        if isinstance(expression, Operation):
            operation = grouped(expression)
            return self._arithmetic(operation) if operation else None
        if not isinstance(expression, Reference) or expression.name not in _FUNCTIONS or len(expression.parts) > 1:
            return None
        kind, arguments = _FUNCTIONS[expression.name], expression.operands
        if len(arguments) < 2 or (kind == "mod" and len(arguments) > 2) or not self.is_intrinsic(expression):
            return None
        operands = [value for given in arguments if not isinstance(given, Keyword) and (value := self.exact(given))]
        return applied(kind, *operands) if len(operands) == len(arguments) else None

    def _arithmetic(self, operation: Operation) -> Expr | None:
        if not set(operation.operators) <= {"+", "-", "*", "/", "**"}:
            return None
        operands = [value for value in map(self.exact, operation.operands) if value]
        if len(operands) < len(operation.operands):
            return None
        total = operands.pop(0) if len(operands) > len(operation.operators) else number(0)
        for sign, operand in zip(operation.operators, operands, strict=True):
            if sign in ("+", "-"):
                total += operand if sign == "+" else -operand
            elif sign in ("*", "/"):
                total = total * operand if sign == "*" else applied("div", total, operand)
            elif total.terms or operand.terms or (result := power(total.constant, operand.constant)) is None:
                return None
            else:
                total = number(result)
        return total

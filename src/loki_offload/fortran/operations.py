"""Takes an operation apart into the single applications of its operators."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from loki_offload.fortran.expressions import Operation
from loki_offload.fortran.nodes import Expression
from loki_offload.fortran.words import operator_name

_LEVELS = (".eqv. .neqv. .xor.", ".or.", ".and.", ".not.", "== /= < <= > >=", "//", "+ -", "* /", "**")
PRECEDENCE = {operator: level for level, names in enumerate(_LEVELS, 1) for operator in names.split()}
INTRINSIC_OPERATORS = frozenset(PRECEDENCE)


class Application(Operation):
    """One operator with its one or two operands."""

    __slots__ = ()

    @property
    def operator(self) -> str:
        return self.operators[0]


class _Operator(NamedTuple):
    name: str
    begin: int | None  # only a unary one has it, as it opens its application

    @property
    def precedence(self) -> int:
        return PRECEDENCE.get(self.name, 0 if self.begin is None else len(_LEVELS) + 1)


def applications(operation: Operation) -> list[Application]:
    """Inner ones first, so the last is the whole. The parser's tree gives defined operators the wrong precedence."""
    found: list[Application] = []
    values: list[Expression] = []
    waiting: list[_Operator] = []

    def apply() -> None:
        operator = waiting.pop()
        count = 2 if operator.begin is None else 1
        operands = tuple(values[-count:])
        begin = operands[0].begin if operator.begin is None else operator.begin
        found.append(Application(operation.statement, begin, operands[-1].stop, operands))
        found[-1].operators = (operator.name,)
        values[-count:] = found[-1:]

    for token in _tokens(operation):
        if isinstance(token, Expression):
            values.append(token)
            continue
        while token.begin is None and waiting and waiting[-1].precedence >= token.precedence + (token.name == "**"):
            apply()
        waiting.append(token)
    while waiting:
        apply()
    return found


def _tokens(expression: Expression) -> Iterator[Expression | _Operator]:
    if not isinstance(expression, Operation):
        yield expression
        return
    operands = expression.operands
    is_unary = len(operands) == 1
    yield from () if is_unary else _tokens(operands[0])
    for operator, operand in zip(expression.operators, operands[not is_unary :], strict=True):
        yield _Operator(operator_name(operator), expression.begin if is_unary else None)
        yield from _tokens(operand)

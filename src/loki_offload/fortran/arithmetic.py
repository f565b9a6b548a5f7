"""Reads names, numbers, subscripts and the usual operators, four times as fast as walking tree-sitter's tree.

Most expressions of a model are no more than that. It declines all else, and builds what the grammar would.
"""

from __future__ import annotations

import re
from itertools import accumulate

from loki_offload.fortran.expression_kinds import Keyword, Literal, Operation, Parenthesised, Part, Range, Reference
from loki_offload.fortran.nodes import Expression, Statement

_TOKEN = re.compile(
    r"([a-z]\w*+|(?:\d++(?:\.(?![a-z]++\.)\d*+)?+|\.\d++)(?:[ed][-+]?\d++)?+(?:_\w++)?+"
    r"|\.[a-z]++\.|\*\*|[=/<>]=|//|[^ ])",
    re.ASCII,
)
_NOT, _COMPARISON, _SUM = 3, 4, 5
_PRECEDENCE = {
    ".or.": 1,
    ".and.": 2,
    **dict.fromkeys(("<", "<=", ">", ">=", "==", "/=", ".lt.", ".le.", ".gt.", ".ge.", ".eq.", ".ne."), _COMPARISON),
    **dict.fromkeys("+-", _SUM),
    **dict.fromkeys("*/", 6),
    "**": 7,
}
_AFTER_BOUND = frozenset((":", ",", ")", ""))
_DEEPEST = 20
_new = tuple.__new__  # makes a named tuple in half the time


class _Declined(Exception):
    pass


def read_arithmetic(statement: Statement, start: int, end: int) -> tuple[Expression, ...] | None:
    """A span of a statement as a list of arguments or subscripts, or None if it takes the whole grammar."""
    try:
        reader = _Reader(statement, start, end)
        return reader.arguments("", 0)
    except _Declined:
        return None


def read_assignment(statement: Statement) -> tuple[Expression, ...] | None:
    """Both sides, or None if it takes the whole grammar."""
    try:
        return _Reader(statement, 0, len(statement.mask)).assignment()
    except _Declined:
        return None


class _Reader:
    __slots__ = ("_index", "_starts", "_statement", "_tokens")

    def __init__(self, statement: Statement, start: int, end: int) -> None:
        pieces = _TOKEN.split(statement.mask[start:end])
        self._statement, self._index = statement, 0
        self._tokens = [*pieces[1::2], "", ""]
        self._starts = list(accumulate(map(len, pieces), initial=start))[1::2]

    def arguments(self, closing: str, depth: int) -> tuple[Expression, ...]:
        """A list of one or more, and the token that closes it."""
        tokens = self._tokens
        found: list[Expression] = []
        while True:
            index = self._index
            name, following = tokens[index], tokens[index + 1]
            if following in (",", ")") and "a" <= name < "{" and name != "null":
                begin = self._starts[index]
                stop = begin + len(name)
                found.append(Reference(self._statement, (_new(Part, (name, begin, stop, stop, None)),), stop))
                self._index = index + 2
                if following == ",":
                    continue
                if closing == ")":
                    return tuple(found)
                raise _Declined
            if following == "=" and "a" <= name < "{":
                found.append(self._keyword(depth))
            else:
                lower = None if name == ":" else self._expression(1, depth)
                found.append(lower if lower and tokens[self._index] != ":" else self._range(lower, depth))
            token = tokens[self._index]
            self._index += 1
            if token == closing:
                return tuple(found)
            if token != ",":
                raise _Declined

    def assignment(self) -> tuple[Expression, ...]:
        target = self._reference(0)
        if self._tokens[self._index] != "=":
            raise _Declined
        self._index += 1
        value = self._expression(1, 0)
        if self._tokens[self._index]:
            raise _Declined
        return target, value

    def _keyword(self, depth: int) -> Expression:
        name, begin = self._tokens[self._index], self._starts[self._index]
        self._index += 2
        value = self._expression(1, depth)
        keyword = Keyword(self._statement, begin, value.stop, (value,))
        keyword.name = name
        return keyword

    def _range(self, lower: Expression | None, depth: int) -> Expression:
        """One without a step."""
        colon = self._starts[self._index]
        self._index += 1
        upper = None if self._tokens[self._index] in _AFTER_BOUND else self._expression(1, depth)
        bounds = tuple([bound for bound in (lower, upper) if bound])
        extent = Range(self._statement, lower.begin if lower else colon, upper.stop if upper else colon + 1, bounds)
        extent.lower, extent.upper, extent.step = lower, upper, None
        return extent

    def _expression(self, weakest: int, depth: int) -> Expression:
        """Operands joined by operators that bind at least so tightly."""
        tokens = self._tokens
        first = self._reference(depth) if "a" <= tokens[self._index] < "{" else self._operand(weakest, depth)
        if _PRECEDENCE.get(tokens[self._index], 0) < weakest:
            return first
        operands, operators = [first], []
        while (precedence := _PRECEDENCE.get(operator := tokens[self._index], 0)) >= weakest:
            self._index += 1
            operators.append(operator)
            operands.append(self._expression(precedence + 1, depth))
        operation = Operation(self._statement, first.begin, operands[-1].stop, tuple(operands))
        operation.operators = tuple(operators)
        return operation

    def _operand(self, weakest: int, depth: int) -> Expression:
        """One that is no reference."""
        token, begin = self._tokens[self._index], self._starts[self._index]
        self._index += 1
        if "0" <= token < ":" or ".0" <= token < ".:" or token in (".true.", ".false."):
            return Literal(self._statement, begin, begin + len(token))
        if depth > _DEEPEST:
            raise _Declined
        if token == "(":
            inner = self._expression(1, depth + 1)
            if self._tokens[self._index] != ")":
                raise _Declined
            self._index += 1
            return Parenthesised(self._statement, begin, self._starts[self._index - 1] + 1, (inner,))
        precedence = _NOT if token == ".not." else _SUM if token in ("+", "-") else 0
        if precedence < weakest:
            raise _Declined
        inner = self._expression(precedence + 1, depth + 1)
        operation = Operation(self._statement, begin, inner.stop, (inner,))
        operation.operators = (token,)
        return operation

    def _reference(self, depth: int) -> Expression:
        tokens, starts, parts = self._tokens, self._starts, []
        while True:
            name, begin = tokens[self._index], starts[self._index]
            if not "a" <= name < "{" or name == "null" or depth > _DEEPEST:
                raise _Declined
            self._index += 1
            stop = name_stop = begin + len(name)
            arguments = None
            if tokens[self._index] == "(":
                self._index += 1
                arguments = self.arguments(")", depth + 1)
                stop = starts[self._index - 1] + 1
            parts.append(_new(Part, (name, begin, name_stop, stop, arguments)))
            if tokens[self._index] != "%":
                return Reference(self._statement, tuple(parts), stop)
            self._index += 1

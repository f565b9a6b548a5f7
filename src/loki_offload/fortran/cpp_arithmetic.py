"""The value of an `#if`, by C's rules. pcpp's own evaluator rounds, nests `?:` and mixes signs in other ways."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

_LEVELS = ("||", "&&", "|", "^", "&", "== !=", "< > <= >=", "<< >>", "+ -", "* / %")
_PRECEDENCE = {sign: level for level, signs in enumerate(_LEVELS) for sign in signs.split()}
_TESTS: dict[str, Callable[[int, int], object]] = {
    "==": operator.eq, "!=": operator.ne, "<": operator.lt, ">": operator.gt, "<=": operator.le, ">=": operator.ge,
    "&&": lambda a, b: a and b, "||": lambda a, b: a or b,
}  # fmt: skip
_SUMS: dict[str, Callable[[int, int], int]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "&": operator.and_, "|": operator.or_, "^": operator.xor,
}  # fmt: skip
_INTEGER = re.compile(r"(0x[\da-f]+|0[0-7]*|[1-9]\d*)(u?l{0,2}|l{1,2}u)", re.I)
_CHARACTER = re.compile(r"L?'([ -~])'")
_ESCAPES = {"'\\0'": 0, "'\\t'": 9, "'\\n'": 10, "'\\r'": 13, "'\\\\'": 92}


class Number(NamedTuple):
    bits: int
    unsigned: bool = False

    def value(self) -> int:
        return self.bits % 2**64 if self.unsigned else (self.bits + 2**63) % 2**64 - 2**63


def evaluate(words: Iterable[str]) -> Number:
    """Of tokens in which macros are expanded. Raises a ValueError or an ArithmeticError."""
    parser = _Parser(words)
    result = parser.choice(True)
    parser.expect("")
    return result


class _Parser:
    """An operand that C does not evaluate is not `live`, and may divide by zero."""

    def __init__(self, words: Iterable[str]) -> None:
        self._rest = ["", *reversed([word for word in words if word.strip()])]

    def expect(self, word: str) -> None:
        if not self._takes(word):
            raise ValueError(word)

    def choice(self, live: bool) -> Number:
        test = self._binary(0, live)
        if not self._takes("?"):
            return test
        holds = bool(test.value())
        first = self.choice(live and holds)
        self.expect(":")
        second = self.choice(live and not holds)
        return Number((first if holds else second).value(), first.unsigned or second.unsigned)

    def _takes(self, word: str) -> bool:
        if found := self._rest[-1:] == [word]:
            self._rest.pop()
        return found

    def _binary(self, level: int, live: bool) -> Number:
        left = self._operand(live)
        while _PRECEDENCE.get(self._rest[-1], -1) >= level:
            sign = self._rest.pop()
            is_settled = sign == ("||" if left.value() else "&&")
            right = self._binary(_PRECEDENCE[sign] + 1, live and not is_settled)
            left = _applied(sign, left, right if live or right.value() else Number(1, right.unsigned))
        return left

    def _operand(self, live: bool) -> Number:
        word = self._rest.pop()
        if word == "(":
            inner = self.choice(live)
            self.expect(")")
            return inner
        if word in ("+", "-", "~", "!"):
            operand = self._operand(live)
            value = operand.value()
            bits = {"+": value, "-": -value, "~": ~value, "!": int(not value)}[word]
            return Number(bits, operand.unsigned and word != "!")
        if found := _INTEGER.fullmatch(word):
            value = int(found[1], 8 if found[1].isdecimal() and found[1][0] == "0" else 0)
            return Number(value, "u" in found[2].lower())
        if word in _ESCAPES or (found := _CHARACTER.fullmatch(word)):
            return Number(ord(found[1]) if found else _ESCAPES[word])
        if not word.isidentifier():
            raise ValueError(word)
        depth = int(self._takes("("))  # such as `__has_feature(x)`, which is as unknown as any other name
        while depth:
            depth += {"(": 1, ")": -1}.get(self._rest.pop(), 0)
        return Number(0)


def _applied(sign: str, left: Number, right: Number) -> Number:
    if sign in ("<<", ">>"):
        places = max(-64, min(right.value() if sign == "<<" else -right.value(), 64))
        return Number(left.value() << places if places > 0 else left.value() >> -places, left.unsigned)
    unsigned = left.unsigned or right.unsigned
    a, b = (Number(each.value(), unsigned).value() for each in (left, right))
    if sign in _TESTS:
        return Number(int(bool(_TESTS[sign](a, b))))
    if sign in _SUMS:
        return Number(_SUMS[sign](a, b), unsigned)
    quotient = abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)
    return Number(quotient if sign == "/" else a - quotient * b, unsigned)

"""Compares what two programs printed."""

from __future__ import annotations

import re
from dataclasses import dataclass
from itertools import zip_longest
from math import isclose

# Fortran drops the letter of an exponent that has three digits: 1.0-100.
_NUMBER = re.compile(r"((?<![\w.])[-+]?(?:(?:\d+\.\d*|\.\d+)[-+]\d{3}\b|(?:\d+\.?\d*|\.\d+)(?:[eEdD][-+]?\d+)?))")


@dataclass(frozen=True)
class Comparison:
    """Exact, unless a tolerance is set: then numbers may differ by either, and blanks do not count."""

    relative: float = 0.0
    absolute: float = 0.0
    ignore: tuple[re.Pattern[str], ...] = ()

    def lines(self, output: str) -> list[tuple[int, str]]:
        """The lines that count, with their numbers."""
        numbered = enumerate(output.removesuffix("\n").split("\n") if output else (), 1)
        return [(number, line) for number, line in numbered if not any(each.search(line) for each in self.ignore)]

    def first_difference(self, expected: str, actual: str) -> list[str]:
        """Lines that show where the outputs first differ; none if they agree."""
        for left, right in zip_longest(self.lines(expected), self.lines(actual)):
            if left is None or right is None or not self._agree(left[1], right[1]):
                texts = [each[1] if each else "(the output has ended)" for each in (left, right)]
                start = max(0, self._column(*texts) - 60) if left and right else 0
                shown = [("..." if start else "") + text[start : start + 160] for text in texts]
                place = f"the first difference is in line {(left or right)[0]} of the output"
                return [place, f"original:    {shown[0]}", f"transformed: {shown[1]}"]
        return []

    def _agree(self, left: str, right: str) -> bool:
        if left == right or not (self.relative or self.absolute):
            return left == right
        return self._mismatch(left, right) is None

    def _column(self, left: str, right: str) -> int:
        if self.relative or self.absolute:
            return self._mismatch(left, right) or 0
        return next(index for index, pair in enumerate(zip_longest(left, right)) if pair[0] != pair[1])

    def _mismatch(self, left: str, right: str) -> int | None:
        """Where in `left` the first number or word stands that is not matched."""
        column = 0
        for index, (one, other) in enumerate(zip_longest(_NUMBER.split(left), _NUMBER.split(right))):
            if one is None or other is None:
                return column
            if not (self._close(one, other) if index % 2 else "".join(one.split()) == "".join(other.split())):
                return column
            column += len(one)
        return None

    def _close(self, left: str, right: str) -> bool:
        return isclose(_value(left), _value(right), rel_tol=self.relative, abs_tol=self.absolute)


def only_number(text: str) -> float | None:
    """None if the text has other digits too, as in `1,234.5` or `0m1.5s`."""
    found = _NUMBER.search(text)
    return _value(found[0]) if found and not re.search(r"\d", _NUMBER.sub("", text, 1)) else None


def _value(number: str) -> float:
    return float(re.sub(r"[dD]|(?<=[\d.])(?=[-+])", "e", number))

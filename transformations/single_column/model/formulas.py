"""Integer formulas as text, so that they can move between routines, and their linear forms for comparing."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import NamedTuple

# The group holds a name. What comes before it skips operators, components, numbers and keywords.
_NAME = re.compile(
    r"\.[a-z]+\.|%\s*[\w$]+|\d+(?:\.(?![a-z]+\.)\d*)?(?:[ed][-+]?\d+)?_?|[\w$]+\s*=(?!=)|([a-z][\w$]*)", re.I
)
INQUIRY = re.compile(r"\b(size|lbound|ubound)\s*\(\s*([\w$%]+)\s*(?:,\s*(?:dim\s*=\s*)?(\d+)\s*)?\)", re.I)
_FACTOR = re.compile(r"(\d+)\*(?!\*)(.+)")
_INTEGER = re.compile(r"(\d+)(?:_[\w$]+)?")


class Linear(NamedTuple):
    """A constant plus multiples of atoms. An atom is any text that is not taken apart, such as `size(p,1)`."""

    constant: int = 0
    terms: tuple[tuple[str, int], ...] = ()

    def plus(self, other: Linear | int, times: int = 1) -> Linear:
        if isinstance(other, int):
            return Linear(self.constant + other * times, self.terms)
        terms = dict(self.terms)
        for atom, factor in other.terms:
            terms[atom] = terms.get(atom, 0) + factor * times
        return Linear(self.constant + other.constant * times, tuple(sorted(t for t in terms.items() if t[1])))

    def minus(self, other: Linear | int) -> Linear:
        return self.plus(other, -1)

    def factor(self, atom: str) -> int:
        return dict(self.terms).get(atom, 0)

    def without(self, atom: str) -> Linear:
        return Linear(self.constant, tuple(term for term in self.terms if term[0] != atom))

    def at(self, atom: str, value: Linear) -> Linear:
        return self.without(atom).plus(value, self.factor(atom))

    @property
    def names(self) -> frozenset[str]:
        return frozenset().union(*(names_in(atom) for atom, _ in self.terms))

    def __str__(self) -> str:
        text = ""
        for atom, factor in sorted(self.terms, key=lambda term: term[1] < 0):
            text += (" - " if factor < 0 else " + ") + (f"{abs(factor)}*({atom})" if abs(factor) > 1 else atom)
        if self.constant or not text:
            text += f" {'-' if self.constant < 0 else '+'} {abs(self.constant)}"
        return text[3:] if text.startswith(" +") else f"-{text[3:]}"


@lru_cache(maxsize=8192)
def linear(text: str) -> Linear:
    text = "".join(text.split())
    if digits := _INTEGER.fullmatch(text):
        return Linear(int(digits[1]))
    cuts = [i for i in _outside(text, "+-") if i == 0 or text[i - 1] not in "*/"]
    if cuts:
        total = Linear()
        for start, end in zip([0, *cuts], [*cuts, len(text)], strict=True):
            if term := text[start:end]:
                total = total.plus(linear(term.lstrip("+-")), -1 if term[0] == "-" else 1)
        return total
    if text.startswith("(") and not _outside(text, "*/"):
        return linear(text[1:-1]) if _outside(text, ")") == [len(text) - 1] else Linear(0, ((text, 1),))
    if (product := _FACTOR.fullmatch(text)) and not _outside(text, "/"):
        return Linear().plus(linear(product[2]), int(product[1]))
    return Linear(0, ((text, 1),))


@lru_cache(maxsize=8192)
def names_in(text: str) -> frozenset[str]:
    return frozenset(filter(None, _NAME.findall(text.lower())))


def without_inquiries(text: str) -> str:
    return INQUIRY.sub("0", text)


def substituted(text: str, value_of: Callable[[str], str | None]) -> str:
    """The text with each name replaced by what `value_of` gives for it in lower case, unless that is None."""
    return _NAME.sub(lambda at: bracketed(value) if at[1] and (value := value_of(at[1].lower())) else at[0], text)


def bracketed(text: str) -> str:
    return f"({text})" if _outside(text, "+-*/.<>=") else text


def arguments_of(text: str, function: str) -> list[str]:
    """The arguments, if the text is one reference to the function."""
    if not text.lower().startswith(f"{function}(") or _outside(text, ")") != [len(text) - 1]:
        return []
    inner = text[len(function) + 1 : -1]
    cuts = _outside(inner, ",")
    return [inner[start + 1 : end] for start, end in zip([-1, *cuts], [*cuts, len(inner)], strict=True)]


def extreme(function: str, texts: Iterable[str]) -> str:
    """The `min` or `max` of some formulas, without those that differ from a better one by a constant."""
    best: dict[tuple[tuple[str, int], ...], str] = {}
    for text in texts:
        form = linear(text.lower())
        gain = form.constant - linear(best.setdefault(form.terms, text)).constant
        if gain and (gain > 0) == (function == "max"):
            best[form.terms] = text
    listed = ", ".join(best.values())
    return listed if len(best) == 1 else f"{function}({listed})"


def _outside(text: str, characters: str) -> list[int]:
    """Where the characters stand outside all brackets."""
    found, depth = [], 0
    for index, character in enumerate(text):
        depth += (character == "(") - (character == ")")
        if not depth and character in characters:
            found.append(index)
    return found

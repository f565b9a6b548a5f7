"""Finding the parts of a statement without looking inside brackets. Works on masks, which hold no strings."""

from __future__ import annotations

import re
from functools import lru_cache

__all__ = ["closing", "is_in_brackets", "items", "outside"]

_BRACKET = re.compile(r"[(\[)\]]")
_BRACKET_OR_COMMA = re.compile(r"[(\[)\],]")
_FLAT = re.compile(r"\([^(\[)\]]*+\)")  # most brackets hold no others

Span = tuple[int, int]


def closing(mask: str, opening: int) -> int:
    """The index of the bracket that closes the one at `opening`, or the length of the text if none does."""
    if flat := _FLAT.match(mask, opening):
        return flat.end() - 1
    depth = 0
    for found in _BRACKET.finditer(mask, opening):
        depth += 1 if found.group() in "([" else -1
        if not depth:
            return found.start()
    return len(mask)


def is_in_brackets(mask: str, place: int) -> bool:
    """Whether a round bracket is open there."""
    return mask.count("(", 0, place) > mask.count(")", 0, place)


def trimmed(mask: str, start: int, end: int) -> Span:
    text = mask[start:end]
    start += len(text) - len(text.lstrip())
    return start, start + len(text.strip())


def items(mask: str, start: int = 0, end: int | None = None) -> list[Span]:
    """The non-empty items of a comma-separated list."""
    return list(_items(mask, start, len(mask) if end is None else end))


@lru_cache(maxsize=16384)
def _items(mask: str, start: int, end: int) -> tuple[Span, ...]:
    spans, depth = [], 0
    for found in _BRACKET_OR_COMMA.finditer(mask, start, end):
        if found.group() != ",":
            depth += 1 if found.group() in "([" else -1
        elif not depth:
            spans.append(trimmed(mask, start, found.start()))
            start = found.end()
    spans.append(trimmed(mask, start, end))
    return tuple([span for span in spans if span[0] < span[1]])


def outside(mask: str, text: str, start: int = 0, end: int | None = None) -> int:
    """The index of the first `text` outside all brackets, or -1."""
    end = len(mask) if end is None else end
    while (index := mask.find(text, start, end)) >= 0:
        bracket = _BRACKET.search(mask, start, index)
        if not bracket:
            break
        start = closing(mask, bracket.start()) + 1
    return index

"""The names in a piece of Fortran text, found without parsing it."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import lru_cache

from loki_offload.fortran.brackets import closing, is_in_brackets, items, outside
from loki_offload.fortran.reader import masked

__all__ = [
    "ALIAS_PREFIX", "INQUIRY", "arguments_of", "bracketed", "comparable", "implied_counters", "name_places", "names_in",
    "substituted", "without_inquiries", "without_type_inquiries",
]  # fmt: skip

_STRING = r"'[^']*'|\"[^\"]*\""
# The group holds a name. What comes before it skips strings, operators, components, numbers and keywords.
_NAME = re.compile(
    rf"{_STRING}|\.[a-z]+\.|%\s*[\w$]+|\d+(?:\.(?![a-z]+\.)\d*)?(?:[ed][-+]?\d+)?_?|[\w$]+\s*=(?!=)|([a-z][\w$]*)", re.I
)
_OUTSIDE_STRINGS = re.compile(rf"({_STRING})|[^'\"]+")
_OLD_SPELLINGS = {".eq.": "==", ".ne.": "/=", ".lt.": "<", ".le.": "<=", ".gt.": ">", ".ge.": ">="}
# New code calls an intrinsic by its name with this before it, where the name alone means something else.
ALIAS_PREFIX = "loki_intrinsic_"
INQUIRY = re.compile(
    rf"(?<![\w$%])(?:{ALIAS_PREFIX})?(size|lbound|ubound)\s*\(\s*([a-z][\w$%]*)\s*(?:,\s*(?:dim\s*=\s*)?(\d+)\s*)?\)",
    re.I,
)
_INQUIRY_OF_MEMBER = re.compile(  # of one of an array of objects
    rf"(?<![\w$%])(?:{ALIAS_PREFIX})?(size|lbound|ubound)\s*\([\w$% ]+(\([^():]*\))\s*%[\w$% ]+(?:,\s*\d+\s*)?\)",
    re.I,
)
_TYPE_INQUIRY = re.compile(
    rf"(?<![\w$%])(?:{ALIAS_PREFIX})?(?:bit_size|digits|epsilon|huge|kind|m..exponent|precision|radix|range|tiny)"
    r"\s*\(\s*(?:[xi]\s*=\s*)?[a-z][\w$%]*\s*(\([^()]*\)\s*)?\)",
    re.I,
)


@lru_cache(maxsize=16384)
def names_in(text: str) -> frozenset[str]:
    """The variables, functions and kinds in an expression, in lower case."""
    return frozenset(filter(None, _NAME.findall(text.lower())))


def name_places(mask: str, name: str) -> list[int]:
    """Where one of the names that `names_in` would give starts."""
    return [found.start() for found in _NAME.finditer(mask) if found[1] == name]


def implied_counters(mask: str) -> list[re.Match[str]]:
    """The counters of the implied DOs of a DATA statement, each as the first group."""
    return list(re.finditer(r",\s*(\w+)\s*=", mask)) if re.match(r"data\b", mask) else []


def initialised_names(mask: str) -> frozenset[str]:
    """The names in a DATA statement, but for those that only count its implied DOs."""

    def only_counts(name: str) -> bool:
        return all(is_in_brackets(mask, place) for place in name_places(mask, name))

    return names_in(mask[len("data") :]) - set(filter(only_counts, (found[1] for found in implied_counters(mask))))


def operator_name(text: str) -> str:
    """The one spelling of a lower-case operator: `==` for `.eq.`."""
    text = text.replace(" ", "")
    return _OLD_SPELLINGS.get(text, text)


def generic_name(key: str) -> str:
    """The one spelling of a name that may be such as `operator(.eq.)`."""
    return f"operator({operator_name(key[len('operator(') : -1])})" if key.startswith("operator(") else key


def without_inquiries(text: str, is_hidden: Callable[[str], bool] = lambda _: False) -> str:
    """`is_hidden` tells whether SIZE or the like is the user's own array or function."""

    def is_own(found: re.Match[str]) -> bool:
        return is_hidden(found[0][: found.end(1) - found.start()].lower())

    if "%" in text:
        text = _INQUIRY_OF_MEMBER.sub(lambda at: at[0] if is_own(at) else at[2], text)
    return INQUIRY.sub(lambda at: at[0] if is_own(at) else "0", text)


def without_type_inquiries(mask: str, of_elements: bool = True) -> str:
    """Those such as `kind(n)` need neither the value nor the shape of a variable. One of an element needs its rank."""
    return _TYPE_INQUIRY.sub(lambda found: found[0] if found[1] and not of_elements else "0", mask)


def substituted(text: str, value_of: Callable[[str], str | None]) -> str:
    """The text with each name replaced by what `value_of` gives for it in lower case, unless that is None."""
    if text.isidentifier() and text.isascii() and text[0] != "_":
        return bracketed(value) if (value := value_of(text.lower())) else text
    return _NAME.sub(lambda at: bracketed(value) if at[1] and (value := value_of(at[1].lower())) else at[0], text)


def comparable(text: str) -> str:
    """The text in lower case and without blanks, but for its strings, which stay as they are."""
    return _OUTSIDE_STRINGS.sub(lambda part: part[1] or "".join(part[0].lower().split()), text)


def bracketed(text: str) -> str:
    """An expression in a form that can be an operand."""
    if text.isidentifier():
        return text
    mask = masked(text)
    return f"({text})" if any(sign in mask and outside(mask, sign) >= 0 for sign in "+-*/.<>=") else text


def arguments_of(text: str, function: str) -> list[str]:
    """The arguments, if the text is one reference to the function."""
    mask = masked(text)
    if not mask.startswith(f"{function}(") or closing(mask, len(function)) != len(mask) - 1:
        return []
    return [text[start:end] for start, end in items(mask, len(function) + 1, len(mask) - 1)]

"""One expression for two values or slices, of which a flag of UPDATE_VIEW picks one.

Both are worked out whatever the flag says. So there is none for those that might fail, as an element of an array may.
"""

from __future__ import annotations

import re
from dataclasses import replace

from loki_offload.analysis.drivers.view_sources import ViewSource
from loki_offload.fortran.words import bracketed

_MAY_FAIL = re.compile(r"/(?!=)|%\s*\w+\s*%|(?<![\w$])(?!(?:abs|int|max|merge|min)\b)[\w$]+\s*\(", re.I)


def negated(flag: str) -> str:
    return f".not. {bracketed(flag)}"


def either_flag(flag: str, one: str, other: str) -> str | None:
    text = f"{flag} .and. {bracketed(one)} .or. {negated(flag)} .and. {bracketed(other)}"
    return None if _MAY_FAIL.search(text) else text


def either_integer(flag: str, one: str, other: str) -> str | None:
    if one == other:
        return one
    step = one.removeprefix(bracketed(other)).strip()
    if one.startswith(bracketed(other)) and step[:1] in ("+", "-"):  # a counter would double in length with each flag
        text = f"{other} + merge({_of_default_kind(step.removeprefix('+').strip())}, 0, {flag})"
    else:
        text = f"merge({_of_default_kind(one)}, {_of_default_kind(other)}, {flag})"
    return None if _MAY_FAIL.search(text) else text


def either_slice(later: ViewSource, earlier: ViewSource) -> ViewSource | None:
    """The later one has a further flag and overrides the earlier, or their last flags are opposites."""
    forms = [[tuple(map(bool, taken)) for taken in source.section] for source in (later, earlier)]
    if later.field != earlier.field or forms[0] != forms[1] or not later.flags:
        return None
    outer, flag = later.flags[:-1], later.flags[-1]
    last = earlier.flags[-1] if earlier.flags and earlier.flags[:-1] == outer else ""
    if not (earlier.flags == outer or flag == negated(last) or last == negated(flag)):
        return None
    section = []
    for own, other in zip(later.section, earlier.section, strict=True):
        texts = [either_integer(flag, *pair) for pair in zip(own, other, strict=True)]
        if None in texts:
            return None
        section.append(tuple(text or "" for text in texts))
    return replace(later, section=tuple(section), flags=outer, needs=later.needs + earlier.needs)


def _of_default_kind(text: str) -> str:
    return text if text.isdecimal() else f"int({text})"

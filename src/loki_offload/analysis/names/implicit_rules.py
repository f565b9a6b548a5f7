"""Reads IMPLICIT statements."""

from __future__ import annotations

import re

_RULE = re.compile(
    r"(integer|real|doubleprecision|complex|logical|character)(?:\*\d+|\((?:[^()]|\([^()]*\))*\))?"
    r"\(([a-z](?:[-,][a-z])*)\)(?:,|$)"
)


def implicit_rule(mask: str, letter: str) -> str | None:
    """The type that a statement gives a letter: None if it gives none, "" for NONE and for what is not understood."""
    rest = mask.replace(" ", "").removeprefix("implicit")
    while rest:
        if not (rule := _RULE.match(rest)):
            return ""
        if any(span[0] <= letter <= span[-1] for span in rule[2].split(",")):
            return rule[1].replace("doubleprecision", "real")
        rest = rest[rule.end() :]
    return None

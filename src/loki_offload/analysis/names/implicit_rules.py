"""Reads IMPLICIT statements."""

from __future__ import annotations

import re
from typing import NamedTuple

from loki_offload.fortran.brackets import items
from loki_offload.fortran.nodes import Statement

_RULE = re.compile(
    r"\s*((integer|real|double\s*precision|complex|logical|character)(?:\s*\*\s*\d+|\s*\(.*\))?)"
    r"\s*\((\s*[a-z](?:\s*[-,]\s*[a-z])*\s*)\)\s*"
)


class ImplicitType(NamedTuple):
    """The type that a first letter gives. Its `keyword` is "" under NONE, and if the type is not certain."""

    keyword: str = ""
    code: str = ""  # with its kind
    statement: Statement | None = None  # None for Fortran's default


def implicit_rule(statement: Statement, letter: str) -> ImplicitType | None:
    """None if the statement says nothing of that letter."""
    mask = statement.mask
    for span in items(mask, len("implicit"), len(mask)):
        if not (rule := _RULE.fullmatch(mask, *span)):
            return ImplicitType()
        if any(letters[0] <= letter <= letters[-1] for letters in "".join(rule[3].split()).split(",")):
            keyword = "real" if rule[2].startswith("double") else rule[2]
            return ImplicitType(keyword, statement.code[slice(*rule.span(1))], statement)
    return None


def default_rule(letter: str) -> ImplicitType:
    keyword = "integer" if letter in "ijklmn" else "real"
    return ImplicitType(keyword, keyword)

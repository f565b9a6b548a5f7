"""Tells what kind of statement a logical line is, from its first words."""

from __future__ import annotations

import re

from loki_offload.fortran.brackets import closing, outside
from loki_offload.fortran.declarations import ATTRIBUTE_WORDS, TYPE_KEYWORD, Declaration, Specification, Storage, Use
from loki_offload.fortran.nodes import Statement
from loki_offload.fortran.statements import (
    INPUT_OUTPUT_WORDS,
    Allocation,
    Assignment,
    Call,
    Continue,
    Entry,
    Include,
    InputOutput,
    Jump,
    PointerAssignment,
    Unknown,
)

_SIMPLE_TARGET = re.compile(r"[a-z_][\w$]*\s*(?:\([^()]*\)\s*)?=(?!=)")
_NAME = re.compile(r"[a-z_][\w$]*\s*")
_BLANKS = re.compile(r"\s*")
_KINDS: list[tuple[str, type[Statement]]] = [
    (r"call\s*[a-z_]", Call),
    (TYPE_KEYWORD.pattern, Declaration),
    (r"use\s*[,:a-z_]", Use),
    (r"entry\s+[a-z]", Entry),
    (r"continue$", Continue),
    (r"(?:return|exit|cycle|stop|error\s*stop)\b|go\s*to\s*[\d(]", Jump),
    (rf"(?:{INPUT_OUTPUT_WORDS})(?![a-z_])", InputOutput),
    (r"(?:allocate|deallocate|nullify)\s*\(", Allocation),
    (r"include\s*'", Include),
    (r"(?:common|equivalence|namelist)\b", Storage),
    (r"implicit|import\b|data\b|format\s*\(|sequence$|enum\s*,|end\s*enum", Specification),
    (rf"(?:{ATTRIBUTE_WORDS})\b", Declaration),
]
_KIND = re.compile("|".join(f"(?P<k{index}>{pattern})" for index, (pattern, _) in enumerate(_KINDS)))


def assignment_kind(mask: str) -> type[Statement] | None:
    """Fortran reserves no words, so this test comes before any look at keywords."""
    if "=" not in mask:
        return None
    simple = _SIMPLE_TARGET.match(mask)
    sign = simple.end() - 1 if simple else _end_of_variable(mask)
    if not mask.startswith("=", sign):
        return None
    if mask.startswith("do") and outside(mask, ",", sign) >= 0:
        return None  # `do10i=1,n`
    return PointerAssignment if mask.startswith("=>", sign) else Assignment


def simple_kind(mask: str) -> type[Statement]:
    """The class of a statement that is no assignment, and neither opens nor closes anything."""
    found = _KIND.match(mask)
    if found and found.lastgroup:
        return _KINDS[int(found.lastgroup[1:])][1]
    return Declaration if outside(mask, "::") > 0 else Unknown


def _end_of_variable(mask: str) -> int:
    position = 0
    while name := _NAME.match(mask, position):
        position = name.end()
        while mask.startswith(("(", "["), position):
            position = _skip_blanks(mask, closing(mask, position) + 1)
        if not mask.startswith("%", position):
            return position
        position = _skip_blanks(mask, position + 1)
    return len(mask)


def _skip_blanks(mask: str, position: int) -> int:
    blanks = _BLANKS.match(mask, position)
    return blanks.end() if blanks else position

"""Reads and writes `!$loki` directives, which name offload work without choosing a programming model."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from loki_offload.fortran.brackets import closing, items
from loki_offload.fortran.nodes import Expression
from loki_offload.fortran.statements import Directive

_WORD = re.compile(r"([a-z_][\w-]*)\s*")


class Clause(NamedTuple):
    """A word of any directive, with what it has in brackets."""

    name: str
    node: Expression
    items: tuple[Expression, ...] | None

    @property
    def argument(self) -> str:
        return ", ".join(item.code for item in self.items or ())


def clauses_of(directive: Directive) -> list[Clause]:
    """All the words of a directive, those of its name included."""
    found, position, mask = [], 0, directive.mask
    while word := _WORD.search(mask, position):
        position, inner = word.end(1), None
        if mask.startswith("(", word.end()):
            position = min(closing(mask, word.end()) + 1, len(mask))
            inner = tuple(directive.fragment(*span) for span in items(mask, word.end() + 1, position - 1))
        found.append(Clause(word.group(1), directive.fragment(word.start(), position), inner))
    return found


def neutral(name: str, clauses: Mapping[str, Iterable[str]] | None = None) -> str:
    """The text of a neutral directive. Clauses with nothing in them are left out."""
    lists = {clause: ", ".join(dict.fromkeys(entries)) for clause, entries in (clauses or {}).items()}
    return " ".join([f"!$loki {name}", *(f"{clause}({text})" for clause, text in lists.items() if text)])

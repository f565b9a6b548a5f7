"""The whole type, with its kind, that a variable has by its first letter."""

from __future__ import annotations

import re

from loki_offload.analysis import Project, Symbol
from loki_offload.fortran import Statement
from loki_offload.fortran.brackets import items

_RULE = re.compile(r"(.*?)\s*\(([a-z\s,-]+)\)\s*")


def implicit_type(symbol: Symbol, project: Project) -> tuple[str, Statement] | None:
    """With a statement at which its names hold. None for a string, and if the type is not certain."""
    keyword, letter = symbol.implicit_keyword, symbol.name[0]
    if keyword in ("", "character"):
        return None
    for scope in project.scope(symbol.owner).chain():
        lines = (line for line in project.scopes.expanded(scope.owner, scope) if isinstance(line, Statement))
        rules = (line for line in lines if not line.executable and line.mask.startswith("implicit"))
        if found := [(text, line) for line in rules for text in _types_for(letter, line)]:
            return None if found[1:] else found[0]
    return keyword, symbol.owner.last


def _types_for(letter: str, line: Statement) -> list[str]:
    rules = (_RULE.fullmatch(line.mask, *span) for span in items(line.mask, len("implicit"), len(line.mask)))
    return [
        line.code[slice(*rule.span(1))].strip()
        for rule in rules
        if rule and any(span[0] <= letter <= span[-1] for span in "".join(rule[2].split()).split(","))
    ]

"""The length and kind of a CHARACTER variable, which a declaration can give in many ways."""

from __future__ import annotations

import re

from loki_offload.analysis import Symbol
from loki_offload.fortran.brackets import closing, items, outside

_KEYWORD = re.compile(r"\s*(len|kind)\s*=", re.I)


def character_length(symbol: Symbol) -> str:
    """Empty for any other type."""
    return _parameters(symbol)["len"] if symbol.type and symbol.type.keyword == "character" else ""


def character_type(symbol: Symbol, length: str = "") -> str:
    """Its type with the length in it, or with another."""
    parameters = _parameters(symbol) | ({"len": length} if length else {})
    return f"character({', '.join(f'{name}={value}' for name, value in parameters.items())})"


def _parameters(symbol: Symbol) -> dict[str, str]:
    assert symbol.type
    found, selector = {"len": "1"}, symbol.type.code[len("character") :].strip()
    if selector.startswith("*"):
        found["len"] = _after_star(selector)
    elif selector:
        for name, (start, end) in zip(("len", "kind"), items(selector, 1, len(selector) - 1), strict=False):
            keyword = _KEYWORD.match(selector, start)
            found[keyword[1].lower() if keyword else name] = selector[keyword.end() if keyword else start : end].strip()
    for entity in symbol.entities:
        end = entity.initial_span[0] if entity.initial_span else entity.span[1]
        if (star := outside(entity.declaration.mask, "*", entity.span[0], end)) >= 0:
            found["len"] = _after_star(entity.declaration.code[star:end])
    return found


def _after_star(text: str) -> str:
    length = text[1:].strip()
    return length[1 : closing(length, 0)].strip() if length.startswith("(") else length.rstrip("=> ")

"""The length and kind of a CHARACTER variable, which a declaration can give in many ways."""

from __future__ import annotations

import re

from loki_offload.analysis import Symbol
from loki_offload.fortran.brackets import closing, items, outside
from loki_offload.fortran.words import names_in

_KEYWORD = re.compile(r"\s*(len|kind)\s*=", re.I)


def character_length(symbol: Symbol) -> str:
    """Empty for any other type."""
    return _parameters(symbol)["len"] if symbol.type and symbol.type.keyword == "character" else ""


def has_run_time_length(symbol: Symbol) -> bool:
    """Whether a string that is no dummy takes its length from one."""
    length = character_length(symbol) if symbol.entities and "dummy" not in symbol.attributes else ""
    sources = (symbol.scope.lookup(name) for name in names_in(length))
    return any(
        character_length(source) in ("", "*", ":") if "dummy" in source.attributes else has_run_time_length(source)
        for source in sources
        if isinstance(source, Symbol) and source is not symbol
    )


def has_default_kind(string: Symbol) -> bool:
    return "kind" not in _parameters(string)


def character_type(symbol: Symbol, length: str = "") -> str:
    """Its type with the length in it, or with another."""
    parameters = _parameters(symbol) | ({"len": length} if length else {})
    return f"character({', '.join(f'{name}={value}' for name, value in parameters.items())})"


def whole_type(symbol: Symbol) -> str:
    """Its type as declared, with a length that follows its name."""
    assert symbol.type
    own_lengths = (outside(entity.declaration.mask, "*", *entity.span) >= 0 for entity in symbol.entities)
    return character_type(symbol) if symbol.type.keyword == "character" and any(own_lengths) else symbol.type.code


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

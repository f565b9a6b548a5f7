"""Bounds for the lengths of strings that expressions and functions give."""

from __future__ import annotations

import re

from loki_offload.analysis import Symbol, intrinsic_call, is_hidden
from loki_offload.fortran import Expression, Literal, Operation, Parenthesised, Reference, Routine, builder
from loki_offload.fortran.words import bracketed, names_in, substituted
from loki_offload.symbolic import Expr, formula

from ..model.actuals import in_caller
from ..model.characters import character_length
from ..model.device_code import Body, DeviceCode, Site
from ..model.translation import portable

_ASKS_LENGTH = re.compile(r"(?<![\w$%])len(?:_trim)?\s*\(\s*(?:(\w+)|(?:trim|adjust[lr])\s*\(\s*(\w+)\s*\))\s*\)")
_NO_LONGER = ("trim", "adjustl", "adjustr")


def result_of(function: Routine, code: DeviceCode) -> Symbol:
    return code.project.scope(function).symbols[function.signature.result]


def longest_result(site: Site, code: DeviceCode) -> str | None:
    """In the caller's portable words."""
    callee, project = site.callee, code.project
    lengths: dict[str, str | None] = {}

    def stand_in(asked: re.Match[str]) -> str:
        if not (actual := site.target.arguments.get(asked[1] or asked[2])):
            return asked[0]
        name = f"length${len(lengths)}"
        lengths[name] = longest(actual, site.caller, code)
        return name

    length = portable(character_length(result_of(callee, code)), callee.last, project).lower()
    text = _ASKS_LENGTH.sub(stand_in, length)
    given = in_caller(text, site, project)
    if given is None or None in lengths.values() or not _rises(formula(text), frozenset(lengths)):
        return None
    return substituted(given, lengths.get)


def _rises(value: Expr, names: frozenset[str]) -> bool:
    """Whether it gets no smaller as some lengths grow."""
    for monomial, factor in value.terms:
        if not names.isdisjoint(Expr(((monomial, 1),)).names):
            atom = monomial[0]
            is_plain = atom.spelling in names or atom.kind in ("min", "max")
            if factor < 0 or len(monomial) > 1 or not is_plain or not all(_rises(e, names) for e in atom.operands):
                return False
    return True


def longest(value: Expression, body: Body, code: DeviceCode) -> str | None:
    project = code.project
    if isinstance(value, Literal):
        return str(len(value.code) - 2)
    if isinstance(value, Parenthesised) or (isinstance(value, Operation) and set(value.operators) == {"//"}):
        parts = [longest(each, body, code) for each in value.operands]
        return builder.joined(" + ", filter(None, parts)) if all(parts) else None
    if not isinstance(value, Reference):
        return None
    if site := next((each for each in code.sites[body] if _is_at(each, value)), None):
        return longest_result(site, code) if character_length(result_of(site.callee, code)) not in ("*", ":") else None
    if designator := project.resolve(value):
        symbol = designator.symbol
        length = character_length(symbol) if symbol and symbol.entities else ""
        if length == "*" and symbol is designator.root:
            return intrinsic_call(value.statement, project.scopes, "len", value.name)
        if not symbol or length in ("", "*", ":"):
            return None
        length = portable(length, symbol.entities[0].declaration, project)
        is_in_sight = symbol.owner.holds(value.statement) or all("$" in name for name in names_in(length))
        return bracketed(length) if is_in_sight else None
    if is_hidden(value.name, value.statement, project.scopes) or len(value.operands) != 1:
        return None
    if value.name in _NO_LONGER:
        return longest(value.operands[0], body, code)
    return "1" if value.name in ("char", "achar") else None


def _is_at(site: Site, reference: Reference) -> bool:
    own = site.invocation.reference
    return own.statement is reference.statement and (own.begin, own.stop) == (reference.begin, reference.stop)

"""Options that are a number or a Fortran expression."""

from __future__ import annotations

import re
from collections.abc import Iterator

from loki_offload.diagnostics import Refusal
from loki_offload.fortran import Expression, Keyword, Literal, Operation, Parenthesised, Reference, parse_text
from loki_offload.symbolic import computation, computations, evaluated
from loki_offload.symbolic.computations import unknown

_NUMBER = re.compile(r"\.?\d")


def check_amount(option: str, value: int | str | None) -> None:
    if value is None or (type(value) is int and 0 < value < 2**63) or (isinstance(value, str) and _is_valid(value)):
        return
    raise ValueError(f"`{option}` must be a positive whole number or a Fortran expression, not {value!r}")


def names_in(value: int | str | None) -> Iterator[str]:
    """The variables in an amount, other than components and those with subscripts, which may be functions."""
    references = parse_text(_on_one_line(value)).find(Reference) if isinstance(value, str) else ()
    return (reference.name for reference in references if reference.parts[0].arguments is None)


def widened(value: int | str, kind: str) -> str:
    """An amount as a 64-bit integer, with its arithmetic done in 64 bits."""
    if str(value).isdecimal():
        return f"{value}_{kind}"
    text = _on_one_line(value)
    # A name in brackets may be a macro that needs them.
    bracketed = {part.operands[0].code: part.code for part in parse_text(text).find(Parenthesised)}
    amount = computation(text).substituted(
        lambda leaf: unknown(bracketed[leaf.text]) if leaf.text in bracketed else None
    )
    return f"int({computations.widened(amount, kind)}, {kind})"


def _on_one_line(value: int | str) -> str:
    return " ".join(str(value).split())


def _is_valid(text: str) -> bool:
    try:
        amount = parse_text(_on_one_line(text)) if text.isascii() else None
    except Refusal:
        return False
    if amount is None or isinstance(amount, Keyword) or not all(map(_is_arithmetic, amount.find(Expression))):
        return False
    value = evaluated(computation(amount.code), {})
    return value is None or 0 < value < 2**63


def _is_arithmetic(part: Expression) -> bool:
    if isinstance(part, Operation):
        return {"+", "-", "*", "/", "**"}.issuperset(part.operators)
    return (
        bool(_NUMBER.match(part.key))
        if isinstance(part, Literal)
        else isinstance(part, Reference | Parenthesised | Keyword)
    )

"""Options that are a number or a Fortran expression."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import pairwise

_TOKEN = re.compile(r"[a-z]\w*|(?:\d+\.?\d*|\.\d+)(?:[ed][-+]?\d+)?(?:_\w+)?|\*\*|\S", re.I | re.ASCII)
# With `n` for a name, `1` for a number and `o` for an operator, these rules reduce an expression to a single `1`.
_REDUCTIONS = (
    (r"n\((?:(?:n=)?[1n](?:,(?:n=)?[1n])*)?\)|n%n", "n"),
    (r"(?<!n)\([1n]\)|(?<!%)[1n][os][1n](?![(%])|(?<![1n)])s[1n](?![(%])|^n$", "1"),
)


def check_amount(option: str, value: int | str | None) -> None:
    if value is None or (type(value) is int and 0 < value < 2**63) or (isinstance(value, str) and _is_valid(value)):
        return
    raise ValueError(f"`{option}` must be a positive whole number or a Fortran expression, not {value!r}")


def names_in(value: int | str | None) -> Iterator[str]:
    """The variables in an amount, other than components and those with subscripts, which may be functions."""
    tokens = ["", *_TOKEN.findall(str(value or "")), ""]
    for before, token, after in zip(tokens, tokens[1:], tokens[2:], strict=False):
        if token[0].isalpha() and before != "%" and after not in ("(", "="):
            yield token.lower()


def widened(value: int | str, kind: str) -> str:
    """An amount as a 64-bit integer, with its products worked out in 64 bits. Arguments keep their kinds."""
    if str(value).isdigit():
        return f"{value}_{kind}"
    parts: list[str] = []
    in_call: list[bool] = []
    for before, token in pairwise(["(", *_TOKEN.findall(str(value))]):
        if token == "(":
            in_call.append(before[0].isalpha())
        elif token == ")":
            in_call.pop()
        elif token.isdigit() and not any(in_call):
            token = f"{token}_{kind}"
        elif token[0].isalpha() and before in "(+-" and not any(in_call):
            token = f"1_{kind}*{token}"
        parts.append(token)
    return f"int({''.join(parts)}, {kind})"


def _is_valid(text: str) -> bool:
    classes = {"*": "o", "/": "o", "**": "o", "+": "s", "-": "s"}
    tokens = _TOKEN.findall(text)
    form = "".join("n" if t[0].isalpha() else "1" if re.match(r"\.?\d", t) else classes.get(t, t) for t in tokens)
    reduced = ""
    while form != reduced:
        reduced = form
        for pattern, result in _REDUCTIONS:
            form = re.sub(pattern, result, form)
    return form == "1" and text.isascii() and not re.fullmatch(r"\s*(0+|-\s*\d+)\s*", text)

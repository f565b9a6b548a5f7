"""Integer and logical Fortran expressions as text: their value, and a tidy spelling. Python's parser reads them."""

from __future__ import annotations

import ast
import math
import operator
import re
from collections.abc import Callable, Iterable
from typing import Any

Lookup = Callable[[str], int | None]

# An inquiry counts as one unknown, like a name.
_UNKNOWN = re.compile(
    r"\b(?:size|[lu]bound)\s*\((?:[^()]|\([^()]*\))*\)|(?<![\w.])[a-z][\w%]*(?![\w%]|\s*\(|\s*=[^=])", re.ASCII
)
_SPELLINGS = {
    ".and.": " and ", ".or.": " or ", ".not.": " not ", ".eq.": "==", ".ne.": "!=", "/=": "!=", ".lt.": "<",
    ".le.": "<=", ".gt.": ">", ".ge.": ">=", ".true.": "1", ".false.": "0",
}  # fmt: skip
_DOTTED = re.compile(r"(\.[a-z]+\.)")


def _divided(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def _real_kind(p: int = 0, r: int = 0) -> int:
    return 4 if p <= 6 and r <= 37 else 8 if p <= 15 and r <= 307 else 16


_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: _divided,
    ast.Pow: lambda a, b: int(math.pow(a, b)), ast.USub: operator.neg, ast.UAdd: operator.pos, ast.Not: operator.not_,
    ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}  # fmt: skip
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "min": min, "max": max, "abs": abs, "mod": lambda a, b: a - b * _divided(a, b), "modulo": operator.mod,
    "int": lambda a, kind=None: a, "merge": lambda a, b, mask: a if mask else b, "selected_real_kind": _real_kind,
    "selected_int_kind": lambda r: next(size for size in (1, 2, 4, 8, 16) if 10**r < 2 ** (8 * size - 1) or size == 16),
}  # fmt: skip


def substituted(text: str, replacement: Callable[[str], str]) -> str:
    """The text in lower case, with each name or inquiry replaced. `replacement` gets it without blanks."""
    parts = _DOTTED.split(text.lower())
    return "".join(
        part if index % 2 else _UNKNOWN.sub(lambda found: replacement("".join(found[0].split())), part)
        for index, part in enumerate(parts)
    )


def value_of(text: str, lookup: Lookup) -> int | None:
    """None if the expression has an unknown without a value, or is more than integer arithmetic and logic."""
    tree, names = _parsed(text)
    try:
        return None if tree is None else int(_evaluate(tree, [lookup(name) for name in names]))
    except (ArithmeticError, LookupError, TypeError, ValueError, RecursionError):
        return None


def product(factors: Iterable[str]) -> str:
    return " * ".join(_factor(each) for each in factors if each != "1") or "1"


def extent(lower: str, upper: str) -> str:
    offset = value_of(lower, lambda _: None)
    if offset is None:
        return tidied(f"({upper}) - ({lower}) + 1")
    last = re.fullmatch(r"(.*[\w)]\s*(?=[-+])|)([-+]?\s*\d+)", upper.strip())
    rest, constant = (last[1], int("".join(last[2].split()))) if last else (upper, 0)
    constant += 1 - offset
    return tidied(f"{rest} {constant:+}".removesuffix(" +0")) if rest else str(constant)


def tidied(text: str) -> str:
    """Arithmetic with even spacing and no needless brackets."""
    tree, names = _parsed(text)
    if tree is None or any(isinstance(node, ast.Compare | ast.BoolOp | ast.Not) for node in ast.walk(tree)):
        return text.lower()
    return re.sub(r"\b_(\d+)\b", lambda found: names[int(found[1])], ast.unparse(tree))


def _factor(text: str) -> str:
    tree, _ = _parsed(text)
    return tidied(text) if isinstance(tree, ast.Name | ast.Constant | ast.Call) else f"({tidied(text)})"


def _parsed(text: str) -> tuple[ast.expr | None, list[str]]:
    names: list[str] = []

    def placeholder(name: str) -> str:
        names.append(name)
        return f"_{len(names) - 1}"

    code = substituted(re.sub(r"\b(\d+)_\w+", r"\1", text), placeholder)
    for fortran, python in _SPELLINGS.items():
        code = code.replace(fortran, python)
    try:
        return ast.parse(code.strip(), mode="eval").body, names
    except (SyntaxError, ValueError, RecursionError):
        return None, names


def _evaluate(node: ast.expr, values: list[int | None]) -> Any:
    """An unknown is None, and so makes arithmetic raise a TypeError."""

    def known(operand: ast.expr) -> int:
        return operator.index(_evaluate(operand, values))

    if isinstance(node, ast.Constant):
        return operator.index(node.value)  # type: ignore[arg-type]
    if isinstance(node, ast.Name):
        return values[int(node.id[1:])]
    if isinstance(node, ast.BinOp):
        return _OPERATORS[type(node.op)](known(node.left), known(node.right))
    if isinstance(node, ast.UnaryOp):
        return _OPERATORS[type(node.op)](known(node.operand))
    if isinstance(node, ast.Compare):
        return _OPERATORS[type(node.ops[0])](known(node.left), known(node.comparators[0]))
    if isinstance(node, ast.BoolOp):
        return (all if isinstance(node.op, ast.And) else any)(map(known, node.values))
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
        keywords = {str(each.arg): known(each.value) for each in node.keywords if each.arg != "kind"}
        return _FUNCTIONS[node.func.id](*map(known, node.args[: 1 if node.func.id == "int" else None]), **keywords)
    raise TypeError(node)

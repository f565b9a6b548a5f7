"""The values of computations in Fortran's integer arithmetic, and bounds on their magnitudes."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping

from loki_offload.symbolic.computations import Computation
from loki_offload.symbolic.expr import power, quotient

_OPERATORS: dict[str, Callable[[int, int], int | None]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": quotient, "**": power, "==": operator.eq,
    "/=": operator.ne, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
    ".and.": lambda a, b: bool(a and b), ".or.": lambda a, b: bool(a or b), ".eqv.": lambda a, b: bool(a) == bool(b),
    ".neqv.": lambda a, b: bool(a) != bool(b),
}  # fmt: skip
_UNARY: dict[str, Callable[[int], int]] = {"+": operator.pos, "-": operator.neg, ".not.": operator.not_}
_LOGICALS = {".true.": 1, ".false.": 0}
_WIDEST = 128  # bits
FUNCTIONS: Mapping[str, Callable[..., int]] = {
    "min": min, "max": max, "abs": abs, "mod": lambda a, p: a - p * quotient(a, p), "modulo": lambda a, p: a % p,
    "int": lambda a: a, "merge": lambda tsource, fsource, mask: tsource if mask else fsource,
}  # fmt: skip


def evaluated(
    value: Computation, known: Mapping[str, int | None], functions: Mapping[str, Callable[..., int]] = FUNCTIONS
) -> int | None:
    """None if it hangs on an unknown, is more than integer arithmetic and logic, or has no value. True is 1."""
    if value.kind in ("number", "unknown", "verbatim"):
        return (
            value.number
            if value.kind == "number"
            else (known if value.kind == "unknown" else _LOGICALS).get(value.text)
        )
    if value.kind == "chain":
        return value.partial_results(lambda operand: evaluated(operand, known, functions), _applied)[-1]
    operands = value.operands[:1] if value.text == "int" else value.operands
    arguments = [evaluated(operand, known, functions) for operand in operands]
    if value.kind == "keyword" or None in arguments:
        return arguments[0] if value.kind == "keyword" else None
    named = {given.text: n for given, n in zip(operands, arguments, strict=True) if given.kind == "keyword"}
    function: Callable[..., int] | None = (_UNARY if value.kind == "unary" else functions).get(value.text)
    try:
        return int(function(*arguments[: len(arguments) - len(named)], **named)) if function else None
    except (ArithmeticError, TypeError):
        return None


def magnitude(left: float, operator: str, right: float) -> float:
    """A bound on a result, from bounds on operands that are not negative. Beyond 64 bits it is infinite."""
    if operator == "*":
        bound = left * right if left and right else 0
    elif operator == "**":
        bound = math.inf if right >= 32 or (left > 2**32 and right > 1) else max(left, 1) ** right
    else:
        bound = left + right if operator == "+" else max(left, right) if operator == "-" else left
    return math.inf if bound > 2**64 else bound


def _applied(left: int | None, sign: str, right: int | None) -> int | None:
    if left is None or right is None:
        settled = {".and.": False, ".or.": True}.get(sign)
        return next((int(bool(side)) for side in (left, right) if side is not None and bool(side) is settled), None)
    result = None if sign not in _OPERATORS or (sign == "/" and not right) else _OPERATORS[sign](left, right)
    return None if result is None or result.bit_length() > _WIDEST else int(result)

"""Compares a real value with literals, by way of an integer that rises with it.

That rank is twice the number of single-precision values from zero up to it, and odd between two of them.
"""

from __future__ import annotations

import re
import struct
from fractions import Fraction

from loki_offload.fortran.nodes import Expression
from loki_offload.symbolic import Expr, number
from loki_offload.symbolic.reading import Truth, compared

_LITERAL = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:[ed][-+]?\d{1,3})?)(?:_\w+)?")
_SMALLEST, _LARGEST = Fraction(1, 10**30), 10**30  # no kind flushes or overflows between these
_ROUNDING = 4  # how far the rank of a literal may move with its kind


def is_number(expression: Expression) -> bool:
    return _LITERAL.fullmatch(expression.key) is not None


def against(rank: Expr, sign: str, literal: Expression) -> Truth:
    """What is sure about a comparison. Close to a literal that must be rounded, that is nothing."""
    found = _LITERAL.fullmatch(literal.key)
    value = Fraction(found[1].replace("d", "e")) if found else None
    if value is None or (value and not _SMALLEST < abs(value) < _LARGEST):
        return Truth()
    rounded = struct.pack("f", abs(value))
    own = number(2 * struct.unpack("i", rounded)[0] * (-1 if value < 0 else 1))
    if struct.unpack("f", rounded)[0] == abs(value):
        return compared(rank, sign, own)
    below, above = compared(rank, "<", own - _ROUNDING).holds, compared(rank, ">", own + _ROUNDING).holds
    if sign in ("==", "/="):
        return Truth((), [*below, *above]) if sign == "==" else Truth([*below, *above])
    return Truth(below, above) if sign in ("<", "<=") else Truth(above, below)

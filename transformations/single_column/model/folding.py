"""The values that reductions start from, and the statements by which they take in another."""

from __future__ import annotations

from loki_offload.analysis import Scopes, intrinsic_call
from loki_offload.fortran import Element, builder

_IDENTITIES = {"+": "0", "*": "1", "iand": "-1", "ior": "0", "ieor": "0"}
_IDENTITIES |= {".or.": ".false.", ".neqv.": ".false.", ".and.": ".true.", ".eqv.": ".true."}


def identity(operator: str, total: str, is_integer: bool, place: Element, scopes: Scopes) -> str:
    """The result for no values, as Fortran's own reductions give it."""
    if operator in _IDENTITIES:
        return _IDENTITIES[operator]
    largest = intrinsic_call(place, scopes, "huge", total)
    return builder.expression("{}" if operator == "min" else "-{} - 1" if is_integer else "-{}", largest)


def folded(operator: str, total: str, value: str, place: Element, scopes: Scopes) -> str:
    if operator in ("max", "min"):
        # Unlike MAX and MIN, and like MAXVAL and MINVAL, a comparison passes over a NaN.
        test = builder.joined(" > " if operator == "max" else " < ", [value, total])
        return builder.guarded(test, builder.assignment(total, value))
    if operator.isalpha():
        return builder.assignment(total, intrinsic_call(place, scopes, operator, total, value))
    return builder.assignment(total, builder.joined(f" {operator} ", [total, value]))

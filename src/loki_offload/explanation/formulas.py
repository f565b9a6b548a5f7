"""The formulas of the report, as Fortran text: their value, and a tidy spelling."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from loki_offload.symbolic import computation, computations, evaluated
from loki_offload.symbolic.evaluation import FUNCTIONS

# As with all common compilers, a kind is taken to be a number of bytes.
_DIGITS_BY_KIND = {1: 2, 2: 4, 4: 9, 8: 18}
_FUNCTIONS: dict[str, Callable[..., int]] = {
    **FUNCTIONS,
    "selected_real_kind": lambda p=0, r=0: 4 if p <= 6 and r <= 37 else 8 if p <= 15 and r <= 307 else 16,
    "selected_int_kind": lambda r: next((kind for kind, digits in _DIGITS_BY_KIND.items() if r <= digits), 16),
}


def value_of(text: str, lookup: Callable[[str], int | None]) -> int | None:
    """`lookup` is asked for each name and inquiry, in lower case and without blanks."""
    formula = computation(text.lower())
    try:
        return evaluated(formula, {name: lookup(name) for name in formula.unknowns()}, _FUNCTIONS)
    except RecursionError:  # hundreds of names, each defined by the next
        return None


def tidied(text: str, replacement: Callable[[str], str | None] = lambda _: None) -> str:
    """With even spacing, and no kinds or needless brackets. `replacement` may give a formula for a name or inquiry."""

    def plain(leaf: computations.Computation) -> computations.Computation | None:
        if leaf.kind == "number":
            return computations.literal(leaf.number)
        return computation(new.lower()) if (new := replacement(leaf.text)) else None

    return str(computation(text.lower()).substituted(plain))


def product(factors: Iterable[str]) -> str:
    operands = [computation(tidied(factor)) for factor in factors if factor != "1"]
    return str(computations.chain(operands, "*" * (len(operands) - 1))) if operands else "1"


def extent(lower: str, upper: str) -> str:
    return tidied(str(computations.extent(computation(lower), computation(upper))))

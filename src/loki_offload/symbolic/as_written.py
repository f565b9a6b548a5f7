"""Formulas in the user's words, where MIN, MAX and MOD may be functions or arrays of the user's own."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache

from loki_offload.diagnostics import Refusal
from loki_offload.fortran.expressions import Reference, parse_text
from loki_offload.fortran.words import substituted
from loki_offload.symbolic import formulas
from loki_offload.symbolic.expr import Atom, Expr


@lru_cache(maxsize=16384)
def formula(text: str, intrinsics: frozenset[str] = frozenset()) -> Expr:
    """The normal form, in which a function is taken apart only if its name is known to be that of the intrinsic."""
    try:
        value = _Reader(intrinsics).exact(parse_text(text.strip())) if "," in text else None
    except Refusal:
        value = None
    return value or formulas.formula(text)


def renamed(value: Expr, text_of: Callable[[str], str | None]) -> Expr:
    """A formula with each name replaced by what `text_of` gives for it in lower case, unless that is None."""

    def replacement(atom: Atom) -> Expr | None:
        text = substituted(atom.spelling, text_of)
        return None if text == atom.spelling else formula(text)

    return value.substituted(replacement)


class _Reader(formulas._TextReader):
    def __init__(self, intrinsics: frozenset[str]) -> None:
        self._intrinsics = intrinsics

    def is_intrinsic(self, call: Reference) -> bool:
        return call.name in self._intrinsics

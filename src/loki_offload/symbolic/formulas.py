"""Integer formulas given as Fortran text, as they move between routines. Their unknowns are keyed by their text."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import lru_cache

from loki_offload.diagnostics import Refusal
from loki_offload.fortran.expressions import Literal, Operation, Reference, parse_text
from loki_offload.fortran.nodes import Expression
from loki_offload.fortran.words import bracketed, comparable, names_in, substituted
from loki_offload.symbolic.expr import Atom, Expr, make_atom, number, single
from loki_offload.symbolic.reading import FOLDED_INTRINSICS, Reader

_KIND_SUFFIX = re.compile(r"\b\d+_")
_PLAIN_REFERENCE = re.compile(r"[a-z][\w%]*+(?:\([\w%, ]*+\))?", re.I | re.A)  # such as `size(a%b, 1)`
_LARGEST_PLAIN = 2**31 - 1  # a larger literal needs its kind


@lru_cache(maxsize=16384)
def formula(text: str, intrinsics: frozenset[str] = frozenset()) -> Expr:
    """The normal form of an integer expression. What arithmetic has no rule for stays as it was written.

    So do MIN, MAX and MOD, which may be the user's own, unless they are among the `intrinsics`.
    """
    text = text.strip()
    if text.isdecimal():
        return number(int(text))
    if not (text.isidentifier() or (not intrinsics and _PLAIN_REFERENCE.fullmatch(text))):
        try:
            return _TextReader(intrinsics).exact(parse_text(text)) or _verbatim(text)
        except Refusal:
            pass
    return _verbatim(text)


def simplified(text: str) -> str:
    """An expression of integers in its normal form, unless that is longer or may have another kind."""
    simple = formula(text, FOLDED_INTRINSICS).to_fortran()
    keeps_kind = names_in(simple) == names_in(text) and not _KIND_SUFFIX.search(text)
    return simple if keeps_kind and len(comparable(simple)) <= len(comparable(text)) else text


def renamed(value: Expr, text_of: Callable[[str], str | None]) -> Expr:
    """A formula with each name replaced by what `text_of` gives for it in lower case, unless that is None."""

    def replacement(atom: Atom) -> Expr | None:
        text = substituted(atom.spelling, text_of)
        return None if text == atom.spelling else formula(text)

    return value.substituted(replacement)


class _TextReader(Reader):
    def __init__(self, intrinsics: frozenset[str]) -> None:
        self._intrinsics = intrinsics

    def is_intrinsic(self, call: Reference) -> bool:
        return call.name in self._intrinsics

    def exact(self, expression: Expression) -> Expr | None:
        # A literal's kind may be what keeps a product from overflowing.
        is_product = isinstance(expression, Operation) and not {"*", "**"}.isdisjoint(expression.operators)
        if is_product and any(isinstance(part, Literal) and "_" in part.key for part in expression.operands):
            return self.leaf(expression)
        value = super().exact(expression)
        is_logical = isinstance(expression, Literal) and expression.key.startswith(".")
        return self.leaf(expression) if is_logical or (value and abs(value.constant) > _LARGEST_PLAIN) else value

    def leaf(self, expression: Expression) -> Expr:
        return _verbatim(expression.code)


def _verbatim(text: str) -> Expr:
    atom = make_atom("text", comparable(text))
    atom.spelling = text if text == "*" else bracketed(text)
    return single(atom)

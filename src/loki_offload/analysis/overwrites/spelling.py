"""Writes the conditions of a proof as Fortran."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from loki_offload.analysis.overwrites.element_sets import Piece, negated
from loki_offload.analysis.overwrites.polynomials import Atom, Poly


def spelt_test(failures: Sequence[Piece], name_of: Callable[[Atom], str]) -> str:
    """A logical expression that is true where none of the pieces exists."""
    required = [negated(piece[0]) for piece in failures if len(piece) == 1]
    tests = []
    for constraint in required:
        if -constraint not in required:
            tests.append(_comparison(constraint, ">=", name_of))
        elif constraint.terms[0][1] > 0:
            tests.append(_comparison(constraint, "==", name_of))
    for piece in failures:
        if len(piece) > 1:
            tests.append(f"({' .or. '.join(_comparison(negated(each), '>=', name_of) for each in piece)})")
    return " .and. ".join(tests)


def _comparison(constraint: Poly, sign: str, name_of: Callable[[Atom], str]) -> str:
    ((first, *others), factor), *rest = constraint.terms
    if first.kind == "flag" and not others and not rest and constraint.constant == (-1 if factor > 0 else 0):
        return name_of(first) if factor > 0 else f".not. {name_of(first)}"
    left = Poly(tuple(term for term in constraint.terms if term[1] > 0))
    right = left - constraint
    if not left.terms:
        return f"{_sum(Poly(right.terms), name_of)} {sign.replace('>', '<')} {-right.constant}"
    return f"{_sum(left, name_of)} {sign} {_sum(right, name_of)}"


def _sum(value: Poly, name_of: Callable[[Atom], str]) -> str:
    text = ""
    for monomial, n in sorted([*value.terms, ((), value.constant)], key=lambda term: (not term[0], term[1] < 0)):
        factors = [str(abs(n))] * (abs(n) != 1 or not monomial) + [_atom(each, name_of) for each in monomial]
        if n:
            text += (" - " if n < 0 else " + ") + "*".join(factors)
    return (text[3:] if text.startswith(" + ") else text.replace(" - ", "-", 1)) or "0"


def _atom(atom: Atom, name_of: Callable[[Atom], str]) -> str:
    if not atom.operands:
        return f"merge(1, 0, {name_of(atom)})" if atom.kind == "flag" else name_of(atom)
    texts = [_sum(each, name_of) for each in atom.operands]
    if atom.kind != "div":
        return f"{atom.kind}({', '.join(texts)})"
    dividend, divisor = (text if text.replace("_", "").isalnum() else f"({text})" for text in texts)
    return f"({dividend}/{divisor})"

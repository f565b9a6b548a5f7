"""Writes the conditions of a proof as Fortran."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from loki_offload.analysis.overwrites.element_sets import Piece, negated
from loki_offload.analysis.overwrites.polynomials import Atom, Poly


@dataclass(frozen=True)
class Speller:
    """`divisors` are known not to be zero. The test may be made where the code itself would not have divided."""

    name_of: Callable[[Atom], str]
    divisors: Collection[Poly]

    def test(self, failures: Sequence[Piece]) -> str:
        """A logical expression that is true where none of the pieces exists."""
        required = [negated(piece[0]) for piece in failures if len(piece) == 1]
        tests = []
        for constraint in required:
            if -constraint not in required:
                tests.append(self._comparison(constraint, ">="))
            elif constraint.terms[0][1] > 0:
                tests.append(self._comparison(constraint, "=="))
        for piece in failures:
            if len(piece) > 1:
                tests.append(f"({' .or. '.join(self._comparison(negated(each), '>=') for each in piece)})")
        return " .and. ".join(tests)

    def _comparison(self, constraint: Poly, sign: str) -> str:
        ((first, *others), factor), *rest = constraint.terms
        if first.kind == "flag" and not others and not rest and constraint.constant == (-1 if factor > 0 else 0):
            return self.name_of(first) if factor > 0 else f".not. {self.name_of(first)}"
        left = Poly(tuple(term for term in constraint.terms if term[1] > 0))
        right = left - constraint
        if not left.terms:
            return f"{self._sum(Poly(right.terms))} {sign.replace('>', '<')} {-right.constant}"
        return f"{self._sum(left)} {sign} {self._sum(right)}"

    def _sum(self, value: Poly) -> str:
        text = ""
        for monomial, n in sorted([*value.terms, ((), value.constant)], key=lambda term: (not term[0], term[1] < 0)):
            factors = [str(abs(n))] * (abs(n) != 1 or not monomial) + [self._atom(each) for each in monomial]
            if n:
                text += (" - " if n < 0 else " + ") + "*".join(factors)
        return (text[3:] if text.startswith(" + ") else text.replace(" - ", "-", 1)) or "0"

    def _atom(self, atom: Atom) -> str:
        if not atom.operands:
            return f"merge(1, 0, {self.name_of(atom)})" if atom.kind == "flag" else self.name_of(atom)
        texts = [self._sum(each) for each in atom.operands]
        if atom.kind in ("div", "mod") and atom.operands[1].terms and atom.operands[1] not in self.divisors:
            texts[1] += f" + merge(1, 0, {texts[1]} == 0)"
        if atom.kind != "div":
            return f"{atom.kind}({', '.join(texts)})"
        dividend, divisor = (text if re.fullmatch(r"[\w%]+", text) else f"({text})" for text in texts)
        return f"({dividend}/{divisor})"

"""Writes predicates as Fortran tests."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from loki_offload.fortran.words import bracketed
from loki_offload.symbolic.expr import Atom, Expr, single
from loki_offload.symbolic.predicates import Piece, negated


@dataclass(frozen=True)
class Speller:
    """`divisors` are known not to be zero. The test may be made where the code itself would not have divided."""

    name_of: Callable[[Atom], str]
    divisors: Collection[Expr]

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

    def _comparison(self, constraint: Expr, sign: str) -> str:
        ((first, *others), factor), *rest = constraint.terms
        if first.kind == "flag" and not others and not rest and constraint.constant == (-1 if factor > 0 else 0):
            return self.name_of(first) if factor > 0 else f".not. {self.name_of(first)}"
        left = Expr(tuple(term for term in constraint.terms if term[1] > 0))
        right = left - constraint
        if not left.terms:
            return f"{self._sum(Expr(right.terms))} {sign.replace('>', '<')} {-right.constant}"
        return f"{self._sum(left)} {sign} {self._sum(right)}"

    def alone(self, value: Expr) -> str:
        """A value that is no operand."""
        text = self._sum(value)
        is_quotient = any(atom.kind == "div" and value == single(atom) for atom in value.atoms())
        return text[1:-1] if is_quotient else text

    def _sum(self, value: Expr) -> str:
        return value.to_fortran(self._atom)

    def _atom(self, atom: Atom) -> str | None:
        if not atom.operands:
            return f"merge(1, 0, {self.name_of(atom)})" if atom.kind == "flag" else self.name_of(atom)
        if atom.kind not in ("div", "mod"):
            return None
        dividend, divisor = map(self._sum, atom.operands)
        if atom.operands[1].terms and atom.operands[1] not in self.divisors:
            divisor += f" + merge(1, 0, {divisor} == 0)"
        return f"({bracketed(dividend)}/{bracketed(divisor)})" if atom.kind == "div" else f"mod({dividend}, {divisor})"

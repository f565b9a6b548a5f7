"""Integer expressions in a normal form, so that equal ones compare equal."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Literal, NamedTuple

from loki_offload.analysis.names.symbols import Variable
from loki_offload.fortran.nodes import Element

Kind = Literal["index", "turn", "unknown", "value", "flag", "lbound", "ubound", "min", "max", "div", "mod"]
_MOST_TERMS = 40


class TooComplex(Exception):
    """A proof would take more work than it is worth."""


class Atom(str):
    """An integer that never changes. Its text only identifies it.

    `index` is a subscript of the array in question and `turn` counts a loop. `value`, `flag` (a logical as 0 or 1),
    `lbound` and `ubound` are those of a variable on entry. `unknown` is whatever was computed at `home`.
    """

    kind: Kind
    variable: Variable | None = None
    dimension = 0
    operands: tuple[Poly, ...] = ()
    home: Element | None = None


Monomial = tuple[Atom, ...]


class Poly(NamedTuple):
    """A sum of products of atoms."""

    terms: tuple[tuple[Monomial, int], ...] = ()
    constant: int = 0

    def __add__(self, other: Poly | int) -> Poly:  # type: ignore[override]
        if isinstance(other, int):
            return Poly(self.terms, self.constant + other)
        if not self.terms or not other.terms:
            return Poly(self.terms or other.terms, self.constant + other.constant)
        return _collected([*self.terms, *other.terms], self.constant + other.constant)

    def __neg__(self) -> Poly:
        return self * -1

    def __sub__(self, other: Poly | int) -> Poly:
        return self + -other

    def __mul__(self, other: Poly | int) -> Poly:  # type: ignore[override]
        if isinstance(other, int):
            return Poly(tuple([(each, n * other) for each, n in self.terms if other]), self.constant * other)
        if not self.terms or not other.terms:
            return other * self.constant if other.terms else self * other.constant
        mixed = [(tuple(sorted(a + b)), m * n) for a, m in self.terms for b, n in other.terms]
        scaled = [*(self * other.constant).terms, *(other * self.constant).terms]
        return _collected(mixed + scaled, self.constant * other.constant)

    def atoms(self) -> Iterator[Atom]:
        """All its atoms, with those inside MIN and the like."""
        for monomial, _ in self.terms:
            for atom in monomial:
                yield atom
                for operand in atom.operands:
                    yield from operand.atoms()

    def split(self, atom: Atom) -> tuple[Poly, Poly] | None:
        """The factor of an atom and the rest, or None if it is not linear in the atom."""
        products = [(monomial, n) for monomial, n in self.terms if atom in monomial]
        rest = Poly(tuple(term for term in self.terms if term not in products), self.constant)
        factor = _collected([(tuple(each for each in monomial if each != atom), n) for monomial, n in products], 0)
        repeated = any(monomial.count(atom) > 1 for monomial, _ in products)
        return None if repeated or atom in rest.atoms() or atom in factor.atoms() else (factor, rest)

    def substituted(self, replacement: Callable[[Atom], Poly | None]) -> Poly:
        """With all atoms replaced at once. Those that `replacement` gives None for stay."""
        terms: list[tuple[Monomial, int]] = []
        for monomial, n in self.terms:
            factors = [_replaced(atom, replacement) for atom in monomial]
            if not any(factors):
                terms.append((monomial, n))
                continue
            product = number(n)
            for atom, factor in zip(monomial, factors, strict=True):
                product *= factor or single(atom)
            terms += [*product.terms, ((), product.constant)]
        return self if terms == list(self.terms) else _collected(terms, self.constant)


def _replaced(atom: Atom, replacement: Callable[[Atom], Poly | None]) -> Poly | None:
    if not atom.operands:
        return replacement(atom)
    operands = tuple(each.substituted(replacement) for each in atom.operands)
    return None if operands == atom.operands else applied(atom.kind, *operands)


def number(value: int) -> Poly:
    return Poly((), value)


def single(atom: Atom) -> Poly:
    return Poly((((atom,), 1),))


def make_atom(
    kind: Kind, name: str, variable: Variable | None = None, dimension: int = 0, home: Element | None = None
) -> Atom:
    atom = Atom(f"{name} {kind} {dimension}")
    atom.kind, atom.variable, atom.dimension, atom.home = kind, variable, dimension, home
    return atom


def of_variable(kind: Kind, variable: Variable, dimension: int = 0) -> Poly:
    owner = variable.root.owner
    return single(make_atom(kind, f"{variable} {owner.name} {owner.start}", variable, dimension))


def own_bound(kind: Kind, dimension: int) -> Poly:
    """A bound of the array that a proof is about. It has no name, so that work on like arrays can be shared."""
    return single(make_atom(kind, "", dimension=dimension))


def index(dimension: int) -> Poly:
    return single(make_atom("index", "", dimension=dimension))


def applied(kind: Kind, left: Poly, right: Poly) -> Poly:
    """MIN, MAX, MOD or Fortran's division of two operands."""
    if kind in ("min", "max"):
        if not (difference := left - right).terms:
            return left if (difference.constant < 0) == (kind == "min") else right
        left, right = sorted((left, right))
    elif (quotient := _exact_quotient(left, right)) is not None:
        return quotient if kind == "div" else number(0)
    elif not left.terms and not right.terms and right.constant:
        sign = 1 if left.constant * right.constant > 0 else -1
        quotient = number(sign * (abs(left.constant) // abs(right.constant)))
        return quotient if kind == "div" else left - quotient * right
    atom = make_atom(kind, f"~{left.terms}{left.constant},{right.terms}{right.constant}")
    if len(atom) > 100 * _MOST_TERMS:
        raise TooComplex
    atom.operands = (left, right)
    return single(atom)


def _exact_quotient(dividend: Poly, divisor: Poly) -> Poly | None:
    parts = [term for term in (*divisor.terms, ((), divisor.constant)) if term[1]]
    if len(parts) != 1:
        return number(1) if parts and dividend == divisor else None
    ((atoms, factor),) = parts
    terms = []
    for monomial, n in (*dividend.terms, ((), dividend.constant)):
        if n and (n % factor or any(monomial.count(atom) < atoms.count(atom) for atom in atoms)):
            return None
        left = list(monomial)
        for atom in atoms if n else ():
            left.remove(atom)
        terms.append((tuple(left), n // factor))
    return _collected(terms, 0)


def _collected(terms: Iterable[tuple[Monomial, int]], constant: int) -> Poly:
    sums: dict[Monomial, int] = {}
    for monomial, n in terms:
        sums[monomial] = sums.get(monomial, 0) + n
    constant += sums.pop((), 0)
    if len(sums) > _MOST_TERMS or any(len(monomial) > _MOST_TERMS for monomial in sums):
        raise TooComplex
    return Poly(tuple(sorted(term for term in sums.items() if term[1])), constant)

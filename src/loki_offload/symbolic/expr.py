"""Integer expressions in a normal form, so that equal ones compare equal."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from operator import itemgetter
from typing import Any, NamedTuple

from loki_offload.fortran.nodes import Element
from loki_offload.fortran.words import names_in

_new = tuple.__new__  # makes a named tuple in half the time
_FACTOR = itemgetter(1)
_MOST_TERMS = 40
_LONGEST_ATOM = 4000  # characters
_WIDE = re.compile(r"int\s*\(|\d", re.I)  # a factor that may set the kind of its product


class TooComplex(Exception):
    """An expression or a predicate has outgrown the limits that keep the work on it short."""


class Atom(str):
    """An integer that is not taken apart. The string only identifies it; `spelling` is its Fortran, if it has any.

    The kinds from `applied` have operands, and `text` is Fortran as it was written.
    An analysis may add kinds, and key them by a variable, a dimension, or the `home` at which they were computed.
    """

    kind: str
    spelling = ""
    operands: tuple[Expr, ...] = ()
    variable: Any = None
    dimension = 0
    home: Element | None = None


Monomial = tuple[Atom, ...]
Term = tuple[Monomial, int]


class Expr(NamedTuple):
    """A sum of products of atoms."""

    terms: tuple[Term, ...] = ()
    constant: int = 0

    def __add__(self, other: Expr | int) -> Expr:  # type: ignore[override]
        if isinstance(other, int):
            return _new(Expr, (self.terms, self.constant + other))
        if not self.terms or not other.terms:
            return _new(Expr, (self.terms or other.terms, self.constant + other.constant))
        return _collected([*self.terms, *other.terms], self.constant + other.constant)

    def __neg__(self) -> Expr:
        return _new(Expr, (tuple([(monomial, -n) for monomial, n in self.terms]), -self.constant))

    def __sub__(self, other: Expr | int) -> Expr:
        if isinstance(other, Expr) and self.terms == other.terms:
            return _new(Expr, ((), self.constant - other.constant))
        return self + -other

    def __mul__(self, other: Expr | int) -> Expr:  # type: ignore[override]
        if other == 1:
            return self
        if isinstance(other, int):
            return Expr(tuple([(monomial, n * other) for monomial, n in self.terms if other]), self.constant * other)
        if not self.terms or not other.terms:
            return other * self.constant if other.terms else self * other.constant
        mixed = [(tuple(sorted(a + b)), m * n) for a, m in self.terms for b, n in other.terms]
        scaled = [*(self * other.constant).terms, *(other * self.constant).terms]
        return _collected(mixed + scaled, self.constant * other.constant)

    def __str__(self) -> str:
        return self.to_fortran()

    @property
    def value(self) -> int | None:
        """The number that it is, if it has no unknowns."""
        return None if self.terms else self.constant

    @property
    def names(self) -> frozenset[str]:
        """The names in its Fortran text, in lower case."""
        return frozenset().union(*(names_in(atom.spelling) for atom in self.atoms()))

    def atoms(self) -> Iterator[Atom]:
        """All its atoms, with those inside MIN and the like."""
        for monomial, _ in self.terms:
            for atom in monomial:
                yield atom
                for operand in atom.operands:
                    yield from operand.atoms()

    def has(self, atom: Atom) -> bool:
        """Whether it is one of its `atoms`."""
        for monomial, _ in self.terms:
            for own in monomial:
                if own == atom or (own.operands and any(operand.has(atom) for operand in own.operands)):
                    return True
        return False

    def split(self, atom: Atom) -> tuple[Expr, Expr] | None:
        """The factor of an atom and the rest, or None if it is not linear in the atom."""
        products = [(monomial, n) for monomial, n in self.terms if atom in monomial]
        rest = Expr(tuple([term for term in self.terms if atom not in term[0]]), self.constant)
        if len(products) == 1 and len(products[0][0]) == 1:
            return None if rest.has(atom) else (number(products[0][1]), rest)
        factor = _collected([(tuple(other for other in monomial if other != atom), n) for monomial, n in products], 0)
        repeated = any(monomial.count(atom) > 1 for monomial, _ in products)
        return None if repeated or rest.has(atom) or factor.has(atom) else (factor, rest)

    def substituted(self, replacement: Callable[[Atom], Expr | None]) -> Expr:
        """With all atoms replaced at once. Those that `replacement` gives None for stay."""
        terms: list[Term] = []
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

    def to_fortran(self, spell: Callable[[Atom], str | None] = lambda _: None) -> str:
        """`spell` may give other text for an atom, which must be fit to be a factor."""
        if len(self.terms) == 1 and not self.constant and self.terms[0][1] == len(self.terms[0][0]) == 1:
            return _factor(self.terms[0][0][0], spell, True)
        text = ""
        for is_negative, product in sorted(_products(self, spell), key=lambda pair: pair[0]):
            text += f" {'-' if is_negative else '+'} {product}"
        if self.constant > 0 and text.startswith(" -"):
            return f"{self.constant}{text}"
        if self.constant or not text:
            text += f" {'-' if self.constant < 0 else '+'} {abs(self.constant)}"
        return text[3:] if text.startswith(" +") else f"-{text[3:]}"


def number(value: int) -> Expr:
    return Expr((), value)


def single(atom: Atom) -> Expr:
    return Expr((((atom,), 1),))


def make_atom(kind: str, name: str, variable: object = None, dimension: int = 0, home: Element | None = None) -> Atom:
    atom = Atom(f"{name} {kind} {dimension}")
    atom.kind, atom.variable, atom.dimension, atom.home = kind, variable, dimension, home
    return atom


def applied(kind: str, *operands: Expr) -> Expr:
    """MIN or MAX of any number of operands, or MOD or Fortran's division of two.

    The `residue` of two is zero if the first is a multiple of the second, and positive if not. Of a `function`, it is
    only known that equal operands give equal values.
    """
    if kind in ("min", "max"):
        operands = _undominated(kind, operands)
        if len(operands) == 1:
            return operands[0]
    elif kind == "residue":
        operands = _without_multiples(*operands)
        if operands[0] == number(0):
            return number(0)
    elif kind != "function":
        left, right = operands
        if (exact := _exact_quotient(left, right)) is not None:
            return exact if kind == "div" else number(0)
        if not left.terms and not right.terms and right.constant:
            whole = number(quotient(left.constant, right.constant))
            return whole if kind == "div" else left - whole * right
    atom = make_atom(kind, "~" + ",".join(map(_identity, operands)))
    if len(atom) > _LONGEST_ATOM:
        raise TooComplex
    atom.operands = operands
    return single(atom)


def quotient(dividend: int, divisor: int) -> int:
    """Fortran's, which rounds towards zero."""
    return abs(dividend) // abs(divisor) * (1 if (dividend < 0) == (divisor < 0) else -1)


def power(base: int, exponent: int) -> int | None:
    """None if it is not defined, or far too large for any kind."""
    if abs(base) > 1 and (exponent < 0 or exponent * (base.bit_length() - 1) > 64):
        return 0 if exponent < 0 else None
    return int(base ** abs(exponent)) if base or exponent >= 0 else None


def _identity(value: Expr) -> str:
    return f"({''.join(f'{n}[{chr(9).join(monomial)}]' for monomial, n in value.terms)}{value.constant:+})"


def _undominated(kind: str, operands: Iterable[Expr]) -> tuple[Expr, ...]:
    """Without the operands that differ from a better one by a constant."""
    best: dict[tuple[Term, ...], int] = {}
    choose = min if kind == "min" else max
    for operand in operands:
        nested = next(operand.atoms(), None)
        is_nested = nested is not None and nested.kind == kind and operand == single(nested)
        for terms, constant in nested.operands if nested and is_nested else (operand,):
            best[terms] = choose(constant, best.get(terms, constant))
    return tuple(sorted(Expr(*pair) for pair in best.items()))


def _replaced(atom: Atom, replacement: Callable[[Atom], Expr | None]) -> Expr | None:
    if not atom.operands:
        return replacement(atom)
    operands = tuple(operand.substituted(replacement) for operand in atom.operands)
    return None if operands == atom.operands else applied(atom.kind, *operands)


def _without_multiples(value: Expr, modulus: Expr) -> tuple[Expr, Expr]:
    parts = [*(Expr((term,)) for term in value.terms), number(value.constant)]
    rest = sum((part for part in parts if _exact_quotient(part, modulus) is None), number(0))
    return max(rest, -rest), max(modulus, -modulus)


def _exact_quotient(dividend: Expr, divisor: Expr) -> Expr | None:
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


def _collected(terms: Iterable[Term], constant: int) -> Expr:
    sums: dict[Monomial, int] = {}
    for monomial, n in terms:
        sums[monomial] = sums.get(monomial, 0) + n
    constant += sums.pop((), 0)
    if len(sums) > _MOST_TERMS or max(map(len, sums), default=0) > _MOST_TERMS:
        raise TooComplex
    return _new(Expr, (tuple(sorted(filter(_FACTOR, sums.items()))), constant))


def _products(value: Expr, spell: Callable[[Atom], str | None]) -> Iterator[tuple[bool, str]]:
    """The signs and texts of its terms. A factor that several share is taken out, as in `(ibl - 1)*nproma`."""
    terms = list(value.terms)
    while len(terms) > 1:
        atoms = [atom for monomial, _ in terms for atom in dict.fromkeys(monomial) if not _WIDE.match(atom.spelling)]
        common = max(atoms, key=atoms.count, default=None)
        sharing = [(monomial, n) for monomial, n in terms if common in monomial]
        if common is None or len(sharing) < 2:
            break
        terms = [term for term in terms if term not in sharing]
        places = ((monomial, monomial.index(common), n) for monomial, n in sharing)
        rest = _collected([(monomial[:at] + monomial[at + 1 :], n) for monomial, at, n in places], 0)
        is_negative = rest.terms[0][1] < 0
        yield is_negative, f"({(-rest if is_negative else rest).to_fortran(spell)})*{_factor(common, spell, False)}"
    for monomial, n in terms:
        ordered = sorted(monomial, key=lambda atom: (not _WIDE.match(atom.spelling), atom.kind != "div"))
        factors = [_factor(atom, spell, not place and abs(n) == 1) for place, atom in enumerate(ordered)]
        yield n < 0, "*".join([str(abs(n))] * (abs(n) != 1) + factors)


def _factor(atom: Atom, spell: Callable[[Atom], str | None], is_first: bool) -> str:
    if text := spell(atom) or atom.spelling:
        return text
    if not atom.operands:
        return f"<{atom}>"
    texts = [operand.to_fortran(spell) for operand in atom.operands]
    if atom.kind != "div":
        return f"{atom.kind}({', '.join(texts)})"
    dividend, divisor = (
        text if _is_primary(operand) else f"({text})" for text, operand in zip(texts, atom.operands, strict=True)
    )
    return f"{dividend}/{divisor}" if is_first else f"({dividend}/{divisor})"


def _is_primary(value: Expr) -> bool:
    atom = next(value.atoms(), None)
    return value.constant >= 0 if atom is None else value == single(atom) and atom.kind != "div"

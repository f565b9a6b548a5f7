"""Bounds an integer formula that varies within a kernel or block loop."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial

from loki_offload.analysis import Symbol, formula_at, intrinsic_name, spelt
from loki_offload.fortran import Routine, Statement
from loki_offload.fortran.words import INQUIRY, arguments_of, names_in, without_type_inquiries
from loki_offload.symbolic import Atom, Expr, TooComplex, applied, number, single

from ..model.device_code import Body, DeviceCode
from ..model.translation import calls_in_kernel, outside_body, reads_arrays_in_kernel
from .entry_values import INEXACT, EntryValues

_MOST_ATTEMPTS = 400


class Extremes:
    def __init__(self, statement: Statement, body: Body, code: DeviceCode) -> None:
        self._statement, self._body, self._code = statement, body, code
        self._values, self._attempts = EntryValues(statement, body, code), 0
        self._form = partial(formula_at, place=statement, scopes=code.project.scopes)

    def of(self, text: str, sign: int = 1) -> str | None:
        try:
            values = [case.value for case in self._values.of(text) if not self._is_undefined(case.value)]
            bound = self._widest([self._form(value) for value in values], sign) if values else number(1)
        except TooComplex:
            return None
        return None if bound is None else outside_body(self._spelt(bound), self._body, self._code)

    def of_part(self, text: str) -> str | None:
        """An upper bound of text from the statement itself, whose operands tell more than their names."""
        parts = list(self._statement.expressions)
        for part in parts:
            parts += part.operands
        return self.of(next((self._values.value(part) for part in parts if part.code == text), text))

    def exactly(self, text: str) -> str | None:
        """Its value, if that is fixed before the body starts."""
        value, *others = {case.value for case in self._values.of(text)} or {"1"}
        return outside_body(value, self._body, self._code) if not others and self._is_fixed(value) else None

    def _is_undefined(self, value: str) -> bool:
        """No valid program takes a way on which a local has not been set."""
        body, read = self._body, names_in(without_type_inquiries(value))
        symbols = (self._code.project.lookup(name, self._statement) for name in read)
        return isinstance(body, Routine) and not INEXACT.search(value) and any(
            isinstance(symbol, Symbol)
            and symbol.is_local_to(body)
            and not (symbol.attributes or symbol.is_saved or symbol.is_derived or symbol.rank)
            and symbol.name in self._code.written(body)
            for symbol in symbols
        )  # fmt: skip

    def _widest(self, forms: list[Expr], sign: int) -> Expr | None:
        bounds = []
        for form in forms:
            if (bound := self._bound(form, sign)) is None:
                return None
            bounds.append(bound)
        return applied("max" if sign > 0 else "min", *bounds)

    def _bound(self, form: Expr, sign: int) -> Expr | None:
        """An atom is replaced within the whole form, as terms may then cancel: `min(i + n, m) - i`."""
        self._attempts += 1
        varying = [term for term in form.terms if not all(self._is_fixed(self._spelt(single(a))) for a in term[0])]
        if not varying or self._attempts > _MOST_ATTEMPTS:
            return None if varying else form
        for monomial, factor in varying:
            rest, direction = form - Expr(((monomial, factor),)), 1 if factor * sign > 0 else -1
            for choices in self._choices_for(monomial, direction):
                if bound := self._widest([rest + choice * factor for choice in choices], sign):
                    return bound
        return None

    def _choices_for(self, monomial: tuple[Atom, ...], sign: int) -> Iterator[list[Expr]]:
        """Lists of forms. Some form in each list is at least as far out as the product."""
        varying = [atom for atom in monomial if not self._is_fixed(self._spelt(single(atom)))]
        fixed = tuple(atom for atom in monomial if atom not in varying)
        if not all(map(self._is_natural, monomial if len(varying) > 1 else fixed)):
            return
        product = Expr(((fixed, 1),)) if fixed else number(1)
        if len(varying) == 1:
            yield from ([choice * product for choice in choices] for choices in self._choices(varying[0], sign))
            return
        for atom in varying:
            if (bound := self._bound(single(atom), 1) if sign > 0 else number(0)) is None:
                return
            product *= bound
        yield [product]

    def _choices(self, atom: Atom, sign: int) -> Iterator[list[Expr]]:
        if atom.kind == "div":
            dividend, divisor = atom.operands
            if (divisor.value or 0) > 0 and (bound := self._bound(dividend, sign)):
                yield [applied("div", bound, divisor)]
            return
        function, operands = self._call(atom)
        if function == ("min" if sign > 0 else "max"):
            yield from ([operand] for operand in operands)
        elif function in ("min", "max"):
            yield operands
        elif function == "some":
            yield [operand for operand in operands if not self._is_undefined(str(operand))] or operands
        elif function == "merge":
            yield operands[:2]
        elif function in ("mod", "modulo"):
            yield [operands[1] - 1, -operands[1] - 1] if sign > 0 else [operands[1] + 1, -operands[1] + 1]

    def _call(self, atom: Atom) -> tuple[str, list[Expr]]:
        if atom.operands:
            return atom.kind, list(atom.operands)
        text = atom.spelling.lower()
        name = text.partition("(")[0]
        given = arguments_of(text, name)
        if not given or any(re.match(r"\s*\w+\s*=(?!=)", argument) for argument in given[:2]):
            return "", []
        known = (f for f in ("min", "max", "merge", "mod", "modulo") if name == self._intrinsic(f))
        function = "some" if name.startswith("some$") else next(known, "")
        return function, [self._form(argument) for argument in given] if function else []

    def _is_natural(self, atom: Atom) -> bool:
        """Whether it is not negative."""
        code, (function, operands) = self._code, self._call(atom)
        sizes = (code.settings.dimension(name, code.context).sizes for name in ("horizontal", "vertical"))
        asked = INQUIRY.fullmatch(atom.spelling)
        is_size = any(atom.spelling.lower() in names for names in sizes) or (asked and asked[1].lower() == "size")
        return bool(is_size) or (function == "max" and any(not o.terms and o.constant >= 0 for o in operands))

    def _is_fixed(self, text: str) -> bool:
        body, code = self._body, self._code
        if INEXACT.search(text) or calls_in_kernel(text, body, code) or reads_arrays_in_kernel(text, body, code):
            return False
        return not self._values.changes(text, body)

    def _intrinsic(self, name: str) -> str:
        return intrinsic_name(name, self._statement, self._code.project.scopes)

    def _spelt(self, form: Expr) -> str:
        return spelt(form, self._statement, self._code.project.scopes)

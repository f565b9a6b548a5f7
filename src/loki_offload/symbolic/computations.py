"""Expressions in their order of evaluation, which the normal form forgets but overflow and readers care about."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Literal as OneOf
from typing import NamedTuple, TypeVar

from loki_offload.diagnostics import Refusal
from loki_offload.fortran.expressions import Keyword, Literal, Operation, Parenthesised, Reference, parse_text
from loki_offload.fortran.nodes import Expression
from loki_offload.fortran.operations import PRECEDENCE
from loki_offload.fortran.words import bracketed
from loki_offload.symbolic.reading import COMPARISONS, INTEGER, grouped

__all__ = ["Computation", "call", "chain", "computation", "extent", "literal", "unknown", "widened"]

T = TypeVar("T")
_INQUIRIES = ("size", "lbound", "ubound")
_EXTREMES = ("min", "max")
_PRIMARY = max(PRECEDENCE.values()) + 1


class Computation(NamedTuple):
    """Plain data, so that it can be cached and sent to other processes."""

    kind: OneOf[
        "number",  # `text` is its kind, if it has one
        "unknown",  # `text` identifies it: a variable, or an inquiry about one
        "chain",  # operands joined from left to right by the `operators`
        "unary",  # `text` is the operator
        "call",  # `text` is the function
        "keyword",  # an argument by the name `text`
        "verbatim",  # `text` is Fortran that there is no rule for
    ]
    operands: tuple[Computation, ...] = ()
    text: str = ""
    number: int = 0

    def __str__(self) -> str:
        return _spelt(self)[0]

    @property
    def operators(self) -> list[str]:
        return self.text.split()

    def parts(self) -> Iterator[Computation]:
        """Itself and all within it, from left to right."""
        pending = [self]
        while pending:
            part = pending.pop()
            yield part
            pending += reversed(part.operands)

    def unknowns(self) -> list[str]:
        return list(dict.fromkeys(part.text for part in self.parts() if part.kind == "unknown"))

    def substituted(self, replacement: Callable[[Computation], Computation | None]) -> Computation:
        """With each number and unknown replaced, unless `replacement` gives None for it."""
        if self.kind in ("number", "unknown"):
            return replacement(self) or self
        return self._replace(operands=tuple(operand.substituted(replacement) for operand in self.operands))

    def partial_results(self, value_of: Callable[[Computation], T], apply: Callable[[T, str, T], T]) -> list[T]:
        """For a chain, the value of its first operand, and the result after each further one."""
        results = [value_of(operand) for operand in self.operands[:1]]
        for operator, operand in zip(self.operators, self.operands[1:], strict=True):
            results.append(apply(results[-1], operator, value_of(operand)))
        return results


def literal(value: int, kind: str = "") -> Computation:
    return Computation("number", text=kind, number=value) if value >= 0 else _negative(literal(-value, kind))


def unknown(name: str) -> Computation:
    return Computation("unknown", text=name)


def call(function: str, *arguments: Computation) -> Computation:
    return Computation("call", arguments, function)


def chain(operands: Iterable[Computation], operators: Iterable[str]) -> Computation:
    return Computation("chain", tuple(operands), " ".join(operators))


@lru_cache(maxsize=4096)
def computation(text: str) -> Computation:
    """Names keep their case, as they may be macros. What cannot be read stays as it is."""
    try:
        return _read(parse_text(text.strip()))
    except Refusal:
        return Computation("verbatim", text=text.strip())


def summed(*terms: tuple[str, Computation]) -> Computation:
    """Terms, each with its sign, in their order. Their constants are added up and come last."""
    kept: list[tuple[str, Computation]] = []
    constant, pending = 0, list(reversed(terms))
    while pending:
        sign, term = pending.pop()
        if term.kind == "number":
            constant += term.number if sign == "+" else -term.number
        elif inner := _terms(term):
            pending += [("+" if own == sign else "-", part) for own, part in reversed(inner)]
        else:
            kept.append((sign, term))
    if not kept:
        return literal(constant)
    (sign, first), *others = kept + [("+" if constant > 0 else "-", literal(abs(constant)))] * bool(constant)
    first = first if sign == "+" else _negative(first)
    return chain([first, *(term for _, term in others)], [sign for sign, _ in others]) if others else first


def extent(lower: Computation, upper: Computation) -> Computation:
    return summed(("+", upper), ("-", lower), ("+", literal(1)))


def widened(value: Computation, kind: str) -> Computation:
    """With all its arithmetic done in an integer kind, or in reals where it was.

    Arguments keep their kinds, but for those of MIN and MAX.
    """
    if value.kind == "call" and value.text.lower() in _EXTREMES:
        return value._replace(operands=tuple(_made_wide(widened(operand, kind), kind) for operand in value.operands))
    if value.kind == "number" and not value.text:
        return literal(value.number, kind)
    if value.kind in ("unary", "keyword"):
        return value._replace(operands=(widened(value.operands[0], kind),))
    if value.kind != "chain":
        return value
    first, *others = (widened(operand, kind) for operand in value.operands)
    return value._replace(operands=(_made_wide(first, kind) if _is_narrow(others[0], kind) else first, *others))


def _made_wide(value: Computation, kind: str) -> Computation:
    if value.kind == "keyword":
        return value._replace(operands=(_made_wide(value.operands[0], kind),))
    return chain([literal(1, kind), value], "*") if _is_narrow(value, kind) else value


def _is_narrow(value: Computation, kind: str) -> bool:
    """Whether an operand that has been through `widened` may still be."""
    if value.kind == "unary":
        return _is_narrow(value.operands[0], kind)
    return value.text != kind if value.kind == "number" else value.kind != "chain"


def _negative(value: Computation) -> Computation:
    return Computation("unary", (value,), "-")


def _terms(value: Computation) -> list[tuple[str, Computation]]:
    """Empty unless what is applied last is a sign, a sum or a difference."""
    signs = value.operators if value.kind in ("chain", "unary") else []
    if not signs or signs[-1] not in ("+", "-"):
        return []
    if value.kind == "unary":
        return [(value.text, value.operands[0])]
    *earlier, last = value.operands
    return [("+", chain(earlier, signs[:-1]) if len(earlier) > 1 else earlier[0]), (signs[-1], last)]


def _read(expression: Expression) -> Computation:
    if isinstance(expression, Parenthesised):
        return _read(expression.operands[0])
    if isinstance(expression, Literal) and (digits := INTEGER.fullmatch(expression.code)):
        return literal(int(digits[1]), digits[2] or "")
    if isinstance(expression, Keyword):
        return Computation("keyword", (_read(expression.value),), expression.name)
    if isinstance(expression, Reference):
        arguments = expression.parts[0].arguments
        if arguments is None or len(expression.parts) > 1 or expression.substring or expression.name in _INQUIRIES:
            return unknown(expression.code if "'" in expression.key else "".join(expression.code.split()))
        return call(expression.code[: len(expression.name)], *map(_read, arguments))
    operation = grouped(expression) if isinstance(expression, Operation) else None
    operators = [COMPARISONS.get(operator, operator) for operator in operation.operators] if operation else []
    if operation is None or not PRECEDENCE.keys() >= set(operators):
        return Computation("verbatim", text=expression.code)
    operands = tuple(map(_read, operation.operands))
    return chain(operands, operators) if len(operands) > 1 else Computation("unary", operands, operators[0])


def _spelt(value: Computation) -> tuple[str, int]:
    """Its text with no needless brackets, and the precedence of the operator that is applied last."""
    if value.kind == "chain":
        return value.partial_results(_spelt, _joined)[-1]
    if value.kind == "unary":
        level = PRECEDENCE[value.text]
        return value.text.replace(".not.", ".not. ") + _operand(_spelt(value.operands[0]), level + 1), level
    inner = ", ".join(map(str, value.operands))
    if value.kind == "number":
        return f"{value.number}_{value.text}" if value.text else str(value.number), _PRIMARY
    if value.kind == "verbatim":
        is_plain = value.text.replace(".", "", 2).isalnum() or ":" in value.text
        return value.text if is_plain else bracketed(value.text), _PRIMARY
    return {"call": f"{value.text}({inner})", "keyword": f"{value.text}={inner}"}.get(value.kind, value.text), _PRIMARY


def _joined(left: tuple[str, int], operator: str, right: tuple[str, int]) -> tuple[str, int]:
    level = PRECEDENCE[operator]
    goes_left = operator != "**" and operator not in COMPARISONS
    return f"{_operand(left, level + (not goes_left))} {operator} {_operand(right, level + (operator != '**'))}", level


def _operand(spelt: tuple[str, int], least: int) -> str:
    return spelt[0] if spelt[1] >= least else f"({spelt[0]})"

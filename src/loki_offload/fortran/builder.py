"""Makes the text of new expressions, statements and constructs.

A statement is a line and a construct a list of lines, in lower case and without a margin, as `editing` takes them.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from string import Formatter
from typing import Protocol

from loki_offload.fortran.brackets import closing
from loki_offload.fortran.nodes import Expression
from loki_offload.fortran.reader import masked


class _Formula(Protocol):
    def to_fortran(self) -> str: ...


Operand = Expression | _Formula | str | int
Branch = tuple[Operand | None, Iterable[str]]  # a condition, or None for the rest, and its body

# From the loosest to the tightest. A defined operator may be either, so it is always kept apart.
_LEVELS = (
    ".eqv. .neqv.", ".or.", ".and.", ".not.", "== /= < <= > >= .eq. .ne. .lt. .le. .gt. .ge.", "//", "+ -", "* /", "**"
)  # fmt: skip
_PRECEDENCE = {sign: level for level, signs in enumerate(_LEVELS, 1) for sign in signs.split()}
_DEFINED, _PRIMARY = 0, len(_LEVELS) + 1
_SIGN = r"\.(?!true\.|false\.)[a-z]+\.|\*\*|//|[=/<>]=|[-+*/<]|(?<!=)>"
_NUMBER = r"(?:\d+(?:\.(?![a-z]+\.)\d*)?|\.\d+)(?:[edq][-+]?\d+)?"
_TOKEN = re.compile(rf"{_NUMBER}|\.true\.|\.false\.|[\w$]+|({_SIGN})|([(\[])")
_SIGN_BEFORE, _SIGN_AFTER = re.compile(rf"({_SIGN})\s*$"), re.compile(rf"\s*({_SIGN})")


def text_of(operand: Operand) -> str:
    if isinstance(operand, str | int):
        return str(operand)
    return operand.code if isinstance(operand, Expression) else operand.to_fortran()


def expression(template: str, /, *operands: Operand, **named: Operand) -> str:
    """A template such as `{} - {factor}*2` filled in. An operand is bracketed where the operators beside it need it."""
    pieces, unnamed, text = _pieces(template), iter(operands), ""
    for place, (before, field, _, _) in enumerate(pieces):
        text += before
        if field is not None:
            given = operands[int(field)] if field.isdecimal() else named[field] if field else next(unnamed)
            text += _between(before, text_of(given), pieces[place + 1][0] if place + 1 < len(pieces) else "")
    return text


@lru_cache(maxsize=256)
def _pieces(template: str) -> list[tuple[str, str | None, str | None, str | None]]:
    return list(Formatter().parse(template))


def joined(sign: str, operands: Iterable[Operand]) -> str:
    """Operands with one operator between them, which is given with its blanks."""
    given = list(operands)
    return expression(sign.join(["{}"] * len(given)), *given)


def reference(name: str, arguments: Iterable[Operand]) -> str:
    """A function reference, or an element or section."""
    return f"{name}({_listed(arguments)})"


def subscripted(name: str, subscripts: Iterable[Operand]) -> str:
    """The same without blanks, and the name alone if there are no subscripts."""
    listed = ",".join(map(text_of, subscripts))
    return f"{name}({listed})" if listed else name


def triplet(lower: Operand = "", upper: Operand = "", stride: Operand = 1) -> str:
    bounds = f"{text_of(lower)}:{text_of(upper)}"
    return bounds if text_of(stride) == "1" else f"{bounds}:{text_of(stride)}"


def array(elements: Iterable[Operand]) -> str:
    return f"[{_listed(elements)}]"


def assignment(target: Operand, value: Operand) -> str:
    return f"{text_of(target)} = {text_of(value)}"


def pointer_assignment(pointer: Operand, target: Operand) -> str:
    return f"{text_of(pointer)} => {text_of(target)}"


def call(callee: Operand) -> str:
    """The callee comes with its arguments: see `reference`."""
    return f"call {text_of(callee)}"


def declaration(specifiers: str | Sequence[str], *entities: str) -> str:
    """The specifiers are a type, attributes, or both."""
    return f"{specifiers if isinstance(specifiers, str) else _listed(specifiers)} :: {_listed(entities)}"


def use(module: str, names: Iterable[tuple[str, str]]) -> str:
    """Each name is given as it is here and as it is in the module."""
    items = (local if local == remote else f"{local} => {remote}" for local, remote in names)
    return f"use {module}, only: {_listed(items)}"


def allocate(*objects: str) -> str:
    return reference("allocate", objects)


def deallocate(*objects: str) -> str:
    return reference("deallocate", objects)


def error_stop(message: str) -> str:
    quoted = message.replace("'", "''")
    return f"error stop '{quoted}'"


def guarded(condition: Operand, action: str) -> str:
    """A one-line IF."""
    return f"if ({text_of(condition)}) {action}"


def do(variable: Operand, *bounds: Operand) -> str:
    """The statement that opens a counted loop. The bounds may end with a step."""
    return f"do {loop_control(variable, *bounds)}"


def loop_control(variable: Operand, *bounds: Operand) -> str:
    return assignment(variable, _listed(bounds))


def if_then(condition: Operand) -> str:
    return guarded(condition, "then")


def end(*words: str) -> str:
    return " ".join(["end", *words])


def do_loop(variable: Operand, bounds: Iterable[Operand], body: Iterable[str]) -> list[str]:
    return [do(variable, *bounds), *indented(body), end("do")]


def if_construct(*branches: Branch) -> list[str]:
    return _branched(branches, "if ({}) then", "else if ({}) then", "else", end("if"))


def where_construct(*branches: Branch) -> list[str]:
    return _branched(branches, "where ({})", "elsewhere ({})", "elsewhere", end("where"))


def only_if(conditions: Sequence[Operand], body: Iterable[str]) -> list[str]:
    """Lines that run if all conditions hold. Unlike with `.and.`, none is evaluated unless those before it do."""
    lines = list(body)
    for condition in reversed(conditions) if lines else ():
        is_action = len(lines) == 1 and not lines[0].startswith(("if (", "!", "#"))
        lines = [guarded(condition, lines[0])] if is_action else if_construct((condition, lines))
    return lines


def module(name: str, body: Iterable[str]) -> list[str]:
    return [f"module {name}", *indented(body), end("module", name)]


def derived_type(name: str, body: Iterable[str]) -> list[str]:
    return [f"type {name}", *indented(body), end("type", name)]


def indented(lines: Iterable[str], levels: int = 1) -> list[str]:
    return ["  " * levels + line for line in lines]


def _listed(operands: Iterable[Operand]) -> str:
    return ", ".join(map(text_of, operands))


def _branched(branches: Sequence[Branch], first: str, further: str, otherwise: str, last: str) -> list[str]:
    lines: list[str] = []
    for condition, body in branches:
        lines.append(otherwise if condition is None else expression(further if lines else first, condition))
        lines += indented(body)
    return [*lines, last]


@lru_cache(maxsize=4096)
def _between(before: str, operand: str, after: str) -> str:
    """Brackets also keep the order of equal operators, on which rounding and integer division depend."""
    left, right = _SIGN_BEFORE.search(before), _SIGN_AFTER.match(after)
    if not (left or right) or operand.isidentifier():
        return operand
    own = _precedence(operand)
    is_loose = left and own <= _PRECEDENCE.get(left[1], _PRIMARY - 1)
    is_loose = is_loose or (right and own < _PRECEDENCE.get(right[1], _PRIMARY) + (right[1] == "**"))
    return f"({operand})" if is_loose else operand


def _precedence(text: str) -> int:
    """That of the operator which is applied last."""
    mask, position, loosest = masked(text), 0, _PRIMARY
    while token := _TOKEN.search(mask, position):
        position = closing(mask, token.start()) + 1 if token[2] else token.end()
        if token[1]:
            loosest = min(loosest, _PRECEDENCE.get(token[1], _DEFINED))
    return loosest

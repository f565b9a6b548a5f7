"""Small helpers for reading and writing Fortran, which several passes share."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence

from loki_offload.fortran import Directive, Element, Expression, Keyword

# For each attribute that lets a variable be missing, the intrinsic that tells whether it is there.
STATUS_TESTS = {"optional": "present", "pointer": "associated", "allocatable": "allocated"}
_NAMES_IN_A_STATEMENT = 60


def squeezed(text: str) -> str:
    """Text in a form that can be compared: in lower case and without blanks."""
    return "".join(text.lower().split())


def indented(lines: Iterable[str], levels: int = 1) -> list[str]:
    return ["  " * levels + line for line in lines]


def plain(argument: Expression) -> Expression:
    """An argument without its keyword."""
    return argument.value if isinstance(argument, Keyword) else argument


def directives_before(element: Element) -> Iterator[Directive]:
    siblings = element.branch.body if element.branch else []
    for before in reversed(siblings[: siblings.index(element)]):
        if not isinstance(before, Directive):
            return
        yield before


def listed(names: Sequence[str]) -> list[str]:
    """Lists that are short enough for one statement each."""
    starts = range(0, len(names), _NAMES_IN_A_STATEMENT)
    return [", ".join(names[start : start + _NAMES_IN_A_STATEMENT]) for start in starts]


def with_operands(expression: Expression, text_of: Callable[[Expression], str]) -> str:
    code, text, position = expression.statement.code, "", expression.begin
    for operand in expression.operands:
        text += code[position : operand.begin] + text_of(operand)
        position = operand.stop
    return text + code[position : expression.stop]

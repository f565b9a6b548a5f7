"""Small helpers for reading and writing Fortran, which several passes share."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import takewhile

from loki_offload.directives import neutral_name
from loki_offload.fortran import Directive, Element, Expression, Keyword, Loop, Preprocessor

# For each attribute that lets a variable be missing, the intrinsic that tells whether it is there.
STATUS_TESTS = {"optional": "present", "pointer": "associated", "allocatable": "allocated"}
_NAMES_IN_A_STATEMENT = 60
_WITH_LOOP = re.compile(r"\b(loop|distribute|do|simd)\b")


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


def launched_by(directive: Directive) -> Iterator[Element]:
    """The loop of a compute construct, or all up to its end, without the directives and preprocessor lines."""
    has_loop = _WITH_LOOP.search(directive.mask.partition("(")[0])
    for element in _after(directive):
        if _ends(directive, element):
            return
        if not isinstance(element, Directive | Preprocessor):
            yield element
            if has_loop and isinstance(element, Loop):
                return


def end_of_launch(directive: Directive) -> Element | None:
    """The directive that ends a compute construct, if it has one."""
    *_, last = directive, *launched_by(directive)
    lines = takewhile(lambda element: isinstance(element, Directive | Preprocessor), _after(last))
    return next((line for line in lines if _ends(directive, line)), None)


def _after(element: Element) -> list[Element]:
    assert element.branch
    siblings = element.branch.body
    return siblings[siblings.index(element) + 1 :]


def _ends(launch: Directive, element: Element) -> bool:
    if not isinstance(element, Directive):
        return False
    first_word = (neutral_name(launch) or re.split(r"\W", launch.mask)[0]).split()[0]
    return element.starts_with(launch.sentinel, f"end {first_word}")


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

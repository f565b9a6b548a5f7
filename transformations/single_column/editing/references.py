"""Rewriting of references, also where one stands in the subscripts of another."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping

from loki_offload.analysis import Designator
from loki_offload.fortran import Edit, Expression, Reference, Statement, cased, replace
from loki_offload.fortran.builder import subscripted as subscripted
from loki_offload.fortran.words import ALIAS_PREFIX
from loki_offload.transformations.syntax import STATUS_TESTS, plain, with_operands

from ..model.shapes import Axis, axes

Rewrite = Callable[[Reference], str | None]


def rewritten(expression: Expression, rewrite: Rewrite) -> str:
    """The text of an expression with its outermost references replaced by what `rewrite` gives, unless None."""
    text = rewrite(expression) if isinstance(expression, Reference) else None
    return with_operands(expression, lambda each: rewritten(each, rewrite)) if text is None else text


def rewrite_all(statements: Iterable[Statement], rewrite: Rewrite) -> Iterator[Edit]:
    for statement in dict.fromkeys(statements):
        pending = list(statement.expressions)
        while pending:
            expression = pending.pop()
            text = rewrite(expression) if isinstance(expression, Reference) else None
            if text is None:
                pending += expression.operands
            elif text != expression.code:
                yield replace(expression, cased(statement, text))


def rename_values(statements: Iterable[Statement], names: Mapping[str, str]) -> Iterator[Edit]:
    """Put variables in the place of some scalars, given by their keys, but not in tests such as PRESENT."""

    def renamed(reference: Reference) -> str | None:
        is_test = reference.name.removeprefix(ALIAS_PREFIX) in STATUS_TESTS.values()
        is_asked = is_test and any(plain(operand).key in names for operand in reference.operands)
        return reference.code if is_asked else names.get(reference.key)

    return rewrite_all(statements, renamed)


def with_first_part(reference: Reference, text: str, rewrite: Rewrite) -> str:
    """A reference with other text for its first name and the subscripts of that."""
    first = reference.parts[0]
    inner = tuple(each for each in reference.operands if each.begin >= first.stop)
    rest = Expression(reference.statement, first.stop, reference.stop, inner)
    return text + with_operands(rest, lambda each: rewritten(each, rewrite))


def respelt(designator: Designator, changed: Callable[[Axis], str | None], rewrite: Rewrite = lambda _: None) -> str:
    """A reference with what `changed` gives for the subscript of each dimension, in order, unless that is None."""
    subscripts: dict[int, list[str]] = {}
    for axis in axes(designator):
        text = changed(axis) or (rewritten(axis.subscript, rewrite) if axis.subscript else ":")
        subscripts.setdefault(axis.step, []).append(text)
    last = len(designator.steps) - 1
    if last not in subscripts:  # what a scalar has in brackets is a substring
        subscripts[last] = [rewritten(given, rewrite) for given in designator.steps[last].subscripts or ()]
    text = "%".join(subscripted(step.spelling, subscripts.get(i, ())) for i, step in enumerate(designator.steps))
    return subscripted(text, (rewritten(given, rewrite) for given in designator.reference.substring))

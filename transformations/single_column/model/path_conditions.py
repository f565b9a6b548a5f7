"""What must hold for device code to reach a statement."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from loki_offload.fortran import (
    Associate,
    Block,
    Element,
    Expression,
    If,
    Jump,
    Operation,
    Parenthesised,
    Statement,
    builder,
)
from loki_offload.symbolic import halves

from .device_code import Body, DeviceCode
from .translation import on_entry

_APPLIED_NAME = re.compile(r"[\w$]\s*\(")


def path_conditions(statement: Statement, body: Body, code: DeviceCode) -> list[str]:
    """Some of the conditions, outermost first."""
    has_labels = any(other.label is not None for other in code.statements(body))
    way = [element for element in (statement, *statement.ancestors()) if element is not body and body.holds(element)]
    found: list[str] = []
    for element in reversed(way):
        found += _of_branch(element)
        found += () if has_labels else _of_earlier_exits(element)
    return found


def earlier_tests(element: Element, code: DeviceCode) -> list[str]:
    """What must hold before its construct for an ELSE IF to be reached, as far as it can be asked twice."""
    construct, branch = element.parent, element.branch
    if not (isinstance(construct, If) and branch and branch.header is element):
        return []
    earlier = (other.header for other in construct.branches[: construct.branches.index(branch)])
    is_plain = all(call.intrinsic for header in earlier for call in code.project.effects(header).invocations)
    return list(_of_branch(element)) if is_plain else []


def is_always_reached(element: Element, body: Body) -> bool:
    around = (construct for construct in element.ancestors() if construct is not body and body.holds(construct))
    jumps = (jump for jump in body.find(Jump) if jump.start < element.start and "stop" not in jump.keyword)
    is_nested = any(not isinstance(construct, Associate | Block) for construct in around)
    return not is_nested and element.conditions == body.conditions and not any(jumps)


def fixed_on_entry(conditions: Iterable[str | None], body: Body, code: DeviceCode) -> tuple[str, ...]:
    """Those that rest only on scalars whose values are fixed before the body starts, in portable words."""
    fixed = (on_entry(condition, body, code) for condition in conditions if condition)
    return tuple(dict.fromkeys(condition for condition in fixed if condition and not _APPLIED_NAME.search(condition)))


def _of_branch(element: Element) -> Iterator[str]:
    construct = element.parent
    if not isinstance(construct, If) or any(b.header.conditions != construct.conditions for b in construct.branches):
        return
    for branch in construct.branches:
        for condition in branch.header.expressions if branch.header is not element else ():
            yield from _conjuncts(condition, holds=branch is element.branch)
        if branch is element.branch:
            return


def _of_earlier_exits(element: Element) -> Iterator[str]:
    for earlier in element.branch.body if element.branch else ():
        if earlier.start >= element.start:
            return
        if isinstance(earlier, If) and earlier.body and earlier.body[-1].conditions == element.conditions:
            last = earlier.body[-1]
            is_exit = isinstance(last, Jump) and last.keyword in ("return", "cycle") and not last.construct_name
            # A named EXIT could leave the branch before its last statement.
            if is_exit and not earlier.name:
                yield from _conjuncts(earlier.header.expressions[0], holds=False)


def _conjuncts(condition: Expression, holds: bool) -> Iterator[str]:
    if isinstance(condition, Parenthesised):
        yield from _conjuncts(condition.operands[0], holds)
    elif isinstance(condition, Operation) and condition.operators == (".not.",):
        yield from _conjuncts(condition.operands[0], not holds)
    elif isinstance(condition, Operation) and condition.operators[-1] == (".and." if holds else ".or."):
        left, _, right = halves(condition)
        yield from _conjuncts(left, holds)
        yield from _conjuncts(right, holds)
    else:
        yield condition.code if holds else builder.expression(".not. {}", condition)

"""When a statement runs, and what may be evaluated even though the original does not get to it."""

from __future__ import annotations

from collections.abc import Collection

from loki_offload.analysis import Project, Symbol, components, type_of
from loki_offload.analysis.names.hiding import intrinsic_call
from loki_offload.diagnostics import Refusal
from loki_offload.fortran import (
    Associate,
    Block,
    Element,
    Expression,
    If,
    Jump,
    Keyword,
    Literal,
    Operation,
    Parenthesised,
    Range,
    Reference,
    Statement,
    builder,
)
from loki_offload.fortran.expressions import parse_text
from loki_offload.transformations.syntax import STATUS_TESTS

from .device_code import Body, DeviceCode
from .shapes import evaluated
from .translation import expanded, on_entry

_TOTAL_FUNCTIONS = ("abs", "int", "lbound", "max", "merge", "min", "size", "ubound")


def conditions_of(statement: Element, body: Body) -> list[str] | None:
    """The tests of the IFs that lead to a statement, outermost first. None if anything else decides too."""
    if any(jump.start < statement.start and "stop" not in jump.keyword for jump in body.find(Jump)):
        return None
    conditions: list[str] = []
    element: Element = statement
    while (construct := element.parent) is not body:
        if not isinstance(construct, If | Associate | Block) or element.conditions != body.conditions:
            return None
        own = []
        for branch in construct.branches if isinstance(construct, If) else ():
            template = "{}" if branch is element.branch else ".not. {}"
            own += [builder.expression(template, test) for test in branch.header.expressions]
            if branch is element.branch:
                break
        conditions, element = [*own, *conditions], construct
    return conditions


def is_always_reached(statement: Statement, body: Body) -> bool:
    return conditions_of(statement, body) == []


def can_be_evaluated_first(text: str, body: Body, code: DeviceCode, nonzero: Collection[str] = ()) -> bool:
    """Whether an expression has its value before the body starts, and can be worked out then whatever follows."""
    is_fixed = on_entry(text, body, code) is not None
    return is_fixed and cannot_fail(expanded(text, body, code), body.last, code.project, nonzero)


def cannot_fail(text: str, place: Element, project: Project, nonzero: Collection[str] = ()) -> bool:
    """Whether an expression has no subscript, no call, no divisor that may be zero, and nothing that may be missing."""

    def is_safe(part: Expression) -> bool:
        if isinstance(part, Reference):
            if len(part.parts) > 1 or part.is_name:
                return all(step.arguments is None for step in part.parts) and not status_tests(part, place, project)
            if part.name not in (*_TOTAL_FUNCTIONS, "present") or project.lookup(part.name, place):
                return False
            return part.name == "present" or all(map(is_safe, part.operands))
        if isinstance(part, Operation):
            later = zip(part.operators, part.operands[-len(part.operators) :], strict=True)
            divisors = (operand.key for sign, operand in later if sign in ("/", "**"))
            if not all(divisor in nonzero or evaluated(divisor, place, project).value for divisor in divisors):
                return False
        is_understood = isinstance(part, Operation | Literal | Parenthesised | Keyword | Range)
        return is_understood and all(map(is_safe, part.operands))

    try:
        return is_safe(parse_text(text))
    except Refusal:
        return False


def status_tests(reference: Reference, place: Element, project: Project) -> list[str]:
    """What must hold, in this order, for a variable to be there."""
    tests, symbol = [], project.lookup(reference.name, place)
    for number, part in enumerate(reference.parts):
        if number and isinstance(symbol, Symbol):
            definition = type_of(symbol)
            symbol = components(definition, project.scopes).get(part.name) if definition else None
        attributes = symbol.attributes if isinstance(symbol, Symbol) else ()
        path = reference.statement.code[reference.begin : part.name_stop]
        asked = (test for attribute, test in STATUS_TESTS.items() if attribute in attributes)
        tests += [intrinsic_call(place, project.scopes, test, path) for test in asked]
    return tests

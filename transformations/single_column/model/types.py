"""The type of a numeric expression, for declaring a variable that holds it."""

from __future__ import annotations

import re
from collections.abc import Iterator

from loki_offload.analysis import Project
from loki_offload.fortran import Expression, Literal, Reference
from loki_offload.transformations.syntax import plain, squeezed

from .translation import portable, portable_type

_KEEP_THE_TYPE = re.compile(
    "abs|a?(cos|sin|tan)h?|atan2|dim|erfc?|exp|log(10)?|(max|min)(val)?|merge|mod(ulo)?|product|sign|spread|sqrt|sum"
)
_CONVERSIONS = {"real": "real", "int": "integer", "nint": "integer", "floor": "integer", "ceiling": "integer"}


def numeric_type(values: list[Expression], project: Project) -> str:
    """The portable type that arithmetic on the values has, or "" if that is not clear."""
    types = {squeezed(each) for value in values for each in _leaves(value, project)}
    for keyword in ("real", "integer") if all(each.startswith(("real", "integer", "double")) for each in types) else ():
        own = sorted(each for each in types if each.startswith("integer") == (keyword == "integer"))
        kinds = list(dict.fromkeys(map(_kind, own)))
        if kinds:
            # Of two kinds, every compiler gives the wider one the higher number.
            return f"{keyword}(kind={kinds[0] if len(kinds) == 1 else 'max(' + ', '.join(kinds) + ')'})"
    return ""


def _kind(declared: str) -> str:
    given = re.fullmatch(r"\w+(?:\((?:kind=)?(.*)\)|\*(\d+))", declared)
    return (given[1] or given[2]) if given else {"real": "kind(0.0)", "integer": "kind(0)"}.get(declared, "kind(0d0)")


def _leaves(expression: Expression, project: Project) -> Iterator[str]:
    if isinstance(expression, Literal):
        number, _, kind = expression.key.partition("_")
        keyword = "integer" if number.isdecimal() else "doubleprecision" if "d" in number else "real"
        yield f"{keyword}({portable(kind, expression.statement, project)})" if kind else keyword
    elif designator := project.resolve(expression):
        yield portable_type(designator.symbol, project) if designator.symbol else ""
    elif not isinstance(expression, Reference):
        yield from (each for operand in expression.operands for each in _leaves(operand, project))
    elif (invocation := project.invocation(expression)) and invocation.targets:
        routines = (each.routine for each in invocation.targets)
        yield from (portable_type(project.scope(each).symbols[each.signature.result], project) for each in routines)
    elif expression.name in _CONVERSIONS:
        kinds = [plain(each) for each in expression.operands[1:]]
        yield _CONVERSIONS[expression.name] + "".join(f"({portable(e.code, e.statement, project)})" for e in kinds)
    elif _KEEP_THE_TYPE.fullmatch(expression.name):
        count = {"merge": 2, "spread": 1, "sum": 1, "product": 1, "maxval": 1, "minval": 1}.get(expression.name)
        yield from (each for operand in expression.operands[:count] for each in _leaves(operand, project))
    else:
        yield {"dble": "doubleprecision", "size": "integer", "count": "integer"}.get(expression.name, "")

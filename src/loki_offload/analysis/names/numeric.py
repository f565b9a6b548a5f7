"""Tells integer expressions from real ones."""

from __future__ import annotations

from typing import TYPE_CHECKING

from loki_offload.analysis.names.intrinsics import INQUIRIES
from loki_offload.analysis.names.symbols import Symbol
from loki_offload.fortran.expressions import Literal, Reference
from loki_offload.fortran.nodes import Expression

if TYPE_CHECKING:
    from loki_offload.analysis.project import Project

_GIVE_INTEGERS = INQUIRIES | {"int", "nint", "floor", "ceiling", "count", "maxloc", "minloc", "findloc", "ichar"}


def may_be_real(expression: Expression, project: Project) -> bool:
    """Whether a numeric expression has a real part, so that assigning it to an integer rounds it."""
    if isinstance(expression, Literal):
        return not expression.key.partition("_")[0].isdecimal()
    if not isinstance(expression, Reference):
        return any(may_be_real(each, project) for each in expression.operands)
    designator, call = project.resolve(expression), project.invocation(expression)
    symbols = [designator.symbol if designator else project.lookup(expression.name, expression.statement)]
    if call and call.targets:
        symbols = [project.scope(each.routine).symbols.get(each.routine.signature.result) for each in call.targets]
    if known := [each for each in symbols if isinstance(each, Symbol)]:
        return any(each.type.keyword != "integer" if each.type else each.name[0] not in "ijklmn" for each in known)
    if designator or expression.name in _GIVE_INTEGERS:
        return False
    values = expression.operands[: {"merge": 2, "sum": 1, "maxval": 1, "minval": 1}.get(expression.name)]
    return expression.name in ("real", "dble", "float") or any(may_be_real(each, project) for each in values)

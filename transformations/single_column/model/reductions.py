"""Recognises statements that fold values into a variable in a way that does not depend on their order."""

from __future__ import annotations

import re

from loki_offload.analysis import Access, Project
from loki_offload.fortran import Assignment, If, Operation, Reference, Statement

from .formulas import linear
from .shapes import may_be_real

_FUNCTIONS = ("max", "min", "iand", "ior", "ieor")
_COMPARISON = re.compile(r"[<>]=?|\.[lg][te]\.")


def operator_of(access: Access) -> str:
    """The reduction operator, if the access is to the variable that its statement folds into."""
    statement = access.statement
    update = _guarded_update(statement)
    assignment = update or statement
    if not isinstance(assignment, Assignment) or not access.designator or access.dummy:
        return ""
    if access.designator.reference.key != assignment.target.key:
        return ""
    return _extreme(assignment) if update else _folding(assignment) or _extreme(assignment)


def rounds(access: Access, project: Project) -> bool:
    """Whether reals are folded into an integer. Each step then rounds, so their order matters."""
    statement = access.statement
    return (
        isinstance(statement, Assignment)
        and not may_be_real(statement.target, project)
        and may_be_real(statement.value, project)
    )


def _folding(assignment: Assignment) -> str:
    target, value = assignment.target, assignment.value
    if value.key in (".true.", ".false."):
        return ".or." if value.key == ".true." else ".and."
    path = [part.name for part in target.parts]
    if sum([part.name for part in each.parts] == path for each in value.find(Reference)) != 1:
        return ""
    keys = [operand.key for operand in value.operands]
    if isinstance(value, Reference):
        return value.name if value.name in _FUNCTIONS and target.key in keys else ""
    if not isinstance(value, Operation):
        return ""
    last = value.operators[-1]
    if last in ("+", "-"):
        return "+" if linear(value.key).factor(target.key) == 1 else ""
    folds = keys[-1] == target.key or (target.key in keys and set(value.operators) == {last})
    return last if last in ("*", ".and.", ".or.") and folds and len(keys) > 1 else ""


def _guarded_update(statement: Statement) -> Assignment | None:
    """For the header of an IF that holds one assignment and nothing else, that assignment."""
    construct = statement.parent
    if not isinstance(construct, If) or construct.header is not statement or len(construct.branches) > 1:
        return None
    return construct.body[0] if len(construct.body) == 1 and isinstance(construct.body[0], Assignment) else None


def _extreme(assignment: Assignment) -> str:
    """`max` or `min` for the likes of `if (x > top) top = x`."""
    construct = assignment.parent
    if construct is None or _guarded_update(construct.header) is not assignment:
        return ""
    condition = construct.header.expressions[0].key
    sign = _COMPARISON.search(condition)
    sides = [assignment.value.key, assignment.target.key]
    if not sign or any(each.name == assignment.target.name for each in assignment.value.find(Reference)):
        return ""
    found, greater = [condition[: sign.start()], condition[sign.end() :]], sign[0].startswith((">", ".g"))
    return "" if sorted(found) != sorted(sides) else "max" if greater == (found == sides) else "min"

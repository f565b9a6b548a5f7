"""Recognises statements that fold values into a variable in a way that does not depend on their order."""

from __future__ import annotations

import re
from collections.abc import Iterator

from loki_offload.analysis.effects.access import Access
from loki_offload.analysis.names.constants import constant_value
from loki_offload.analysis.names.symbols import Symbol
from loki_offload.analysis.project import Project
from loki_offload.fortran.constructs import If
from loki_offload.fortran.expressions import Literal, Operation, Reference, unbracketed
from loki_offload.fortran.nodes import Expression, Statement
from loki_offload.fortran.statements import Assignment
from loki_offload.fortran.words import comparable
from loki_offload.symbolic.reading import COMPARISONS, halves

_REAL = re.compile(r"-?[\d.]+([ed][-+]?\d+)?(_\w+)?")
_FUNCTIONS = ("max", "min", "iand", "ior", "ieor")
_JOINED_BY: dict[str, tuple[str, ...]] = {"+": ("+", "-"), "-": ("+", "-")}
_JOINED_BY |= {sign: (sign,) for sign in ("*", ".and.", ".or.", ".eqv.", ".neqv.")}


def reduction_operator(access: Access, project: Project) -> str:
    """The operator, if the access is to the variable that its statement folds into."""
    statement, designator = access.statement, access.designator
    update = None if type(statement) is Assignment else _guarded_update(statement)
    assignment = update or statement
    if not isinstance(assignment, Assignment) or not designator or access.dummy:
        return ""
    if designator.reference is not (target := assignment.target) and designator.reference.key != target.key:
        return ""
    operator = _extreme(assignment) if update else _folding(assignment, project) or _extreme(assignment)
    if not operator or not (symbol := designator.symbol):
        return ""
    if symbol.type and symbol.type.keyword in ("character", "type", "class"):
        return ""
    # Each step rounds if reals are folded into an integer, so their order matters.
    is_real = (symbol.type and symbol.type.keyword == "real") or project.type(target).category in ("real", "complex")
    is_exact = is_real or operator not in ("+", "*")
    return operator if is_exact or project.type(assignment.value).category == "integer" else ""


def stored_constant(access: Access, project: Project) -> str:
    """`=` and the constant, if the access is an assignment of one to an integer or a real scalar."""
    statement, target = access.statement, access.designator
    if type(statement) is not Assignment or not target or target.reference is not statement.target or access.dummy:
        return ""
    keyword, key = target.symbol.type.keyword if target.symbol and target.symbol.type else "", statement.value.key
    if keyword in ("real", "doubleprecision") and not any(step.subscripts for step in target.steps):
        return f"={key}" if _REAL.fullmatch(key) else ""
    if keyword != "integer":
        return ""
    named = project.lookup(key, statement) if key.isidentifier() else None
    value = constant_value(named) if isinstance(named, Symbol) else key if key.removeprefix("-").isdecimal() else None
    return "" if value is None else f"={int(value)}"


def _folding(assignment: Assignment, project: Project) -> str:
    target, value = assignment.target, unbracketed(assignment.value)
    if isinstance(value, Literal) and value.key in (".true.", ".false."):
        return ".or." if value.key == ".true." else ".and."
    named = assignment.mask.count(target.name, value.begin)
    # Where the name is there once, `_same` settles it.
    if not named or (named > 1 and _mentions(value, target) != 1):
        return ""
    if isinstance(value, Reference):
        is_intrinsic = value.name in _FUNCTIONS and project.lookup(value.name, assignment) is None
        return value.name if is_intrinsic and any(_same(given, target) for given in value.operands) else ""
    joined_by = _JOINED_BY.get(value.operators[-1], ()) if isinstance(value, Operation) else ()
    is_folded = joined_by and any(_same(operand, target) for operand in _commuting(value, joined_by))
    return joined_by[0] if is_folded else ""


def _commuting(value: Expression, joined_by: tuple[str, ...]) -> Iterator[Expression]:
    """The operands that could come first in a chain of some operators. One that is subtracted could not."""
    pending = [value]
    while pending:
        part = unbracketed(pending.pop())
        if isinstance(part, Operation) and len(part.operands) > 1 and part.operators[-1] in joined_by:
            left, sign, right = halves(part)
            pending += [left] if sign == "-" else [left, right]
        else:
            yield part


def _guarded_update(statement: Statement) -> Assignment | None:
    """For the header of an IF that holds one assignment and nothing else, that assignment."""
    construct = statement.parent
    if not isinstance(construct, If) or construct.header is not statement or len(construct.branches) > 1:
        return None
    return construct.body[0] if len(construct.body) == 1 and isinstance(construct.body[0], Assignment) else None


def _extreme(assignment: Assignment) -> str:
    """`max` or `min` for the likes of `if (x > top) top = x`."""
    construct, target, value = assignment.parent, assignment.target, assignment.value
    if construct is None or _guarded_update(construct.header) is not assignment or _mentions(value, target):
        return ""
    test = unbracketed(construct.header.expressions[0])
    if not isinstance(test, Operation) or COMPARISONS.get(test.operators[-1], "==") in ("==", "/="):
        return ""
    left, sign, right = halves(test)
    larger, smaller = (left, right) if COMPARISONS[sign].startswith(">") else (right, left)
    if _same(larger, value) and _same(smaller, target):
        return "max"
    return "min" if _same(larger, target) and _same(smaller, value) else ""


def _mentions(value: Expression, target: Reference) -> int:
    """How many references in a value may overlap the target."""
    path = [part.name for part in target.parts]
    named = [reference for reference in value.find(Reference) if reference.parts[0].name == path[0]]
    others = ([part.name for part in reference.parts] for reference in named)
    return sum(other[: len(path)] == path[: len(other)] for other in others)


def _same(first: Expression, second: Expression) -> bool:
    first, second = unbracketed(first), unbracketed(second)
    return first.key == second.key and comparable(first.code) == comparable(second.code)

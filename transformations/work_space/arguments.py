"""Whether a compiler passes a part of a CONTIGUOUS pointer as it does that of an allocatable: without a copy."""

from __future__ import annotations

from collections.abc import Iterator

from loki_offload.analysis import Project, Symbol
from loki_offload.fortran import Call, Expression, Range, Reference
from loki_offload.transformations.notes import plain_data
from loki_offload.transformations.syntax import plain


@plain_data
class Respelling:
    """What an argument needs for that."""

    calls: tuple[Reference, ...] = ()  # ifx copies a section with MAX in a subscript, so these need variables
    start: Expression | None = None  # an element of a pointer cannot stand for an array, so a section starts there


def respelling(reference: Reference, project: Project) -> Respelling | None:
    """None if no spelling is known to be safe."""
    subscripts = reference.parts[0].arguments
    if not subscripts:
        return None
    callee = next((each for each in _applications(reference) if reference in _arguments(each)), None)
    calls = tuple(call for subscript in subscripts for call in _outermost_calls(subscript))
    ranges = [subscript for subscript in subscripts if isinstance(subscript, Range)]
    if callee is None or (ranges and not calls and _is_one_piece(subscripts, ranges)):
        return Respelling()
    invocation = project.invocation(callee)
    if invocation is None or invocation.intrinsic:
        return Respelling()
    dummies = [
        project.scope(target.routine).symbols.get(name)
        for target in invocation.targets
        for name, actual in target.arguments.items()
        if plain(actual) is reference
    ]
    if not dummies or None in dummies:
        return None
    needs_one_piece = {_takes_one_piece(dummy) for dummy in dummies if dummy}
    if needs_one_piece == {False}:
        return Respelling()
    if ranges:
        return Respelling(calls) if _is_one_piece(subscripts, ranges) else None
    return Respelling(calls, subscripts[0]) if len(subscripts) == 2 and needs_one_piece == {True} else None


def _applications(reference: Reference) -> Iterator[Reference]:
    statement = reference.statement
    if isinstance(statement, Call):
        yield statement.callee
    yield from (each for expression in statement.expressions for each in expression.find(Reference))


def _arguments(reference: Reference) -> list[Expression]:
    return list(map(plain, reference.parts[-1].arguments or ()))


def _outermost_calls(expression: Expression) -> Iterator[Reference]:
    if isinstance(expression, Reference) and any(part.arguments is not None for part in expression.parts):
        yield expression
    else:
        yield from (call for operand in expression.operands for call in _outermost_calls(operand))


def _is_one_piece(subscripts: tuple[Expression, ...], ranges: list[Range]) -> bool:
    """ifx also copies `p(:,:n)`."""
    *whole, last = ranges
    is_leading = list(subscripts[: len(ranges)]) == ranges and all(each.key == ":" for each in whole)
    return is_leading and last.step is None and not (whole and last.upper and not last.lower)


def _takes_one_piece(dummy: Symbol) -> bool:
    has_descriptor = all(isinstance(bound, Range) and bound.upper is None for bound in dummy.shape)
    return bool(dummy.rank) and (not has_descriptor or "contiguous" in dummy.attributes)

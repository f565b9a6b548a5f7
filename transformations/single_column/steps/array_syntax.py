"""Writes array syntax over columns as loops."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from loki_offload.analysis import ELEMENTAL_FUNCTIONS, Access, Mode
from loki_offload.fortran import (
    Assignment,
    Call,
    Edit,
    Element,
    Loop,
    Preprocessor,
    Reference,
    Statement,
    Where,
    cased,
    insert_before,
    replace,
    replace_lines,
)
from loki_offload.symbolic import formula
from loki_offload.transformations.syntax import indented

from ..editing.additions import Additions
from ..editing.indices import ColumnIndices, note_index_types
from ..model.device_code import DeviceCode, statements_in
from ..model.horizontal import Horizontal, note_helpers
from ..model.shapes import axes, single_subscripts
from ..model.skimming import may_have_arrays
from .base import Step
from .elements import Elements, NotElemental, Offsets


class LowerArraySyntax(Step):
    """Turn assignments, WHERE, elemental calls and reductions such as SUM into loops, where they span columns.

    WHERE and elemental procedures become loops everywhere: compilers give them temporaries on the heap.
    """

    surveys = (note_helpers, note_index_types)

    def edit(self, code: DeviceCode) -> Iterator[Edit]:
        horizontal, additions = Horizontal.of(code), Additions(code.context)
        indices = ColumnIndices(code, additions)
        for body in code.bodies:
            for statement in (each for each in code.statements(body) if _has_arrays(each, code)):
                in_column = body in horizontal.helpers or horizontal.loop_around(statement)
                elements = Elements(body, code, horizontal, additions, None if in_column else partial(indices.of, body))
                try:
                    yield from list(_lowered(statement, elements, code))
                except NotElemental:
                    continue  # one thread runs it as it stands
        yield from additions.edits()


def _has_arrays(statement: Statement, code: DeviceCode) -> bool:
    if not may_have_arrays(statement, code.project):
        return False
    designators = (each.designator for each in code.accesses(statement) if each.mode & Mode.UPDATE)
    return any(axis.is_range for each in designators if each for axis in axes(each))


def _lowered(statement: Statement, elements: Elements, code: DeviceCode) -> Iterator[Edit]:
    masks = [each for each in statement.ancestors() if isinstance(each, Where)]
    if masks and masks[-1].header is not statement:
        return
    element = masks[-1] if masks else statement
    statements = statements_in([element])
    expressions = [each for statement in statements for each in statement.expressions]
    accesses = (each for statement in statements for each in code.accesses(statement))
    if any(each.mode & Mode.WRITE and each.invocation and not each.invocation.is_call for each in accesses):
        raise NotElemental  # a loop would repeat what the function does
    shape = elements.joint(expressions) if masks or isinstance(statement, Assignment | Call) else []
    reductions = [each for whole in expressions for each in whole.find(Reference) if elements.needs_loop(each)]
    column = elements.column_dimension(shape)
    calls = any(each.targets for statement in statements for each in code.project.effects(statement).invocations)
    if not shape:
        yield from _reduced_ahead(statement, reductions, elements)
    elif column is not None or masks or reductions or calls:
        ahead = [each for each in reductions if not elements.shape(each)]
        if any(each.statement not in statements[:2] and code.varies(each.code, element) for each in ahead):
            raise NotElemental
        numbers = sorted(range(len(shape)), key=lambda each: (each == column, -each))
        overlaps = _overlaps(statements, ahead, code)
        if overlaps:
            # The compiler keeps the order of reads and writes within a column, if it still sees arrays there.
            numbers = [] if column is None else [column]
        lines: list[str] = []
        with elements.loops(shape, numbers, lines) as (offsets, inner):
            _add_lines(element, offsets, elements, inner)
        if numbers and not all(_keep_to_columns(*pair, elements, code) for pair in overlaps):
            raise NotElemental
        if numbers:
            yield replace_lines(element, [*elements.before, *lines])


def _reduced_ahead(statement: Statement, reductions: list[Reference], elements: Elements) -> Iterator[Edit]:
    parent = statement.parent
    is_header = parent is not None and any(branch.header is statement for branch in parent.branches)
    if parent and is_header and (parent.header is not statement or (isinstance(parent, Loop) and not parent.control)):
        return  # an ELSE IF or DO WHILE leaves no place just ahead
    scalars = [each for each in reductions if not elements.shape(each)]
    for call in (each for each in scalars if not any(other is not each and other.holds(each) for other in scalars)):
        yield replace(call, cased(statement, elements.text(call, [], [])))
    yield insert_before(parent if parent and is_header else statement, elements.before)


def _add_lines(element: Element, offsets: Offsets, elements: Elements, lines: list[str]) -> None:
    if isinstance(element, Assignment):
        value = elements.text(element.value, offsets, lines)
        lines.append(f"{elements.text(element.target, offsets, lines)} = {value}")
    elif isinstance(element, Call):
        lines.append(f"call {elements.text(element.callee, offsets, lines)}")
    elif isinstance(element, Preprocessor):
        lines.append(element.code)
    elif isinstance(element, Where):
        words = ("where ({})", "elsewhere ({})", "elsewhere", "end where")
        first, further, last, end = (
            words if None in offsets else ("if ({}) then", "else if ({}) then", "else", "end if")
        )
        ahead = len(lines)
        for branch in element.branches:
            needed: list[str] = []
            tests = [elements.text(each, offsets, needed) for each in branch.header.expressions]
            lines[ahead:ahead] = needed
            lines.append((first if branch.header is element.header else further if tests else last).format(*tests))
            inner: list[str] = []
            for each in branch.body:
                _add_lines(each, offsets, elements, inner)
            lines += indented(inner)
        lines.append(end)


def _keep_to_columns(write: Access, other: Access, elements: Elements, code: DeviceCode) -> bool:
    """Whether what one turn of the new loop over columns writes is read by no other."""
    if not (write.designator and other.designator):
        return False
    own, theirs = (
        elements.subscripts.get(access.reference) or single_subscripts(access, code.project)
        for access in (write.designator, other.designator)
    )
    pairs = [(formula(str(a)), formula(str(b))) for a, b in zip(own, theirs, strict=False) if a and b]
    return any(a == b if elements.column_name in a.names else (a - b).value for a, b in pairs)


def _overlaps(statements: list[Statement], ahead: list[Reference], code: DeviceCode) -> list[tuple[Access, Access]]:
    """The writes and other accesses by which an element that is written may be read for another element."""
    accesses = [each for statement in statements for each in code.accesses(statement) if each.mode & Mode.UPDATE]
    counted = [
        each
        for each in accesses
        if not (each.designator and any(call.holds(each.designator.reference) for call in ahead))
    ]
    return [
        (write, other)
        for write in counted
        if write.mode & Mode.WRITE
        for other in counted
        if other is not write
        and other.variable.overlaps(write.variable)
        and (_pattern(other) != _pattern(write) or _is_rearranged(other, code))
    ]


def _pattern(access: Access) -> list[object]:
    found = axes(access.designator) if access.designator else []
    return [(axis.bounds.key[0], axis.stride) if axis.is_range else None for axis in found]


def _is_rearranged(access: Access, code: DeviceCode) -> bool:
    """Whether an array is an argument of SUM, SPREAD or the like, is a subscript, or has an array as one."""
    if access.designator is None:
        return True
    reference = access.designator.reference
    if any(code.project.rank(each) != 0 for each in reference.operands if isinstance(each, Reference)):
        return True
    for outer in (each for whole in access.statement.expressions for each in whole.find(Reference)):
        if outer is not reference and outer.holds(reference) and outer.name not in ELEMENTAL_FUNCTIONS:
            call = code.project.invocation(outer)
            if not (call and call.targets and "elemental" in call.targets[0].routine.signature.prefixes):
                return True
    return False

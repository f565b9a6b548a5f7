"""Writes array syntax over columns as loops."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial

from loki_offload.analysis import Access, Mode
from loki_offload.fortran import (
    Assignment,
    Call,
    Edit,
    Element,
    Expression,
    Include,
    Loop,
    Preprocessor,
    Range,
    Reference,
    Statement,
    Where,
    builder,
    insert_before,
    replace,
    replace_lines,
)
from loki_offload.fortran.words import names_in
from loki_offload.symbolic import Expr, formula
from loki_offload.transformations.syntax import plain

from ..editing.additions import Additions
from ..editing.indices import ColumnIndices, note_index_types
from ..editing.references import rewrite_all, rewritten
from ..model.array_operations import Extent, NotElemental, is_elemental
from ..model.device_code import Body, DeviceCode, statements_in
from ..model.horizontal import Horizontal, note_helpers
from ..model.shapes import axes, single_subscripts
from ..model.skimming import may_have_arrays
from .base import Step
from .constant_tables import tables_of
from .elements import Elements, Offsets

_CALL_WITH_NAMES = re.compile(r"call[\w$ ]+\([\w$ ,%=]*\)")


class LowerArraySyntax(Step):
    """Turn assignments, WHERE, elemental calls and reductions such as SUM into loops, where they span columns.

    WHERE, elemental procedures, shifts and MATMUL become loops everywhere: compilers would use the heap or a library.
    """

    surveys = (note_helpers, note_index_types)
    comes_first = False

    def edit(self, code: DeviceCode) -> Iterator[Edit]:
        horizontal, additions = Horizontal.of(code), Additions.of(code)
        indices = ColumnIndices(code, additions)
        for body in code.bodies:
            statements = code.context.shared((_with_arrays, body), partial(_with_arrays, body, code))
            for statement in statements if _has_other_edits(statements, body, code) == self.comes_first else ():
                in_column = body in horizontal.helpers or horizontal.loop_around(statement)
                elements = Elements(body, code, horizontal, additions, None if in_column else partial(indices.of, body))
                try:
                    yield from list(_lowered(statement, elements, code))
                except NotElemental:
                    continue  # one thread runs it as it stands
                elements.holders.declare()
        yield from additions.edits()


class LowerArraysWithCalls(LowerArraySyntax):
    """The same for the bodies in which PassOuterVariables would edit such a statement. The rest share its reading."""

    comes_first = True


def _has_other_edits(statements: list[Statement], body: Body, code: DeviceCode) -> bool:
    if isinstance(body, Loop):
        return True  # any of its variables may give way to a copy for the launch
    masks = (outer for statement in statements for outer in statement.ancestors() if isinstance(outer, Where))
    lowered = {*statements, *statements_in(list(masks))}
    tables = tables_of(body, code) if lowered else ()
    calls = [site.statement for site in code.sites[body]]
    if lowered and not all(call.executable for call in calls):
        return True  # a loop may repeat the function in a declared bound
    return not lowered.isdisjoint(calls) or not lowered.isdisjoint(code.naming(body, tables) if tables else ())


def _with_arrays(body: Body, code: DeviceCode) -> list[Statement]:
    found = []
    not_elemental = {site.statement for site in code.sites[body] if "elemental" not in site.callee.signature.prefixes}
    for statement in code.statements(body):
        only_passes = statement in not_elemental and _CALL_WITH_NAMES.fullmatch(statement.mask)
        if only_passes or not may_have_arrays(statement, code.project):
            continue
        designators = (access.designator for access in code.accesses(statement) if access.mode & Mode.UPDATE)
        if any(axis.is_range for designator in designators if designator for axis in axes(designator)):
            found.append(statement)
    return found


def _lowered(statement: Statement, elements: Elements, code: DeviceCode) -> Iterator[Edit]:
    masks = [construct for construct in statement.ancestors() if isinstance(construct, Where)]
    if masks and masks[-1].header is not statement:
        return
    element = masks[-1] if masks else statement
    statements = statements_in([element])
    accesses = (access for statement in statements for access in code.accesses(statement))
    if any(access.mode & Mode.WRITE and access.invocation and not access.invocation.is_call for access in accesses):
        raise NotElemental  # a loop would repeat what the function does
    calls = (call for statement in statements for call in code.project.effects(statement).invocations)
    callees = (callee for call in calls if not (call.is_call or is_elemental(call)) for callee in call.routines)
    if any(code.project.summary(callee).host_only for callee in callees):
        raise NotElemental  # or what it prints
    expressions = [expression for statement in statements for expression in statement.expressions]
    shape = elements.arrays.joint(expressions) if masks or isinstance(statement, Assignment | Call) else []
    if shape:
        yield from _as_loops(element, shape, elements, code)
    elif not masks:
        yield from _reduced_ahead(statement, elements, code)


def _as_loops(element: Element, shape: list[Extent], elements: Elements, code: DeviceCode) -> Iterator[Edit]:
    statements = statements_in([element])
    expressions = [expression for statement in statements for expression in statement.expressions]
    invocations = [call for statement in statements for call in code.project.effects(statement).invocations]
    callees = [target.routine for call in invocations for target in call.targets]
    column = elements.column_dimension(shape)
    reduces = any(elements.needs_loop(part) for whole in expressions for part in whole.find(Reference))
    if column is None and not (isinstance(element, Where) or reduces or callees):
        return
    if any(call.implicit for call in invocations):
        raise NotElemental  # a defined operation may take whole arrays
    elements.reduce_ahead(expressions)
    for total in elements.totals:
        is_late = total.statement not in statements[:2] and code.varies(total.code, element)
        if is_late or total.statement.conditions != element.conditions:
            raise NotElemental
    is_ordered = any("impure" in callee.signature.prefixes for callee in callees)
    numbers = sorted(range(len(shape)), key=lambda number: (number == column and not is_ordered, -number))
    overlaps = _overlaps(statements, list(elements.totals), code)
    if overlaps and isinstance(element, Assignment) and not is_ordered and elements.rearranges(element.value):
        lines = _through_a_holder(element, shape, numbers, elements, code)
        yield replace_lines(element, [*elements.before, *lines])
        return
    if overlaps:
        # The compiler keeps the order of reads and writes within a column, if it still sees arrays there.
        if column is None or (is_ordered and len(shape) > 1):
            raise NotElemental
        numbers = [column]
    lines = []
    with elements.loops(shape, numbers, lines) as (offsets, inner):
        _add_lines(element, offsets, elements, inner)
    if not all(_keep_to_columns(*pair, elements, code) for pair in overlaps):
        raise NotElemental
    yield replace_lines(element, [*elements.before, *lines])


def _through_a_holder(
    assignment: Assignment, shape: list[Extent], numbers: list[int], elements: Elements, code: DeviceCode
) -> list[str]:
    """All of the value is worked out before any of it is stored."""
    target = assignment.target
    if any(code.varies(subscript.code, assignment) for subscript in target.operands):
        raise NotElemental
    name, lines = elements.holders.new("value", target, shape, may_be_larger=True), list[str]()
    with elements.loops(shape, numbers, lines) as (offsets, inner):
        inner.append(builder.assignment(_held(name, offsets), elements.text(assignment.value, offsets, inner)))
    with elements.loops(shape, numbers, lines) as (offsets, inner):
        inner.append(builder.assignment(elements.text(target, offsets, inner), _held(name, offsets)))
    return lines


def _held(name: str, offsets: Offsets) -> str:
    return builder.subscripted(name, [offset + 1 for offset in offsets if offset])


def _held_arguments(call: Call, elements: Elements, code: DeviceCode) -> dict[Expression, str]:
    """Work out the arguments with a rearrangement ahead of the call."""
    held = {}
    for argument in map(plain, call.callee.operands):
        is_value = code.project.resolve(argument) is None
        if is_value and elements.rearranges(argument) and (shape := elements.arrays.shape(argument)):
            name = held[argument] = elements.holders.new("value", argument, shape)
            numbers = list(reversed(range(len(shape))))
            with elements.loops(shape, numbers, elements.before) as (offsets, inner):
                inner.append(builder.assignment(_held(name, offsets), elements.text(argument, offsets, inner)))
    return held


def _reduced_ahead(statement: Statement, elements: Elements, code: DeviceCode) -> Iterator[Edit]:
    parent = statement.parent
    is_header = parent is not None and any(branch.header is statement for branch in parent.branches)
    if parent and is_header and (parent.header is not statement or (isinstance(parent, Loop) and not parent.control)):
        return  # an ELSE IF or DO WHILE leaves no place just ahead
    elements.reduce_ahead(statement.expressions)
    if isinstance(statement, Call) and (held := _held_arguments(statement, elements, code)):
        for operand in map(plain, statement.callee.operands):
            yield replace(operand, held.get(operand) or rewritten(operand, elements.totals.get))
    else:
        yield from rewrite_all([statement], elements.totals.get)
    yield insert_before(parent if parent and is_header else statement, elements.before)


def _add_lines(element: Element, offsets: Offsets, elements: Elements, lines: list[str]) -> None:
    if isinstance(element, Assignment):
        value = elements.text(element.value, offsets, lines)
        lines.append(builder.assignment(elements.text(element.target, offsets, lines), value))
    elif isinstance(element, Call):
        if not elements.keeps_rank(element.callee, offsets):
            raise NotElemental
        lines.append(builder.call(elements.text(element.callee, offsets, lines)))
    elif isinstance(element, Preprocessor):
        lines.append(element.code)
    elif isinstance(element, Where):
        branches = []
        for branch in element.branches:
            mask, inner, ahead = next(iter(branch.header.expressions), None), list[str](), len(lines)
            if mask and not elements.keeps_rank(mask, offsets):
                raise NotElemental
            branches.append((mask and elements.text(mask, offsets, lines), inner))
            for masked in branch.body:
                before = len(inner)
                _add_lines(masked, offsets, elements, inner)
                if None in offsets and isinstance(masked, Assignment) and len(inner) > before + 1:
                    raise NotElemental  # a WHERE can hold no loop
            if None in offsets and len(lines) > ahead and (len(branches) > 1 or isinstance(element.parent, Where)):
                raise NotElemental  # nor can the loop for a later mask go ahead of what that reads
        lines += builder.where_construct(*branches) if None in offsets else builder.if_construct(*branches)
    elif element.first.executable or isinstance(element, Include):
        raise NotElemental


def _keep_to_columns(write: Access, other: Access, elements: Elements, code: DeviceCode) -> bool:
    """Whether what one turn of the new loop over columns writes is read by no other."""
    if not (write.designator and other.designator):
        return False
    own, theirs = (
        elements.subscripts.get(access.reference) or single_subscripts(access, code.project)
        for access in (write.designator, other.designator)
    )
    if write.variable.root is not other.designator.root or write.variable.root is not write.designator.root:
        return False  # one of them goes by another name, with other subscripts
    pairs = [(formula(str(a)), formula(str(b))) for a, b in zip(own, theirs, strict=False) if a and b]
    return any(
        a == b and _follows(a, elements.column_name) if elements.column_name in a.names else (a - b).value
        for a, b in pairs
    )


def _follows(subscript: Expr, index: str) -> bool:
    """Whether a subscript is linear in an index. A vector subscript may take a value twice."""
    return all(atom.spelling.lower() == index for atom in subscript.atoms() if index in names_in(atom.spelling))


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
        and (_pattern(other) != _pattern(write) or _is_rearranged(other, code) or _has_vector_subscript(write, code))
    ]


def _pattern(access: Access) -> list[object]:
    found = axes(access.designator) if access.designator else []
    return [(axis.bounds.key[0], axis.stride) if axis.is_range else None for axis in found]


def _has_vector_subscript(access: Access, code: DeviceCode) -> bool:
    """A name of unknown rank counts."""
    operands = access.designator.reference.operands if access.designator else ()
    ranks = ((each, code.project.rank(each)) for each in operands if not isinstance(each, Range))
    return any(rank or (rank is None and isinstance(subscript, Reference)) for subscript, rank in ranks)


def _is_rearranged(access: Access, code: DeviceCode) -> bool:
    """Whether an array is an argument of SUM, SPREAD or the like, is a subscript, or has an array as one."""
    if access.designator is None:
        return True
    reference = access.designator.reference
    if _has_vector_subscript(access, code):
        return True
    for outer in (each for whole in access.statement.expressions for each in whole.find(Reference)):
        if outer is not reference and outer.holds(reference):
            call = code.project.invocation(outer)
            if not (call and is_elemental(call)):
                return True
    return False

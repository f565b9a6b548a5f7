"""Restates a few forms in the plain ones that the later steps know."""

from __future__ import annotations

import re
from collections.abc import Iterator

from loki_offload.analysis import ELEMENTAL_FUNCTIONS, Mode, Symbol
from loki_offload.fortran import (
    Allocation,
    Assignment,
    Construct,
    Edit,
    Expression,
    Forall,
    Loop,
    Operation,
    Parenthesised,
    Range,
    Reference,
    Routine,
    Statement,
    Where,
    replace_lines,
)
from loki_offload.fortran.words import arguments_of
from loki_offload.symbolic import formula
from loki_offload.transformations.relinking.text import without

from ..editing.additions import Additions
from ..model.device_code import DeviceCode, statements_in
from ..model.shapes import Bounds, ranges
from ..model.skimming import assigned_name
from ..model.translation import on_entry
from .base import Step

_CONCURRENT = re.compile(r"(?:do[\s,]*concurrent|forall)\s*(\(.*\))", re.I)


class ExpandConcurrentLoops(Step):
    """Write DO CONCURRENT as DO loops, and FORALL too where it reads no element that it writes in another turn."""

    needs_notes = False

    def edit(self, code: DeviceCode) -> Iterator[Edit]:
        for construct in (each for body in code.bodies for each in body.find(Construct)):
            found = _CONCURRENT.fullmatch(construct.header.code) if isinstance(construct, Loop | Forall) else None
            controls = arguments_of(f"f{found[1]}", "f") if found and "::" not in found[1] else []
            triplets = [re.fullmatch(r"\s*([\w$]+)\s*=(?!=)(.*)", each) for each in controls]
            if not controls or (isinstance(construct, Forall) and not _keeps_to_itself(construct, code)):
                continue
            if any(each and _has_own_value(each[1].lower(), construct) for each in triplets):
                continue
            opening = [
                f"do {each[1]} = {', '.join(map(str.strip, _split(each[2])))}" for each in reversed(triplets) if each
            ]
            closing = ["end do"] * len(opening)
            if not triplets[-1]:
                opening, closing = [*opening, f"if ({controls[-1].strip()}) then"], ["end if", *closing]
            if construct.inline:
                yield replace_lines(construct, [*opening, f"  {construct.last.code}", *closing])
            elif not any(each.mask.startswith("cycle") for each in statements_in(construct.body)) or triplets[-1]:
                yield replace_lines(construct.header, opening)
                yield replace_lines(construct.last, closing)


class AutomaticArrays(Step):
    """Turn a kernel's local allocatable into an automatic array, if one ALLOCATE with fixed bounds is all it has."""

    needs_notes = False

    def edit(self, code: DeviceCode) -> Iterator[Edit]:
        additions = Additions(code.context)
        for kernel in code.kernels:
            statements = list(kernel.find(Allocation))
            objects = [each for statement in statements for each in statement.objects]
            bounds = {each.name: shape for each in objects if (shape := _fixed_shape(each, objects, kernel, code))}
            for statement in statements:
                taken = [
                    index for index, each in enumerate(statement.expressions) if each.key.partition("(")[0] in bounds
                ]
                yield from without(statement, statement.expressions, taken)
            symbols = [code.project.scope(kernel).symbols[name] for name in bounds]
            for declaration in dict.fromkeys(entity.declaration for each in symbols for entity in each.entities):
                taken = [index for index, each in enumerate(declaration.entities) if each.name in bounds]
                yield from without(declaration, [each.node for each in declaration.entities], taken)
            for symbol in (each for each in symbols if each.type):
                assert symbol.type
                additions.declare(
                    kernel, f"{symbol.type.code} :: {symbol.spelling}({additions.spelt(kernel, bounds[symbol.name])})"
                )
        yield from additions.edits()


def _has_own_value(name: str, construct: Construct) -> bool:
    """Whether a variable of the same name as an index holds a value, which a DO loop would overwrite."""
    routine = construct.enclosing(Routine)
    assert routine
    return name in routine.dummies or any(assigned_name(each) == name for each in routine.find(Assignment))


def _split(triplet: str) -> list[str]:
    return arguments_of(f"f({triplet.replace(':', ',')})", "f")


def _keeps_to_itself(construct: Forall, code: DeviceCode) -> bool:
    accesses = [each for statement in statements_in([construct]) for each in code.accesses(statement)]
    written = {each.variable.root for each in accesses if each.mode & Mode.WRITE}
    forms = {
        (each.variable, each.designator and each.designator.reference.key)
        for each in accesses
        if each.variable.root in written
    }
    return all(isinstance(each, Assignment) for each in construct.body) and len(forms) == len(
        {each for each, _ in forms}
    )


def _fixed_shape(allocated: Reference, objects: list[Reference], kernel: Routine, code: DeviceCode) -> str | None:
    symbol = code.project.lookup(allocated.name, allocated.statement)
    same = [each for each in objects if each.name == allocated.name]
    if not isinstance(symbol, Symbol) or symbol.owner is not kernel or not symbol.is_local_to(kernel):
        return None
    if "allocatable" not in symbol.attributes or "save" in symbol.attributes or len(allocated.parts) > 1:
        return None
    plain = all(
        isinstance(each.statement, Allocation) and len(each.statement.objects) == len(each.statement.expressions)
        for each in same
    )
    asked = re.compile(rf"\ballocated\s*\(\s*{re.escape(symbol.name)}\s*\)")
    if (
        not plain
        or [each for each in same if not each.is_name] != [allocated]
        or any(asked.search(each.mask) for each in kernel.statements)
    ):
        return None
    if any(_may_reshape(each, allocated, code) for each in code.writers(kernel, symbol.name)):
        return None
    return on_entry(", ".join(each.code for each in allocated.operands), kernel, code)


def _may_reshape(statement: Statement, allocated: Reference, code: DeviceCode) -> bool:
    """Whether an assignment to the whole array may give it another shape than its ALLOCATE did."""
    if not isinstance(statement, Assignment) or statement.target.key != allocated.name:
        return False
    if isinstance(statement.parent, Where) or code.project.rank(statement.value) == 0:
        return False
    limits = [
        Bounds(each.lower.key, each.upper.key)
        if isinstance(each, Range) and each.lower and each.upper
        else Bounds("1", each.key)
        for each in allocated.operands
    ]

    def fits(value: Expression) -> bool:
        if designator := code.project.resolve(value):
            extents = [formula(str(axis.extent).lower()) for axis in ranges(designator)]
            return value.key == allocated.name or extents == [each.extent for each in limits]
        is_elemental = isinstance(value, Reference) and value.name in ELEMENTAL_FUNCTIONS
        return (is_elemental or isinstance(value, Operation | Parenthesised)) and any(map(fits, value.operands))

    return not fits(statement.value)

"""Spells the levels in a fused loop anew, and the subscripts of the arrays that shrink."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from functools import partial

from loki_offload.analysis import Access, Symbol, intrinsic_call
from loki_offload.fortran import Edit, Expression, Reference, Statement, builder
from loki_offload.fortran.words import bracketed
from loki_offload.symbolic import Expr, formula
from loki_offload.transformations.syntax import with_operands

from ..editing.references import Rewrite, rewrite_all, rewritten
from ..editing.signatures import reshape
from .groups import Group, Window
from .kernel import Kernel

_Level = tuple[str, Expr]  # the variable of a sweep, and what takes its place
_NAME_AND_NUMBERS = re.compile(r"(\d+\+)?[a-z]\w*([+-]\d+)*")  # any other sum may have another type or kind


def respelt(groups: list[Group], uses: Mapping[Symbol, list[Access]], kernel: Kernel) -> Iterator[Edit]:
    windows = {array: window for group in groups for array, window in group.windows.items()}
    yield from reshape({array: _shape(array, window) for array, window in windows.items()})
    levels: dict[Statement, _Level | None] = {use.statement: None for array in windows for use in uses[array]}
    for group in groups:
        counter = group.counter
        for sweep, shift in group.shifts.items():
            if sweep.loop and (shift or sweep.counter is not counter):
                statements = (use.statement for use in sweep.footprint.accesses[sweep.counter])
                own = sweep.counter.name, formula(counter.spelling) + shift
                levels |= {statement: own for statement in statements if statement is not sweep.loop.header}
    by_name = {array.name: window for array, window in windows.items()}
    spellers = {level: _remembering(partial(_reference, by_name, level, kernel), kernel) for level in levels.values()}
    for statement, level in levels.items():
        yield from rewrite_all([statement], spellers[level])


def _remembering(rewrite: Rewrite, kernel: Kernel) -> Rewrite:
    """A sweep names the same few elements again and again."""
    known: dict[object, str | None] = {}
    names_at = kernel.code.project.scopes.names_at

    def remembered(reference: Reference) -> str | None:
        if (key := (reference.code, names_at(reference.statement))) not in known:
            known[key] = rewrite(reference)
        return known[key]

    return remembered


def _shape(array: Symbol, window: Window) -> list[str]:
    shape = [bound.code for bound in array.shape]
    shape[window.axis : window.axis + 1] = [builder.triplet(0, window.levels - 1)] * (window.levels > 1)
    return shape


def _reference(windows: Mapping[str, Window], level: _Level | None, kernel: Kernel, given: Reference) -> str | None:
    def operand(expression: Expression) -> str:
        is_sum = level and _NAME_AND_NUMBERS.fullmatch(expression.key)
        if level and is_sum and (offset := (formula(expression.key) - formula(level[0])).value) is not None:
            return str(level[1] + offset)
        return rewritten(expression, partial(_reference, windows, level, kernel))

    if level and given.is_name and given.name == level[0]:
        return bracketed(str(level[1]))
    if (window := windows.get(given.name)) is None:
        return with_operands(given, operand) if level and given.operands else None
    first = given.parts[0]
    subscripts = list(map(operand, first.arguments or ()))
    place = intrinsic_call(
        given.statement, kernel.code.project.scopes, "modulo", subscripts[window.axis], window.levels
    )
    subscripts[window.axis : window.axis + 1] = [place] * (window.levels > 1)
    code = given.statement.code
    return builder.subscripted(code[given.begin : first.name_stop], subscripts) + code[first.stop : given.stop]

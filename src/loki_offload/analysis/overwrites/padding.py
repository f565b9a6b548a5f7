"""Recognises the columns past the last real one, in arrays that are cut into blocks."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import permutations

from loki_offload.analysis.dataflow.atoms import index
from loki_offload.analysis.dataflow.stretch import Stretch
from loki_offload.analysis.dataflow.values import Bounds, Values
from loki_offload.fortran.constructs import Loop
from loki_offload.fortran.expressions import Reference
from loki_offload.fortran.nodes import Statement
from loki_offload.symbolic.expr import Expr, number
from loki_offload.symbolic.predicates import Piece, Predicate, union


def with_padding(written: Predicate, bounds: list[Bounds], stretch: Stretch, values: Values) -> list[Piece]:
    """What would be written if the last block did not stop at the last real column."""
    limits = set()
    for width, columns in _blockings(stretch, values) if len(bounds) > 1 else ():
        for column in (index(0), index(0) - bounds[0].lower + 1):
            limits.add(columns - width * (index(len(bounds) - 1) - 1) - column)
    return union([tuple(each for each in piece if each not in limits) for piece in written])


def _blockings(stretch: Stretch, values: Values) -> Iterator[tuple[Expr, Expr]]:
    """The width of a block and the number of real columns, for each loop that shows them."""
    for loop in (loop for element in stretch.body for loop in element.find(Loop) if loop.control):
        if loop.step:
            if values.of(loop.lower) == number(1):
                yield values.of(loop.step), values.of(loop.upper)
            continue
        # Otherwise the block's last column tells: min(width, columns - (block - 1)*width) or min(block*width, columns).
        turn = values.counters(loop)[0].turn
        for statement in (each for each in loop.find(Statement) if "min" in each.mask):
            calls = (each for outer in statement.expressions for each in outer.find(Reference) if each.name == "min")
            for operand in (
                operand for call in calls if len(call.operands) == 2 for operand in permutations(call.operands)
            ):
                full, real = map(values.of, operand)
                slope, rest = (real - full).split(turn) or (number(0), number(0))
                if slope != number(0) and (not rest.terms or (len(rest.terms) == 1 and not rest.constant)):
                    yield -slope, rest

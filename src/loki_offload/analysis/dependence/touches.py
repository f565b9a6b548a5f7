"""Reads and writes with their subscripts, whether a statement makes them itself or through its callees."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import NamedTuple

from loki_offload.analysis.effects.access import Access
from loki_offload.analysis.names.symbols import Symbol, Variable
from loki_offload.fortran.nodes import Node, Statement
from loki_offload.symbolic import Expr, formula

COLUMN = "the$column"  # stands for the variable of whichever column loop makes the access


class Touch(NamedTuple):
    """`subscripts` has one for each dimension of each part, or None where that is a range or is not known."""

    variable: Variable
    writes: bool
    subscripts: tuple[Expr | None, ...]
    operator: str  # of the reduction that it is part of, or `=` and the integer constant that it stores
    columns: tuple[Expr, Expr] | None  # the lowest and highest value of COLUMN, if they are known
    statement: Statement
    access: Access  # by that statement, or by a statement function that it uses
    inner: Callable[[], Touch] | None = None  # finds the callee's touch that it stands for

    @property
    def place(self) -> Node:
        """Where it is written, which may be in a callee."""
        return self.inner().place if self.inner else self.own_place

    @property
    def own_place(self) -> Node:
        return self.access.designator.reference if self.access.designator else self.access.statement

    def pin(self, axis: int) -> Expr | None:
        """The subscript of a dimension, if that differs from column to column."""
        form = self.subscripts[axis] if axis < len(self.subscripts) else None
        return form if form and _moves_with_column(form) else None

    @property
    def column_axis(self) -> int | None:
        for axis, form in enumerate(self.subscripts):
            if form and _moves_with_column(form):
                return axis
        return None


def by_variable(touches: Iterable[Touch]) -> dict[Variable, list[Touch]]:
    """The touches of each variable that is written, with those of what it holds or is part of."""
    touches = list(touches)
    written = dict.fromkeys([touch.variable for touch in touches if touch.writes])
    by_root: dict[Symbol, list[Touch]] = {variable.root: [] for variable in written}
    for touch in [touch for touch in touches if touch.variable.root in by_root]:
        by_root[touch.variable.root].append(touch)
    return {variable: _overlapping(by_root[variable.root], variable) for variable in written}


def _overlapping(touches: list[Touch], variable: Variable) -> list[Touch]:
    return [touch for touch in touches if touch.variable.overlaps(variable)] if variable.members else touches


def common_pin(touches: Iterable[Touch]) -> tuple[int, Expr] | None:
    """The dimension and subscript by which all these touches keep to their own column, if there is one."""
    first, *others = touches
    for axis in range(len(first.subscripts)):
        if (form := first.pin(axis)) and all(other.pin(axis) == form for other in others):
            return axis, form
    return None


def common_operator(touches: Iterable[Touch]) -> str:
    operators = {touch.operator for touch in touches}
    return operators.pop() if len(operators) == 1 and not any(sign.startswith("=") for sign in operators) else ""


def common_constant(touches: Iterable[Touch]) -> str:
    """The number that all of them store, if they do nothing else."""
    operator, *others = {touch.operator for touch in touches}
    return operator[1:] if operator.startswith("=") and not others else ""


@lru_cache(maxsize=4096)
def _moves_with_column(form: Expr) -> bool:
    slope, rest = form.split(next(formula(COLUMN).atoms())) or (None, form)
    return bool(slope and slope.value) and COLUMN not in rest.names

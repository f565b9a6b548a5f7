"""Where the integers in a routine get their values, and where those go."""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

from loki_offload.analysis import Designator, Invocation, Mode, Symbol
from loki_offload.diagnostics import Refusal
from loki_offload.fortran import (
    Allocation,
    Assignment,
    Declaration,
    Expression,
    Forall,
    Loop,
    PointerAssignment,
    Range,
    Reference,
    Routine,
    Statement,
)
from loki_offload.transformations.legalize_indices.kinds import is_integer
from loki_offload.transformations.legalize_indices.meanings import Meanings


class Binding(NamedTuple):
    """An argument for an integer dummy."""

    dummy: Symbol
    actual: Expression
    written: bool  # or for another reason, it must be the variable itself


class Uses:
    def __init__(self, routine: Routine, meanings: Meanings) -> None:
        self.routine, self._meanings, self._project = routine, meanings, meanings.project
        self.values: list[tuple[Symbol, Expression]] = []
        self.counters: list[Symbol] = []  # added to again and again
        self.bindings: list[Binding] = []
        self.dummies_of: dict[Expression, list[Symbol]] = {}
        self.designators: list[Designator] = []
        self.shapes: dict[Expression, tuple[Expression, ...]] = {}  # each bound of an array, with all of them
        self.invocations: list[Invocation] = []
        self.unreadable: list[Statement] = []
        self.expressions: dict[Statement, tuple[Expression, ...]] = {}
        self.set_otherwise: set[Symbol] = set()  # than by `values` and `bindings`
        for statement in routine.statements:
            try:
                self.expressions[statement] = _expressions_of(statement)
            except Refusal:
                self.unreadable.append(statement)
            else:
                self._take(statement)

    def _take(self, statement: Statement) -> None:
        loop = statement.parent
        self.shapes.update({bound: shape for shape in _shapes_in(statement) for bound in shape})
        if not isinstance(loop, Loop) or loop.header is not statement:
            for access in self._project.effects(statement).accesses:
                assigned = isinstance(statement, Assignment) and access.invocation is None and access.designator
                if access.mode & Mode.WRITE and not assigned and access.dummy is None:
                    self.set_otherwise.add(access.variable.root)
        if isinstance(statement, Assignment):
            self._define(statement.target, statement.value)
        for counter, bounds in counters_of(statement):
            for bound in bounds[:2]:
                self._define(counter, bound)
        for expression in self.expressions[statement]:
            for reference in expression.find(Reference):
                if not reference.is_name or statement.executable:
                    self._refer(reference)

    def _define(self, target: Expression, value: Expression) -> None:
        if symbol := self._meanings.integer(target):
            self.values.append((symbol, value))
            loop = value.statement.enclosing(Loop)
            if "+" in value.key and loop is not None and symbol in self._meanings.terms(value):
                self.counters.append(symbol)

    def _refer(self, reference: Reference) -> None:
        invocation = self._project.invocation(reference)
        if invocation is None:
            self.designators += filter(None, [self._project.resolve(reference)])
            return
        self.invocations.append(invocation)
        for target in invocation.targets:
            symbols, summary = self._project.scope(target.routine).symbols, self._project.summary(target.routine)
            written = {variable.root for variable, mode in summary.modes.items() if mode & Mode.WRITE}
            for name, actual in target.arguments.items():
                dummy, variable = symbols[name], self._meanings.symbol(actual)
                # An optional dummy is absent if its argument is not allocated, which a converted value cannot say.
                may_be_missing = variable is not None and "allocatable" in variable.attributes
                asks = may_be_missing and not dummy.attributes.isdisjoint(("optional", "allocatable"))
                self._bind(dummy, actual, dummy in written or "out" in dummy.intent or asks)
        function = self._meanings.symbol(reference)
        definition = function.scope.statement_functions.get(function.name) if function else None
        if definition and definition.target is not reference:
            # The dummies of a statement function have the types of the variables of their names.
            for dummy_name, actual in zip(definition.target.operands, invocation.arguments, strict=False):
                if variable := self._meanings.symbol(dummy_name):
                    self._bind(variable, actual, False)

    def _bind(self, dummy: Symbol, actual: Expression, written: bool) -> None:
        if is_integer(dummy):
            self.bindings.append(Binding(dummy, actual, written))
            self.dummies_of.setdefault(actual, []).append(dummy)


def counters_of(statement: Statement) -> list[tuple[Expression, tuple[Expression, ...]]]:
    """The variable of a DO, or the indices of a DO CONCURRENT or FORALL, each with its bounds and step."""
    loop = statement.parent
    if not isinstance(loop, Loop | Forall) or loop.header is not statement:
        return []
    if isinstance(loop, Loop) and loop.control:
        return [(loop.control[0], loop.control[1:])]
    return [(index, given.operands) for index, given in pairwise(statement.expressions) if isinstance(given, Range)]


def _shapes_in(statement: Statement) -> list[tuple[Expression, ...]]:
    """The brackets of a statement that hold new bounds rather than subscripts."""
    if isinstance(statement, Declaration):
        # A DIMENSION attribute is shared by several entities, and is listed once.
        return list({entity.shape_span: entity.shape for entity in statement.entities}.values())
    if isinstance(statement, Allocation):
        return [each.parts[-1].arguments or () for each in statement.objects]
    return [statement.pointer.parts[-1].arguments or ()] if isinstance(statement, PointerAssignment) else []


def _expressions_of(statement: Statement) -> tuple[Expression, ...]:
    if statement.executable:
        return statement.expressions
    return tuple(bound for shape in _shapes_in(statement) for bound in shape)

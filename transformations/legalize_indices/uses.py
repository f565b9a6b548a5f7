"""Where the integers of some routines get their values, and where those go."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from loki_offload.analysis import Designator, Invocation, Mode, Project, Symbol
from loki_offload.diagnostics import Refusal
from loki_offload.fortran import (
    Allocation,
    Assignment,
    Declaration,
    Expression,
    Keyword,
    Loop,
    PointerAssignment,
    Reference,
    Routine,
    Statement,
)
from loki_offload.transformations.legalize_indices.kinds import is_integer
from loki_offload.transformations.syntax import plain

EXTENT_INQUIRIES = frozenset({"size", "ubound", "shape"})


class Binding(NamedTuple):
    """An argument for an integer dummy."""

    dummy: Symbol
    actual: Expression
    written: bool


class Uses:
    def __init__(self, routines: list[Routine], project: Project) -> None:
        self.routines, self.project = routines, project
        self.values: dict[Symbol, list[Expression]] = defaultdict(list)
        self.counters: set[Symbol] = set()  # added to again and again
        self.bindings: list[Binding] = []
        self.bindings_of: dict[Expression, list[Binding]] = defaultdict(list)
        self.designators: list[Designator] = []
        self.shapes: dict[Expression, tuple[Expression, ...]] = {}  # each bound of an array, with all of them
        self.invocations: list[Invocation] = []
        self.unreadable: list[Statement] = []
        self.expressions: dict[Statement, tuple[Expression, ...]] = {}
        self._set_otherwise: set[Symbol] = set()
        self._passed: set[Symbol] = set()
        for routine in routines:
            for statement in routine.statements:
                try:
                    self.expressions[statement] = _expressions_of(statement)
                except Refusal:
                    self.unreadable.append(statement)
                else:
                    self._take(statement)

    def symbol(self, expression: Expression) -> Symbol | None:
        """The variable, component or function result that an expression takes its value from."""
        if not isinstance(expression, Reference):
            return None
        if designator := self.project.resolve(expression):
            return designator.symbol
        meaning = self.project.lookup(expression.name, expression.statement)
        if isinstance(meaning, Symbol) and meaning.name in meaning.scope.statement_functions:
            return meaning
        invocation = self.project.invocation(expression)
        if invocation and len(invocation.targets) == 1 and (function := invocation.targets[0].routine).is_function:
            return self.project.scope(function).symbols[function.signature.result]
        return meaning if isinstance(meaning, Symbol) and len(expression.parts) == 1 else None

    def intrinsic(self, expression: Expression) -> str:
        """The name of the intrinsic function that an expression calls, if it does."""
        if not isinstance(expression, Reference) or self.symbol(expression):
            return ""
        invocation = self.project.invocation(expression)
        return invocation.name if invocation and invocation.intrinsic and not invocation.is_call else ""

    def terms(self, expression: Expression) -> Iterator[Symbol]:
        """The integers that the value of an expression is made of, which leaves out subscripts."""
        if symbol := self.symbol(expression):
            yield from [symbol] if is_integer(symbol) else ()
        elif not isinstance(expression, Reference) or self.intrinsic(expression) not in (
            "",
            "lbound",
            *EXTENT_INQUIRIES,
        ):
            for operand in expression.operands:
                yield from self.terms(operand)

    def is_closed(self, symbol: Symbol) -> bool:
        """Whether `values` and `bindings` hold all that a variable can be given."""
        routine = home_of(symbol)
        if routine not in self.routines or symbol.is_global or symbol in self._set_otherwise:
            return False
        if "dummy" in symbol.attributes:
            return routine not in self.project.call_tree.with_role("driver") and symbol in self._passed
        return symbol.attributes.isdisjoint(("save", "target", "pointer", "undeclared"))

    def _take(self, statement: Statement) -> None:
        loop = statement.parent
        self.shapes.update({bound: shape for shape in _shapes_in(statement) for bound in shape})
        if not isinstance(loop, Loop) or loop.header is not statement:
            for access in self.project.effects(statement).accesses:
                assigned = isinstance(statement, Assignment) and access.invocation is None and access.designator
                if access.mode & Mode.WRITE and not assigned and access.dummy is None:
                    self._set_otherwise.add(access.variable.root)
        if isinstance(statement, Assignment):
            self._define(statement.target, statement.value)
        elif isinstance(loop, Loop) and loop.header is statement:
            for bound in loop.control[1:3]:
                self._define(loop.control[0], bound)
        for expression in self.expressions[statement]:
            for reference in expression.find(Reference):
                if not reference.is_name or statement.executable:
                    self._refer(reference)

    def _define(self, target: Expression, value: Expression) -> None:
        symbol = self.symbol(target)
        if symbol and is_integer(symbol):
            self.values[symbol].append(value)
            loop = value.statement.enclosing(Loop)
            if "+" in value.key and loop is not None and symbol in self.terms(value):
                self.counters.add(symbol)

    def _refer(self, reference: Reference) -> None:
        invocation = self.project.invocation(reference)
        if invocation is None:
            self.designators += filter(None, [self.project.resolve(reference)])
            return
        self.invocations.append(invocation)
        for target in invocation.targets:
            symbols, summary = self.project.scope(target.routine).symbols, self.project.summary(target.routine)
            written = {variable.root for variable, mode in summary.modes.items() if mode & Mode.WRITE}
            for name, actual in target.arguments.items():
                if is_integer(dummy := symbols[name]):
                    self.bindings.append(Binding(dummy, actual, dummy in written or "out" in dummy.intent))
                    self.bindings_of[actual].append(self.bindings[-1])
                    self._passed.add(dummy)


def home_of(symbol: Symbol) -> Routine | None:
    """The routine that declares a symbol, itself or in a BLOCK."""
    owner = symbol.owner
    return owner if isinstance(owner, Routine) else None if owner.is_unit else owner.enclosing(Routine)


def argument_of(call: Reference, position: int, keyword: str) -> Expression | None:
    """An argument of an intrinsic, however it is given."""
    for index, argument in enumerate(call.parts[-1].arguments or ()):
        if (argument.name == keyword) if isinstance(argument, Keyword) else (index == position):
            return plain(argument)
    return None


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

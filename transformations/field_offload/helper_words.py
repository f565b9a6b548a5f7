"""Restates the expressions of a helper routine in the words of the driver that calls it."""

from __future__ import annotations

from contextlib import suppress

from loki_offload.analysis import FUNCTIONS, Association, Mode, Project, Symbol, Target, constant_value
from loki_offload.fortran import (
    Assignment,
    Associate,
    Element,
    Expression,
    Keyword,
    Reference,
    Routine,
    Statement,
    builder,
)
from loki_offload.fortran.words import bracketed, names_in
from loki_offload.transformations.syntax import STATUS_TESTS
from loki_offload.transformations.variables import symbols_along


class NoCounterpart(Exception):
    """The driver has no words for an expression."""


class HelperWords:
    """Those for one routine on the way from a `call` in the driver. In `known`, an absent dummy has None."""

    def __init__(self, routine: Routine, call: Statement, project: Project) -> None:
        self.routine, self._call, self._project = routine, call, project
        self.known: dict[Symbol, str | None] = {}
        self._selectors: dict[Expression, str] = {}  # as they were where their ASSOCIATE starts

    def for_callee(self, target: Target) -> HelperWords:
        inner, symbols = (
            HelperWords(target.routine, self._call, self._project),
            self._project.scope(target.routine).symbols,
        )
        inner.known |= self.known if self.routine.holds(target.routine) else {}
        for name in (name for name in target.routine.dummies if not symbols[name].rank):
            actual = target.arguments.get(name)
            with suppress(NoCounterpart):
                inner.known[symbols[name]] = None if actual is None or self._is_absent(actual) else self.of(actual)
        return inner

    def learn(self, element: Element) -> bool:
        """Tells whether an element only gives a local scalar a value, which is known from now on."""
        if not isinstance(element, Assignment) or element.conditions != self.routine.conditions:
            return False
        symbol = self._project.lookup(element.target.key, element)
        if not isinstance(symbol, Symbol) or symbol.rank or symbol.is_saved or not symbol.is_local_to(self.routine):
            return False
        if {self._project.type(side).category for side in element.expressions} in ({"integer"}, {"logical"}):
            with suppress(NoCounterpart):
                self.known[symbol] = self.of(element.value)
                return True
        return False

    def associate(self, construct: Associate) -> None:
        for selector in construct.selectors.values():
            with suppress(NoCounterpart):
                self._selectors[selector] = bracketed(self.of(selector))

    def forget_changes(self, element: Element) -> None:
        for access in self._project.accesses(element):
            if access.mode & Mode.WRITE and not access.variable.root.is_derived:
                self.known.pop(access.variable.root, None)

    def of(self, expression: Expression) -> str:
        code, text, position = expression.statement.code, "", expression.begin
        if isinstance(expression, Reference):
            if expression.name == "present" and expression.operands and expression.statement is not self._call:
                return self._presence(expression.operands[0])
            text, position = self._first_name(expression), expression.parts[0].name_stop
        elif not expression.operands and not all(
            self._is_shared(name, expression) for name in names_in(expression.key)
        ):
            raise NoCounterpart  # the kind of a constant
        for operand in expression.operands:
            is_term = isinstance(operand, Reference) and not isinstance(expression, Reference | Keyword)
            text += code[position : operand.begin] + (bracketed(self.of(operand)) if is_term else self.of(operand))
            position = operand.stop
        return text + code[position : expression.stop]

    def _is_absent(self, actual: Expression) -> bool:
        symbol = self._project.lookup(actual.key, actual.statement)
        return isinstance(symbol, Symbol) and self.known.get(symbol, "") is None

    def _first_name(self, reference: Reference) -> str:
        meaning, call = self._project.lookup(reference.name, reference.statement), self._project.invocation(reference)
        if call and not call.intrinsic and call.name != "update_view":
            raise NoCounterpart
        if isinstance(meaning, Symbol) and (words := self.known.get(meaning)):
            return words
        if isinstance(meaning, Association) and meaning.selector in self._selectors:
            is_name = isinstance(meaning.selector, Reference) and meaning.selector.is_name  # which may have changed
            return self.of(meaning.selector) if is_name else self._selectors[meaning.selector]
        if self._is_shared(reference.name, reference):
            return reference.statement.code[reference.begin : reference.parts[0].name_stop]
        if isinstance(meaning, Symbol) and (value := constant_value(meaning)) is not None:
            return str(value)
        raise NoCounterpart

    def _is_shared(self, name: str, place: Expression) -> bool:
        """Whether a name means the same in the driver. One that nothing declares must be an intrinsic for that."""
        here, there = (self._project.lookup(name, statement) for statement in (place.statement, self._call))
        return place.statement is self._call or (here is there and (here is not None or name in FUNCTIONS))

    def _presence(self, dummy: Expression) -> str:
        symbol = self._project.lookup(dummy.key, dummy.statement)
        if not isinstance(symbol, Symbol) or symbol not in self.known:
            raise NoCounterpart
        words = self.known[symbol]
        if words is None:
            return ".false."
        root, *members = (part.partition("(")[0].strip().lower() for part in words.split("%"))
        given = self._project.lookup(root, self._call)
        last = symbols_along(given, members)[-1] if isinstance(given, Symbol) else None
        tests = [test for attribute, test in STATUS_TESTS.items() if last and attribute in last.attributes]
        if tests[1:]:
            raise NoCounterpart
        return builder.reference(tests[0], [words]) if tests and not words.endswith(")") else ".true."

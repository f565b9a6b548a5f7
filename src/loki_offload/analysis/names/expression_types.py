"""The type, kind and rank of an expression."""

from __future__ import annotations

from loki_offload.analysis.names import intrinsics
from loki_offload.analysis.names.designators import Designator, Step, resolve
from loki_offload.analysis.names.intrinsic_types import KIND_POSITIONS, function_result, operator_result
from loki_offload.analysis.names.scopes import Scopes
from loki_offload.analysis.names.symbols import Association, Symbol
from loki_offload.analysis.names.types import (
    DEFAULT,
    UNKNOWN,
    Kind,
    Type,
    declared_type,
    kind_named,
    literal_type,
    spelt_type,
    wider_kind,
)
from loki_offload.fortran.brackets import outside
from loki_offload.fortran.constructs import SelectType
from loki_offload.fortran.expressions import Constructor, Keyword, Literal, Operation, Parenthesised, Range, Reference
from loki_offload.fortran.nodes import Expression
from loki_offload.fortran.operations import Application, applications
from loki_offload.fortran.words import arguments_of


class ExpressionTypes:
    """Each expression is typed once. Which of the user's procedures it calls is left to `result_of`."""

    def __init__(self, scopes: Scopes) -> None:
        self._scopes = scopes
        self._types: dict[Expression, Type] = {}
        self._applications: dict[Operation, list[Application]] = {}

    def result_of(self, expression: Reference | Application) -> Type | None:
        """The type that a function or defined operator gives. None if it is an intrinsic one or a constructor."""
        raise NotImplementedError

    def of(self, expression: Expression) -> Type:
        if expression not in self._types:
            self._types[expression] = self._infer(expression)
        return self._types[expression]

    def applications(self, operation: Operation) -> list[Application]:
        """The same nodes each time, typed from the inside so that a long sum needs no deep recursion."""
        if operation not in self._applications:
            self._applications[operation] = applications(operation)
            for application in self._applications[operation]:
                self.of(application)
        return self._applications[operation]

    def _infer(self, expression: Expression) -> Type:
        if isinstance(expression, Reference):
            return self._reference(expression)
        if isinstance(expression, Application):
            operands = [self.of(operand) for operand in expression.operands]
            return self.result_of(expression) or operator_result(expression.operator, operands) or UNKNOWN
        if isinstance(expression, Operation):
            return self.of(self.applications(expression)[-1])
        if isinstance(expression, Keyword | Parenthesised):
            return self.of(expression.operands[0])
        if isinstance(expression, Literal):
            return literal_type(expression.key, self._scopes.around(expression.statement))
        return self._constructor(expression) if isinstance(expression, Constructor) else UNKNOWN

    def _constructor(self, expression: Constructor) -> Type:
        key, first = expression.key, expression.operands[0]
        if key.startswith(("[", "(/")):
            inside = key[1 if key[0] == "[" else 2 :]
            if (colons := outside(inside, "::")) >= 0:
                return self._named(inside[:colons], expression).with_rank(1)
            while isinstance(first, Constructor) and "=" in first.operands[-1].key:  # an implied DO
                first = first.operands[0]
            return self.of(first).with_rank(1)
        if not key.startswith("("):
            return self.of(first)  # a substring of a literal
        parts = [self.of(part) for part in expression.operands]
        if len(parts) != 2 or not all(part.category for part in parts):
            return UNKNOWN
        kinds = [part.kind for part in parts if part.category == "real"] or [DEFAULT]
        return Type("complex", wider_kind(kinds[0], kinds[-1]), 0)

    def _named(self, text: str, place: Expression) -> Type:
        scope = self._scopes.around(place.statement)
        definition = scope.derived_type(text)
        return Type("derived", None, 0, definition) if definition else spelt_type(text, scope)

    def _reference(self, reference: Reference) -> Type:
        meaning = self._scopes.lookup(reference.name, reference.statement)
        if isinstance(meaning, Association):
            if isinstance(meaning.construct, SelectType):
                return self._selected(reference, meaning)
            if reference.is_name:
                return self.of(meaning.selector)
        if designator := resolve(reference, self._scopes):
            return self._designator(designator)
        if isinstance(meaning, Association) or reference.parts[-1].arguments is None:
            return UNKNOWN
        if result := self.result_of(reference):
            return result
        if isinstance(meaning, Symbol) and meaning.name in meaning.scope.statement_functions:
            return declared_type(meaning)
        if definition := self._scopes.around(reference.statement).derived_type(reference.name):
            return Type("derived", None, 0, definition)
        return self._intrinsic(reference) if reference.name in intrinsics.FUNCTIONS else UNKNOWN

    def _selected(self, reference: Reference, association: Association) -> Type:
        """Within SELECT TYPE, the name has the type of its guard."""
        inner = (reference.statement, *reference.statement.ancestors())
        branch = next(element.branch for element in inner if element.parent is association.construct)
        guard = "".join(branch.header.mask.split()) if branch else ""
        named = arguments_of(guard, "typeis") or arguments_of(guard, "classis")
        if not named or not reference.is_name:
            return UNKNOWN
        found = self._named(named[0], reference)
        return Type(found.category, found.kind, self.of(association.selector).rank, found.definition, guard[0] == "c")

    def _designator(self, designator: Designator) -> Type:
        *_, holder, last = None, *designator.steps
        ranks = [self._rank(step) for step in designator.steps]
        found = declared_type(last.symbol) if last.symbol else UNKNOWN
        if holder and holder.symbol and (whole := declared_type(holder.symbol)).category == "complex":
            found, ranks[-1] = (Type("real", whole.kind), 0) if last.name in ("re", "im") else (UNKNOWN, None)
        elif designator.type and designator.type is not found.definition:
            found = Type("derived", None, None, designator.type)  # the parent component
        return found.with_rank(None if None in ranks or not designator.exact else sum(filter(None, ranks)))

    def _rank(self, step: Step) -> int | None:
        declared = declared_type(step.symbol).rank if step.symbol else None
        if step.subscripts is None or declared == 0:
            return declared
        ranks = [1 if isinstance(subscript, Range) else self.of(subscript).rank for subscript in step.subscripts]
        is_section = declared is not None or not any(ranks)  # and no substring
        return None if None in ranks or not is_section else sum(filter(None, ranks))

    def _intrinsic(self, call: Reference) -> Type:
        given: dict[int | str, Expression] = {
            argument.name if isinstance(argument, Keyword) else place: argument
            for place, argument in enumerate(call.parts[0].arguments or ())
        }
        kind = given.pop("kind", None) or given.pop(KIND_POSITIONS.get(call.name, -1), None)
        arguments = {key: self.of(argument) for key, argument in given.items()}
        return function_result(call.name, arguments, self._kind(kind) if kind else False)

    def _kind(self, argument: Expression) -> Kind:
        value = argument.value if isinstance(argument, Keyword) else argument
        if isinstance(value, Reference) and value.name == "kind" and len(value.operands) == 1:
            return self.of(value.operands[0]).kind
        return kind_named(value.key, self._scopes.around(value.statement))

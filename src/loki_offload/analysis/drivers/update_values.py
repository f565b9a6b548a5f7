"""The values of flags and subscripts in the body of UPDATE_VIEW, in terms that its caller can work out."""

from __future__ import annotations

import re

from loki_offload.analysis.dataflow.dominance import branches_around
from loki_offload.analysis.drivers.view_sources import Arguments, Need, Value
from loki_offload.analysis.effects.access import Mode
from loki_offload.analysis.names.constants import constant_value
from loki_offload.analysis.names.designators import Designator
from loki_offload.analysis.names.symbols import Symbol
from loki_offload.analysis.project import Project
from loki_offload.fortran.constructs import If, Loop, Select
from loki_offload.fortran.expressions import Reference
from loki_offload.fortran.nodes import Element, Expression, Statement
from loki_offload.fortran.statements import Assignment
from loki_offload.fortran.units import Module, Routine
from loki_offload.fortran.words import bracketed

_PRESENCE = re.compile(r"(\.not\.)?present\((\w+)\)")
_LONGEST = 400  # characters of a value
_FUNCTIONS = frozenset({"abs", "allocated", "associated", "int", "max", "min", "mod", "size"})

Test = tuple[Expression, bool]  # a condition, and the value that it has


class UpdateValues:
    """Statements must be given in order."""

    def __init__(self, routine: Routine, owner: str, arguments: Arguments, project: Project) -> None:
        self._routine, self._owner, self._arguments, self._project = routine, owner, arguments, project
        self._locals: dict[Symbol, Value | None] = {}
        self._passed: list[Test] = []  # the conditions of the RETURNs so far

    def tests_around(self, element: Element) -> list[Test] | None:
        """What holds where a statement runs. None if that cannot be said."""
        tests = list(self._passed)
        for branch in branches_around(element):
            construct = branch.construct
            if isinstance(construct, Select):
                return None
            for earlier in (
                construct.branches[: construct.branches.index(branch) + 1] if isinstance(construct, If) else ()
            ):
                if earlier.header.line.spliced:
                    return None
                tests += ((condition, earlier is branch) for condition in earlier.header.expressions)
        return [test for test in tests if self._settled(test) is not True]

    def is_dead(self, statement: Statement) -> bool:
        """Whether the arguments of this call rule it out."""
        return any(self._settled(test) is False for test in self.tests_around(statement) or ())

    def pass_return(self, jump: Statement) -> bool:
        """Tells whether it is understood: the only way to it is one IF."""
        tests = [test for test in self.tests_around(jump) or () if test not in self._passed]
        is_plain = len(tests) == 1 and not jump.enclosing(Loop) and jump.conditions == self._routine.conditions
        self._passed += [(condition, not holds) for condition, holds in tests if is_plain]
        return is_plain

    def assign(self, statement: Statement) -> None:
        """Follow what a statement does to local variables."""
        value = None
        if isinstance(statement, Assignment) and statement.target.is_name and not statement.enclosing(Loop):
            is_sure = self.tests_around(statement) == self.tests_around(self._routine.last)
            kinds = {self._project.type(side).category for side in statement.expressions}
            if is_sure and kinds in ({"integer"}, {"logical"}) and statement.conditions == self._routine.conditions:
                value = self.of(statement.value)
        for access in self._project.effects(statement).accesses:
            if access.mode & Mode.WRITE:
                self._locals[access.variable.root] = value

    def flag(self, test: Test) -> Value | None:
        value = self.of(test[0])
        return value if value is None or test[1] else Value(f".not. {bracketed(value.text)}", value.needs)

    def is_absent(self, expression: Expression) -> bool:
        return expression.key in self._arguments and self._arguments[expression.key] is None

    def of(self, expression: Expression) -> Value | None:
        if isinstance(expression, Reference):
            if (known := self._settled((expression, True))) is not None:
                return Value(".true." if known else ".false.")
            if designator := self._project.resolve(expression):
                return self._of_variable(designator)
            call = self._project.invocation(expression)
            if not (call and call.intrinsic and call.name in _FUNCTIONS):
                return None
        elif not expression.operands and "_" in expression.key:
            return Value(number) if (number := expression.key.partition("_")[0]).isdecimal() else None
        return self._with_operands(expression, expression.begin, "")

    def _with_operands(self, expression: Expression, position: int, text: str) -> Value | None:
        code, needs = expression.statement.code, list[Need]()
        for operand in expression.operands:
            if (value := self.of(operand)) is None:
                return None
            inner = bracketed(value.text) if isinstance(operand, Reference) else value.text
            text, position = text + code[position : operand.begin] + inner, operand.stop
            needs += value.needs
        text += code[position : expression.stop]
        return Value(text, tuple(needs)) if len(text) <= _LONGEST else None

    def _of_variable(self, designator: Designator) -> Value | None:
        root, reference, symbol = designator.root, designator.reference, designator.symbol
        if (constant := constant_value(root)) is not None:
            return Value(str(constant))
        if symbol is None or (symbol.rank and "pointer" in symbol.attributes) or reference.name != root.name:
            return None  # a view, or an ASSOCIATE name
        if not all(step.symbol and step.symbol.scope.exports(step.name) for step in designator.steps[1:]):
            return None
        if root.name == self._owner:
            start = Value("self$0", (designator.variable.members,))
        elif isinstance(root.owner, Module) and root.scope.exports(root.name):
            start = Value(f"{root.owner.name}${root.name}", (designator.variable,))
        else:
            known = self._locals.get(root, self._arguments.get(root.name)) if root.owner is self._routine else None
            return known if reference.is_name else None
        value = self._with_operands(reference, reference.parts[0].name_stop, start.text)
        return value and Value(value.text, start.needs + value.needs)

    def _settled(self, test: Test) -> bool | None:
        found = _PRESENCE.fullmatch(test[0].key)
        if found is None or found[2] not in self._arguments:
            return None
        return ((self._arguments[found[2]] is None) == bool(found[1])) == test[1]

"""The values of flags and subscripts in the body of UPDATE_VIEW, in terms that its caller can work out."""

from __future__ import annotations

import re
from typing import NamedTuple

from loki_offload.analysis.dataflow.dominance import branches_around
from loki_offload.analysis.drivers.choices import either_flag, either_integer, negated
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
_EXTENT = re.compile(r"(size|[lu]bound)\s*\(", re.I)  # a loop that goes by one is taken to reach all elements
_LONGEST = 1000  # characters of a value
_FUNCTIONS = frozenset({"abs", "allocated", "associated", "int", "max", "min", "mod", "size"})

Test = tuple[Expression, bool]  # a condition, and the value that it has


class _Local(NamedTuple):
    """The value that a local variable has where some tests hold."""

    value: Value
    tests: list[Test]


class UpdateValues:
    """Statements must be given in order."""

    def __init__(self, routine: Routine, owner: str, arguments: Arguments, project: Project) -> None:
        self._routine, self._owner, self._arguments, self._project = routine, owner, arguments, project
        self._locals: dict[Symbol, _Local | None] = {}
        self._conditions: dict[Expression, Value | None] = {}  # as they were when they were tested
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
        if statement.branch and statement.branch.header is statement and isinstance(statement.parent, If):
            self._conditions |= {condition: self.of(condition) for condition in statement.expressions}
        local = self._assigned(statement) if isinstance(statement, Assignment) else None
        for access in self._project.effects(statement).accesses:
            if access.mode & Mode.WRITE:
                self._locals[access.variable.root] = local

    def flag(self, test: Test) -> Value | None:
        value = self._conditions.get(test[0])
        return value if value is None or test[1] else Value(negated(value.text), value.needs)

    def in_loops(self, member: Designator) -> list[Value]:
        """The tests that the loops around a member come to the elements that a user of the group has picked."""
        tests, statement = [], member.reference.statement
        loops = {loop.variable: loop for loop in statement.ancestors() if isinstance(loop, Loop) and loop.control}
        for depth, step in enumerate(member.steps):
            whole = member.spelt(depth + 1, last_subscripts=False).lower().replace(" ", "")
            for place, subscript in enumerate(step.subscripts or ()):
                loop = loops.get(subscript.key)
                if loop is None or loop.step or not (step.symbol and step.symbol.is_derived):
                    continue
                if loop.lower.key != "1" or loop.upper.key != f"size({whole})":
                    picked, bounds = f"self${depth}${place}", map(self.of, (loop.lower, loop.upper))
                    lower, upper = (None if bound and _EXTENT.search(bound.text) else bound for bound in bounds)
                    tests += [Value(f"{lower.text} <= {picked}", lower.needs)] if lower else []
                    tests += [Value(f"{picked} <= {upper.text}", upper.needs)] if upper else []
        return tests

    def _assigned(self, statement: Assignment) -> _Local | None:
        target, tests = self._project.lookup(statement.target.key, statement), self.tests_around(statement)
        kinds = {self._project.type(side).category for side in statement.expressions}
        if not isinstance(target, Symbol) or tests is None or kinds not in ({"integer"}, {"logical"}):
            return None
        if statement.enclosing(Loop) or statement.conditions != self._routine.conditions:
            return None
        value, earlier = self.of(statement.value), self._locals.get(target)
        joined = value and earlier and self._joined(_Local(value, tests), earlier, kinds == {"logical"})
        return joined or (value and _Local(value, tests))

    def _joined(self, new: _Local, earlier: _Local, is_logical: bool) -> _Local | None:
        """The value for the outer tests, if the new one is under a further flag or in the other branch of one."""
        outer, further = earlier.tests, [test for test in new.tests if test not in earlier.tests]
        if len(further) == 1 and (opposite := (further[0][0], not further[0][1])) in outer:
            outer = [test for test in outer if test != opposite]
        flags = list(filter(None, map(self.flag, further)))
        if not further or len(flags) < len(further) or not set(outer) <= set(new.tests):
            return None
        both = " .and. ".join(bracketed(flag.text) for flag in flags)
        text = (either_flag if is_logical else either_integer)(both, new.value.text, earlier.value.text)
        needs = tuple(dict.fromkeys(need for value in (new.value, earlier.value, *flags) for need in value.needs))
        return _Local(Value(text, needs), outer) if text and len(text) <= _LONGEST else None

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
            return self._of_own(root, reference) if root.owner is self._routine and reference.is_name else None
        value = self._with_operands(reference, reference.parts[0].name_stop, start.text)
        return value and Value(value.text, start.needs + value.needs)

    def _of_own(self, variable: Symbol, reference: Reference) -> Value | None:
        if variable not in self._locals:
            return self._arguments.get(variable.name)
        local, tests = self._locals[variable], self.tests_around(reference.statement) or ()
        return local.value if local and set(local.tests) <= set(tests) else None

    def _settled(self, test: Test) -> bool | None:
        found = _PRESENCE.fullmatch(test[0].key)
        if found is None or found[2] not in self._arguments:
            return None
        return ((self._arguments[found[2]] is None) == bool(found[1])) == test[1]

"""Whether the host can work out the index of a block for any iteration, apart from the loop's other statements."""

from __future__ import annotations

import re
from collections.abc import Iterator

from loki_offload.analysis import FUNCTIONS, Mode, Symbol, Variable, constant_value
from loki_offload.fortran import (
    Assignment,
    Construct,
    Constructor,
    Expression,
    Forall,
    InputOutput,
    Loop,
    Operation,
    Reference,
    Statement,
)
from loki_offload.fortran.words import names_in
from loki_offload.transformations.field_api import existence_tests
from loki_offload.transformations.scaling.block_loop import BlockLoop

_CONCURRENT_INDEX = re.compile(r"(?:[(,]|::)\s*([\w$]+)\s*=(?![=>])")
_CHANGES = Mode.WRITE | Mode.REPOINT


class Indices:
    def __init__(self, loop: BlockLoop) -> None:
        self._loop, self._project = loop, loop.project

    def steps(self, index: Expression) -> list[Assignment] | None:
        """The loop's statements that an index needs, or None unless it varies and the host can work it out."""
        loop, project = self._loop.loop, self._project
        steps: list[Assignment] = []
        varies, pending = False, [index]
        while pending:
            for reference in pending.pop().find(Reference):
                designator, call = project.resolve(reference), project.invocation(reference)
                if (call and not call.intrinsic) or self.is_rebound(reference.name, reference):
                    return None
                if any(map(self._may_vary, self._hidden_in(reference.name, reference.statement))):
                    return None
                if reference.is_name and reference.name == loop.variable:
                    varies = True
                elif designator and (writes := self._writes(designator.variable)):
                    step = writes[0]
                    if len(writes) > 1 or not isinstance(step, Assignment) or not self._defines(step, reference):
                        return None
                    steps.append(step)
                    pending.append(step.value)
        return sorted(set(steps), key=lambda step: step.start) if varies else None

    def is_rebound(self, name: str, place: Expression) -> bool:
        """Whether a name means something else at a place in the loop than just before the loop."""
        statement, loop = place.statement, self._loop.loop
        here, there = (self._project.lookup(name, each) for each in (statement, loop.header))
        if getattr(here, "selector", here) is not getattr(there, "selector", there):
            return True
        lists = (each for whole in statement.expressions for each in whole.find(Constructor) if each.holds(place))
        if any((parts := InputOutput.implied_loop(each)) and parts[1][0].key == name for each in lists):
            return True
        return any(name in _concurrent_indices(outer) for outer in statement.ancestors() if loop.holds(outer))

    def may_fail(self, expression: Expression) -> bool:
        """Whether working it out could end the program in an iteration that the loop's own tests keep from that."""
        if self._loop.always_runs(expression.statement):
            return False
        header = self._loop.loop.control[1:]
        evaluated = {each.key for bound in header for each in bound.find(Reference)}
        for reference in (each for each in expression.find(Reference) if each.key not in evaluated):
            if (designator := self._project.resolve(reference)) and existence_tests(designator, len(designator.steps)):
                return True
        return not all(map(self._is_never_zero, _divisors(expression)))

    def _is_never_zero(self, value: Expression) -> bool:
        step, meaning = self._loop.loop.step, self._project.lookup(value.key, value.statement)
        if isinstance(meaning, Symbol) and constant_value(meaning):
            return True
        return bool(re.match(r"[1-9][\w.]*$", value.key)) or (step is not None and step.key == value.key)

    def _hidden_in(self, name: str, place: Statement) -> set[Symbol]:
        """The variables that a macro or statement function of that name reads."""
        macros = {macro.lower(): text for macro, text in self._project.scopes.macros(place).items()}
        names, found = [name], set()
        for current in names:
            meaning, inner = self._project.lookup(current, place), names_in(macros.get(current, ""))
            if isinstance(meaning, Symbol) and (function := meaning.scope.statement_functions.get(current)):
                inner |= names_in(function.value.key) - {dummy.key for dummy in function.target.operands}
            elif current != name and current not in FUNCTIONS and meaning is None:
                found.add(self._project.scopes.around(place).undeclared(current))
            elif current != name and isinstance(meaning, Symbol):
                found.add(meaning)
            names += sorted(inner.difference(names))
        return found

    def _may_vary(self, symbol: Symbol) -> bool:
        is_plain = not (symbol.rank or symbol.is_derived) or "parameter" in symbol.attributes
        return not is_plain or symbol.name == self._loop.loop.variable or bool(self._writes(symbol.variable))

    def _writes(self, variable: Variable) -> list[Statement]:
        changes = (each for each in self._loop.accesses if each.mode & _CHANGES and each.variable.overlaps(variable))
        return list(dict.fromkeys(each.statement for each in changes))

    def _defines(self, step: Assignment, use: Reference) -> bool:
        loop = self._loop
        if not (step.parent is loop.loop and step.conditions == loop.loop.conditions and step.target.is_name):
            return False
        # The loops that copy blocks set it too, so no iteration may see the value of the one before.
        earlier = (each for each in loop.accesses if each.statement.start < step.start)
        if any(each.variable.root.name == step.target.name for each in earlier):
            return False
        # They do so in every iteration, also in a last one that the loop skips.
        if not loop.always_runs(step) and loop.is_read_after(step.target):
            return False
        return self._project.rank(step.target) == 0 and loop.flow.dominates(step, use.statement)


def _concurrent_indices(construct: Construct) -> list[str]:
    is_concurrent = isinstance(construct, Loop) and not construct.control and "concurrent" in construct.header.mask
    return _CONCURRENT_INDEX.findall(construct.header.mask) if is_concurrent or isinstance(construct, Forall) else []


def _divisors(expression: Expression) -> Iterator[Expression]:
    for part in expression.find(Expression):
        if isinstance(part, Operation):
            yield from (each for sign, each in zip(part.operators, part.operands[1:], strict=False) if sign == "/")
        elif isinstance(part, Reference) and part.name in ("mod", "modulo"):
            yield from part.operands[1:]

"""The values of scalars, from the definitions that reach their uses."""

from __future__ import annotations

import re
from functools import cached_property
from typing import Self

from loki_offload.analysis.dataflow.atoms import unknown
from loki_offload.analysis.dataflow.counters import Counter, counters_of
from loki_offload.analysis.dataflow.definitions import ReachingDefinitions
from loki_offload.analysis.dataflow.mentions import Mentions
from loki_offload.analysis.dataflow.stretch import Stretch
from loki_offload.analysis.dataflow.variables import is_fixed, on_entry, type_keyword
from loki_offload.analysis.effects.access import Mode
from loki_offload.analysis.names.constants import constant_value
from loki_offload.analysis.names.symbols import Symbol, Variable
from loki_offload.fortran.constructs import Forall, Loop
from loki_offload.fortran.expressions import Literal, Reference
from loki_offload.fortran.nodes import Construct, Element, Expression, Statement
from loki_offload.fortran.statements import Assignment
from loki_offload.symbolic import formula, number
from loki_offload.symbolic.expr import Expr, single
from loki_offload.symbolic.reading import Reader

_LONGEST_CHAIN = 40  # of assignments that feed each other
_INCREMENT = re.compile(r"([\w%]+) *= *(\1 *\+ *1|1 *\+ *\1) *")


class Scalars(Reader):
    """What other expressions than scalar variables stand for is left to a subclass."""

    def __init__(self, mentions: Mentions, stretch: Stretch | None = None) -> None:
        self.mentions, self.project, self.stretch = mentions, mentions.project, stretch
        self._known: dict[tuple[Variable, Statement], Expr] = {}
        self._definitions: dict[Variable, ReachingDefinitions] = {}
        self._counters: dict[Construct, list[Counter]] = {}
        self._depth = 0

    @cached_property
    def in_routine(self) -> Self:
        return type(self)(self.mentions) if self.stretch else self

    @cached_property
    def increments(self) -> list[Assignment]:
        """The statements of the form `n = n + 1`."""
        statements = self.mentions.routine.statements
        return [place for place in statements if type(place) is Assignment and _INCREMENT.fullmatch(place.mask)]

    def of(self, expression: Expression) -> Expr:
        value = self.exact(expression)
        return unknown(f"{expression.begin}", expression.statement) if value is None else value

    def counters(self, loop: Construct) -> list[Counter]:
        if loop not in self._counters:
            self._counters[loop] = self._counted(loop)
        return self._counters[loop]

    def inside(self, element: Element) -> bool:
        return self.stretch is None or self.stretch.holds(element)

    def holds_throughout(self, value: Expr) -> bool:
        """Whether a value in terms of the routine's entry can stand here."""
        for atom in value.atoms():
            if atom.kind in ("unknown", "turn"):
                return False
            mode = Mode.REPOINT | Mode.REALLOCATE if atom.kind in ("lbound", "ubound") else Mode.WRITE
            changeable = self.stretch and atom.variable and not is_fixed(atom.variable)
            if changeable and atom.variable and self.mentions.changing(atom.variable, mode):
                return False
        return True

    def constant(self, expression: Expression) -> Expr | None:
        names = (self.project.lookup(each.name, each.statement) for each in expression.find(Reference))
        if expression.statement.line.spliced or any(
            isinstance(each, Symbol) and "parameter" not in each.attributes for each in names
        ):
            return None
        value = self.exact(expression)
        return value if value and not value.terms else None

    def at(self, variable: Variable, place: Statement) -> Expr:
        """The value of an integer or logical scalar just before a statement."""
        if (variable, place) not in self._known:
            if self._depth > _LONGEST_CHAIN:
                return unknown(str(variable), place)
            self._depth += 1
            try:
                self._known[variable, place] = self._reaching(variable, place)
            finally:
                self._depth -= 1
        return self._known[variable, place]

    def after(self, variable: Variable, construct: Construct) -> Expr:
        """The value that a construct which changes a scalar leaves in it."""
        return self._left_by(variable, construct)

    def _counted(self, loop: Construct) -> list[Counter]:
        return counters_of(loop, self.of)

    def _left_by(self, variable: Variable, element: Element) -> Expr:
        return unknown(_definition_name(variable, "after"), element)

    def _version(self, variable: Variable, place: Statement) -> Expr:
        """For a variable of any type, an unknown that two places share only if it has the same value at both."""
        if is_fixed(variable):
            return on_entry(variable)
        return (
            unknown(str(variable), place) if self._is_exposed(variable) else self._looking_back(variable, place, False)
        )

    def _is_exposed(self, variable: Variable) -> bool:
        """Whether it may change under another name."""
        has_aliases = not variable.members and not variable.root.attributes.isdisjoint(("pointer", "target"))
        return has_aliases or self.mentions.shares_storage(variable.root)

    def _reaching(self, variable: Variable, place: Statement) -> Expr:
        root = variable.root
        if "parameter" in root.attributes:
            if (value := constant_value(root)) is not None:
                return number(value)
            initial = [entity.initial for entity in root.entities if entity.initial]
            is_flag = len(initial) == 1 and not variable.members and type_keyword(root) == "logical"
            return (is_flag and self.constant(initial[0])) or on_entry(variable)
        if is_fixed(variable):
            return on_entry(variable)
        for loop in place.ancestors():
            named = isinstance(loop, Loop | Forall) and root.name in loop.header.mask
            if named and loop.header is not place and self.inside(loop):
                for counter in self.counters(loop):
                    if not variable.members and self.project.scopes.lookup_variable(counter.name, loop.header) is root:
                        return counter.value
        return (
            unknown(str(variable), place) if self._is_exposed(variable) else self._looking_back(variable, place, True)
        )

    def _looking_back(self, variable: Variable, place: Statement, evaluate: bool) -> Expr:
        if variable not in self._definitions:
            self._definitions[variable] = ReachingDefinitions(variable, self.mentions, self.stretch)
        kind, element = self._definitions[variable].at(place)
        name = _definition_name(variable, kind)
        if kind == "entry" and not variable.root.is_local_to(self.mentions.routine):
            return on_entry(variable)
        if kind == "stretch":
            return self._before_stretch(variable, element.first) if evaluate else on_entry(variable)
        if kind == "turn" and isinstance(element, Construct):
            return (evaluate and self._stepped(variable, element)) or unknown(name, (element.body or [place])[0])
        if evaluate and kind == "after":
            return self._assigned(variable, element, place) or self._left_by(variable, element)
        return unknown(name, element)

    def _before_stretch(self, variable: Variable, opening: Statement) -> Expr:
        value = self.in_routine.at(variable, opening)
        readable = not any(atom.operands for atom in value.atoms())
        return value if readable and self.holds_throughout(value) else on_entry(variable)

    def _assigned(self, variable: Variable, element: Element, use: Statement) -> Expr | None:
        if not isinstance(element, Assignment) or element.line.spliced or element.line.openmp_only:
            return None
        if element.conditions != use.conditions[: len(element.conditions)] or element in self.mentions.hidden_jumps:
            return None
        target = self.project.resolve(element.target)
        return self.exact(element.value) if target and target.variable == variable else None

    def _stepped(self, variable: Variable, loop: Construct) -> Expr | None:
        """The value, as a turn starts, of a scalar that each turn adds a constant to."""
        changes = [each for each in self.mentions.changing(variable) if loop.holds(each)]
        counters = self.counters(loop)
        jumps = any(loop.holds(each) for each in (*self.mentions.jumps, *self.mentions.hidden_jumps))
        if jumps or len(changes) != 1 or len(counters) != 1 or not counters[0].ordered or counters[0].stride:
            return None
        (change,) = changes
        if change.parent is not loop or change.conditions != loop.conditions or change.line.openmp_only:
            return None
        if not isinstance(change, Assignment) or change.target.key != str(variable):
            return None
        if any(reference.key != change.target.key for reference in change.value.find(Reference)):
            return None
        if not all(literal.key.isdecimal() for literal in change.value.find(Literal)):
            return None
        if (step := (formula(change.value.code) - formula(change.target.code)).value) is None:
            return None
        return self.at(variable, loop.header) + (single(counters[0].turn) - counters[0].first) * step


def _definition_name(variable: Variable, kind: str) -> str:
    return f"{variable} {variable.root.owner.start} {kind}"

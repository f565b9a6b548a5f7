"""Looks back from the use of a scalar for the assignment that reaches it."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from loki_offload.analysis.dataflow.atoms import unknown
from loki_offload.analysis.dataflow.mentions import holding
from loki_offload.analysis.dataflow.variables import is_fixed, on_entry, type_keyword
from loki_offload.analysis.names.constants import constant_value
from loki_offload.analysis.names.symbols import Variable
from loki_offload.fortran.constructs import Forall, Loop
from loki_offload.fortran.nodes import Construct, Element, Statement
from loki_offload.fortran.statements import Assignment
from loki_offload.fortran.units import Routine
from loki_offload.symbolic import number
from loki_offload.symbolic.expr import Expr, single

if TYPE_CHECKING:
    from loki_offload.analysis.dataflow.values import Values

_LONGEST_CHAIN = 40  # of assignments that feed each other


class Scalars:
    def __init__(self, values: Values) -> None:
        self._values, self._mentions, self._stretch = values, values.mentions, values.stretch
        self._known: dict[tuple[Variable, Statement], Expr] = {}
        self._changing: dict[Variable, set[Element]] = {}
        self._depth = 0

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

    def version(self, variable: Variable, place: Statement) -> Expr:
        """For a variable of any type, an unknown that two places share only if it has the same value at both."""
        if is_fixed(variable):
            return on_entry(variable)
        return (
            unknown(str(variable), place) if self._is_exposed(variable) else self._looking_back(variable, place, False)
        )

    def _is_exposed(self, variable: Variable) -> bool:
        """Whether it may change under another name."""
        has_aliases = not variable.members and not variable.root.attributes.isdisjoint(("pointer", "target"))
        return has_aliases or self._mentions.shares_storage(variable.root)

    def _reaching(self, variable: Variable, place: Statement) -> Expr:
        root = variable.root
        if "parameter" in root.attributes:
            if (value := constant_value(root)) is not None:
                return number(value)
            initial = [entity.initial for entity in root.entities if entity.initial]
            is_flag = len(initial) == 1 and not variable.members and type_keyword(root) == "logical"
            return (is_flag and self._values.constant(initial[0])) or on_entry(variable)
        if is_fixed(variable):
            return on_entry(variable)
        for loop in place.ancestors():
            named = isinstance(loop, Loop | Forall) and root.name in loop.header.mask
            if named and loop.header is not place and self._values.inside(loop):
                for counter in self._values.counters(loop):
                    if not variable.members and self._values.project.lookup(counter.name, loop.header) is root:
                        return counter.value
        return (
            unknown(str(variable), place) if self._is_exposed(variable) else self._looking_back(variable, place, True)
        )

    def _looking_back(self, variable: Variable, place: Statement, evaluate: bool) -> Expr:
        if variable not in self._changing:
            self._changing[variable] = holding([*self._mentions.changing(variable), *self._mentions.hidden_jumps])
        changing, name = self._changing[variable], f"{variable} {variable.root.owner.start}"
        element: Element = place
        while (changing or self._stretch) and element.branch and not isinstance(element, Routine):
            construct, siblings = element.branch.construct, element.branch.body
            position = siblings.index(element) + 1 if element is not element.branch.header else 0
            for earlier in reversed(siblings[:position]):
                if earlier in changing and earlier is not element:
                    return (evaluate and self._assigned(variable, earlier, place)) or unknown(f"{name} after", earlier)
                if earlier.first.label in self._mentions.labels and self._mentions.routine in changing:
                    return unknown(f"{name} at", earlier)
                if self._stretch and earlier is self._stretch.body[0]:
                    return self._before_stretch(variable, earlier.first) if evaluate else on_entry(variable)
            repeats = isinstance(construct, Loop | Forall) and element is not construct.header
            if repeats and construct in changing:
                return (evaluate and self._stepped(variable, construct)) or unknown(f"{name} before", siblings[0])
            if any(branch.header in changing and branch.header is not place for branch in construct.branches):
                return unknown(f"{name} in", element)
            element = construct
        routine = self._mentions.routine
        return unknown(name, routine) if variable.root.is_local_to(routine) else on_entry(variable)

    def _before_stretch(self, variable: Variable, opening: Statement) -> Expr:
        value = self._values.in_routine.at(variable, opening)
        readable = not any(atom.operands for atom in value.atoms())
        return value if readable and self._values.holds_throughout(value) else on_entry(variable)

    def _assigned(self, variable: Variable, element: Element, use: Statement) -> Expr | None:
        if not isinstance(element, Assignment) or element.line.spliced or element.line.openmp_only:
            return None
        if element.conditions != use.conditions[: len(element.conditions)] or element in self._mentions.hidden_jumps:
            return None
        target = self._values.project.resolve(element.target)
        return self._values.exact(element.value) if target and target.variable == variable else None

    def _stepped(self, variable: Variable, loop: Construct) -> Expr | None:
        """The value, as a turn starts, of a scalar that each turn adds a constant to."""
        changes = [each for each in self._mentions.changing(variable) if loop.holds(each)]
        counters = self._values.counters(loop)
        jumps = any(loop.holds(each) for each in (*self._mentions.jumps, *self._mentions.hidden_jumps))
        if jumps or len(changes) != 1 or len(counters) != 1 or not counters[0].ordered:
            return None
        (change,) = changes
        step = re.fullmatch(
            rf"{re.escape(str(variable))}={re.escape(str(variable))}([+-]\d+)", change.mask.replace(" ", "")
        )
        if not step or change.parent is not loop or change.conditions != loop.conditions or change.line.openmp_only:
            return None
        return self.at(variable, loop.header) + (single(counters[0].turn) - counters[0].first) * int(step.group(1))

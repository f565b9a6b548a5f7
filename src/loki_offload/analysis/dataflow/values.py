"""The values of integer and logical expressions, in terms of what holds on entry to a routine or stretch."""

from __future__ import annotations

import re
from functools import cached_property, reduce
from typing import NamedTuple

from loki_offload.analysis.dataflow.counters import Counter, counters_of
from loki_offload.analysis.dataflow.mentions import Mentions
from loki_offload.analysis.dataflow.scalars import Scalars
from loki_offload.analysis.dataflow.stretch import Stretch
from loki_offload.analysis.dataflow.variables import is_fixed, symbol_of, type_keyword, unknown
from loki_offload.analysis.effects.access import Mode
from loki_offload.analysis.names.designators import Designator
from loki_offload.analysis.names.symbols import Association, Symbol, Variable
from loki_offload.analysis.overwrites.polynomials import (
    Kind,
    Poly,
    TooComplex,
    applied,
    number,
    of_variable,
    own_bound,
)
from loki_offload.fortran.expressions import Keyword, Literal, Operation, Parenthesised, Range, Reference
from loki_offload.fortran.nodes import Construct, Element, Expression, Statement

_INTEGER = re.compile(r"(\d+)(?:_\w+)?")
_LOGICAL = re.compile(r"\.(true|false)\.(?:_\w+)?")
_FUNCTIONS: dict[str, Kind] = {"min": "min", "max": "max", "mod": "mod", "min0": "min", "max0": "max"}


class Bounds(NamedTuple):
    lower: Poly
    upper: Poly | None  # None for an assumed size


class Values:
    """Works on demand, so only the scalars in question are followed."""

    def __init__(self, mentions: Mentions, stretch: Stretch | None = None, own: Variable | None = None) -> None:
        """`own` is the array that a proof is about."""
        self._own = own
        self._bounds: dict[Variable, list[Bounds] | None] = {}
        self._counters: dict[Construct, list[Counter]] = {}
        self.mentions, self.project, self.stretch = mentions, mentions.project, stretch
        self.at = Scalars(self).at

    def of(self, expression: Expression) -> Poly:
        value = self.exact(expression)
        return unknown(f"{expression.begin}", expression.statement) if value is None else value

    def exact(self, expression: Expression) -> Poly | None:
        """The value of a scalar expression made of integers alone, or of a logical constant or variable."""
        if isinstance(expression, Literal):
            if digits := _INTEGER.fullmatch(expression.key):
                return number(int(digits.group(1)))
            truth = _LOGICAL.fullmatch(expression.key)
            return number(int(truth.group(1) == "true")) if truth else None
        if isinstance(expression, Parenthesised):
            return self.exact(expression.operands[0])
        if isinstance(expression, Operation):
            return self._operation(expression)
        if not isinstance(expression, Reference) or self._is_macro(expression):
            return None
        if designator := self.project.resolve(expression):
            return self._scalar(designator, expression.statement)
        meaning = self.project.lookup(expression.name, expression.statement)
        if isinstance(meaning, Association):
            return self.exact(meaning.selector) if expression.is_name else None
        call = self.project.invocation(expression)
        return self._function(call.name, call.arguments) if call and call.intrinsic and not meaning else None

    def bounds(self, variable: Variable) -> list[Bounds] | None:
        """The bounds of an array, or None if they are not the same throughout."""
        if variable not in self._bounds:
            self._bounds[variable] = self._declared_bounds(variable)
        return self._bounds[variable]

    def _declared_bounds(self, variable: Variable) -> list[Bounds] | None:
        symbol = self.symbol(variable)
        if symbol is None or symbol.varies or any(bound.key == ".." for bound in symbol.shape):
            return None
        if symbol.is_indirect and any(map(self.inside, self.mentions.changing(variable, Mode.REPOINT))):
            return None
        found = []
        for dimension, extent in enumerate(symbol.shape):
            low, high = (extent.lower, extent.upper) if isinstance(extent, Range) else (None, extent)
            lower = self._declared(low, symbol) if low else None if symbol.is_indirect else number(1)
            upper = self._declared(high, symbol) if high else None
            # Old code declares `a(1)` where it means `a(*)`.
            open_ended = ("*", "1") if "dummy" in symbol.attributes and extent is symbol.shape[-1] else ("*",)
            upper = None if high and high.key in open_ended else upper or self._bound("ubound", variable, dimension)
            found.append(Bounds(lower or self._bound("lbound", variable, dimension), upper))
        return found

    def symbol(self, variable: Variable) -> Symbol | None:
        """The caller picks one group out of an array of them, by the references that it lists for a view."""
        return symbol_of(variable, bool(self.stretch and self.stretch.blocks and variable == self._own))

    def counters(self, loop: Construct) -> list[Counter]:
        if loop not in self._counters:
            self._counters[loop] = counters_of(loop, self.of)
        return self._counters[loop]

    def _bound(self, kind: Kind, variable: Variable, dimension: int) -> Poly:
        return own_bound(kind, dimension) if variable == self._own else of_variable(kind, variable, dimension)

    @cached_property
    def in_routine(self) -> Values:
        return Values(self.mentions) if self.stretch else self

    def inside(self, element: Element) -> bool:
        return self.stretch is None or self.stretch.holds(element)

    def _is_macro(self, reference: Reference) -> bool:
        return reference.name in self._macro_names

    @cached_property
    def _macro_names(self) -> set[str]:
        return {name.lower() for name in self.project.scopes.macros(self.mentions.routine.header)}

    def _declared(self, bound: Expression, symbol: Symbol) -> Poly | None:
        if symbol.owner is not self.mentions.routine:
            return self.constant(bound)
        value = None if bound.statement.line.spliced else self.in_routine.exact(bound)
        return value if value and self.holds_throughout(value) else None

    def holds_throughout(self, value: Poly) -> bool:
        """Whether a value in terms of the routine's entry can stand here."""
        for atom in value.atoms():
            if atom.kind in ("unknown", "turn"):
                return False
            mode = Mode.REPOINT if atom.kind in ("lbound", "ubound") else Mode.WRITE
            changeable = self.stretch and atom.variable and not is_fixed(atom.variable)
            if changeable and atom.variable and self.mentions.changing(atom.variable, mode):
                return False
        return True

    def constant(self, expression: Expression) -> Poly | None:
        names = (self.project.lookup(each.name, each.statement) for each in expression.find(Reference))
        if expression.statement.line.spliced or any(
            isinstance(each, Symbol) and "parameter" not in each.attributes for each in names
        ):
            return None
        value = self.exact(expression)
        return value if value and not value.terms else None

    def _operation(self, operation: Operation) -> Poly | None:
        if not set(operation.operators) <= {"+", "-", "*", "/"}:
            return None
        operands = [value for value in map(self.exact, operation.operands) if value is not None]
        if len(operands) < len(operation.operands):
            return None
        total = operands.pop(0) if len(operands) > len(operation.operators) else number(0)
        try:
            for sign, operand in zip(operation.operators, operands, strict=True):
                if sign in "+-":
                    total += operand if sign == "+" else -operand
                else:
                    total = total * operand if sign == "*" else applied("div", total, operand)
        except TooComplex:
            return None
        return total

    def _function(self, name: str, arguments: tuple[Expression, ...]) -> Poly | None:
        if name in ("size", "lbound", "ubound") and len(arguments) == 2:
            return self._inquiry(name, *arguments)
        if name not in _FUNCTIONS:
            return None
        operands = [value for value in map(self.exact, arguments) if value is not None]
        complete = len(operands) == len(arguments) > 1
        return reduce(lambda left, right: applied(_FUNCTIONS[name], left, right), operands) if complete else None

    def _inquiry(self, name: str, array: Expression, option: Expression) -> Poly | None:
        designator = self.project.resolve(array)
        dimension = self.exact(option.value if isinstance(option, Keyword) and option.name == "dim" else option)
        if not designator or not _is_plain(designator) or not dimension or dimension.terms:
            return None
        bounds = self.bounds(designator.variable) or []
        if not 0 < dimension.constant <= len(bounds):
            return None
        lower, upper = bounds[dimension.constant - 1]
        if name == "size" or (name == "ubound" and lower == number(1)):
            return upper and extent_of(lower, upper)
        # An empty dimension reports 1:0, whatever its declaration says.
        if lower == number(1) or any(atom.kind == "lbound" for atom in lower.atoms()):
            return lower if name == "lbound" else upper
        return None

    def _scalar(self, designator: Designator, place: Statement) -> Poly | None:
        symbol = symbol_of(designator.variable)
        if not symbol or symbol.rank or not _is_plain(designator) or type_keyword(symbol) not in ("integer", "logical"):
            return None
        return self.at(designator.variable, place)


def extent_of(lower: Poly, upper: Poly) -> Poly:
    extent = upper - lower + 1
    asked = {atom.kind for atom in upper.atoms()} == {"ubound"} and upper.constant == 0 and len(upper.terms) == 1
    reported = asked and (lower == number(1) or [atom.kind for atom in lower.atoms()] == ["lbound"])
    return extent if reported and not (lower.terms and lower.constant) else applied("max", extent, number(0))


def _is_plain(designator: Designator) -> bool:
    return designator.exact and not any(step.subscripts is not None for step in designator.steps)

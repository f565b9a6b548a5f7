"""The values of integer and logical expressions, in terms of what holds on entry to a routine or stretch."""

from __future__ import annotations

import re
from functools import cached_property, reduce
from typing import NamedTuple

from loki_offload.analysis.access import Mode
from loki_offload.analysis.derived_types import component, type_of
from loki_offload.analysis.designators import Designator
from loki_offload.analysis.overwrites.counters import Counter, counters_of
from loki_offload.analysis.overwrites.mentions import Mentions, holding
from loki_offload.analysis.overwrites.polynomials import (
    Kind,
    Poly,
    TooComplex,
    applied,
    make_atom,
    number,
    of_variable,
    own_bound,
    single,
)
from loki_offload.analysis.overwrites.stretch import Stretch
from loki_offload.analysis.symbols import Association, Symbol, Variable
from loki_offload.fortran.constructs import Forall, Loop
from loki_offload.fortran.expressions import Keyword, Literal, Operation, Parenthesised, Range, Reference
from loki_offload.fortran.nodes import Construct, Element, Expression, Statement
from loki_offload.fortran.statements import Assignment
from loki_offload.fortran.units import Routine

_INTEGER = re.compile(r"(\d+)(?:_\w+)?")
_LOGICAL = re.compile(r"\.(true|false)\.(?:_\w+)?")
_FUNCTIONS: dict[str, Kind] = {"min": "min", "max": "max", "mod": "mod", "min0": "min", "max0": "max"}
_LONGEST_CHAIN = 40  # of assignments that feed each other


class Bounds(NamedTuple):
    lower: Poly
    upper: Poly | None  # None for an assumed size


def unknown(name: str, home: Element) -> Poly:
    return single(make_atom("unknown", f"{name} {home.start} {home.end}", home=home))


def symbol_of(variable: Variable, through_arrays: bool = False) -> Symbol | None:
    """The last component of a variable, unless an array comes before it or a type is not available."""
    symbol: Symbol | None = variable.root
    for name in variable.members:
        definition = type_of(symbol) if symbol and (through_arrays or not symbol.rank) else None
        symbol = component(definition, name, variable.root.scope.scopes) if definition else None
    return symbol


def type_keyword(symbol: Symbol | None) -> str:
    """The type, if every preprocessor branch declares the same."""
    types = (entity.declaration.type for entity in symbol.entities) if symbol else ()
    keywords = {each.keyword.replace("doubleprecision", "real") for each in types if each}
    return keywords.pop() if len(keywords) == 1 else ""


class Values:
    """Looks back from a use for the assignment that reaches it, so only the scalars in question are followed."""

    def __init__(self, mentions: Mentions, stretch: Stretch | None = None, own: Variable | None = None) -> None:
        """`own` is the array that a proof is about."""
        self._own = own
        self._bounds: dict[Variable, list[Bounds] | None] = {}
        self._counters: dict[Construct, list[Counter]] = {}
        self.mentions, self.project, self.stretch = mentions, mentions.project, stretch
        self._known: dict[tuple[Variable, Statement], Poly] = {}
        self._changing: dict[Variable, set[Element]] = {}
        self._depth = 0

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

    def at(self, variable: Variable, place: Statement) -> Poly:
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

    def bounds(self, variable: Variable) -> list[Bounds] | None:
        """The bounds of an array, or None if they are not the same throughout."""
        if variable not in self._bounds:
            self._bounds[variable] = self._declared_bounds(variable)
        return self._bounds[variable]

    def _declared_bounds(self, variable: Variable) -> list[Bounds] | None:
        symbol = self.symbol(variable)
        if symbol is None or symbol.varies or any(bound.key == ".." for bound in symbol.shape):
            return None
        if symbol.is_indirect and any(map(self._inside, self.mentions.changing(variable, Mode.REPOINT))):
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
    def _in_routine(self) -> Values:
        return Values(self.mentions) if self.stretch else self

    def _inside(self, element: Element) -> bool:
        return self.stretch is None or self.stretch.holds(element)

    def _is_macro(self, reference: Reference) -> bool:
        return reference.name in self._macro_names

    @cached_property
    def _macro_names(self) -> set[str]:
        return {name.lower() for name in self.project.scopes.macros(self.mentions.routine.header)}

    def _declared(self, bound: Expression, symbol: Symbol) -> Poly | None:
        if symbol.owner is not self.mentions.routine:
            return self._constant(bound)
        value = None if bound.statement.line.spliced else self._in_routine.exact(bound)
        return value if value and self._holds_throughout(value) else None

    def _holds_throughout(self, value: Poly) -> bool:
        """Whether a value in terms of the routine's entry can stand here."""
        for atom in value.atoms():
            if atom.kind in ("unknown", "turn"):
                return False
            mode = Mode.REPOINT if atom.kind in ("lbound", "ubound") else Mode.WRITE
            changeable = self.stretch and atom.variable and not _is_fixed(atom.variable)
            if changeable and atom.variable and self.mentions.changing(atom.variable, mode):
                return False
        return True

    def _constant(self, expression: Expression) -> Poly | None:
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

    def _reaching(self, variable: Variable, place: Statement) -> Poly:
        root = variable.root
        if "parameter" in root.attributes:
            initial = [entity.initial for entity in root.entities if entity.initial]
            constant = self._constant(initial[0]) if len(initial) == 1 and not variable.members else None
            return constant or _on_entry(variable)
        if _is_fixed(variable):
            return _on_entry(variable)
        for loop in place.ancestors():
            named = isinstance(loop, Loop | Forall) and root.name in loop.header.mask
            if named and loop.header is not place and self._inside(loop):
                for counter in self.counters(loop):
                    if not variable.members and self.project.lookup(counter.name, loop.header) is root:
                        return counter.value
        exposed = not variable.members and not root.attributes.isdisjoint(("pointer", "target"))
        if exposed or self.mentions.shares_storage(root):
            return unknown(str(variable), place)
        return self._looking_back(variable, place)

    def _looking_back(self, variable: Variable, place: Statement) -> Poly:
        if variable not in self._changing:
            self._changing[variable] = holding([*self.mentions.changing(variable), *self.mentions.hidden_jumps])
        changing, name = self._changing[variable], str(variable)
        element: Element = place
        while element.branch and not isinstance(element, Routine):
            construct, siblings = element.branch.construct, element.branch.body
            position = siblings.index(element) + 1 if element is not element.branch.header else 0
            for earlier in reversed(siblings[:position]):
                if earlier in changing and earlier is not element:
                    return self._assigned(variable, earlier, place) or unknown(f"{name} after", earlier)
                if earlier.first.label in self.mentions.labels and self.mentions.routine in changing:
                    return unknown(f"{name} at", earlier)
                if self.stretch and earlier is self.stretch.body[0]:
                    return self._before_stretch(variable, earlier.first)
            repeats = isinstance(construct, Loop | Forall) and element is not construct.header
            if repeats and construct in changing:
                return self._stepped(variable, construct) or unknown(f"{name} before", siblings[0])
            if any(branch.header in changing and branch.header is not place for branch in construct.branches):
                return unknown(f"{name} in", element)
            element = construct
        return unknown(name, place) if variable.root.is_local_to(self.mentions.routine) else _on_entry(variable)

    def _before_stretch(self, variable: Variable, opening: Statement) -> Poly:
        value = self._in_routine.at(variable, opening)
        readable = not any(atom.operands for atom in value.atoms())
        return value if readable and self._holds_throughout(value) else _on_entry(variable)

    def _assigned(self, variable: Variable, element: Element, use: Statement) -> Poly | None:
        if not isinstance(element, Assignment) or element.line.spliced or element.line.openmp_only:
            return None
        if element.conditions != use.conditions[: len(element.conditions)] or element in self.mentions.hidden_jumps:
            return None
        target = self.project.resolve(element.target)
        return self.exact(element.value) if target and target.variable == variable else None

    def _stepped(self, variable: Variable, loop: Construct) -> Poly | None:
        """The value, as a turn starts, of a scalar that each turn adds a constant to."""
        changes = [each for each in self.mentions.changing(variable) if loop.holds(each)]
        counters = self.counters(loop)
        jumps = any(loop.holds(each) for each in (*self.mentions.jumps, *self.mentions.hidden_jumps))
        if jumps or len(changes) != 1 or len(counters) != 1 or not counters[0].ordered:
            return None
        (change,) = changes
        step = re.fullmatch(
            rf"{re.escape(str(variable))}={re.escape(str(variable))}([+-]\d+)", change.mask.replace(" ", "")
        )
        if not step or change.parent is not loop or change.conditions != loop.conditions or change.line.openmp_only:
            return None
        return self.at(variable, loop.header) + (single(counters[0].turn) - counters[0].first) * int(step.group(1))


def extent_of(lower: Poly, upper: Poly) -> Poly:
    extent = upper - lower + 1
    asked = {atom.kind for atom in upper.atoms()} == {"ubound"} and upper.constant == 0 and len(upper.terms) == 1
    reported = asked and (lower == number(1) or [atom.kind for atom in lower.atoms()] == ["lbound"])
    return extent if reported and not (lower.terms and lower.constant) else applied("max", extent, number(0))


def _on_entry(variable: Variable) -> Poly:
    return of_variable("flag" if type_keyword(symbol_of(variable)) == "logical" else "value", variable)


def _is_plain(designator: Designator) -> bool:
    return designator.exact and not any(step.subscripts is not None for step in designator.steps)


def _is_fixed(variable: Variable) -> bool:
    path = (
        symbol_of(Variable(variable.root, variable.members[:length])) for length in range(len(variable.members) + 1)
    )
    constant = variable.root.intent == "in" or "parameter" in variable.root.attributes
    return constant and all(symbol and "pointer" not in symbol.attributes for symbol in path)

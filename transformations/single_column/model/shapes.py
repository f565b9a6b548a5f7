"""The dimensions of arrays and of references to them."""

from __future__ import annotations

from typing import NamedTuple

from loki_offload.analysis import INQUIRIES, Designator, Project, Symbol
from loki_offload.fortran import Element, Expression, Literal, Range, Reference, Routine

from .formulas import Linear, linear, names_in, substituted

_GIVE_INTEGERS = INQUIRIES | {"int", "nint", "floor", "ceiling", "count", "maxloc", "minloc", "findloc", "ichar"}


class Bounds(NamedTuple):
    lower: str
    upper: str

    @property
    def extent(self) -> Linear:
        return linear(self.upper).minus(linear(self.lower)).plus(1)

    @property
    def key(self) -> tuple[Linear, Linear]:
        return linear(self.lower.lower()), linear(self.upper.lower())


class Axis(NamedTuple):
    """One dimension of a reference. Those of all its parts are counted in one row, so `st(i)%t(:,k)` has three."""

    designator: Designator
    step: int
    number: int
    subscript: Expression | None

    @property
    def symbol(self) -> Symbol | None:
        return self.designator.steps[self.step].symbol

    @property
    def is_range(self) -> bool:
        return self.subscript is None or isinstance(self.subscript, Range)

    @property
    def declared(self) -> Bounds:
        """The bounds of the array, in words that hold where the reference stands."""
        symbol, here = self.symbol, self.designator.reference.statement.enclosing(Routine)
        array = self.designator.spelt(self.step + 1, last_subscripts=False)
        if symbol and symbol.rank and not symbol.varies:
            bounds = declared_bounds(symbol, self.number, array)
            if symbol.owner is here or not names_in(symbol.shape[self.number].code):
                return bounds
            if not isinstance(symbol.shape[self.number], Range):
                return _inquired(array, self.number, "1")
        return _inquired(array, self.number, "")

    @property
    def bounds(self) -> Bounds:
        """The first and last subscript that the reference takes."""
        given = self.subscript
        if given is None:
            return self.declared
        if not isinstance(given, Range):
            return Bounds(given.code, given.code)
        return Bounds(
            given.lower.code if given.lower else self.declared.lower,
            given.upper.code if given.upper else self.declared.upper,
        )

    @property
    def stride(self) -> str:
        return self.subscript.step.code if isinstance(self.subscript, Range) and self.subscript.step else "1"

    @property
    def extent(self) -> Linear:
        if self.stride == "1":
            return self.bounds.extent
        return linear(f"({self.bounds.extent.minus(1).plus(linear(self.stride))})/({self.stride})")

    def element(self, offset: Linear) -> Linear:
        """The subscript of the element that lies some places after the first."""
        stride = linear(self.stride)
        moved = linear(f"({offset})*({stride})") if stride.terms else Linear().plus(offset, stride.constant)
        return linear(self.bounds.lower).plus(moved)


def axes(designator: Designator) -> list[Axis]:
    found = []
    for position, step in enumerate(designator.steps):
        rank = step.symbol.rank if step.symbol else 0
        is_substring = not rank and step.symbol and step.symbol.type
        subscripts = () if is_substring else step.subscripts or (None,) * rank
        found += [Axis(designator, position, number, each) for number, each in enumerate(subscripts)]
    return found


def ranges(designator: Designator) -> list[Axis]:
    return [axis for axis in axes(designator) if axis.is_range]


def declared_bounds(symbol: Symbol, number: int, array: str = "") -> Bounds:
    """The bounds of a dimension in the words of its declaration, or as inquiries where that has none."""
    array, given = array or symbol.spelling, symbol.shape[number]
    lower, upper = (given.lower, given.upper) if isinstance(given, Range) else (None, given)
    if symbol.is_indirect:
        return _inquired(array, number, "")
    if upper is None:
        return _inquired(array, number, lower.code if lower else "1")
    return Bounds(lower.code if lower else "1", upper.code)


def is_assumed_shape(symbol: Symbol) -> bool:
    first = symbol.shape[0] if symbol.rank else None
    return isinstance(first, Range) and first.upper is None and not symbol.is_indirect


def evaluated(text: str, place: Element, project: Project) -> Linear:
    """The linear form of a formula in lower case, with the values of named constants put in."""

    def value_of(name: str) -> str | None:
        symbol = project.lookup(name, place)
        if not isinstance(symbol, Symbol) or "parameter" not in symbol.attributes or symbol.rank:
            return None
        given = [each for each in symbol.entities if each.initial]
        if len(given) != 1 or given[0].initial is None:
            return None
        value = evaluated(given[0].initial.key, given[0].declaration, project)
        return None if value.terms else str(value)

    return linear(substituted(text.lower(), value_of))


def may_be_real(expression: Expression, project: Project) -> bool:
    """Whether a numeric expression has a real part, so that assigning it to an integer rounds it."""
    if isinstance(expression, Literal):
        return not expression.key.partition("_")[0].isdecimal()
    if not isinstance(expression, Reference):
        return any(may_be_real(each, project) for each in expression.operands)
    designator, call = project.resolve(expression), project.invocation(expression)
    symbols = [designator.symbol if designator else project.lookup(expression.name, expression.statement)]
    if call and call.targets:
        symbols = [project.scope(each.routine).symbols.get(each.routine.signature.result) for each in call.targets]
    if known := [each for each in symbols if isinstance(each, Symbol)]:
        return any(each.type.keyword != "integer" if each.type else each.name[0] not in "ijklmn" for each in known)
    if designator or expression.name in _GIVE_INTEGERS:
        return False
    values = expression.operands[: {"merge": 2, "sum": 1, "maxval": 1, "minval": 1}.get(expression.name)]
    return expression.name in ("real", "dble", "float") or any(may_be_real(each, project) for each in values)


def element_count(symbol: Symbol, project: Project, without: int | None = None) -> int | None:
    """How many elements a variable has, leaving out one dimension; None if that is not known before it runs."""
    count = 1
    for number in range(symbol.rank):
        if number != without:
            extent = evaluated(str(declared_bounds(symbol, number).extent), symbol.entities[0].declaration, project)
            if extent.terms or symbol.varies:
                return None
            count *= extent.constant
    return count


def _inquired(array: str, number: int, lower: str) -> Bounds:
    lower = lower or f"lbound({array},{number + 1})"
    return Bounds(lower, str(linear(f"{lower} + size({array},{number + 1}) - 1")))

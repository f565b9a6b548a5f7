"""The dimensions of arrays and of references to them."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

from loki_offload.analysis import (
    Designator,
    Project,
    Symbol,
    constant_value,
    formula_at,
    intrinsic_call,
    intrinsic_name,
    meanings,
)
from loki_offload.fortran import Element, Expression, Range, Reference, Routine, builder
from loki_offload.fortran.words import names_in, substituted
from loki_offload.symbolic import Expr, formula


class Bounds(NamedTuple):
    lower: str
    upper: str

    @property
    def extent(self) -> Expr:
        return formula(self.upper) - formula(self.lower) + 1

    @property
    def key(self) -> tuple[Expr, Expr]:
        return formula(self.lower), formula(self.upper)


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
        symbol, place = self.symbol, self.designator.reference.statement
        array, lower = self.designator.spelt(self.step + 1, last_subscripts=False), ""
        if symbol and symbol.rank and not symbol.varies and not symbol.is_indirect:
            given = symbol.shape[self.number]
            is_implied = "parameter" in symbol.attributes and given.key.endswith("*")
            if not is_implied and (symbol.owner is place.enclosing(Routine) or not names_in(given.code)):
                return declared_bounds(symbol, self.number, array, place)
            lower = "" if isinstance(given, Range) else "1"
        return _inquired(array, self.number, lower, place, self.designator.root)

    @property
    def bounds(self) -> Bounds:
        """The first and last subscript that the reference takes."""
        given = self.subscript
        if given is None:
            return self.declared
        if not isinstance(given, Range):
            return Bounds(given.code, given.code)
        if given.lower and given.upper:
            return Bounds(given.lower.code, given.upper.code)
        lower, upper = self.declared
        return Bounds(given.lower.code if given.lower else lower, given.upper.code if given.upper else upper)

    @property
    def stride(self) -> str:
        return self.subscript.step.code if isinstance(self.subscript, Range) and self.subscript.step else "1"

    @property
    def extent(self) -> Expr:
        if self.stride == "1":
            return self.bounds.extent
        return formula(builder.expression("({0} + {1})/{1}", self.bounds.extent - 1, self.stride))

    def element(self, offset: Expr) -> Expr:
        """The subscript of the element that lies some places after the first."""
        if self.stride == "1":
            return formula(self.bounds.lower) + offset
        return formula(builder.expression("{} + {}*{}", self.bounds.lower, offset, self.stride))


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


def single_subscripts(designator: Designator, project: Project) -> list[Expr | None]:
    """The subscript of each dimension, or None where that picks several elements."""
    if not designator.exact:
        return [None] * len(axes(designator))
    first = designator.steps[0]
    is_plain_array = len(designator.steps) == 1 and first.symbol and first.symbol.rank
    given = first.subscripts if is_plain_array and first.subscripts else [axis.subscript for axis in axes(designator)]
    return [_single(subscript, project) if subscript else None for subscript in given]


def _single(subscript: Expression, project: Project) -> Expr | None:
    """The same few subscripts come again and again."""
    key, scalars = subscript.key, project.scopes.names_at(subscript.statement).single_subscripts
    if key not in scalars:
        if isinstance(subscript, Range) or not _is_scalar(subscript, project):
            return None
        scalars.add(key)
    return formula(key)


def _is_scalar(subscript: Expression, project: Project) -> bool:
    if isinstance(subscript, Reference) and subscript.is_name:
        meaning = project.lookup(subscript.name, subscript.statement)
        return not (isinstance(meaning, Symbol) and meaning.rank)
    return "'" not in subscript.key and project.type(subscript).rank == 0


def declared_bounds(symbol: Symbol, number: int, array: str = "", place: Element | None = None) -> Bounds:
    """The bounds of a dimension in the words of its declaration, or as inquiries where that has none."""
    array, given = array or symbol.spelling, symbol.shape[number]
    lower, upper = (given.lower, given.upper) if isinstance(given, Range) else (None, given)
    if symbol.is_indirect or upper is None:
        known = "" if symbol.is_indirect else lower.code if lower else "1"
        return _inquired(array, number, known, place or given.statement, symbol)
    return Bounds(lower.code if lower else "1", upper.code)


def differs_by_build(symbol: Symbol, number: int) -> bool:
    """Whether preprocessor branches declare a dimension in different ways."""
    if not symbol.varies:
        return False
    shapes = (entity.shape for entity in symbol.entities if entity.shape_span)
    return len({tuple(bound.key for bound in shape[number : number + 1]) for shape in shapes}) > 1


def inquired_bounds(symbol: Symbol, number: int, place: Element) -> Bounds:
    """The bounds of a dimension, which hold even if the variables in its declaration have changed."""
    return _inquired(symbol.spelling, number, "", place, symbol)


def bound_by_inquiry(function: str, declared: Bounds, place: Element, project: Project) -> str:
    """What LBOUND or UBOUND gives for a dimension. An empty one goes from 1 to 0, whatever its declaration says."""
    bound, if_empty = (declared.lower, 1) if function == "lbound" else (declared.upper, 0)
    if (extent := evaluated(str(declared.extent), place, project).value) is not None:
        return bound if extent > 0 else str(if_empty)
    call = partial(intrinsic_call, place, project.scopes)
    if (function, declared.lower) == ("lbound", "1"):
        return bound
    if function == "ubound" and declared.lower in ("0", "1"):
        return call("max", 0, bound)
    has_elements = builder.joined(" >= ", [declared.upper, declared.lower])
    of_its_kind = if_empty if bound.isdecimal() else builder.expression("{} + 0*{}", if_empty, bound)
    return call("merge", bound, of_its_kind, has_elements)


def is_assumed_shape(symbol: Symbol) -> bool:
    first = symbol.shape[0] if symbol.rank else None
    return isinstance(first, Range) and first.upper is None and not symbol.is_indirect


def evaluated(text: str, place: Element, project: Project) -> Expr:
    """A formula with the values of named constants put in."""

    def value_of(name: str) -> str | None:
        symbol = project.lookup(name, place)
        value = constant_value(symbol) if isinstance(symbol, Symbol) else None
        return None if value is None or len(meanings(name, place, project.scopes)) > 1 else str(value)

    return formula_at(substituted(text, value_of), place, project.scopes)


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


def _inquired(array: str, number: int, lower: str, place: Element, symbol: Symbol) -> Bounds:
    def asked(function: str) -> str:
        return builder.subscripted(intrinsic_name(function, place, symbol.scope.scopes), [array, number + 1])

    lower = lower or asked("lbound")
    return Bounds(lower, str(formula(lower) + formula(asked("size")) - 1))

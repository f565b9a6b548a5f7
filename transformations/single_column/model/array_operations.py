"""The shapes of array expressions, for those operations whose elements can be had one by one."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from loki_offload.analysis import ELEMENTAL_FUNCTIONS, Designator, Invocation, Project, declared_type, routines_behind
from loki_offload.fortran import (
    Expression,
    If,
    Keyword,
    Literal,
    Operation,
    Parenthesised,
    Range,
    Reference,
    Routine,
    Where,
)
from loki_offload.symbolic import halves
from loki_offload.transformations.syntax import STATUS_TESTS, plain

from .rearrangements import DUMMIES, MatrixProduct, Rearrangement, Shift, Transposition
from .shapes import Axis, axes, evaluated

Extent = list[Axis]  # the ranges of all operands that go together in one dimension

_OF_NUMBERS = ("array", "dim", "mask")
_REDUCTIONS = {
    "sum": ("+", _OF_NUMBERS),
    "product": ("*", _OF_NUMBERS),
    "maxval": ("max", _OF_NUMBERS),
    "minval": ("min", _OF_NUMBERS),
    "any": (".or.", ("mask", "dim")),
    "all": (".and.", ("mask", "dim")),
    "count": ("+", ("mask", "dim")),
    "dot_product": ("+", ("vector_a", "vector_b")),
}
# For the elemental intrinsics with optional arguments, how many they need.
_REQUIRED = {
    **dict.fromkeys(("max", "max0", "max1", "amax0", "amax1", "dmax1", "index", "scan", "verify", "ishftc"), 2),
    **dict.fromkeys(("min", "min0", "min1", "amin0", "amin1", "dmin1"), 2),
    **dict.fromkeys(("cmplx", "dcmplx"), 1),
}


class NotElemental(Exception):
    """An array expression has a part whose elements cannot be had one by one."""


class Reduction(NamedTuple):
    operator: str
    factors: list[Expression]  # COUNT has none, and DOT_PRODUCT two
    mask: Expression | None
    dim: int | None  # the dimension that it runs along, if it leaves others

    @property
    def operands(self) -> list[Expression]:
        return [*self.factors, *([self.mask] if self.mask else [])]


class Spread(NamedTuple):
    source: Expression
    dim: int


class ArrayOperations:
    """Each method raises NotElemental for what it has no rule for."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._shapes: dict[Expression, list[Extent]] = {}

    def shape(self, expression: Expression) -> list[Extent]:
        if expression not in self._shapes:
            self._shapes[expression] = self._infer(expression)
        return self._shapes[expression]

    def joint(self, expressions: Iterable[Expression]) -> list[Extent]:
        shapes = [shape for expression in expressions if (shape := self.shape(expression))]
        if len(set(map(len, shapes))) > 1:
            raise NotElemental
        return [[axis for extent in extents for axis in extent] for extents in zip(*shapes, strict=True)]

    def reduction(self, call: Expression) -> Reduction | None:
        if not isinstance(call, Reference) or call.name not in _REDUCTIONS or not self._is_intrinsic(call):
            return None
        operator, dummies = _REDUCTIONS[call.name]
        if dummies is _OF_NUMBERS and len(call.operands) == 2 and not isinstance(call.operands[1], Keyword):
            category = self._project.type(call.operands[1]).category
            if category == "logical" or self.shape(call.operands[1]):
                dummies = ("array", "mask")
            elif not category and not isinstance(call.operands[1], Literal):
                raise NotElemental
        given = _by_dummy(call, dummies)
        dim = given.pop("dim", None)
        mask = None if call.name in ("any", "all") else given.pop("mask", None)
        found = Reduction(operator, list(given.values()), mask, None)
        if not found.operands or not all(map(self.shape, found.operands)):
            raise NotElemental
        if mask and found.factors and self._open_tests(mask):
            raise NotElemental
        rank = len(self.joint(found.operands))
        return found._replace(dim=self._dimension(dim, rank)) if dim and rank > 1 else found

    def spread(self, call: Expression) -> Spread | None:
        if not isinstance(call, Reference) or call.name != "spread" or not self._is_intrinsic(call):
            return None
        given = _by_dummy(call, ("source", "dim", "ncopies"))
        if len(given) < 3:
            raise NotElemental
        return Spread(given["source"], self._dimension(given["dim"], len(self.shape(given["source"])) + 1))

    def rearrangement(self, call: Expression) -> Rearrangement | None:
        if not isinstance(call, Reference) or call.name not in DUMMIES or not self._is_intrinsic(call):
            return None
        given = _by_dummy(call, DUMMIES[call.name])
        optional = (given[name] for name in ("boundary", "dim") if name in given)
        if not given.keys() >= set(DUMMIES[call.name][:2]) or any(map(self._open_tests, optional)):
            raise NotElemental
        if call.name == "matmul":
            return MatrixProduct(given["matrix_a"], given["matrix_b"])
        if call.name == "transpose":
            return Transposition(given["matrix"])
        dim = self._dimension(given["dim"], len(self.shape(given["array"]))) if "dim" in given else 0
        return Shift(given["array"], given["shift"], given.get("boundary"), dim, call.name == "cshift")

    def omissible(self, call: Expression) -> tuple[Expression, list[str]] | None:
        """The last argument of an elemental function, if it is an array that is there only if some tests hold."""
        invocation = self._project.invocation(call) if isinstance(call, Reference) and len(call.parts) == 1 else None
        if not invocation or invocation.is_call or not invocation.targets or len(call.operands) < 2:
            return None
        last = plain(call.operands[-1])
        is_masked = any(isinstance(outer, Where) for outer in call.statement.ancestors())
        if is_masked or last not in self._optional_arguments(invocation) or not self.shape(last):
            return None
        return (last, tests) if (tests := self._open_tests(last)) else None

    def _infer(self, expression: Expression) -> list[Extent]:
        if designator := self._project.resolve(expression):
            return self._of_data(designator)
        if isinstance(expression, Operation | Parenthesised | Keyword | Literal | Range):
            return self.joint(expression.operands)
        if reduction := self.reduction(expression):
            shape, dim = self.joint(reduction.operands), reduction.dim
            return [] if dim is None else shape[:dim] + shape[dim + 1 :]
        if spread := self.spread(expression):
            shape = self.shape(spread.source)
            return [*shape[: spread.dim], [], *shape[spread.dim :]]
        match self.rearrangement(expression):
            case Shift(array):
                return self.shape(array)
            case MatrixProduct(left, right):
                return self.shape(left)[:-1] + self.shape(right)[1:]
            case Transposition(matrix):
                return self.shape(matrix)[::-1]
        call = self._project.invocation(expression) if isinstance(expression, Reference) else None
        if call and is_elemental(call):
            return self._of_elemental(call)
        if call and any("elemental" in target.routine.signature.prefixes for target in call.targets):
            if self.joint(call.arguments):
                raise NotElemental  # it is open which specific takes the arrays
            return []
        if (call and call.is_call) or self._project.type(expression).rank == 0:
            return []
        raise NotElemental

    def _of_data(self, designator: Designator) -> list[Extent]:
        found: list[Extent] = []
        for axis in axes(designator):
            found += [[axis]] if axis.is_range else self.shape(axis.subscript) if axis.subscript else []
        if found and not designator.exact:
            raise NotElemental
        return found

    def _of_elemental(self, call: Invocation) -> list[Extent]:
        if call.object and self._of_data(call.object):
            raise NotElemental
        omitted, _ = self.omissible(call.reference) or (None, ())
        optional = (given for given in self._optional_arguments(call) if given is not omitted)
        if any(self.shape(given) and self._open_tests(given) for given in optional):
            raise NotElemental
        shape = self.joint(argument for argument in call.arguments if plain(argument) is not omitted)
        if omitted and not shape:
            raise NotElemental
        own = self._project.lookup(call.name, call.reference.statement) if call.intrinsic else None
        if shape and any(self._takes_elements(routine, call) for routine in routines_behind(own, self._project.scopes)):
            raise NotElemental  # the arrays go to the intrinsic, but their elements would go to the user's function
        return shape

    def _optional_arguments(self, call: Invocation) -> list[Expression]:
        optional = [plain(argument) for argument in call.arguments[_REQUIRED.get(call.name, len(call.arguments)) :]]
        for target in call.targets:
            dummies = self._project.scope(target.routine).symbols
            optional += [given for name, given in target.arguments.items() if "optional" in dummies[name].attributes]
        return optional

    def _takes_elements(self, routine: Routine, call: Invocation) -> bool:
        project = self._project
        dummies = (declared_type(project.scope(routine).symbols[name]) for name in routine.dummies)
        pairs = zip(dummies, map(project.type, call.arguments), strict=False)
        return all(not dummy.rank and dummy.accepts(given, project.scopes) is not False for dummy, given in pairs)

    def _open_tests(self, actual: Expression) -> list[str]:
        """An optional dummy takes an absent, unallocated or unassociated array, but no element of one.

        These are the inquiries that tell, less those that an IF around the argument has made.
        """
        designator = self._project.resolve(actual)
        if not designator or not designator.symbol or designator.steps[-1].subscripts:
            return []
        made: set[str] = set()
        for element in (actual.statement, *actual.statement.ancestors()):
            if isinstance(element.parent, If) and element.branch and element.branch.header is not element:
                made |= {part.key for test in element.branch.header.expressions for part in _conjuncts(test)}
        needed = (test for name, test in STATUS_TESTS.items() if name in designator.symbol.attributes)
        return [test for test in needed if f"{test}({actual.key})" not in made]

    def _dimension(self, given: Expression, rank: int) -> int:
        value = evaluated(given.code, given.statement, self._project).value
        if value is None or not 1 <= value <= rank:
            raise NotElemental
        return value - 1

    def _is_intrinsic(self, reference: Reference) -> bool:
        call = self._project.invocation(reference)
        meaning = self._project.lookup(reference.name, reference.statement)
        is_own = meaning is not None and "intrinsic" not in getattr(meaning, "attributes", ())
        return call is not None and call.intrinsic and not is_own


def is_elemental(call: Invocation) -> bool:
    if call.targets:
        return all("elemental" in target.routine.signature.prefixes for target in call.targets)
    return call.intrinsic and call.name in ELEMENTAL_FUNCTIONS


def _by_dummy(call: Reference, dummies: tuple[str, ...]) -> dict[str, Expression]:
    names = [
        argument.name if isinstance(argument, Keyword) else dummies[place] if place < len(dummies) else ""
        for place, argument in enumerate(call.operands)
    ]
    if not set(names) <= set(dummies):
        raise NotElemental
    return dict(zip(names, map(plain, call.operands), strict=True))


def _conjuncts(test: Expression) -> list[Expression]:
    if isinstance(test, Parenthesised):
        return _conjuncts(test.operands[0])
    if isinstance(test, Operation) and test.operators[-1] == ".and.":
        left, _, right = halves(test)
        return [*_conjuncts(left), *_conjuncts(right)]
    return [test]

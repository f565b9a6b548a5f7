"""The values of integer and logical expressions, in terms of what holds on entry to a routine or stretch."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from loki_offload.analysis.dataflow.atoms import of_variable, own_bound, unknown
from loki_offload.analysis.dataflow.footprints import Exposed
from loki_offload.analysis.dataflow.mentions import Mentions
from loki_offload.analysis.dataflow.scalars import Scalars
from loki_offload.analysis.dataflow.stretch import Stretch
from loki_offload.analysis.dataflow.variables import is_member_of_each, symbol_of, type_keyword
from loki_offload.analysis.effects.access import Mode
from loki_offload.analysis.names.designators import Designator
from loki_offload.analysis.names.intrinsics import FUNCTIONS
from loki_offload.analysis.names.symbols import Association, Symbol, Variable
from loki_offload.fortran.constructs import Loop
from loki_offload.fortran.expressions import Keyword, Range, Reference, unbracketed
from loki_offload.fortran.nodes import Construct, Element, Expression, Statement
from loki_offload.fortran.statements import Allocation
from loki_offload.fortran.words import comparable
from loki_offload.symbolic.expr import Expr, applied, number
from loki_offload.symbolic.predicates import Piece, Predicate
from loki_offload.symbolic.reading import Truth


class Bounds(NamedTuple):
    lower: Expr
    upper: Expr | None  # None for an assumed size


class Values(Scalars):
    """Works on demand, so only the scalars in question are followed."""

    follows_flags = False

    def __init__(self, mentions: Mentions, stretch: Stretch | None = None, own: Variable | None = None) -> None:
        """`own` is the array that a proof is about."""
        super().__init__(mentions, stretch)
        self._own = own
        self.sweeps: dict[object, tuple[Predicate, dict[Piece, Piece]]] = {}  # see `Exposure`
        self._bounds: dict[Variable, list[Bounds] | None] = {}

    def leaf(self, expression: Expression) -> Expr | None:
        if not isinstance(expression, Reference) or self._is_macro(expression):
            return None
        if designator := self.project.resolve(expression):
            return self._scalar(designator, expression.statement)
        meaning = self.project.lookup(expression.name, expression.statement)
        if isinstance(meaning, Association):
            return self.exact(meaning.selector) if expression.is_name else None
        is_inquiry = expression.name in ("size", "lbound", "ubound") and len(expression.operands) == 2
        is_inquiry = is_inquiry or (expression.name == "size" and len(expression.operands) == 1)
        if is_inquiry and self.is_intrinsic(expression):
            return self._inquiry(expression.name, *expression.operands)
        return None

    def version(self, reference: Reference) -> Expr | None:
        """What a reference's value rests on, apart from its operands. None if it may differ each time."""
        designator = self.project.resolve(reference)
        if designator is None:
            return number(0) if reference.name in FUNCTIONS and self.is_intrinsic(reference) else None
        if self._is_macro(reference) or designator.steps[0].reference is not reference or designator.symbol is None:
            return None
        return self._version(designator.variable, reference.statement)

    def is_intrinsic(self, call: Reference) -> bool:
        if self._is_macro(call) or self.project.lookup(call.name, call.statement):
            return False
        invocation = self.project.invocation(call)
        return invocation is not None and invocation.intrinsic

    def narrowed(self, exposed: Exposed, scope: Element) -> Exposed:
        """Some reads, less those that rest on values which no run of some code gives."""
        return exposed

    def on_the_way(self, exposed: Exposed, start: Statement) -> Exposed:
        """The reads of some code, less those that the tests before its start rule out."""
        return exposed

    def on_first_turn(self, exposed: Exposed, written: Predicate, loop: Construct) -> Exposed:
        """The reads of a turn with the values from before the loop, if what each turn writes covers the later ones."""
        return exposed

    def outcome(self, header: Statement) -> Truth:
        """That of the test of a branch, in terms that `narrowed` can tie to the values which the branches set."""
        return Truth()

    def meaning(self, flag: Expression) -> Expression | None:
        """The expression whose value a scalar has, if that is followed and is no formula of integers."""
        return None

    def result_of(self, parts: Sequence[Expression], prefix: str) -> Expr | None:
        """One unknown for all the places at which some expressions have the same values."""
        versions = []
        for reference in (inner for part in parts for inner in part.find(Reference)):
            if (version := self.version(reference)) is None:
                return None
            versions.append(version)
        return self._resting_on(versions, [prefix, *(comparable(unbracketed(part).code) for part in parts)])

    def _resting_on(self, versions: list[Expr], words: list[str]) -> Expr:
        atoms = [atom for version in versions for atom in version.atoms()]
        homes = (atom.home for atom in atoms if atom.home)
        return unknown(
            " ".join([*words, *atoms]), max(homes, key=lambda home: home.start, default=self.mentions.routine)
        )

    def bounds(self, variable: Variable) -> list[Bounds] | None:
        """The bounds of an array, or None if they are not the same throughout."""
        if variable not in self._bounds:
            self._bounds[variable] = None  # for an ALLOCATE that asks for them
            self._bounds[variable] = self._declared_bounds(variable)
        return self._bounds[variable]

    def _declared_bounds(self, variable: Variable) -> list[Bounds] | None:
        symbol = self.symbol(variable) or (variable.root if is_member_of_each(variable) else None)
        if symbol is None or symbol.varies or any(bound.key == ".." for bound in symbol.shape):
            return None
        if self.stretch is None and (allocated := self._allocated_bounds(variable)):
            return allocated
        moves = Mode.REPOINT if variable == self._own else Mode.REPOINT | Mode.REALLOCATE
        if symbol.is_indirect and any(map(self.inside, self.mentions.changing(variable, moves))):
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

    def _allocated_bounds(self, variable: Variable) -> list[Bounds] | None:
        """Those of a local array whenever it is allocated, if one ALLOCATE alone can give it any."""
        root = variable.root
        if "allocatable" not in root.attributes or variable.members:
            return None
        changes = self.mentions.changing(variable, Mode.REPOINT | Mode.REALLOCATE)
        moves = [statement for statement in changes if not statement.mask.startswith("deallocate")]
        is_own = root.is_local_to(self.mentions.routine) and not root.is_saved
        if not is_own or len(moves) != 1 or not isinstance(moves[0], Allocation) or moves[0].line.spliced:
            return None
        runs_once = not self.mentions.labels and not moves[0].enclosing(Loop)
        found = []
        for extent in (extent for given in moves[0].objects if given.name == root.name for extent in given.operands):
            low, high = (extent.lower, extent.upper) if isinstance(extent, Range) else (None, extent)
            ends = self.of(low) if low else number(1), self.of(high or extent)
            if not runs_once and not all(map(self.holds_throughout, ends)):
                return None
            found.append(Bounds(*ends))
        return found

    def symbol(self, variable: Variable) -> Symbol | None:
        """The caller picks one group out of an array of them, by the references that it lists for a view."""
        return symbol_of(variable, bool(self.stretch and self.stretch.blocks and variable == self._own))

    def _bound(self, kind: str, variable: Variable, dimension: int) -> Expr:
        return own_bound(kind, dimension) if variable == self._own else of_variable(kind, variable, dimension)

    def _is_macro(self, reference: Reference) -> bool:
        return reference.name in self._macro_names

    @cached_property
    def _macro_names(self) -> set[str]:
        return {name.lower() for name in self.project.scopes.macros(self.mentions.routine.header)}

    def _declared(self, bound: Expression, symbol: Symbol) -> Expr | None:
        if symbol.owner is not self.mentions.routine:
            return self.constant(bound)
        value = None if bound.statement.line.spliced else self.in_routine.exact(bound)
        return value if value and self.holds_throughout(value) else None

    def _inquiry(self, name: str, array: Expression, option: Expression | None = None) -> Expr | None:
        designator = self.project.resolve(array)
        given = option.value if isinstance(option, Keyword) and option.name == "dim" else option
        dimension = self.exact(given) if given else number(1) if self.project.rank(array) == 1 else None
        if not designator or not _is_plain(designator) or not dimension or dimension.terms:
            return None
        # The bounds of `array%member` start at 1, whatever those of the array are.
        bounds = (self.symbol(designator.variable) and self.bounds(designator.variable)) or []
        if not 0 < dimension.constant <= len(bounds):
            return None
        lower, upper = bounds[dimension.constant - 1]
        if name == "size" or (name == "ubound" and lower == number(1)):
            return upper and extent_of(lower, upper)
        # An empty dimension reports 1:0, whatever its declaration says.
        if lower == number(1) or any(atom.kind == "lbound" for atom in lower.atoms()):
            return lower if name == "lbound" else upper
        return None

    def _scalar(self, designator: Designator, place: Statement) -> Expr | None:
        symbol = symbol_of(designator.variable)
        if not symbol or symbol.rank or not _is_plain(designator) or type_keyword(symbol) not in ("integer", "logical"):
            return None
        return self.at(designator.variable, place)


def extent_of(lower: Expr, upper: Expr) -> Expr:
    extent = upper - lower + 1
    asked = {atom.kind for atom in upper.atoms()} == {"ubound"} and upper.constant == 0 and len(upper.terms) == 1
    reported = asked and (lower == number(1) or [atom.kind for atom in lower.atoms()] == ["lbound"])
    return extent if reported and not (lower.terms and lower.constant) else applied("max", extent, number(0))


def _is_plain(designator: Designator) -> bool:
    return designator.exact and not any(step.subscripts is not None for step in designator.steps)

"""The effects of a statement that is arithmetic on numbers, as most are. Nothing implicit can happen in one."""

from __future__ import annotations

from loki_offload.analysis.calls.invocations import Invocation, invocation_of
from loki_offload.analysis.effects.access import Access, Mode
from loki_offload.analysis.effects.implicit import is_whole_allocatable
from loki_offload.analysis.names.designators import Designator, Step, resolve
from loki_offload.analysis.names.intrinsics import ELEMENTAL_FUNCTIONS
from loki_offload.analysis.names.scopes import Scopes
from loki_offload.analysis.names.symbols import Symbol
from loki_offload.analysis.names.types import NUMBER_TYPES
from loki_offload.diagnostics import Refusal
from loki_offload.fortran.constructs import Header, LoopHeader
from loki_offload.fortran.expressions import Literal, Operation, Parenthesised, Range, Reference
from loki_offload.fortran.nodes import Expression, Statement
from loki_offload.fortran.operations import INTRINSIC_OPERATORS
from loki_offload.fortran.statements import Assignment

_KINDS = frozenset((Assignment, Header, LoopHeader))
_OPERATORS = INTRINSIC_OPERATORS | {".eq.", ".ne.", ".lt.", ".le.", ".gt.", ".ge."}
_READ, _WRITE = Mode.READ, Mode.WRITE  # members of an enumeration are slow to look up
_new = tuple.__new__  # makes a named tuple in half the time


class _Declined(Exception):
    pass


def arithmetic_effects(statement: Statement, scopes: Scopes) -> Arithmetic | None:
    """None if it takes more than that."""
    if type(statement) not in _KINDS or scopes.around(statement).overloads_operators:
        return None
    try:
        return Arithmetic(statement, scopes)
    except (_Declined, Refusal):
        return None


class Arithmetic:
    """`accesses` leaves out the reads of an index that a subscript has read already. `repeated` has their places."""

    __slots__ = ("_indices", "_meanings", "_scopes", "_statement", "accesses", "invocations", "repeated")

    def __init__(self, statement: Statement, scopes: Scopes) -> None:
        self._statement, self._scopes, self._meanings = statement, scopes, scopes.names_at(statement).meanings
        self.accesses: list[Access] = []
        self.invocations: list[Invocation] = []
        self.repeated: list[tuple[int, Reference, Symbol]] = []
        self._indices: dict[str, Symbol] = {}
        operands = statement.expressions
        if type(statement) is Assignment or (type(statement) is LoopHeader and statement.counted):
            self._use(operands[:1], _WRITE)
            operands, target = operands[1:], self.accesses[0].designator
            if target is None or is_whole_allocatable(target):
                raise _Declined
        self._use(operands, _READ)

    def _use(self, expressions: tuple[Expression, ...], mode: Mode, call: Invocation | None = None) -> None:
        for expression in expressions:
            if type(expression) is Reference:
                name, _, _, _, subscripts = part = expression.parts[0]
                symbol = self._meanings.get(name) or self._scopes.lookup(name, self._statement)
                if type(symbol) is not Symbol or len(expression.parts) > 1 or expression.substring:
                    self._use_member_or_function(expression, mode, call)
                    continue
                if symbol.is_derived or not (symbol.rank or subscripts is None):
                    raise _Declined
                designator = Designator(expression, (_new(Step, (name, symbol, subscripts, expression, part)),), None)
                self.accesses.append(Access(symbol.variable, mode, self._statement, designator, call))
                if subscripts:
                    self._read_subscripts(subscripts)
            elif type(expression) is not Literal:
                is_intrinsic = type(expression) is Operation and _OPERATORS.issuperset(expression.operators)
                if not (is_intrinsic or type(expression) in (Parenthesised, Range)):
                    raise _Declined
                self._use(expression.operands, _READ)

    def _use_member_or_function(self, reference: Reference, mode: Mode, call: Invocation | None) -> None:
        name = reference.name
        if name in ELEMENTAL_FUNCTIONS and self._meanings[name] is None and mode is _READ:
            function = invocation_of(reference, self._scopes)
            if not (function and function.intrinsic):
                raise _Declined
            self.invocations.append(function)
            self._use(reference.operands, _READ, function)
            return
        designator = resolve(reference, self._scopes)
        symbol = designator.symbol if designator else None
        if not (designator and symbol and symbol.type and symbol.type.keyword in NUMBER_TYPES):
            raise _Declined
        self.accesses.append(Access(designator.variable, mode, self._statement, designator, call))
        self._use(reference.operands, _READ)

    def _read_subscripts(self, subscripts: tuple[Expression, ...]) -> None:
        for index in subscripts:
            if type(index) is not Reference or index.operands or len(index.parts) > 1:
                self._use((index,), _READ)
            elif (name := index.parts[0].name) in self._indices:
                self.repeated.append((len(self.accesses), index, self._indices[name]))
            else:
                self._use((index,), _READ)
                if type(symbol := self._meanings[name]) is Symbol:
                    self._indices[name] = symbol

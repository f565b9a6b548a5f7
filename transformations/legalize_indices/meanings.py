"""What the names in an expression stand for."""

from __future__ import annotations

from collections.abc import Iterator

from loki_offload.analysis import Project, Symbol
from loki_offload.fortran import Construct, Expression, Keyword, Module, Reference, Routine
from loki_offload.passes import fingerprint
from loki_offload.transformations.legalize_indices.kinds import is_integer
from loki_offload.transformations.syntax import plain

EXTENT_INQUIRIES = frozenset({"size", "ubound", "shape"})
# Their results are no larger than the size, or an extent, of their first argument.
SEARCHES = frozenset({"count", "maxloc", "minloc", "findloc"})
LEFT_SHIFTS = frozenset({"ishft", "shiftl", "lshift"})


class Meanings:
    def __init__(self, project: Project) -> None:
        self.project = project
        self._owners: dict[Construct, str] = {}

    def symbol(self, expression: Expression) -> Symbol | None:
        """The variable, component or function result that an expression takes its value from."""
        if not isinstance(expression, Reference):
            return None
        if designator := self.project.resolve(expression):
            return designator.symbol
        meaning = self.project.lookup(expression.name, expression.statement)
        if isinstance(meaning, Symbol) and meaning.name in meaning.scope.statement_functions:
            return meaning
        invocation = self.project.invocation(expression)
        if invocation and len(invocation.targets) == 1 and (function := invocation.targets[0].routine).is_function:
            return self.project.scope(function).symbols[function.signature.result]
        return meaning if isinstance(meaning, Symbol) and len(expression.parts) == 1 else None

    def integer(self, expression: Expression) -> Symbol | None:
        symbol = self.symbol(expression)
        return symbol if symbol and is_integer(symbol) else None

    def intrinsic(self, expression: Expression) -> str:
        """The name of the intrinsic function that an expression calls, if it does."""
        if not isinstance(expression, Reference) or self.symbol(expression):
            return ""
        invocation = self.project.invocation(expression)
        return invocation.name if invocation and invocation.intrinsic and not invocation.is_call else ""

    def terms(self, expression: Expression) -> Iterator[Symbol]:
        """The integers that the value of an expression is made of, which leaves out subscripts."""
        if symbol := self.symbol(expression):
            yield from [symbol] if is_integer(symbol) else ()
        elif not isinstance(expression, Reference) or self.intrinsic(expression) not in (
            "",
            "lbound",
            *EXTENT_INQUIRIES,
            *SEARCHES,
        ):
            for operand in expression.operands:
                yield from self.terms(operand)

    def key(self, symbol: Symbol) -> str:
        """A short name for a symbol, which is the same from every file that can see it."""
        if symbol.owner not in self._owners:
            self._owners[symbol.owner] = fingerprint(self._address(symbol.owner))
        return f"{self._owners[symbol.owner]}:{symbol.name}"

    def _address(self, owner: Construct) -> str:
        """Types, interface bodies and BLOCKs have no address of their own."""
        parent = owner.parent
        if parent is None or isinstance(owner, Module) or (isinstance(owner, Routine) and not owner.is_interface):
            return self.project.scopes.address(owner)
        if not owner.is_unit:
            return f"{self._address(parent)}@{owner.start}"
        # Other files see these, so their place must not change with the statements around them.
        units = [each for each in parent.children() if isinstance(each, Construct) and each.is_unit]
        return f"{self._address(parent)}/{units.index(owner)}"


def home_of(symbol: Symbol) -> Routine | None:
    """The routine that declares a symbol, itself or in a BLOCK."""
    owner = symbol.owner
    return owner if isinstance(owner, Routine) else None if owner.is_unit else owner.enclosing(Routine)


def argument_of(call: Reference, position: int, keyword: str) -> Expression | None:
    """An argument of an intrinsic, however it is given."""
    for index, argument in enumerate(call.parts[-1].arguments or ()):
        if (argument.name == keyword) if isinstance(argument, Keyword) else (index == position):
            return plain(argument)
    return None

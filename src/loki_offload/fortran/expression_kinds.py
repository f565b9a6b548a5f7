"""The kinds of expression."""

from __future__ import annotations

from typing import NamedTuple

from loki_offload.fortran.nodes import Expression, Statement

MAX_NESTING = 100


class Part(NamedTuple):
    """One name of a reference with its bracketed list, if any. The numbers are indices in the statement's code."""

    name: str
    begin: int
    name_stop: int
    stop: int
    arguments: tuple[Expression, ...] | None = None


class Reference(Expression):
    """A variable or a function reference, such as `st(i)%t(:,1)`. Only the symbols tell which."""

    __slots__ = ("parts", "substring")

    def __init__(
        self, statement: Statement, parts: tuple[Part, ...], stop: int, substring: tuple[Expression, ...] = ()
    ):
        _, self.begin, _, _, inner = parts[0]
        if len(parts) > 1 or substring:
            inner = (*[argument for part in parts for argument in part.arguments or ()], *substring)
        self.statement, self.stop, self.operands = statement, stop, inner or ()
        self.parts, self.substring = parts, substring

    @property
    def name(self) -> str:
        """The first name, in lower case."""
        return self.parts[0].name

    @property
    def is_name(self) -> bool:
        return len(self.parts) == 1 and self.parts[0].arguments is None

    def prefix(self, length: int) -> Reference:
        """The reference made of its first parts."""
        return Reference(self.statement, self.parts[:length], self.parts[length - 1].stop)


class Literal(Expression):
    """A number, string or logical constant, or a placeholder such as the `*` of an assumed size."""

    __slots__ = ()


class Parenthesised(Expression):
    __slots__ = ()


class Constructor(Expression):
    """An array constructor, a complex constant or an implied DO."""

    __slots__ = ()


class Operation(Expression):
    """Operands joined from left to right, so `a*b + c` is one chain. A unary operation has one of each."""

    __slots__ = ("operators",)
    operators: tuple[str, ...]


class Keyword(Expression):
    """An argument given as `name=value`."""

    __slots__ = ("name",)
    name: str

    @property
    def value(self) -> Expression:
        return self.operands[0]


class Range(Expression):
    """`lower:upper:step`, where each may be missing."""

    __slots__ = ("lower", "step", "upper")
    lower: Expression | None
    upper: Expression | None
    step: Expression | None

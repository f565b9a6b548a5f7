"""The base of the IR: a node is a span of its source, so the text itself is never lost."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TypeVar

from loki_offload.diagnostics import Diagnostic, Location, Refusal
from loki_offload.fortran.conditions import Condition
from loki_offload.fortran.lazy import cached_property
from loki_offload.fortran.reader import Line
from loki_offload.fortran.source import Source

N = TypeVar("N")


class Node:
    """Anything with a place in a source."""

    __slots__ = ()
    source: Source
    start: int
    end: int

    @property
    def text(self) -> str:
        """The text as it stands in the file, with continuation marks and comments."""
        return self.source.text[self.start : self.end]

    @property
    def location(self) -> Location:
        return self.source.locate(self.start, self.end - self.start)

    def holds(self, other: Node) -> bool:
        return other.source is self.source and self.start <= other.start and other.end <= self.end

    def error(self, code: str, message: str, help: str, *notes: str) -> Diagnostic:
        return Diagnostic(code, message, self.location, help, notes)

    def warning(self, code: str, message: str, help: str, *notes: str) -> Diagnostic:
        return Diagnostic(code, message, self.location, help, notes, "warning")

    def refusal(self, code: str, message: str, help: str, *notes: str) -> Refusal:
        """An exception to raise, that points here."""
        return Refusal(self.error(code, message, help, *notes))


class Element(Node):
    """A statement or a construct: what bodies are made of."""

    __slots__ = ("branch", "end", "source", "start")
    branch: Branch | None

    @property
    def first(self) -> Statement:
        raise NotImplementedError

    @property
    def last(self) -> Statement:
        raise NotImplementedError

    @property
    def parent(self) -> Construct | None:
        return self.branch.construct if self.branch else None

    @property
    def conditions(self) -> tuple[Condition, ...]:
        """The preprocessor branches that it stands in, outermost first."""
        return self.first.line.conditions

    @property
    def build_tests(self) -> frozenset[str]:
        """The tests of its `conditions`. Another conditional with the same test goes the same way."""
        return frozenset([condition.test for condition in self.conditions])

    def ancestors(self) -> Iterator[Construct]:
        """The constructs and units around it, innermost first."""
        branch = self.branch
        while branch:
            yield branch.construct
            branch = branch.construct.branch

    def enclosing(self, kind: type[N]) -> N | None:
        branch = self.branch
        while branch:
            if isinstance(construct := branch.construct, kind):
                return construct
            branch = construct.branch
        return None

    def walk(self) -> Iterator[Element]:
        """Itself and all that it holds, in source order. Nested units are listed but not entered."""
        return iter((self,))

    def find(self, kind: type[N]) -> Iterator[N]:
        return iter([element for element in self.walk() if isinstance(element, kind)])


class Statement(Element):
    """One logical line. Its span leaves out the label, a directive's sentinel and a trailing comment."""

    __slots__ = ("_expressions", "code", "line", "mask")
    executable = True

    def __init__(self, source: Source, line: Line) -> None:
        self.source, self.line, self.branch = source, line, None
        self._expressions: tuple[Expression, ...] | None = None
        self.code, self.mask = line.code, line.mask
        pieces, length = line.pieces, len(line.code)
        self.start = line.opens_at or pieces[0][1]
        self.end = pieces[0][1] + length if len(pieces) == 1 else line.offset(length - 1) + 1

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.code!r})"

    @property
    def first(self) -> Statement:
        return self

    @property
    def last(self) -> Statement:
        return self

    @property
    def label(self) -> int | None:
        return self.line.label

    @property
    def expressions(self) -> tuple[Expression, ...]:
        """Its outermost expressions, parsed on first use. A syntax error in them raises a Refusal."""
        if self._expressions is None:
            self._expressions = self._parse()
        return self._expressions

    def _release(self) -> None:
        """Break its cycles: see `File.release`."""
        del self.branch, self._expressions
        if hasattr(self, "__dict__"):
            vars(self).clear()

    def _parse(self) -> tuple[Expression, ...]:
        return ()

    def fragment(self, start: int, end: int) -> Expression:
        """A span of `code` as a node, for edits and messages about text that is no expression."""
        return Expression(self, start, end)


class Expression(Node):
    """A part of a statement; `begin` and `stop` are indices in the statement's `code`."""

    __slots__ = ("begin", "operands", "statement", "stop")

    def __init__(self, statement: Statement, begin: int, stop: int, operands: tuple[Expression, ...] = ()) -> None:
        self.statement, self.begin, self.stop, self.operands = statement, begin, stop, operands

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.code!r})"

    @property
    def source(self) -> Source:  # type: ignore[override]
        return self.statement.source

    @property
    def start(self) -> int:  # type: ignore[override]
        return self.statement.line.offset(self.begin)

    @property
    def end(self) -> int:  # type: ignore[override]
        return self.statement.line.offset(self.stop - 1) + 1 if self.stop > self.begin else self.start

    @property
    def code(self) -> str:
        """The text on one line, fit to be copied into a new statement."""
        return self.statement.code[self.begin : self.stop]

    @property
    def key(self) -> str:
        """The text in lower case and without blanks, for comparing. Strings do not count."""
        return "".join(self.statement.mask[self.begin : self.stop].split())

    def find(self, kind: type[N]) -> Iterator[N]:
        """Itself and the expressions in it that are of a kind, outer before inner and left to right."""
        pending: list[Expression] = [self]
        while pending:
            expression = pending.pop()
            if isinstance(expression, kind):
                yield expression
            pending += reversed(expression.operands)


@dataclass(eq=False, slots=True)
class Branch:
    """A header such as IF, ELSE or CASE, and the body under it."""

    construct: Construct
    header: Statement
    body: list[Element] = field(default_factory=list)


class Construct(Element):
    """One or more branches and, unless it is a one-line IF or the like, an END statement."""

    __slots__ = ("__dict__", "__weakref__", "branches", "footer", "header", "inline", "name")
    is_unit = False

    def __init__(self, header: Statement, name: str = "") -> None:
        self.source, self.start, self.end = header.source, header.start, header.end
        self.header, self.name, self.branch = header, name, None
        header.branch = Branch(self, header, [])
        self.branches = [header.branch]
        self.footer: Statement | None = None
        self.inline = False

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.header.code!r})"

    def add_branch(self, header: Statement) -> None:
        header.branch = Branch(self, header)
        self.branches.append(header.branch)

    @property
    def body(self) -> list[Element]:
        """The body of the first branch."""
        return self.branches[0].body

    @property
    def first(self) -> Statement:
        return self.header

    @property
    def last(self) -> Statement:
        return self.footer or self.children()[-1].last

    def walk(self) -> Iterator[Element]:
        return iter(self._walked)

    @cached_property
    def _walked(self) -> list[Element]:
        found: list[Element] = []
        self._walk_into(found)
        return found

    def _walk_into(self, found: list[Element]) -> None:
        found.append(self)
        for branch in self.branches:
            found.append(branch.header)
            for child in branch.body:
                if isinstance(child, Construct) and not child.is_unit:
                    child._walk_into(found)
                else:
                    found.append(child)
        if self.footer:
            found.append(self.footer)

    def find(self, kind: type[N]) -> Iterator[N]:
        # Most searches are for a kind that is not there, and go through the same few classes.
        wanted = _subclasses_among(self._kinds, kind)  # type: ignore[arg-type]
        return iter([element for element in self._walked if type(element) in wanted] if wanted else ())  # type: ignore[misc]

    @cached_property
    def executed(self) -> list[Statement]:
        """The executable statements among the elements that `walk` gives."""
        return [statement for statement in self.find(Statement) if statement.executable]

    @cached_property
    def _kinds(self) -> frozenset[type]:
        return frozenset(map(type, self._walked))

    def children(self) -> list[Element]:
        found: list[Element] = []
        for branch in self.branches:
            found.append(branch.header)
            found += branch.body
        if self.footer:
            found.append(self.footer)
        return found


@lru_cache(maxsize=4096)
def _subclasses_among(kinds: frozenset[type], base: type) -> set[type]:
    return {kind for kind in kinds if issubclass(kind, base)}

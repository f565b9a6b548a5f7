"""Describes a small kernel with loops over levels in plain data, so that a caller in any file can take in its body."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from loki_offload.analysis import ELEMENTAL_FUNCTIONS, Symbol, types_within
from loki_offload.analysis.dependence import offsets
from loki_offload.diagnostics import Refusal
from loki_offload.fortran import Assignment, Element, Expression, If, Include, Loop, Statement, builder
from loki_offload.fortran.moving import gap_start
from loki_offload.fortran.words import names_in
from loki_offload.transformations.notes import plain_data

from ..model.shapes import declared_bounds
from ..model.skimming import words
from ..model.translation import home_module, portable, portable_type
from .items import is_remark
from .kernel import Kernel

MOST_STATEMENTS = 40
_COMMENT = re.compile(r"^\s*(![^$\n].*?)\s*$", re.M)
_HINT = re.compile(r"!\w+\$")


class Line(NamedTuple):
    """A template, and the expressions that go into it, in portable words."""

    template: str
    operands: tuple[str, ...] = ()


class Declared(NamedTuple):
    """A dummy has a `type` only if it is a number that is computed with."""

    name: str
    type: str
    bounds: tuple[tuple[str, str], ...]


@plain_data
class SmallCallee:
    """A note. `by_level` are the array dummies of which each use is at the level of a loop."""

    lines: tuple[Line, ...]
    dummies: tuple[Declared, ...]
    locals: tuple[Declared, ...]
    outer_names: tuple[str, ...]  # of intrinsics and from modules
    by_level: tuple[str, ...]


class _NotUnderstood(Exception):
    pass


def is_by_level(array: Symbol, kernel: Kernel, statements: list[Statement]) -> bool:
    """Whether each use in some statements follows loops in one dimension more than that of the columns."""
    for access in (use for use in kernel.accesses(statements) if use.variable.root is array):
        loops = (outer for outer in access.statement.ancestors() if isinstance(outer, Loop) and outer.control)
        subscripts = kernel.subscripts(access)
        moving = {axis for loop in loops for axis in offsets(subscripts, loop)}
        if len(moving) + subscripts.count(None) < 2:
            return False
    return True


def described(kernel: Kernel) -> SmallCallee | None:
    """None unless it only assigns, in DO and IF, to plain arrays of its caller and to scalars of its own."""
    routine, code = kernel.routine, kernel.code
    statements, scope = code.statements(routine), code.project.scope(routine)
    if len(statements) > MOST_STATEMENTS or code.sites[routine] or routine.routines or not any(routine.find(Loop)):
        return None
    if scope.statement_functions or scope.storage or any(routine.find(Include)) or code.project.scopes.macros(routine):
        return None
    if any(line.conditions != routine.conditions or line.line.openmp_only for line in routine.statements):
        return None
    try:
        reader = _Reader(kernel)
        lines = tuple(reader.lines(code.elements(routine)))
        dummies = tuple(reader.declared(symbol) for symbol in reader.symbols if "dummy" in symbol.attributes)
        own = tuple(reader.declared(symbol) for symbol in reader.symbols if "dummy" not in symbol.attributes)
    except (_NotUnderstood, Refusal):
        return None
    by_level = (array.name for array in reader.symbols if array.rank > 1 and is_by_level(array, kernel, statements))
    texts = (*(text for line in lines for text in line.operands), *(each.type for each in (*own, *dummies)))
    outer = {name for text in texts for name in names_in(text) if "$" in name} | reader.intrinsics
    return SmallCallee(lines, dummies, own, tuple(sorted(outer)), tuple(by_level))


class _Reader:
    def __init__(self, kernel: Kernel) -> None:
        self._kernel, self._project, self._routine = kernel, kernel.code.project, kernel.routine
        self.symbols: dict[Symbol, None] = {}
        self.intrinsics: set[str] = set()
        self._computed_with: set[str] = set()

    def lines(self, elements: list[Element], margin: str = "") -> Iterator[Line]:
        for element in (element for element in elements if not is_remark(element)):
            yield from (Line(margin + _escaped(comment)) for comment in _comments_before(element))
            if isinstance(element, Assignment):
                yield self._line(f"{margin}{{}} = {{}}", element)
            elif isinstance(element, Loop) and element.control and element.footer:
                bounds = ["{}"] * (len(element.control) - 1)
                yield self._line(margin + builder.do("{}", *bounds), element.header)
                yield from self.lines(element.body, margin + "  ")
                yield Line(margin + builder.end("do"))
            elif isinstance(element, If):
                for number, branch in enumerate(element.branches):
                    words = ["else"] * bool(number) + [builder.if_then("{}")] * len(branch.header.expressions)
                    yield self._line(margin + " ".join(words), branch.header)
                    yield from self.lines(branch.body, margin + "  ")
                yield Line(margin + builder.end("if"))
            else:
                raise _NotUnderstood

    def declared(self, symbol: Symbol) -> Declared:
        if "dummy" not in symbol.attributes:
            if symbol.rank or not self._kernel.is_plain(symbol):
                raise _NotUnderstood
            return Declared(symbol.spelling, portable_type(symbol, self._project), ())
        is_plain = symbol.attributes <= {"dummy", "dimension", "intent", "value"} and not symbol.varies
        is_text = symbol.type is None or symbol.type.keyword in ("character", "class", "macro")
        is_changed = (not symbol.rank or "value" in symbol.attributes) and symbol.name in self._kernel.code.written(
            self._routine
        )
        is_reset = symbol.is_derived and symbol.intent == "out"
        if (
            not is_plain
            or is_text
            or is_changed
            or is_reset
            or any(bound.key.endswith(("*", ":")) for bound in symbol.shape)
        ):
            raise _NotUnderstood
        ends = (declared_bounds(symbol, axis) for axis in range(symbol.rank))
        bounds = tuple((self._portable(low), self._portable(high)) for low, high in ends)
        is_number = not symbol.rank and symbol.type and symbol.type.keyword not in ("logical", "type")
        is_operand = is_number and symbol.name in self._computed_with
        return Declared(symbol.name, portable_type(symbol, self._project) if is_operand else "", bounds)

    def _line(self, template: str, statement: Statement) -> Line:
        effects = self._project.effects(statement)
        if effects.unseen or self._kernel.calls(statement) or any(sign in statement.mask for sign in ("'", "[", "(/")):
            raise _NotUnderstood
        loop = statement.parent if isinstance(statement.parent, Loop) and statement is statement.parent.header else None
        for expression in statement.expressions:
            is_plain_bound = loop and expression is not loop.step and not any(sign in expression.key for sign in "/(*")
            self._computed_with |= set() if is_plain_bound else names_in(expression.key)
        rest = statement.source.text[statement.end : statement.source.line_end(statement.end)].strip()
        comment = f" {_escaped(rest)}" if rest.startswith("!") else ""
        return Line(template + comment, tuple(map(self._operand, statement.expressions)))

    def _operand(self, expression: Expression) -> str:
        for name in sorted(names_in(expression.code)):
            meaning = self._project.lookup(name, expression.statement)
            if meaning is None and name in ELEMENTAL_FUNCTIONS:
                self.intrinsics.add(name)
            elif not isinstance(meaning, Symbol) or "undeclared" in meaning.attributes or self._is_reserved(meaning):
                raise _NotUnderstood
            elif not home_module(meaning):
                if meaning.owner is not self._routine or "parameter" in meaning.attributes:
                    raise _NotUnderstood
                self.symbols[meaning] = None
        return self._portable(expression.code)

    def _is_reserved(self, symbol: Symbol) -> bool:
        """Whether the routine may do with it what only its own module can: name a private part, or change it."""
        if any("private" in words(line.mask) for inner in types_within(symbol) for line in inner.statements):
            return True
        return "protected" in symbol.attributes and symbol.name in self._kernel.code.written(self._routine)

    def _portable(self, text: str) -> str:
        return portable(text, self._routine.last, self._project)


def _comments_before(element: Element) -> list[str]:
    comments = _COMMENT.findall(element.source.text, gap_start(element), element.start)
    return [comment for comment in comments if not _HINT.match(comment)]


def _escaped(comment: str) -> str:
    return comment.replace("{", "{{").replace("}", "}}")

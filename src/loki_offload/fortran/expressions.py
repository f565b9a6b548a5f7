"""Parses the expressions of one statement. All that is more than plain arithmetic goes to tree-sitter."""

from __future__ import annotations

import re
import threading
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from loki_offload.diagnostics import Refusal
from loki_offload.fortran.arithmetic import read_arithmetic
from loki_offload.fortran.brackets import items, outside
from loki_offload.fortran.expression_kinds import (
    MAX_NESTING,
    Constructor,
    Keyword,
    Literal,
    Operation,
    Parenthesised,
    Part,
    Range,
    Reference,
)
from loki_offload.fortran.nodes import Expression, Statement
from loki_offload.fortran.reader import Line, masked
from loki_offload.fortran.source import Source

if TYPE_CHECKING:
    import tree_sitter

__all__ = [
    "MAX_NESTING", "Constructor", "Keyword", "Literal", "Operation", "Parenthesised", "Part", "Range", "Reference",
    "parse", "parse_list", "parse_text", "syntax_error",
]  # fmt: skip


def parse_list(statement: Statement, start: int, end: int) -> tuple[Expression, ...]:
    """Parse a span of a statement's code as a list of arguments or subscripts."""
    text = statement.mask[start:end]
    if not text.strip():
        return ()
    if text.isidentifier():
        return (Reference(statement, (Part(text, start, end, end),), end),)
    return read_arithmetic(statement, start, end) or _from_tree(statement, start, end)


def _from_tree(statement: Statement, start: int, end: int) -> tuple[Expression, ...]:
    text = statement.mask[start:end]
    root = _tree(text)
    if root.has_error:
        root = _tree(_respelt(text))
    builder = _Builder(statement, start - len("x=f("))
    arguments = None if root.has_error else root.descendant_for_byte_range(len("x=f"), len("x=f()") + len(text))
    if arguments is None or arguments.type != "argument_list":
        raise syntax_error(statement, start, end)
    return tuple(builder.build(child, 0) for child in arguments.named_children)


def parse(statement: Statement, start: int, end: int) -> Expression:
    """Parse a span of a statement's code as one expression."""
    found = parse_list(statement, start, end)
    if len(found) != 1:
        raise syntax_error(statement, start, end)
    return found[0]


def unbracketed(expression: Expression) -> Expression:
    while isinstance(expression, Parenthesised):
        expression = expression.operands[0]
    return expression


def parse_text(text: str) -> Expression:
    """Parse an expression that stands in no file. Raises a Refusal if it is none."""
    statement = Statement(Source(Path(), text), Line(text, masked(text), [(0, 0)], "", ()))
    return parse(statement, 0, len(text))


def syntax_error(statement: Statement, start: int, end: int) -> Refusal:
    place = statement.fragment(start, end) if start < end <= len(statement.code) else statement
    way_out = "correct it; if it relies on the preprocessor, pass --cpp with your -D and -I flags"
    return place.refusal("syntax-error", "cannot read this as Fortran", way_out)


@lru_cache(maxsize=1024)  # an edited file is read again after each pass, and most of its statements stay
def _tree(arguments: str) -> tree_sitter.Node:
    return _parser().parse(f"x=f({arguments})\nend\n".encode()).root_node


def _respelt(text: str) -> str:
    """Text of the same length in which what the grammar lacks in an argument list is something that it has."""
    text = re.sub(r"(?<=[(,])(\s*)[*&](?=\s*\d+\s*[,)])", r"\1 ", text)  # alternate returns
    text = re.sub(r"\b[boz](?=')|<<<.*>>>", lambda found: " " * len(found.group()), text)  # masked digits; CUDA
    text = re.sub(r"(?<=[(,=])(\s*)%(val|ref)(?=\s*\()", r"\1    ", text)
    text = re.sub(r"(?<=[\d.]_)[\w$]+", lambda kind: kind[0].replace("$", "_"), text)  # as in `0.5_module$kind`
    for start, end in items(text):  # the triplets of FORALL and DO CONCURRENT
        if (index := re.match(r"[\w$]+\s*=(?!=)", text[start:end])) and outside(text, ":", start, end) >= 0:
            text = f"{text[: start + index.end() - 1]},{text[start + index.end() :]}"
    return text


_per_thread = threading.local()


def _parser() -> tree_sitter.Parser:
    parser: tree_sitter.Parser | None = getattr(_per_thread, "parser", None)
    if parser is None:
        import tree_sitter
        import tree_sitter_fortran

        parser = _per_thread.parser = tree_sitter.Parser(tree_sitter.Language(tree_sitter_fortran.language()))
    return parser


_OPERATIONS = frozenset(f"{kind}_expression" for kind in ("math", "logical", "relational", "concatenation", "unary"))
_REFERENCES = frozenset({"call_expression", "derived_type_member_expression"})
_LISTS = frozenset({"array_literal", "complex_literal", "implied_do_loop_expression", "loop_control_expression"})


class _Builder:
    def __init__(self, statement: Statement, shift: int) -> None:
        self.statement, self.shift = statement, shift

    def build(self, node: tree_sitter.Node, depth: int) -> Expression:
        statement, kind = self.statement, node.type
        begin, stop = node.start_byte + self.shift, node.end_byte + self.shift
        if kind == "identifier":
            return Reference(statement, (Part(statement.mask[begin:stop], begin, stop, stop),), stop)
        if depth > MAX_NESTING:
            message = f"this expression is nested more than {MAX_NESTING} deep"
            raise statement.refusal("too-deep", message, "split it with temporary variables")
        if kind in _REFERENCES:
            return self._reference(node, begin, stop, depth + 1)
        if kind in _OPERATIONS:
            return self._operation(node, begin, stop, depth + 1)
        if kind in ("extent_specifier", "assumed_shape"):
            return self._range(node, begin, stop, depth + 1)
        if kind.endswith("_literal") and kind not in _LISTS:
            return Literal(statement, begin, stop)
        children = node.named_children
        if kind == "keyword_argument":
            keyword = Keyword(statement, begin, stop, (self.build(children[1], depth + 1),))
            keyword.name = self._text(children[0])
            return keyword
        operands = tuple(self.build(child, depth + 1) for child in children)
        if kind == "parenthesized_expression":
            return Parenthesised(statement, begin, stop, operands)
        return Constructor(statement, begin, stop, operands) if operands else Literal(statement, begin, stop)

    def _text(self, node: tree_sitter.Node) -> str:
        return self.statement.mask[node.start_byte + self.shift : node.end_byte + self.shift]

    def _reference(self, node: tree_sitter.Node, begin: int, stop: int, depth: int) -> Expression:
        suffixes = []
        while node.type in _REFERENCES:
            node, *_, suffix = node.children
            suffixes.append(suffix)
        parts: list[Part] = []
        substring: tuple[Expression, ...] = ()
        for each in [node, *reversed(suffixes)]:
            end = each.end_byte + self.shift
            if each.type != "argument_list":
                parts.append(Part(self._text(each), each.start_byte + self.shift, end, end))
                continue
            arguments = tuple(self.build(child, depth) for child in each.named_children)
            if parts[-1].arguments is None:
                parts[-1] = Part(*parts[-1][:3], end, arguments)
            else:
                substring += arguments
        reference = Reference(self.statement, tuple(parts), stop, substring)
        if node.type == "identifier":
            return reference
        return Constructor(self.statement, begin, stop, (self.build(node, depth), *reference.operands))

    def _operation(self, node: tree_sitter.Node, begin: int, stop: int, depth: int) -> Expression:
        # Long sums lean to the left, so a loop down that side keeps the recursion shallow.
        operands, operators = [], []
        children = node.children
        while True:
            operands.append(self.build(children[-1], depth))
            operators.append(self._text(children[-2]))
            if len(children) == 2:
                break
            left = children[0]
            if left.type not in _OPERATIONS or left.child_count == 2:
                operands.append(self.build(left, depth))
                break
            children = left.children
        operation = Operation(self.statement, begin, stop, tuple(reversed(operands)))
        operation.operators = tuple(reversed(operators))
        return operation

    def _range(self, node: tree_sitter.Node, begin: int, stop: int, depth: int) -> Expression:
        bounds: list[Expression | None] = [None, None, None]
        position = 0
        for child in node.children:
            if child.is_named:
                bounds[position] = self.build(child, depth)
            else:
                position += self._text(child).count(":")
        extent = Range(self.statement, begin, stop, tuple(bound for bound in bounds if bound))
        extent.lower, extent.upper, extent.step = bounds
        return extent

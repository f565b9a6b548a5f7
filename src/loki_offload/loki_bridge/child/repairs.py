"""Mends Loki's front end where no other spelling would get a construct through. The guard checks the outcome."""

from __future__ import annotations

import re
from typing import Any

from fparser.two import Fortran2003
from loki.backend.fgen import FCodeMapper
from loki.expression import LokiStringifyMapper, symbols
from loki.expression.mixins import StrCompareMixin
from loki.expression.operations import ParenthesisedAdd
from loki.frontend.fparser import FParser2IR

from .progress import Progress


def apply(progress: Progress) -> None:
    visit, pointer_assignment = FParser2IR.visit, FParser2IR.visit_Pointer_Assignment_Stmt
    parenthesis, part_reference = FParser2IR.visit_Parenthesis, FParser2IR.visit_Part_Ref

    def visit_noting_line(self: Any, o: Any, **kwargs: Any) -> Any:
        try:
            return visit(self, o, **kwargs)
        except Exception:
            first = o
            while getattr(first, "item", None) is None and getattr(first, "content", None):
                first = next((each for each in first.content if not isinstance(each, Fortran2003.Comment)), None)
            if getattr(first, "item", None) is not None:
                progress.place.setdefault("within", first.item.span[0])
            raise

    def pointer_assignment_with_bounds(self: Any, o: Any, **kwargs: Any) -> Any:
        node = pointer_assignment(self, o, **kwargs)
        if o.items[1] is None:
            return node
        ranges = tuple(
            symbols.RangeIndex(tuple(None if bound is None else self.visit(bound, **kwargs) for bound in each.items))
            for each in o.items[1].items
        )
        return node.clone(lhs=node.lhs.clone(dimensions=ranges))

    def parenthesis_that_copies(self: Any, o: Any, **kwargs: Any) -> Any:
        inner = parenthesis(self, o, **kwargs)
        call = getattr(o.parent, "parent", None)
        if isinstance(call, Fortran2003.Call_Stmt) and isinstance(inner, (symbols.MetaSymbol, symbols.TypedSymbol)):
            return ParenthesisedAdd((inner,))
        return inner

    def part_or_constructor(self: Any, o: Any, **kwargs: Any) -> Any:
        node = part_reference(self, o, **kwargs)
        if not isinstance(node, symbols.DerivedTypeSymbol) or kwargs.get("parent"):
            return node
        return symbols.InlineCall(node, parameters=self.visit(o.children[1], **kwargs))

    _keep_equivalences()
    _tell_strings_apart()
    FParser2IR.visit = visit_noting_line
    FParser2IR.visit_Part_Ref = part_or_constructor
    # Loki keeps all other input and output statements as text.
    FParser2IR.visit_Flush_Stmt = FParser2IR.visit_Endfile_Stmt = FParser2IR.visit_Intrinsic_Stmt
    FParser2IR.visit_Pointer_Assignment_Stmt = pointer_assignment_with_bounds
    FParser2IR.visit_Parenthesis = parenthesis_that_copies


def _keep_equivalences() -> None:
    """Loki writes .EQV. out with .AND. and .OR., which names each operand twice. Make it a comparison."""
    operation = FParser2IR.create_operation
    operators = {".eqv.": "eq", ".neqv.": "ne"}
    symbols.Comparison.operator_to_name = {**symbols.Comparison.operator_to_name, **operators}

    def operation_or_equivalence(self: Any, op: str, exprs: Any) -> Any:
        if op.lower() in operators:
            return symbols.Comparison(exprs[0], op.lower(), exprs[1])
        return operation(self, op, exprs)

    def printer(comparison: Any) -> Any:
        def map_comparison(self: Any, expr: Any, outer: int, *args: Any, **kwargs: Any) -> Any:
            if expr.operator not in operators:
                return comparison(self, expr, outer, *args, **kwargs)
            left, right = (self.rec(side, 1, *args, **kwargs) for side in (expr.left, expr.right))
            # No operator binds less tightly, so it needs brackets inside any other.
            return f"({left} {expr.operator} {right})" if outer else f"{left} {expr.operator} {right}"

        return map_comparison

    FParser2IR.create_operation = operation_or_equivalence
    for mapper in (FCodeMapper, LokiStringifyMapper):
        mapper.map_comparison = printer(mapper.map_comparison)


def _tell_strings_apart() -> None:
    """Loki compares expressions without regard to case or blanks, and looks a string up in its line in the same way."""
    canonical, string = StrCompareMixin._canonical, FParser2IR.visit_Char_Literal_Constant

    def string_as_parsed(self: Any, o: Any, **kwargs: Any) -> Any:
        return string(self, o, **{**kwargs, "source": None})

    def canonical_outside_strings(value: Any) -> str:
        text = str(value)
        if "'" not in text:
            return str(canonical(text))
        return "".join(part if part[:1] == "'" else canonical(part) for part in re.split(r"('[^']*')", text))

    StrCompareMixin._canonical = staticmethod(canonical_outside_strings)
    FParser2IR.visit_Char_Literal_Constant = string_as_parsed

"""Mends Loki's front end where no other spelling would get a construct through. The guard checks the outcome."""

from __future__ import annotations

from typing import Any

from fparser.two import Fortran2003
from loki.expression import symbols
from loki.expression.operations import ParenthesisedAdd
from loki.frontend.fparser import FParser2IR

from .progress import Progress


def apply(progress: Progress) -> None:
    visit, pointer_assignment = FParser2IR.visit, FParser2IR.visit_Pointer_Assignment_Stmt
    parenthesis = FParser2IR.visit_Parenthesis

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

    FParser2IR.visit = visit_noting_line
    FParser2IR.visit_Pointer_Assignment_Stmt = pointer_assignment_with_bounds
    FParser2IR.visit_Parenthesis = parenthesis_that_copies

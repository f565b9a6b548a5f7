"""Loki's printer, with one statement on a line. The parent breaks long lines, which Loki does unsafely."""

from __future__ import annotations

import re
from typing import Any

from loki import ir
from loki.backend import FortranStyle, IFSFortranStyle
from loki.backend.cufgen import CudaFortranCodegen
from loki.backend.fgen import FortranCodegen

_CONTINUATION = re.compile(r"&\s*(?:!\$\w+\s*)?&?")
_STRAY_SELECTOR = re.compile(r", (?=\((?:KIND|LEN)=)")


class _Printer(FortranCodegen):  # type: ignore[misc]
    def visit_Pragma(self, o: Any, **kwargs: Any) -> Any:
        # Loki's own takes the clauses apart, and loses some.
        if o.content is None:
            return o.source.string
        return f"{self.indent}!${o.keyword} {_CONTINUATION.sub(' ', o.content).strip()}"

    def visit_ProcedureDeclaration(self, o: Any, **kwargs: Any) -> Any:
        # Loki's own prints the kind of an EXTERNAL function as if it were an attribute.
        return _STRAY_SELECTOR.sub("", super().visit_ProcedureDeclaration(o, **kwargs), count=1)

    def visit_DataDeclaration(self, o: Any, **kwargs: Any) -> Any:
        # Loki's own puts each of several variables on a line of its own.
        return super().visit_DataDeclaration(o, **kwargs).replace("\n", ", ")

    def visit_Conditional(self, o: Any, **kwargs: Any) -> Any:
        if not o.inline:
            return super().visit_Conditional(o, **kwargs)
        # A pass may have put several statements, or none, in the place of the one.
        action = (self.visit(o.body, **kwargs) or "").strip()
        if len(o.body) == 1 and action and "\n" not in action and not isinstance(o.body[0], _NO_ACTION):
            return self.format_line("IF (", self.visit(o.condition, **kwargs), ") ", action)
        return super().visit_Conditional(o.clone(inline=False), **kwargs)


class _CudaPrinter(_Printer, CudaFortranCodegen):  # type: ignore[misc]
    pass


_NO_ACTION = (ir.Comment, ir.CommentBlock, ir.Pragma, ir.Conditional)


def printed(source: Any, style: str | None, cuf: bool) -> str:
    layout = (IFSFortranStyle if style == "ifs" else FortranStyle)(linewidth=10**9)
    return f"{(_CudaPrinter if cuf else _Printer)(style=layout).visit(source) or ''}\n"

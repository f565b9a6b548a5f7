"""Loki 0.4.0 has nodes for statements that 0.3.7 keeps as text. One that its node cannot hold stays text."""

from __future__ import annotations

from typing import Any

from loki import fgen
from loki.frontend.fparser import FParser2IR

_KINDS = ("Save", "Return", "Cycle", "Exit", "Stop", "Print", "Format", "Implicit", "Goto")


def apply() -> None:
    for name in (f"visit_{kind}_Stmt" for kind in _KINDS if hasattr(FParser2IR, "visit_Generic_Stmt")):
        setattr(FParser2IR, name, _or_as_text(getattr(FParser2IR, name)))


def _or_as_text(as_node: Any) -> Any:
    def visit(self: Any, o: Any, **kwargs: Any) -> Any:
        text = self.visit_Generic_Stmt(o, **kwargs)
        try:
            node = as_node(self, o, **kwargs)
            return node if _outline(node) == _outline(text) else text
        except Exception:
            return text

    return visit


def _outline(node: Any) -> str:
    """The guard compares the rest."""
    return "".join(fgen(node).replace("&", "").replace('"', "'").lower().split())

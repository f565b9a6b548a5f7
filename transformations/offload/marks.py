"""The marks that keep the places of a plan's entries while the text around them changes. They say nothing else."""

from __future__ import annotations

import re

from loki_offload.fortran import Directive

_KEY = re.compile(r"\bplanned\(\s*(\w+)")


def mark(key: str, words: str = "") -> str:
    return " ".join(filter(None, ["!$loki", words, f"planned({key})"]))


def key_of(directive: Directive) -> str:
    """The key of a mark, or "" for any other directive."""
    found = _KEY.search(directive.mask) if directive.sentinel == "loki" else None
    return found[1] if found else ""


def may_have_marks(text: str) -> bool:
    return "planned(" in text or "PLANNED(" in text

"""Mends where Loki ends a unit's opening comments and its declarations, as passes put new statements there."""

from __future__ import annotations

import re
from typing import Any

from loki import ir
from loki.frontend import fparser

# As the parent writes it (handed.py). It stands for a statement of the user's, such as DIMENSION or PRIVATE.
_MARKER = "!loki-offload:kept"


def apply() -> None:
    comments_from = fparser._get_comments_from_section

    def taken_from(spec: Any, include_pragmas: bool = False, reverse: bool = False) -> Any:
        opening = _conditional_of_body(spec) if reverse else ()
        taken = tuple(comments_from(spec, include_pragmas, reverse))
        if not any(_MARKER in comment.text for comment in _single(taken) if isinstance(comment, ir.Comment)):
            return (*taken, *opening)
        taken = _single(taken)
        marks = [index for index, node in enumerate(taken) if _MARKER in getattr(node, "text", "")]
        if reverse:
            spec._update(body=(*spec.body, *taken[: marks[-1] + 1]))
            return (*taken[marks[-1] + 1 :], *opening)
        spec._update(body=(*taken[marks[0] :], *spec.body))
        return taken[: marks[0]]

    fparser._get_comments_from_section = taken_from


def _single(nodes: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(each for node in nodes for each in (node.comments if isinstance(node, ir.CommentBlock) else (node,)))


def _conditional_of_body(spec: Any) -> tuple[Any, ...]:
    """Take out an `#if` that follows the declarations and ends in the body."""
    start, depth = len(spec.body), 0
    for index, node in reversed(list(enumerate(spec.body))):
        if not isinstance(node, (ir.Comment, ir.CommentBlock, ir.Pragma, ir.PreprocessorDirective)):
            break
        word = re.match(r"\s*#\s*(if|endif)", node.text) if isinstance(node, ir.PreprocessorDirective) else None
        if word and word[1] == "if" and not depth:
            start = index
        elif word:
            depth += 1 if word[1] == "endif" else -1
    moved = tuple(spec.body[start:])
    spec._update(body=spec.body[:start])
    return moved

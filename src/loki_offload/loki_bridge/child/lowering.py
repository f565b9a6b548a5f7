"""Keeps the PragmaModel inside one of Loki's pipelines from dropping clauses of data directives."""

from __future__ import annotations

import re
from collections import Counter
from typing import Any

_DATA = re.compile(r"\s*(end\s+|exit\s+)?((?:un)?structured-data|device-present|device-ptr|update)(?![\w-])(.*)", re.I)
_REGIONS = ("structured-data", "device-present", "device-ptr")


def leave_lossy_directives(transformation: Any) -> None:
    """A directive that it would not spell in full stays neutral, with its end, and the parent lowers it later."""
    if type(transformation).__name__ != "PragmaModelTransformation":
        return
    spellings_of = transformation._create_pragma_map

    def faithful_spellings(pragmas: list[Any]) -> dict[Any, Any]:
        spellings: dict[Any, Any] = spellings_of(pragmas)
        left: list[bool] = []
        for pragma in pragmas:
            if not (found := _DATA.fullmatch(pragma.content or "")):
                continue
            if (found.group(1) or "").lower().startswith("end"):
                leave = bool(left) and left.pop()
            else:
                leave = pragma.source is not None and not _says_all(spellings.get(pragma), found.group(3))
                left += [leave] if found.group(2).lower() in _REGIONS else []
            if leave:
                spellings.pop(pragma, None)
        return spellings

    transformation._create_pragma_map = faithful_spellings


def _says_all(spelling: Any, clauses: str) -> bool:
    return spelling is not None and not _words(clauses) - _words(spelling.content)


def _words(clauses: str) -> Counter[str]:
    """The words in brackets, and those clauses that mean something without any."""
    words: Counter[str] = Counter()
    depth = 0
    for token in re.findall(r"\w+|[()]", clauses.lower()):
        depth += (token == "(") - (token == ")")
        if (depth and token not in "()") or token in ("finalize", "async", "wait", "if"):
            words[token] += 1
    return words

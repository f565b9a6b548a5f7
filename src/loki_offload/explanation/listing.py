"""A source before and after, side by side, as HTML."""

from __future__ import annotations

import re
from difflib import SequenceMatcher
from html import escape
from itertools import zip_longest

from loki_offload.explanation.report import printable

_CONTEXT = 3


def listing(before: str, after: str, anchor: str) -> tuple[str, int, int]:
    """The rows, and the numbers of lines added and removed. Line N of the original has the id `<anchor>-N`."""
    old, new = (re.split(r"\r\n?|\n", text.rstrip("\r\n")) if text else [] for text in (before, after))

    def cell(lines: list[str], index: int | None, change: str) -> str:
        if index is None:
            return '<i></i><code class="void"></code>'
        name = f' id="{anchor}-{index + 1}"' if lines is old else ""
        return f'<i>{index + 1}</i><code{name} class="{change}">{escape(printable(lines[index]))}</code>'

    parts, added, removed = [], 0, 0
    for tag, old_start, old_end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
        same = tag == "equal"
        rows = [
            f"<div>{cell(old, left, '' if same else 'removed')}{cell(new, right, '' if same else 'added')}</div>"
            for left, right in zip_longest(range(old_start, old_end), range(new_start, new_end))
        ]
        head, tail = _CONTEXT * bool(old_start), len(rows) - _CONTEXT * (old_end < len(old))
        if not same:
            added, removed = added + new_end - new_start, removed + old_end - old_start
        elif tail - head > 2 * _CONTEXT and old != new:
            summary = f"<summary>{tail - head} unchanged lines</summary>"
            rows[head:tail] = [f'<details class="fold">{summary}{"".join(rows[head:tail])}</details>']
        parts += rows
    return "\n".join(parts), added, removed

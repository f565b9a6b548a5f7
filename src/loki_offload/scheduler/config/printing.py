"""Located values as YAML text. PyYAML cannot write comments, which is what this is for."""

from __future__ import annotations

import json
import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping

from loki_offload.diagnostics import Location
from loki_offload.scheduler.config.tree import Value
from loki_offload.scheduler.config.yaml_reader import WORDS

_WIDTH = 100
_PLAIN = re.compile(r"[A-Za-z_][\w./%*-]*", re.ASCII)


def with_origins(tree: Value) -> str:
    """Each value with the file and line that it comes from."""
    lines = list(_lines(tree, ""))
    width = min(max((len(text) for text, _, _ in lines), default=0), 60)
    return "".join(
        f"{text:{width}}  # {place.path}:{place.line}\n" if complete else f"{text}\n" for text, place, complete in lines
    )


def as_yaml(tree: Value, comments: Mapping[int, str]) -> str:
    """`comments` are by line. Each goes above the entry that was on its line, or else on the next."""
    lines = list(_lines(tree, ""))
    numbers = sorted({place.line for _, place, _ in lines})
    above: dict[int, list[str]] = {}
    for number, comment in comments.items():
        index = bisect_left(numbers, number)
        above.setdefault(numbers[index] if index < len(numbers) else 0, []).append(comment)
    written: list[str] = []
    for text, place, _ in lines:
        margin = text[: len(text) - len(text.lstrip())]
        written += [""] if written and not margin else []
        written += [*(margin + comment for comment in above.pop(place.line, ())), text]
    return "".join(f"{line}\n" for line in [*written, *above.get(0, ())])


def _lines(value: Value, margin: str) -> Iterator[tuple[str, Location, bool]]:
    """The lines of a table or list, each with its place and whether it holds a whole value."""
    heads = [f"{yaml_name(key)}:" for key in value.table] or ["-"] * len(value.items)
    children = value.table.values() if isinstance(value.data, dict) else value.items
    for head, child in zip(heads, children, strict=False):
        short = _inline(child)
        if short is not None and (len(margin + head + short) < _WIDTH or not isinstance(child.data, list)):
            yield f"{margin}{head} {short}".rstrip(), child.place, True
        elif not child.data:
            yield f"{margin}{head} []", child.place, True
        elif head == "-" and child.table:
            (text, place, complete), *rest = _lines(child, margin + "  ")
            yield from [(f"{margin}- {text.lstrip()}", place, complete), *rest]
        else:
            yield margin + head, child.place, False
            yield from _lines(child, margin + "  ")


def _inline(value: Value) -> str | None:
    """A scalar, or a list of them that was written on one line."""
    if isinstance(value.data, dict):
        return None if value.data else "{}"
    if isinstance(value.data, list):
        if any(isinstance(each.data, dict | list) or each.location.line != value.location.line for each in value.data):
            return None
        return f"[{', '.join(_inline(each) or '~' for each in value.data)}]"
    if isinstance(value.data, str):
        return yaml_name(value.data)
    if value.spelling is not None:
        return value.spelling
    return json.dumps(value.data).replace("Infinity", ".inf").replace("NaN", ".nan")


def yaml_name(text: str) -> str:
    if _PLAIN.fullmatch(text) and text.lower() not in WORDS:
        return text
    if text.isprintable():
        return "'" + text.replace("'", "''") + "'"
    return '"' + "".join(each if each.isalnum() or each == " " else f"\\U{ord(each):08x}" for each in text) + '"'

"""YAML text to located values. It is built from the parser's events, so no tag can construct an object."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from loki_offload.diagnostics import Diagnostic, Location, Refusal, suggest
from loki_offload.scheduler.config.tree import MAX_DEPTH, MAX_VALUES, Value, duplicate_key, too_complex

WORDS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False, "null": None, "~": None}
_INTEGER = re.compile(r"[-+]?[0-9][0-9_]{0,40}")
_REAL = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
# YAML forbids tabs only as indentation, but PyYAML takes none outside quotes. The group holds those that stay.
_TABS = re.compile(r"""(^ *+\t[ \t]*+(?![#\n]|\Z)|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')|\t""", re.MULTILINE)
_STANDARD_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "null", "seq", "map")}


def read_yaml(text: str, path: Path, problems: list[Diagnostic]) -> Value:
    """Raises a Refusal if the text cannot be parsed; lesser faults go to `problems`."""
    reader = _Reader(_TABS.sub(lambda found: found[1] or " ", text) if "\t" in text else text, path, problems)
    try:
        return reader.document()
    except yaml.MarkedYAMLError as error:
        raise Refusal(reader.syntax_error(error)) from None
    except (yaml.YAMLError, ValueError, OverflowError) as error:  # PyYAML lets chr() fail on a bad `\U` escape
        raise Refusal(Diagnostic("config-syntax", str(error), reader.reached, "correct the YAML here")) from None


class _Reader:
    def __init__(self, text: str, path: Path, problems: list[Diagnostic]) -> None:
        self._path, self._lines, self._problems = path, text.split("\n"), problems
        self._events = yaml.parse(text, Loader=yaml.SafeLoader)
        self._anchors: dict[str, tuple[Value, int, int] | None] = {}  # value, size and height; None while open
        self._size = self._deepest = 0
        self.reached = Location(path, 1)

    def document(self) -> Value:
        root = None
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                value = self._value(next(self._events), 0)
                if root is not None and not value.is_empty:
                    way_out = "remove the `---`, or move the rest to a file of its own and use `extends`"
                    raise Refusal(value.error("config-syntax", "a second YAML document starts here", way_out))
                root = root or value
        return root or Value(None, self.reached)

    def syntax_error(self, error: yaml.MarkedYAMLError) -> Diagnostic:
        place = self._locate(error.problem_mark or error.context_mark)
        here = place.text[place.column - 1 :]
        if here.startswith("\t"):
            return Diagnostic("config-tab", "YAML does not allow a tab here", place, "indent with spaces")
        way_out = "check the indentation, brackets and quotes here and on the line before"
        if here.startswith("```"):
            way_out = "take out the Markdown fence around the configuration"
        elif re.match(r"[%*@`]", here) or "alias" in (error.context or ""):
            way_out = "put a value that starts with `%` or `*` in quotes"
        start = error.context_mark
        notes = (f"{error.context} at {self._locate(start)}",) if start and error.context else ()
        return Diagnostic("config-syntax", f"not valid YAML: {error.problem}", place, way_out, notes)

    def _value(self, event: Any, depth: int) -> Value:
        place = self.reached = self._locate(event.start_mark, event.end_mark)
        if isinstance(event, yaml.AliasEvent):
            return self._alias(str(event.anchor), place, depth)
        size_before, deepest_before, self._deepest = self._size, self._deepest, depth
        self._count(1, depth, place)
        if event.tag not in (None, "!", *_STANDARD_TAGS):
            way_out = "remove it; to run your own pass, name it with `module` and `classname`"
            message = f"the tag `{event.tag.replace('tag:yaml.org,2002:', '!!')}` is not allowed"
            self._problems.append(Diagnostic("config-tag", message, place, way_out))
        if event.anchor:
            self._anchors[event.anchor] = None
        if isinstance(event, yaml.ScalarEvent):
            unquoted = not event.style and event.tag != "tag:yaml.org,2002:str"
            value = Value(_scalar(event.value), place, None, event.value) if unquoted else Value(event.value, place)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = Value(self._children(depth), place)
        else:
            value = Value(self._table(self._children(depth)), place)
        if event.anchor:
            self._anchors[event.anchor] = value, self._size - size_before, self._deepest - depth
        self._deepest = max(self._deepest, deepest_before)
        return value

    def _children(self, depth: int) -> list[Value]:
        children = []
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            children.append(self._value(event, depth + 1))
        return children

    def _table(self, children: list[Value]) -> dict[str, Value]:
        table: dict[str, Value] = {}
        inherited: dict[str, Value] = {}
        for key, value in zip(children[::2], children[1::2], strict=True):
            if key.spelling == "<<" and all(isinstance(each.data, dict) for each in value.items):
                for each in reversed(value.items):
                    inherited.update(each.table)
            elif key.text is None:
                self._problems.append(key.error("wrong-type", "a key must be a name", "write `name: value`"))
            elif key.text in table:
                self._problems.append(duplicate_key(key.text, key.location, table[key.text].place))
            else:
                location = key.location if value.spelling == "" else value.location
                table[key.text] = replace(value, location=location, key_location=key.location)
        return {**inherited, **table}

    def _alias(self, name: str, place: Location, depth: int) -> Value:
        if name not in self._anchors:
            way_out = "put a pattern that starts with `*` in quotes"
            way_out += f"; for an alias, {suggest(name, self._anchors)}" if self._anchors else ""
            raise Refusal(Diagnostic("config-syntax", f"no anchor is named `{name}`", place, way_out))
        anchor = self._anchors[name]
        if anchor is None:
            raise Refusal(too_complex(place))
        value, size, height = anchor
        self._count(size, depth + height, place)
        return value

    def _count(self, size: int, depth: int, place: Location) -> None:
        self._size += size
        self._deepest = max(self._deepest, depth)
        if self._size > MAX_VALUES or depth > MAX_DEPTH:
            raise Refusal(too_complex(place))

    def _locate(self, start: Any, end: Any = None) -> Location:
        line = min(start.line, len(self._lines) - 1)
        width = end.column - start.column if end and end.line == start.line else 1
        return Location(self._path, line + 1, start.column + 1, self._lines[line], width)


def _scalar(text: str) -> object:
    if not text or text.lower() in WORDS:
        return WORDS.get(text.lower())
    if text in (".inf", "-.inf", ".nan"):
        return float(text.replace(".", ""))
    if _INTEGER.fullmatch(text):
        return int(text.replace("_", ""))
    return float(text) if len(text) < 60 and _REAL.fullmatch(text) else text

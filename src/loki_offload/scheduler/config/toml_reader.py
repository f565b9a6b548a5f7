"""TOML text to located values. `tomllib` gives the data but no places, so a light scan of the text finds those."""

from __future__ import annotations

import re
import tomllib
from bisect import bisect_right
from pathlib import Path
from typing import Any

from loki_offload.diagnostics import Diagnostic, Location, Refusal
from loki_offload.scheduler.config.tree import MAX_DEPTH, MAX_VALUES, Value, duplicate_key, too_complex

_TOKEN = re.compile(
    r"""\#[^\n]* | \"\"\"(?:[^"\\]|\\[\s\S]|"(?!""))*+"{0,5} | '''(?:[^']|'(?!''))*+'{0,5}
    | "(?:[^"\\\n]|\\.)*+"? | '[^'\n]*+'? | [\w+:-]+ | [^ \t]""",
    re.VERBOSE,
)
_ERROR = re.compile(r"(.*) \(at (?:line (\d+), column (\d+)|end of document)\)", re.DOTALL)
_Key = tuple[str | int, ...]


def read_toml(text: str, path: Path) -> Value:
    """Raises a Refusal if the text cannot be parsed."""
    places = _Places(text, path)  # first, as it refuses nesting on which tomllib would run out of stack
    try:
        data = tomllib.loads(text)
    except ValueError as error:
        raise Refusal(*places.duplicates or [places.syntax_error(str(error))]) from None
    return places.attach(data, (), Location(path, 1))


def comments_of(text: str) -> dict[int, str]:
    """The comments of valid TOML, by line."""
    comments, line = {}, 1
    for token in _TOKEN.findall(text):
        if token[0] == "#":
            comments[line] = token.rstrip()
        line += token.count("\n")
    return comments


class _Places:
    """Where each key and value is. Invalid text gives some places too, as it is scanned before it is checked."""

    def __init__(self, text: str, path: Path) -> None:
        self._path, self._lines = path, text.split("\n")
        self._starts = [0, *(found.end() for found in re.finditer("\n", text))]
        self._tokens = [token for token in _TOKEN.finditer(text) if token[0][0] != "#"]
        self._at = 0
        self._keys: dict[_Key, Location] = {}
        self._values: dict[_Key, Location] = {}
        self._counts: dict[_Key, int] = {}  # the index of the latest table in each list of tables
        self.duplicates: list[Diagnostic] = []
        table: _Key = ()
        while self._peek():
            if self._peek() == "[":
                table = self._header()
            elif self._peek() != "\n":
                self._pair(table)
            self._skip_to("\n")
            self._at += 1

    def attach(self, data: Any, key: _Key, around: Location) -> Value:
        place = self._values.get(key) or self._keys.get(key, around)
        if isinstance(data, dict):
            data = {name: self.attach(each, (*key, name), place) for name, each in data.items()}
        elif isinstance(data, list):
            data = [self.attach(each, (*key, index), place) for index, each in enumerate(data)]
        elif not isinstance(data, str | int | float):
            data = data.isoformat()
        return Value(data, place, self._keys.get(key))

    def syntax_error(self, message: str) -> Diagnostic:
        found = _ERROR.fullmatch(message)
        cause, line, column = found.groups() if found else (message, None, None)
        number = int(line or len(self._lines))
        place = Location(self._path, number, int(column or 1), self._lines[number - 1])
        way_out = "check the quotes, commas and brackets here; strings need quotes, and `true` is in lower case"
        return Diagnostic("config-syntax", f"not valid TOML: {cause}", place, way_out)

    def _header(self) -> _Key:
        start = self._at
        while self._peek() == "[":
            self._at += 1
        repeated = self._at - start > 1
        key = self._key(())
        if repeated:
            self._counts[key] = self._counts.get(key, -1) + 1
            key = (*key, self._counts[key])
        self._define(key, self._locate(start + 1 + repeated))
        return key

    def _pair(self, table: _Key) -> None:
        start = self._at
        key = self._key(table)
        if self._peek() == "=":
            self._at += 1
            self._value(key, self._locate(start))

    def _key(self, table: _Key) -> _Key:
        key = table
        while self._peek() not in ("", "\n", "=", "]", "}", ","):
            if self._peek() != ".":
                key = (*key, self._counts[key]) if key in self._counts else key
                key = (*key, self._peek().strip("'\""))
                self._keys.setdefault(key, self._locate(self._at))
                self._check_limits(key)
            self._at += 1
        return key

    def _value(self, key: _Key, key_place: Location | None = None) -> None:
        self._check_limits(key)
        if key_place:
            self._define(key, key_place)
        self._values[key] = self._locate(self._at)
        closing = {"[": "]", "{": "}"}.get(self._peek())
        if closing is None:
            self._skip_to("\n", ",", "]", "}")
            return
        self._at += 1
        count = 0
        while self._peek() not in ("", "]", "}"):
            if self._peek() in (",", "\n", "="):
                self._at += 1
            elif closing == "}":
                self._pair(key)
            else:
                self._value((*key, count))
                count += 1
        self._at += 1

    def _define(self, key: _Key, place: Location) -> None:
        if key and key in self._values:
            self.duplicates.append(duplicate_key(str(key[-1]), place, self._keys.get(key, place)))
        self._values[key] = place

    def _check_limits(self, key: _Key) -> None:
        if len(key) > MAX_DEPTH or len(self._values) > MAX_VALUES:
            raise Refusal(too_complex(self._locate(self._at)))

    def _peek(self) -> str:
        return self._tokens[self._at][0] if self._at < len(self._tokens) else ""

    def _skip_to(self, *ends: str) -> None:
        while self._peek() not in ("", *ends):
            self._at += 1

    def _locate(self, index: int) -> Location:
        token = self._tokens[min(index, len(self._tokens) - 1)]
        line = bisect_right(self._starts, token.start())
        column = token.start() - self._starts[line - 1] + 1
        return Location(self._path, line, column, self._lines[line - 1], len(token[0]))

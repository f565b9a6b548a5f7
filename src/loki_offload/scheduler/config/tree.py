"""Configuration data that remembers where each value was written."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from loki_offload.diagnostics import Diagnostic, Location, suggest

MAX_DEPTH = 50
MAX_VALUES = 50_000


@dataclass(frozen=True)
class Value:
    """`data` is a dict or list of Values, or a scalar.

    `spelling` is the text of an unquoted YAML scalar, so that `no` can stay a name where a name is expected.
    """

    data: Any
    location: Location
    key_location: Location | None = None
    spelling: str | None = None

    @property
    def place(self) -> Location:
        """Where the key is written, or else the value."""
        return self.key_location or self.location

    @property
    def table(self) -> dict[str, Value]:
        """The entries, or none if this is not a table."""
        return self.data if isinstance(self.data, dict) else {}

    @property
    def items(self) -> list[Value]:
        """The elements of a list. A single value stands for a list of one."""
        if isinstance(self.data, list):
            return self.data
        return [] if self.is_empty else [self]

    @property
    def is_empty(self) -> bool:
        return self.data is None and self.spelling in (None, "", "~")

    @property
    def text(self) -> str | None:
        """The value as a name, if it can be one."""
        if isinstance(self.data, str):
            return self.data
        return None if self.is_empty else self.spelling

    def plain(self) -> Any:
        """Ordinary Python data, for a reader whose types we do not know. In a list, YAML's words stay names."""
        if isinstance(self.data, dict):
            return {key: value.plain() for key, value in self.data.items()}
        if isinstance(self.data, list):
            return [each.spelling if each._is_yaml_word() else each.plain() for each in self.data]
        return self.data

    def names(self) -> str | list[str | None] | None:
        """A name, or a list of names, as it is spelt."""
        return [each.text for each in self.data] if isinstance(self.data, list) else self.text

    def error(self, code: str, message: str, way_out: str) -> Diagnostic:
        return Diagnostic(code, message, self.location, way_out)

    def _is_yaml_word(self) -> bool:
        return (self.spelling or "").lower() in ("yes", "no", "on", "off", "null")


def merged(base: Value, override: Value) -> Value:
    """Tables are merged key by key; anything else is replaced."""
    if isinstance(base.data, dict) and override.is_empty:
        return base
    if not (isinstance(base.data, dict) and isinstance(override.data, dict)):
        return override
    table = dict(base.data)
    for key, value in override.data.items():
        table[key] = merged(table[key], value) if key in table else value
    return replace(override, data=table)


def unknown_key(key: str, value: Value, known: Any, owner: str) -> Diagnostic:
    name, colon, _ = key.partition(":")
    way_out = f"put a space after `{name}:`" if colon and name in known else suggest(key, known)
    return Diagnostic("unknown-key", f"{owner} has no key `{key}`", value.place, way_out)


def duplicate_key(key: str, place: Location, first: Location) -> Diagnostic:
    notes = (f"it is first given at {first}",)
    return Diagnostic("duplicate-key", f"`{key}` is given twice", place, "keep one, or merge the two", notes)


def too_complex(place: Location) -> Diagnostic:
    message = f"the configuration nests more than {MAX_DEPTH} levels or expands to more than {MAX_VALUES:,} values"
    return Diagnostic("config-limit", message, place, "flatten it, and remove aliases that hold themselves or multiply")

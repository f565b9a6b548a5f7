"""Dataclasses and named tuples as JSON, and back. The class comes from the caller, so that reading runs no code."""

from __future__ import annotations

import json
from collections.abc import Mapping, Set
from dataclasses import fields, is_dataclass
from pathlib import PurePath
from typing import Any, TypeVar

T = TypeVar("T")


def _simpler(value: object) -> object:
    if is_dataclass(value) and not isinstance(value, type):
        return {each.name: getattr(value, each.name) for each in fields(value) if each.compare}
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Set):
        return sorted(value, key=to_json)
    return str(value) if isinstance(value, PurePath) else repr(value)


to_json = json.JSONEncoder(separators=(",", ":"), default=_simpler, skipkeys=True, check_circular=False).encode


def from_plain(data: Any, kind: type[T]) -> T:
    import msgspec  # a first run has nothing to read

    return msgspec.convert(data, kind, dec_hook=lambda path, text: path(text))

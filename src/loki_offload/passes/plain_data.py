"""Dataclasses and named tuples as JSON, and back. The class comes from the caller, so that reading runs no code."""

from __future__ import annotations

import json
from collections.abc import Mapping, Set
from dataclasses import fields, is_dataclass
from functools import lru_cache
from pathlib import PurePath
from typing import Any, TypeVar

T = TypeVar("T")


@lru_cache(maxsize=1024)
def _field_names(kind: type) -> list[str] | None:
    return [each.name for each in fields(kind) if each.compare] if is_dataclass(kind) else None


def _simpler(value: object) -> object:
    kind: type = type(value)
    if (names := _field_names(kind)) is not None:
        return {name: getattr(value, name) for name in names}
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Set):
        return sorted(value, key=to_json)
    return str(value) if isinstance(value, PurePath) else repr(value)


to_json = json.JSONEncoder(separators=(",", ":"), default=_simpler, skipkeys=True, check_circular=False).encode


def from_plain(data: Any, kind: type[T]) -> T:
    import msgspec  # a first run has nothing to read

    return msgspec.convert(data, kind, dec_hook=lambda path, text: path(text))

"""The small values that passes and their steps leave for each other."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeVar, dataclass_transform

T = TypeVar("T")


@dataclass_transform(frozen_default=True)
def plain_data(kind: type[T]) -> type[T]:
    """Makes a dataclass that compares by value. Compiling these methods for each class would slow every start."""
    for name, method in {"__eq__": _equal, "__hash__": _hash, "__repr__": _text}.items():
        setattr(kind, name, method)
    return dataclass(repr=False, eq=False)(kind)


def _equal(first: object, second: object) -> bool:
    return type(first) is type(second) and vars(first) == vars(second)


def _hash(value: object) -> int:
    return hash(tuple(vars(value).values()))


def _text(value: object) -> str:
    return f"{type(value).__name__}({vars(value)})"

"""A named pipeline takes the options of its passes, and hands each to every pass that has it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import field, fields
from typing import Any, TypeVar, get_type_hints

from loki_offload.passes import Transformation

T = TypeVar("T")


def with_options_of(*passes: type[Any]) -> Callable[[type[T]], type[T]]:
    """Goes below `@dataclass`. Options that the class lacks are added as keywords, as the first pass has them."""

    def extend(pipeline: type[T]) -> type[T]:
        for kind in passes:
            hints = get_type_hints(kind)
            for option in fields(kind):
                if not hasattr(pipeline, option.name):
                    pipeline.__annotations__[option.name] = hints[option.name]
                    setattr(pipeline, option.name, field(default=option.default, kw_only=True))
        setattr(pipeline, "_options_from", passes)  # noqa: B010 (their docstrings describe these options)
        return pipeline

    return extend


def configured(kind: type[Transformation], pipeline: Transformation, **defaults: object) -> Transformation:
    """A pass with the options that its pipeline has for it. None stands for the default."""
    options = {option.name: getattr(pipeline, option.name) for option in fields(kind)}
    return kind(**defaults | {name: value for name, value in options.items() if value is not None})

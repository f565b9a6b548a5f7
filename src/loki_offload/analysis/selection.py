"""Which routines a run works on: the `default` and `routines` sections of a configuration."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

from loki_offload.diagnostics import Location


@dataclass(frozen=True)
class Selection:
    """Item keys for all routines, and for single ones by `name` or `module#name` in lower case: the seeds.

    The key `options` maps the name of a pass to the options that it takes for that routine.
    """

    routines: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    default: Mapping[str, Any] = field(default_factory=dict)
    locations: Mapping[str, Location] = field(default_factory=dict)  # where each routine is named, for messages

    @classmethod
    def of_drivers(cls, names: Iterable[str], **default: Any) -> Selection:
        """These drivers, with all that they call as kernels."""
        keys = {"role": "kernel", "expand": True, **default}
        return cls({name.lower(): {"role": "driver"} for name in names}, keys)

    def keys_for(self, qualified_name: str) -> dict[str, Any]:
        short = qualified_name.rpartition("#")[2]
        return {**self.default, **self.routines.get(short, {}), **self.routines.get(qualified_name, {})}


def listed(names: Iterable[str], patterns: Iterable[str]) -> bool:
    """Whether any of the names that a callee goes by matches a pattern."""
    return any(fnmatchcase(name, pattern.lower()) for pattern in patterns for name in names)

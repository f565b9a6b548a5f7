"""Which routines a run works on: the `default` and `routines` sections of a configuration."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import translate
from functools import lru_cache
from typing import Any

from loki_offload.diagnostics import Location

# FIELD API's own procedures run on the host, whatever the configuration lists.
FIELD_API = (
    "*%update_view", "*%get_view", "*%get_dims", "*%get_device_data_*", "*%get_host_data_*", "*%sync_host_*",
    "*%sync_device_*", "*%delete_device_data", "*%create_device_data", "field_new", "field_delete", "field_resize",
    "get_stack_member",
    "sget_device_data_*", "sget_host_data_*", "wait_for_async_queue",
)  # fmt: skip


@dataclass(frozen=True)
class Selection:
    """Item keys for all routines, and for single ones by `name` or `module#name` in lower case.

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

    @property
    def seeds(self) -> list[str]:
        """Where the call tree starts: at every entry, but for one that is no driver and has `seed_routine` off."""
        entries = ((name, self.keys_for(name)) for name in self.routines)
        return [name for name, keys in entries if keys.get("role") == "driver" or keys.get("seed_routine") is not False]

    def keys_for(self, qualified_name: str) -> dict[str, Any]:
        short = qualified_name.rpartition("#")[2]
        return {**self.default, **self.routines.get(short, {}), **self.routines.get(qualified_name, {})}

    def excluded_by(self, keys: Mapping[str, Any]) -> tuple[str, ...]:
        """The patterns of the callees that are not followed from a routine with these keys."""
        return (*FIELD_API, *self.default.get("disable", ()), *keys.get("disable", ()), *keys.get("block", ()))

    def disabling(self, qualified_name: str, callees: Iterable[str]) -> Selection:
        """The same, but these callees of one routine are host code that is not followed."""
        short = qualified_name.rpartition("#")[2]
        seed = short if short in self.routines and qualified_name not in self.routines else qualified_name
        disabled = [*self.keys_for(qualified_name).get("disable", ()), *callees]
        return replace(self, routines={**self.routines, seed: {**self.routines.get(seed, {}), "disable": disabled}})


@dataclass(frozen=True)
class NotingSelection(Selection):
    """What a task sees of a selection: not the list of routines, and the keys of one only by a question."""

    whole: Selection = field(default_factory=Selection)
    asked: dict[tuple[str, ...], None] = field(default_factory=dict)

    def keys_for(self, qualified_name: str) -> dict[str, Any]:
        self.asked["keys", qualified_name] = None
        return self.whole.keys_for(qualified_name)


def listed(names: Iterable[str], patterns: Iterable[str]) -> bool:
    """Whether any of the names that a callee goes by matches a pattern."""
    return any(map(_any_of(tuple(patterns)).match, names))


@lru_cache(maxsize=256)
def _any_of(patterns: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(translate(pattern.lower()) for pattern in dict.fromkeys(patterns)) or "(?!)")

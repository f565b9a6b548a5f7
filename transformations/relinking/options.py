"""The options of the passes that rename, which a pipeline can take without importing those passes."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class ModuleWrapOptions:
    module_suffix: str = "_mod"
    replace_ignore_items: bool = True


@dataclass(frozen=True)
class DependencyOptions:
    suffix: str = "_loki"
    module_suffix: str | None = None
    include_path: str | None = None
    replace_ignore_items: bool = True
    remove_inactive_items: bool = True

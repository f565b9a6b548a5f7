"""The options of the passes that rename, which a pipeline can take without importing those passes."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class ModuleWrapOptions:
    module_suffix: str = "_mod"
    """The module of `kernel` is `kernel_mod`."""
    replace_ignore_items: bool = True
    """Take external routines under `ignore` to be wrapped by another run, and USE them too."""


@dataclass(frozen=True)
class DependencyOptions:
    suffix: str = "_loki"
    """`kernel` becomes `kernel_loki`. A BIND(C) name gets it too."""
    module_suffix: str | None = None
    """With `_mod`, `kernel_mod` becomes `kernel_loki_mod` rather than `kernel_mod_loki`."""
    include_path: str | None = None
    """Has no effect: callers get their interface blocks in place."""
    replace_ignore_items: bool = True
    """Rename calls of the routines under `ignore` too, as another run transforms them."""
    remove_inactive_items: bool = True
    """Leave out of renamed files the routines that the call tree does not need."""

"""What the result of a plug-in's task rests on, beyond what that of a built-in one does."""

from __future__ import annotations

import os
import sys
import sysconfig
from functools import partial

_PACKAGE = __name__.partition(".")[0]


def is_built_in(thing: object) -> bool:
    """Whether a class or function is this package's, or Python's own."""
    return _package_of(thing) in (_PACKAGE, "builtins")


def code_files(*things: object) -> list[str] | None:
    """The files of some classes and functions, and of all imported modules that no version number vouches for.

    None if one of them is in no file.
    """
    packages = {_package_of(thing) for thing in things if not is_built_in(thing)}
    installed = tuple(sysconfig.get_path(kind) + os.sep for kind in ("stdlib", "purelib", "platlib"))
    files = {
        name: file
        for name, module in list(sys.modules.items())
        if isinstance(file := getattr(module, "__dict__", {}).get("__file__"), str)
        if (package := name.partition(".")[0]) in packages
        or not (package in (_PACKAGE, "__main__") or package in sys.stdlib_module_names or file.startswith(installed))
    }
    is_complete = all(_module_of(thing) in files for thing in things if not is_built_in(thing))
    return sorted(files.values()) if is_complete else None


def identity_of(*things: object) -> list[str]:
    """Their names, and the environment variables that a plug-in may read."""
    names = [f"{_module_of(thing)}.{getattr(_unwrapped(thing), '__qualname__', '')}" for thing in things]
    return names + sorted(f"{name}={value}" for name, value in os.environ.items() if name.startswith("LOKI_"))


def _unwrapped(thing: object) -> object:
    return _unwrapped(thing.func) if isinstance(thing, partial) else thing


def _module_of(thing: object) -> str:
    return getattr(_unwrapped(thing), "__module__", None) or ""


def _package_of(thing: object) -> str:
    return _module_of(thing).partition(".")[0]

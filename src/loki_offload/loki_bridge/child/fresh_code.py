"""Imports plug-ins from their source. Both processes use it, so it needs nothing but the standard library.

Python takes bytecode to be current if the size and the second of a file agree, while our cache goes by content. A
result of old bytecode would be kept under the new content for good.
"""

from __future__ import annotations

import os
import sys
import sysconfig
from collections.abc import Collection
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType
from typing import Any

_OURS = ("loki", "loki_offload", "loki_offload_child")
_packages: set[str] = set()
_loaded: dict[str, tuple[Path, bytes]] = {}


def import_from_source(module: str, folders: Collection[Path] = ()) -> None:
    """From now on, for the package of a module and for all that is not installed, which it may import later.

    What was loaded so far goes if it has been edited, or if one of the `folders` has another module of its name.
    """
    package = module.partition(".")[0]
    if package in _OURS:
        return
    _packages.add(package)
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)
    if any(_is_outdated(name, folders) for name in _loaded):
        while _loaded:  # this process has made a run before
            sys.modules.pop(_loaded.popitem()[0], None)


def file_in(folder: Path, module: str) -> Path | None:
    """The file of a module that a step's folder offers."""
    *packages, last = module.split(".")
    spec = PathFinder.find_spec(last, [str(folder.absolute().joinpath(*packages))])
    return Path(spec.origin) if spec and spec.origin else None


def _is_outdated(module: str, folders: Collection[Path]) -> bool:
    path, text = _loaded[module]
    offered = filter(None, (file_in(folder, module) for folder in folders))
    return (path.is_file() and path.read_bytes() != text) or any(each.resolve() != path.resolve() for each in offered)


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        package = name.partition(".")[0]
        if package in _OURS or package in sys.stdlib_module_names:
            return None
        later = sys.meta_path[sys.meta_path.index(_Finder) + 1 :]
        specs = (each.find_spec(name, path, target) for each in later if hasattr(each, "find_spec"))
        spec = next(filter(None, specs), None)
        if spec and spec.origin and type(spec.loader) is SourceFileLoader:
            installed = tuple(sysconfig.get_path(kind) + os.sep for kind in ("purelib", "platlib"))
            if package in _packages or not spec.origin.startswith(installed):
                spec.loader = _Loader(name, spec.origin)
        return spec


class _Loader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        text = self.get_data(self.path)
        _loaded[fullname] = Path(self.path), text
        return compile(text, self.path, "exec", dont_inherit=True)

"""Importing the class that a step names, without letting it pull Loki into this process."""

from __future__ import annotations

import sys
import threading
import traceback
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module, invalidate_caches
from pathlib import Path
from types import ModuleType
from typing import TypeGuard

from loki_offload.diagnostics import Diagnostic
from loki_offload.loki_bridge.child.fresh_code import import_from_source
from loki_offload.passes import Transformation, registry


class NeedsLoki(BaseException):
    """A module imports Loki. It is no Exception, so that the module's own handlers let it through."""


class _LokiGuard:
    """An import hook that stops this thread at its first import of Loki."""

    def __init__(self) -> None:
        self._thread = threading.get_ident()

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "loki" and threading.get_ident() == self._thread:
            raise NeedsLoki


def import_plug_in(name: str, folder: Path | None, allow_loki: bool, new_folders: Collection[Path] = ()) -> ModuleType:
    """Raises NeedsLoki for a module of Loki passes, and otherwise whatever the module raises.

    The modules in `new_folders` take the place of those that an earlier configuration has loaded under their names.
    """
    if folder or new_folders:
        invalidate_caches()
    import_from_source(name, new_folders)
    with _searching(folder):
        if not allow_loki:
            guard = _LokiGuard()
            sys.meta_path.insert(0, guard)
            try:
                return import_module(name)
            except NeedsLoki as stop:
                if not _uses_our_api(stop):
                    raise
            finally:
                sys.meta_path.remove(guard)
        return import_module(name)


def is_pass(given: object) -> TypeGuard[Transformation | type[Transformation]]:
    return isinstance(given, Transformation) or (isinstance(given, type) and issubclass(given, Transformation))


def registered_passes(
    names: Iterable[str], warnings: list[Diagnostic]
) -> dict[str, Transformation | type[Transformation]]:
    """The passes behind registered names. A plug-in that does not load is left out, with a warning."""
    passes = {}
    for name in names:
        try:
            step = registry.load(name)
            if not is_pass(step):
                raise TypeError("it is not a loki_offload.Transformation")
            passes[name] = step
        except Exception as error:
            message = f"cannot load `{name}`: {type(error).__name__}: {error}"
            warnings.append(Diagnostic("bad-plug-in", message, None, "repair or uninstall its package", (), "warning"))
    return passes


def files_of(module: ModuleType, folder: Path | None) -> list[Path]:
    """A plug-in's own file, and those of the modules loaded from its package or its folder."""
    package = module.__name__.partition(".")[0]
    files = []
    for name, each in list(sys.modules.items()):
        file = getattr(each, "__dict__", {}).get("__file__")
        in_folder = file and folder and Path(file).is_relative_to(folder.absolute() / name.partition(".")[0])
        beside = file and folder and Path(file).parent == folder.absolute()
        if file and (name.partition(".")[0] == package or in_folder or beside):
            files.append(Path(file))
    return sorted(files)


@contextmanager
def _searching(folder: Path | None) -> Iterator[None]:
    if folder is None:
        yield
        return
    entry = str(folder.absolute())
    sys.path.insert(0, entry)
    try:
        yield
    finally:
        sys.path.remove(entry)


def _uses_our_api(stop: NeedsLoki) -> bool:
    """Whether a module that was being imported holds passes of both kinds, so that only its classes can tell."""
    frames = (frame for frame, _ in traceback.walk_tb(stop.__traceback__) if frame.f_code.co_name == "<module>")
    return any(name.partition(".")[0] == "loki_offload" for frame in frames for name in frame.f_code.co_names)

"""The code that a result depends on: this package, what is installed beside it, and plug-ins."""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from pathlib import Path

from loki_offload.hashing import file_fingerprint, fingerprint

_PACKAGE = Path(__file__).parents[1]


def installation() -> str:
    """Changes with Python, with any file of this package, and with the set of installed packages and their versions."""
    parts = [sys.version]
    for folder, folders, names in os.walk(_PACKAGE, followlinks=True):
        folders[:] = sorted(set(folders) - {"__pycache__"})
        parts += (file_fingerprint(f"{folder}/{name}") for name in sorted(names))
    for entry in filter(None, sys.path):
        with suppress(OSError):
            parts += sorted(name for name in os.listdir(entry) if name.endswith("-info"))  # noqa: PTH208
    return fingerprint(*parts)


def imported_files() -> list[str]:
    """The files of all imported modules but ours and the standard library's: plug-ins, and whatever those import."""
    ours = {"__main__", _PACKAGE.name, *sys.stdlib_module_names}
    modules = (module for name, module in list(sys.modules.items()) if name.partition(".")[0] not in ours)
    return [file for module in modules if isinstance(file := getattr(module, "__dict__", {}).get("__file__"), str)]

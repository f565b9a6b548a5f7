"""Python holds one module for each name, so steps from two folders must not need different ones of a name."""

from __future__ import annotations

import ast
import filecmp
from collections.abc import Iterator
from pathlib import Path

from loki_offload.loki_bridge.child.fresh_code import file_in


class Namesakes:
    """`files` are those that it has looked into."""

    def __init__(self) -> None:
        self.files: list[Path] = []
        self._steps: list[tuple[Path, str]] = []

    def clash(self, folder: Path, module: str) -> tuple[str, Path, Path] | None:
        """A name, and the two files that an earlier step and this one mean by it."""
        earlier = [step for step in self._steps if step[0].resolve() != folder.resolve()]
        self._steps.append((folder, module))
        own = _reached(folder, module) if earlier else {}
        for theirs in (_reached(*step) for step in earlier):
            for name in sorted(own.keys() & theirs.keys()):
                self.files += theirs[name], own[name]
                if not filecmp.cmp(theirs[name], own[name], shallow=False):
                    return name, theirs[name], own[name]
        return None


def _reached(folder: Path, module: str) -> dict[str, Path]:
    """The files in a folder that a module's import statements lead to. Loki's steps cannot be imported here."""
    found: dict[str, Path] = {}
    names = [module]
    for name in names:
        if name and name not in found:
            names.append(name.rpartition(".")[0])
            if file := file_in(folder, name):
                found[name] = file
                names += _imported(file, name if file.stem == "__init__" else names[-1])
    return found


def _imported(file: Path, package: str) -> Iterator[str]:
    try:
        tree = ast.parse(file.read_bytes())
    except (OSError, SyntaxError, ValueError):  # importing it will tell
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package.rsplit(".", node.level - 1)[0] if node.level else ""
            yield from (".".join(filter(None, (base, node.module, each.name))) for each in node.names)

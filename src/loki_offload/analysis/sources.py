"""The files of a run, each parsed only when a name leads to it."""

from __future__ import annotations

import copy
import os
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from loki_offload.fortran.source import Source
from loki_offload.fortran.structure import parse_file
from loki_offload.fortran.units import File

# Finds more than definitions (comments, END statements); parsing a candidate settles it.
_DEFINITION = re.compile(r"(?:subroutine|function|module(?:\s*\([^)]*\)|\s+procedure)?|program)[\s&]*([a-z_][\w$]*)")
_EXTENSION = re.compile(r"extends\s*\(\s*([\w$]+)")


class Sources:
    """`prepare` is applied to a file before it is first parsed; preprocessing goes there.

    `headers` are included files that are not on disk, or that lie in source folders.
    """

    def __init__(
        self,
        sources: Iterable[Source],
        include_dirs: Iterable[Path] = (),
        prepare: Callable[[Source], Source] | None = None,
        headers: Iterable[Source] = (),
    ) -> None:
        self.originals = {source.path: source for source in sources}
        self.include_dirs = tuple(include_dirs)
        self.edited: dict[Path, Source] = {}
        self.included: dict[Path, Source] = {header.path: header for header in headers}
        self._prepare = prepare
        self._files: dict[Path, File] = {}
        self._found_includes: dict[tuple[str, Path], Path | None] = {}
        self._index: dict[str, list[Path]] = {}
        for source in self.originals.values():
            self._scan(source)

    def file(self, path: Path) -> File:
        if path not in self._files:
            source = self.edited.get(path)
            if source is None:
                source = self.originals[path]
                source = self._prepare(source) if self._prepare else source
            self._files[path] = parse_file(source)
        return self._files[path]

    @property
    def names(self) -> list[str]:
        """Every name that may be that of a module or routine."""
        return sorted(self._index)

    def defining(self, name: str) -> list[File]:
        """The files that may define a module or routine of this name."""
        return [self.file(path) for path in self._index.get(name, ())]

    def extending(self, type_name: str) -> list[File]:
        """The files that may extend a derived type."""
        return self.defining(f"extends {type_name}")

    def include(self, name: str, includer: Path) -> File | None:
        """An included file: beside its includer, in an include folder, or else in any source folder."""
        key = name, includer.parent
        if key not in self._found_includes:
            folders = dict.fromkeys([includer.parent, *self.include_dirs, *(path.parent for path in self.originals)])
            paths = (Path(os.path.normpath(folder / name)) for folder in folders)
            self._found_includes[key] = next((p for p in paths if p in self.included or os.path.isfile(p)), None)  # noqa: PTH113
        path = self._found_includes[key]
        if path is None:
            return None
        if path not in self.included:
            self.included[path] = Source.read(path)
        if path not in self._files and path not in self.originals:
            header = self.included[path]
            fixed_form = includer in self.originals and self.originals[includer].fixed_form
            self._files[path] = parse_file(Source(path, header.text, fixed_form, header.encoding))
        return self.file(path)

    def with_changes(self, changes: Mapping[Path, Source]) -> Sources:
        """The same files with some replaced or added. The others are not parsed again."""
        changed = copy.copy(self)
        changed.edited = {**self.edited, **changes}
        changed._files = {path: file for path, file in self._files.items() if path not in changes}
        changed._index = dict(self._index)
        for source in changes.values():
            changed._scan(source)
        return changed

    def _scan(self, source: Source) -> None:
        text = source.text.lower()
        names = {*_DEFINITION.findall(text), *(f"extends {name}" for name in _EXTENSION.findall(text))}
        for name in names:
            paths = self._index.get(name, [])
            if source.path not in paths:
                self._index[name] = [*paths, source.path]

"""Finding the source files of a run. No file is opened but the records of earlier outputs."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from loki_offload.diagnostics import Diagnostic, Location, nearest, refuse_on_errors
from loki_offload.fortran.source import SUFFIXES
from loki_offload.scheduler.request import Request

# Lists the outputs that were written into a searched folder, so that the next run does not take them for sources.
OUTPUT_RECORD = ".loki-offload-outputs"


@dataclass(frozen=True)
class Discovery:
    """`files` are in a fixed order, each once however many links lead to it. `folders` are those searched."""

    files: tuple[Path, ...]
    folders: tuple[Path, ...]
    warnings: tuple[Diagnostic, ...]


def discover(request: Request) -> Discovery:
    """The files named, then those under the folders named. Raises a Refusal if a named path cannot be read."""
    search = _Search(request.build)
    roots = [*request.sources, *request.headers]
    for path in roots:
        search.add_named(path)
    refuse_on_errors(search.problems)
    for folder in [*roots, *(header.parent for header in request.headers)]:
        if os.path.isdir(folder):  # noqa: PTH112 - unlike Path.is_dir, it never raises
            search.walk(folder)
    if not search.files:
        message = f"there is no Fortran source in {', '.join(map(str, roots))}" if roots else "no --source is given"
        way_out = "name the files, or a folder that holds them, with --source"
        search.problems.append(Diagnostic("nothing-to-do", message, None, way_out, (), "warning"))
    return Discovery(tuple(search.files.values()), tuple(search.folders.values()), tuple(search.problems))


def recorded_outputs(folder: Path) -> set[str]:
    try:
        return set(os.fsdecode((folder / OUTPUT_RECORD).read_bytes()).split("\n"))
    except OSError:
        return set()


def identity(path: Path) -> tuple[int, int] | None:
    """What two paths share if they lead to one file, by whatever links. None if there is no such file."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


class _Search:
    def __init__(self, build: Path | None) -> None:
        self.files: dict[tuple[int, int], Path] = {}
        self.folders: dict[tuple[int, int], Path] = {}
        self.problems: list[Diagnostic] = []
        self._build = identity(build) if build else None

    def add_named(self, path: Path) -> None:
        try:
            status = path.stat()
        except OSError as error:
            close = nearest(path.name, _names_in(path.parent), 0.75)
            way_out = f"did you mean `{path.parent / close}`?" if close and close != path.name else "correct the path"
            self.problems.append(Diagnostic("missing-source", _cause(path, error), Location(path), way_out))
            return
        if stat.S_ISREG(status.st_mode):
            self._add(path, status)
        elif not stat.S_ISDIR(status.st_mode):
            message = "it is neither a regular file nor a folder"
            self.problems.append(Diagnostic("unreadable-file", message, Location(path), "name a file or a folder"))
        elif not os.access(path, os.R_OK | os.X_OK):
            message = "you may not search this folder"
            self.problems.append(Diagnostic("unreadable-file", message, Location(path), "check its permissions"))

    def walk(self, root: Path) -> None:
        pending = [root]
        links: list[Path] = []
        # Links come last, so that a file goes by its own name where it has two.
        while pending or links:
            path = pending.pop() if pending else links.pop(0)
            try:
                status = path.stat()
                key = status.st_dev, status.st_ino
                if not stat.S_ISDIR(status.st_mode):
                    if path.suffix.lower() in SUFFIXES:
                        self._add(path, status)
                elif key not in self.folders and (path is root or not (key == self._build or _is_cmakes(path))):
                    self.folders[key] = path
                    entries = _entries(path)
                    links += [path / entry.name for entry in entries if entry.is_symlink()]
                    pending += [path / entry.name for entry in reversed(entries) if not entry.is_symlink()]
            except OSError as error:
                if path.suffix.lower() in SUFFIXES or isinstance(error, PermissionError):
                    self._skip(path, _cause(path, error))

    def _add(self, path: Path, status: os.stat_result) -> None:
        if stat.S_ISREG(status.st_mode):
            self.files.setdefault((status.st_dev, status.st_ino), path)
        else:
            self._skip(path, "it is not a regular file")

    def _skip(self, path: Path, cause: str) -> None:
        way_out = "repair it, or move it out of the source folders"
        self.problems.append(Diagnostic("skipped-source", f"not read: {cause}", Location(path), way_out, (), "warning"))


def _is_cmakes(folder: Path) -> bool:
    """CMake's own folders hold preprocessed and copied sources, which would pass for second definitions."""
    if folder.name == "CMakeFiles":
        return True
    return os.path.isfile(folder / "CMakeCache.txt") and not os.path.isfile(folder / "CMakeLists.txt")  # noqa: PTH113


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    """The folders, links and sources in a folder, by name, without hidden ones and earlier outputs."""
    with os.scandir(folder) as listing:
        entries = sorted(listing, key=lambda entry: entry.name)
    outputs = recorded_outputs(folder) if any(entry.name == OUTPUT_RECORD for entry in entries) else set()
    return [
        entry
        for entry in entries
        if not entry.name.startswith(".")
        and entry.name not in outputs
        and (entry.name[entry.name.rfind(".") :].lower() in SUFFIXES or entry.is_symlink() or entry.is_dir())
    ]


def _names_in(folder: Path) -> Iterable[str]:
    try:
        return [path.name for path in folder.iterdir()]
    except OSError:
        return ()


def _cause(path: Path, error: OSError) -> str:
    if os.path.islink(path):  # noqa: PTH114
        return f"the link to {path.readlink()} cannot be followed: {error.strerror}"
    return str(error.strerror)

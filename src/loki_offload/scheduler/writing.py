"""Naming the outputs, and writing all of them or none."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from loki_offload.diagnostics import Diagnostic, Location, Refusal, refuse_on_errors
from loki_offload.scheduler.discovery import OUTPUT_RECORD, identity, recorded_outputs


@dataclass(frozen=True)
class Output:
    """A file to write. `source` is the input that it was made from, if there is one."""

    path: Path
    data: bytes
    source: Path | None = None


def output_path(source: Path, mode: str, build: Path | None, suffix: str | None = None) -> Path:
    """Loki's name for an output: `<stem>.<mode><suffix>`, in the build folder or else beside the source."""
    return (build or source.parent) / f"{source.stem}.{mode.replace('-', '_')}{suffix or source.suffix}"


def check_outputs(outputs: Iterable[Output], inputs: Iterable[Path]) -> None:
    """Refuse two outputs of one name, and an output that would replace an input."""
    read = {identity(path): path for path in inputs}
    first: dict[str, Output] = {}
    problems = []
    for output in outputs:
        place = Location(output.source or output.path, 1 if output.source else 0)
        other = first.setdefault(os.path.realpath(output.path), output)
        if other is not output:
            message = f"{other.source or other.path} and {place.path} would both be written to {output.path}"
            way_out = "rename one of them; the build folder is flat, as Loki's is"
            if not output.source:
                message, way_out = "two outputs have this name", "give one of them another"
            problems.append(Diagnostic("output-clash", message, place, way_out))
        if (key := identity(output.path)) and key in read:
            message = f"the output {output.path} would overwrite the input {read[key]}"
            way_out = "give --build a folder of its own, or remove that file if it is an old output"
            way_out = way_out if output.source else "give the output another name"
            problems.append(Diagnostic("overwrites-input", message, place, way_out))
    refuse_on_errors(problems)


def write_outputs(outputs: Sequence[Output], searched: Iterable[Path] = ()) -> list[Path]:
    """Write every output whose content differs, and return those. No file is replaced before all are on disk.

    Sources that land under one of the `searched` folders are recorded there, so that later runs pass over them.
    """
    staged: dict[Path, Path] = {}
    made: list[Path] = []
    path = Path()
    try:
        for output in outputs:
            path = output.path
            if not _holds(path, output.data):
                made += reversed([folder for folder in path.parents if not os.path.lexists(folder)])
                path.parent.mkdir(parents=True, exist_ok=True)
                staged[path] = path.with_name(f".{os.urandom(8).hex()}.tmp")
                with staged[path].open("xb") as file:
                    file.write(output.data)
        _record([output.path for output in outputs], searched)
        for path, temporary in staged.items():
            temporary.replace(path)
        made.clear()
    except OSError as error:
        way_out = "check that the build folder is a folder, that you may write there, and that the disk has room"
        raise Refusal(
            Diagnostic("cannot-write", f"cannot write it: {error.strerror}", Location(path), way_out)
        ) from None
    finally:
        for temporary in staged.values():
            with suppress(OSError):
                temporary.unlink()
        for folder in reversed(made):
            with suppress(OSError):
                folder.rmdir()
    return list(staged)


def _holds(path: Path, data: bytes) -> bool:
    try:
        if path.exists() and not path.is_file():  # in this order, as another run may be creating it
            raise OSError(errno.EEXIST, "something other than a file has this name")
        return path.read_bytes() == data
    except (FileNotFoundError, PermissionError):
        return False


def _record(paths: list[Path], searched: Iterable[Path]) -> None:
    roots = {identity(folder) for folder in searched}
    for folder in dict.fromkeys(path.parent for path in paths):
        real = folder.resolve()
        if any(identity(each) in roots for each in (real, *real.parents)):
            names = sorted({path.name for path in paths if path.parent == folder} - recorded_outputs(folder))
            # Appending is safe when several modes are converted into one folder at once.
            with (folder / OUTPUT_RECORD).open("ab") as record:
                record.write(os.fsencode("".join(f"{name}\n" for name in names)))

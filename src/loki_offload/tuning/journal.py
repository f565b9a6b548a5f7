"""What a search has found so far, on disk, so that it can go on after an interruption."""

from __future__ import annotations

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from loki_offload.diagnostics import Diagnostic, Location, Refusal


@dataclass(eq=False)
class Trial:
    """One program with one run command. Candidates that give the same code and command share it."""

    program: str = ""
    command: str = ""
    figures: list[float] = field(default_factory=list)
    failure: str = ""
    details: tuple[str, ...] = ()


@dataclass
class Findings:
    """`reference` is the original's run command and output. `builds` has how each ended: no lines if it did well."""

    reference: tuple[str, str] | None = None
    builds: dict[str, tuple[str, ...]] = field(default_factory=dict)
    trials: dict[str, Trial] = field(default_factory=dict)


class Journal:
    """It lies in `folder`, beside the builds."""

    def __init__(self, folder: Path, restart: bool) -> None:
        self.folder, self._path = folder, folder / "journal.json"
        self.findings = Findings()
        if not restart:
            with suppress(FileNotFoundError, msgspec.DecodeError):
                self.findings = msgspec.json.decode(self._path.read_bytes(), type=Findings)

    def save(self) -> None:
        draft = self._path.with_suffix(".new")
        draft.write_bytes(msgspec.json.encode(self.findings))
        draft.replace(self._path)

    def close(self, keep_builds: bool) -> None:
        """The search is over, so the next one measures afresh."""
        self._path.unlink(missing_ok=True)
        if not keep_builds:
            shutil.rmtree(self.folder, ignore_errors=True)
            with suppress(OSError):  # another search may have a folder there
                self.folder.parent.rmdir()


@contextmanager
def opened(folder: Path, restart: bool) -> Iterator[Journal]:
    """For this process alone. A fault of the disk, here or in the body, becomes a Refusal."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            yield Journal(folder, restart)
        finally:
            os.close(lock)
    except BrokenPipeError:
        raise
    except OSError as error:
        cause = "another `tune` is at work there" if isinstance(error, BlockingIOError) else str(error)
        way_out = "give --build another folder, with room for a build of each candidate"
        raise Refusal(
            Diagnostic("cannot-write", f"cannot use this folder: {cause}", Location(folder), way_out)
        ) from None

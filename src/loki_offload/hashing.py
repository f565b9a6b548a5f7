"""Short names for content, by which caches tell whether something has changed."""

from __future__ import annotations

import hashlib
import os
import shutil
from collections.abc import Iterable

# The starts of the names of those that can change what Loki does, or which Loki an interpreter finds.
LOKI_VARIABLES = ("LOKI_", "PYTHONPATH", "PYTHONHOME", "PYTHONUSERBASE", "PYTHONNOUSERSITE", "PYENV_VERSION")
_MAX_BYTES = 64 << 20  # a larger file is too large to be a source, and reading it would hold up every build
_COMPILED = (".so", ".pyd")  # the parser's library alone has megabytes, and only an installer changes it


def fingerprint(*parts: str | bytes) -> str:
    digest = hashlib.sha256()
    for part in parts:
        data = part.encode("utf-8", "surrogatepass") if isinstance(part, str) else part
        digest.update(b"%d:" % len(data))
        digest.update(data)
    return digest.hexdigest()[:32]


def fingerprint_of_joined(pieces: Iterable[bytes]) -> str:
    """The same however some bytes are cut into pieces."""
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece)
    return digest.hexdigest()[:32]


def file_fingerprint(path: str | os.PathLike[str]) -> str:
    """That of a file's bytes (of its size and time, if it is huge or compiled), or "" if it cannot be read."""
    try:
        if not os.path.isfile(path):  # noqa: PTH113 - a Path for each of thousands of files costs as much as the read
            return ""
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123
            status = os.fstat(file.fileno())
            if status.st_size > _MAX_BYTES or os.fspath(path).endswith(_COMPILED):
                return fingerprint(str(status.st_size), str(status.st_mtime_ns))
            return fingerprint(file.readall())
    except OSError:
        return ""


def program_places(name: str) -> list[str]:
    """Where the PATH leads, and where links lead from that folder and that file. Either may pick Python's packages."""
    found = shutil.which(name)
    return [found, os.path.realpath(os.path.split(found)[0]), os.path.realpath(found)] if found else [name]

"""Short names for content, by which caches tell whether something has changed."""

from __future__ import annotations

import hashlib
import os


def fingerprint(*parts: str | bytes) -> str:
    digest = hashlib.sha256()
    for part in parts:
        data = part.encode("utf-8", "surrogatepass") if isinstance(part, str) else part
        digest.update(b"%d:" % len(data))
        digest.update(data)
    return digest.hexdigest()[:32]


def file_fingerprint(path: str | os.PathLike[str]) -> str:
    """That of a file's bytes, or "" if there is no such plain file or it cannot be read."""
    try:
        if not os.path.isfile(path):  # noqa: PTH113 - a Path for each of thousands of files costs as much as the read
            return ""
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123
            digest = hashlib.sha256(b"%d:" % os.fstat(file.fileno()).st_size)
            while data := file.read(1 << 16):  # in pieces, as a stray file may be larger than memory
                digest.update(data)
            return digest.hexdigest()[:32]
    except OSError:
        return ""

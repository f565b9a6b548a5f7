"""A cache file is one line that vouches for the rest. It is replaced in one step, and is whole or counts as absent."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from loki_offload.hashing import fingerprint, fingerprint_of_joined

_ABANDONED_SECONDS = 3600


def read_cache_file(path: Path, installation: str) -> bytes | None:
    """The content, unless the file is missing, damaged, or was written by other code or under another name."""
    try:
        head, _, content = (path.read_bytes() if path.is_file() else b"").partition(b"\n")
    except OSError:
        return None
    return content if head == _head(path, installation, [content]) else None


def write_cache_file(path: Path, installation: str, content: Sequence[bytes]) -> None:
    """The content comes in pieces. Raises OSError, with the old file intact and nothing else left behind."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f"{os.urandom(8).hex()}.tmp")
    try:
        with temporary.open("xb") as file:
            file.writelines([_head(path, installation, content), b"\n", *content])
        temporary.replace(path)
    finally:
        with suppress(OSError):
            temporary.unlink()
    for left in path.parent.glob("*.tmp"):
        with suppress(OSError):
            if left.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                left.unlink()


def _head(path: Path, installation: str, content: Sequence[bytes]) -> bytes:
    return f"loki-offload cache {fingerprint(installation, path.name, fingerprint_of_joined(content))}".encode()

"""Showing what a conversion changes."""

from __future__ import annotations

import difflib
import os
import sys
from collections.abc import Iterable

from loki_offload.scheduler.writing import Output


def print_diff(outputs: Iterable[Output]) -> None:
    """A unified diff from each input to its output. It is written as bytes, since sources come in any encoding."""
    sys.stdout.flush()
    for output in outputs:
        before = output.source.read_bytes() if output.source else b""
        names = os.fsencode(output.source or os.devnull), os.fsencode(output.path)
        for line in difflib.diff_bytes(
            difflib.unified_diff, before.splitlines(True), output.data.splitlines(True), *names
        ):
            ended = line.endswith((b"\n", b"\r"))
            sys.stdout.buffer.write(line if ended else line + b"\n\\ No newline at end of file\n")
    sys.stdout.buffer.flush()

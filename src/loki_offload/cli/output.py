"""Handing over the one document that a command makes."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from pathlib import Path

from loki_offload.scheduler.writing import Output, check_outputs, write_outputs


def write_or_print(data: bytes, path: Path | None, inputs: Iterable[Path]) -> None:
    """Without a path it goes to standard output. Raises a Refusal if the path is one of the `inputs`."""
    if path:
        check_outputs([Output(path, data)], inputs)
        write_outputs([Output(path, data)])
    else:
        sys.stdout.buffer.write(data)

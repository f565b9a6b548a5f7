"""What the process is doing, kept where the parent can read it after a crash or a hang."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any


class Progress:
    def __init__(self, path: Path) -> None:
        self._descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        self.place: dict[str, Any] = {}
        self.step = ""

    def at(self, phase: str, file: str = "", line: int = 0) -> None:
        """`line` counts in the text that was handed over."""
        self.place = {"phase": phase, "step": self.step, "file": file, "line": line}
        os.write(self._descriptor, f"{json.dumps(self.place)}\n".encode())

"""Runs a command and tells what it cost."""

from __future__ import annotations

import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

TOOLS = Path(sys.executable).parent


class Cost(NamedTuple):
    """CPU time counts child processes too; memory is the peak of the largest process."""

    cpu: float
    wall: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.cpu:8.2f} s CPU {self.wall:8.2f} s wall {self.megabytes:6.0f} MB"


def measure(*command: object, cwd: Path | None = None) -> Cost:
    """Python may keep its bytecode, as it does in any installation. A surrounding make is kept out of it."""
    withheld = ("PYTHONDONTWRITEBYTECODE", "MAKEFLAGS")
    environment = {name: value for name, value in os.environ.items() if name not in withheld}
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        start = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), cwd=cwd, env=environment, stdout=log, stderr=log)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - start
        if process.returncode:
            log.seek(0)
            sys.exit(f"{' '.join(map(str, command))} failed:\n{log.read()[-4000:]}")
    unit = 1 if sys.platform == "darwin" else 1024
    return Cost(usage.ru_utime + usage.ru_stime, wall, usage.ru_maxrss * unit / 1e6)


def median(costs: Iterable[Cost]) -> Cost:
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


def machine() -> str:
    return f"Python {platform.python_version()}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}"


def judge(what: str, value: float, *, at_least: float = 0, at_most: float = float("inf")) -> bool:
    met = at_least <= value <= at_most
    target = f"at least {at_least:g}" if at_least else f"at most {at_most:g}"
    print(f"{what:58}{value:9.2f}   {target:14} {'met' if met else 'MISSED'}")
    return met


def contents(folder: Path) -> dict[str, int]:
    """Tells the sources in two build folders apart, without keeping them in memory."""
    return {path.name: hash(path.read_bytes()) for path in folder.glob("*.F90")}

"""Runs Loki's process for one request, and watches over it."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from loki_offload.diagnostics import Diagnostic, Refusal
from loki_offload.hashing import LOKI_VARIABLES
from loki_offload.loki_bridge.settings import LokiSettings

Reply = dict[str, Any]
_START = Path(__file__).parent / "child" / "start.py"
START_SECONDS = 120  # importing Loki is not held to a short limit meant for passes
# These would open a debugger, stop Loki from starting, or keep from it the text that it parses twice.
_WITHHELD = ("LOKI_DEBUG", "LOKI_LOGGING", "LOKI_PRINT_CONFIG", "LOKI_FRONTEND_STORE_SOURCE")


def interpreter(settings: LokiSettings) -> str:
    """Its name or path, as given."""
    return str(settings.python or os.environ.get("LOKI_OFFLOAD_PYTHON") or sys.executable)


def settings_in_environment() -> dict[str, str]:
    """The variables that can change what Loki does, or which Loki an interpreter finds."""
    return {name: os.environ[name] for name in sorted(os.environ) if name.startswith(LOKI_VARIABLES)}


def allows_untested(settings: LokiSettings) -> bool:
    given = os.environ.get("LOKI_OFFLOAD_ALLOW_UNTESTED", "")
    if given not in ("", "0", "1"):
        message = f"LOKI_OFFLOAD_ALLOW_UNTESTED is `{given}`"
        raise Refusal(Diagnostic("loki-unavailable", message, None, "set it to 1 or 0"))
    return settings.allow_untested or given == "1"


def ask(request: str, settings: LokiSettings) -> Reply:
    """The reply to a request. If the process died or hung, its `failure` tells where."""
    python, limit = interpreter(settings), _time_limit(settings)
    environment = {name: value for name, value in os.environ.items() if name not in _WITHHELD}
    # Passes iterate over sets, and the same input must give the same output.
    environment |= {"PYTHONHASHSEED": "0", "OPENBLAS_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory(prefix="loki-offload-") as name:
        folder = Path(name)
        (folder / "request.json").write_text(request, encoding="ascii")
        (folder / "progress").write_text('{"phase": "start"}\n', encoding="ascii")
        try:
            child = subprocess.Popen([python, _START, folder], stdin=subprocess.PIPE, env=environment)
        except OSError as error:
            way_out = "name a Python interpreter that has Loki installed"
            message = f"cannot start {python}: {error.strerror}"
            raise Refusal(Diagnostic("loki-unavailable", message, None, way_out)) from None
        with child:
            try:
                status = _wait(child, folder / "progress", limit)
            finally:
                child.kill()
        if status == 0 and (folder / "reply.json").exists():
            reply: Reply = json.loads((folder / "reply.json").read_text(encoding="ascii"))
            return reply
        ending = {"hung": True, "error": f"no progress for {limit:g} s"} if status is None else _death(status)
        return {"files": {}, "warnings": [], "failure": {**_place(folder / "progress"), **ending}}


def _time_limit(settings: LokiSettings) -> float:
    given = settings.timeout if settings.timeout is not None else os.environ.get("LOKI_OFFLOAD_TIMEOUT", 600)
    try:
        if float(given) > 0:
            return float(given)
    except ValueError:
        pass
    message = f"Loki's time limit is `{given}`"
    raise Refusal(Diagnostic("loki-unavailable", message, None, "give a positive number of seconds"))


def _wait(child: subprocess.Popen[bytes], progress: Path, limit: float) -> int | None:
    """The exit status, or None once the process has spent too long on one thing."""
    size, since = 0, time.monotonic()
    while True:
        try:
            return child.wait(min(limit, 1.0))
        except subprocess.TimeoutExpired:
            if (now := progress.stat().st_size) != size:
                size, since = now, time.monotonic()
            waited = time.monotonic() - since
            if waited > limit and (waited > START_SECONDS or _place(progress)["phase"] != "start"):
                return None


def _place(progress: Path) -> dict[str, Any]:
    place: dict[str, Any] = json.loads(progress.read_text(encoding="ascii").splitlines()[-1])
    return place


def _death(status: int) -> dict[str, str]:
    cause = f"was killed ({signal.strsignal(-status)})" if status < 0 else f"ended with status {status}"
    return {"error": f"its process {cause}"}

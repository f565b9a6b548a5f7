"""Loki 0.3.7 starts from every entry of `routines`. Loki 0.4.0 takes the drivers and those with `seed_routine`."""

from __future__ import annotations

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from loki_offload.analysis.selection import Selection
from loki_offload.analysis.store import Store
from loki_offload.hashing import fingerprint
from loki_offload.loki_bridge.process import START_SECONDS, interpreter, settings_in_environment
from loki_offload.loki_bridge.settings import LokiSettings

_SCRIPT = Path(__file__).parent / "child" / "installation.py"


def with_lokis_seeds(selection: Selection, settings: LokiSettings, store: Store) -> Selection:
    """The selection as that Loki reads it, so that the plan and native passes see the same routines as its passes."""
    keys = {name: selection.keys_for(name) for name in selection.routines}
    others = [name for name, own in keys.items() if own.get("role") != "driver" and not own.get("seed_routine")]
    if len(others) in (0, len(keys)) or not _picks_seeds(interpreter(settings), store):
        return selection
    demoted = {name: {**selection.routines[name], "seed_routine": False} for name in others}
    return replace(selection, routines={**selection.routines, **demoted})


def _picks_seeds(python: str, store: Store) -> bool:
    key = fingerprint("loki seeds", json.dumps([store.find_program(python), settings_in_environment()]))
    if (picks := store.get(key)) is None:
        found = _installation(python)
        picks = found.get("picks_seeds", False)
        if found.get("version"):
            store.put(key, picks, files=[*store.find_program(python)[:1], *found["files"]])
    return bool(picks)


def _installation(python: str) -> dict[str, Any]:
    """Empty if the interpreter does not run, which the stage reports."""
    if python == sys.executable:
        from loki_offload.loki_bridge.child.installation import installation

        return installation()
    try:
        run = subprocess.run([python, _SCRIPT], stdin=subprocess.DEVNULL, capture_output=True, timeout=START_SECONDS)
        return dict(json.loads(run.stdout.splitlines()[-1]))
    except (OSError, subprocess.TimeoutExpired, ValueError, TypeError, IndexError):
        return {}

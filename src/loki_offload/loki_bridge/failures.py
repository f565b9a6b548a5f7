"""Turns what went wrong in Loki's process into located messages."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from loki_offload.analysis.selection import Selection
from loki_offload.diagnostics import Diagnostic, Location
from loki_offload.loki_bridge.guard import WAY_OUT
from loki_offload.loki_bridge.handed import Handed


def located(place: Mapping[str, Any], handed: Mapping[str, Handed], selection: Selection) -> Location | None:
    """The user's line for a place in the handed text; failing that, the start of the first file."""
    if place["phase"] == "load":
        keys = (
            f"{place.get('option')}=",
            f"classname={place['step'].lower()}",
            f"module={place.get('module', '').lower()}",
        )
        return next(filter(None, map(selection.locations.get, keys)), None)
    file = handed.get(place.get("file", "")) or next(iter(handed.values()), None)
    if file is None or place["phase"] == "start":
        return None
    line = place.get("line", 0)
    syntax = re.search(r"at line (\d+)", place.get("error", "")) if place["phase"] == "read" else None
    if within := int(syntax.group(1)) if syntax else place.get("within"):
        line = max(line, 1) + within - 1
    return file.locate(line)


def failure(place: Mapping[str, Any], handed: Mapping[str, Handed], python: str, selection: Selection) -> Diagnostic:
    phase, step, location = place["phase"], place.get("step"), located(place, handed, selection)
    error = " ".join(place["error"].split())[:500]
    notes = tuple(f"at {frame}" for frame in reversed(place.get("frames", ())))
    if "tested" in place:
        message = f"{python} has Loki {error}, and we have tested only {' and '.join(place['tested'])}"
        way_out = "use one of those, or go on with `allow_untested` under `loki` or LOKI_OFFLOAD_ALLOW_UNTESTED=1"
        return Diagnostic("loki-untested", message, None, way_out)
    if phase == "start":
        way_out = "install Loki for that interpreter, or name one that has it"
        return Diagnostic("loki-unavailable", f"{python} cannot run Loki: {error}", None, way_out)
    if place.get("hung"):
        way_out = "if it only needs longer, raise `timeout` or LOKI_OFFLOAD_TIMEOUT"
        return Diagnostic("loki-timeout", f"{step or 'Loki'} was stopped here: {error}", location, way_out)
    if phase == "load":
        way_out = "check its `module`, `classname`, `path` and `options`"
        return Diagnostic("loki-bad-step", f"cannot make the Loki step {step}: {error}", location, way_out, notes[:1])
    if step:
        way_out = "correct the pass or its options, or keep it from this routine with `block` or `disable`"
        return Diagnostic("loki-failed", f"{step} failed here: {error}", location, way_out, notes)
    if phase == "connect":
        way_out = "list the routine that it names under `block` or `disable`"
        return Diagnostic("loki-failed", f"Loki cannot build the call tree: {error}", location, way_out, notes)
    message = f"Loki cannot {'print' if phase == 'print' else 'read'} this code"
    return Diagnostic("loki-unreadable", message, location, f"{WAY_OUT}; for macros, pass --cpp", (error,))

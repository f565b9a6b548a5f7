"""Where the option is on. This is asked in every run, so it imports nothing of the search."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from loki_offload.analysis.selection import Selection
from loki_offload.loki_bridge.step import staged
from loki_offload.passes.transformation import Transformation
from loki_offload.transformations.scaling import Scalable


def is_auto(pipeline: Transformation) -> bool:
    return any(isinstance(step, Scalable) and step.regions == "auto" for step in staged(pipeline)[1])


def is_auto_for(keys: Mapping[str, Any], otherwise: bool) -> bool:
    """For a routine with these item keys."""
    options = keys.get("options", {})
    given = [options[name].get("regions") for name in options.keys() & _DATA_PASSES]
    return "auto" in given or (otherwise and "marked" not in given)


def is_auto_anywhere(pipeline: Transformation, selection: Selection) -> bool:
    all_keys = (selection.default, *selection.routines.values())
    return is_auto(pipeline) or any(is_auto_for(keys, False) for keys in all_keys)


_DATA_PASSES = {"DataOffload", "FieldOffload", "FieldOffloadBlocked"}

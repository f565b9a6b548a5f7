"""Builds the request for a stage: all that its outcome depends on, as JSON."""

from __future__ import annotations

import base64
import json
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from loki_offload.analysis.selection import FIELD_API, Selection, listed
from loki_offload.diagnostics import Diagnostic, Refusal
from loki_offload.loki_bridge.process import allows_untested, interpreter, settings_in_environment
from loki_offload.loki_bridge.settings import LokiPass, LokiRun
from loki_offload.passes import Context, Dimension

_DIMENSION = re.compile(r"%dimensions\.(.*?)%", re.I)
# Libraries whose routines no pass may rename or follow, whether or not the configuration lists them.
_LIBRARIES = (
    "omp_lib", "openacc", "field_module", "field_factory_module", "field_access_module", "field_async_module",
    "field_array_module", "field_defaults_module", "field_constants_module",
)  # fmt: skip


def request_for(
    members: Sequence[LokiPass],
    context: Context,
    files: Mapping[str, list[str]],
    headers: list[Path],
    missing: set[str],
) -> dict[str, Any]:
    """`files` has the text of each, and a second one with no routine left out if that differs."""
    settings, selection = members[0].settings, context.project.selection
    dimensions = {**{name: _table(each) for name, each in context.dimensions.items()}, **settings.dimensions}
    named = {each: name for name, each in context.dimensions.items()}
    earlier = list(context.facts.find(LokiRun))
    disabled = [*FIELD_API, *_LIBRARIES, *_unexpected(missing, selection)]
    return {
        "python": context.project.store.find_program(interpreter(settings)),
        # A pass that the calling program can import is one that Loki's process can import.
        "import_path": [str(Path(entry).absolute()) for entry in sys.path]
        if interpreter(settings) == sys.executable
        else [],
        "environment": settings_in_environment(),
        "allow_untested": allows_untested(settings),
        "steps": [_step(step, dimensions, named) for step in members],
        "default": _keys({"disable": (), **selection.default}, disabled),
        "routines": {name: _keys(keys, disabled) for name, keys in selection.routines.items()},
        "seeds": selection.seeds,
        "dimensions": dimensions,
        "files": files,
        "headers": list(map(str, headers)),
        "item_data": json.loads(earlier[-1].item_data) if earlier else {},
        "planning": members[0].planning,
        "output_dir": settings.output_dir and str(settings.output_dir),
        "style": settings.style,
        "cuf": settings.cuf,
        "speedups": settings.speedups,
    }


def has_objects(request: Mapping[str, Any]) -> bool:
    """Whether it holds live objects, whose code no file accounts for."""
    values = (value for step in request["steps"] for value in (step["given"], *step["options"].values()))
    return any(value and value[0] == "object" for value in values)


def _unexpected(missing: set[str], selection: Selection) -> list[str]:
    """Modules without a source, at which a strict Loki would stop. They are libraries, and left alone."""
    if not selection.default.get("strict", True):
        return []
    tables = (selection.default, *selection.routines.values())
    expected = [name for keys in tables for key in ("ignore", "generated") for name in keys.get(key, ())]
    patterns = [*expected, *(name.partition("#")[0] for name in expected)]
    return sorted(name for name in missing if not listed([name], patterns))


def _keys(keys: Mapping[str, Any], disabled: list[str]) -> dict[str, Any]:
    # `options` are those of native passes.
    found = {name: value for name, value in keys.items() if name != "options" or _is_plain(value)}
    return {**found, "disable": [*found["disable"], *disabled]} if "disable" in found else found


def _step(step: LokiPass, dimensions: Mapping[str, Any], named: Mapping[Dimension, str]) -> dict[str, Any]:
    return {
        "module": step.module,
        "classname": step.classname,
        "path": step.path and str(Path(step.path).absolute()),
        "given": None if step.given is None else _object(step.given, step),
        "options": {name: _option(value, step, dimensions, named) for name, value in step.options.items()},
    }


def _option(value: object, step: LokiPass, dimensions: Mapping[str, Any], named: Mapping[Dimension, str]) -> list[Any]:
    if isinstance(value, str) and (given := _DIMENSION.findall(value)):
        spellings = {name.lower(): name for name in dimensions}
        names = [spellings.get(name.lower(), name) for name in given]
        if unknown := [name for name in names if name not in dimensions]:
            message = f"{step.classname} is given the dimension `{unknown[0]}`, which is not defined"
            raise Refusal(Diagnostic("loki-bad-step", message, None, "define it under `dimensions`"))
        return ["dimensions", names]
    several = value if isinstance(value, tuple | list) else (value,)
    if several and all(isinstance(each, Dimension) for each in several):
        return ["dimensions", [named.get(each) or _table(each) for each in several]]
    return ["plain", value] if _is_plain(value) else _object(value, step)


def _is_plain(value: object) -> bool:
    if isinstance(value, dict):
        return all(isinstance(key, str) and _is_plain(each) for key, each in value.items())
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return value is None or type(value) in (str, bool, int, float)


def _object(value: object, step: LokiPass) -> list[str]:
    import cloudpickle

    try:
        return ["object", base64.b64encode(cloudpickle.dumps(value)).decode()]
    except Exception as error:
        message = f"{step.classname} cannot be sent to Loki's process: {error}"
        way_out = "open files and make locks inside the pass, or name it with LokiStep(module, classname)"
        raise Refusal(Diagnostic("loki-bad-step", message, None, way_out)) from None


def _table(dimension: Dimension) -> dict[str, Any]:
    return {
        "name": dimension.name,
        "index": dimension.indices,
        "size": dimension.sizes,
        "lower": dimension.lowers,
        "upper": dimension.uppers,
        "step": dimension.steps,
    }

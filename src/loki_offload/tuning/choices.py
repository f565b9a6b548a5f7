"""The space of a run: what `--try` asks for, or else the usual one."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from loki_offload.diagnostics import Diagnostic, Refusal, nearest, refuse_on_errors
from loki_offload.scheduler.config import load_configuration
from loki_offload.scheduler.request import Request
from loki_offload.tuning.configuring import Pipelines
from loki_offload.tuning.space import AS_CONFIGURED, Space, placeholders

_USUAL_OPTIONS = {
    "fuse_levels": ("true", "false"),
    "vector_loop": ("driver", "kernel"),
    "collapse_loops": ("true", "false"),
    "vector_length": ("auto", "32", "128"),
    "queues": ("1", "2", "4"),
}
_USUAL_PLACEHOLDERS = {"nproma": ("32", "16", "64", "128", "256")}


def space_for(
    tried: Iterable[tuple[str, tuple[str, ...]]], pipelines: Pipelines, command: str, request: Request
) -> Space:
    """Raises a Refusal for each name and value that cannot be right, before anything is built."""
    values: dict[str, tuple[str, ...]] = {}
    for name, more in tried:
        spelling = next((each for each in values if each.lower() == name.lower()), name)
        values[spelling] = tuple(dict.fromkeys([*values.get(spelling, ()), *more]))
    named = placeholders(command)
    refuse_on_errors(each for name in values for each in _faults(name, values[name], pipelines, named, request))
    exhaustive = bool(values)
    values = values or _usual(pipelines)
    values |= {
        name: usual
        for name, usual in _USUAL_PLACEHOLDERS.items()
        if name in named and name not in map(str.lower, values)
    }
    if not values:
        message = f"the pipeline `{request.mode}` has none of the options that are tried by default"
        way_out = "choose a --mode that launches kernels, such as `scc`, or say what to vary with --try NAME=V1,V2"
        raise Refusal(Diagnostic("nothing-to-try", message, None, way_out))
    return Space(values, exhaustive)


def _usual(pipelines: Pipelines) -> dict[str, tuple[str, ...]]:
    """What is configured comes first, so that the search starts from it."""
    found = {}
    for option, usual in _USUAL_OPTIONS.items():
        configured = {str(each).lower() for each in pipelines.values_of(option)}
        if configured and (option != "queues" or any(pipelines.values_of("max_device_bytes"))):
            first = min(configured) if len(configured) == 1 and configured <= set(usual) else AS_CONFIGURED
            found[option] = tuple(dict.fromkeys([first, *usual]))
    return found


def _faults(
    name: str, values: tuple[str, ...], pipelines: Pipelines, named: list[str], request: Request
) -> Iterable[Diagnostic]:
    if pipelines.has(name):
        with tempfile.TemporaryDirectory(prefix="loki-tune-") as scratch:
            path = Path(scratch, "trial.yaml")
            for value in values:
                try:
                    path.write_text(pipelines.extended({name: value}, path), "utf-8")
                    load_configuration(replace(request, config=path))
                except Refusal as refusal:
                    errors = (each for each in refusal.diagnostics if each.severity == "error")
                    for error in errors:
                        yield replace(error, message=f"--try {name}={value}: {error.message}", location=None)
    elif name.lower() not in named:
        close = nearest(name, [*pipelines.options, *named], 0.7)
        way_out = f"put {{{name}}} in --run-command, or see `loki-transform passes` for the options"
        message = f"`{name}` is neither an option of the pipeline `{request.mode}` nor a placeholder of the run command"
        yield Diagnostic("unknown-setting", message, None, f"did you mean `{close}`?" if close else way_out)

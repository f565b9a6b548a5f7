"""The configuration that a survey writes."""

from __future__ import annotations

from collections.abc import Iterable

from loki_offload.scheduler.config.printing import yaml_name
from loki_offload.survey.inference import Inferred

MODES = {"acc": "", "omp": "-openmp"}  # each with the ending of its named pipeline


def first_configuration(routine: str, inferred: Inferred) -> str:
    lines = ["# From `loki-transform survey`. Edit it, and survey again with --config.", "version: 1", ""]
    lines += ["default:", "  role: kernel", "  expand: true"]
    if inferred.disable:
        lines += ["  # Called in block loops, but no part of their work: these stay on the host."]
        lines += [f"  disable: {_listed(inferred.disable)}"]
    lines += ["", "routines:", f"  {yaml_name(routine)}: {{role: driver}}", ""]
    if inferred.dimensions:
        lines += ["# Inferred from the block loops. A wrong name costs speed, but changes no result.", "dimensions:"]
        for name, keys in inferred.dimensions.items():
            lines += [f"  {name}: {{{', '.join(f'{key}: {_listed(names)}' for key, names in keys.items())}}}"]
        lines += [""]
    lines += ["pipelines:"]
    for mode, ending in MODES.items():
        pipeline = ("scc-field" if inferred.field_group_types else "scc") + ending
        lines += [f"  {mode}:", f"    - {pipeline}:" + (" &options" if not ending else " *options")]
        if not ending:
            lines += (f"        {option}" for option in _options(routine, inferred))
    return "\n".join(lines) + "\n"


def _options(routine: str, inferred: Inferred) -> list[str]:
    options = ["regions: auto"]
    if inferred.spans_routines:
        options.append(f"resident_in: {_listed([routine])}")
    if inferred.field_group_types:
        options.append(f"field_group_types: {_listed(inferred.field_group_types)}")
    return options


def _listed(names: Iterable[str]) -> str:
    return f"[{', '.join(map(yaml_name, names))}]"

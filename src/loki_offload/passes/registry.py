"""Passes and pipelines by name. Nothing is imported until it is asked for."""

from __future__ import annotations

from importlib import import_module

ENTRY_POINT_GROUP = "loki_offload.passes"

# Name: module under `loki_offload`, and class.
BUILT_IN = {
    "DataOffload": "transformations.data_offload:DataOffload",
    "Dependency": "transformations.dependency:Dependency",
    "FieldOffload": "transformations.field_offload:FieldOffload",
    "FieldOffloadBlocked": "transformations.field_offload_blocked:FieldOffloadBlocked",
    "Idem": "transformations.idem:Idem",
    "LegalizeIndices": "transformations.legalize_indices:LegalizeIndices",
    "ModuleWrap": "transformations.module_wrap:ModuleWrap",
    "PragmaModel": "transformations.pragma_model:PragmaModel",
    "RemoveCalls": "transformations.remove_calls:RemoveCalls",
    "RemoveMarkedRegions": "transformations.marked_regions:RemoveMarkedRegions",
    "SingleColumn": "transformations.single_column:SingleColumn",
    "offload": "pipelines.offload:Offload",
    "scc": "pipelines.scc:Scc",
    "scc-field": "pipelines.scc:SccField",
    "scc-field-openmp": "pipelines.scc:SccFieldOpenmp",
    "scc-openmp": "pipelines.scc:SccOpenmp",
}


def names() -> list[str]:
    """Every registered name: ours, then those of installed plug-ins."""
    return list(dict.fromkeys([*BUILT_IN, *_plug_ins()]))


def target(name: str) -> tuple[str, str] | None:
    """The module and class behind a name. A plug-in cannot take a built-in name."""
    found = f"loki_offload.{BUILT_IN[name]}" if name in BUILT_IN else _plug_ins().get(name)
    if found is None:
        return None
    module, _, classname = found.partition(":")
    return module, classname


def load(name: str) -> object:
    """What a name stands for. Raises KeyError, or whatever importing a plug-in raises."""
    found = target(name)
    if found is None:
        raise KeyError(name)
    return getattr(import_module(found[0]), found[1])


def _plug_ins() -> dict[str, str]:
    from importlib.metadata import entry_points

    return {entry.name: f"{entry.module}:{entry.attr}" for entry in sorted(entry_points(group=ENTRY_POINT_GROUP))}

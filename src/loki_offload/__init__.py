"""Fortran offload at build time. Each name here is imported when it is first used."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from loki_offload.api import Result, transform_files, transform_text
    from loki_offload.diagnostics import Diagnostic, Location, Refusal
    from loki_offload.loki_bridge import LokiStep
    from loki_offload.passes import Context, Dimension, FileByFile, Pipeline, Transformation
    from loki_offload.pipelines.offload import Offload
    from loki_offload.pipelines.scc import Scc, SccField, SccFieldOpenmp, SccOpenmp
    from loki_offload.transformations.data_offload import DataOffload
    from loki_offload.transformations.dependency import Dependency
    from loki_offload.transformations.field_offload import FieldOffload
    from loki_offload.transformations.field_offload_blocked import FieldOffloadBlocked
    from loki_offload.transformations.idem import Idem
    from loki_offload.transformations.legalize_indices import LegalizeIndices
    from loki_offload.transformations.marked_regions import RemoveMarkedRegions
    from loki_offload.transformations.module_wrap import ModuleWrap
    from loki_offload.transformations.pragma_model import PragmaModel
    from loki_offload.transformations.remove_calls import RemoveCalls
    from loki_offload.transformations.single_column import SingleColumn

__all__ = [
    "Context", "DataOffload", "Dependency", "Diagnostic", "Dimension", "FieldOffload", "FieldOffloadBlocked",
    "FileByFile", "Idem", "LegalizeIndices", "Location", "LokiStep", "ModuleWrap", "Offload", "Pipeline", "PragmaModel",
    "Refusal", "RemoveCalls", "RemoveMarkedRegions", "Result", "Scc", "SccField", "SccFieldOpenmp", "SccOpenmp",
    "SingleColumn", "Transformation", "transform_files", "transform_text",
]  # fmt: skip

_HOMES = {
    "api": ("Result", "transform_files", "transform_text"),
    "diagnostics": ("Diagnostic", "Location", "Refusal"),
    "loki_bridge": ("LokiStep",),
    "passes": ("Context", "Dimension", "FileByFile", "Pipeline", "Transformation"),
    "pipelines.offload": ("Offload",),
    "pipelines.scc": ("Scc", "SccField", "SccFieldOpenmp", "SccOpenmp"),
}

if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        home = next((module for module, names in _HOMES.items() if name in names), None)
        if home is None:
            return import_module("loki_offload.passes.registry").load(name)
        return getattr(import_module(f"loki_offload.{home}"), name)

    def __dir__():
        return sorted({*globals(), *__all__})

"""The pipelines that put data, block loops and kernels on the device."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from loki_offload.passes import Transformation
from loki_offload.pipelines.options import configured, with_options_of
from loki_offload.transformations.data_offload import DataOffload
from loki_offload.transformations.field_offload import FieldOffload
from loki_offload.transformations.included_text import ExpandIncludes
from loki_offload.transformations.marked_regions import RemoveMarkedRegions
from loki_offload.transformations.relinking.options import DependencyOptions, ModuleWrapOptions
from loki_offload.transformations.remove_calls import RemoveCalls
from loki_offload.transformations.scaling import Scalable
from loki_offload.transformations.single_column import SingleColumn


@dataclass(frozen=True)
@with_options_of(RemoveCalls, DataOffload, DependencyOptions, ModuleWrapOptions)
class Scc(SingleColumn, Scalable):
    """For plain arrays, in OpenACC: RemoveCalls, DataOffload and SingleColumn, whose options it takes."""

    directive: Literal["openacc", "openmp", "omp-gpu"] | None = "openacc"
    vector_length: int | str = "auto"
    remove_calls: tuple[str, ...] = ("dr_hook",)
    """RemoveCalls' `call_names`."""
    suffix: str = ""
    """If given, ModuleWrap and Dependency follow, so that the output links beside the original. Only then do their
    options count.
    """
    padding: Literal["kept", "undefined"] = "kept"
    call_names: tuple[str, ...] | None = field(default=None, kw_only=True)
    """Another name for `remove_calls`."""
    collapse_loops: bool = field(default=True, kw_only=True)
    remove_openmp: bool = field(default=True, kw_only=True)
    remove_marked_regions: bool = field(default=True, kw_only=True)
    """Run RemoveMarkedRegions after RemoveCalls."""
    fuse_levels: bool = field(default=True, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.call_names is not None and self.remove_calls != Scc.remove_calls:
            raise ValueError("`call_names` and `remove_calls` are two names for one option: give one of them")
        self.steps()  # each pass checks its own options

    def steps(self) -> Sequence[Transformation]:
        removal = configured(RemoveCalls, self, call_names=self.remove_calls)
        marked = [RemoveMarkedRegions()] if self.remove_marked_regions else []
        others = (configured(kind, self) for kind in (*self._data_passes(), SingleColumn, *self._renaming()))
        return (ExpandIncludes(), removal, *marked, *others)

    def _data_passes(self) -> Sequence[type[Transformation]]:
        return (DataOffload,)

    def _renaming(self) -> Sequence[type[Transformation]]:
        if not self.suffix:
            return ()
        from loki_offload.transformations.dependency import Dependency
        from loki_offload.transformations.module_wrap import ModuleWrap

        return ModuleWrap, Dependency


@dataclass(frozen=True)
class SccOpenmp(Scc):
    """`scc` in OpenMP."""

    directive: Literal["openacc", "openmp", "omp-gpu"] | None = "openmp"


@dataclass(frozen=True)
@with_options_of(FieldOffload)
class SccField(Scc):
    """`scc` with FieldOffload before DataOffload.

    Directives move the fields, which works with a host build of FIELD API and any compiler. If FIELD API is built for
    the device, `transfers: field_api` leaves that to it.
    """

    field_group_types: tuple[str, ...] = ()
    transfers: Literal["field_api", "directives"] = "directives"

    def _data_passes(self) -> Sequence[type[Transformation]]:
        return FieldOffload, DataOffload


@dataclass(frozen=True)
class SccFieldOpenmp(SccField):
    """`scc-field` in OpenMP."""

    directive: Literal["openacc", "openmp", "omp-gpu"] | None = "openmp"

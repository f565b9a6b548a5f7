"""The pipelines that put data, block loops and kernels on the device."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Literal

from loki_offload.passes import Transformation
from loki_offload.transformations.data_offload import DataOffload
from loki_offload.transformations.field_offload import FieldOffload
from loki_offload.transformations.remove_calls import RemoveCalls
from loki_offload.transformations.scaling import Scalable
from loki_offload.transformations.single_column import SingleColumn


@dataclass(frozen=True)
class Scc(SingleColumn, Scalable):
    """For plain arrays, in OpenACC: RemoveCalls, DataOffload and SingleColumn, whose options it takes.

    `remove_calls` are the routines whose calls go. With a `suffix`, ModuleWrap and Dependency follow, so that the
    output can be linked beside the original. `padding` and the options for queues, memory and devices go to the
    data passes.
    """

    directive: Literal["openacc", "openmp", "omp-gpu"] | None = "openacc"
    remove_calls: tuple[str, ...] = ("dr_hook",)
    suffix: str = ""
    padding: Literal["kept", "undefined"] = "kept"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.steps()  # each pass checks its own options

    def steps(self) -> Sequence[Transformation]:
        columns = SingleColumn(**{each.name: getattr(self, each.name) for each in fields(SingleColumn)})
        return (RemoveCalls(self.remove_calls), *self._data_passes(), columns, *self._renaming())

    def _renaming(self) -> Sequence[Transformation]:
        if not self.suffix:
            return ()
        from loki_offload.transformations.dependency import Dependency
        from loki_offload.transformations.module_wrap import ModuleWrap

        return ModuleWrap(), Dependency(suffix=self.suffix)

    def _data_passes(self) -> Sequence[Transformation]:
        return (DataOffload(remove_openmp=True, padding=self.padding, **self.scaling_options),)


@dataclass(frozen=True)
class SccOpenmp(Scc):
    """`scc` in OpenMP."""

    directive: Literal["openacc", "openmp", "omp-gpu"] | None = "openmp"


@dataclass(frozen=True)
class SccField(Scc):
    """`scc` with FieldOffload before DataOffload.

    Directives move the fields, which works with a host build of FIELD API and any compiler. If FIELD API is built for
    the device, `transfers: field_api` leaves that to it.
    """

    field_group_types: tuple[str, ...] = ()
    transfers: Literal["field_api", "directives"] = "directives"

    def _data_passes(self) -> Sequence[Transformation]:
        return (
            FieldOffload(
                field_group_types=self.field_group_types,
                transfers=self.transfers,
                padding=self.padding,
                **self.scaling_options,
            ),
            *super()._data_passes(),
        )


@dataclass(frozen=True)
class SccFieldOpenmp(SccField):
    """`scc-field` in OpenMP."""

    directive: Literal["openacc", "openmp", "omp-gpu"] | None = "openmp"

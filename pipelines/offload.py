"""The pipeline that moves data and leaves the loops as they are."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from loki_offload.passes import Model, Transformation
from loki_offload.transformations.data_offload import DataOffload
from loki_offload.transformations.field_offload import FieldOffload
from loki_offload.transformations.scaling import Scalable


@dataclass(frozen=True)
class Offload(Scalable):
    """FieldOffload, if `field_group_types` lists any, then DataOffload. The options are those of the two passes."""

    field_group_types: tuple[str, ...] = ()
    transfers: Literal["field_api", "directives"] = "field_api"
    remove_openmp: bool = True
    padding: Literal["kept", "undefined"] = "kept"
    directive: Model | None = None

    def chosen_directive(self) -> Model | None:
        return self.directive

    def steps(self) -> Sequence[Transformation]:
        data = DataOffload(remove_openmp=self.remove_openmp, padding=self.padding, **self.scaling_options)
        fields = FieldOffload(
            field_group_types=self.field_group_types,
            transfers=self.transfers,
            padding=self.padding,
            **self.scaling_options,
        )
        return (fields, data) if self.field_group_types else (data,)

"""The pipeline that moves data and leaves the loops as they are."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from loki_offload.passes import Model, Transformation
from loki_offload.pipelines.options import configured, with_options_of
from loki_offload.transformations.data_offload import DataOffload
from loki_offload.transformations.field_offload import FieldOffload
from loki_offload.transformations.scaling import Scalable


@dataclass(frozen=True)
@with_options_of(FieldOffload, DataOffload)
class Offload(Scalable):
    """FieldOffload, if `field_group_types` lists any, then DataOffload. The options are those of the two passes."""

    field_group_types: tuple[str, ...] = ()
    transfers: Literal["field_api", "directives"] = "field_api"
    remove_openmp: bool = True
    padding: Literal["kept", "undefined"] = "kept"
    directive: Model | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.steps()  # each pass checks its own options

    def chosen_directive(self) -> Model | None:
        return self.directive

    def steps(self) -> Sequence[Transformation]:
        passes = (FieldOffload, DataOffload) if self.field_group_types else (DataOffload,)
        return tuple(configured(kind, self) for kind in passes)

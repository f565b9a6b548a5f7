"""What the steps have in common."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from loki_offload.fortran import Edit
from loki_offload.passes import Context, Transformation

from ..model.device_code import DeviceCode
from ..model.settings import Settings


@dataclass(frozen=True)
class DeviceStep(Transformation):
    """A pass over the marked block loops and all that they call."""

    settings: Settings = field(default_factory=Settings)

    def transform(self, context: Context) -> Iterable[Edit]:
        return self.edit(DeviceCode(context, self.settings))

    def edit(self, code: DeviceCode) -> Iterable[Edit]:
        raise NotImplementedError

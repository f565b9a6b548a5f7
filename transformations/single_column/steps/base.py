"""What the steps have in common."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from loki_offload.fortran import Edit
from loki_offload.passes import Context, Transformation

from ..model.columns import Columns
from ..model.device_code import DeviceCode, Outline
from ..model.settings import Settings


class Analyses:
    """Keeps what one step has found for the next, for as long as no step changes the code."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._code: DeviceCode | None = None
        self._columns: Columns | None = None

    def code(self, context: Context) -> DeviceCode:
        code = self._code
        if code is None or code.project is not context.project or code.context is not context:
            outline = code.outline if code and code.context is context else Outline.of(context.project)
            code = self._code = DeviceCode(context, self._settings, outline)
        return code

    def columns(self, code: DeviceCode) -> Columns:
        columns = self._columns
        if columns is None or columns.code is not code:
            columns = self._columns = Columns(code)
        return columns


@dataclass(frozen=True)
class DeviceStep(Transformation):
    """A pass over the marked block loops and all that they call."""

    settings: Settings
    analyses: Analyses = field(compare=False, repr=False)

    def transform(self, context: Context) -> Iterable[Edit]:
        return self.edit(self.analyses.code(context))

    def edit(self, code: DeviceCode) -> Iterable[Edit]:
        raise NotImplementedError


@dataclass(frozen=True)
class Together(Transformation):
    """Steps that neither need each other's results nor edit the same text, and so share one reading of the code."""

    members: tuple[DeviceStep, ...]

    def transform(self, context: Context) -> Iterable[Edit]:
        return [edit for step in self.members for edit in step.transform(context)]

"""What the steps have in common."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from loki_offload.fortran import Edit
from loki_offload.passes import Context, Preserved, Transformation

from ..editing.indices import note_index_types
from ..editing.publishing import publish
from ..messages.statuses import note_status_texts
from ..model.call_forms import note_uses
from ..model.columns import note_reductions
from ..model.device_code import DeviceCode
from ..model.horizontal import note_helpers
from ..model.settings import Settings
from ..model.touches import note_touches_of_helpers
from .sweeps import Sweeps, Work


class Step:
    """Edits the marked block loops and the kernels of one part.

    Its `surveys` go over all parts before that, callers first. The edits are then made callees first, each part's
    just after its `leads`.
    """

    surveys: ClassVar[tuple[Work, ...]] = ()
    leads: ClassVar[tuple[Work, ...]] = ()
    needs_notes: ClassVar[bool] = True  # if not, the edits are made on the way down

    def is_due(self, context: Context) -> bool:
        """A stage without a step that is due costs nothing."""
        return True

    def prepare(self, sweeps: Sweeps) -> None:
        """Any further sweeps that must come between the surveys and the edits."""

    def edit(self, code: DeviceCode) -> Iterable[Edit]:
        raise NotImplementedError


class ColumnStep(Step):
    """These mostly find the same code, so that the tasks which prepare for the first serve the others too."""

    surveys = (note_helpers, note_index_types, note_uses)
    leads: ClassVar[tuple[Work, ...]] = (note_touches_of_helpers, note_status_texts, note_reductions)


@dataclass(frozen=True)
class Stage(Transformation):
    """Steps that neither need each other's results nor edit the same text, and so share one reading of the code."""

    members: tuple[Step, ...]
    settings: Settings
    preserved: Preserved = Preserved()  # noqa: RUF009

    def preserves(self) -> Preserved:
        return self.preserved

    def _title(self) -> str:
        return ", ".join(type(each).__name__ for each in self.members)

    def transform(self, context: Context) -> Iterable[Edit]:
        members = [step for step in self.members if step.is_due(context)]
        if not members:
            return
        sweeps = context.shared(repr(self.settings), partial(Sweeps, context, self.settings))
        works = [step.edit for step in members]
        if any(step.needs_notes for step in members):
            sweeps.start(*dict.fromkeys(each for step in members for each in step.surveys))
            for step in members:
                step.prepare(sweeps)
            yield from sweeps.rising_edits([each for step in members for each in step.leads], works)
        else:
            yield from sweeps.start(*works)
        yield from publish(context, sweeps.tasks)

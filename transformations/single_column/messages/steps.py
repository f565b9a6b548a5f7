"""The steps for messages that most programs do not need. Their code is imported only if they have work."""

from __future__ import annotations

from collections.abc import Iterable

from loki_offload.fortran import Edit
from loki_offload.passes import Context, Transformation
from loki_offload.transformations.facts import disable_host_helpers

from ..model.device_code import DeviceCode
from ..steps.base import Step
from .marks import HasMessages
from .texts import note_texts


class RecordMessages(Step):
    """It comes after all analyses, which have seen plain output statements."""

    leads = (note_texts,)

    def is_due(self, context: Context) -> bool:
        return context.facts.has(HasMessages, "")

    def edit(self, code: DeviceCode) -> Iterable[Edit]:
        from .recording import record_messages

        return record_messages(code)


class KeepReplayOnHost(Transformation):
    """Later passes must not take the calls around a launch for kernel calls."""

    def transform(self, context: Context) -> Iterable[Edit]:
        if context.facts.has(HasMessages, ""):
            disable_host_helpers(context)
            context.facts.forget(HasMessages)
        return ()

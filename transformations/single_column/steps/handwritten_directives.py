"""Takes the user's own OpenACC and OpenMP out of the device's version of a kernel."""

from __future__ import annotations

from collections.abc import Iterator

from loki_offload.fortran import Directive, Edit, remove

from ..model.device_code import DeviceCode
from ..model.relevance import only_with
from .base import Step

_MODELS = {"acc": "OpenACC", "omp": "OpenMP"}


class DropDirectives(Step):
    """They were written for loops and data that are about to change. A kernel gets one warning for all of them."""

    needs_notes = False

    @only_with("$acc", "$omp")
    def edit(self, code: DeviceCode) -> Iterator[Edit]:
        for kernel in reversed(code.kernels):
            directives = [each for each in kernel.find(Directive) if each.sentinel in _MODELS]
            yield from map(remove, directives)
            if lost := [each for each in directives if not _is_written_anew(each)]:
                models = " and ".join(sorted({_MODELS[each.sentinel] for each in lost}))
                message = f"the device's version of `{kernel.name}` leaves out its handwritten {models}"
                way_out = "nothing need change: the results are the same, and the device gets directives of its own"
                notes = [f"the kernel has {len(lost)} such directives"] if len(lost) > 1 else []
                code.context.report(lost[0].warning("directives-dropped", message, way_out, *notes))


def _is_written_anew(directive: Directive) -> bool:
    return directive.starts_with("acc", "routine") or directive.starts_with("omp", "declare target")

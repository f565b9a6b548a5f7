"""Takes the user's own OpenACC and OpenMP out of the device's version of a kernel."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from loki_offload.fortran import Directive, Edit, Routine, remove

from ..model.device_code import DeviceCode
from ..model.relevance import only_with
from .base import Step

_MODELS = {"acc": "OpenACC", "omp": "OpenMP"}
_MOST_NAMED = 8


@dataclass(frozen=True, order=True)
class _Loses:
    """A note of a kernel that loses directives."""

    name: str
    address: str
    models: tuple[str, ...]


@only_with("$acc", "$omp")
def _note_losses(code: DeviceCode) -> None:
    for kernel in code.kernels:
        if models := sorted({_MODELS[each.sentinel] for each in _lost(kernel)}):
            code.note("", _Loses(kernel.name, code.address(kernel), tuple(models)))


class DropDirectives(Step):
    """They were written for loops and data that are about to change. There is nothing to mend, so one warning does."""

    surveys = (_note_losses,)

    @only_with("$acc", "$omp")
    def edit(self, code: DeviceCode) -> Iterator[Edit]:
        losers = sorted(code.noted(_Loses, ""))
        for kernel in code.kernels:
            yield from (remove(each) for each in kernel.find(Directive) if each.sentinel in _MODELS)
            if losers and code.address(kernel) == losers[0].address:
                _warn(kernel, losers, code)


def _warn(kernel: Routine, losers: list[_Loses], code: DeviceCode) -> None:
    models = " and ".join(sorted({model for each in losers for model in each.models}))
    message = f"the device's version of `{kernel.name}` leaves out its handwritten {models}"
    way_out = "nothing need change: the results are the same, and the device gets directives of its own"
    notes = []
    if len(losers) > 1:
        message = f"the device's versions of {len(losers)} kernels leave out their handwritten {models}"
        more = f" and {len(losers) - _MOST_NAMED} more" * (len(losers) > _MOST_NAMED)
        notes = [f"they are {', '.join(f'`{each.name}`' for each in losers[:_MOST_NAMED])}{more}"]
    code.context.report(_lost(kernel)[0].warning("directives-dropped", message, way_out, *notes))


def _lost(kernel: Routine) -> list[Directive]:
    return [each for each in kernel.find(Directive) if each.sentinel in _MODELS and not _is_written_anew(each)]


def _is_written_anew(directive: Directive) -> bool:
    return directive.starts_with("acc", "routine") or directive.starts_with("omp", "declare target")

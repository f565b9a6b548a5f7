"""Turns the options `resident_in` and `self_contained` of the data passes into one deferred step."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from loki_offload.passes import Context

if TYPE_CHECKING:
    from loki_offload.transformations.scaling import Scalable


def defer_residency(step: Scalable, context: Context) -> None:
    """Each data pass calls this last, so that the step comes before all that the pass has deferred."""
    earlier = [deferred for deferred in context.deferred if hasattr(deferred, "resident_in")]
    named = context.project.selection.routines
    given: list[Any] = [*earlier, step, *(context.options_for(step, name) for name in named)]
    roots = _names(given, "resident_in")
    if roots:
        from loki_offload.transformations.time_step.transformation import KeepResident

        prefix = next((options.field_prefix for options in given if hasattr(options, "field_prefix")), "F_")
        context.deferred[:] = [deferred for deferred in context.deferred if deferred not in earlier]
        context.defer(KeepResident(roots, _names(given, "self_contained"), prefix), first=True)


def _names(given: list[Any], option: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name.lower() for options in given for name in getattr(options, option)))

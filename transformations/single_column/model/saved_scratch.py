"""Saved allocatables that only spare a kernel its ALLOCATE."""

from __future__ import annotations

from collections.abc import Iterator

from loki_offload.analysis.dependence import Iterations
from loki_offload.diagnostics import Diagnostic
from loki_offload.fortran import Routine
from loki_offload.transformations.notes import plain_data

from .columns import privatisation_in
from .device_code import Body, DeviceCode


@plain_data
class WasSaved:
    """The fact that an automatic array stands for one. Its values can only be followed once its bounds are fixed."""

    name: str


def kept_values(body: Body, code: DeviceCode) -> Iterator[Diagnostic]:
    for fact in code.context.facts.find(WasSaved, body) if isinstance(body, Routine) else ():
        array, actions = code.project.scope(body).symbols[fact.name], Iterations(tuple(code.elements(body)))
        if fact.name in code.written(body):
            read = privatisation_in(body, [], code).inflow(array, actions).inherited
        else:
            read = next((use.statement for use in code.uses(body, fact.name)), None)
        if read:
            message = f"`{array.spelling}` is saved between calls, and this may read what an earlier one left in it"
            yield read.error("block-dependence", message, "drop its SAVE, and set it in each call")

"""Spells out the default initialisation of local arrays of objects, which they would lose on moving to the driver."""

from __future__ import annotations

from collections.abc import Iterator

from loki_offload.analysis import Symbol, holds_pointers
from loki_offload.fortran import Edit, Routine, builder, insert_before

from ..editing.additions import Additions
from ..model.device_code import DeviceCode
from ..model.first_action import first_action
from ..model.frames import SetOnEntry, is_small, is_work_array
from ..model.relevance import only_with
from ..model.types import has_defined_assignment
from .base import Step


class SetDefaultValues(Step):
    """The array is assigned a scalar of its type, which has the values by itself."""

    needs_notes = False

    @only_with("type")
    def edit(self, code: DeviceCode) -> Iterator[Edit]:
        additions = Additions(code.context)
        for kernel in code.kernels:
            objects = (symbol for symbol in code.project.scope(kernel).symbols.values() if symbol.is_derived)
            arrays = [symbol for symbol in objects if _needs_values(symbol, kernel, code)]
            if arrays and (start := first_action(kernel, code)) and not start.first.label:
                yield insert_before(start, [_assignment(array, kernel, code, additions) for array in arrays])
        yield from additions.edits()


def _needs_values(array: Symbol, kernel: Routine, code: DeviceCode) -> bool:
    if not is_work_array(array, code) or holds_pointers(array, ("pointer", "allocatable")):
        return False
    uses = code.uses(kernel, array.name)
    may_move = uses and (not is_small(array, code) or any(use.dummy for use in uses))
    is_plain = may_move and not has_defined_assignment(array, kernel.last, code.project)
    return bool(is_plain) and holds_pointers(array, ("save",))


def _assignment(array: Symbol, kernel: Routine, code: DeviceCode, additions: Additions) -> str:
    assert array.type
    code.context.facts.add(kernel, SetOnEntry(array.name))
    return builder.assignment(array.spelling, additions.variable(kernel, f"loki_default_{array.name}", array.type.code))

"""Turns local allocatables into automatic arrays, which can move to the driver."""

from __future__ import annotations

from collections.abc import Iterator

from loki_offload.fortran import Allocation, Edit

from ..editing.additions import Additions
from ..model.device_code import DeviceCode
from ..model.relevance import only_with
from .base import Step


class AutomaticArrays(Step):
    """Turn a kernel's local allocatable into an automatic array, if what it is allocated with has a bound."""

    needs_notes = False

    @only_with("allocat")
    def edit(self, code: DeviceCode) -> Iterator[Edit]:
        additions = Additions(code.context)
        for kernel in (kernel for kernel in code.kernels if any(kernel.find(Allocation))):
            from ..editing.allocations import Allocations

            yield from Allocations(kernel, code, additions).edits()
        yield from additions.edits()

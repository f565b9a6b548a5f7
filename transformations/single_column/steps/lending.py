"""Finds, among the work arrays of a kernel that lie idle during a call, storage for those of the callee."""

from __future__ import annotations

from collections.abc import Mapping

from loki_offload.analysis import Symbol
from loki_offload.fortran import Routine
from loki_offload.symbolic import Expr, formula

from ..levels.lifetimes import IdleAtCall, place_among_calls
from ..model.device_code import Body, DeviceCode, Site
from .work_arrays import Buffer


class Lenders:
    """Threads that do not wait for each other may be at other uses of an array, which must all keep columns alike."""

    def __init__(self, own: Mapping[Symbol, Buffer], code: DeviceCode) -> None:
        self._own, self._code = own, code
        self._idle: list[Symbol] = []
        self._threads: Body | None = None
        self._layouts: dict[tuple[Body | None, Symbol], tuple[Expr, ...]] = {}

    def start_call(self, site: Site, threads: Body | None) -> None:
        """`threads` is the vector loop or the kernel for one column that makes the call, if there is one."""
        if not (self._own and isinstance(site.caller, Routine)):
            return
        code = self._code
        place, facts = (
            place_among_calls(site, code.sites[site.caller]),
            code.context.facts.find(IdleAtCall, site.caller),
        )
        names = {name for fact in facts if (fact.callee, fact.number, fact.calls) == place for name in fact.arrays}
        self._idle = [array for array, buffer in self._own.items() if array.name in names and not buffer.bounds]
        self._threads = threads
        for array in self._idle:
            if threads and any(map(threads.holds, code.naming(site.caller, [array.name]))):
                self._layouts[threads, array] = _forms(self._own[array].layout)

    def take(self, needed: Buffer) -> str:
        """The name of an array of that type and size that the call has not taken yet, if there is one."""
        layout = _forms(needed.layout)
        for array in self._idle:
            buffer, key = self._own[array], (self._threads, array)
            is_apart = not self._threads or (layout and self._layouts.get(key, layout) == layout)
            if is_apart and buffer.type == needed.type and _forms(buffer.extents) == _forms(needed.extents):
                self._idle.remove(array)
                self._layouts[key] = layout
                return array.spelling
        return ""


def _forms(texts: tuple[str, ...]) -> tuple[Expr, ...]:
    return tuple(formula(text.lower()) for text in texts)

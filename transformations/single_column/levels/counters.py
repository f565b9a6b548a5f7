"""Chooses the one variable that counts the levels for all the sweeps of a fused loop."""

from __future__ import annotations

from collections.abc import Iterable

from loki_offload.analysis import DEFAULT, Symbol, declared_type
from loki_offload.transformations.syntax import squeezed

from .items import Sweep

_SHORT = (1, 2)


def common_counter(sweeps: Iterable[Sweep]) -> Symbol | None:
    """One of their own, and the user's rather than one that was made for array syntax. None if none will do."""
    sweeps = list(sweeps)
    loops = [sweep for sweep in sweeps if sweep.loop] or sweeps[:1]
    counters = sorted(dict.fromkeys(sweep.counter for sweep in loops), key=lambda each: each.name.startswith("loki_"))
    return next((counter for counter in counters if all(_can_take(sweep, counter) for sweep in loops)), None)


def _can_take(sweep: Sweep, counter: Symbol) -> bool:
    own = sweep.counter
    if declared_type(own).kind in _SHORT and not sweep.counts_only_subscripts:
        return False  # a shift would make a default integer of it
    if own is counter:
        return True
    if counter in sweep.footprint.accesses:
        return False
    kind, own_kind = declared_type(counter).kind, declared_type(own).kind
    if _spelt_type(own) == _spelt_type(counter) or (kind is not None and kind == own_kind):
        return True
    return own_kind in (*_SHORT, 4, DEFAULT) and kind not in _SHORT and sweep.counts_only_subscripts


def _spelt_type(counter: Symbol) -> str:
    return squeezed(counter.type.code) if counter.type else ""

"""Bounds that a kernel may not work out on entry, as they come from an ALLOCATE which need not be reached."""

from __future__ import annotations

from loki_offload.analysis import Symbol
from loki_offload.fortran import Expression, Range, Routine
from loki_offload.fortran.words import names_in
from loki_offload.transformations.notes import plain_data

from .device_code import DeviceCode


@plain_data
class GuardedBounds:
    """The fact that a bound of an array has variables which may be null, absent or out of bounds.

    The driver works out each bound of the kernel's arrays that has one of them. `conditions` hold at the ALLOCATE, and
    are in portable words.
    """

    array: str
    variables: tuple[str, ...]
    conditions: tuple[str, ...]


def guarded_variables(kernel: Routine, code: DeviceCode) -> set[str]:
    return {name for fact in code.context.facts.find(GuardedBounds, kernel) for name in fact.variables}


def guarded_bounds(array: Symbol, variables: set[str]) -> list[Expression]:
    """Those of a local array that have some of the variables."""
    shape = array.shape if variables and "dummy" not in array.attributes else ()
    ends = (end for bound in shape for end in ((bound.lower, bound.upper) if isinstance(bound, Range) else (bound,)))
    return [end for end in ends if end and not variables.isdisjoint(names_in(end.key))]

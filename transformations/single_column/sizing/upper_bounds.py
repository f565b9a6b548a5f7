"""Bounds of a formula that hold for a whole kernel or block loop. Most formulas do not vary, and cost little."""

from __future__ import annotations

from typing import TYPE_CHECKING

from loki_offload.analysis import formula_at
from loki_offload.fortran import Statement

from ..model.device_code import Body, DeviceCode
from ..model.translation import calls_in_kernel, expanded, on_entry, reads_arrays_in_kernel

if TYPE_CHECKING:
    from .extremes import Extremes


def at_most(text: str, statement: Statement, body: Body, code: DeviceCode, sign: int = 1) -> str | None:
    """An upper bound (for a negative sign, a lower one) of a formula at a statement, fixed before the body starts."""
    form = formula_at(expanded(text, body, code), statement, code.project.scopes)
    fixed = on_entry(str(form), body, code)
    if fixed and calls_in_kernel(fixed, body, code):
        fixed = None
    if fixed and not reads_arrays_in_kernel(fixed, body, code):
        return fixed
    return _extremes(statement, body, code).of(text, sign) or fixed


def exactly(text: str, statement: Statement, body: Body, code: DeviceCode) -> str | None:
    """Its very value, if that is fixed before the body starts."""
    return on_entry(text, body, code) or _extremes(statement, body, code).exactly(text)


def _extremes(statement: Statement, body: Body, code: DeviceCode) -> Extremes:
    from .extremes import Extremes

    return Extremes(statement, body, code)

"""Restates subscripts that reach a column by way of a variable or a list, so that they can be compared."""

from __future__ import annotations

from functools import partial

from loki_offload.analysis.dependence import COLUMN, Touch
from loki_offload.fortran import Loop
from loki_offload.symbolic import Expr, TooComplex, formula, renamed

from .device_code import Body, DeviceCode
from .gathers import Gathers, list_picked
from .horizontal import Horizontal
from .last_change import last_changes

_LISTED = "listed$"


class ListedColumns:
    """A distinct entry of a list becomes the column plus an unknown, which stands for the way the list maps them."""

    def __init__(self, body: Body, code: DeviceCode) -> None:
        self._code, self._horizontal = code, Horizontal.of(code)
        self._changes, self._gathers = last_changes(body, code), Gathers(body, code)

    def restated(self, touch: Touch) -> Touch:
        try:
            return self._restated(touch)
        except TooComplex:
            return touch

    def _restated(self, touch: Touch) -> Touch:
        subscripts = self._without_copies(touch)
        lists = {name: axis for axis, form in enumerate(subscripts) if (name := list_in(form))}
        for name, axis in lists.items():
            entries = self._gathers.entries(name, touch.statement)
            if not (entries and touch.columns and self._gathers.covers(entries, *touch.columns, touch.statement)):
                continue
            together = entries.lists or (name,)
            if all(other in lists and self._gathers.entries(other, touch.statement) == entries for other in together):
                # The unknown has the other terms too, and where each list stands.
                words = [f"{lists[other]},{other},{_rest(subscripts[lists[other]], other)}" for other in together]
                subscripts[axis] = formula(COLUMN) + formula(f"{_LISTED}({','.join(words)})")
                break
        return touch._replace(subscripts=tuple(subscripts))

    def _without_copies(self, touch: Touch) -> list[Expr | None]:
        """With the values put in of what the column loop works out from its variable, as in `i = list(j)`."""
        loop = self._horizontal.loop_around(touch.statement)
        if loop is None:
            return list(touch.subscripts)
        value_of = partial(self._value, loop, touch)
        return [form and renamed(form, value_of) for form in touch.subscripts]

    def _value(self, loop: Loop, touch: Touch, name: str) -> str | None:
        value = self._changes.value(name, touch.statement) if name in self._code.written(loop) else None
        if value is None or not loop.holds(self._changes.before(touch.statement, {name})):
            return None
        return str(renamed(value, {loop.variable: COLUMN}.get))


def list_in(form: Expr | None) -> str:
    """The list of a subscript that is its entry for the column, plus terms without the column; else nothing."""
    for atom in form.atoms() if form and COLUMN in form.names else ():
        if (name := list_picked(atom.spelling, COLUMN)) and COLUMN not in _rest(form, name).names:
            return name
    return ""


def _rest(form: Expr | None, name: str) -> Expr:
    assert form
    return form - formula(name.replace(":", COLUMN, 1) if ":" in name else f"{name}({COLUMN})")

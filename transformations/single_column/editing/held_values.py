"""Local variables that hold the value of an expression, for which a compiler would use the heap."""

from __future__ import annotations

from loki_offload.analysis import intrinsic_call
from loki_offload.fortran import Expression, Routine, builder
from loki_offload.fortran.words import names_in

from ..model.array_operations import Extent, NotElemental
from ..model.device_code import Body, DeviceCode, routine_of
from ..model.preconditions import Preconditions
from ..model.shapes import Axis, evaluated
from ..model.translation import on_entry
from ..model.types import common_type
from .additions import Additions


class Holders:
    """Their subscripts start at 1. `declarations` has their portable types, and their names with their bounds."""

    def __init__(self, body: Body, code: DeviceCode, additions: Additions) -> None:
        self._body, self._routine, self._code, self._additions = body, routine_of(body), code, additions
        self.declarations: list[tuple[str, str]] = []

    def new(self, wish: str, value: Expression, shape: list[Extent], may_be_larger: bool = False) -> str:
        """Raises NotElemental unless its type and size are known before the routine starts."""
        typed = common_type([value], self._code.project)
        sizes = [next(filter(None, (self._size(axis, may_be_larger) for axis in extent)), "") for extent in shape]
        if not typed or not all(sizes):
            raise NotElemental
        name = self._additions.name(self._routine, f"loki_{wish}")
        bounds = [self._additions.spelt(self._routine, size) for size in sizes]
        self.declarations.append((typed[1], builder.subscripted(name, bounds)))
        return name

    def declare(self) -> None:
        for portable, entity in self.declarations:
            spelt = self._additions.spelt(self._routine, portable)
            self._additions.declare(self._routine, builder.declaration(spelt, entity))

    def _size(self, axis: Axis, may_be_larger: bool) -> str | None:
        place, project = axis.designator.reference.statement, self._code.project
        if (count := evaluated(str(axis.extent), place, project).value) is not None:
            return str(count)
        own, whole = (self._on_entry(str(extent), axis) for extent in (axis.extent, axis.declared.extent))
        if may_be_larger or own == whole:
            return whole
        # Where the expression is not reached, the bounds of a section may have any value.
        return own and whole and intrinsic_call(self._routine, project.scopes, "min", own, whole)

    def _on_entry(self, text: str, axis: Axis) -> str | None:
        place, body, project = axis.designator.reference.statement, self._body, self._code.project
        if not isinstance(body, Routine) or "*" in axis.declared.upper[-1:] or Preconditions(place, project).of(text):
            return None
        is_plain = all(project.lookup(name, place) is project.lookup(name, body.last) for name in names_in(text))
        return on_entry(text, body, self._code) if is_plain else None

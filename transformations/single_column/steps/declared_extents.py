"""Has a kernel keep to the extents that a dummy was declared with, once it has an assumed shape.

Its argument may be longer in the last dimension.
"""

from __future__ import annotations

from collections.abc import Collection
from functools import partial

from loki_offload.analysis import Designator, Project, Symbol, intrinsic_call
from loki_offload.fortran import Expression, Keyword, Range, Reference, builder
from loki_offload.fortran.words import ALIAS_PREFIX
from loki_offload.symbolic import formula
from loki_offload.transformations.syntax import plain

from ..editing.references import respelt, rewritten
from ..model.shapes import Axis, evaluated, ranges


class DeclaredExtents:
    def __init__(self, loose: Collection[Symbol], project: Project) -> None:
        self._loose, self._project = loose, project

    def open_shape(self, dummy: Symbol) -> list[str]:
        lowers = (self._bounds(dummy, number)[0] for number in range(dummy.rank))
        return [builder.triplet("" if lower == "1" else lower) for lower in lowers]

    def text(self, reference: Reference) -> str | None:
        """Other text for a reference, if it takes a range of such a dummy or asks for its bounds."""
        if designator := self._project.resolve(reference):
            own = [axis for axis in ranges(designator) if not axis.step and designator.root in self._loose]
            return (
                respelt(designator, lambda axis: self._closed(axis) if axis in own else None, self.text)
                if own
                else None
            )
        function = reference.name.removeprefix(ALIAS_PREFIX)
        if function not in ("present", "lbound", "ubound") or self._project.lookup(reference.name, reference.statement):
            return None
        given = {
            argument.name if isinstance(argument, Keyword) else name: plain(argument)
            for name, argument in zip(("array", "dim", "kind"), reference.operands, strict=False)
        }
        if function == "present":
            return reference.code
        array = self._project.resolve(given["array"]) if "array" in given else None
        if not array or not array.reference.is_name or array.root not in self._loose:
            return None
        return self._inquiry(function, array, given.get("dim"), given.get("kind"))

    def cut(self, array: Designator, length: str) -> str:
        """An array or section with at most so many elements in its last dimension. A placeholder may have fewer."""
        *others, last = ranges(array)
        call = partial(intrinsic_call, array.reference.statement, self._project.scopes)
        limit = formula(length) - last.extent
        count = formula(length if limit.value is not None and limit.value <= 0 else call("min", length, last.extent))
        closed = {axis: self._closed(axis) for axis in others if not axis.step and array.root in self._loose}
        closed[last] = builder.triplet(last.bounds.lower, last.element(count - 1), last.stride)
        return respelt(array, closed.get, self.text)

    def _inquiry(self, function: str, array: Designator, dim: Expression | None, kind: Expression | None) -> str:
        dummy, place = array.root, array.reference.statement
        call = partial(intrinsic_call, place, self._project.scopes)
        dims, kinds = [rewritten(dim, self.text)] if dim else [], [builder.expression("kind={}", kind)] if kind else []
        counts_from_one = all(self._bounds(dummy, number)[0] == "1" for number in range(dummy.rank))
        number = (evaluated(dim.code, place, self._project).value if dim else None) or dummy.rank
        if number < dummy.rank or (function == "lbound" and counts_from_one):
            return call(function, array.reference, *dims, *kinds)
        section = rewritten(array.reference, self.text)
        from_one = call(function, section, *dims, *kinds)
        if counts_from_one:
            return from_one
        # An empty dimension goes from 1 to 0, whatever its declaration says.
        shift = builder.expression("{} - 1", call("lbound", array.reference, *dims))
        has_elements = builder.expression("{} > 0", call("size" if dim else "shape", section, *dims))
        return builder.expression("({} + {})", from_one, call("merge", shift, 0, has_elements))

    def _bounds(self, dummy: Symbol, number: int) -> tuple[str, str]:
        given = dummy.shape[number]
        lower, upper = (given.lower, given.upper) if isinstance(given, Range) else (None, given)
        return rewritten(lower, self.text) if lower else "1", rewritten(upper, self.text) if upper else "*"

    def _closed(self, axis: Axis) -> str:
        given = axis.subscript if isinstance(axis.subscript, Range) else None
        parts = (given.lower, given.upper, given.step) if given else (None, None, None)
        defaults = (*self._bounds(axis.designator.root, axis.number), "1")
        lower, upper, stride = (
            rewritten(part, self.text) if part else own for part, own in zip(parts, defaults, strict=True)
        )
        return builder.triplet(lower, "" if upper == "*" else upper, stride)

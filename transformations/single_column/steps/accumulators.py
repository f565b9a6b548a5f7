"""Gives each reduction over columns a plain local variable, which is all that a reduction clause surely takes."""

from __future__ import annotations

from collections.abc import Iterator

from loki_offload.analysis import jumps_out
from loki_offload.analysis.dependence import Touch, common_operator
from loki_offload.fortran import Assignment, Edit, Loop, builder, insert_after, insert_before, replace
from loki_offload.fortran.words import names_in

from ..editing.additions import Additions
from ..editing.references import rename_values
from ..model.columns import Columns, Reduces
from ..model.device_code import Body, DeviceCode, routine_of, statements_in
from ..model.folding import folded, identity
from ..model.preconditions import Preconditions
from ..model.translation import portable_type
from .base import ColumnStep


class LocalAccumulators(ColumnStep):
    """Fold into a local instead of a dummy, a component or an element. One that the loop picks anew stays."""

    def edit(self, code: DeviceCode) -> Iterator[Edit]:
        columns, additions = Columns(code), Additions(code.context)
        for body in (each for each in code.bodies if code.noted(Reduces, routine_of(each))):
            for loop in columns.horizontal.loops[body]:
                yield from _accumulated(loop, columns, additions, body)
        yield from additions.edits()


def _accumulated(loop: Loop, columns: Columns, additions: Additions, body: Body) -> Iterator[Edit]:
    code, routine = columns.code, routine_of(body)
    if any(jumps_out([loop])):
        return  # they would pass by the statement that hands the total on
    totals: dict[str, str] = {}
    inner = _levels_within(loop, columns)
    if inner and any(dependence.cause != "reduction" for dependence in columns.of_loop(loop, body).dependences):
        inner = None
    if inner:
        # With the levels outside, each element is folded into by one loop over columns.
        yield replace(loop.header, inner.header.code)
        yield replace(inner.header, loop.header.code)
    folding = inner or loop
    for variable, group in columns.reductions(loop).items():
        designator = group[0].access.designator
        texts = {each.access.designator.reference.key if each.access.designator else "" for each in group}
        if designator is None or designator.symbol is None or len(texts) > 1:
            continue
        if not all(_takes_any_scalar(touch) for touch in group if touch.access.dummy):
            continue
        reference = designator.reference
        is_plain = reference.is_name and variable.root.is_local_to(routine)
        is_picked_anew = any(
            code.varies(subscript.code, *folding.body) or loop.variable in names_in(subscript.code)
            for subscript in reference.operands
        )
        if is_plain or is_picked_anew or code.project.rank(reference) != 0:
            continue
        total = totals[reference.key] = additions.name(routine, f"loki_{designator.symbol.name}")
        spelt = additions.spelt(routine, portable_type(designator.symbol, code.project))
        additions.declare(routine, builder.declaration(spelt, total))
        operator, scopes = common_operator(group), code.project.scopes
        start = identity(operator, total, code.project.type(reference).category == "integer", loop, scopes)
        # If the loop folds nothing in, the variable may be absent, unallocated or out of bounds.
        changed = builder.expression({".false.": "{}", ".true.": ".not. {}"}.get(start, "{} /= {}"), total, start)
        yield insert_before(folding, [builder.assignment(total, start)])
        yield insert_after(folding, builder.only_if([changed], [folded(operator, reference.code, total, loop, scopes)]))
    yield from rename_values(statements_in(loop.body) if totals else (), totals)


def _takes_any_scalar(touch: Touch) -> bool:
    """Whether a callee that folds into its dummy would do just the same with another variable."""
    dummy, actual = touch.access.dummy, touch.access.designator
    is_plain = dummy and not dummy.rank and not dummy.is_indirect and "optional" not in dummy.attributes
    return bool(is_plain and actual and actual.variable == touch.variable)


def _levels_within(loop: Loop, columns: Columns) -> Loop | None:
    """The one loop in a column loop, if it does nothing but fold into an element for each of its turns."""
    inner = loop.body[0] if len(loop.body) == 1 else None
    if (
        not isinstance(inner, Loop)
        or not inner.control
        or columns.code.varies(inner.header.code.partition("=")[2], loop)
    ):
        return None
    if any(nest.name or nest.footer is None or nest.footer.label or nest.header.label for nest in (loop, inner)):
        return None
    preconditions = Preconditions(inner.header, columns.code.project)
    calls = columns.code.project.effects(inner.header).invocations
    if any(preconditions.of(bound.code) for bound in inner.control[1:]) or not all(call.intrinsic for call in calls):
        return None  # outside, they would be evaluated even for no columns
    totals = columns.reductions(loop)
    targets = (
        columns.code.project.resolve(line.target) if isinstance(line, Assignment) else None for line in inner.body
    )
    is_folded = [
        target and target.variable in totals and inner.variable in names_in(target.reference.code) for target in targets
    ]
    is_plain = inner.conditions == loop.conditions and not columns.code.varies(loop.header.code.partition("=")[2], loop)
    return inner if is_plain and is_folded and all(is_folded) else None

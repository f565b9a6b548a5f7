"""Asks for a proof that a field is overwritten before it is read."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from loki_offload.analysis import Overwrites, Stretch, Variable, branches_around, condition_of
from loki_offload.fortran import Element, Expression
from loki_offload.transformations.field_offload.pointers import FieldPointer
from loki_offload.transformations.field_offload.views import RegionViews
from loki_offload.transformations.syntax import squeezed


def prove_write_only(
    pointers: Sequence[FieldPointer], regions: Sequence[RegionViews], body: Sequence[Element], overwrites: Overwrites
) -> None:
    """Gives each written field its proof."""
    updates = frozenset(update.call for views in regions for update in views.removed)
    pointers = [pointer for pointer in pointers if all(use.shows_whole_block for use in pointer.uses)]
    owners = Counter(variable for pointer in pointers for variable in pointer.variables)
    shown = {view for views in regions for view in views.views}
    # The test can ask only for the bounds of pointers that are set by then.
    known: dict[tuple[str, ...], set[Variable]] = {}
    for pointer in pointers:
        if not pointer.written and not pointer.compiled:
            known.setdefault(tuple(pointer.guards), set()).update(v for v in pointer.variables if owners[v] == 1)
    unbounded = {guards: shown - known.get(guards, set()) for guards in {tuple(p.guards) for p in pointers}}
    for pointer in pointers:
        variable, *other_views = pointer.variables
        if not pointer.written or other_views or owners[variable] > 1:
            continue
        first, *later = (use.reference.statement.conditions for use in pointer.uses)
        compiled = [condition for condition in first if all(condition in each for each in later)]
        stretch = Stretch(body, _given(pointer), compiled, pointer.blocks, updates)
        pointer.proof = overwrites.prove(variable, stretch, unbounded[tuple(pointer.guards)] - {variable})


def _given(pointer: FieldPointer) -> set[Expression]:
    """The conditions around its uses that hold whenever the field is fetched."""
    conditions = {condition_of(branch) for use in pointer.uses for branch in branches_around(use.reference.statement)}
    texts = [*pointer.guards, f"associated({pointer.field})", f"associated({pointer.uses[0].reference.code})"]
    return {each for each in conditions if each and squeezed(each.code) in map(squeezed, texts)}

"""How a loop hands out blocks: which arrays it cuts along their last dimension, and by which index."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from loki_offload.analysis import Access, Designator, Mode, Project
from loki_offload.fortran import Assignment, Call, Loop, Range, Routine
from loki_offload.fortran.words import names_in
from loki_offload.scheduler.regions.stretches import computes


class Cut(NamedTuple):
    """An argument such as `t(:,:,ibl)` or `blocks(ibl)%t`."""

    subscript: str
    access: Access
    designator: Designator


def indices_of(loop: Loop) -> list[str]:
    """Its variable, and the scalars that are worked out from that."""
    found = [loop.variable]
    for statement in loop.body:
        is_scalar = isinstance(statement, Assignment) and statement.target.is_name
        if isinstance(statement, Assignment) and is_scalar and not set(found).isdisjoint(names_in(statement.value.key)):
            found.append(statement.target.key)
    return found


def cuts_in(loop: Loop, project: Project) -> Iterator[Cut]:
    indices = indices_of(loop)
    for access in project.accesses(*loop.find(Call)):
        designator = access.designator
        if designator and access.invocation and (project.rank(designator.reference) or designator.type):
            lasts = (step.subscripts[-1] for step in designator.steps if step.subscripts)
            if index := next((each.key for each in lasts if not isinstance(each, Range) and each.key in indices), None):
                yield Cut(index, access, designator)


def view_updates(loop: Loop, project: Project) -> Iterator[tuple[Call, Designator]]:
    """Each call of UPDATE_VIEW with its group."""
    for call in (each for each in loop.find(Call) if each.name == "update_view" and each.callee.parts[1:]):
        if group := project.resolve(call.callee.prefix(len(call.callee.parts) - 1)):
            yield call, group


def hands_out_blocks(loop: Loop, project: Project) -> bool:
    """For code without OpenMP. A time loop may cut an array too, but gives its callees most of their results whole."""
    indices = indices_of(loop)
    if any(each.key in indices for call, _ in view_updates(loop, project) for each in call.arguments):
        return True
    routine = loop.enclosing(Routine)
    cut = {each.access.variable for each in cuts_in(loop, project) if each.access.mode & Mode.WRITE}
    written = (each for each in project.accesses(*loop.find(Call)) if each.mode & Mode.WRITE and each.designator)
    results = {each.variable for each in written if is_bulk(each) and not each.variable.root.is_local_to(routine)}
    return 2 * len(cut) > len(results | cut) and computes(loop, project)


def is_bulk(access: Access) -> bool:
    """Whether it names an array."""
    return any(step.symbol and step.symbol.rank for step in (access.designator.steps if access.designator else ()))

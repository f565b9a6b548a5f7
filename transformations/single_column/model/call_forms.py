"""Whether the callers of a kernel can call it for one column at a time."""

from __future__ import annotations

from loki_offload.analysis import Mode
from loki_offload.fortran import Loop, jump_labels
from loki_offload.transformations.notes import plain_data

from .actuals import Actual, actual_for
from .device_code import DeviceCode, Site, routine_of


@plain_data
class CallForm:
    """A note on how a kernel is called, without the text of the arguments, so that most calls leave the same."""

    can_pass_column: bool
    actuals: dict[str, Actual]


def note_uses(code: DeviceCode) -> None:
    """The survey that `Sections` needs."""
    _note_lists(code)
    for site in code.all_sites:
        shape = code.settings_for(routine_of(site.caller)).vector_loop if isinstance(site.caller, Loop) else ""
        given = ((name, actual_for(site, code.project, name)) for name in site.callee.dummies)
        blanks = {name: _blank(each) for name, each in given if each}
        code.note(site.callee, CallForm(shape != "kernel" and _can_be_repeated(site, code), blanks))


def _blank(actual: Actual) -> Actual:
    return actual._replace(code="x", extents=("x",) * len(actual.extents), bounds=(("x", "x"),) * len(actual.bounds))


def _note_lists(code: DeviceCode) -> None:
    """Callers first, as a kernel may hand on a list of columns that it was given."""
    for site in reversed(code.all_sites):
        symbols = code.project.scope(site.callee).symbols.values()
        vectors = [symbol for symbol in symbols if symbol.rank == 1 and "dummy" in symbol.attributes]
        if lists := [vector.name for vector in vectors if not vector.type or vector.type.keyword == "integer"]:
            from .gathers import Gathers

            Gathers(site.caller, code).tell_callee(site, lists)


def _can_be_repeated(site: Site, code: DeviceCode) -> bool:
    """Whether each thread can make a call for itself: working out the arguments neither sees nor makes a change."""
    accesses = code.accesses(site.statement) if site.invocation.is_call else None
    if accesses is None or jump_labels(site.statement):
        return False
    writes = [access for access in accesses if access.mode & Mode.WRITE]
    if any(not access.invocation or access.invocation.reference is not site.invocation.reference for access in writes):
        return False
    written = {access.variable.root for access in writes}
    values = (
        access
        for access in accesses
        if access.mode & Mode.READ
        and access.variable.root in written
        and not (access.dummy and access.dummy.owner is site.callee and "value" not in access.dummy.attributes)
    )
    return not any(value.variable.overlaps(write.variable) for value in values for write in writes)

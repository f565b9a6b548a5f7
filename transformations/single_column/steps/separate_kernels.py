"""Gives the device its own version of each kernel that is also needed as it was."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from graphlib import CycleError, TopologicalSorter

from loki_offload.analysis import type_of
from loki_offload.fortran import (
    Edit,
    Interface,
    Keyword,
    Routine,
    Source,
    Statement,
    Unit,
    builder,
    cased,
    remove,
    replace,
)
from loki_offload.transformations.relinking.text import words_of
from loki_offload.transformations.twinning import renamed, with_original

from ..editing.additions import Additions
from ..model.device_code import DeviceCode, Site, routine_of
from .base import Step
from .check_classes import is_abstract
from .named_calls import check_overloads
from .originals import keep_original, remember
from .scalar_groups import unpack_scalars
from .siblings import note_sibling_calls
from .sweeps import Sweeps
from .twins import Twin, choose_twins, note_kernels


class RememberKernels(Step):
    """Note the text of each kernel before any step changes it."""

    needs_notes = False

    def edit(self, code: DeviceCode) -> Iterable[Edit]:
        for kernel in code.kernels:
            remember(kernel, code.context)
        return ()


class SeparateKernels(Step):
    """Bring back the original of a kernel that host code names too. The device calls its twin, `<kernel>_device`.

    An external kernel always gets a twin, in a module, as its callers need an interface. Generic and type-bound calls
    become direct ones.
    """

    surveys = (note_kernels, note_sibling_calls)

    def prepare(self, sweeps: Sweeps) -> None:
        choose_twins(sweeps)

    def edit(self, code: DeviceCode) -> Iterator[Edit]:
        _check_order_of_files(code)
        check_overloads(code)
        additions = Additions(code.context)
        edits = [edit for kernel in code.kernels for edit in _without_polymorphism(kernel, code)]
        edits += (edit for kernel in code.kernels for edit in unpack_scalars(kernel, code, additions))
        edits += (remove(routine) for kernel in code.kernels for routine in _uncalled_in(kernel, code))
        twins = {kernel: twin.name for kernel in reversed(code.kernels) for twin in code.noted(Twin, kernel)}
        for kernel, name in twins.items():
            edits += renamed(kernel, name)
        for site in code.all_sites:
            for twin in code.noted(Twin, site.callee):
                with additions.only_for([site.statement]):
                    edits += _redirected(site, additions.spelt(routine_of(site.caller), twin.portable))
        edits += additions.edits()
        places: dict[Unit, int] = {}
        for order, (kernel, name) in enumerate(twins.items()):
            callers = [routine_of(site.caller) for site in code.all_sites if site.callee is kernel]
            original = keep_original(kernel, code.context)
            edits = with_original(kernel, name, original, callers, edits, places, -order)
        yield from edits


def _check_order_of_files(code: DeviceCode) -> None:
    """Every kernel ends up in a module, so its file must be compiled before those of its callers."""
    sites = {(each.statement.source, each.callee.source): each for each in code.all_sites}
    order = TopologicalSorter[Source]()
    for caller, callee in (each for each in sites if each[0] is not each[1]):
        order.add(callee, caller)
    try:
        order.prepare()
    except CycleError as cycle:
        site = sites[cycle.args[1][0], cycle.args[1][1]]
        message = f"the kernels of this file and of {site.callee.source.path} call each other, as modules cannot"
        way_out = f"move `{site.callee.name}` to a file of its own"
        raise site.statement.refusal("device-cannot-run", message, way_out) from None


def _uncalled_in(kernel: Routine, code: DeviceCode) -> list[Routine]:
    """Internal routines that device code does not name. They have not followed the changes to their host."""
    unused = [routine for routine in kernel.routines if routine not in code.kernels]
    used = [kernel, *(routine for routine in kernel.routines if routine not in unused)]
    for user in used:
        names = words_of(_own_statements(user)) if unused else ()
        used += (routine for routine in unused if routine.name in names)
        unused = [routine for routine in unused if routine not in used]
    return unused


def _own_statements(routine: Routine) -> list[Statement]:
    """With those of its interface blocks, which may make an internal routine part of a generic."""
    return [*routine.statements, *(statement for block in routine.find(Interface) for statement in block.statements)]


def _redirected(site: Site, name: str) -> Iterator[Edit]:
    reference, statement = site.invocation.reference, site.statement
    last, given = reference.parts[-1], site.invocation.arguments
    name = cased(statement, name)
    passed = next((dummy for dummy, each in site.target.arguments.items() if each.begin == reference.begin), "")
    if not passed:
        yield replace(statement.fragment(reference.begin, last.name_stop), name)
        return
    position, texts = site.callee.dummies.index(passed), [each.code for each in given]
    is_positional = position <= sum(not isinstance(each, Keyword) for each in given)
    texts.insert(position, f"{'' if is_positional else passed + '='}{site.target.arguments[passed].code}")
    yield replace(reference, builder.reference(name, texts))


def _without_polymorphism(kernel: Routine, code: DeviceCode) -> Iterator[Edit]:
    """A CLASS dummy brings a table of host addresses, for which the device has no use."""
    for symbol in (code.project.scope(kernel).symbols[name] for name in kernel.dummies):
        definition = type_of(symbol)
        if definition and not is_abstract(definition) and not symbol.is_indirect:
            for statement in (
                each.declaration for each in symbol.entities if each.declaration.mask.startswith("class")
            ):
                yield replace(statement.fragment(0, len("class")), cased(statement, "type"))

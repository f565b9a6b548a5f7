"""Finds the pointers and targets through which device code may reach the host memory of a field."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from loki_offload.analysis import Access, Mode, Project, Symbol, Variable, statements_anywhere
from loki_offload.fortran import Edit, Element, Module, Statement, compiled_when
from loki_offload.passes import Context, Tasks
from loki_offload.transformations.field_offload.driver import DriverVariables
from loki_offload.transformations.field_offload.region import RegionOffload
from loki_offload.transformations.notes import plain_data
from loki_offload.transformations.syntax import STATUS_TESTS
from loki_offload.transformations.variables import place_of, symbols_on

_TO_ANYTHING = r"\b{0}\b[^=]*=>(?!\s*null\s*\()|=>.*\b{0}\b|\bcall\b.*[(,=]\s*{0}\b"
_TO_A_FIELD = r"(?:get_host_data_\w+|field_new)\s*\(.*\b{0}\b|\b{0}\b[^=]*=>.*(?:get_view|get_host_data_)"


@plain_data
class OtherName:
    """An array whose address the runtime compares with those of the fields. `label` is for messages."""

    text: str
    label: str
    written: bool
    guards: tuple[str, ...]
    compiled: str


@plain_data
class PrivateName:
    """A note that a driver needs a private variable of the module at an address."""

    module: str
    name: str


def other_names(offloads: Sequence[RegionOffload], start: Element, variables: DriverVariables) -> list[OtherName]:
    """For regions whose fields are fetched at `start`. Where nothing is written, two copies do no harm."""
    pointers = [pointer for offload in offloads for pointer in offload.pointers.values() if not pointer.shape_only]
    elements = {pointer.alias_class[1] for pointer in pointers}
    found: dict[Variable, list[Access]] = {}
    for offload in offloads if pointers else ():
        for access in _candidates(offload, elements):
            found.setdefault(access.variable, []).append(access)
    modes = (access.mode for accesses in found.values() for access in accesses)
    if not any(pointer.written for pointer in pointers) and not any(mode & Mode.WRITE for mode in modes):
        return []
    return [name for accesses in found.values() if (name := _named(accesses, start, variables, offloads[0]))]


def _candidates(offload: RegionOffload, elements: set[str]) -> Iterator[Access]:
    views = offload.views
    repointed = [access.variable for access in views.other_accesses if access.mode & Mode.REPOINT]
    for access in (access for access in views.other_accesses if access.mode & Mode.UPDATE):
        root = access.variable.root
        if not (root.rank or access.variable.members) or views.region.holds(root.owner):
            continue
        *holders, array = symbols_on(access.variable, views.project)
        if not (array and array.rank and array.type and array.type.keyword.replace("doub", "real")[:4] in elements):
            continue
        is_alias = not access.designator and "pointer" in root.attributes and root.is_local_to(views.region.routine)
        if (
            all(holder and not holder.rank for holder in holders)
            and _may_be_shared(root, [*filter(None, holders), array])
            and offload.placement.on_device(access.statement)
            and not any(variable.holds(access.variable) for variable in repointed)
            and not (is_alias or any(views.overlapping(access.variable)))
        ):
            yield access


def _may_be_shared(root: Symbol, path: list[Symbol]) -> bool:
    """Fortran lets a dummy share memory that changes only if it is a TARGET without an explicit shape."""
    if any("pointer" in symbol.attributes for symbol in path):
        return True
    has_own_shape = root.rank and not all(bound.key.endswith(":") for bound in root.shape)
    return "target" in root.attributes and not ("dummy" in root.attributes and has_own_shape)


def _named(
    accesses: list[Access], start: Element, variables: DriverVariables, offload: RegionOffload
) -> OtherName | None:
    variable, project = accesses[0].variable, offload.views.project
    root, path = variable.root, list(filter(None, symbols_on(variable, project)))
    is_visible = project.lookup(root.name, start) is root
    can_import = isinstance(root.owner, Module) and not (root.owner.holds(start) or root.owner.extends)
    if not (is_visible or can_import) or not all(member.scope.exports(member.name) for member in path[1:]):
        _check_hidden(accesses[0], path[-1], offload)
        return None
    if not is_visible and not root.scope.exports(root.name):
        if not _tie(root, _TO_ANYTHING, project):
            return None
        offload.context.notes.add("", PrivateName(project.scopes.address(root.owner), root.name))
    statements = [access.statement for access in accesses]
    names = [root.name if is_visible else variables.from_module(root, statements), *variable.members]
    guards = tuple(
        f"{test}({'%'.join(names[:count])})"
        for count, symbol in enumerate(path, 1)
        for attribute, test in STATUS_TESTS.items()
        if attribute in symbol.attributes
    )
    compiled = compiled_when((statement.conditions for statement in statements), start.conditions)
    written = any(access.mode & Mode.WRITE for access in accesses)
    return OtherName("%".join(names), str(variable), written, guards, compiled)


def _tie(array: Symbol, form: str, project: Project) -> Statement | None:
    """A statement of some form that gives private data a second name. Only its own module can do that."""
    home = array.owner.enclosing(Module) or array.owner
    project.sources.read_whole(home.source)
    pattern = re.compile(form.format(re.escape(array.name)))
    lines = statements_anywhere(home, project.scopes)
    return next((line for line in lines if line.executable and pattern.search(line.mask)), None)


def _check_hidden(access: Access, array: Symbol, offload: RegionOffload) -> None:
    """The driver cannot take the address of a private component, or of a kernel's own pointer."""
    if tie := _tie(array, _TO_A_FIELD, offload.views.project):
        message = (
            f"this reaches `{access.variable}`, which shows the host memory of a field, while fields are on the device"
        )
        way_out = "pass the view as an argument, or make the pointer public so that the driver can test it"
        offload.context.report(
            place_of(access).error("field-in-region", message, way_out, f"it is tied to one at {tie.location}")
        )


def published(context: Context) -> Iterator[Edit]:
    """Makes the private variables public whose addresses the drivers compare."""
    if not any(context.notes.find(PrivateName)):
        return
    from loki_offload.transformations.single_column.editing.publishing import Wanted, publish

    for private in list(context.notes.find(PrivateName)):
        context.notes.add("", Wanted(private.module, private.name))
    yield from publish(context, Tasks(context, "FieldOffload", None))

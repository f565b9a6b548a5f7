"""Finds the pointers and targets through which the code of a region may reach the host memory of a field."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from loki_offload.analysis import Access, Mode, Project, Symbol, Variable, statements_anywhere, symbols_on_path
from loki_offload.fortran import Edit, Element, Loop, Module, Statement, builder, compiled_when
from loki_offload.passes import Context, Tasks
from loki_offload.transformations.data_offload.by_hand import launched_in
from loki_offload.transformations.field_api import is_field
from loki_offload.transformations.field_offload.driver import DriverVariables
from loki_offload.transformations.field_offload.pointers import shared_conditions
from loki_offload.transformations.field_offload.region import RegionOffload
from loki_offload.transformations.field_offload.runtime import has_library_members
from loki_offload.transformations.field_offload.wrapped import is_wrapped
from loki_offload.transformations.notes import plain_data
from loki_offload.transformations.scaling.request import request_for
from loki_offload.transformations.syntax import STATUS_TESTS
from loki_offload.transformations.time_step.passing import has_assumed_size
from loki_offload.transformations.variables import place_of

_TO_ANYTHING = r"\b{0}\b[^=]*=>(?!\s*null\s*\()|=>.*\b{0}\b|\bcall\b.*[(,=]\s*{0}\b"
_TO_HOST = re.compile("get_host_data_|sync_host_")
_TO_A_FIELD = r"(?:get_host_data_\w+|field_new)\s*\(.*\b{0}\b|\b{0}\b[^=]*=>.*(?:get_view|get_host_data_)"


@plain_data
class Sweep:
    """A loop over one dimension of an array of objects."""

    counter: str
    array: str
    dimension: int


@plain_data
class OtherName:
    """An array whose address the runtime compares with those of the fields. `label` is for messages."""

    text: str
    label: str
    written: bool
    around: tuple[str | Sweep, ...]  # the tests and loops on the way to it, outermost first
    compiled: str
    on_host: bool = False  # then the runtime moves such a field to the host and back around that code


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
    on_host: dict[Variable, list[Access]] = {}
    for offload in offloads if pointers else ():
        launched = launched_in(offload.region)
        for access in _candidates(offload, elements):
            if offload.placement.on_device(access.statement):
                found.setdefault(access.variable, []).append(access)
            elif clash := access if access.statement in launched else _as_it_clashes(access, offload, start):
                on_host.setdefault(access.variable, []).append(clash)
    names = []
    for by_variable in (found, on_host):
        modes = (access.mode for accesses in by_variable.values() for access in accesses)
        if any(pointer.written for pointer in pointers) or any(mode & Mode.WRITE for mode in modes):
            is_host = by_variable is on_host
            names += [_named(accesses, start, variables, offloads[0], is_host) for accesses in by_variable.values()]
    return list(filter(None, names))


def _as_it_clashes(access: Access, offload: RegionOffload, start: Element) -> Access | None:
    """Host code misses what the device has written before it. A store is missed by what follows, or else undone."""
    region, statement = offload.region, access.statement
    if request_for(region.routine, offload.context).streams:
        return None  # each block loop brings its fields back
    loops = [outer for outer in region.around(statement) if isinstance(outer, Loop)]
    uses = [use for use in offload.views.uses if use.mode & Mode.UPDATE]
    repeated = [use for use in uses if loops and loops[-1].holds(use.reference.statement)]
    is_followed = bool(repeated) or any(use.reference.start > statement.start for use in uses)
    earlier = (use for use in uses if use.reference.start < statement.start or use in repeated)
    is_stale = start is not region.opening or any(use.mode & Mode.WRITE for use in earlier)
    is_fetch = any(map(is_field, symbols_on_path(access.variable)))
    if is_fetch and not (is_followed or offload.by_directives):
        return None  # FIELD API brings it back
    if access.mode & Mode.WRITE and not (is_fetch and "_rdonly" in statement.mask):
        return access if is_followed else replace(access, mode=Mode.READ)
    return replace(access, mode=Mode.READ) if is_stale else None


def host_uses(offload: RegionOffload, offloads: Sequence[RegionOffload]) -> list[Access]:
    """All by which host code may reach a field, also through the pointers that it aims or fetches in the regions."""
    elements = {pointer.alias_class[1] for each in offloads for pointer in each.pointers.values()}
    aimed = {access.variable for each in offloads for access in each.views.other_accesses if _may_repoint(access)}
    through = (each for each in offload.views.other_accesses if each.variable in aimed and each.mode & Mode.UPDATE)
    uses = (*_candidates(offload, elements), *through)
    launched = launched_in(offload.region)
    return [use for use in uses if not (offload.placement.on_device(use.statement) or use.statement in launched)]


def _candidates(offload: RegionOffload, elements: set[str]) -> Iterator[Access]:
    views = offload.views
    repointed = [access.variable for access in views.other_accesses if _may_repoint(access)]
    for access in (access for access in views.other_accesses if access.mode & Mode.UPDATE):
        root = access.variable.root
        if not (root.rank or access.variable.members) or views.region.holds(root.owner):
            continue
        *holders, array = symbols_on_path(access.variable)
        if array is None:
            continue
        is_data = is_wrapped(access.variable, offload.context)
        if not _can_be_named(holders, array, is_data):
            continue
        if is_field(array) and _fetches_to_host(access, offload):
            yield access
        if not (array.rank and array.type and array.type.keyword.replace("doub", "real")[:4] in elements):
            continue
        is_alias = not access.designator and "pointer" in root.attributes and root.is_local_to(views.region.routine)
        if (
            (_may_be_shared(root, [*filter(None, holders), array]) or is_data)
            and not any(variable.holds(access.variable) for variable in repointed)
            and not (is_alias or any(views.overlapping(access.variable)))
        ):
            yield access


def _may_repoint(access: Access) -> bool:
    is_fetched = access.invocation and "get_host_data" in access.invocation.name and not access.invocation.targets
    symbol = access.designator.symbol if access.designator else None
    return bool(access.mode & Mode.REPOINT or (is_fetched and not is_field(symbol)))


def _fetches_to_host(access: Access, offload: RegionOffload) -> bool:
    """For a field that has a name of its own, but may be one of those on the device."""
    is_fetch = access.invocation and _TO_HOST.search(access.invocation.name) and access.designator
    return (
        bool(is_fetch)
        and not offload.placement.on_device(access.statement)
        and has_library_members(offload.views.project)
    )


def _can_be_named(holders: Sequence[Symbol | None], array: Symbol, is_data: bool) -> bool:
    """All of an array of objects is tested, so the pointers of the elements that are not in use must be null."""
    known = [holder for holder in holders if holder and not has_assumed_size(holder)]
    first = next((place for place, holder in enumerate(known) if holder.rank), None)
    if first is None or len(known) < len(holders):
        return len(known) == len(holders)
    pointers = (member for member in (*known[first + 1 :], array) if "pointer" in member.attributes)
    start_null = all(entity.initial_span for member in pointers for entity in member.entities)
    return start_null and ("pointer" in array.attributes or (is_data and array.is_indirect))


def _may_be_shared(root: Symbol, path: list[Symbol]) -> bool:
    """Fortran lets a dummy share memory that changes only if it is a TARGET without an explicit shape."""
    if any("pointer" in symbol.attributes for symbol in path):
        return True
    has_own_shape = root.rank and not all(bound.key.endswith(":") for bound in root.shape)
    return "target" in root.attributes and not ("dummy" in root.attributes and has_own_shape)


def _named(
    accesses: list[Access], start: Element, variables: DriverVariables, offload: RegionOffload, on_host: bool
) -> OtherName | None:
    variable, project = accesses[0].variable, offload.views.project
    root, path = variable.root, list(filter(None, symbols_on_path(variable)))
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
    is_switched = on_host and start is offload.region.opening and all(map(offload.region.holds, statements))
    text, counters = "", 0
    around: list[str | Sweep] = [*shared_conditions(statements, offload.views)] if is_switched else []
    for name, symbol in zip(names, path, strict=True):
        text += f"%{name}" if text else name
        around += (f"{test}({text})" for attribute, test in STATUS_TESTS.items() if attribute in symbol.attributes)
        if symbol.rank and symbol.is_derived:
            own = [variables.counter(counters + place, start) for place in range(symbol.rank)]
            around += (Sweep(counter, text, dimension) for dimension, counter in enumerate(own, 1))
            text, counters = builder.subscripted(text, own), counters + symbol.rank
    if is_field(path[-1]):
        text += "%ptr"
        around.append(f"associated({text})")
    compiled = compiled_when((statement.conditions for statement in statements), start.conditions)
    written = any(access.mode & Mode.WRITE for access in accesses)
    return OtherName(text, str(variable), written, tuple(around), compiled, on_host)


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

"""The uses of views and groups that cannot be moved to the device."""

from __future__ import annotations

import re
from collections.abc import Iterator

from loki_offload.analysis import Access, Mode, Placement, Symbol, Variable, parallel_around, symbols_on_path
from loki_offload.diagnostics import Diagnostic
from loki_offload.fortran import Call, Directive, Expression, PointerAssignment, Range, Reference, Statement
from loki_offload.transformations.field_offload.views import RegionViews, ViewUse
from loki_offload.transformations.syntax import plain, squeezed
from loki_offload.transformations.variables import attributes_on, keyword_of, place_of, private_member

_TIE = re.compile(r"get_host_data_|get_view|field_new")


def check_region(views: RegionViews, placement: Placement, by_directives: bool) -> Iterator[Diagnostic]:
    """Also adds to each use what is done through a pointer to it."""
    region = views.region
    if views.uses and (parallel := parallel_around(region.opening)):
        message = "several threads would fetch the same fields at once"
        way_out = "put `!$loki data` outside the OpenMP construct"
        yield region.opening.error("region-in-parallel", message, way_out, f"the threads start at {parallel.location}")
    for designator in (*(use.designator for use in views.uses), *(update.group for update in views.removed)):
        if not views.flow.can_name(designator, region.opening):
            message = "the variable behind this has no name of its own where the region starts"
            way_out = "name the group directly, without ASSOCIATE, SELECT TYPE or BLOCK in between"
            yield designator.reference.error("hidden-view", message, way_out, region.note)
    yield from _check_builds(views)
    yield from _check_host_pointers(views, by_directives)
    yield from _check_directives(views)
    yield from _check_indices(views)
    yield from _check_further_arguments(views)
    yield from _check_settings(views)
    pointers: dict[Variable, list[ViewUse]] = {}
    for use in views.uses:
        yield from _check_use(use, views, placement)
        statement = use.reference.statement
        if isinstance(statement, PointerAssignment) and statement.target is use.reference:
            pointer = views.project.resolve(statement.pointer)
            if pointer and _stays_inside(pointer.variable, views):
                pointers.setdefault(pointer.variable, []).append(use)
            else:
                message = "this pointer would still point to device memory outside the region"
                yield statement.pointer.error("view-escapes", message, "use a local pointer that only the region uses")
    for access in views.other_accesses:
        for use in pointers.get(access.variable, ()) if access.mode & Mode.UPDATE else ():
            use.accesses.append(access)
            if not placement.on_device(access.statement):
                yield _on_host(access)
        yield from _check_other(access, views, placement, pointers)


def _check_builds(views: RegionViews) -> Iterator[Diagnostic]:
    """Device pointers are fetched at the markers, so no build may have the uses without them."""
    region = views.region
    tests = {condition.test for condition in region.opening.conditions}
    statements = (*(update.call for update in views.removed), *(use.reference.statement for use in views.uses))
    if any(not tests <= {condition.test for condition in each.conditions} for each in statements):
        message = "some builds have the code of this region without its markers"
        way_out = "take the markers out of the conditional, or pass --cpp with your -D and -I flags"
        yield region.opening.error("conditional-structure", message, way_out)


def _check_directives(views: RegionViews) -> Iterator[Diagnostic]:
    for directive in (each for each in views.region.statements if isinstance(each, Directive)):
        named = re.findall(r"[\w%]+", squeezed(directive.mask))
        if view := next((each for each in sorted(map(str, views.views)) if each in named), None):
            message = f"this directive names the view `{view}`, which no longer follows the blocks"
            yield directive.error("hidden-view", message, "take it out of the clause; the field is on the device")


def _check_indices(views: RegionViews) -> Iterator[Diagnostic]:
    references = (each for update in views.removed if update.index for each in update.index.find(Reference))
    for designator in filter(None, map(views.project.resolve, references)):
        if designator.variable in views.views:
            message = "a block index is taken from a view, which no longer follows the blocks"
            yield designator.reference.error("hidden-view", message, "copy the index to a scalar first")


def _check_further_arguments(views: RegionViews) -> Iterator[Diagnostic]:
    """They are given again where the views are restored. A variable that no view depends on may have any value."""
    region, flow = views.region, views.flow
    for argument in (argument for update in views.removed for argument in update.further):
        is_variable = isinstance(argument, Reference) and argument.is_name
        if not (
            flow.means_the_same(argument, region.closing)
            and (is_variable or flow.is_steady(argument, region.statements))
        ):
            message = "this further argument cannot be given again after the region, where the views are restored"
            yield argument.error("update-has-effects", message, "put its value in a variable of the driver first")


def _check_settings(views: RegionViews) -> Iterator[Diagnostic]:
    """The flags and subscripts of UPDATE_VIEW are read once, before the region."""
    region, flow, calls = views.region, views.flow, {update.call for update in views.updates}
    for use in {use.designator.variable: use for use in views.uses if use.source.needs}.values():
        earlier = (update.call for update in views.updates if update.sets(use) and not region.holds(update.call))
        since = (statement for call in earlier for statement in flow.between(call, region.opening))
        statements = [statement for statement in (*since, *region.statements) if statement not in calls]
        changes = [
            access for access in views.project.accesses(*statements) if access.mode & (Mode.WRITE | Mode.REPOINT)
        ]
        group = Variable(use.designator.root, use.designator.variable.members[: use.depth - 1])
        for need in use.source.needs:
            if isinstance(need, Expression):
                name, is_fixed = (
                    need.code,
                    flow.is_steady(need, statements) and flow.means_the_same(need, region.opening),
                )
            else:
                variable = need if isinstance(need, Variable) else group / need
                name, is_fixed = str(variable), not any(_may_change(change, variable, views) for change in changes)
            if not is_fixed:
                message = f"what `{use.designator.variable}` shows depends on `{name}`, which may change in the region"
                yield use.reference.error("unclear-view", message, "set that before the region", region.note)
                break


def _may_change(change: Access, setting: Variable, views: RegionViews) -> bool:
    """Also through a pointer that may show it, or through a target that it may show."""
    if change.variable.overlaps(setting):
        return True
    both = change.variable, setting
    attributes = [attributes_on(variable) & {"pointer", "target"} for variable in both]
    one, other = (symbols_on_path(variable)[-1] for variable in both)
    is_alike = bool(one and other and (_may_show(one, other) or _may_show(other, one)))
    is_view = change.variable in views.views
    return bool(change.mode & Mode.WRITE) and all(attributes) and is_alike and not is_view


def _may_show(pointer: Symbol, target: Symbol) -> bool:
    has_room = bool(target.rank) or not pointer.rank
    return "pointer" in pointer.attributes and has_room and keyword_of(pointer) == keyword_of(target)


def _check_host_pointers(views: RegionViews, by_directives: bool) -> Iterator[Diagnostic]:
    """An array that the driver itself ties to the host memory of a field misses what happens on the device.

    Kernels may reach it if directives move that memory. FIELD API could never move such a field, as was asked for.
    """
    if not views.uses:
        return
    for tie, field, array in _ties_to_fields(views):
        uses = [use for use in views.uses if use.field_variable == field]
        for access in views.other_accesses if uses else ():
            writes = access.mode & Mode.WRITE or any(use.mode & Mode.WRITE for use in uses)
            is_missed = access.designator or not by_directives
            if writes and is_missed and access.mode & Mode.UPDATE and access.variable == array:
                message = f"`{array}` is the host memory of `{uses[0].field_text}`, which is on the device here"
                note = f"the two are tied at {tie.location}"
                way_out = "use the view instead" + ("" if access.designator else ", or set `transfers: directives`")
                yield place_of(access).error("field-in-region", message, way_out, note)


def _ties_to_fields(views: RegionViews) -> Iterator[tuple[Statement, Variable, Variable]]:
    """Each FIELD API call before the region's end that gives out or wraps host memory, with its field and array."""
    for statement in views.region.routine.statements:
        if statement.start > views.region.closing.start or not _TIE.search(statement.mask):
            continue
        if not isinstance(statement, Call | PointerAssignment):
            continue
        call = statement.callee if isinstance(statement, Call) else statement.target
        if isinstance(call, Reference):
            named = [plain(each) for each in call.parts[-1].arguments or ()]
            named += [call.prefix(len(call.parts) - 1)] if len(call.parts) > 1 else []
            named += [statement.pointer] if isinstance(statement, PointerAssignment) else []
            found = [each for each in map(views.project.resolve, named) if each and each.symbol]
            arrays = [each for each in found if each.symbol and each.symbol.attributes & {"pointer", "target"}]
            yield from (
                (statement, one.variable, other.variable) for one in found for other in arrays if one is not other
            )


def _check_use(use: ViewUse, views: RegionViews, placement: Placement) -> Iterator[Diagnostic]:
    reference, region = use.reference, views.region
    if obstacle := use.source.obstacle:
        message = f"`{use.designator.variable}` is not simply one block of one field, or a slice of that"
        way_out = "use a view that UPDATE_VIEW takes from GET_VIEW, with its bounds as they are"
        yield reference.error("unclear-view", message, way_out, f"see {obstacle.location}")
    if (place := use.source.passed_over) and use.shows_status and not _goes_with(place, use, views):
        message = f"`{use.designator.variable}` counts as associated if its field is, but UPDATE_VIEW may pass it over"
        way_out = "leave the field null in that case" + (", or pass --cpp" if place.conditions else "")
        yield reference.warning("unclear-view", message, way_out, f"see {place.location}")
    if private := private_member(use.field_variable, views.region.routine, views.project):
        message = f"`{private.name}` is private, so the driver cannot fetch the field behind this view"
        yield reference.error(
            "hidden-view", message, "make that component public", f"see {private.entities[0].declaration.location}"
        )
    if use.mode & Mode.REPOINT:
        yield reference.error(
            "view-repointed", "the region may point this view elsewhere", "do that outside the region"
        )
    if use.mode & Mode.UPDATE and not placement.on_device(reference.statement):
        yield _on_host(use.accesses[0])
    if not region.holds(use.named_at.statement) and (use.source.blocked or _is_section_from_outside(use, views)):
        message = "this name is tied to host memory before the region starts"
        way_out = "associate the group instead, or move the ASSOCIATE into the block loop"
        yield reference.error("hidden-view", message, way_out, f"it is given at {use.named_at.location}")
    for subscript in (each for step in use.designator.steps[:-1] for each in step.subscripts or ()):
        steady = views.flow.is_steady(subscript, region.statements) and not isinstance(subscript, Range)
        if not steady or not views.flow.means_the_same(subscript, region.opening):
            message = "this subscript picks different groups within the region, and each would need its own pointer"
            yield subscript.error("varying-group", message, "put the loop over the groups around the region")
    for access in use.accesses:
        contiguous = use.designator.symbol and "contiguous" in use.designator.symbol.attributes
        if contiguous and access.dummy and access.dummy.rank and views.project.rank(reference) == 0:
            message = "an element of a device pointer cannot stand for an array, as that pointer is not CONTIGUOUS"
            yield reference.error("element-as-array", message, "pass an array section")


def _goes_with(place: Statement, use: ViewUse, views: RegionViews) -> bool:
    """Whether the builds that lack a statement also lack a use or its field."""
    members = filter(None, symbols_on_path(use.field_variable))
    others = (use.reference.statement, *(entity.declaration for member in members for entity in member.entities))
    tests = {condition.test for other in others for condition in other.conditions}
    return place.executable and all(condition.test in tests for condition in place.conditions)


def _is_section_from_outside(use: ViewUse, views: RegionViews) -> bool:
    """Whether an ASSOCIATE around the region has taken a section of it."""
    return use.section is not None and not views.region.holds(use.section.statement)


def _check_other(
    access: Access, views: RegionViews, placement: Placement, pointers: dict[Variable, list[ViewUse]]
) -> Iterator[Diagnostic]:
    variable, designator = access.variable, access.designator
    place = place_of(access)
    only_asked = access.mode == Mode.INQUIRE
    view = next(views.overlapping(variable), None)
    if view and not (only_asked and variable != view) and not _through_pointer(access, views, pointers):
        yield _hidden(view, access, views)
    elif not only_asked and not _reaches_views(access, views) and (use := next(views.uses_of_field(variable), None)):
        message = f"the field `{use.field_text}` is on the device here"
        yield place.error("field-in-region", message, "move this out of the region", views.region.note)
    elif designator and access.invocation and placement.is_kernel_call(access.invocation):
        symbol = designator.symbol
        plain_array = symbol and symbol.rank and "parameter" not in symbol.attributes and variable not in pointers
        if plain_array and not views.is_listed(designator) and not views.lies_beside_groups(designator):
            message = f"no group in `field_group_types` holds `{designator.variable}`"
            yield place.warning("not-a-field", message, "DataOffload moves it; list its type if it is a view")


def _reaches_views(access: Access, views: RegionViews) -> bool:
    """Whether it comes from an argument that gets an error for its views anyway."""
    given = access.designator
    if given is None or given.variable == access.variable:
        return False
    others = (other for other in views.project.effects(access.statement).accesses if other.designator)
    same = (other for other in others if other.designator and other.designator.reference is given.reference)
    return any(other.mode != Mode.INQUIRE and any(views.overlapping(other.variable)) for other in same)


def _hidden(view: Variable, access: Access, views: RegionViews) -> Diagnostic:
    """All the views of one argument get the same message, so that it is given once."""
    given, notes = access.designator, [views.region.note]
    if given and given.variable != view and given.variable.holds(view):
        message = f"this reaches the views of `{given.variable}` in a way that cannot be redirected to the device"
        kept = (fact for fact in views.kept_whole if f"{fact.variable}%".startswith(f"{given.variable}%"))
        notes += (f"`{fact.variable}` is needed as a whole at {fact.place}" for fact in kept)
    else:
        message = f"this reaches the view `{view}` in a way that cannot be redirected to the device"
    way_out = "pass each view as an argument of its own, straight from the group"
    return place_of(access).error("hidden-view", message, way_out, *notes)


def _through_pointer(access: Access, views: RegionViews, pointers: dict[Variable, list[ViewUse]]) -> bool:
    """Whether an access that names no view comes from a pointer that the region itself aims at one."""
    effects = views.project.effects(access.statement)
    callees = (routine for call in effects.invocations for routine in call.routines)
    if access.designator or any(views.project.summary(callee).mode(access.variable) for callee in callees):
        return False
    aliases = views.project.summaries.aliases(views.region.routine)
    named = [each.variable for each in effects.accesses if each.designator]
    sources = [each for each in named if access.variable in aliases.targets(each)]
    return bool(sources) and all(each in pointers for each in sources)


def _stays_inside(pointer: Variable, views: RegionViews) -> bool:
    routine = views.region.routine
    outside = [each for each in routine.statements if not views.region.holds(each) and pointer.root.name in each.mask]
    outside += [each for inner in routine.routines for each in inner.statements]
    accesses = [each for each in views.project.accesses(*outside) if each.variable.overlaps(pointer)]
    nullified = all(each.statement.mask.replace(" ", "").startswith("nullify(") for each in accesses)
    copied = any(each.variable.overlaps(pointer) and _is_target(each) for each in views.other_accesses)
    return pointer.root.is_local_to(routine) and nullified and not copied


def _is_target(access: Access) -> bool:
    return isinstance(access.statement, PointerAssignment) and not access.mode & Mode.REPOINT


def _on_host(access: Access) -> Diagnostic:
    place = place_of(access)
    message = "this statement runs on the host, while the field is on the device"
    return place.error("host-uses-view", message, "move it into the block loop or out of the region")

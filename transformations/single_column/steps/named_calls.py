"""Calls by its own name what device code reaches through an operator, an assignment, a binding or a generic name."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from loki_offload.analysis import ASSIGNMENT, FUNCTIONS, Invocation, Mode, Procedure, lineage, routines_behind, type_of
from loki_offload.fortran import Edit, Forall, Module, Statement, Where, cased, replace

from ..editing.additions import Additions
from ..model.device_code import DeviceCode, Site, routine_of
from .base import Step
from .check_classes import is_abstract


class _Splice(NamedTuple):
    """Text for a span of a statement's code. Among those at one place, the lower `order` comes first."""

    begin: int
    stop: int
    order: int
    text: str


class NameCalls(Step):
    """Later steps then find every argument in a list, and can add more.

    An operator could take none, and a generic name could become ambiguous.
    """

    needs_notes = False

    def edit(self, code: DeviceCode) -> Iterator[Edit]:
        additions = Additions(code.context)
        splices: dict[Statement, list[_Splice]] = {}
        for site in code.all_sites:
            call = site.invocation
            if (call.implicit or call.object or _is_generic(call, code)) and (name := specific_name(site, code)):
                spelt = cased(site.statement, additions.spelt(routine_of(site.caller), name))
                splices.setdefault(site.statement, []).extend(
                    _bound(site, spelt) if call.object else _restated(call, spelt, code)
                )
            for splice in _parent_parts(site, code):
                splices.setdefault(site.statement, []).append(splice)
        for statement, own in splices.items():
            own.sort()
            text, position = "", own[0].begin
            for splice in own:
                if splice.begin >= position:  # and not within the object of a NOPASS binding, which goes
                    text += statement.code[position : splice.begin] + splice.text
                    position = splice.stop
            if text != statement.code[own[0].begin : position]:
                yield replace(statement.fragment(own[0].begin, position), text)
        yield from additions.edits()


def specific_name(site: Site, code: DeviceCode) -> str | None:
    """The portable name that a call can use for its routine, if it can be written as a call at all."""
    call, callee, scopes = site.invocation, site.callee, code.project.scopes
    is_masked = call.name == ASSIGNMENT and any(isinstance(each, Where | Forall) for each in site.statement.ancestors())
    if call.implicit and (call.may_be_intrinsic or not call.arguments or is_masked):
        return None
    spelling = callee.signature.name_node.code
    if callee in routines_behind(scopes.lookup(callee.name, site.statement), scopes):
        return spelling
    generic = scopes.lookup(call.name, site.statement)
    listing = (scope.owner for scope, _ in generic.specifics) if isinstance(generic, Procedure) else ()
    family = lineage(call.object.type, scopes) if call.object and call.object.type else []
    for home in (callee.parent, *listing, *(definition.parent for definition in family)):
        if isinstance(home, Module) and callee in routines_behind(scopes.of(home).lookup(callee.name), scopes):
            return f"{home.name}${callee.name}"
    return None


def _is_generic(call: Invocation, code: DeviceCode) -> bool:
    meaning = None if call.object else code.project.lookup(call.name, call.reference.statement)
    return isinstance(meaning, Procedure) and (len(meaning.specifics) > 1 or _overloads(call, code))


def _overloads(call: Invocation, code: DeviceCode) -> bool:
    """Whether it goes by a generic name that is also that of a type or an intrinsic."""
    scope = code.project.scopes.around(call.reference.statement)
    if call.object or call.implicit or not (call.name in FUNCTIONS or scope.derived_type(call.name)):
        return False
    return isinstance(meaning := scope.lookup(call.name), Procedure) and bool(meaning.specifics)


def check_overloads(code: DeviceCode) -> None:
    """True calls have been named. Any other was a constructor or an intrinsic before its routine gained dummies."""
    for site in code.all_sites:
        call = site.invocation
        if _overloads(call, code) and call.name != site.callee.name and specific_name(site, code):
            message = f"`{site.callee.name}` needs further arguments on the device, and this would then call it"
            way_out = f"pass `{site.callee.name}` the outer variables that it uses, or give its generic another name"
            raise call.reference.refusal("hidden-name", message, way_out)


def _restated(call: Invocation, name: str, code: DeviceCode) -> Iterator[_Splice]:
    whole = call.reference
    if not call.implicit:
        yield _Splice(whole.begin, whole.parts[0].name_stop, 0, name)
        return
    first, last = call.arguments[0], call.arguments[-1]
    is_assignment = call.name == ASSIGNMENT
    is_copied = is_assignment and _changes_its_value(call, code)
    opening = f"{cased(whole.statement, 'call ') * is_assignment}{name}("
    yield _Splice(whole.begin, first.begin, -whole.stop - is_assignment, opening)
    if last is not first:
        yield _Splice(first.stop, last.begin, 0, ", " + "(" * is_copied)
    yield _Splice(last.stop, last.stop, 0, ")" * (1 + is_copied))


def _bound(site: Site, name: str) -> Iterator[_Splice]:
    """The object of a type-bound call becomes the first argument, by keyword if its dummy is not the first."""
    whole, given, arguments = site.invocation.reference, site.invocation.arguments, site.target.arguments
    passed = next((dummy for dummy, actual in arguments.items() if actual.begin == whole.begin), None)
    if passed is None:
        yield _Splice(whole.begin, whole.parts[-1].name_stop, 0, name)
        return
    by_keyword = passed != site.callee.dummies[0]
    yield _Splice(whole.begin, whole.begin, -whole.stop, f"{name}({f'{passed}=' * by_keyword}")
    yield _Splice(arguments[passed].stop, given[0].begin if given else whole.stop, 0, ", " if given else ")")
    for dummy, actual in arguments.items():
        if by_keyword and actual in given:
            yield _Splice(actual.begin, actual.begin, -whole.stop, f"{dummy}=")


def _parent_parts(site: Site, code: DeviceCode) -> Iterator[_Splice]:
    """A CLASS dummy becomes a TYPE on the device, so it takes only that part of an object of an extended type."""
    project = code.project
    for name, actual in site.target.arguments.items():
        dummy = project.scope(site.callee).symbols[name]
        wanted = type_of(dummy) if dummy.type and dummy.type.keyword == "class" else None
        given = project.resolve(actual) if wanted and not is_abstract(wanted) else None
        family = lineage(given.type, project.scopes) if given and given.type else []
        if wanted in family[1:]:
            child = family[family.index(wanted) - 1]  # which may know its parent by another name
            yield _Splice(actual.stop, actual.stop, -1, cased(site.statement, f"%{child.extends}"))


def _changes_its_value(assignment: Invocation, code: DeviceCode) -> bool:
    """The subroutine of a defined assignment gets a copy of the right side, which matters if it writes to that."""
    value = code.project.resolve(assignment.arguments[1])
    writes = (each for each in code.accesses(assignment.reference.statement) if each.mode & Mode.WRITE)
    return value is not None and any(write.variable.overlaps(value.variable) for write in writes)

"""Moves out of their hosts the internal routines that a sibling calls on the device: Cray's compiler fails there."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from loki_offload.analysis import NameMaker, Procedure, Project
from loki_offload.fortran import (
    Declaration,
    Directive,
    Edit,
    File,
    Interface,
    Module,
    Routine,
    Specification,
    TypeDefinition,
    Unit,
    Use,
    add_use,
    apply_edits,
    builder,
    cased,
    compiled_when,
    declare,
    insert_after,
    remove,
    replace,
    under,
)
from loki_offload.passes import Context, Tasks, Transformation
from loki_offload.transformations.facts import HostOriginal
from loki_offload.transformations.notes import plain_data
from loki_offload.transformations.relinking.text import mentions, statements_in
from loki_offload.transformations.twinning import lines_of, renamed

from ..editing.host_names import HostNames, TiedToHost
from ..model.device_code import DeviceCode, routine_of


@plain_data
class _SiblingCall:
    """The fact that one internal routine calls another on the device, somewhere in a file."""

    path: Path


def note_sibling_calls(code: DeviceCode) -> None:
    for site in code.all_sites:
        if isinstance(site.callee.parent, Routine) and routine_of(site.caller).parent is site.callee.parent:
            code.context.facts.add("", _SiblingCall(site.callee.source.path))


class LiftSiblings(Transformation):
    """Such a routine becomes `<host>_<name>`, beside its host in their module, or else in a new module before it."""

    def transform(self, context: Context) -> Iterator[Edit]:
        paths = sorted({fact.path for fact in context.facts.find(_SiblingCall)})
        context.facts.forget(_SiblingCall)
        for path in paths:
            yield from Tasks(context, type(self).__name__, self).run((), [path], partial(_lift_in_file, path))


def _lift_in_file(path: Path, context: Context) -> Iterator[Edit]:
    project = context.project
    makers: dict[Unit, NameMaker] = {}
    for host in project.sources.file(path).all_routines():
        if not host.routines or context.facts.has(HostOriginal, host):
            continue
        home = host.parent if isinstance(host.parent, Module) else host
        if lifted := _movable(host, context):
            new_name = makers.setdefault(home, NameMaker(home, project))
            yield from _lift(host, lifted, {each: new_name(f"{host.name}_{each.name}") for each in lifted}, project)


def _movable(host: Routine, context: Context) -> dict[Routine, list[Edit]]:
    """Each routine to be moved, with the edits that make it independent of its host. Callees go with their callers."""
    project = context.project
    callees = {each: _siblings_named(each, host, project) for each in host.routines}
    called = {callee for caller in callees for callee in callees[caller] if _is_for_device(callee)}
    movable, reasons = {}, {}
    for routine in (each for each in host.routines if each in called):
        try:
            movable[routine] = _independent(routine, HostNames(routine, host, project))
        except TiedToHost as tie:
            reasons[routine] = f"it has `{tie}` from `{host.name}`"
    while tied := {each: other for each in movable for other in callees[each] if other not in movable}:
        for routine, other in tied.items():
            reasons[routine] = f"it calls `{other.name}`"
            del movable[routine]
    for routine, reason in reasons.items():
        message = f"a sibling calls `{routine.name}` on the device, and it must stay internal, as {reason}"
        way_out = "nothing need change, unless you build with Cray's compiler: then move that to a module"
        context.report(routine.header.warning("sibling-call", message, way_out))
    return movable


def _siblings_named(routine: Routine, host: Routine, project: Project) -> list[Routine]:
    others = (each for each in host.routines if each is not routine)
    return [each for each in others if any(_places(routine, each, project))]


def _places(user: Unit, routine: Routine, project: Project) -> Iterator[Edit]:
    """Empty edits of the places where a unit names a routine."""
    for statement in statements_in(user):
        if routine.name in statement.mask and not routine.holds(statement):
            meaning = project.lookup(routine.name, statement)
            if isinstance(meaning, Procedure) and routine in meaning.routines:
                yield from (replace(place, "") for place in mentions(statement, [routine.name]))


def _is_for_device(routine: Routine) -> bool:
    return any(isinstance(each, Directive) and each.starts_with("loki", "routine") for each in routine.body)


def _independent(routine: Routine, names: HostNames) -> list[Edit]:
    rules = names.implicit_rules
    anchor = routine.header
    for element in routine.body:
        if isinstance(element, Declaration | TypeDefinition | Interface) or element.first.executable:
            break
        if isinstance(element, Use) or (type(element) is Specification and element.mask.startswith("implicit")):
            anchor = element
    if len(anchor.conditions) > len(routine.conditions) and (rules or names.constants):
        raise TiedToHost("implicit" if rules else names.constants[0])
    return [insert_after(routine.header, names.uses), insert_after(anchor, [*rules, *names.constants])]


def _lift(
    host: Routine, lifted: dict[Routine, list[Edit]], names: dict[Routine, str], project: Project
) -> Iterator[Edit]:
    source, newline = host.source, host.source.newline(host.start)
    renamings = [
        Edit(source, place.start, place.end, cased(host, name))
        for routine, name in names.items()
        for place in _places(host, routine, project)
    ]
    text = ""
    for routine, edits in lifted.items():
        inside = [each for each in renamings if routine.start <= each.start < routine.end]
        renamings = [each for each in renamings if each not in inside]
        moved = _edited(routine, [*edits, *inside, *renamed(routine, names[routine])], host)
        text += newline + newline.join(under(compiled_when([routine.conditions], host.conditions), [moved])) + newline
        yield remove(routine)
    yield from renamings
    start, end = lines_of(host)
    if isinstance(host.parent, File):
        module = NameMaker(host, project)(f"{host.name[:40]}_internals_mod")
        opening, closing = builder.module(module, ())
        lines = [cased(host, " " * 6 * source.fixed_form + line) for line in (opening, "contains", closing)]
        whole = newline.join([*lines[:2], text + lines[2], "", ""])
        yield Edit(source, start, start, whole, -300, verbatim=True)
        yield add_use(host, [builder.use(module, [(name, name) for name in names.values()])])
    elif isinstance(module_ := host.parent, Module):
        yield Edit(source, end, end, newline + text.removesuffix(newline), 300, verbatim=True)
        public = [name for name in names.values() if project.scope(module_).exports(name) and not module_.extends]
        test = compiled_when([each.conditions for each in lifted], module_.conditions)
        yield declare(module_, under(test, [builder.declaration("private", *public)]) if public else [])


def _edited(routine: Routine, edits: list[Edit], host: Routine) -> str:
    """Its lines after some edits, at the margin of its host."""
    source, (start, end) = routine.source, lines_of(routine)
    edited = apply_edits(source, edits).text
    text = edited[start : len(edited) - (len(source.text) - end)]
    own, outer = (unit.start - source.line_start(unit.start) for unit in (routine, host))
    surplus = own - outer
    return text if source.fixed_form or surplus <= 0 else re.sub(rf"(?m)^[ \t]{{{surplus}}}", "", text)

"""Refuses what no device can run."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import chain

from loki_offload.analysis import FINALISATION, Invocation, Mode, Symbol, callee_names, jumps_out, listed
from loki_offload.diagnostics import Diagnostic, Refusal
from loki_offload.fortran import (
    Allocation,
    Assignment,
    Block,
    Edit,
    Entry,
    Forall,
    InputOutput,
    Loop,
    Module,
    PointerAssignment,
    Routine,
    SelectType,
    Statement,
    Unknown,
)
from loki_offload.fortran.words import names_in, without_inquiries
from loki_offload.transformations.relinking.misfits import misfits_in

from ..messages.marks import expect_messages, key_of
from ..messages.output import output_of
from ..messages.statuses import way_out_of_jump
from ..model.builds import PREPROCESS
from ..model.device_code import Body, DeviceCode, routine_of
from ..model.saved_scratch import kept_values
from ..model.skimming import words
from ..model.translation import home_module
from .base import Step
from .check_classes import dynamic_types
from .check_preprocessing import hidden_by_preprocessor
from .named_calls import specific_name

_STANDARD_MODULES = ("iso_", "ieee_")


class CheckDeviceCode(Step):
    """Report I/O, callees that cannot be seen, recursion, and the rest of what has no place on a device."""

    needs_notes = False

    def edit(self, code: DeviceCode) -> Iterable[Edit]:
        for body in reversed(code.bodies):
            problems = [*_structure(body, code), *_imports_of_blocks(body, code), *dynamic_types(body, code)]
            unusual = (statement for statement in code.statements(body) if type(statement) is not Assignment)
            problems += [each for statement in unusual for each in _statement(statement, code)]
            problems += [each for invocation in code.invocations(body) for each in _call(invocation, body, code)]
            for problem in _faults_of_text(body) or problems:
                code.context.report(problem)
        return ()


class CheckVariables(Step):
    """Report variables whose values cannot be taken to the device, or that all blocks would share."""

    needs_notes = False

    def edit(self, code: DeviceCode) -> Iterable[Edit]:
        for body in reversed(code.bodies):
            unread = [each for statement in code.statements(body) for each in code.project.effects(statement).problems]
            for problem in (*unread, *_variables(body, code), *kept_values(body, code)):
                code.context.report(problem)
        return ()


def _faults_of_text(body: Body) -> list[Diagnostic]:
    """What else is found in a routine that was misread would blame innocent lines."""
    return body.problems if isinstance(body, Routine) else []


def _structure(body: Body, code: DeviceCode) -> Iterator[Diagnostic]:
    if isinstance(body, Loop):
        for jump in jumps_out(body.body, body):
            message = "this jump ends the block loop, so one block decides what happens to the others"
            yield jump.error("block-dependence", message, way_out_of_jump(code))
    else:
        yield from code.project.summary(body).problems
        yield from _unsteady_bounds(body, code)
        if "module" in body.signature.prefixes or body.header.mask.startswith("module"):
            message = f"`{body.name}` is a separate module procedure, whose interface cannot follow its changes"
            yield body.header.error("device-cannot-run", message, "define it in the module itself")
    yield from hidden_by_preprocessor(body, code)


def _imports_of_blocks(body: Body, code: DeviceCode) -> Iterator[Diagnostic]:
    """Variables go to the device under the names that the routine has for them."""
    project = code.project
    imports = ((block, use) for block in body.find(Block) for use in project.scope(block).uses)
    for block, use in imports:
        module = project.scopes.module(use.module, use)
        for name in sorted({name for line in block.executed for name in words(line.mask)}):
            symbol, outside = project.scope(block).lookup(name), project.lookup(name, routine_of(body).last)
            is_listed = name in use.names or (not use.only and module and project.scope(module).lookup(name) is symbol)
            is_variable = isinstance(symbol, Symbol) and symbol.attributes.isdisjoint(("parameter", "undeclared"))
            is_clear = outside is symbol and isinstance(body, Loop)
            if symbol and is_listed and not is_clear and (is_variable or outside not in (None, symbol)):
                message = f"a BLOCK in device code cannot import `{name}` for itself"
                yield use.error("hidden-name", message, "move the USE to the routine, under a name that is free there")


def _unsteady_bounds(kernel: Routine, code: DeviceCode) -> Iterator[Diagnostic]:
    """Loops over an array repeat the bounds in its declaration, so those must keep their meaning."""
    symbols = code.project.scope(kernel).symbols
    arrays = [symbol for symbol in symbols.values() if symbol.rank]
    texts = {e.declaration.mask[slice(*e.shape_span)] for array in arrays for e in array.entities if e.shape_span}
    used = (symbols[name] for name in names_in(",".join(sorted(texts))) if name in symbols)
    changed = {symbol.name for symbol in used if not symbol.is_derived and _may_change(symbol, kernel, code)}
    for bound in (bound for array in arrays for bound in array.shape) if changed else ():
        for name in sorted(names_in(without_inquiries(bound.key)) & changed):
            message = f"`{name}` gives the bounds of an array, but the kernel changes it"
            yield bound.error("device-cannot-run", message, "use another variable for the new value")


def _may_change(symbol: Symbol, kernel: Routine, code: DeviceCode) -> bool:
    is_in_summary = "dummy" in symbol.attributes and "value" not in symbol.attributes
    if is_in_summary and not code.project.summary(kernel).mode(symbol.variable) & (Mode.WRITE | Mode.REPOINT):
        return False
    return "parameter" not in symbol.attributes and symbol.name in code.written(kernel)


def _statement(statement: Statement, code: DeviceCode) -> Iterator[Diagnostic]:
    parent, what = statement.parent, ""
    is_header = parent is not None and parent.header is statement
    if isinstance(statement, InputOutput):
        expect_messages(code.context)
        try:
            _ = key_of(statement) or output_of(statement, code.project)
        except Refusal as refusal:
            yield from refusal.diagnostics
    elif isinstance(statement, Entry):
        what, way_out = "a routine with an ENTRY", "make each entry a routine of its own"
    elif isinstance(statement, Unknown):
        yield statement.error("syntax-error", "cannot read this as Fortran", f"correct it, or {PREPROCESS}")
    elif isinstance(statement, PointerAssignment | Allocation) and not re.match(r"(de)?allocate\s*\(", statement.mask):
        what, way_out = "pointer assignment", "use ASSOCIATE, or pass the target as an argument"
    elif isinstance(statement, Allocation):
        what, way_out = (
            "allocation",
            "allocate only local arrays, with bounds that the arguments limit, as in `min(n, nmax)`",
        )
    elif is_header and isinstance(parent, SelectType):
        what, way_out = "selection by type or rank", "select in the driver, outside the block loop"
    elif is_header and (
        isinstance(parent, Forall) or re.match(r"(\w+\s*:\s*)?do[\s,\d]*concurrent\s*\(", statement.mask)
    ):
        what, way_out = "this FORALL or DO CONCURRENT", "write it as DO loops"
    if what:
        yield statement.error("device-cannot-run", f"{what} cannot be put on the device", way_out)


def _call(invocation: Invocation, body: Body, code: DeviceCode) -> Iterator[Diagnostic]:
    place = invocation.reference.statement.fragment(*invocation.reference.parts[-1][1:3])
    name, targets = invocation.name, invocation.targets
    site = next((site for site in code.sites[body] if site.invocation.reference is invocation.reference), None)
    if invocation.implicit and targets and not invocation.arguments:
        yield _on_members(invocation)
    elif invocation.implicit and site and not specific_name(site, code):
        message = f"`{name}` cannot be restated here as a call of `{site.callee.name}`"
        yield place.error("device-cannot-run", message, "call the routine by its own name, outside WHERE and FORALL")
    elif site:
        if isinstance(body, Routine) and targets[0].routine in code.kernels[code.kernels.index(body) :]:
            message = f"`{name}` is called recursively, so the stack that a thread needs is not known"
            yield place.error("device-cannot-run", message, "write the recursion as a loop")
        for dummy, actual in misfits_in(invocation, code.project):
            message = f"this has another type or rank than `{dummy}` of `{name}`"
            yield actual.error("device-cannot-run", message, "make them agree, as the device's call has an interface")
    elif invocation.intrinsic:
        yield place.error("device-cannot-run", f"`{name}` runs on the host alone", "move it out of the block loop")
    elif code.project.excludes(invocation) or (len(targets) == 1 and invocation.routines):
        message = f"`{name}` is called on the device, but the configuration leaves it out"
        yield place.error("unseen-callee", message, _way_to_follow(invocation, body, code))
    elif len(targets) > 1 or invocation.indirect:
        message = f"it is not certain which routine `{name}` stands for"
        notes = [f"it may be the one at {target.routine.location}" for target in targets]
        yield place.error("unseen-callee", message, _way_to_one_routine(invocation), *notes)
    elif code.project.sources.entry(name):
        message = f"`{name}` is called on the device, but is only an ENTRY"
        yield place.error("unseen-callee", message, "make it a routine of its own")
    else:
        message = f"`{name}` is called on the device, but no source defines it"
        yield place.error("unseen-callee", message, f"add its folder with --source, or {_way_to_remove(invocation)}")


def _way_to_follow(invocation: Invocation, body: Body, code: DeviceCode) -> str:
    """Only the setting that keeps a callee out."""
    project = code.project
    keys = project.selection.keys_for(routine_of(body).qualified_name)
    names = callee_names(invocation, project.scopes)
    patterns = {"disable": [*project.selection.default.get("disable", ()), *keys.get("disable", ())]}
    patterns |= {key: keys.get(key, ()) for key in ("block", "ignore")}
    if invocation.name == "update_view":
        return "list its type under `field_group_types`, in `scc-field` or in a FieldOffload before this pass"
    if lists := [f"`{key}`" for key in patterns if listed(names, patterns[key])]:
        source = "" if invocation.routines else " and give its source"
        return f"take it off {' and '.join(lists)}{source}, or {_way_to_remove(invocation)}"
    if project.excludes(invocation):
        return "FIELD API runs on the host alone: make this call before the block loop"
    return f"set `expand: true` for `{routine_of(body).name}`, or {_way_to_remove(invocation)}"


def _way_to_remove(invocation: Invocation) -> str:
    return "list it under `remove_calls`" if invocation.is_call else "put `!$loki remove` around the code"


def _way_to_one_routine(call: Invocation) -> str:
    if call.indirect:
        return "call the routine by its own name"
    if all(target.routine.name == call.name for target in call.targets):
        in_branches = any(target.routine.conditions for target in call.targets)
        return PREPROCESS if in_branches else "give only one of its files with --source"
    return f"call the routine by its own name; if a macro decides, {PREPROCESS}"


def _on_members(invocation: Invocation) -> Diagnostic:
    statement, name = invocation.reference.statement, invocation.targets[0].routine.name
    if invocation.name == FINALISATION:
        message = f"an object is finalised here by `{name}`, which a device cannot do"
        way_out = "keep the object in the driver, outside the block loop, and set its members one by one"
    else:
        message = f"this calls `{name}` to assign a member, which cannot be put on the device"
        way_out = "assign the members one by one"
    return statement.error("device-cannot-run", message, way_out)


def _shares_storage(symbol: Symbol, body: Body, code: DeviceCode) -> bool:
    """An EQUIVALENCE does no harm to a module's table that the device only reads, and its driver has one name for.

    With OpenMP, gfortran 12 would reach it on the device by the host's symbol, and fail to link.
    """
    groups = (group for line in symbol.scope.storage if line.keyword == "equivalence" for _, group in line.groups)
    sets, names = [{entity.name for entity in group} for group in groups], {symbol.name}
    while more := [group for group in sets if group & names and not group <= names]:
        names = names.union(*more)
    if len(names) == 1 or not isinstance(symbol.owner, Module) or code.context.directive != "openacc":
        return len(names) > 1
    # The table may stay on the device while the driver's host code runs, which is only watched for this name.
    accesses = code.project.accesses(*routine_of(body).executed)
    own = (each for each in accesses if each.variable.root.owner is symbol.owner and each.variable.root.name in names)
    return any(
        each.variable.root is not symbol or (each.mode & Mode.WRITE and body.holds(each.statement)) for each in own
    )


def _variables(body: Body, code: DeviceCode) -> Iterator[Diagnostic]:
    seen: set[Symbol] = set()
    routine = routine_of(body)
    for access in chain.from_iterable(map(code.accesses, code.statements(body))):
        symbol = access.variable.root
        if symbol in seen or access.designator is None:
            continue
        place, is_own = access.designator.reference, isinstance(body, Routine) and symbol.is_local_to(routine)
        if isinstance(body, Routine) and "undeclared" in symbol.attributes and not _is_harmless(symbol, routine, code):
            message = f"no source declares `{symbol.name}`, so its value cannot be taken to the device"
            way_out = PREPROCESS if symbol.name.startswith("_") else "add the folder of its module with --source"
            problem = place.error("unseen-variable", message, way_out)
        elif isinstance(body, Routine) and symbol.common is not None:
            problem = place.error(
                "device-cannot-run", f"`{symbol.name}` is in COMMON", "move it to a module, or pass it"
            )
        elif is_own and access.mode & Mode.WRITE and symbol.is_saved:
            message = f"`{symbol.name}` is saved between calls, so all blocks would share it"
            problem = place.error("block-dependence", message, "drop its SAVE or initial value, and assign it instead")
        elif symbol.scope.storage and _shares_storage(symbol, body, code):
            problem = place.error(
                "device-cannot-run", f"`{symbol.name}` is in an EQUIVALENCE", "give it storage of its own"
            )
        else:
            seen.update([] if is_own and symbol.is_saved else [symbol])
            continue
        seen.add(symbol)
        yield problem


def _is_harmless(symbol: Symbol, routine: Routine, code: DeviceCode) -> bool:
    """Whether an undeclared name is an implicitly typed local, or a constant such as a kind."""
    if "imported" not in symbol.attributes and symbol.name in code.written(routine):
        return True
    as_kind = re.compile(rf"(\bkind\s*=\s*|[\d.]_|^(real|integer|logical|complex)\s*\(\s*){re.escape(symbol.name)}\b")
    return home_module(symbol).startswith(_STANDARD_MODULES) or any(
        as_kind.search(each.mask) for each in routine.statements
    )

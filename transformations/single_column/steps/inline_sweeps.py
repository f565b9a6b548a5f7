"""Puts the bodies of small kernels in the place of the calls that alone keep a work array whole."""

from __future__ import annotations

from collections.abc import Iterator

from loki_offload.analysis import Symbol
from loki_offload.fortran import Call, Edit, Expression, If, Literal, Loop, builder, replace_lines
from loki_offload.fortran.moving import has_own_lines
from loki_offload.fortran.words import bracketed, names_in, substituted
from loki_offload.symbolic import Expr, formula
from loki_offload.transformations.notes import plain_data

from ..editing.additions import Additions
from ..levels.kernel import Kernel
from ..levels.small_callees import Declared, SmallCallee, described, is_by_level
from ..model.device_code import DeviceCode, Site
from ..model.shapes import declared_bounds
from ..model.translation import home_module, portable
from .base import Step


@plain_data
class _Wanted:
    """A note that a routine is given a whole work array."""


def note_wanted(code: DeviceCode) -> None:
    for routine in (routine for routine in code.kernels if code.sites[routine]):
        for sites in _whole_arrays(Kernel(routine, code)).values():
            for site in sites:
                code.note(site.callee, _Wanted())


class InlineSweeps(Step):
    """It comes before any step changes a kernel, so that one which is no longer called stays as it was."""

    surveys = (note_wanted,)

    def edit(self, code: DeviceCode) -> Iterator[Edit]:
        additions = Additions(code.context)
        for routine in code.kernels:
            kernel, settings = Kernel(routine, code), code.settings_for(routine)
            is_free = settings.fuse_levels and not settings.column_private
            if is_free and code.noted(_Wanted, routine) and (callee := described(kernel)):
                code.note(routine, callee)
            if any(code.noted(SmallCallee, site.callee) for site in code.sites[routine]):
                arrays = _whole_arrays(kernel).items()
                chosen = (site for array, sites in arrays if _would_shrink(array, sites, kernel) for site in sites)
                for site in {site.statement: site for site in chosen}.values():
                    yield _inlined(site, kernel, additions)
        yield from additions.edits()


def _whole_arrays(kernel: Kernel) -> dict[Symbol, list[Site]]:
    """The work arrays that calls pass whole."""
    code, found = kernel.code, dict[Symbol, list[Site]]()
    if code.settings_for(kernel.routine).fuse_levels:
        arrays = {array.name: array for array in kernel.work_arrays if array.rank > 1}
        for site in code.sites[kernel.routine] if arrays else ():
            for actual in (actual for actual in site.target.arguments.values() if actual.key in arrays):
                found.setdefault(arrays[actual.key], []).append(site)
    return found


def _would_shrink(array: Symbol, sites: list[Site], kernel: Kernel) -> bool:
    if not (kernel.is_plain(array) and kernel.is_structured and all(_fits(site, array, kernel) for site in sites)):
        return False
    code, calls = kernel.code, {site.statement for site in sites}
    naming = code.naming(kernel.routine, [array.name])
    others = (site for site in code.sites[kernel.routine] if site.invocation.is_call and site.statement not in calls)
    between = (site for site in others if naming[0].start < site.statement.start < naming[-1].start)
    if not all(code.noted(SmallCallee, site.callee) for site in between):
        return False  # few loops can pass a call
    return is_by_level(array, kernel, [line for line in naming if line not in calls])


def _fits(site: Site, array: Symbol, kernel: Kernel) -> bool:
    code, call = kernel.code, site.statement
    callee = next(iter(code.noted(SmallCallee, site.callee)), None)
    if callee is None or type(call) is not Call or not has_own_lines(call) or len(call.callee.parts) > 1:
        return False
    if not all(isinstance(outer, If) or outer.is_unit for outer in call.ancestors()):
        return False
    if call.conditions != kernel.routine.conditions:  # the modules that it brings may be there only on that condition
        return False
    if sum(other.statement is call for other in code.sites[kernel.routine]) > 1 or code.project.scopes.macros(call):
        return False
    dummies = (dummy for dummy, actual in site.target.arguments.items() if actual.key == array.name)
    is_hidden = any(_is_hidden(name, call, code) for name in callee.outer_names)
    used = {dummy.name for dummy in callee.dummies}
    if is_hidden or any(dummy in used and dummy not in callee.by_level for dummy in dummies):
        return False
    return all(_stands_for(dummy, site, kernel) for dummy in callee.dummies)


def _is_hidden(name: str, call: Call, code: DeviceCode) -> bool:
    """For an intrinsic, or for a name from a module in portable words."""
    module, _, own = name.rpartition("$")
    meaning = code.project.lookup(own, call)
    is_same = isinstance(meaning, Symbol) and module and (home_module(meaning), meaning.name) == (module, own)
    return meaning is not None and not is_same


def _stands_for(dummy: Declared, site: Site, kernel: Kernel) -> bool:
    """Whether the text of an argument means the same as its dummy, all through the call."""
    code, actual = kernel.code, site.target.arguments.get(dummy.name)
    if actual is None or isinstance(actual, Literal):
        return actual is not None and not dummy.bounds
    given = code.project.resolve(actual)
    if given and "parameter" in given.root.attributes and (dummy.bounds or given.type):
        return False  # only a number gets a variable in the place of a constant
    if not dummy.bounds:
        is_value = code.project.resolve(actual) or code.project.type(actual).category == "integer"
        return bool(is_value) and "(" not in actual.key and not code.varies(actual.code, site.statement)
    array = code.project.lookup(actual.key, site.statement)
    if not isinstance(array, Symbol) or array.owner is not kernel.routine or array.is_indirect or array.varies:
        return False
    own = [end for axis in range(array.rank) for end in declared_bounds(array, axis)]
    if code.varies(" ".join(own), kernel.routine):
        return False
    theirs = [end for bounds in dummy.bounds for end in bounds]
    return [_bound(end, site, kernel) for end in theirs] == [_form(end, site, kernel) for end in own]


def _bound(text: str, site: Site, kernel: Kernel) -> Expr | None:
    given = {name: site.target.arguments.get(name) for name in names_in(text) if "$" not in name}
    texts = {name: bracketed(actual.code) for name, actual in given.items() if actual}
    return _form(substituted(text, texts.get), site, kernel) if len(texts) == len(given) else None


def _form(text: str, site: Site, kernel: Kernel) -> Expr:
    return formula(portable(text, site.statement, kernel.code.project).lower())


def _inlined(site: Site, kernel: Kernel, additions: Additions) -> Edit:
    routine, (callee,) = kernel.routine, kernel.code.noted(SmallCallee, site.callee)
    names = {local.name.lower(): _local(local, kernel, additions) for local in callee.locals}
    head = [f"! The body of {site.callee.name}"]
    for dummy in callee.dummies:
        actual = site.target.arguments[dummy.name]
        names[dummy.name] = bracketed(actual.code)
        # With a constant in its place, a compiler would reject `1/x` under a test of `x`, and round `y**n` otherwise.
        if dummy.type and _is_constant(actual, kernel.code):
            names[dummy.name] = _new_variable(dummy, kernel, additions)
            head.append(builder.assignment(names[dummy.name], actual.code))

    def spelt(text: str) -> str:
        return substituted(text, lambda name: additions.spelt(routine, name) if "$" in name else names.get(name))

    lines = (template.format(*map(spelt, operands)) for template, operands in callee.lines)
    return replace_lines(site.statement, [*head, *lines])


def _is_constant(actual: Expression, code: DeviceCode) -> bool:
    meanings = (code.project.lookup(name, actual.statement) for name in names_in(actual.code))
    return all(not isinstance(each, Symbol) or each.attributes & {"parameter", "imported"} for each in meanings)


def _local(local: Declared, kernel: Kernel, additions: Additions) -> str:
    """A counter of the caller serves, as it holds nothing outside its loops."""
    routine, code = kernel.routine, kernel.code
    own = code.project.lookup(local.name.lower(), routine.last)
    if isinstance(own, Symbol) and not own.rank and kernel.is_plain(own):
        loops = [loop for loop in routine.find(Loop) if loop.variable == own.name]
        is_counter = all(any(loop.holds(line) for loop in loops) for line in code.naming(routine, [own.name]))
        in_bounds = any(own.name in names_in(end.code) for loop in loops for end in loop.control[1:])
        if (
            is_counter
            and not in_bounds
            and own.type
            and portable(own.type.code, routine.last, code.project).lower() == local.type.lower()
        ):
            return own.spelling
    return _new_variable(local, kernel, additions)


def _new_variable(like: Declared, kernel: Kernel, additions: Additions) -> str:
    name = additions.name(kernel.routine, like.name)
    additions.declare(kernel.routine, builder.declaration(additions.spelt(kernel.routine, like.type), name))
    return name

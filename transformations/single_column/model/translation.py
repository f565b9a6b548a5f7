"""Restates formulas of one routine in the words of its callers.

On the way, a name from a module is written `module$name`, which means the same everywhere.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from loki_offload.analysis import ELEMENTAL_FUNCTIONS, INQUIRIES, Project, Symbol
from loki_offload.analysis.names.numeric import may_be_real
from loki_offload.fortran import Assignment, Element, Loop, Module, Routine, Statement, TypeDefinition
from loki_offload.fortran.words import INQUIRY, arguments_of, bracketed, names_in, substituted, without_inquiries
from loki_offload.symbolic import Expr, formula, number

from .device_code import Body, DeviceCode, Site
from .shapes import declared_bounds, is_assumed_shape, ranges

_INTRINSIC = ELEMENTAL_FUNCTIONS | INQUIRIES | {"selected_real_kind", "selected_int_kind"}


def portable(text: str, place: Element, project: Project) -> str:
    """The text with what comes from modules marked as such, and with the values of local constants."""

    def value_of(name: str) -> str | None:
        meaning = project.lookup(name, place)
        if isinstance(meaning, TypeDefinition) and isinstance(meaning.parent, Module):
            return f"{meaning.parent.name}${meaning.name}"
        if not isinstance(meaning, Symbol):
            return None
        if home := home_module(meaning):
            return f"{home}${meaning.name}"
        given = [each for each in meaning.entities if each.initial and "parameter" in meaning.attributes]
        if len(given) == 1 and given[0].initial and not meaning.rank:
            return portable(given[0].initial.code, given[0].declaration, project)
        return None

    return substituted(text, value_of)


def portable_type(symbol: Symbol, project: Project) -> str:
    """The type of a variable, in words that any routine can take over."""
    typed = next((each.declaration for each in symbol.entities if each.declaration.type), symbol.owner.last)
    place = symbol.entities[0].node if symbol.entities else symbol.owner.header
    if (
        symbol.type
        and len({each.declaration.type for each in symbol.entities} - {None}) < 2
        and symbol.type.keyword != "macro"
    ):
        keyword, bracket, rest = symbol.type.code.partition("(")
        rest = portable(bracket + rest, typed, project)
        if not any("$" not in name and project.lookup(name, typed) for name in names_in(rest)):
            return keyword.lower() + rest
    message = f"the type of `{symbol.spelling}` cannot be written outside its routine or module"
    raise place.refusal("local-type", message, "declare it once, with a type and kind that a module provides")


def home_module(symbol: Symbol) -> str:
    if isinstance(symbol.owner, Module):
        return symbol.owner.name
    uses = (use for use in symbol.scope.uses if "imported" in symbol.attributes)
    return next((use.module for use in uses if symbol.name in use.names.values()), "")


class Actual(NamedTuple):
    """What restating a formula takes of an argument."""

    code: str
    is_data: bool
    has_subscripts: bool
    extents: tuple[str, ...]  # those that it gives a dummy of assumed shape, if it has that rank


Actuals = Callable[[str], Actual | None]


def actual_for(site: Site, project: Project, dummy: str) -> Actual | None:
    given = site.target.arguments.get(dummy)
    designator = project.resolve(given) if given else None
    if given is None or designator is None:
        return Actual(given.code, False, False, ()) if given else None
    symbol = project.scope(site.callee).symbols[dummy]
    taken = ranges(designator) if is_assumed_shape(symbol) else []
    extents = tuple(str(axis.extent) for axis in taken if len(taken) == symbol.rank)
    return Actual(given.code, True, bool(designator.steps[-1].subscripts), extents)


def in_caller(text: str, site: Site, project: Project) -> str | None:
    """A portable formula of the callee's dummies, as they are on entry, in the caller's words."""
    return with_actuals(text, site.callee, partial(actual_for, site, project), project)


def with_actuals(text: str, callee: Routine, actuals: Actuals, project: Project) -> str | None:
    symbols = project.scope(callee).symbols
    answers: list[str | None] = []

    def answered(inquiry: re.Match[str]) -> str:
        if inquiry[2].lower() not in callee.dummies:
            return inquiry[0]
        answers.append(_inquired(inquiry[1].lower(), symbols[inquiry[2].lower()], inquiry[3], callee, actuals, project))
        return f"answer${len(answers) - 1}"

    text = INQUIRY.sub(answered, text)
    values = {f"answer${number}": each for number, each in enumerate(answers)}
    for name in names_in(text):
        if actual := actuals(name):
            values[name] = None if symbols[name].rank and (actual.has_subscripts or not actual.is_data) else actual.code
        elif "$" not in name and (name not in _INTRINSIC or name in symbols):
            return None
    return None if None in values.values() else substituted(text, values.get)


def on_entry(text: str, body: Body, code: DeviceCode) -> str | None:
    """A formula in portable words whose values are fixed before the body starts, if there are such."""
    text = portable(expanded(text, body, code), body.last, code.project)
    if code.varies(text, body):
        return None
    meanings = (code.project.lookup(name, body.last) for name in names_in(without_inquiries(text)))
    is_local = (isinstance(each, Symbol) and "dummy" not in each.attributes for each in meanings)
    return None if isinstance(body, Routine) and any(is_local) else text


def expanded(text: str, body: Body, code: DeviceCode, busy: frozenset[str] = frozenset()) -> str:
    """The formula with the values put in of local integers that the body assigns once, whatever happens."""

    def value_of(name: str) -> str | None:
        if name in busy or name not in code.written(body):
            return None
        writers = code.writers(body, name)
        statement = writers[0] if len(writers) == 1 else None
        if not isinstance(statement, Assignment) or statement.parent is not body:
            return None
        symbol = code.project.lookup(name, statement)
        if not isinstance(symbol, Symbol) or statement.target.key != name:
            return None
        if symbol.rank or "dummy" in symbol.attributes or not symbol.type or symbol.type.keyword != "integer":
            return None
        if "." in statement.value.key:
            return None
        value = expanded(statement.value.code, body, code, busy | {name})
        return f"int({value})" if may_be_real(statement.value, code.project) else value

    return substituted(text, value_of)


def at_most(text: str, statement: Statement, body: Body, code: DeviceCode, sign: int = 1) -> str | None:
    """An upper bound (for a negative sign, a lower one) of a formula at a statement, fixed before the body starts."""
    form = formula(expanded(text, body, code))
    if fixed := on_entry(str(form), body, code):
        return fixed
    total = number(form.constant)
    for monomial, factor in form.terms:
        atom = str(Expr(((monomial, 1),)))
        rising = factor * sign > 0
        choices = arguments_of(atom, "min" if rising else "max")
        for loop in statement.ancestors():
            if isinstance(loop, Loop) and loop.variable == atom.lower() and body.holds(loop):
                step = formula(loop.step.key if loop.step else "1")
                choices = [] if step.terms else [(loop.upper if rising == (step.constant > 0) else loop.lower).code]
        bounds = (at_most(each, statement, body, code, 1 if rising else -1) for each in choices)
        bound = on_entry(atom, body, code) or next(filter(None, bounds), None)
        if bound is None:
            return None
        total += formula(bound) * factor
    return str(total)


def _inquired(
    function: str, dummy: Symbol, dimension: str | None, callee: Routine, actuals: Actuals, project: Project
) -> str | None:
    actual = actuals(dummy.name)
    if actual is None or not actual.is_data or not dummy.rank:
        return None
    if dimension is None:
        extents = [_inquired("size", dummy, str(n + 1), callee, actuals, project) for n in range(dummy.rank)]
        return "*".join(bracketed(each) for each in extents if each) if function == "size" and all(extents) else None
    number = int(dimension) - 1
    if dummy.is_indirect:
        return f"{function}({actual.code},{dimension})"
    bounds, place = declared_bounds(dummy, number), dummy.entities[0].declaration
    if function == "size" and is_assumed_shape(dummy):
        return actual.extents[number] if actual.extents else None
    answer = {"size": str(bounds.extent), "lbound": bounds.lower, "ubound": bounds.upper}[function]
    return with_actuals(portable(answer, place, project), callee, actuals, project)

"""Puts the arguments of a call into a portable formula of its routine's dummies."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from loki_offload.analysis import (
    ELEMENTAL_FUNCTIONS,
    INQUIRIES,
    Designator,
    Project,
    Symbol,
    intrinsic_name,
    is_hidden,
)
from loki_offload.fortran import (
    Expression,
    Module,
    Range,
    Reference,
    Routine,
    TypeDefinition,
    builder,
    parse_text,
)
from loki_offload.fortran.words import INQUIRY, bracketed, names_in, substituted
from loki_offload.passes import Context
from loki_offload.symbolic import formula, simplified
from loki_offload.transformations.facts import PassedAsPointer
from loki_offload.transformations.syntax import with_operands

from .characters import character_length
from .device_code import Site
from .shapes import Axis, axes, bound_by_inquiry, declared_bounds, evaluated, is_assumed_shape, ranges
from .translation import portable

_INTRINSIC = ELEMENTAL_FUNCTIONS | INQUIRIES | {"selected_real_kind", "selected_int_kind"}
_LENGTH = re.compile(r"(?<![\w$%])len\s*\(\s*(\w+)\s*\)", re.I)


class Actual(NamedTuple):
    """What restating a formula takes of an argument."""

    code: str
    is_data: bool
    has_subscripts: bool
    extents: tuple[str, ...]  # those that it gives a dummy of assumed shape, if it has that rank
    length: str = ""  # that which it gives a string of assumed length, if a declaration or substring tells
    bounds_of: str | None = None  # for a section: the array whose bounds a pointer dummy gets, or "" if it starts at 1
    bounds: tuple[tuple[str, ...], ...] = ()  # for a whole array: each lower bound, and spellings of the extent
    is_cut: bool = False  # the dummy may be only the start of this string


Actuals = Callable[[str], Actual | None]
Spell = Callable[[str], str]  # gives the caller's name for an intrinsic


def actual_for(site: Site, project: Project, dummy: str, context: Context | None = None) -> Actual | None:
    """Only the facts of a `context` tell which lower bounds a section gives a pointer dummy."""
    given = site.target.arguments.get(dummy)
    designator = project.resolve(given) if given else None
    if given is None or designator is None:
        return Actual(given.code, False, False, ()) if given else None
    symbol = project.scope(site.callee).symbols[dummy]
    taken = ranges(designator) if is_assumed_shape(symbol) or symbol.is_indirect else []
    extents = tuple(str(axis.extent) for axis in taken if len(taken) == symbol.rank)
    length = _length_of(designator) if character_length(symbol) == "*" else ""
    is_section = bool(designator.steps[-1].subscripts)
    if is_section and symbol.is_indirect and context:
        kinds = {fact.keeps_bounds for fact in passed_as_pointer(designator, symbol, context)} or {False}
        bounds_of = None if len(kinds) > 1 else designator.root.name if True in kinds else ""
        return Actual(given.code, True, True, extents, length, bounds_of)
    last = len(designator.steps) - 1
    is_section = is_section or any(axis.step < last for axis in ranges(designator))
    whole = axes(designator) if symbol.rank and not (is_section or symbol.is_indirect) else []
    bounds = tuple((axis.declared.lower, *_extents_of(axis, project)) for axis in whole if axis.step == last)
    is_cut = _may_be_cut(symbol, designator, project)
    return Actual(given.code, True, is_section, extents, length, None, bounds, is_cut)


def _extents_of(axis: Axis, project: Project) -> tuple[str, str]:
    """In the caller's words and in portable ones. That of a module's array or a member is constant unless allocated."""
    array, own = axis.symbol, str(axis.declared.extent)
    if array and array.rank and not array.is_indirect and isinstance(array.owner, Module | TypeDefinition):
        return own, portable(str(declared_bounds(array, axis.number).extent), array.entities[0].declaration, project)
    return own, portable(own, axis.designator.reference.statement, project)


def _may_be_cut(dummy: Symbol, string: Designator, project: Project) -> bool:
    own, given = character_length(dummy), _length_of(string)
    if own in ("", "*", ":"):
        return False
    length = evaluated(own, dummy.entities[0].declaration, project).value
    return length is None or not given or length != evaluated(given, string.reference.statement, project).value


def passed_as_pointer(section: Designator, dummy: Symbol, context: Context) -> list[PassedAsPointer]:
    owner, names = section.root.owner, (section.root.name, dummy.name)
    if not isinstance(owner, Routine) or dummy.attributes.isdisjoint(("pointer", "optional")):
        return []
    return [fact for fact in context.facts.find(PassedAsPointer, owner) if (fact.array, fact.dummy) == names]


def _length_of(string: Designator) -> str:
    symbol, place = string.symbol, string.reference.statement
    if symbol is None or (length := character_length(symbol)) in ("", "*", ":"):
        return ""
    if names_in(length) and symbol.owner is not place.enclosing(Routine):
        return ""
    for part in string.reference.substring or (() if symbol.rank else string.steps[-1].subscripts or ()):
        if isinstance(part, Range):
            return builder.expression("{} - {} + 1", part.upper or length, part.lower or 1)
    return length


def in_caller(text: str, site: Site, project: Project, context: Context | None = None) -> str | None:
    """A portable formula of the callee's dummies, as they are on entry, in the caller's words."""
    spell = partial(intrinsic_name, place=site.statement, scopes=project.scopes)
    return with_actuals(text, site.callee, partial(actual_for, site, project, context=context), project, spell)


def with_actuals(text: str, callee: Routine, actuals: Actuals, project: Project, spell: Spell = str) -> str | None:
    symbols = project.scope(callee).symbols
    answers: list[str | None] = []

    def answered(inquiry: re.Match[str]) -> str:
        if inquiry[2].lower() not in callee.dummies or is_hidden(
            inquiry[0].partition("(")[0].strip().lower(), callee, project.scopes
        ):
            return inquiry[0]
        answers.append(
            _inquired(inquiry[1].lower(), symbols[inquiry[2].lower()], inquiry[3], callee, actuals, project, spell)
        )
        return f"answer${len(answers) - 1}"

    def length_given(asked: re.Match[str]) -> str:
        actual = actuals(asked[1].lower())
        if not (actual and (actual.length or actual.is_cut)) or is_hidden("len", callee, project.scopes):
            return asked[0]
        declared = portable(character_length(symbols[asked[1].lower()]), callee.last, project)
        answers.append(actual.length or with_actuals(declared, callee, actuals, project, spell))
        return f"answer${len(answers) - 1}"

    def shifted(part: Expression) -> str:
        """A dummy counts its elements from its own lower bounds."""
        array = symbols.get(part.name) if isinstance(part, Reference) and part.parts[0].arguments else None
        actual = actuals(array.name) if array and array.rank else None
        if not (array and actual and actual.bounds):
            return with_operands(part, shifted)
        offsets = _offsets(array, actual, lambda own: with_actuals(own, callee, actuals, project, spell), project)
        by_subscript = dict(zip(part.operands, offsets, strict=False))

        def moved(subscript: Expression, offset: str | None = "0") -> str:
            if (offset := by_subscript.get(subscript, offset)) == "0":
                return shifted(subscript)
            if isinstance(subscript, Range):
                return with_operands(subscript, lambda end: moved(end, "0" if end is subscript.step else offset))
            if offset and not names_in(offset):
                return simplified(builder.expression("{} + {}", shifted(subscript), offset))
            answers.append(offset)
            return f"{shifted(subscript)} + answer${len(answers) - 1}"

        return with_operands(part, moved)

    text = _LENGTH.sub(length_given, INQUIRY.sub(answered, text))
    if "(" in text and any(symbols[name].rank for name in names_in(text) if name in callee.dummies):
        text = shifted(parse_text(text))
    values = {f"answer${number}": each for number, each in enumerate(answers)}
    for name in names_in(text):
        if actual := actuals(name):
            has_parts = symbols[name].rank or symbols[name].is_derived  # only those of a variable can be named
            is_unnamed = (has_parts and not actual.is_data) or (symbols[name].rank and actual.has_subscripts)
            values[name] = None if is_unnamed or actual.is_cut else actual.code
        elif "$" not in name and (name not in _INTRINSIC or is_hidden(name, callee, project.scopes)):
            return None
        elif "$" not in name:
            values[name] = spell(name)
    return None if None in values.values() else substituted(text, values.get)


def _offsets(
    dummy: Symbol, actual: Actual, restated: Callable[[str], str | None], project: Project
) -> list[str | None]:
    """What to add to each subscript of a dummy for that of a whole array. None if their extents differ."""
    offsets: list[str | None] = []
    for number, (lower, *extents) in enumerate(actual.bounds if len(actual.bounds) == dummy.rank else ()):
        own, place = declared_bounds(dummy, number), dummy.entities[0].declaration
        if number < dummy.rank - 1 and not is_assumed_shape(dummy):
            width = restated(portable(str(own.extent), place, project))
            if width is None or formula(width.lower()) not in [formula(extent.lower()) for extent in extents]:
                return [None] * dummy.rank
        start = restated(portable(own.lower, place, project))
        offsets.append(start and str(formula(lower) - formula(start)))
    return offsets or [None] * dummy.rank


def _inquired(
    function: str,
    dummy: Symbol,
    dimension: str | None,
    callee: Routine,
    actuals: Actuals,
    project: Project,
    spell: Spell,
) -> str | None:
    actual = actuals(dummy.name)
    if actual is None or not actual.is_data or not dummy.rank:
        return None
    if dimension is None:
        extents = [_inquired("size", dummy, str(n + 1), callee, actuals, project, spell) for n in range(dummy.rank)]
        return "*".join(bracketed(each) for each in extents if each) if function == "size" and all(extents) else None
    number = int(dimension) - 1
    if dummy.is_indirect and actual.has_subscripts:
        if function != "size" and actual.bounds_of:
            return builder.subscripted(spell(function), [actual.bounds_of, dimension])
        if not actual.extents or (function != "size" and actual.bounds_of is None):
            return None
        return "1" if function == "lbound" else actual.extents[number]
    if dummy.is_indirect:
        return builder.subscripted(spell(function), [actual.code, dimension])
    bounds, place = declared_bounds(dummy, number), dummy.entities[0].declaration
    if function == "size" and is_assumed_shape(dummy):
        return actual.extents[number] if actual.extents else None
    is_explicit = function != "size" and not is_assumed_shape(dummy) and not dummy.shape[number].key.endswith("*")
    answer = {"size": str(bounds.extent), "lbound": bounds.lower, "ubound": bounds.upper}[function]
    answer = bound_by_inquiry(function, bounds, place, project) if is_explicit else answer
    return with_actuals(portable(answer, place, project), callee, actuals, project, spell)

"""Restates formulas of one routine in the words of its callers.

On the way, a name from a module is written `module$name`, which means the same everywhere.
"""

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
    constant_value,
    formula_at,
    intrinsic_call,
    intrinsic_name,
    is_hidden,
    type_of,
)
from loki_offload.fortran import (
    Assignment,
    Element,
    Expression,
    Module,
    Range,
    Reference,
    Routine,
    TypeDefinition,
    builder,
    parse_text,
)
from loki_offload.fortran.words import INQUIRY, bracketed, names_in, substituted, without_inquiries
from loki_offload.passes import Context
from loki_offload.symbolic import formula
from loki_offload.transformations.facts import PassedAsPointer
from loki_offload.transformations.syntax import with_operands

from .characters import character_length, character_type
from .device_code import Body, DeviceCode, Site
from .shapes import Axis, axes, declared_bounds, evaluated, is_assumed_shape, ranges

_INTRINSIC = ELEMENTAL_FUNCTIONS | INQUIRIES | {"selected_real_kind", "selected_int_kind"}
_LENGTH = re.compile(r"(?<![\w$%])len\s*\(\s*(\w+)\s*\)", re.I)
_STANDARD_KINDS = {
    "iso_fortran_env": r"(int|real)(8|16|32|64|128)",
    "iso_c_binding": r"c_(bool|char|double|float|int|long|long_long|short|size_t|int\d+_t|(float|double)_complex)",
}
_LONGEST_CHAIN = 60  # of definitions that build on each other
_LONG_FORMULA, _LONGEST_FORMULA = 80, 600  # characters


def portable(text: str, place: Element, project: Project) -> str:
    """The text with what comes from modules marked as such, and with the values of local constants."""
    values: dict[Symbol, str | None] = {}

    def value_of(place: Element, depth: int, name: str) -> str | None:
        meaning = project.lookup(name, place)
        if isinstance(meaning, TypeDefinition) and isinstance(meaning.parent, Module):
            return f"{meaning.parent.name}${meaning.name}"
        if not isinstance(meaning, Symbol):
            return None
        if home := home_module(meaning):
            return f"{home}${meaning.name}"
        if "parameter" in meaning.attributes and not meaning.rank and meaning not in values:
            values[meaning] = None  # for a definition that goes round in a circle
            values[meaning] = definition_of(meaning, depth)
        return values.get(meaning)

    def definition_of(constant: Symbol, depth: int) -> str | None:
        given = [entity.initial for entity in constant.entities if entity.initial]
        if len(given) != 1 or depth > _LONGEST_CHAIN:
            return None
        value = substituted(given[0].code, partial(value_of, given[0].statement, depth + 1))
        is_integer = constant.type is not None and constant.type.keyword == "integer"
        if is_integer and project.type(given[0]).category != "integer":
            value = intrinsic_call(place, project.scopes, "int", value)
        if short := _shortened(value, is_integer, given[0].statement, project):
            return short
        return None if (exact := constant_value(constant)) is None else str(exact)

    return substituted(text, partial(value_of, place, 0))


def _shortened(value: str, is_integer: bool, place: Element, project: Project) -> str | None:
    """Definitions that build on each other can double in length at each step. One that stays too long is not used."""
    if is_integer and len(value) > _LONG_FORMULA:
        value = str(formula_at(value, place, project.scopes))
    return value if len(value) <= _LONGEST_FORMULA else None


def portable_type(symbol: Symbol, project: Project) -> str:
    """The type of a variable, in words that any routine can take over."""
    typed = next((entity.declaration for entity in symbol.entities if entity.declaration.type), symbol.owner.last)
    place = symbol.entities[0].node if symbol.entities else symbol.owner.header
    types = {entity.declaration.type for entity in symbol.entities} - {None}
    if symbol.type and len(types) < 2 and symbol.type.keyword != "macro":
        definition = type_of(symbol)  # its name may be that of a generic constructor too
        if definition and isinstance(definition.parent, Module) and symbol.type.code.count("(") == 1:
            return f"{symbol.type.keyword}({definition.parent.name}${definition.name})"
        is_string = symbol.type.keyword == "character"
        keyword, bracket, rest = (character_type(symbol) if is_string else symbol.type.code).partition("(")
        rest = portable(bracket + rest, typed, project)
        if not any("$" not in name and project.lookup(name, typed) for name in names_in(rest)):
            return keyword.lower() + substituted(rest, _standard_kind)
    message = f"the type of `{symbol.spelling}` cannot be written outside its routine or module"
    raise place.refusal("local-type", message, "declare it once, with a type and kind that a module provides")


def index_type(name: str, place: Element, project: Project) -> str:
    """The same for the counter of a loop, which need not be declared."""
    symbol = project.lookup(name, place)
    if isinstance(symbol, Symbol) and symbol.type:
        return portable_type(symbol, project)
    if project.scopes.around(place).has_default_typing:
        return "integer"
    return builder.subscripted("integer", [intrinsic_call(place, project.scopes, "kind", name)])


def _standard_kind(name: str) -> str | None:
    """These may have come by a USE without ONLY, which leaves no symbol."""
    module = next((module for module, pattern in _STANDARD_KINDS.items() if re.fullmatch(pattern, name)), None)
    return module and f"{module}${name}"


def home_module(symbol: Symbol) -> str:
    if "imported" in symbol.attributes:
        uses = (use for use in symbol.scope.uses if symbol.name in use.names.values())
        return next((use.module for use in uses), "iso_fortran_env")  # the one whose names are known without a list
    return symbol.owner.name if isinstance(symbol.owner, Module) else ""


class Actual(NamedTuple):
    """What restating a formula takes of an argument."""

    code: str
    is_data: bool
    has_subscripts: bool
    extents: tuple[str, ...]  # those that it gives a dummy of assumed shape, if it has that rank
    length: str = ""  # that which it gives a string of assumed length, if a declaration or substring tells
    bounds_of: str | None = None  # for a section: the array whose bounds a pointer dummy gets, or "" if it starts at 1
    bounds: tuple[tuple[str, str], ...] = ()  # for a whole array: each lower bound and extent
    portable: Callable[[str], str] = str  # for the caller's text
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
    bounds = tuple((axis.declared.lower, _extent_of(axis, project)) for axis in whole if axis.step == last)
    in_portable_words = partial(portable, place=site.statement, project=project)
    is_cut = _may_be_cut(symbol, designator, project)
    return Actual(given.code, True, is_section, extents, length, None, bounds, in_portable_words, is_cut)


def _extent_of(axis: Axis, project: Project) -> str:
    """That of a module's array or of a member is a constant, unless it is allocated."""
    array = axis.symbol
    if array and array.rank and not array.is_indirect and isinstance(array.owner, Module | TypeDefinition):
        return portable(str(declared_bounds(array, axis.number).extent), array.entities[0].declaration, project)
    return str(axis.declared.extent)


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
    for number, (lower, extent) in enumerate(actual.bounds if len(actual.bounds) == dummy.rank else ()):
        own, place = declared_bounds(dummy, number), dummy.entities[0].declaration
        if number < dummy.rank - 1 and not is_assumed_shape(dummy):
            width = restated(portable(str(own.extent), place, project))
            if width is None or len({formula(actual.portable(text).lower()) for text in (width, extent)}) > 1:
                return [None] * dummy.rank
        start = restated(portable(own.lower, place, project))
        offsets.append(start and str(formula(lower) - formula(start)))
    return offsets or [None] * dummy.rank


def on_entry(text: str, body: Body, code: DeviceCode) -> str | None:
    """A formula in portable words whose values are fixed before the body starts, if there are such."""
    text = expanded(text, body, code)
    return None if code.varies(text, body) else outside_body(text, body, code)


def outside_body(text: str, body: Body, code: DeviceCode) -> str | None:
    """A formula in portable words, unless it rests on a kernel's locals."""
    text = portable(text, body.last, code.project)
    meanings = (code.project.lookup(name, body.last) for name in names_in(without_inquiries(text)))
    is_local = (isinstance(meaning, Symbol) and "dummy" not in meaning.attributes for meaning in meanings)
    return None if isinstance(body, Routine) and any(is_local) else text


def calls_in_kernel(text: str, body: Body, code: DeviceCode) -> bool:
    """Whether a kernel's formula has a function that its callers cannot be asked to call."""
    return any(meaning and not isinstance(meaning, Symbol) for meaning in _applied_in_kernel(text, body, code))


def reads_arrays_in_kernel(text: str, body: Body, code: DeviceCode) -> bool:
    """Whether it rests on the values in an array dummy, which a caller can restate only if it passes a whole array."""
    meanings = _applied_in_kernel(text, body, code)
    return any(isinstance(meaning, Symbol) and meaning.rank and "dummy" in meaning.attributes for meaning in meanings)


def _applied_in_kernel(text: str, body: Body, code: DeviceCode) -> list[object]:
    names = names_in(without_inquiries(text)) if "(" in text and isinstance(body, Routine) else ()
    return [code.project.lookup(name, body.last) for name in names]


def expanded(text: str, body: Body, code: DeviceCode) -> str:
    """The formula with the values put in of local integers that the body assigns once, whatever happens."""
    values: dict[str, str | None] = {}

    def value_of(depth: int, name: str) -> str | None:
        if name not in values and name in code.written(body) and depth <= _LONGEST_CHAIN:
            values[name] = None  # for a variable that is worked out from itself
            if given := _only_value(name, body, code):
                value = substituted(given.code, partial(value_of, depth + 1))
                if code.project.type(given).category != "integer":
                    value = intrinsic_call(body, code.project.scopes, "int", value)
                values[name] = _shortened(value, True, given.statement, code.project)
        return values.get(name)

    return substituted(text, partial(value_of, 0))


def _only_value(name: str, body: Body, code: DeviceCode) -> Expression | None:
    writers = code.writers(body, name)
    statement = writers[0] if len(writers) == 1 else None
    if not isinstance(statement, Assignment) or statement.parent is not body:
        return None
    symbol = code.project.lookup(name, statement)
    if not isinstance(symbol, Symbol) or statement.target.key != name:
        return None
    if symbol.rank or "dummy" in symbol.attributes or not symbol.type or symbol.type.keyword != "integer":
        return None
    return None if "." in statement.value.key else statement.value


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
    answer = {"size": str(bounds.extent), "lbound": bounds.lower, "ubound": bounds.upper}[function]
    return with_actuals(portable(answer, place, project), callee, actuals, project, spell)

"""Restates formulas and types in portable words, which hold outside their routine.

A name from a module is written `module$name`, which means the same everywhere.
"""

from __future__ import annotations

import re
from functools import partial

from loki_offload.analysis import (
    Project,
    Symbol,
    common_source,
    constant_value,
    formula_at,
    intrinsic_call,
    meanings,
    type_of,
)
from loki_offload.fortran import (
    Assignment,
    Element,
    Expression,
    Module,
    Routine,
    TypeDefinition,
    builder,
)
from loki_offload.fortran.words import names_in, substituted, without_inquiries

from .characters import character_type, whole_type
from .device_code import Body, DeviceCode

MACRO = "loki_macro"  # in the place of a module, for a name that its own file defines as a macro
_STANDARD_KINDS = {
    "iso_fortran_env": r"(int|real)(8|16|32|64|128)",
    "iso_c_binding": r"c_(bool|char|double|float|int|long|long_long|short|size_t|int\d+_t|(float|double)_complex)",
}
_LONGER_WORD = re.compile(r"(integer|real|logical|complex|character)\w+\s*(,.*)?::")  # a macro such as REAL_B
_LONGEST_CHAIN = 60  # of definitions that build on each other
_LONG_FORMULA, _LONGEST_FORMULA = 80, 600  # characters


def portable(text: str, place: Element, project: Project) -> str:
    """The text with what comes from modules marked as such, and with the values of local constants."""
    values: dict[Symbol, str | None] = {}

    def value_of(place: Element, depth: int, name: str) -> str | None:
        meaning = project.lookup(name, place)
        if isinstance(meaning, Symbol | TypeDefinition) and len(meanings(name, place, project.scopes)) > 1:
            source = common_source(name, place, project.scopes)
            return source and "$".join(source)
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
    if spelt := _declared_type(symbol, project) if symbol.type else _implicit_type(symbol, project):
        return spelt
    place = symbol.entities[0].node if symbol.entities else symbol.owner.header
    message = f"the type of `{symbol.spelling}` cannot be written outside its routine or module"
    raise place.refusal("local-type", message, "declare it once, with a type and kind that a module provides")


def _declared_type(symbol: Symbol, project: Project) -> str | None:
    assert symbol.type
    typed = next((entity.declaration for entity in symbol.entities if entity.declaration.type), symbol.owner.last)
    types = {entity.declaration.type for entity in symbol.entities} - {None}
    if len(types) > 1 or symbol.type.keyword == "macro" or _LONGER_WORD.match(typed.mask):
        return None
    definition = type_of(symbol)  # its name may be that of a generic constructor too
    is_certain = definition and len(meanings(symbol.type.name, typed, project.scopes)) < 2
    if is_certain and symbol.type.code.count("(") == 1 and definition and isinstance(definition.parent, Module):
        return f"{symbol.type.keyword}({definition.parent.name}${definition.name})"
    is_string = symbol.type.keyword == "character"
    return _type_at(character_type(symbol) if is_string else symbol.type.code, typed, project)


def _implicit_type(symbol: Symbol, project: Project) -> str | None:
    if symbol.implicit_keyword in ("", "character"):
        return None
    rule = project.scope(symbol.owner).implicit_type(symbol.name[0])
    return _type_at(rule.code, rule.statement or symbol.owner.last, project)


def _type_at(text: str, place: Element, project: Project) -> str | None:
    keyword, bracket, rest = text.partition("(")
    rest = portable(bracket + rest, place, project)
    own = [name for name in names_in(rest) if "$" not in name]
    if any(project.lookup(name, place) for name in own):
        return None
    macros = {name.lower(): f"{MACRO}${name.lower()}" for name in project.scopes.macros(place)} if own else {}
    return keyword.lower() + substituted(rest, lambda name: macros.get(name) or _standard_kind(name))


def type_within(symbol: Symbol, project: Project) -> str:
    """The type of a variable for another in its own routine."""
    return whole_type(symbol) if symbol.type else portable_type(symbol, project)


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


def on_entry(text: str, body: Body, code: DeviceCode) -> str | None:
    """A formula in portable words whose values are fixed before the body starts, if there are such."""
    text = expanded(text, body, code)
    return None if code.varies(text, body) else outside_body(text, body, code)


def outside_body(text: str, body: Body, code: DeviceCode) -> str | None:
    """A formula in portable words, unless it rests on a kernel's locals."""
    text = portable(text, body.last, code.project)
    found = (code.project.lookup(name, body.last) for name in names_in(without_inquiries(text)))
    is_local = (isinstance(meaning, Symbol) and "dummy" not in meaning.attributes for meaning in found)
    return None if isinstance(body, Routine) and any(is_local) else text


def calls_in_kernel(text: str, body: Body, code: DeviceCode) -> bool:
    """Whether a kernel's formula has a function that its callers cannot be asked to call."""
    return any(meaning and not isinstance(meaning, Symbol) for meaning in _applied_in_kernel(text, body, code))


def reads_arrays_in_kernel(text: str, body: Body, code: DeviceCode) -> bool:
    """Whether it rests on the values in an array dummy, which a caller can restate only if it passes a whole array."""
    found = _applied_in_kernel(text, body, code)
    return any(isinstance(meaning, Symbol) and meaning.rank and "dummy" in meaning.attributes for meaning in found)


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

"""The type, kind and rank of a value, and how those of a symbol follow from its declaration."""

from __future__ import annotations

import re
from dataclasses import dataclass

from loki_offload.analysis.names.derived_types import lineage, type_of
from loki_offload.analysis.names.meanings import common_source, meanings
from loki_offload.analysis.names.scopes import Scopes, per_scopes
from loki_offload.analysis.names.symbols import Symbol, SymbolTable
from loki_offload.fortran.units import TypeDefinition
from loki_offload.fortran.words import arguments_of

# A number of bytes, DEFAULT or DOUBLE (which compiler flags can change), or a constant whose value is not known.
Kind = int | str | Symbol | None
DEFAULT, DOUBLE = "default", "double"
NUMERIC = ("integer", "real", "complex")  # in the order in which arithmetic converts them

NUMBER_TYPES = ("integer", "real", "doubleprecision", "complex", "logical")  # as declarations spell them
_SYNONYMS: dict[str, tuple[str, Kind]] = {
    "doubleprecision": ("real", DOUBLE),
    "doublecomplex": ("complex", DOUBLE),
    "byte": ("integer", 1),
}
_STANDARD_KINDS = {f"{name}{8 * size}": size for name in ("int", "real") for size in (1, 2, 4, 8, 16)}
_STANDARD_KINDS |= {"c_float": 4, "c_double": 8, "c_int": 4, "c_int32_t": 4, "c_int64_t": 8}
_LITERAL = re.compile(r"(?:(\d+)|[\d.]+(?:([ed])[-+]?\d+)?|(\.true\.|\.false\.))(?:_([\w$]+))?")
_LONGEST_CHAIN = 20  # of kinds that are defined by each other


@dataclass(frozen=True)
class Type:
    """What is not known is "" or None."""

    category: str = ""  # integer, real, complex, logical, character or derived
    kind: Kind = None
    rank: int | None = None
    definition: TypeDefinition | None = None
    polymorphic: bool = False

    def with_rank(self, rank: int | None) -> Type:
        return self if rank == self.rank else Type(self.category, self.kind, rank, self.definition, self.polymorphic)

    def accepts(self, actual: Type, scopes: Scopes) -> bool | None:
        """Whether a dummy of this type and kind takes an argument, whatever their ranks. None if that is not known."""
        if not self.category or not actual.category:
            return None
        if self.category != actual.category:
            return False
        if self.category != "derived":
            return same_kind(self.kind, actual.kind)
        if not self.definition or not actual.definition:
            return None
        return self.definition in lineage(actual.definition, scopes)[: None if self.polymorphic else 1]


UNKNOWN = Type()


def declared_type(symbol: Symbol) -> Type:
    return _declared_type(symbol, symbol.scope.scopes)


@per_scopes
def _declared_type(symbol: Symbol, scopes: Scopes) -> Type:
    rank = None if "undeclared" in symbol.attributes or symbol.varies else symbol.rank
    if symbol.type is None:
        if "imported" in symbol.attributes or not symbol.scope.has_default_typing:
            return Type(keyword, None, symbol.rank) if (keyword := symbol.implicit_keyword) else Type(rank=rank)
        return Type("integer" if symbol.name[0] in "ijklmn" else "real", DEFAULT, symbol.rank)
    specs = {symbol.type, *(entity.declaration.type for entity in symbol.entities)} - {None}
    keyword = symbol.type.keyword
    if any(spec and (spec.keyword, spec.name) != (keyword, symbol.type.name) for spec in specs):
        return Type(rank=rank)  # preprocessor branches differ
    if symbol.is_derived and symbol.type.name not in ("*", *NUMERIC, "logical", "character"):
        return Type("derived", None, rank, type_of(symbol), keyword == "class")
    found = spelt_type(symbol.type.code, symbol.scope)
    return Type(found.category, found.kind if len(specs) == 1 else None, rank)


def spelt_type(text: str, scope: SymbolTable) -> Type:
    """The intrinsic type that text such as `real(wp)` or `integer*4` stands for."""
    spelt = re.fullmatch(r"([a-z]+)(?:\*(\d+)|\*?\((.*)\)|\*)?", "".join(text.lower().split()))
    keyword, size, selector = spelt.groups() if spelt else ("", "", "")
    if keyword in _SYNONYMS:
        return Type(*_SYNONYMS[keyword])
    if keyword == "character":
        return Type(keyword, None if selector and ("kind=" in selector or "," in selector) else DEFAULT)
    if keyword not in (*NUMERIC, "logical"):
        return UNKNOWN
    if size:
        return Type(keyword, int(size) // (2 if keyword == "complex" else 1))
    return Type(keyword, kind_named(selector.removeprefix("kind="), scope) if selector else DEFAULT)


def literal_type(key: str, scope: SymbolTable, depth: int = 0) -> Type:
    if key.endswith(("'", '"')):
        return Type("character", DEFAULT if key[0] in "'\"" else None, 0)
    found = _LITERAL.fullmatch(key)
    if not found:
        return UNKNOWN
    digits, exponent, truth, kind = found.groups()
    category = "integer" if digits else "logical" if truth else "real"
    return Type(category, kind_named(kind, scope, depth) if kind else DOUBLE if exponent == "d" else DEFAULT, 0)


def kind_named(key: str, scope: SymbolTable, depth: int = 0) -> Kind:
    """The kind that a constant expression gives, in lower case and without blanks."""
    return _kind_named((key, scope, depth), scope.scopes)


@per_scopes
def _kind_named(question: tuple[str, SymbolTable, int], scopes: Scopes) -> Kind:
    key, scope, depth = question
    if key.isdecimal():
        return int(key)
    if given := arguments_of(key, "kind"):
        return literal_type(given[0], scope, depth).kind
    if (given := arguments_of(key, "selected_int_kind")) and given[0].isdecimal():
        return next((size for size, digits in {1: 2, 2: 4, 4: 9, 8: 18}.items() if int(given[0]) <= digits), None)
    if (given := arguments_of(key, "selected_real_kind")) and all(map(str.isdecimal, given)):
        precision, span, *_ = *map(int, given), 0
        # Some compilers have a kind of half precision.
        return None if precision <= 3 or precision > 15 or span > 307 else 4 if precision <= 6 and span <= 37 else 8
    symbol = scope.lookup(key) if key.isidentifier() else None
    if not isinstance(symbol, Symbol):
        return _STANDARD_KINDS.get(key, f"named {key}" if key.isidentifier() else None)
    place = scope.owner.footer
    choices = meanings(key, place, scopes) if place else []
    if not place or len(choices) < 2:
        return _kind_of_constant(symbol, depth)
    kinds = {_kind_of_constant(choice, depth) if isinstance(choice, Symbol) else None for choice in choices}
    if len(kinds) == 1:
        return kinds.pop()
    # The build decides, so it is a constant of unknown value, at home where the choice is made.
    source = common_source(key, place, scopes)
    home = scopes.module(source[0], place) if source else None
    chosen = Symbol(source[1], scopes.of(home), {"parameter"}) if source and home else Symbol(key, scope, {"parameter"})
    shared: Symbol = scopes.memo.setdefault((_kind_named, source, *choices), chosen)
    return shared


def _kind_of_constant(symbol: Symbol, depth: int) -> Kind:
    if "imported" in symbol.attributes:
        return _STANDARD_KINDS.get(symbol.name, symbol)
    values = [entity.declaration.fragment(*entity.initial_span) for entity in symbol.entities if entity.initial_span]
    if len(values) != 1 or values[0].statement.line.spliced or depth > _LONGEST_CHAIN:
        return symbol
    return kind_named(values[0].key, symbol.scope, depth + 1) or symbol


def same_kind(first: Kind, second: Kind) -> bool | None:
    if first is None or second is None:
        return None
    if first == second:
        return True
    are_numbers = isinstance(first, int) and isinstance(second, int)
    return False if are_numbers or {first, second} in ({DOUBLE, DEFAULT}, {DOUBLE, 4}) else None


def wider_kind(first: Kind, second: Kind) -> Kind:
    if isinstance(first, int) and isinstance(second, int):
        return max(first, second)
    for narrow, wide in ((first, second), (second, first)):
        if narrow == wide or (narrow, wide) in (
            (4, DEFAULT),
            (DEFAULT, 8),
            (4, DOUBLE),
            (DEFAULT, DOUBLE),
            (8, DOUBLE),
        ):
            return wide
    return None

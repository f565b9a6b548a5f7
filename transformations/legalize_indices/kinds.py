"""Which integers are 64 bits wide already."""

from __future__ import annotations

import re
from collections.abc import Callable

from loki_offload.analysis import Symbol
from loki_offload.transformations.syntax import squeezed

# For kinds that come from a module that is not among the sources. Any other is taken to be narrow, which is safe.
_WIDE_KINDS = frozenset(
    {"8", "int64", "jpib", "jpia", "c_int64_t", "c_long", "c_long_long", "c_size_t", "c_intptr_t", "c_ptrdiff_t"}
)
# These hold data, and are not widened whatever they are given.
SHORT_KINDS = frozenset(
    {"1", "2", "int8", "int16", "jpit", "jpis", "c_int8_t", "c_int16_t", "c_signed_char", "c_short"}
)
_DIGITS_OF_32_BITS = 9


def is_integer(symbol: Symbol) -> bool:
    if symbol.type:
        return symbol.type.keyword == "integer"
    # Under an IMPLICIT rule it has a kind that `kind_of` cannot tell.
    return symbol.implicit_keyword == "integer" and symbol.scope.has_default_typing


def kind_of(symbol: Symbol) -> str:
    """The kind of an integer as it is declared, or "" for the default."""
    found = (
        re.fullmatch(r"integer\s*(?:\*\s*(\d+)|\(\s*(?:kind\s*=)?(.*)\))", symbol.type.code, re.I)
        if symbol.type
        else None
    )
    return (found[1] or found[2]).strip() if found else ""


def is_wide_kind(kind: str, lookup: Callable[[str], object]) -> bool:
    """Whether a kind has 64 bits, given what names mean where it is written."""
    kind, seen = squeezed(kind), set()
    # Looking for a name that nothing declares would lead into every module in use.
    while kind[:1].isalpha() and isinstance(constant := lookup(kind), Symbol) and constant not in seen:
        seen.add(constant)
        values = {entity.initial.key for entity in constant.entities if entity.initial}
        if len(values) > 1:
            return False
        kind, lookup = values.pop() if values else constant.name, constant.scope.lookup
    digits = re.fullmatch(r"selected_int_kind\((?:r=)?(\d+)\)", kind)
    return int(digits[1]) > _DIGITS_OF_32_BITS if digits else kind in _WIDE_KINDS


def is_wide(symbol: Symbol) -> bool:
    return is_wide_kind(kind_of(symbol), symbol.scope.lookup)

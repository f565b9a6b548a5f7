"""The values of named constants, and the bytes in one element of a type."""

from __future__ import annotations

import re
from collections.abc import Collection

from loki_offload.analysis import Symbol
from loki_offload.analysis.names.derived_types import components, type_of
from loki_offload.analysis.names.symbols import SymbolTable
from loki_offload.explanation.formulas import extent, value_of
from loki_offload.fortran import Element, Expression, Range

# As with all common compilers, a kind is taken to be a number of bytes.
_STANDARD_KINDS = {
    "int8": 1, "int16": 2, "int32": 4, "int64": 8, "real32": 4, "real64": 8, "real128": 16, "c_bool": 1, "c_short": 2,
    "c_int": 4, "c_long": 8, "c_long_long": 8, "c_size_t": 8, "c_int32_t": 4, "c_int64_t": 8,
    "c_float": 4, "c_double": 8,
}  # fmt: skip
_DEFAULT_BYTES = {"real": 4, "integer": 4, "logical": 4, "doubleprecision": 8, "complex": 8, "doublecomplex": 16}


class Constants:
    """Where preprocessor branches give a constant several values, the `defined` macros choose."""

    def __init__(self, defined: Collection[str]) -> None:
        self._defined = defined
        self._values: dict[Symbol, int | None] = {}
        self._sizes: dict[Element | None, int | None] = {}

    def named(self, name: str, scope: SymbolTable) -> int | None:
        symbol = scope.lookup(name)
        if not isinstance(symbol, Symbol) or "imported" in symbol.attributes:
            return _STANDARD_KINDS.get(symbol.name if isinstance(symbol, Symbol) else name)
        if "parameter" in symbol.attributes and symbol not in self._values:
            self._values[symbol] = None  # for a definition that goes round in a circle
            given = [each.initial for each in symbol.entities if each.initial and self._compiled(each.declaration)]
            values = {self.value(each.code, symbol.scope) for each in given}
            self._values[symbol] = values.pop() if len(values) == 1 else None
        return self._values.get(symbol)

    def value(self, text: str, scope: SymbolTable) -> int | None:
        text = re.sub(r"\bkind\s*\(\s*[\d.]+(?:e[+-]?\d+)?_(\w+)\s*\)", r"\1", text.lower())
        text = re.sub(r"\bkind\s*\(\s*[\d.]+([de][+-]?\d+)?\s*\)", lambda m: "8" if "d" in (m[1] or "") else "4", text)
        return value_of(text, lambda name: self.named(name, scope))

    def element_bytes(self, symbol: Symbol) -> str:
        """A number if it can be worked out; otherwise a formula, with the kind or `sizeof_<type>` in it."""
        declared = next((e.declaration.type for e in symbol.entities if self._compiled(e.declaration)), symbol.type)
        spec = declared or symbol.type
        if spec is None:
            return f"sizeof_{symbol.name}"
        if symbol.is_derived:
            if (definition := type_of(symbol)) not in self._sizes:
                self._sizes[definition] = self._object_bytes(symbol)
            return str(self._sizes[definition] or f"sizeof_{spec.name}")
        found = re.search(r"(\*)\s*(\d+)$|\(\s*(?:(?:kind|len)\s*=)?(.*)\)$", spec.code.lower())
        if not found:
            return str(_DEFAULT_BYTES.get(spec.keyword, 1))
        size = found[2] or f"{'2*' if spec.keyword == 'complex' else ''}{found[3].strip()}"
        return str(self.value(size, symbol.scope) or size)

    def _object_bytes(self, symbol: Symbol) -> int | None:
        """The size of a type of plain components, each aligned to its element's size."""
        definition = type_of(symbol)
        total, alignment = 0, 1
        for member in components(definition, symbol.scope.scopes).values() if definition else ():
            size = None if member.is_indirect else self.value(self.element_bytes(member), member.scope)
            counts = [self.value(declared_extent(bound) or "", member.scope) for bound in member.shape]
            if not size or None in counts:
                return None
            step = min(size, 8)
            for count in counts:
                size *= count or 0
            total, alignment = -(-total // step) * step + size, max(alignment, step)
        return -(-total // alignment) * alignment

    def _compiled(self, element: Element) -> bool:
        """False only if the macros surely rule its preprocessor branch out."""
        for condition in element.conditions:
            test = re.sub(r"defined\s*\(?\s*(\w+)\s*(?:(?<=\w)\))?", self._is_defined, condition.test)
            test = re.sub(r"!(?!=)", " .not. ", test).replace("&&", " .and. ").replace("||", " .or. ")
            if value_of(test.replace("!=", "/="), lambda _: None) == 0:
                return False
        return True

    def _is_defined(self, found: re.Match[str]) -> str:
        unopened = ")" if found[0].endswith(")") and "(" not in found[0] else ""
        return f"{int(found[1] in self._defined)}{unopened}"


def declared_extent(bound: Expression) -> str | None:
    """The extent that one dimension of a declaration gives, unless it is assumed or deferred."""
    if not isinstance(bound, Range):
        return None if bound.key in ("*", "..") else extent("1", bound.code)
    if bound.lower and bound.upper and bound.upper.key != "*":
        return extent(bound.lower.code, bound.upper.code)
    return None

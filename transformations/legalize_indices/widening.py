"""Chooses the variables that become 64 bits wide: those that can be large, unless something else fixes their kind."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from loki_offload.analysis import Invocation, Symbol
from loki_offload.diagnostics import Diagnostic
from loki_offload.fortran import Construct, Include, InputOutput, Keyword, Module, Routine, Statement, Unknown
from loki_offload.transformations.legalize_indices.kinds import is_integer, is_wide
from loki_offload.transformations.legalize_indices.magnitudes import LIMIT, Magnitudes
from loki_offload.transformations.legalize_indices.uses import Uses, home_of
from loki_offload.transformations.syntax import plain

_SHARED_STORAGE = frozenset({"pointer", "target", "bind", "volatile", "optional", "external"})
_KIND_INQUIRIES = frozenset(
    {"kind", "huge", "range", "digits", "bit_size", "storage_size", "sizeof", "c_sizeof", "transfer", "loc", "c_loc"}
)


class Widening:
    def __init__(self, uses: Uses, magnitudes: Magnitudes) -> None:
        self.uses, self.magnitudes, self._project = uses, magnitudes, uses.project
        candidates = [*uses.values, *(binding.dummy for binding in uses.bindings)]
        candidates += [each for binding in uses.bindings if binding.written and (each := uses.symbol(binding.actual))]
        self._large = [
            each
            for each in dict.fromkeys(candidates)
            if is_integer(each) and not is_wide(each) and magnitudes.bound(each) > LIMIT
        ]
        self.fixed = {symbol: reason for symbol in self._large if (reason := self._fixed_by(symbol))}
        self.widened = set(self._large) - set(self.fixed)
        self._match_arguments()

    def warnings(self) -> Iterator[Diagnostic]:
        for symbol in self._large:
            # A dummy that is only given a large value is reported at the argument.
            if symbol in self.fixed and (values := self.uses.values.get(symbol)):
                large = [
                    each
                    for each in values
                    if (v := self.magnitudes.value(each, self.magnitudes.roles[symbol])) and v.bound > LIMIT
                ]
                for value in large[:1]:
                    message = f"`{symbol.spelling}` can exceed 32 bits, but keeps its kind because {self.fixed[symbol]}"
                    way_out = "declare it with 64 bits yourself, or show with `bounds` that it is small"
                    yield value.warning("index-overflow", message, way_out)
        for statement in self.uses.unreadable:
            way_out = "correct it; if it relies on the preprocessor, pass --cpp"
            yield statement.warning("index-overflow", "cannot read this, so its arithmetic is not widened", way_out)

    def _match_arguments(self) -> None:
        """A dummy that hands a value back has the kind of every variable that it is given."""
        pairs = [
            (dummy, self.uses.symbol(actual)) for dummy, actual, written in self.uses.bindings if written or dummy.rank
        ]
        while mismatched := [pair for pair in pairs if (pair[0] in self.widened) != (pair[1] in self.widened)]:
            for dummy, variable in mismatched:
                if variable and variable in self.widened:
                    self.widened.remove(variable)
                    self.fixed[variable] = f"it is passed to `{dummy.spelling}` of `{dummy.owner.name}`, which does"
                elif dummy in self.widened:
                    self.widened.remove(dummy)
                    self.fixed[dummy] = "a variable that is passed to it does"

    def _fixed_by(self, symbol: Symbol) -> str:
        routine = home_of(symbol)
        if routine is None or routine not in self.uses.routines or symbol.is_global:
            return "code outside the call tree can see it"
        if symbol.type is None:
            return "it is typed implicitly"
        if shared := sorted(symbol.attributes & _SHARED_STORAGE):
            return f"it is {shared[0].upper()}"
        if not symbol.attributes.isdisjoint(("dummy", "result")) and (reason := self._interface_fixed_by(routine)):
            return f"`{routine.name}` {reason}"
        if "dummy" in symbol.attributes and symbol.rank:
            return "it is an array argument"
        if symbol.rank and not self.magnitudes.roles[symbol]:
            return "it is an array that no subscript is taken from"
        named = re.compile(rf"(?<![\w%]){re.escape(symbol.name)}\b", re.I)
        for statement in (each for unit in (routine, *routine.routines) for each in unit.statements):
            if named.search(self._opaque_text(statement)):
                return f"of its use at {statement.location}"
        for invocation in self.uses.invocations:
            if _depends_on_kind(invocation) and any(
                self.uses.symbol(plain(each)) is symbol for each in invocation.arguments
            ):
                return f"it is passed to `{invocation.name}`"
        return ""

    def _opaque_text(self, statement: Statement) -> str:
        """Text in which any variable may be bound to its kind."""
        if isinstance(statement, Include):
            file = self._project.sources.include(statement.file_name, statement.source.path)
            return "\n".join(each.mask for each in file.statements) if file else ""
        if isinstance(statement, Unknown) or statement in self.uses.unreadable or statement.line.spliced:
            return statement.mask
        if isinstance(statement, InputOutput):
            specifiers = [
                each.key for each in statement.expressions if isinstance(each, Keyword) and each.name != "rec"
            ]
            return statement.mask if statement.keyword in ("read", "inquire") else " ".join(specifiers)
        if not statement.executable:
            grouped = re.match(r"equivalence|namelist", statement.mask)
            return statement.mask if grouped else " ".join(re.findall(r"\bkind\s*\(\s*\w+", statement.mask))
        macros = self._project.scopes.macros(statement)
        used = [macros[word] for word in re.findall(r"\w+", statement.code) if word in macros] if macros else []
        return " ".join([*used, statement.mask] if any(text.startswith(" (") for text in used) else used)

    def _interface_fixed_by(self, routine: Routine) -> str:
        if routine in self._project.call_tree.with_role("driver"):
            return "is a driver, whose callers are not transformed"
        if "bind" in routine.header.mask.rpartition(")")[0].partition(")")[2]:
            return "is called from C"
        if not isinstance(routine.parent, Module | Routine) or "module" in routine.signature.prefixes:
            return "is an external routine, whose callers cannot all be found"
        calls = [each for each in self.uses.invocations if routine in each.routines]
        if any(len(call.targets) > 1 or call.object or call.name != routine.name for call in calls):
            return "is called through a generic name, a binding or another name"
        own = sum(_mentions(each, routine.name) for each in routine.statements)
        called = sum(1 for call in calls if not routine.holds(call.reference))
        return "is also used outside the call tree" if self._mentions_of(routine.name) > own + called else ""

    def _mentions_of(self, name: str) -> int:
        """How often all the sources name a routine, other than to import or export it."""
        sources = self._project.sources
        paths = [path for path, words in self._words.items() if name in words]
        statements = (each for path in paths for each in _all_statements(sources.file(path)))
        return sum(_mentions(each, name) for each in statements)

    @cached_property
    def _words(self) -> dict[Path, set[str]]:
        sources = self._project.sources
        texts = {**sources.originals, **sources.edited}
        return {path: set(re.findall(r"\w+", source.text.lower())) for path, source in texts.items()}


def _depends_on_kind(invocation: Invocation) -> bool:
    if invocation.intrinsic:
        return invocation.is_call or invocation.name in _KIND_INQUIRIES
    return not invocation.targets


def _all_statements(unit: Construct) -> Iterator[Statement]:
    for element in unit.walk():
        if isinstance(element, Statement):
            yield element
        elif isinstance(element, Construct) and element.is_unit and element is not unit:
            yield from _all_statements(element)


def _mentions(statement: Statement, name: str) -> int:
    if statement.line.kind or (re.match(r"use\b|public\b|private\b", statement.mask) and "=" not in statement.mask):
        return 0
    return len(re.findall(rf"\b{re.escape(name)}\b", statement.mask))

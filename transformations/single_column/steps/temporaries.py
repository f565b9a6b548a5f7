"""Fits the shapes of a kernel's local arrays to threads that each work on one column."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial

from loki_offload.analysis import Symbol, holds_pointers
from loki_offload.fortran import Edit, Keyword, Reference, Routine, builder
from loki_offload.fortran.words import ALIAS_PREFIX, INQUIRY
from loki_offload.transformations.relinking.text import words_of
from loki_offload.transformations.syntax import plain

from ..editing.additions import Additions
from ..editing.references import rewrite_all, rewritten, subscripted, with_first_part
from ..editing.signatures import reshape
from ..model.columns import Columns
from ..model.device_code import Body, routine_of
from ..model.frames import is_automatic, is_small
from ..model.sections import Section, Sections
from ..model.shapes import axes
from ..model.skimming import words
from ..model.translation import on_entry


@dataclass(frozen=True)
class OverColumns:
    """The fact that an array of a kernel has gained a last dimension, over the columns of its block."""

    name: str


@dataclass(frozen=True)
class OwnColumn:
    """The fact that a kernel for one column uses some arrays only with that column as their first subscript."""

    names: tuple[str, ...]


class Temporaries:
    """A small array loses its horizontal dimension. A private one that is too large for a thread's frame gains one."""

    def __init__(self, body: Body, index: str, columns: Columns, sections: Sections, additions: Additions) -> None:
        self._body, self._index, self._columns, self._sections, self._additions = (
            body,
            index,
            columns,
            sections,
            additions,
        )
        self._code = columns.code
        self._dropped: dict[Symbol, int] = {}
        self._shapes: dict[Symbol, list[str]] = {}

    def plan(self, section: Section) -> list[str]:
        """Decide on the arrays of a section, and give the names of all that is private in it."""
        body, private = self._body, []
        for symbol in (
            each for each in section.verdict.private if not any(e.holds(each.owner) for e in section.elements)
        ):
            if is_small(symbol, self._code) or not isinstance(body, Routine):
                private.append(symbol.spelling)
            else:
                span = (self._additions.spelt(body, on_entry(each, body, self._code) or each) for each in section.span)
                self._shapes[symbol] = [*(each.code for each in symbol.shape), builder.triplet(*span)]
                self._code.context.facts.add(body, OverColumns(symbol.name))
        for variable, axis in section.column_axes.items() if isinstance(body, Routine) else ():
            symbol = variable.root
            if not variable.members and self._can_lose(symbol, axis, section):
                self._dropped[symbol] = axis
                self._shapes[symbol] = [each.code for number, each in enumerate(symbol.shape) if number != axis]
                private.append(symbol.spelling)
        if isinstance(body, Routine) and body in self._sections.per_column:
            kept = (variable.root for variable in section.in_own_column if variable.root not in self._shapes)
            self._code.context.facts.add(body, OwnColumn(tuple(root.name for root in kept if root.is_local_to(body))))
        return private

    def edits(self) -> Iterator[Edit]:
        unused = self._unused(self._body) if isinstance(self._body, Routine) else []
        yield from reshape({**self._shapes, **{symbol: [] for symbol in unused}})
        accesses = (each for statement in self._code.statements(self._body) for each in self._code.accesses(statement))
        statements = (
            each.designator.reference.statement
            for each in accesses
            if each.designator and each.variable.root in self._shapes
        )
        yield from rewrite_all(statements if self._shapes else (), self._rewritten)

    def _can_lose(self, symbol: Symbol, axis: int, section: Section) -> bool:
        """Each use must name one column, so neither an inquiry nor a kernel may be given the whole array."""
        if not is_small(symbol, self._code, axis) or not self._sections.is_confined(
            symbol, section.elements, self._body
        ):
            return False
        is_whole_call = self._body in self._sections.per_column
        if not is_whole_call and symbol.is_derived and holds_pointers(symbol, ("save",)):
            return False  # each column must start from the default values
        for access in self._code.uses(self._body, symbol.name):
            found = axes(access.designator) if access.designator else []
            starts_sequence = access.dummy and access.dummy.rank and not any(each.is_range for each in found)
            if not found or found[axis].is_range or starts_sequence:
                return False
        return not self._in_declarations(symbol)

    def _unused(self, kernel: Routine) -> list[Symbol]:
        """The arrays that nothing uses, which would still be allocated on every call."""
        code = self._code
        accessed = {access.variable.root for line in code.statements(kernel) for access in code.accesses(line)}
        symbols = code.project.scope(kernel).symbols.values()
        arrays = [symbol for symbol in symbols if symbol not in accessed and is_automatic(symbol, code)]
        used = words_of(line for line in code.project.summaries.statements(kernel) if line.executable) if arrays else ()
        return [symbol for symbol in arrays if symbol.name not in used and not self._in_declarations(symbol)]

    def _in_declarations(self, symbol: Symbol) -> bool:
        return symbol.name in self._declaring

    @cached_property
    def _declaring(self) -> frozenset[str]:
        """The names that bounds and types are given by."""
        symbols = self._code.project.scope(routine_of(self._body)).symbols.values()
        spans = ((each.declaration.mask, each.shape_span) for symbol in symbols for each in symbol.entities)
        texts = {mask[span[0] : span[1]] for mask, span in spans if span}
        return words(" ".join([*texts, *{each.type.code.lower() for each in symbols if each.type}]))

    def _bounds_asked(self, call: Reference) -> str | None:
        """LBOUND and UBOUND must ask the whole array, as a section for one column would count from 1."""
        if call.name.removeprefix(ALIAS_PREFIX) not in ("lbound", "ubound"):
            return None
        project = self._code.project
        invocation = project.invocation(call)
        given = {
            argument.name if isinstance(argument, Keyword) else name: plain(argument)
            for name, argument in zip(("array", "dim", "kind"), call.operands, strict=False)
        }
        array = project.resolve(given.pop("array")) if invocation and invocation.intrinsic else None
        if not array or not array.reference.is_name or array.root not in self._shapes:
            return None
        options = [f"{name}={rewritten(value, self._rewritten)}" for name, value in given.items()]
        ask = partial(builder.reference, call.code[: len(call.name)])
        if "dim" in given:
            return ask([array.reference, *options])
        bounds = (ask([array.reference, number + 1, *options]) for number in range(array.root.rank))
        return f"[{', '.join(bounds)}]"

    def _rewritten(self, reference: Reference) -> str | None:
        asked = INQUIRY.fullmatch(reference.key)
        if asked and asked[3] and any(each.name == asked[2] for each in self._shapes):
            return reference.code
        if bounds := self._bounds_asked(reference):
            return bounds
        symbol = self._code.project.lookup(reference.name, reference.statement)
        if not isinstance(symbol, Symbol) or symbol not in self._shapes:
            return None
        first = reference.parts[0]
        given = [rewritten(each, self._rewritten) for each in first.arguments or ()] or [":"] * symbol.rank
        if symbol in self._dropped:
            del given[self._dropped[symbol]]
        else:
            given.append(self._index)
        return with_first_part(
            reference, subscripted(reference.statement.code[first.begin : first.name_stop], given), self._rewritten
        )

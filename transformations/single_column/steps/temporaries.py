"""Fits the shapes of a kernel's local arrays to threads that each work on one column."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property, partial

from loki_offload.analysis import Symbol, holds_pointers
from loki_offload.analysis.dependence import COLUMN
from loki_offload.fortran import Edit, Element, Keyword, Reference, Routine, builder
from loki_offload.fortran.words import ALIAS_PREFIX, INQUIRY
from loki_offload.transformations.notes import plain_data
from loki_offload.transformations.relinking.text import words_of
from loki_offload.transformations.syntax import plain

from ..editing.additions import Additions
from ..editing.references import rewrite_all, rewritten, subscripted, with_first_part
from ..editing.signatures import reshape
from ..levels.lifetimes import IdleAtCall
from ..model.columns import Columns
from ..model.declared_uses import shapes_in_declarations
from ..model.device_code import Body, routine_of
from ..model.frames import is_automatic, is_small
from ..model.sections import Section, Sections
from ..model.shapes import axes
from ..model.translation import on_entry, type_within


@plain_data
class OverColumns:
    """The fact that an array of a kernel has gained a last dimension, over the columns of its block."""

    name: str


@plain_data
class ColumnSubscripts:
    """The fact that each thread of a kernel always has its column in one subscript of each of some local arrays."""

    arrays: tuple[tuple[str, int, str], ...]  # name, dimension and subscript, in terms of `COLUMN`


class Temporaries:
    """A small array loses its horizontal dimension. A private one that is too large for a thread's frame gains one.

    If other code or a declaration uses that too, it stays, and a section gets a stand-in with the further dimension.
    """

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
        self._widened: dict[Symbol, list[tuple[Section, str]]] = {}  # with the name that it has in each section
        self._stand_ins: dict[tuple[Symbol, str], str] = {}
        self._vector_loops: list[Section] = []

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
                name = self._widen(symbol, builder.triplet(*span), section, body)
                self._widened.setdefault(symbol, []).append((section, name))
        for variable, axis in section.column_axes.items() if isinstance(body, Routine) else ():
            symbol = variable.root
            if not variable.members and self._can_lose(symbol, axis, section):
                self._dropped[symbol] = axis
                self._shapes[symbol] = [each.code for number, each in enumerate(symbol.shape) if number != axis]
                private.append(symbol.spelling)
        if isinstance(body, Routine) and body in self._sections.per_column:
            pins = (pair for pair in section.array_pins.items() if pair[0].is_local_to(body))
            kept = ((array.name, axis, str(pin)) for array, (axis, pin) in pins if array not in self._shapes)
            gained = ((array.name, array.rank, COLUMN) for array in self._shapes if array not in self._dropped)
            self._code.context.facts.add(body, ColumnSubscripts((*kept, *gained)))
        else:
            self._vector_loops.append(section)
        return private

    def fills(self, section: Section) -> list[str]:
        """The statements that give a column's part of each stand-in the values from before the section."""
        names = ((symbol, self._name_in(symbol, section.elements[0])) for symbol in section.verdict.firstprivate)
        return [
            builder.assignment(subscripted(name, [":"] * symbol.rank + [self._column_of(section)]), symbol.spelling)
            for symbol, name in names
            if name and symbol not in self._shapes
        ]

    def _widen(self, symbol: Symbol, span: str, section: Section, kernel: Routine) -> str:
        shape = [*(each.code for each in symbol.shape), span]
        is_own = kernel in self._sections.per_column or self._sections.is_named_only_in(
            symbol, section.elements, kernel
        )
        if is_own and symbol.name not in self._in_declarations:
            self._shapes[symbol], name = shape, symbol.spelling
        elif (name := self._stand_ins.get((symbol, span), "")) == "":
            name = self._stand_ins[symbol, span] = self._additions.name(kernel, f"loki_{symbol.name}_own")
            own_type = self._additions.spelt(kernel, type_within(symbol, self._code.project))
            self._additions.declare(kernel, builder.declaration(own_type, subscripted(name, shape)))
        self._code.context.facts.add(kernel, OverColumns(name.lower()))
        return name

    def _name_in(self, symbol: Symbol, place: Element) -> str:
        return next((name for section, name in self._widened.get(symbol, ()) if section.holds(place)), "")

    def _column_of(self, section: Section) -> str:
        is_kept = section.loop and self._body not in self._sections.per_column
        return section.loop.control[0].code if is_kept and section.loop else self._index

    def edits(self) -> Iterator[Edit]:
        if isinstance(self._body, Routine) and any(self._code.context.facts.find(IdleAtCall, self._body)):
            self._code.context.facts.add(self._body, ColumnSubscripts(tuple(self._pinned_throughout(self._body))))
        unused = self._unused(self._body) if isinstance(self._body, Routine) else []
        yield from reshape({**self._shapes, **{symbol: [] for symbol in unused}})
        changed = {*self._shapes, *self._widened}
        accesses = (each for statement in self._code.statements(self._body) for each in self._code.accesses(statement))
        statements = (
            each.designator.reference.statement
            for each in accesses
            if each.designator and each.variable.root in changed
        )
        yield from rewrite_all(statements if changed else (), self._rewritten)

    def _pinned_throughout(self, kernel: Routine) -> Iterator[tuple[str, int, str]]:
        """The arrays that have the column in one and the same subscript in each vector loop that names them."""
        pins = {section.elements[0]: section.array_pins for section in self._vector_loops}
        for array, pin in {array: pin for own in pins.values() for array, pin in own.items()}.items():
            lines = self._code.naming(kernel, [array.name])
            naming = (section for section in self._vector_loops if any(map(section.holds, lines)))
            is_own = array.is_local_to(kernel) and array not in self._shapes
            if is_own and all(pins[section.elements[0]].get(array) == pin for section in naming):
                yield array.name, pin[0], str(pin[1])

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
        return symbol.name not in self._in_declarations

    def _unused(self, kernel: Routine) -> list[Symbol]:
        """The arrays that nothing uses, which would still be allocated on every call."""
        code = self._code
        accessed = {access.variable.root for line in code.statements(kernel) for access in code.accesses(line)}
        symbols = code.project.scope(kernel).symbols.values()
        arrays = [symbol for symbol in symbols if symbol not in accessed and is_automatic(symbol, code)]
        used = words_of(line for line in code.project.summaries.statements(kernel) if line.executable) if arrays else ()
        return [symbol for symbol in arrays if symbol.name not in used and symbol.name not in self._in_declarations]

    @cached_property
    def _in_declarations(self) -> frozenset[str]:
        """The arrays whose shapes must stay."""
        return shapes_in_declarations(routine_of(self._body))

    @cached_property
    def _names_to_rewrite(self) -> set[str]:
        """It holds once all sections are planned."""
        inquiries = (prefix + name for prefix in ("", ALIAS_PREFIX) for name in ("size", "lbound", "ubound"))
        return {*inquiries, *(symbol.name for symbol in (*self._shapes, *self._widened))}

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
        if not array or not array.reference.is_name:
            return None
        if array.root not in self._shapes:
            return call.code if array.root in self._widened else None
        options = [f"{name}={rewritten(value, self._rewritten)}" for name, value in given.items()]
        ask = partial(builder.reference, call.code[: len(call.name)])
        if "dim" in given:
            return ask([array.reference, *options])
        bounds = (ask([array.reference, number + 1, *options]) for number in range(array.root.rank))
        return f"[{', '.join(bounds)}]"

    def _rewritten(self, reference: Reference) -> str | None:
        if reference.name not in self._names_to_rewrite:
            return None
        asked = INQUIRY.fullmatch(reference.key)
        if asked and asked[3] and any(each.name == asked[2] for each in self._shapes):
            return reference.code
        if bounds := self._bounds_asked(reference):
            return bounds
        symbol = self._code.project.lookup(reference.name, reference.statement)
        if not isinstance(symbol, Symbol):
            return None
        first, stand_in = reference.parts[0], self._name_in(symbol, reference.statement)
        if symbol not in self._shapes and not stand_in:
            return None
        name = reference.statement.code[first.begin : first.name_stop] if symbol in self._shapes else stand_in
        given = [rewritten(each, self._rewritten) for each in first.arguments or ()] or [":"] * symbol.rank
        if symbol in self._dropped:
            del given[self._dropped[symbol]]
        else:
            sections = (section for section, _ in self._widened[symbol] if section.holds(reference.statement))
            given.append(next(map(self._column_of, sections), self._index))
        return with_first_part(reference, subscripted(name, given), self._rewritten)

"""What fusion needs to know of one kernel."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from functools import cached_property

from loki_offload.analysis import Access, Symbol
from loki_offload.analysis.dependence import Privatisation, Reordering, Subscripts
from loki_offload.fortran import Assignment, Declaration, Element, Include, Jump, Loop, Routine, Statement, jump_labels
from loki_offload.fortran.words import comparable
from loki_offload.symbolic import Expr, Term, formula
from loki_offload.transformations.notes import plain_data

from ..model.column_extents import horizontal_sizes
from ..model.columns import privatisation_in
from ..model.device_code import DeviceCode
from ..model.frames import is_automatic, is_small
from ..model.horizontal import Horizontal
from ..model.last_change import last_changes
from ..model.shapes import declared_bounds, single_subscripts
from ..model.skimming import assigned_name, words

Size = tuple[Term, ...]  # of a dimension, give or take a number


@plain_data
class Stops:
    """A note that a routine may end the program."""


def may_stop(element: Element, routine: Routine, code: DeviceCode) -> bool:
    callees = (site.callee for site in code.sites[routine] if element.holds(site.statement))
    return any("stop" in jump.keyword for jump in element.find(Jump)) or any(code.noted(Stops, c) for c in callees)


def size_of(array: Symbol, axis: int) -> Size:
    return formula(declared_bounds(array, axis).upper).terms


class Kernel:
    def __init__(self, routine: Routine, code: DeviceCode) -> None:
        self.routine, self.code = routine, code
        self.reordering = Reordering(lambda: self.privatisation, self.subscripts)
        self._subscripts: dict[tuple[Symbol, str], Subscripts] = {}
        self._indirect: set[tuple[Symbol, str]] = set()  # those whose value depends on the place

    @cached_property
    def horizontal(self) -> Horizontal:
        return Horizontal.of(self.code)

    @cached_property
    def privatisation(self) -> Privatisation:
        """It is told of no column loops, as its short cuts for those do not hold for code within them."""
        return privatisation_in(self.routine, [], self.code)

    @cached_property
    def work_arrays(self) -> list[Symbol]:
        """Those with more values for each column than a thread can keep."""
        symbols = self.code.project.scope(self.routine).symbols.values()
        arrays = (symbol for symbol in symbols if symbol.rank and is_automatic(symbol, self.code))
        return [
            array for array in arrays if not array.varies and not is_small(array, self.code, self.column_axis(array))
        ]

    @cached_property
    def plain_arrays(self) -> list[Symbol]:
        """The work arrays whose declarations can change."""
        return [array for array in self.work_arrays if self.is_plain(array)]

    @property
    def is_structured(self) -> bool:
        """Whether its statements run in the order of their constructs, on variables that have one name each."""
        source = self.routine.source
        has_jumps = any(map(jump_labels, self.code.statements(self.routine)))
        has_sequence_numbers = source.fixed_form and any(len(line) > 72 for line in self.routine.text.splitlines())
        return not (has_jumps or has_sequence_numbers or self.code.project.scope(self.routine).storage)

    @cached_property
    def uses(self) -> dict[Symbol, list[Access]]:
        """The accesses of the plain arrays whose every mention is an access, and every access a mention."""
        found: dict[Symbol, list[Access]] = {array: [] for array in self.plain_arrays}
        for access in self.accesses(self.code.statements(self.routine)):
            if access.variable.root in found:
                found[access.variable.root].append(access)
        return {array: own for array, own in found.items() if self._are_mentions(own, array)}

    def _are_mentions(self, accesses: list[Access], array: Symbol) -> bool:
        named = {use.designator.reference if use.designator else None for use in accesses}
        if not all(reference and reference.name == array.name for reference in named):
            return False
        mention = re.compile(rf"(?<![\w$%]){re.escape(array.name)}(?![\w$])")
        return len(named) == sum(
            len(mention.findall(line.mask)) for line in self.code.naming(self.routine, [array.name])
        )

    def column_axis(self, array: Symbol) -> int | None:
        """The dimension that is declared with the number of columns."""
        uppers = (comparable(declared_bounds(array, axis).upper) for axis in range(array.rank))
        return next((axis for axis, upper in enumerate(uppers) if upper in self._widths), None)

    def level_sizes(self) -> list[Size]:
        """Those that may count levels: the vertical size, then the commonest of the last dimensions."""
        vertical = {formula(size).terms for size in self.code.settings.dimension("vertical", self.code.context).sizes}
        counts = Counter[Size]()
        for array in self.plain_arrays:
            sizes = [size_of(array, axis) for axis in range(array.rank) if axis != self.column_axis(array)]
            counts.update([size for size in sizes if size in vertical] or sizes[-1:])
        return sorted(counts, key=lambda size: (size not in vertical, -counts[size]))

    def is_plain(self, symbol: Symbol) -> bool:
        """Whether it is a local number or switch that only the routine's executable statements use."""
        is_local = symbol.owner is self.routine and symbol.attributes <= {"dimension"} and symbol.common is None
        is_simple = symbol.type is not None and symbol.type.keyword not in ("type", "class", "character", "macro")
        return (
            is_local and is_simple and not symbol.is_saved and self._mentions[symbol.name] == 1 == len(symbol.entities)
        )

    def subscripts(self, access: Access) -> Subscripts:
        """There are none for an element that starts a sequence."""
        designator, call = access.designator, access.invocation
        if designator is None:
            return ()
        key = access.variable.root, designator.reference.key
        if key not in self._subscripts:
            forms = self._subscripts[key] = tuple(single_subscripts(designator, self.code.project))
            if any(form and form.terms in self._assigned_indices for form in forms):
                self._indirect.add(key)
        is_passed = access.dummy.rank if access.dummy else call and not call.intrinsic
        is_element = is_passed and self.code.project.rank(designator.reference) in (0, None)
        if is_element or self._is_declarative(access.statement):
            return ()
        forms = self._subscripts[key]
        if key not in self._indirect:
            return forms
        return tuple(form and self._by_counter(form, access.statement) for form in forms)

    def _by_counter(self, form: Expr, place: Statement) -> Expr:
        """After `ik = jk - 1` in a loop over `jk`, the subscript `ik` is `jk - 1`."""
        name = self._assigned_indices.get(form.terms)
        value = last_changes(self.routine, self.code).value(name, place) if name else None
        if value is None:
            return form
        loops = (outer for outer in place.ancestors() if isinstance(outer, Loop) and outer.control)
        columns = self.horizontal.loops[self.routine]
        counters = (formula(loop.variable).terms for loop in loops if loop not in columns and place is not loop.header)
        return value + form.constant if value.terms in counters else form

    @cached_property
    def _assigned_indices(self) -> dict[tuple[Term, ...], str]:
        """The plain integers that assignments set, by their formulas."""
        statements = (line for line in self.code.statements(self.routine) if type(line) is Assignment)
        symbols = map(
            self.code.project.scope(self.routine).symbols.get, filter(None, set(map(assigned_name, statements)))
        )
        integers = (each for each in symbols if each and each.type and each.type.keyword == "integer" and not each.rank)
        return {formula(each.name).terms: each.name for each in integers if self.is_plain(each)}

    def accesses(self, statements: list[Statement]) -> list[Access]:
        return [access for statement in statements for access in self.code.accesses(statement)]

    def calls(self, statement: Statement) -> bool:
        return any(not call.intrinsic for call in self.code.project.effects(statement).invocations)

    def _is_declarative(self, statement: Statement) -> bool:
        """Whether it defines a statement function."""
        return statement.source is not self.routine.source or statement.start < self._first.start

    @cached_property
    def _first(self) -> Element:
        return self.code.elements(self.routine)[0]

    @cached_property
    def _widths(self) -> set[str]:
        return set(horizontal_sizes(self.routine, self.code))

    @cached_property
    def _mentions(self) -> Counter[str]:
        """How often each name stands outside the executable part."""
        found = Counter[str]()
        for statement in self._other_statements():
            if isinstance(statement, Declaration):
                spans = [entity.span for entity in statement.entities]
                for start, end in [(0, spans[0][0]), *spans] if spans else ():
                    found.update(words(statement.mask[start:end]))
            else:
                found.update(words(statement.mask))
        return found

    def _other_statements(self) -> Iterator[Statement]:
        executed, summaries = set(self.code.statements(self.routine)), self.code.project.summaries
        for routine in (self.routine, *self.routine.routines):
            statements = summaries.statements(routine)
            yield from (line for line in statements if line not in executed and not isinstance(line, Include))

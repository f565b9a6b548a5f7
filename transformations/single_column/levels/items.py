"""Reads a body as a row of items that can be put in another order. Some are sweeps: loops over levels."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from loki_offload.analysis import Access, Symbol, formula_at, jump_target, jumps_out
from loki_offload.analysis.dependence import CHANGING, Footprint, Iterations, offsets
from loki_offload.fortran import (
    Assignment,
    Call,
    Construct,
    Continue,
    Directive,
    Element,
    Expression,
    If,
    Jump,
    Loop,
    Operation,
    Parenthesised,
    Select,
    Statement,
    Where,
    builder,
)
from loki_offload.fortran.moving import gap_start, has_own_lines
from loki_offload.symbolic import Expr, formula

from ..model.columns import Columns, Reduces
from ..model.horizontal import direction_of, span_of
from .kernel import Kernel, Size, may_stop, size_of

_UNDERSTOOD = (Assignment, Call, Continue, Jump, If, Loop, Select, Where)
_MAY_DIVIDE_BY_ZERO = re.compile(r"/(?!\s*[1-9])|\bmod")


class Guard(NamedTuple):
    """The test of an IF or ELSE IF, and the outcome that leads to an item."""

    header: Statement
    holds: bool

    @property
    def text(self) -> str:
        test = self.header.expressions[0]
        return test.code if self.holds else builder.expression(".not. {}", test)


@dataclass(eq=False)
class Item:
    """An element with the comments before it. Without a `footprint`, nothing may pass it.

    An IF around sweeps is read as guards on its items, and a loop that can be split as being `around` each of its own.
    Their lines then take in those of the construct, which are their `frame`.
    """

    element: Element
    top: Element  # itself, or the outermost such construct
    guards: tuple[Guard, ...]
    start: int
    end: int
    footprint: Footprint | None
    around: tuple[Loop, ...] = ()
    frame: list[Statement] = field(default_factory=list)

    @property
    def depth(self) -> int:
        return sum(self.top.holds(outer) for outer in self.element.ancestors())


@dataclass(eq=False)
class Sweep(Item):
    """A loop over levels, perhaps within loops that it can go around. Or a boundary, which works on one level."""

    footprint: Footprint
    counter: Symbol = field(kw_only=True)  # a boundary has that of a loop beside it, and that one's direction
    direction: int = field(kw_only=True)
    span: tuple[Expr, Expr] = field(kw_only=True)  # the lowest and highest level

    @property
    def loop(self) -> Loop | None:
        return self.footprint.nest[-1] if self.footprint.nest else None

    @cached_property
    def counts_only_subscripts(self) -> bool:
        """If so, the kind of its counter makes no difference."""
        accesses = self.footprint.accesses
        steps = (step for uses in accesses.values() for use in uses if use.designator for step in use.designator.steps)
        terms = {term for step in steps for subscript in step.subscripts or () for term in _terms(subscript)}
        uses = (use for use in accesses[self.counter] if self.loop and use.statement is not self.loop.header)
        return all(use.designator and use.designator.reference in terms for use in uses)


class ItemReader:
    """Levels are what `size` counts, if it is given. The `dead` elements count as gone.

    Loops are split, and boundaries become sweeps, only where they use one of the `wanted` arrays.
    """

    def __init__(
        self, kernel: Kernel, size: Size | None, dead: Sequence[Element] = (), wanted: Collection[Symbol] = ()
    ) -> None:
        self._kernel, self._code, self._size, self._wanted = kernel, kernel.code, size, wanted
        self._dead = {inner for element in dead for inner in element.walk()}

    def items(
        self,
        elements: list[Element],
        guards: tuple[Guard, ...] = (),
        top: Element | None = None,
        around: tuple[Loop, ...] = (),
    ) -> list[Item]:
        if not elements:
            return []
        source, start, found = elements[0].source, gap_start(elements[0]), list[Item]()
        for element in elements:
            if element not in self._dead and not is_remark(element):
                end = source.next_line(element.end)
                item = Item(element, top or element, guards, start, end, None, around)
                found += self._as_guards(item) or self._split(self._read(item))
                start = end
        return found

    def with_boundaries(self, items: list[Item]) -> list[Item]:
        """For a row of items that may all move."""
        sweeps = [item for item in items if isinstance(item, Sweep)] if self._wanted else []
        return [item if isinstance(item, Sweep) else self._as_boundary(item, sweeps) or item for item in items]

    def statements(self, element: Element) -> list[Statement]:
        statements = element.executed if isinstance(element, Construct) else [element.first]
        return [statement for statement in statements if statement not in self._dead]

    def _read(self, item: Item) -> Item:
        if not self._can_move(item.element):
            return item
        accesses, controls = self._accesses(item)
        item.footprint = Footprint(item.element, accesses, controls, around=item.around)
        return self._as_sweep(item, accesses, controls) or item

    def _accesses(self, item: Item) -> tuple[list[Access], list[Access]]:
        """Its own, and its controls."""
        own = self._kernel.accesses([*(loop.header for loop in item.around), *self.statements(item.element)])
        tests = self._kernel.accesses([guard.header for guard in item.guards])
        return own, [*tests, *self._bounds(item.around)]

    def _bounds(self, loops: Sequence[Loop]) -> list[Access]:
        return [use for use in self._kernel.accesses([loop.header for loop in loops]) if use.mode not in CHANGING]

    def _can_move(self, element: Element) -> bool:
        is_inline = isinstance(element, Construct) and element.inline
        ends = () if is_inline else (element.first, element.last)
        if not all(map(has_own_lines, ends)) or (is_inline and not _fills_lines(element)) or any(jumps_out([element])):
            return False
        for inner in element.walk():
            if not (isinstance(inner, _UNDERSTOOD) or _is_frame(inner) or is_remark(inner)):
                return False
            if isinstance(inner, Statement) and inner.executable:
                effects = self._code.project.effects(inner)
                if effects.host_only or effects.unseen or inner.label is not None or inner.line.spliced:
                    return False
        return not may_stop(element, self._kernel.routine, self._code)

    def _as_guards(self, item: Item) -> list[Item]:
        """The items of an IF that holds a sweep, and changes nothing that it tests."""
        choice = item.element
        if not isinstance(choice, If) or choice.inline or not choice.footer or self._size is None or item.around:
            return []
        headers = [branch.header for branch in choice.branches]
        if not all(map(has_own_lines, (*headers, choice.footer))) or any(map(self._kernel.calls, headers)):
            return []
        if not any(self._nest(inner) for inner in choice.find(Loop)) or not self._can_move(choice):
            return []
        tests = Footprint(choice.header, self._kernel.accesses(headers))
        inside = Footprint(choice, self._kernel.accesses(self.statements(choice)))
        if choice.name or not self._kernel.reordering.are_independent(tests, inside):
            return []
        found, guards, start = list[Item](), item.guards, item.start
        for branch in choice.branches:
            own = (Guard(branch.header, True),) if branch.header.expressions else ()
            if not (items := self.items(branch.body, guards + own, item.top)):
                return []
            items[0].start, start = start, items[-1].end
            items[0].frame.append(branch.header)
            found += items
            guards += (Guard(branch.header, False),)
        found[-1].end = item.end
        found[-1].frame.append(choice.footer)
        return found if any(isinstance(each, Sweep) for each in found) and all(e.footprint for e in found) else []

    def _split(self, item: Item) -> list[Item]:
        """The items within a loop over columns or species, if each can have that loop for itself. Or else the item."""
        loop, whole, reordering = item.element, item.footprint, self._kernel.reordering
        if isinstance(item, Sweep) or whole is None or whole.accesses.keys().isdisjoint(self._wanted):
            return [item]
        if not (isinstance(loop, Loop) and loop.control and loop.footer) or self._is_over_levels(loop):
            return [item]
        bounds = Footprint(loop.header, self._bounds([loop]))
        if self._kernel.calls(loop.header) or not whole.written.isdisjoint(bounds.accesses) or bounds.aliased:
            return [item]
        found = self.items(loop.body, item.guards, item.top, (*item.around, loop))
        parts = [each.footprint for each in found if each.footprint]
        counter = self._code.project.resolve(loop.control[0])
        if not (1 < len(parts) == len(found) and counter and reordering.is_scratch(counter.root, parts[0])):
            return [item]
        if not reordering.can_be_split(loop, parts):
            return [item]
        found[0].start, found[-1].end = item.start, item.end
        found[0].frame.append(loop.header)
        found[-1].frame.append(loop.footer)
        return found

    def _as_boundary(self, item: Item, sweeps: list[Sweep]) -> Sweep | None:
        own = item.footprint
        if own is None or not sweeps or any(sweep.counter in own.accesses for sweep in sweeps):
            return None
        for array in (array for array in own.accesses if array in self._wanted):
            users = [sweep for sweep in sweeps if array in sweep.footprint.accesses]
            if users and (level := self._level(own.accesses[array][0], users)) is not None:
                footprint = Footprint(item.element, *self._accesses(item), around=item.around, level=level)
                if self._keeps_to_columns(footprint, item):
                    return _sweep(
                        replace(item, footprint=footprint), users[0].counter, users[0].direction, level, level
                    )
        return None

    def _level(self, access: Access, users: list[Sweep]) -> Expr | None:
        """That of an access, if it is fixed, and near a bound that is worked out in any case."""
        kernel, array, first = self._kernel, access.variable.root, users[0].footprint
        axis = max(first.offsets(kernel.subscripts(first.accesses[array][0])), default=None)
        level = None if axis is None else kernel.subscripts(access)[axis]
        known = {(), self._size, *(end.terms for sweep in users if not sweep.guards for end in sweep.span)}
        is_fixed = level is not None and level.terms in known and not self._code.varies(str(level), kernel.routine)
        return level if is_fixed else None

    def _as_sweep(self, item: Item, accesses: list[Access], controls: list[Access]) -> Sweep | None:
        if not (nest := self._nest(item.element)) or not item.footprint:
            return None
        loop, reordering, project = nest[-1], self._kernel.reordering, self._code.project
        headers = [each.header for each in nest]
        bounds, counter = self._bounds(nest), project.resolve(loop.control[0])
        if not (counter and counter.root.type and loop.footer and has_own_lines(loop.header)):
            return None
        if not has_own_lines(loop.footer) or any(map(self._kernel.calls, headers)):
            return None
        if any(jump_target(jump) in nest for jump in loop.find(Jump)):
            return None
        if not reordering.are_independent(Footprint(loop.header, bounds), item.footprint):
            return None
        footprint = Footprint(item.element, accesses, [*controls, *bounds], nest, item.around)
        if len(footprint.loops) > 1 and (
            _MAY_DIVIDE_BY_ZERO.search(loop.header.mask) or not all(map(_is_always_there, bounds))
        ):
            return None
        if not (self._names_counter(footprint, counter.root) and self._keeps_to_columns(footprint, item)):
            return None
        if not (reordering.is_scratch(counter.root, footprint) and reordering.can_be_outermost(footprint)):
            return None
        if item.top is not item.element and not self._is_unset_around(counter.root, item.top):
            return None
        low, high = (formula_at(end, loop, project.scopes) for end in span_of(loop))
        return _sweep(replace(item, footprint=footprint), counter.root, direction_of(loop), low, high)

    def _is_unset_around(self, counter: Symbol, top: Element) -> bool:
        """A fused loop may count with it even where an IF or a loop would have kept this one from running."""
        flow, whole = self._kernel.privatisation, Iterations((top,))
        return flow.inflow(counter, whole).inherited is None and flow.read_after(counter, whole) is None

    def _nest(self, element: Element) -> list[Loop]:
        """The loops from an element inwards, to the first that is over levels."""
        nest: list[Loop] = []
        while self._size is not None and isinstance(element, Loop) and element.control:
            nest.append(element)
            if self._is_over_levels(element):
                return nest
            body = [inner for inner in element.body if inner not in self._dead and not is_remark(inner)]
            if len(body) != 1:
                break
            element = body[0]
        return []

    def _is_over_levels(self, loop: Loop) -> bool:
        if not direction_of(loop) or loop in self._kernel.horizontal.loops[self._kernel.routine]:
            return False
        if self._size and any(formula(end).terms == self._size for end in span_of(loop)):
            return True
        accesses = (access for line in self.statements(loop) for access in self._code.accesses(line))
        return any(
            size_of(access.variable.root, axis) == self._size
            for access in accesses
            if access.variable.root in self._kernel.plain_arrays
            for axis in offsets(self._kernel.subscripts(access), loop)
        )

    def _names_counter(self, sweep: Footprint, counter: Symbol) -> bool:
        """Whether each use of it stands in the body, where it can be spelt anew."""
        loop = sweep.nest[-1]
        uses = [access for access in sweep.accesses[counter] if access.statement is not loop.header]
        has_implied_loop = any("[" in use.statement.mask or "(/" in use.statement.mask for use in uses)
        return not has_implied_loop and all(
            use.designator and use.mode not in CHANGING and loop.holds(use.statement) for use in uses
        )

    def _keeps_to_columns(self, sweep: Footprint, item: Item) -> bool:
        """If threads had to wait for each other in one part of a fused loop, they would in all parts."""
        kernel, horizontal = self._kernel, self._kernel.horizontal
        if kernel.routine in horizontal.helpers or horizontal.loop_around(item.top):
            return True
        inner = [loop for loop in horizontal.loops[kernel.routine] if sweep.element.holds(loop) or loop in item.around]
        if self._code.noted(Reduces, kernel.routine) and any(map(Columns(self._code).reductions, inner)):
            return False
        sites = (site for site in self._code.sites[kernel.routine] if sweep.element.holds(site.statement))
        return all(horizontal.loop_around(site.statement) for site in sites) and not any(self._crossings(sweep))

    def _crossings(self, sweep: Footprint) -> Iterator[Access]:
        """The accesses to what the kernel writes that are not each thread's own."""
        kernel, written = self._kernel, self._code.written(self._kernel.routine)
        for root, accesses in sweep.accesses.items():
            is_local = root.is_local_to(kernel.routine)
            for access in accesses if root.name in written and (root.rank or not is_local) else ():
                column = kernel.horizontal.loop_around(access.statement)
                moved = offsets(kernel.subscripts(access), column) if column else {}
                if any(moved.values()) or (not moved and not is_local and access.mode in CHANGING):
                    yield access


def _sweep(item: Item, counter: Symbol, direction: int, low: Expr, high: Expr) -> Sweep:
    return Sweep(**vars(item), counter=counter, direction=direction, span=(low, high))


def is_remark(element: Element) -> bool:
    """The pragmas that guide Loki, which mean nothing here."""
    is_ours = isinstance(element, Directive) and element.sentinel == "loki"
    return is_ours and element.first.mask.startswith(("loop", "end loop", "inline", "routine", "fuse", "fission"))


def _terms(subscript: Expression) -> list[Expression]:
    """Those of a sum. A product may overflow in one kind and not in another."""
    is_sum = isinstance(subscript, Operation) and {"+", "-"}.issuperset(subscript.operators)
    is_split = is_sum or isinstance(subscript, Parenthesised)
    return [term for operand in subscript.operands for term in _terms(operand)] if is_split else [subscript]


def _is_frame(element: Element) -> bool:
    return element.branch is not None and element in (element.branch.header, element.branch.construct.footer)


def _fills_lines(element: Element) -> bool:
    source = element.source
    rest = source.text[element.end : source.line_end(element.end)].strip()
    return not source.text[source.line_start(element.start) : element.start].strip() and rest[:1] in ("", "!")


def _is_always_there(bound: Access) -> bool:
    """Whether it can be read also where the loops around it do not run."""
    steps = bound.designator.steps if bound.designator else ()
    return bool(steps) and all(
        step.symbol and not (step.subscripts or step.symbol.is_indirect or "optional" in step.symbol.attributes)
        for step in steps
    )

"""Shows that the entries of a list of columns are distinct, from the loop that gathered them.

A list goes by its name, or by the text of its section, such as `lists(:,ibl)`.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from loki_offload.analysis import Designator, Symbol, Variable, jumps_out
from loki_offload.fortran import Assignment, Element, Expression, Jump, Loop, Reference, Routine, Statement
from loki_offload.fortran.words import arguments_of, names_in
from loki_offload.symbolic import Expr, formula
from loki_offload.transformations.notes import plain_data
from loki_offload.transformations.offload import Plan
from loki_offload.transformations.syntax import squeezed

from .device_code import Body, DeviceCode, Site, routine_of
from .horizontal import direction_of, span_of
from .last_change import assignments_to, last_changes
from .shapes import declared_bounds, ranges


class Entries(NamedTuple):
    """Those of a list are distinct from any of the `firsts` to any of the `lasts`.

    If nested loops gathered them, that holds only together with those of the other `lists`, one for each loop.
    """

    firsts: frozenset[Expr]
    lasts: frozenset[Expr]
    lists: tuple[str, ...] = ()


@plain_data
class _Given:
    """A note on the lists that one call passes, with their firsts and lasts in the words of the callee."""

    lists: dict[str, tuple[list[str], list[str]]]


class Gathers:
    """It needs the notes of `tell_callee`."""

    def __init__(self, body: Body, code: DeviceCode) -> None:
        self._body, self._code, self._changes = body, code, last_changes(body, code)

    def entries(self, listed: str, place: Element) -> Entries | None:
        """What is known of a list at a place, in words that hold there."""
        changes, name = self._changes, listed.partition("(")[0]
        if not changes.is_integer(name, place, rank=len(arguments_of(listed, name)) or 1):
            return None
        source = changes.before(place, {name})
        if source is self._body:
            found = self._on_entry(listed)
        elif not (changes.is_on_every_way(source, place) and self._is_same_section(listed, source, place)):
            return None
        elif isinstance(source, Statement):
            found = self._from_callee(listed, source)
        else:
            found = self._from_loop(listed, source)
        if found is None:
            return None
        firsts, lasts = (frozenset(e for e in ends if changes.are_kept(e.names, source, place)) for ends in found[:2])
        return Entries(firsts, lasts.union(self._copies_of(found.lasts - lasts, source, place)), found.lists)

    def covers(self, entries: Entries, lower: Expr, upper: Expr, place: Element) -> bool:
        return self._is_within(lower, entries.firsts, 1, place) and self._is_within(upper, entries.lasts, -1, place)

    def tell_callee(self, site: Site, dummies: list[str]) -> None:
        """Every call leaves a note, as the callee can rely only on what holds for all."""
        lists, place = {}, site.statement
        for dummy in dummies if site.invocation.is_call and not _has_side_effects(site, self._code) else ():
            given = self._same_list(dummy, site)
            if given and (entries := self.entries(given, place)) and not entries.lists:
                words = {word: formula(actual.key) for word, actual in self._scalar_actuals(site).items()}
                firsts, lasts = (
                    sorted(
                        [str(end) for end in ends if end.value is not None]
                        + [word for word, value in words.items() if self._is_within(value, ends, sign, place)]
                    )
                    for ends, sign in ((entries.firsts, 1), (entries.lasts, -1))
                )
                lists[dummy] = firsts, lasts
        self._code.note(site.callee, _Given(lists))

    def _copies_of(self, ends: frozenset[Expr], source: Element, place: Element) -> Iterator[Expr]:
        """The variables that were given one of some ends in time, as in `icount = ic` before `ic` is used again."""
        changes, following = self._changes, source.branch.body if ends and source.branch else []
        for copy in (line for line in following if isinstance(line, Assignment) and line.target.is_name):
            name = copy.target.key
            if source.start < copy.start and copy.value.key.isidentifier() and formula(copy.value.key) in ends:
                is_kept = changes.before(place, {name}) is copy and changes.is_on_every_way(copy, place)
                if is_kept and changes.is_integer(name, place) and changes.are_kept({copy.value.key}, source, copy):
                    yield formula(name)

    def _is_same_section(self, listed: str, source: Element, place: Element) -> bool:
        names = names_in(listed.partition("(")[2])
        return names.isdisjoint(self._code.written(source)) and self._changes.are_kept(names, source, place)

    def _is_within(self, bound: Expr, ends: frozenset[Expr], sign: int, place: Element) -> bool:
        """Whether a bound, or the value that it is a copy of, lies on the inner side of one of some ends."""
        copied = self._changes.value(str(bound), place) if str(bound).isidentifier() else None
        gaps = ((form - end).value for form in (bound, copied) if form for end in ends)
        return any(gap is not None and gap * sign >= 0 for gap in gaps)

    def _on_entry(self, name: str) -> Entries | None:
        notes = self._code.noted(_Given, self._body) if isinstance(self._body, Routine) else []
        given = [note.lists.get(name, ([], [])) for note in notes]
        if not given:
            return None
        firsts, lasts = (set.intersection(*(set(ends[side]) for ends in given)) for side in (0, 1))
        return Entries(frozenset(map(formula, firsts)), frozenset(map(formula, lasts)))

    def _from_callee(self, filled: str, call: Statement) -> Entries | None:
        code, name = self._code, filled.partition("(")[0]
        site = next((site for site in code.sites[self._body] if site.statement is call), None)
        if site is None or _has_side_effects(site, code):
            return None
        callee, arguments = site.callee, site.target.arguments
        dummy, *twice = [dummy for dummy, actual in arguments.items() if actual.key.partition("(")[0] == name] or [""]
        if twice or not dummy or self._same_list(dummy, site) != filled:
            return None
        inner = code if code.is_own(callee) else code.from_inside(callee)
        elements = inner.elements(callee)
        if any(jump is not elements[-1] for jump in jumps_out(elements)):
            return None
        entries = Gathers(callee, inner)._at_end(dummy)
        if entries is None or entries.lists:
            return None
        symbols = code.project.scope(callee).symbols
        words = {
            formula(word): formula(actual.key)
            for word, actual in self._scalar_actuals(site).items()
            if "value" not in symbols[word].attributes and self._stays_the_same(actual, call)
        }
        if isinstance(call, Assignment) and call.value is site.invocation.reference and call.target.is_name:
            result = next(symbol.name for symbol in symbols.values() if "result" in symbol.attributes)
            words = (
                {formula(result): formula(call.target.key)} if self._changes.is_integer(call.target.key, call) else {}
            )
        elif not site.invocation.is_call:
            return None
        firsts, lasts = (
            frozenset(words.get(end, end) for end in ends if end in words or end.value is not None)
            for ends in entries[:2]
        )
        return Entries(firsts, lasts)

    def _stays_the_same(self, actual: Expression, call: Statement) -> bool:
        """Whether an argument is, after the call too, the variable or the value that its dummy stood for."""
        parts = actual.operands if self._code.project.resolve(actual) else [actual]
        return not any(self._code.varies(part.code, call) for part in parts)

    def _at_end(self, name: str) -> Entries | None:
        """The same as `entries` when a kernel returns. Its counter may have been copied to a dummy by then."""
        kernel = self._body
        assert isinstance(kernel, Routine)
        end = kernel.last
        if self._changes.before(end, {name}) is kernel or (entries := self.entries(name, end)) is None:
            return None
        symbols = self._code.project.scope(kernel).symbols.values()
        returned = (formula(symbol.name) for symbol in symbols if symbol.attributes & {"dummy", "result"})
        copies = (word for word in returned if self._is_within(word, entries.lasts, -1, end))
        return entries._replace(lasts=entries.lasts.union(copies))

    def _from_loop(self, listed: str, source: Element) -> Entries | None:
        """For `n = n + 1` with `list(n) = i` beside it, where nothing else in the source changes either."""
        code, changes = self._code, self._changes
        stores = assignments_to(listed.partition("(")[0], source, code)
        store = stores[0] if len(stores) == 1 else None
        if not isinstance(store, Assignment) or not (counter := _counter_of(store, code)):
            return None
        count = counter.target.key
        around = takewhile(source.holds, store.ancestors())
        loops = [outer for outer in around if isinstance(outer, Loop)]
        if assignments_to(count, source, code) != [counter] or not changes.is_integer(count, source):
            return None
        # Each turn comes by both statements at most once, and by one only if by the other.
        first, second = sorted((store, counter), key=lambda statement: statement.start)
        jumps = (*source.find(Jump), *(jump for jump, _ in changes.jumps))
        if not loops or any(first.start < jump.start < second.start for jump in jumps):
            return None
        ends = [loop.last for loop in loops]
        if any(source.holds(target) and (target not in ends or target is second) for _, target in changes.jumps):
            return None
        lists = [self._list_of(loop, store, counter, source) for loop in loops]
        start = changes.value(count, source)
        if start is None or code.varies(str(start), source) or listed not in lists or not all(lists):
            return None
        if not all(statement.conditions == source.conditions for statement in (store, counter, *ends)):
            return None
        offset = formula(store.target.operands[0].key) - formula(count) + int(first is counter)
        together = tuple(lists) if lists[1:] else ()
        return Entries(frozenset([start + offset]), frozenset([formula(count) + offset - 1]), together)

    def _list_of(self, loop: Loop, store: Assignment, counter: Assignment, source: Element) -> str:
        """The list that gets the variable of a loop, at the same entry as a store."""
        code, siblings = self._code, store.branch.body if store.branch and loop.control else []
        for other in (line for line in siblings if isinstance(line, Assignment) and _counter_of(line, code) is counter):
            is_alike = other.target.operands[0].key == store.target.operands[0].key
            between = siblings[slice(*sorted(map(siblings.index, (store, other))))]
            if (
                is_alike
                and all(isinstance(line, Assignment) and line is not counter for line in between)
                and other.conditions == store.conditions
                and code.project.type(other.value).category == "integer"
                and not code.project.effects(other).invocations
                and assignments_to(other.target.name, source, code) == [other]
                and self._differs_each_turn(other, loop, source)
            ):
                return _list_along(other.target)
        return ""

    def _differs_each_turn(self, store: Assignment, loop: Loop, source: Element) -> bool:
        """Whether it stores the variable of the loop, or the entry of an earlier list that this variable picks."""
        code, key = self._code, store.value.key
        value = (self._changes.value(key, store) if key.isidentifier() else None) or formula(key)
        if name := list_picked(str(value), loop.variable):
            bounds = [formula(end) for end in span_of(loop)]
            if not direction_of(loop) or code.varies(" ".join([name, *span_of(loop)]), source):
                return False
            entries = self.entries(name, source)
            return bool(entries and not entries.lists and self.covers(entries, bounds[0], bounds[1], source))
        slope, rest = value.split(next(formula(loop.variable).atoms())) or (None, value)
        return bool(slope and slope.value) and not code.varies(str(rest), source)

    def _same_list(self, dummy: str, site: Site) -> str:
        """What a dummy lies over from its first entry on: an array that starts at 1 too, or else a section."""
        project, given = self._code.project, site.target.arguments.get(dummy)
        actual, symbol = given and project.resolve(given), project.scope(site.callee).symbols.get(dummy)
        if not (actual and isinstance(symbol, Symbol) and symbol.rank == 1 and len(actual.steps) == 1):
            return ""
        root, taken = actual.root, ranges(actual)
        if len(taken) != 1 or "value" in symbol.attributes or declared_bounds(symbol, 0).lower != "1":
            return ""
        if not self._changes.is_integer(root.name, site.statement, root.rank):
            return ""
        if taken[0].number == 0 and taken[0].stride == "1" and self._starts_at_one(actual):
            return _list_along(actual.reference)
        # The stride sets it apart from the list whose entries are numbered as in the array.
        return actual.reference.key.replace("(:,", "(::1,") if actual.reference.operands else ""

    def _starts_at_one(self, section: Designator) -> bool:
        """The plan has the bounds of the work arrays that SpreadBlocks has made allocatable."""
        axis = ranges(section)[0]
        if not (isinstance(self._body, Loop) and section.reference.key.startswith(f"{section.root.name}(:,")):
            return axis.bounds.lower == "1"
        buffers = Plan(routine_of(self._body), self._code.context).buffers
        firsts = (buffer.shape[0] for buffer in buffers if buffer.name.lower() == section.root.name)
        return axis.bounds.lower == "1" or any(first.rpartition(":")[0] in ("", "1") for first in firsts)

    def _scalar_actuals(self, site: Site) -> dict[str, Expression]:
        project, symbols = self._code.project, self._code.project.scope(site.callee).symbols
        typed = ((name, actual, project.type(actual)) for name, actual in site.target.arguments.items())
        return {
            name: actual
            for name, actual, given in typed
            if given.category == "integer" and given.rank == 0 and name in symbols and not symbols[name].rank
        }


def list_picked(entry: str, index: str) -> str:
    """The list of which some text is the entry at an index; else nothing."""
    entry = squeezed(entry)
    name = entry.partition("(")[0]
    first, *others = arguments_of(entry, name) or [""]
    is_entry = name.isidentifier() and first == index and index not in names_in(" ".join(others))
    return _list(name, others) if is_entry else ""


def _list_along(reference: Reference) -> str:
    """The list that runs along the first subscript."""
    return _list(reference.name, [operand.key for operand in reference.operands[1:]])


def _list(name: str, other_subscripts: list[str]) -> str:
    return f"{name}(:,{','.join(other_subscripts)})" if other_subscripts else name


def gather_of(variable: Variable, loop: Loop, code: DeviceCode) -> Assignment | None:
    """The assignment by which a loop appends to a list, if a variable is that list or its counter."""
    for store in loop.find(Assignment):
        if (counter := _counter_of(store, code)) and str(variable) in (store.target.name, counter.target.key):
            return store
    return None


def _counter_of(store: Assignment, code: DeviceCode) -> Assignment | None:
    """For an assignment to `list(n)` or `list(n + 1)`, the `n = n + 1` beside it."""
    target: Reference = store.target
    if len(target.parts) > 1 or not target.operands or not store.branch:
        return None
    if ":" in target.key or any(code.project.type(operand).rank != 0 for operand in target.operands):
        return None
    entry = formula(target.operands[0].key)
    for line in store.branch.body:
        if isinstance(line, Assignment) and line.target.is_name and line.target.key in entry.names:
            count = formula(line.target.key)
            if (entry - count).value is not None and formula(line.value.key) == count + 1:
                return line
    return None


def _has_side_effects(site: Site, code: DeviceCode) -> bool:
    """Whether working out the arguments may change something."""
    calls = code.project.effects(site.statement).invocations
    return any(not call.intrinsic and call.reference is not site.invocation.reference for call in calls)

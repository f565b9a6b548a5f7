"""Follows a routine to find the reads that may see a value from across some boundary.

A variable turns stale at a mark, such as the start of an iteration, and stays so until it is written again.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from loki_offload.analysis import Access, Mode, Symbol, jump_target
from loki_offload.fortran import (
    Assignment,
    Associate,
    Construct,
    Element,
    Forall,
    If,
    Jump,
    Loop,
    Routine,
    Select,
    Statement,
    Where,
    jump_labels,
)

from .device_code import DeviceCode
from .flow_state import State, join, take_over
from .formulas import Linear, names_in
from .guards import guards_of, switch_variable
from .pieces import Interval, Piece, is_natural
from .shapes import axes, declared_bounds, evaluated
from .skimming import words

Marks = Mapping[Element, Iterable[Symbol]]


class StaleRead(NamedTuple):
    access: Access
    piece: Piece  # what is read, with the guards that hold there
    written: list[Piece]  # what holds it, but under other guards
    others: frozenset[Piece]  # all that has been written

    @property
    def switches(self) -> set[str]:
        """The variables of switches without a default that would have written it, had they had one."""
        missing = (each.guards - self.piece.guards for each in self.written)
        return next(({guard[1:] for guard in some} for some in missing if all(g[0] == "?" for g in some)), set())


class Flow:
    """`reads` are the stale reads; `left` has the variables that may still be stale when the routine ends."""

    def __init__(
        self,
        routine: Routine,
        code: DeviceCode,
        before: Marks,
        after: Marks,
        entries: dict[Symbol, Flow | None] | None = None,
    ) -> None:
        self._routine, self._code, self._before, self._after = routine, code, before, after
        self._entries = {} if entries is None else entries
        self._vertical = code.settings.dimension("vertical", code.context).sizes
        self._spans: dict[str, Interval] = {}
        self._arriving: dict[object, list[State]] = {}
        self._mentioned: set[str] = set()
        self._marked = [*before.items(), *after.items()]
        self._backward = _backward_labels(routine)
        marked = {symbol for _, symbols in self._marked for symbol in symbols}
        is_shared = any(each.is_global or each.attributes & {"target", "pointer"} for each in marked)
        has_inner = routine.routines or code.project.scope(routine).statement_functions or any(routine.find(Associate))
        self._hides_uses = bool(is_shared or has_inner)
        self.reads: list[StaleRead] = []
        start = State()
        start.mark(before.get(routine, ()))
        end = join([self._body(code.elements(routine), start), *self._arriving.get(routine, ())])
        self.left = {symbol for symbol, pieces in (end.stale if end else {}).items() if not self._fills(symbol, pieces)}

    def _body(self, elements: list[Element], state: State | None) -> State | None:
        for element in elements:
            state = self._arrive(element.first, state)
            if state is None:
                state = State() if any(each.label for each in element.find(Statement)) else None
            if state is not None:
                state.mark(self._before.get(element, ()))
                state = self._element(element, state) if self._matters(element, state) else state
            if state is not None:
                state.mark(self._after.get(element, ()))
        return state

    def _matters(self, element: Element, state: State) -> bool:
        """False for most of a driver, whose words show that it has nothing to do with the stale variables."""
        if state.guards or any(state.stale.values()) or (state.stale and self._hides_uses):
            return True
        if any(element.holds(place) for place, _ in self._marked):
            return True
        names = {symbol.name for symbol in state.stale}
        return any(
            isinstance(each, Jump) or each.label or jump_labels(each) or not names.isdisjoint(words(each.mask))
            for each in element.find(Statement)
        )

    def _arrive(self, statement: Statement | None, state: State | None) -> State | None:
        if statement is None or statement.label is None:
            return state
        state = join([state, *self._arriving.pop(statement.label, ())])
        if statement.label in self._backward:
            state = state or State()
            state.mark(symbol for _, symbols in self._marked for symbol in symbols)
            state.guards = frozenset()
        return state

    def _element(self, element: Element, state: State) -> State | None:
        if isinstance(element, Statement):
            return self._statement(element, state)
        assert isinstance(element, Construct)
        if isinstance(element, Loop):
            end = self._loop(element, state)
        elif isinstance(element, If | Select):
            end = self._arrive(element.footer, self._choice(element, state))
        else:
            end = self._body(element.children(), state)
        return join([end, *self._arriving.pop(element, ())])

    def _choice(self, construct: If | Select, state: State) -> State | None:
        ends = []
        for branch in construct.branches:
            self._statement(branch.header, state)
        for branch in construct.branches[isinstance(construct, Select) :]:
            guards = guards_of(branch) if state.stale else frozenset()
            self._mentioned.update(*map(names_in, guards))
            ends.append((self._body(branch.body, state.copy(guards)), guards))
        taken = join([end for end, _ in ends])
        joined = taken if construct.exhaustive else join([taken, state])
        if joined is None:
            return None
        joined.guards &= state.guards
        switch = switch_variable(construct) if joined.stale and not construct.exhaustive else ""
        if taken and switch and not self._code.varies(switch, self._routine):
            take_over(joined, taken, [f"?{switch}"])
        for end, guards in ends:
            if end and guards and guards <= end.guards:
                take_over(joined, end, guards)
        return joined

    def _loop(self, loop: Loop, state: State) -> State | None:
        changing = self._code.written(loop)
        self._statement(loop.header, state)
        state.forget(changing)
        skipped = state.copy()
        state.mark(each for place, symbols in self._marked if _is_within(place, loop) for each in symbols)
        step = self._form(loop.step.key, loop) if loop.step else Linear(1)
        span = None
        if loop.control and step in (Linear(1), Linear(-1)) and not self._code.varies(_bounds(loop), loop):
            first, last = self._form(loop.lower.key, loop), self._form(loop.upper.key, loop)
            span = self._spans[loop.variable] = (first, last) if step.constant > 0 else (last, first)
            self._mentioned.update(first.names | last.names)
        runs = [f"{span[0]}<={span[1]}"] if span else []
        start, here = state.copy(runs), Linear(0, ((loop.variable, 1),))
        if span and any(symbol.rank and symbol.name in changing for symbol in state.stale):
            # A first round, whose findings do not count, shows what the earlier iterations have written.
            count = len(self.reads)
            earlier = (span[0], here.minus(1)) if step.constant > 0 else (here.plus(1), span[1])
            self._sweep(start, self._iteration(loop, start.copy()), loop, earlier)
            del self.reads[count:]
        end = self._iteration(loop, start)
        self._spans.pop(loop.variable, None)
        if not loop.control:
            tested = join([skipped, end]) if loop.header.expressions else None
            return tested and self._statement(loop.header, tested)
        after = end.copy() if end and span and self._always_runs(span) else join([skipped, end])
        assert after
        after.guards &= skipped.guards
        if end and span:
            take_over(after, end, runs)
        after.forget(frozenset([loop.variable]))
        if span:
            self._sweep(after, end, loop, span)
        return after

    def _iteration(self, loop: Loop, state: State) -> State | None:
        end = self._arrive(loop.footer, self._body(loop.body, state))
        return join([end, *self._arriving.pop((loop, "cycle"), ())])

    def _sweep(self, state: State, end: State | None, loop: Loop, span: Interval) -> None:
        changing = self._code.written(loop)
        marked = {each for place, symbols in self._marked if _is_within(place, loop) for each in symbols}
        for symbol, pieces in end.stale.items() if end else ():
            for piece in pieces if symbol not in marked else ():
                steady = changing.isdisjoint(piece._replace(box=()).names | (piece.names - {loop.variable}))
                if steady and (swept := piece.swept(loop.variable, span)):
                    state.write(symbol, swept)

    def _always_runs(self, span: Interval) -> bool:
        count = span[1].minus(span[0])
        levels = len(count.terms) == 1 and count.terms[0][1] == 1 and count.terms[0][0] in self._vertical
        return is_natural(count) or (levels and count.constant >= -1)

    def _statement(self, statement: Statement, state: State) -> State | None:
        accesses = self._code.accesses(statement) if statement.executable else []
        watched = [access for access in accesses if access.variable.root in state.stale]
        compiled = frozenset(f"#{each.test}" for each in statement.conditions if each not in self._routine.conditions)
        for access in watched:
            if self._reads(access):
                self._check(access, state, compiled)
        written = [(access.variable.root, self._piece(access)) for access in watched if self._defines(access)]
        for symbol, piece in written:
            self._mentioned.update(piece.names)
            state.write(symbol, piece.under(compiled))
        if accesses and not self._mentioned.isdisjoint(changed := self._code.written(statement)):
            state.forget(changed)
        for label in jump_labels(statement):
            self._arriving.setdefault(label, []).append(state.copy())
        if not isinstance(statement, Jump):
            return state
        target = {"return": self._routine, "cycle": (jump_target(statement), "cycle")}.get(statement.keyword)
        self._arriving.setdefault(target or jump_target(statement), []).append(state.copy())
        return state if compiled or (statement.keyword == "goto" and "(" in statement.mask) else None

    def _check(self, access: Access, state: State, compiled: frozenset[str]) -> None:
        piece = self._piece(access).under(state.guards | compiled)
        designator = access.designator
        declared = (
            tuple(self._interval(axis.declared, access.statement) for axis in axes(designator)) if designator else ()
        )
        holding = [each for each in state.stale[access.variable.root] if each.holds(piece, declared, self._at_least_0)]
        if not any(each.guards <= piece.guards for each in holding):
            self.reads.append(StaleRead(access, piece, holding, state.stale[access.variable.root]))

    def _at_least_0(self, form: Linear) -> bool:
        for variable, (low, high) in reversed(self._spans.items()):
            if factor := form.factor(variable):
                form = form.at(variable, low if factor > 0 else high)
        return is_natural(form)

    def _piece(self, access: Access) -> Piece:
        designator = access.designator
        if designator is None:
            return Piece(access.variable.members)
        is_whole = all(axis.subscript is None for axis in axes(designator))
        passed_on = access.dummy and access.dummy.rank and not any(axis.is_range for axis in axes(designator))
        # The subscripts in a statement function are its own dummies, whatever their names.
        functions = self._code.project.scope(self._routine).statement_functions.values()
        bounds = [
            axis.declared if passed_on or access.statement in functions else axis.bounds for axis in axes(designator)
        ]
        box = tuple(self._interval(each, access.statement) for each in bounds)
        return Piece(access.variable.members, () if is_whole and access.mode & Mode.WRITE and not access.dummy else box)

    def _reads(self, access: Access) -> bool:
        callee = self._callee(access) if access.mode & Mode.UPDATE == Mode.UPDATE else None
        return bool(access.mode & Mode.READ) and (callee is None or any(not each.switches for each in callee.reads))

    def _defines(self, access: Access) -> bool:
        statement, designator = access.statement, access.designator
        if not access.mode & Mode.WRITE or designator is None or designator.reference.substring:
            return False
        if not designator.exact or any(axis.stride != "1" for axis in axes(designator)):
            return False
        if access.dummy:
            callee = self._callee(access)
            same_rank = access.dummy.rank == sum(axis.is_range for axis in axes(designator))
            return same_rank and callee is not None and not callee.left
        if isinstance(statement, Assignment):
            return not isinstance(statement.parent, Where | Forall)
        return isinstance(statement.parent, Loop) and statement.parent.header is statement

    def _callee(self, access: Access) -> Flow | None:
        """What becomes of the value that an argument has on entry."""
        routine = access.dummy.owner if access.dummy else None
        if not access.dummy or not isinstance(routine, Routine) or routine.is_interface:
            return None
        if self._code.project.summary(routine).unseen:
            return None
        if access.dummy not in self._entries:
            self._entries[access.dummy] = None  # what a recursive call gets
            self._entries[access.dummy] = Flow(routine, self._code, {routine: [access.dummy]}, {}, self._entries)
        return self._entries[access.dummy]

    def _fills(self, symbol: Symbol, pieces: frozenset[Piece]) -> bool:
        box = tuple(self._interval(declared_bounds(symbol, axis), self._routine.last) for axis in range(symbol.rank))
        return any(all(guard[0] == "?" for guard in each.guards) and each.holds(Piece((), box)) for each in pieces)

    def _interval(self, bounds: tuple[str, str], place: Element) -> Interval:
        return self._form(bounds[0], place), self._form(bounds[1], place)

    def _form(self, text: str, place: Element) -> Linear:
        return evaluated(text, place, self._code.project)


def _bounds(loop: Loop) -> str:
    return f"{loop.lower.key} {loop.upper.key}"


def _is_within(place: Element, loop: Loop) -> bool:
    return place is not loop and loop.holds(place)


def _backward_labels(routine: Routine) -> set[int]:
    passed: set[int | None] = set()
    found: set[int] = set()
    for statement in routine.statements:
        passed.add(statement.label)
        found.update(label for label in jump_labels(statement) if label in passed)
    return found

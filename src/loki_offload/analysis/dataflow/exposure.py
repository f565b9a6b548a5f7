"""The forward analysis of which sections of a variable are surely written, and which are read before that."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Generator, Mapping
from functools import reduce
from typing import NamedTuple

from loki_offload.analysis.dataflow.counters import Counter
from loki_offload.analysis.dataflow.filled_lists import filled_list, flagged, unless_just_set
from loki_offload.analysis.dataflow.footprints import (
    Exposed,
    Footprint,
    Undecided,
    at_once,
    computed_in,
    for_some,
    unknown_use,
)
from loki_offload.analysis.dataflow.graph import Node
from loki_offload.analysis.dataflow.guards import Assumptions, Guards
from loki_offload.analysis.dataflow.mentions import holding
from loki_offload.analysis.dataflow.solver import Solver
from loki_offload.analysis.dataflow.uses import Answer, Question, Uses, Work
from loki_offload.fortran.constructs import Forall, If, Loop, Select, Where
from loki_offload.fortran.nodes import Construct, Statement
from loki_offload.fortran.statements import Assignment
from loki_offload.fortran.units import Routine
from loki_offload.symbolic import ALWAYS, Atom, Predicate, TooComplex, single
from loki_offload.symbolic import predicates as sets
from loki_offload.symbolic.expr import make_atom
from loki_offload.symbolic.predicates import Piece

_DEEPEST_NEST = 50


class Transfer(NamedTuple):
    """What some code reads first, and what it has surely written when it passes control to each node outside it."""

    exposed: Exposed
    exits: Mapping[Node, Predicate]


_Work = Generator[Question, Answer, Transfer]


class Exposure:
    """A loop is solved for one turn and summed up over all, so the solver meets no cycle but those of GO TO.

    The methods yield when they need the footprint of a callee, so that deep call chains take no stack.
    """

    def __init__(self, uses: Uses, whole: Predicate, assumptions: Assumptions) -> None:
        self._uses, self._whole = uses, whole
        self._values, self._mentions = uses.values, uses.values.mentions
        self._graph = uses.values.project.control_flow(self._mentions.routine)
        self._relevant = holding([*uses.accesses, *self._mentions.jumps, *self._mentions.hidden_jumps])
        nodes = (self._graph.node_of.get(element) for element in self._relevant if isinstance(element, Statement))
        self._relevant_numbers = sorted([self._graph.exit.number, *(node.number for node in nodes if node)])
        self._guards = Guards(self._values, uses.variable, self._relevant, assumptions)

    def of(self, span: range) -> Work:
        """The footprint of some nodes, however control leaves them."""
        if not span:
            return Footprint()
        if not self._graph.has_one_entry(span):
            raise Undecided(self._mentions.routine.header)
        exposed, exits = yield from self._solve(span, outermost=True)
        if exposed and self._values.follows_flags:
            start = next(node.statement for node in self._graph.nodes[span.start : span.stop] if node.statement)
            exposed = self._values.narrowed(self._values.on_the_way(exposed, start), self._mentions.routine)
        return Footprint(reduce(sets.intersection, exits.values()) if exits else ALWAYS, exposed)

    def within_bounds(self, exposed: Exposed) -> Exposed:
        return {part: cause for piece, cause in exposed.items() for part in sets.intersection([piece], self._whole)}

    def _solve(self, span: range, outermost: bool = False) -> _Work:
        """The outermost run stops once the whole variable is written, or once all of it may have been read."""
        solver, exposed = Solver(_common, span), dict[Piece, Statement]()
        solver.reach(self._graph.nodes[span.start], ())
        for node, written in solver:
            if (target := self._next_of_interest(node, span)) is not node:
                solver.reach(target, written)
                continue
            step = yield from self._step(node)
            for piece, cause in step.exposed.items():
                for left in sets.difference([piece], written):
                    exposed.setdefault(left, cause)
            is_only_path = outermost and solver.is_idle and len(step.exits) == 1
            if is_only_path and step.exposed and not sets.difference(self._whole, list(exposed)):
                return Transfer(exposed, {self._graph.exit: ()})
            for target, more in step.exits.items():
                state = sets.union(written, more) if more else written
                if target.number <= node.number:
                    state = _without_values_from(target, state, self._graph.nodes)
                    if target.number in span and target in solver.states:
                        # A cycle is gone through again only with fewer pieces written, so that it comes to rest.
                        state = [piece for piece in solver.states[target] if sets.entails([piece], state)]
                is_done = is_only_path and more and sets.entails(self._whole, state)
                solver.reach(self._graph.exit if is_done else target, state)
        return Transfer(exposed, {node: state for node, state in solver.states.items() if node.number not in span})

    def _next_of_interest(self, node: Node, span: range) -> Node:
        """Skips straight-line code that has nothing to do with the variable."""
        relevant = self._relevant_numbers[bisect_left(self._relevant_numbers, node.number)]
        return self._graph.nodes[min(relevant, self._graph.straight_until[node.number], span.stop)]

    def _step(self, node: Node) -> _Work:
        statement = node.statement
        construct = statement.parent if statement else None
        if construct and construct.header is statement and not construct.is_unit:
            if construct not in self._relevant:
                return Transfer({}, {self._graph.after[construct]: ()})
            if construct in self._graph.irregular or sum(1 for _ in construct.ancestors()) > _DEEPEST_NEST:
                raise Undecided(construct.header)
        untouched = statement in self._relevant and statement and self._reads_would_settle(statement)
        if isinstance(construct, Loop | Forall) and construct.header is statement:
            step = yield from self._loop(construct)
        elif isinstance(construct, Where) and construct.header is statement:
            masked = yield from self._masked(construct)
            step = Transfer(masked.exposed, {self._graph.after[construct]: masked.written})
        else:
            own = (yield from self._statement(statement)) if statement and statement in self._relevant else Footprint()
            exits: dict[Node, Predicate] = {}
            for target, guard in node.successors:
                written = sets.union(own.written, self._guards.skipped(guard)) if guard else own.written
                if self._values.follows_flags and type(statement) is Assignment and (label := target.statement):
                    is_joined = label.label is not None and label.branch is statement.branch
                    written = sets.union(written, unless_just_set(statement, label, self._uses) if is_joined else ())
                exits[target] = sets.intersection(exits[target], written) if target in exits else written
            step = Transfer(own.exposed, exits)
        for piece, cause in step.exposed.items() if untouched else ():
            if self._is_surely_met(piece):
                raise Undecided(cause)
        return step

    def _reads_would_settle(self, statement: Statement) -> bool:
        parent = statement.parent
        place = parent if parent and parent.header is statement and not parent.is_unit else statement
        is_plain = not (self._values.stretch or isinstance(place, If | Select) or place.enclosing(Loop))
        return is_plain and self._uses.is_untouched(place)

    def _is_surely_met(self, piece: Piece) -> bool:
        """Whether a read is within bounds and hangs on no switch, so that going on could only find more of them."""
        inside = sets.intersection([piece], self._whole)
        return bool(inside) and not any(atom.kind == "flag" for atom in sets.atoms_in(inside))

    def _statement(self, statement: Statement) -> Work:
        if statement in self._mentions.hidden_jumps:
            raise Undecided(statement)
        return (yield from self._uses.of(statement))

    def _masked(self, construct: Where) -> Work:
        """A write shields no later read, which may be of other elements. It counts if every branch has it."""
        bodies, headers = [], []
        for branch in construct.branches:
            headers.append((yield from self._statement(branch.header)))
            parts = []
            for element in branch.body:
                part = yield from (
                    self._masked(element) if isinstance(element, Where) else self._statement(element.first)
                )
                is_sure = element.conditions == construct.conditions and not element.first.line.openmp_only
                parts.append(part if is_sure else Footprint(exposed=part.exposed))
            bodies.append(at_once(parts))
        exhaustive = "(" not in construct.branches[-1].header.mask
        written = [piece for piece in bodies[0].written if exhaustive and all(piece in body.written for body in bodies)]
        return Footprint(written, at_once([*bodies, *headers]).exposed)

    def _loop(self, loop: Construct) -> _Work:
        graph, counters = self._graph, self._values.counters(loop)
        if not graph.has_one_entry(graph.turn(loop)):
            raise Undecided(loop.header)
        header = yield from self._statement(loop.header)
        turn = yield from self._solve(graph.turn(loop))
        reads = self._values.narrowed(turn.exposed, loop)
        local = computed_in(loop, [*reads, *(piece for state in turn.exits.values() for piece in state)])
        exits = {target: sets.surely_for_all(state, local) if local else state for target, state in turn.exits.items()}
        written = exits.pop(graph.latch[loop], ALWAYS)
        exposed = for_some(self._values.on_first_turn(reads, written, loop), local)
        if header.exposed and not (isinstance(loop, Loop) and loop.control):
            # The condition or mask is evaluated with other values on each turn.
            exposed = {**exposed, **unknown_use(loop.header).exposed}
        body = Footprint(written if counters else self._if_entered(loop, written), exposed)
        for counter in reversed(counters):
            body = self._swept(Footprint((), body.exposed) if counter.masked else body, counter)
            exits = {target: _on_any_turn(state, counter) for target, state in exits.items()}
        after = graph.after[loop]
        if counters or "(" in loop.header.mask:
            exits[after] = sets.intersection(exits[after], body.written) if after in exits else body.written
        if isinstance(loop, Loop) and after in exits and (listed := filled_list(loop, self._uses)):
            exits[after] = sets.union(exits[after], listed)
        if isinstance(loop, Loop) and after in exits and self._values.follows_flags:
            exits[after] = sets.union(exits[after], flagged(loop, self._uses))
        first_reads = {
            left: cause for piece, cause in body.exposed.items() for left in sets.difference([piece], header.written)
        }
        exits = {target: sets.union(state, header.written) for target, state in exits.items()}
        return Transfer({**first_reads, **header.exposed}, exits)

    def _if_entered(self, loop: Construct, written: Predicate) -> Predicate:
        """What a DO WHILE writes by each turn, for when its condition holds at the start."""
        tests = loop.header.expressions if self._values.follows_flags and isinstance(loop, Loop) else ()
        return sets.intersection(written, self._guards.truth(tests[0]).holds) if len(tests) == 1 else ()

    def _swept(self, body: Footprint, counter: Counter) -> Footprint:
        """The loops and arrays of a routine are much alike."""
        key, known = (tuple(body.written), tuple(body.exposed), counter), self._values.sweeps
        if key not in known:
            known[key] = _swept(body.written, list(body.exposed), counter)
        written, origins = known[key]
        return Footprint(written, {piece: body.exposed[origin] for piece, origin in origins.items()})


def _common(known: Predicate, new: Predicate) -> Predicate:
    if known is new or all(piece in new for piece in known):
        return known
    try:
        return sets.intersection(known, new)
    except TooComplex:  # it is safe to know of fewer writes
        return [piece for piece in known if piece in new]


def _without_values_from(label: Node, written: Predicate, nodes: list[Node]) -> Predicate:
    """What is still known after a jump backwards, from where on values are computed anew."""
    start = next((node.statement.start for node in nodes[label.number :] if node.statement), 0)

    def is_renewed(atom: Atom) -> bool:
        return atom.home is not None and atom.home.end > start and not isinstance(atom.home, Routine)

    return [piece for piece in written if not any(map(is_renewed, sets.atoms_in([piece])))]


def _swept(written: Predicate, exposed: list[Piece], counter: Counter) -> tuple[Predicate, dict[Piece, Piece]]:
    """What all turns write, and what they read first, with the read of one turn that leads to each piece of that."""
    turns = counter.turns()
    earlier: Predicate = ()
    if exposed and counter.ordered:
        past = make_atom("turn", "earlier")
        before = sets.substituted(written, {counter.turn: single(past)}.get)
        before = sets.intersection(before, counter.earlier(single(past)))
        earlier = sets.surely_for_some(before, past)
    origins: dict[Piece, Piece] = {}
    for piece in exposed:
        first_reads = sets.difference(sets.intersection([piece], turns), earlier)
        origins.update(dict.fromkeys(sets.possibly_for_some(first_reads, [counter.turn]), piece))
    sure = counter.stride.sure_values(single(counter.turn)) if counter.stride else turns
    return sets.surely_for_some(sets.intersection(written, sure), counter.turn), origins


def _on_any_turn(written: Predicate, counter: Counter) -> Predicate:
    """A jump on any turn counts, so an element must be written by then on every one of them."""
    missed = sets.possibly_for_some(sets.difference(counter.turns(), written), [counter.turn])
    return sets.difference(ALWAYS, missed)

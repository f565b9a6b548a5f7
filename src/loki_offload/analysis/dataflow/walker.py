"""Follows one array through the statements of a routine or region."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from loki_offload.analysis.dataflow.branching import Alternatives, Truth, grouped, truth_of
from loki_offload.analysis.dataflow.counters import Counter
from loki_offload.analysis.dataflow.footprints import Destination, Footprint, Undecided, at_once, unknown_use
from loki_offload.analysis.dataflow.mentions import holding
from loki_offload.analysis.dataflow.uses import Uses, Work
from loki_offload.analysis.drivers.regions import jump_target
from loki_offload.analysis.overwrites import element_sets as sets
from loki_offload.analysis.overwrites.element_sets import EVERYTHING, Elements, Piece
from loki_offload.analysis.overwrites.polynomials import make_atom, single
from loki_offload.fortran.constructs import Forall, If, Loop, Select, SelectType, Where
from loki_offload.fortran.nodes import Construct, Element, Statement
from loki_offload.fortran.statements import Jump, jump_labels

_DEEPEST_NEST = 50
_NOTHING = Footprint()


class Walker:
    """Its methods yield when they need the footprint of a callee, so that deep call chains take no stack."""

    def __init__(self, uses: Uses, whole: Elements) -> None:
        self._whole = whole
        self._uses, self._values, self._mentions = uses, uses.values, uses.values.mentions
        self._relevant = holding([*uses.accesses, *self._mentions.jumps, *self._mentions.hidden_jumps])

    def outermost(self, body: Sequence[Element], depth: int) -> Work:
        """Stops once the whole array is written, or once all of it may have been read."""
        total, unwritten = _NOTHING, self._whole
        for item in grouped(body, depth):
            total = _arrived(total, item)
            step = yield from self._item(item, depth)
            total = total.then(step)
            if any(isinstance(destination, int) for destination in total.exits):
                continue  # a jump may skip this step
            unwritten = sets.difference(unwritten, step.written)
            if step.written and not unwritten:
                break
            if step.exposed and not sets.difference(self._whole, list(total.exposed)):
                return Footprint(exposed=total.exposed)
        return total

    def _sequence(self, body: Sequence[Element], depth: int) -> Work:
        total = _NOTHING
        for item in grouped(body, depth):
            total = _arrived(total, item)
            step = yield from self._item(item, depth)
            total = total if step is _NOTHING else total.then(step)
        return total

    def _item(self, item: Element | Alternatives, depth: int) -> Work:
        if isinstance(item, Alternatives):
            known = self._values.stretch.compiled if self._values.stretch else ()
            chosen = [body for body in item.bodies if body[0].conditions[depth] in known]
            branches = [] if item.exhaustive or chosen else [_NOTHING]
            for body in chosen or item.bodies:
                branches.append((yield from self._sequence(body, depth + 1)))
            return reduce(Footprint.otherwise, branches)
        if item not in self._relevant:
            return _NOTHING
        untouched = not self._values.stretch and self._uses.is_untouched(item)
        footprint = yield from (self._construct(item) if isinstance(item, Construct) else self._statement(item.first))
        if untouched and footprint.exposed and not isinstance(item, If) and not item.enclosing(Loop):
            for piece, cause in footprint.exposed.items():
                if self._is_surely_met(piece):
                    raise Undecided(cause)
        return footprint.otherwise(_NOTHING) if item.first.line.openmp_only else footprint

    def _is_surely_met(self, piece: Piece) -> bool:
        """Whether a read is within bounds and hangs on no switch, so that going on could only find more of them."""
        inside = sets.intersection([piece], self._whole)
        return bool(inside) and not any(atom.kind == "flag" for atom in sets.atoms_in(inside))

    def _statement(self, statement: Statement) -> Work:
        if statement in self._mentions.hidden_jumps:
            raise Undecided(statement)
        footprint = yield from self._uses.of(statement)
        destinations: list[Destination] = [*jump_labels(statement)]
        if not isinstance(statement, Jump):
            return replace(footprint, exits=dict.fromkeys(destinations, ())) if destinations else footprint
        if statement.keyword in ("return", "exit", "cycle"):
            construct = self._mentions.routine if statement.keyword == "return" else jump_target(statement)
            if construct is None:
                raise Undecided(statement)
            destinations.append((statement.keyword, construct))
        computed = statement.keyword == "goto" and not statement.mask.partition("to")[2].strip().isdigit()
        if computed and not destinations:
            raise Undecided(statement)
        return Footprint(() if computed else EVERYTHING, footprint.exposed, dict.fromkeys(destinations, ()))

    def _construct(self, construct: Construct) -> Work:
        lines = [branch.header.line for branch in construct.branches]
        in_every_build = all(line.conditions == construct.conditions and not line.spliced for line in lines)
        if not in_every_build or (not construct.inline and any(line.openmp_only for line in lines)):
            raise Undecided(construct.header)
        if sum(1 for _ in construct.ancestors()) > _DEEPEST_NEST:
            raise Undecided(construct.header)
        headers, bodies = _NOTHING, []
        for branch in construct.branches:
            header = yield from self._statement(branch.header)
            headers = headers.then(Footprint(exposed=header.exposed))
            parts = []
            # Under a mask, a write does not shield later reads, which may be of other elements.
            for part in [[each] for each in branch.body] if isinstance(construct, Where) else [branch.body]:
                parts.append((yield from self._sequence(part, len(construct.conditions))))
            bodies.append(at_once(parts) if isinstance(construct, Where) else parts[0])
        label = construct.footer.label if construct.footer else None
        if isinstance(construct, Loop | Forall):
            inside = self._loop(construct, headers, bodies[0].landed(label).landed(("cycle", construct)))
        elif isinstance(construct, If):
            inside = self._choice(construct, bodies).landed(label)
        elif isinstance(construct, Where):
            inside = _masked(construct, bodies)
        elif isinstance(construct, Select | SelectType):
            exhaustive = isinstance(construct, Select) and construct.exhaustive
            inside = reduce(Footprint.otherwise, bodies[1:] + ([] if exhaustive else [_NOTHING])).landed(label)
        else:
            inside = bodies[0].landed(label)
        return headers.then(inside).landed(("exit", construct))

    def _choice(self, construct: If, bodies: list[Footprint]) -> Footprint:
        if not any(body.written or body.exposed or body.exits for body in bodies):
            return _NOTHING
        taken_earlier: Elements = ()
        branches = []
        for branch, body in zip(construct.branches, bodies, strict=True):
            conditions = branch.header.expressions
            truth = truth_of(conditions[0], self._values, self._uses.variable) if conditions else Truth()
            branches.append(body.unless(sets.union(taken_earlier, truth.fails)))
            taken_earlier = sets.union(taken_earlier, truth.holds)
        return reduce(Footprint.otherwise, branches + ([] if construct.exhaustive else [Footprint(taken_earlier)]))

    def _loop(self, loop: Construct, header: Footprint, body: Footprint) -> Footprint:
        body, counters = body.forgetting(loop), self._values.counters(loop)
        if header.exposed and not (isinstance(loop, Loop) and loop.control):
            # The condition or mask is evaluated with other values on each turn.
            body = unknown_use(loop.header).then(body)
        if not counters:
            endless = isinstance(loop, Loop) and "(" not in loop.header.mask
            return replace(body, written=EVERYTHING if endless else ())
        for counter in reversed(counters):
            body = _swept(replace(body, written=()) if counter.masked else body, counter)
        return body


def _arrived(total: Footprint, item: Element | Alternatives) -> Footprint:
    return total.landed(item.first.label) if total.exits and isinstance(item, Element) else total


def _swept(body: Footprint, counter: Counter) -> Footprint:
    turn = single(counter.turn)
    turns = sets.where(turn - counter.first, counter.limit)
    written = sets.surely_for_some(sets.intersection(body.written, turns), counter.turn)
    earlier: Elements = ()
    if body.exposed and counter.ordered:
        past = make_atom("turn", "earlier")
        before = sets.substituted(body.written, {counter.turn: single(past)}.get)
        before = sets.intersection(before, sets.where(single(past) - counter.first, turn - single(past) - 1))
        earlier = sets.surely_for_some(before, past)
    exposed = {}
    for piece, cause in body.exposed.items():
        first_reads = sets.difference(sets.intersection([piece], turns), earlier)
        exposed.update(dict.fromkeys(sets.possibly_for_some(first_reads, [counter.turn]), cause))
    exits = {}
    for destination, so_far in body.exits.items():
        # A jump on any turn counts, so an element must be written by then on every one of them.
        missed = sets.possibly_for_some(sets.difference(turns, so_far), [counter.turn])
        exits[destination] = sets.difference(EVERYTHING, missed)
    return Footprint(written, exposed, exits)


def _masked(construct: Where, bodies: list[Footprint]) -> Footprint:
    """A section is all written if every branch assigns to it and the last one has no mask."""
    exhaustive = "(" not in construct.branches[-1].header.mask
    written = [piece for piece in bodies[0].written if exhaustive and all(piece in body.written for body in bodies)]
    return Footprint(written, {piece: cause for body in bodies for piece, cause in body.exposed.items()})

"""Which locations hold a value that may still be read: the backward analysis on whole variables and their parts."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property, reduce
from itertools import chain
from operator import or_

from loki_offload.analysis.calls.implicit_calls import finalisers
from loki_offload.analysis.dataflow.graph import ControlFlowGraph, Node
from loki_offload.analysis.dataflow.solver import Solver
from loki_offload.analysis.dataflow.variables import symbol_of
from loki_offload.analysis.effects.access import Access, Mode
from loki_offload.analysis.names.derived_types import components, type_of
from loki_offload.analysis.names.symbols import Symbol, Variable
from loki_offload.fortran.constructs import Forall, LoopHeader, Where
from loki_offload.fortran.expressions import Range
from loki_offload.fortran.nodes import Statement
from loki_offload.fortran.statements import Assignment, InputOutput

_LONGEST_SUBSTRING = 80  # that is followed character by character
_READING, _WRITING = Mode.READ.meeting(), Mode.WRITE.meeting()


class Liveness:
    """A set of locations is an integer. Each path that the accesses name has a bit, for what no longer path covers.

    So a variable is the union of its members, complex parts and characters, and writing one says nothing of another.
    """

    def __init__(self, graph: ControlFlowGraph, accesses: Mapping[Statement, list[Access]]) -> None:
        self._graph, self._accesses = graph, accesses
        self._masks: dict[Variable, int] = {}
        paths_of = {access: _paths(access) for own in accesses.values() for access in own}
        paths = dict.fromkeys(chain.from_iterable(paths_of.values()))
        parts: dict[Variable, set[str]] = {}
        for path in paths:
            for length, name in enumerate(path.members):
                parts.setdefault(Variable(path.root, path.members[:length]), set()).add(name)
        # A holder on the way to a path has a bit too, for its other parts.
        for bit, path in enumerate(path for path in {**paths, **parts} if not _is_made_of(path, parts.get(path))):
            for length in range(len(path.members) + 1):
                holder = Variable(path.root, path.members[:length])
                self._masks[holder] = self._masks.get(holder, 0) | 1 << bit
        self._reads: dict[Statement | None, int] = {}
        self._kills: dict[Statement | None, int] = {}
        for statement, own in accesses.items():
            reads = kills = 0
            is_output = type(statement) is InputOutput
            for access in own:
                is_killing = access.mode in _WRITING and _overwrites(access, statement)
                is_reading = access.mode in _READING and not (is_output and _is_counter(access))
                for path in paths_of[access]:
                    reads |= self._masks.get(path, 0) if is_reading else 0
                    kills |= self._masks.get(path, 0) if is_killing else 0
            self._reads[statement], self._kills[statement] = reads, kills

    def locations(self, accesses: Iterable[Access]) -> int:
        return reduce(or_, (self._masks.get(path, 0) for access in accesses for path in _paths(access)), 0)

    def of(self, root: Symbol) -> int:
        return self._masks.get(Variable(root), 0)

    def exposed(self, span: range) -> int:
        """What some nodes may read before they write it."""
        return self._solve(span, 0).get(self._graph.nodes[span.start], 0) if span else 0

    def live_at(self, node: Node) -> int:
        return self._live.get(node, 0)

    def reads_from(self, start: Node, locations: int, span: range) -> Iterator[tuple[Access | None, int]]:
        """The reads that may see what some locations hold at a node, each with those of them. None is the caller's."""
        solver = Solver[int](or_, span)
        solver.reach(start, locations)
        for node, held in solver:
            if node is self._graph.exit and (kept := held & self.live_at(node)):
                yield None, kept
            if node.statement and held & self._reads.get(node.statement, 0):
                reads = (access for access in self._accesses[node.statement] if access.mode & Mode.READ)
                yield from ((access, seen) for access in reads if (seen := held & self.locations([access])))
            held &= ~self._kills.get(node.statement, 0)
            for target, _ in node.successors if held else ():
                solver.reach(target, held)

    @cached_property
    def _live(self) -> dict[Node, int]:
        """A saved local outlives the call only if the next call may read it."""
        graph, routine = self._graph, self._graph.routine
        roots = [path.root for path in self._masks if not path.members]
        outer = (root for root in roots if not root.is_local_to(routine) and "value" not in root.attributes)
        finalised = (root for root in roots if root.is_derived and finalisers(root))
        at_exit = reduce(or_, map(self.of, (*outer, *finalised)), 0)
        saved = reduce(or_, (self.of(root) for root in roots if root.is_saved), 0)
        live = self._solve(range(len(graph.nodes)), at_exit)
        again = live.get(graph.entry, 0) & saved & ~at_exit
        return self._solve(range(len(graph.nodes)), at_exit | again) if again else live

    def _solve(self, span: range, at_exit: int) -> dict[Node, int]:
        """What is live just before each node."""
        solver, reads, kills = Solver[int](or_, span, backward=True), self._reads, self._kills
        for node in self._graph.nodes[span.start : span.stop]:
            if read := at_exit if node is self._graph.exit else reads.get(node.statement, 0):
                solver.reach(node, read)
        states = solver.states
        for node, live in solver:
            for earlier in node.predecessors:
                if kept := live & ~kills.get(earlier.statement, 0) & ~states.get(earlier, 0):
                    solver.reach(earlier, kept)
        return solver.states


def _is_made_of(variable: Variable, parts: set[str] | None) -> bool:
    """Whether some members, or the two parts of a complex number, are all that there is of a variable."""
    symbol = symbol_of(variable) if parts else None
    if not parts or symbol is None or symbol.type is None:
        return False
    definition = type_of(symbol) if symbol.type.keyword == "type" else None
    if definition and not definition.extends:
        return parts.issuperset(components(definition, symbol.scope.scopes))
    return symbol.type.keyword == "complex" and parts == {"re", "im"}


def _paths(access: Access) -> list[Variable]:
    characters = None if access.variable.root.rank and not access.variable.members else _characters(access)
    return [access.variable / (f"({place})",) for place in characters] if characters else [access.variable]


def _characters(access: Access) -> range | None:
    """The places in a scalar string that a substring with literal bounds takes."""
    designator = access.designator
    if designator is None or (given := designator.steps[-1].subscripts) is None or access.dummy:
        return None
    symbol, first = designator.symbol, given[0] if given else None
    if not symbol or symbol.rank or not isinstance(first, Range) or not designator.exact:
        return None
    lower, upper = first.lower.key if first.lower else "1", first.upper.key if first.upper else ""
    is_short = lower.isdecimal() and upper.isdecimal() and int(upper) <= _LONGEST_SUBSTRING
    return range(int(lower), int(upper) + 1) if is_short else None


def _is_counter(access: Access) -> bool:
    """An implied DO sets its variable before its items read it."""
    statement, read = access.statement, access.designator
    return isinstance(statement, InputOutput) and read is not None and statement.is_counter(read.reference)


def _overwrites(access: Access, statement: Statement) -> bool:
    """Whether a write surely gives all of its locations new values."""
    designator = access.designator
    if designator is None or access.invocation or access.statement is not statement:
        return False
    is_plain = isinstance(statement, Assignment) and not isinstance(statement.parent, Where | Forall)
    if isinstance(statement, InputOutput):
        if designator.reference is not statement.unit or access.mode != Mode.WRITE:
            return False
    elif not (is_plain or isinstance(statement, LoopHeader)) or designator.reference is not statement.expressions[0]:
        return False
    if statement.line.spliced or designator.reference.substring or not designator.exact:
        return False
    steps = designator.steps[:-1] if _characters(access) else designator.steps
    return all(subscript.key == ":" for step in steps for subscript in step.subscripts or ())

"""Whether each iteration can have a variable to itself: what flows into one, and what flows out of the last."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from functools import cached_property
from typing import NamedTuple

from loki_offload.analysis.dataflow.atoms import index
from loki_offload.analysis.dataflow.exposure import Exposure
from loki_offload.analysis.dataflow.footprints import Exposed, Undecided, computed_in, for_some
from loki_offload.analysis.dataflow.graph import Node
from loki_offload.analysis.dataflow.liveness import Liveness
from loki_offload.analysis.dataflow.questions import Questions
from loki_offload.analysis.dataflow.sections import box
from loki_offload.analysis.dataflow.uses import Changes, Uses
from loki_offload.analysis.effects.access import Access, Mode
from loki_offload.analysis.names.symbols import Symbol, Variable
from loki_offload.diagnostics import Refusal
from loki_offload.fortran.constructs import Forall, Loop
from loki_offload.fortran.nodes import Element, Statement
from loki_offload.fortran.statements import PointerAssignment
from loki_offload.fortran.units import Routine
from loki_offload.symbolic import ALWAYS, Atom, Expr, TooComplex
from loki_offload.symbolic import predicates as sets
from loki_offload.symbolic.predicates import Piece


class Iterations(NamedTuple):
    """The turns of a loop, or without one, the runs of some neighbouring elements that a new loop is to go around."""

    body: tuple[Element, ...]
    loop: Loop | None = None

    @classmethod
    def of(cls, loop: Loop) -> Iterations:
        return cls(tuple(loop.body), loop)

    def holds(self, element: Element) -> bool:
        if self.loop:
            return self.loop.holds(element) and element is not self.loop.header
        return self.body[0].start <= element.start and element.end <= self.body[-1].end


class Inflow(NamedTuple):
    """The first statement that may read a value from before its iteration, and one that an earlier one may have set."""

    inherited: Statement | None = None
    carried: Statement | None = None


class Privatisation:
    """Liveness answers for most variables at once. Sections, guards and callees are looked at for the few it leaves.

    `roots` are all the variables that will be asked about, and `loops` those that are likely to have their own copies.
    The user has `promised` the names of some through which no value passes out of an iteration.
    """

    def __init__(
        self,
        routine: Routine,
        roots: Collection[Symbol],
        loops: list[Loop],
        questions: Questions,
        promised: Collection[str] = (),
    ) -> None:
        self.promised = promised
        self._routine, self._roots, self._loops, self._questions = routine, roots, set(loops), questions
        self.values = questions.values_in(routine)
        self._graph = self.values.project.control_flow(routine)
        self._by_kind: dict[bool, Liveness] = {}
        self._exposed: dict[tuple[Liveness, range], int] = {}
        self._refined: dict[Symbol, Liveness] = {}
        self._analyses: dict[tuple[Variable, type[Uses]], Exposure | None] = {}
        self._sections: dict[tuple[Variable, type[Uses], range], Exposed] = {}
        self._inflows: dict[tuple[Symbol, range], Inflow] = {}

    @cached_property
    def by_case(self) -> Privatisation:
        """For a second look at a variable that would keep a loop serial."""
        return Privatisation(self._routine, self._roots, list(self._loops), self._questions.by_case)

    def inflow(self, root: Symbol, iterations: Iterations) -> Inflow:
        key = root, self._span(iterations)
        if key not in self._inflows:
            self._inflows[key] = self._inflow(root, iterations)
        return self._inflows[key]

    def read_after(self, root: Symbol, iterations: Iterations) -> Statement | None:
        """A statement that may read what the iterations leave in a variable. The routine's end stands for callers."""
        if self._escapes(root):
            return self._routine.last
        ends, liveness = self._ends(iterations), self._liveness(root)
        if not any(liveness.live_at(end) & liveness.of(root) for end in ends):
            return None
        liveness = self._without_covered_reads(root)
        writes = self._writes(root, iterations, with_header=True)
        written = liveness.locations(writes)
        for end in (end for end in ends if liveness.live_at(end) & written):
            for read, _ in liveness.reads_from(end, written, range(len(self._graph.nodes))):
                if read is None:
                    return self._routine.last
                if any(self._may_see(read, variable, iterations) for variable in _shared_parts(read, writes)):
                    return read.statement
        return None

    def is_live_after(self, root: Symbol, jump: Statement) -> bool:
        liveness, targets = self._liveness(root), self._graph.node_of[jump].successors
        return self._escapes(root) or any(liveness.live_at(target) & liveness.of(root) for target, _ in targets)

    def inherits_within(self, array: Symbol, iterations: Iterations, lower: Expr, upper: Expr) -> bool:
        """Whether an iteration may read a value from before it, at a first subscript between two bounds."""
        within = sets.where(index(0) - lower, upper - index(0))
        return any(_meets(piece, within) for piece in self._read_first(Variable(array), self._span(iterations)))

    def _escapes(self, root: Symbol) -> bool:
        """Whether it may be read under a name that the accesses do not follow."""
        uses = self._accesses(root).values() if "target" in root.attributes else ()
        accesses = (access for own in uses for access in own)
        return self.values.mentions.shares_storage(root) or any(
            isinstance(access.statement, PointerAssignment)
            or (access.dummy is not None and not access.dummy.attributes.isdisjoint(("target", "pointer")))
            for access in accesses
        )

    def _inflow(self, root: Symbol, iterations: Iterations) -> Inflow:
        span, liveness = self._span(iterations), self._liveness(root)
        if (liveness, span) not in self._exposed:
            self._exposed[liveness, span] = liveness.exposed(span)
        if not (exposed := self._exposed[liveness, span] & liveness.of(root)):
            return Inflow()
        writes = self._writes(root, iterations)
        written, inherited, seen = liveness.locations(writes), None, set[Variable]()
        for read, locations in liveness.reads_from(self._graph.nodes[span.start], exposed, span):
            assert read
            if locations & ~written:
                inherited = inherited or read.statement
            for variable in _shared_parts(read, writes) if locations & written else ():
                old = {} if variable in seen else self._read_first(variable, span)
                seen.add(variable)
                inherited = inherited or (read.statement if old else None)
                if old and iterations.loop and (cause := self._carried(variable, old, iterations.loop)):
                    return Inflow(inherited, cause if iterations.holds(cause) else read.statement)
        return Inflow(inherited)

    def _carried(self, variable: Variable, old: Exposed, loop: Loop) -> Statement | None:
        turns = [counter.turn for counter in self.values.counters(loop)]
        changed = self._analysed(variable, Changes, self._graph.turn(loop))
        return _overlap(old, changed, lambda pieces: [*computed_in(loop, pieces), *turns])

    def _may_see(self, read: Access, variable: Variable, iterations: Iterations) -> bool:
        """False if in some code that holds the read but not the iterations, what they write is written again first."""
        own = [iterations.loop] if iterations.loop else iterations.body
        changed = self._analysed(variable, Changes, self._graph.span(own))
        return all(
            _overlap(self._read_first(variable, span), changed, self._varying)
            for span in self._spans_around(read.statement, iterations)
        )

    def _spans_around(self, read: Statement, iterations: Iterations) -> Iterator[range]:
        if iterations.holds(read):
            yield self._span(iterations)
            return
        source: Element = iterations.loop or iterations.body[-1]
        first = iterations.loop or iterations.body[0]
        reader: Element = read
        while reader.parent and not reader.parent.holds(first):
            reader = reader.parent
            if reader in self._loops and isinstance(reader, Loop) and read is not reader.header:
                yield self._graph.turn(reader)
        body = reader.branch.body if reader.branch else []
        while source.parent and source.parent is not reader.parent:
            source = source.parent
        if reader in body and reader is not source:
            start = body.index(source) + 1 if source.branch is reader.branch and source.start < reader.start else 0
            yield self._graph.span(body[start : body.index(reader) + 1])

    def _varying(self, pieces: list[Piece]) -> list[Atom]:
        """The atoms that may stand for several values in one call of the routine."""

        def varies(atom: Atom) -> bool:
            if atom.home is None or atom.home is self._routine:
                return atom.kind == "turn"
            is_repeated = any(isinstance(outer, Loop | Forall) for outer in atom.home.ancestors())
            return is_repeated or bool(self.values.mentions.labels)

        return list(filter(varies, sets.atoms_in(pieces)))

    def _read_first(self, variable: Variable, span: range) -> Exposed:
        return self._analysed(variable, Uses, span)

    def _analysed(self, variable: Variable, kind: type[Uses], span: range) -> Exposed:
        if (variable, kind) not in self._analyses:
            bounds = None if self.values.mentions.shares_storage(variable.root) else self.values.bounds(variable)
            uses = kind(variable, self.values, False)
            analysis = None if bounds is None else Exposure(uses, box(bounds), self._questions.assumptions)
            self._analyses[variable, kind] = analysis
        if (variable, kind, span) not in self._sections:
            found: Exposed = dict.fromkeys(ALWAYS, self._routine.header)
            try:
                if analysis := self._analyses[variable, kind]:
                    found = analysis.within_bounds(self._questions.run(analysis.of(span)).exposed)
            except (Undecided, TooComplex, Refusal):
                pass
            self._sections[variable, kind, span] = found
        return self._sections[variable, kind, span]

    def _liveness(self, asked: Symbol) -> Liveness:
        """That of all scalars or of all arrays. Most arrays are shared out by their subscripts, and need none."""
        is_array = bool(asked.rank)
        if is_array not in self._by_kind:
            accesses: dict[Statement, list[Access]] = {}
            for root in (root for root in self._roots if bool(root.rank) == is_array):
                for statement, own in self._accesses(root).items():
                    accesses.setdefault(statement, []).extend(own)
            self._by_kind[is_array] = Liveness(self._graph, accesses)
        return self._by_kind[is_array]

    def _without_covered_reads(self, root: Symbol) -> Liveness:
        """The liveness of one variable, without the reads in the loops whose every turn has been shown to set it."""
        if root not in self._refined:
            accesses = dict(self._accesses(root))
            for statement, own in accesses.items():
                loop = next((outer for outer in statement.ancestors() if outer in self._loops), None)
                if not isinstance(loop, Loop) or statement is loop.header:
                    continue
                if not self.inflow(root, Iterations.of(loop)).inherited:
                    accesses[statement] = [access for access in own if not access.mode & Mode.READ]
            self._refined[root] = Liveness(self._graph, accesses)
        return self._refined[root]

    def _accesses(self, root: Symbol) -> dict[Statement, list[Access]]:
        return self.values.mentions.accesses(Variable(root))

    def _writes(self, root: Symbol, iterations: Iterations, with_header: bool = False) -> list[Access]:
        own = [iterations.loop] if iterations.loop and with_header else iterations.body
        span, accesses = self._graph.span(own) if own else range(0), self._accesses(root)
        statements = (node.statement for node in self._graph.nodes[span.start : span.stop] if node.statement)
        found = (access for statement in statements for access in accesses.get(statement, ()))
        return [access for access in found if access.mode & (Mode.WRITE | Mode.REPOINT)]

    def _span(self, iterations: Iterations) -> range:
        return self._graph.turn(iterations.loop) if iterations.loop else self._graph.span(iterations.body)

    def _ends(self, iterations: Iterations) -> list[Node]:
        """The nodes that control goes on to."""
        if iterations.loop:
            return [self._graph.after[iterations.loop]]
        span = self._span(iterations)
        targets = (target for node in self._graph.nodes[span.start : span.stop] for target, _ in node.successors)
        return [target for target in dict.fromkeys(targets) if target.number not in span]


def _shared_parts(read: Access, writes: list[Access]) -> list[Variable]:
    """What a read has in common with each of some writes."""
    written = dict.fromkeys(write.variable for write in writes if write.variable.overlaps(read.variable))
    return list(dict.fromkeys(read.variable if part.holds(read.variable) else part for part in written))


def _overlap(read: Exposed, changed: Exposed, varying: Callable[[list[Piece]], list[Atom]]) -> Statement | None:
    """A statement that may read a changed element, if each of the two has values of its own for the varying atoms."""
    try:
        written = list(for_some(changed, varying(list(changed))))
        pieces = for_some(read, varying(list(read))).items()
        return next((cause for piece, cause in pieces if _meets(piece, written)), None)
    except TooComplex:
        return next(iter(read.values()), None)


def _meets(piece: Piece, others: list[Piece]) -> bool:
    return not all(map(sets.is_empty, sets.intersection([piece], others)))

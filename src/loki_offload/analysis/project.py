"""One way in to all analyses of a set of sources. Each answer is worked out on first use."""

from __future__ import annotations

from functools import cached_property

from loki_offload.analysis.calls.call_tree import CallTree
from loki_offload.analysis.calls.callee_names import callee_names
from loki_offload.analysis.calls.invocations import Invocation, expression_types, invocation_of
from loki_offload.analysis.dataflow.graph import ControlFlowGraph
from loki_offload.analysis.effects.access import Access, Summary
from loki_offload.analysis.effects.linking import Linker
from loki_offload.analysis.effects.statements import Effects
from loki_offload.analysis.effects.summaries import Summaries
from loki_offload.analysis.incremental.digest_cache import DigestCache
from loki_offload.analysis.names.addresses import AddressedScopes
from loki_offload.analysis.names.designators import Designator, rank_of, resolve
from loki_offload.analysis.names.scopes import Meaning, Scope
from loki_offload.analysis.names.types import Type
from loki_offload.analysis.selection import NotingSelection, Selection, listed
from loki_offload.analysis.sources import Sources
from loki_offload.fortran.expressions import Keyword, Range, Reference
from loki_offload.fortran.nodes import Construct, Element, Expression, Statement
from loki_offload.fortran.units import Routine


class Project:
    """The sources as they stand between two passes. With `whole`, it is a `view` of that one."""

    def __init__(self, sources: Sources, selection: Selection, whole: Project | None = None) -> None:
        self.sources, self.selection = sources, selection
        self.scopes = AddressedScopes(sources)
        self.store = sources.store
        self.digests: DigestCache = whole.digests if whole else DigestCache(sources)
        self._linker: Linker = whole._linker if whole else Linker(self.digests)
        self.summaries = Summaries(self.scopes, self.digests, self._linker)
        self._graphs: dict[Routine, ControlFlowGraph] = {}
        self._is_view = whole is not None

    def view(self) -> Project:
        """The same code with name tables of its own and no call tree. Its `sources` show what it has looked up."""
        sources, whole = self.sources.view(), self.selection
        return Project(sources, NotingSelection({}, whole.default, whole.locations, whole, sources.asked), self)

    def follow(self, whole: Project) -> None:
        """Make a view that of changed code, in which all that it has looked up is as it was."""
        self.sources.follow(whole.sources)
        self.digests, self._linker = whole.digests, whole._linker
        self.summaries.follow(whole.digests, whole._linker)

    def release(self) -> None:
        """End the use of a view, and free all that it has found out."""
        for graph in self._graphs.values():
            for node in graph.nodes:
                del node.successors, node.predecessors
        self.scopes.release()
        self.sources.release()
        vars(self.summaries).clear()
        vars(self).clear()

    @cached_property
    def call_tree(self) -> CallTree:
        assert not self._is_view, "a task must be given what it needs of the call tree"
        with self.sources.stopwatch.phase("call tree"):
            return CallTree(self.selection, self.scopes, self.digests)

    def scope(self, owner: Construct) -> Scope:
        return self.scopes.of(owner)

    def lookup(self, name: str, place: Element) -> Meaning | None:
        """What a lower-case name means at a statement."""
        return self.scopes.lookup(name, place)

    def resolve(self, expression: Expression) -> Designator | None:
        """The data that an expression designates, if it does."""
        return resolve(expression, self.scopes) if isinstance(expression, Reference) else None

    def rank(self, expression: Expression) -> int | None:
        """None if it is not known."""
        rank = rank_of(expression, self.scopes)
        return self.type(expression).rank if rank is None and not isinstance(expression, Range | Keyword) else rank

    def type(self, expression: Expression) -> Type:
        """Its type, kind and rank, as far as they are known."""
        return expression_types(self.scopes).of(expression)

    def invocation(self, reference: Reference) -> Invocation | None:
        """What a function reference, or the `callee` of a CALL, reaches."""
        return invocation_of(reference, self.scopes)

    def excludes(self, invocation: Invocation) -> bool:
        """Whether a callee is disabled or blocked for its caller, or belongs to FIELD API."""
        caller = invocation.reference.statement.enclosing(Routine)
        keys = self.selection.keys_for(caller.qualified_name if caller else "")
        return listed(callee_names(invocation, self.scopes), self.selection.excluded_by(keys))

    def is_host_call(self, invocation: Invocation) -> bool:
        """Whether it is blocked only because `regions: auto` found it outside the block loops, and not by the user."""
        caller = invocation.reference.statement.enclosing(Routine)
        return invocation.name in self.selection.keys_for(caller.qualified_name if caller else "").get("host_calls", ())

    def effects(self, statement: Statement) -> Effects:
        return self.summaries.effects(statement)

    def accesses(self, *elements: Element) -> list[Access]:
        """All accesses in some statements and constructs, in source order."""
        statements = (statement for element in elements for statement in element.find(Statement))
        return [access for statement in statements for access in self.effects(statement).accesses]

    def control_flow(self, routine: Routine) -> ControlFlowGraph:
        if routine not in self._graphs:
            self.sources.read_whole(routine.source)
            self._graphs[routine] = ControlFlowGraph(routine)
        return self._graphs[routine]

    def summary(self, routine: Routine) -> Summary:
        return self.summaries.of(routine)

"""Which points of a routine can be reached without running certain statements, as far as its tests tell."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from contextlib import suppress

from loki_offload.analysis.dataflow.graph import Choice, ControlFlowGraph, Guard, Node
from loki_offload.analysis.dataflow.solver import Solver
from loki_offload.analysis.dataflow.variables import type_keyword
from loki_offload.analysis.project import Project
from loki_offload.diagnostics import Refusal
from loki_offload.fortran.constructs import If
from loki_offload.fortran.expressions import Reference, unbracketed
from loki_offload.fortran.nodes import Expression, Statement
from loki_offload.fortran.words import comparable
from loki_offload.symbolic import ALWAYS, Atom, Expr, Predicate, TooComplex, number, single
from loki_offload.symbolic.expr import make_atom
from loki_offload.symbolic.predicates import atoms_in, difference, union
from loki_offload.symbolic.reading import Reader, Truth, compared

IsSteady = Callable[[Expression, Iterable[Statement]], bool]
_MIRRORED = {">": "<", ">=": "<="}


class RepeatedTests(Reader):
    """Reads tests in terms of the unknowns in the IF conditions around some statements. Others tell nothing."""

    def __init__(self, statements: Iterable[Statement], project: Project, is_steady: IsSteady) -> None:
        self._project, self._is_steady = project, is_steady
        self._unknowns: dict[Atom, tuple[Expression, ...]] = {}
        self._is_collecting = True
        for construct in {outer for statement in statements for outer in statement.ancestors()}:
            for branch in construct.branches if isinstance(construct, If) else ():
                self.of(branch.header)
        self._is_collecting = False

    def of(self, header: Statement) -> Truth:
        is_test = isinstance(header.parent, If) and not header.line.spliced and "(" in header.mask
        with suppress(TooComplex, Refusal):
            if is_test and (self._is_collecting or self._unknowns) and self._is_steady(header.expressions[0], ()):
                return self.truth(header.expressions[0])
        return Truth()

    def after(self, statement: Statement, known: Predicate) -> Predicate:
        """What is still known once a statement has run."""
        unknowns = (atom for atom in atoms_in(known) if not atom.operands)
        changed = {atom for atom in unknowns if not all(self._is_steady(e, [statement]) for e in self._unknowns[atom])}
        if not changed:
            return known
        return union([tuple(limit for limit in piece if changed.isdisjoint(limit.atoms())) for piece in known])

    def leaf(self, expression: Expression) -> Expr | None:
        designator = self._project.resolve(expression)
        return self._unknown(expression) if designator and type_keyword(designator.symbol) == "integer" else None

    def is_intrinsic(self, call: Reference) -> bool:
        invocation = self._project.invocation(call)
        return invocation is not None and invocation.intrinsic

    def proposition(self, condition: Expression) -> Truth:
        return _is_set(self.exact(condition) or self._unknown(condition))

    def comparison(self, left: Expression, sign: str, right: Expression) -> Truth:
        if (truth := super().comparison(left, sign, right)) != Truth():
            return truth
        # Reals may be NaN, so `a < b` and `a >= b` are not each other's negation.
        if sign in _MIRRORED:
            left, sign, right = right, _MIRRORED[sign], left
        return _is_set(self._unknown(left, right, sign=sign))

    def _unknown(self, *parts: Expression, sign: str = "") -> Expr | None:
        atom = make_atom("unknown", sign.join(map(self._identity, parts)))
        if self._is_collecting:
            self._unknowns.setdefault(atom, parts)
        return single(atom) if atom in self._unknowns else None

    def _identity(self, expression: Expression) -> str:
        """Its text, and what each name in it stands for."""
        expression = unbracketed(expression)
        meanings = (self._project.lookup(name.name, name.statement) for name in expression.find(Reference))
        return f"{comparable(expression.code)} {[id(getattr(meaning, 'selector', meaning)) for meaning in meanings]}"


def reached_without(
    barriers: Collection[Node], starts: Iterable[Node], graph: ControlFlowGraph, tests: RepeatedTests, build: set[str]
) -> Collection[Node]:
    """The nodes on the paths from `starts` up to the barriers, where the preprocessor tests in `build` hold."""
    solver = Solver[Predicate](_either, range(len(graph.nodes)))
    for start in starts:
        solver.reach(start, ALWAYS)
    for node, known in solver:
        if node in barriers:
            continue
        if statement := graph.running_at(node):
            known = tests.after(statement, known)
        for successor, guard in node.successors:
            if possible := _along(guard, known, graph, tests, build):
                solver.reach(successor, possible)
    return solver.states.keys()


def _along(guard: Guard, known: Predicate, graph: ControlFlowGraph, tests: RepeatedTests, build: set[str]) -> Predicate:
    if isinstance(guard, Choice):
        compiled = [branch for branch in guard.branches if branch.test in build]
        return known if not compiled or guard.branch in compiled else ()
    if guard is None or guard.header.parent in graph.irregular:
        return known
    truth = tests.of(guard.header)
    with suppress(TooComplex):
        return difference(known, truth.fails if guard.outcome else truth.holds)
    return known


def _either(first: Predicate, second: Predicate) -> Predicate:
    with suppress(TooComplex):
        return union(first, second)
    return ALWAYS


def _is_set(flag: Expr | None) -> Truth:
    return compared(flag, ">", number(0)) if flag else Truth()

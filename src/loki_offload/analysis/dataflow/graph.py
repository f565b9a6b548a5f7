"""The control-flow graph of a routine."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from itertools import groupby, pairwise
from typing import NamedTuple

from loki_offload.fortran.conditions import Condition
from loki_offload.fortran.constructs import Forall, If, Loop, Select, SelectType
from loki_offload.fortran.declarations import Declaration
from loki_offload.fortran.jumps import jump_target
from loki_offload.fortran.nodes import Construct, Element, Statement
from loki_offload.fortran.statements import Assignment, Include, Jump, Preprocessor, Unknown, jump_labels
from loki_offload.fortran.units import Routine


class Test(NamedTuple):
    """An edge is taken if the condition of an IF, or the match of a CASE, comes out so."""

    header: Statement
    outcome: bool


class Choice(NamedTuple):
    """An edge is taken in the builds that compile one branch of a conditional, or with None, none of them."""

    branch: Condition | None
    branches: tuple[Condition, ...]


Guard = Test | Choice | None


class Node:
    """A statement, or a point between statements. Nodes are numbered in source order."""

    __slots__ = ("number", "predecessors", "statement", "successors")

    def __init__(self, number: int, statement: Statement | None) -> None:
        self.number, self.statement = number, statement
        self.successors: list[tuple[Node, Guard]] = []
        self.predecessors: list[Node] = []

    def __repr__(self) -> str:
        return f"Node({self.number}, {self.statement!r})"


_Loose = list[tuple[Node, Guard]]  # edges that lead to whatever comes next
_WITHOUT_JUMPS = frozenset((Assignment, Declaration))


class ControlFlowGraph:
    """It has every path that any build can take. A statement that cannot be read may jump anywhere.

    Each construct ends in a point of its own, `after`. A turn of a loop starts at its `top` and ends at its `latch`.
    `irregular` has the constructs whose headers or ends differ from build to build; their guards cannot be relied on.
    """

    def __init__(self, routine: Routine) -> None:
        self.routine = routine
        self.nodes: list[Node] = []
        self.node_of: dict[Statement, Node] = {}
        self.top: dict[Construct, Node] = {}
        self.latch: dict[Construct, Node] = {}
        self.after: dict[Construct, Node] = {}
        self.irregular: set[Construct] = {routine} if routine.irregular or routine.problems else set()
        self._spans: dict[Element, range] = {}
        self._jumps: list[Node] = []
        self._has_one_entry: dict[range, bool] = {}
        self._stepping: dict[Node, Statement] = {}
        self._is_one_build = not any(statement.line.conditions for statement in routine.statements)
        self.entry = self._add([], routine.header)
        self.exit = self._add(self._sequence(routine.body, len(routine.conditions), [(self.entry, None)]))
        self._spans[routine] = range(self.exit.number)
        self._add_jumps()

    def span(self, elements: Sequence[Element]) -> range:
        """The numbers of the nodes of some neighbouring elements. Control enters at the first."""
        return range(self._spans[elements[0]].start, self._spans[elements[-1]].stop)

    def turn(self, loop: Construct) -> range:
        """The numbers of the nodes that one turn of a loop goes through before its latch."""
        return range(self.top[loop].number, self.latch[loop].number)

    def running_at(self, node: Node) -> Statement | None:
        """Its statement. That of a latch is the loop's header, which steps the counter there."""
        return node.statement or self._stepping.get(node)

    def has_one_entry(self, span: range) -> bool:
        """Whether control comes to some nodes through the first alone."""
        if span not in self._has_one_entry:
            inner = self.nodes[span.start + 1 : span.stop]
            self._has_one_entry[span] = all(earlier.number in span for node in inner for earlier in node.predecessors)
        return self._has_one_entry[span]

    @cached_property
    def straight_until(self) -> list[int]:
        """For each node, the last number that control surely goes on to, node by node and with no path joining it."""
        ends = list(range(len(self.nodes)))
        for node, following in reversed(list(pairwise(self.nodes))):
            is_header = node.statement and node.statement.branch and node.statement.branch.header is node.statement
            if not is_header and node.successors == [(following, None)] and following.predecessors == [node]:
                ends[node.number] = ends[following.number]
        return ends

    def _add(self, loose: _Loose, statement: Statement | None = None) -> Node:
        node = Node(len(self.nodes), statement)
        self.nodes.append(node)
        if statement:
            self.node_of[statement] = node
            self._spans[statement] = range(node.number, node.number + 1)
        for earlier, guard in loose:
            earlier.successors.append((node, guard))
            node.predecessors.append(earlier)
        return node

    def _sequence(self, body: Sequence[Element], depth: int, loose: _Loose) -> _Loose:
        for conditional, group in [(None, body)] if self._is_one_build else _by_conditional(body, depth):
            if conditional is None:
                for element in group:
                    loose = self._element(element, loose)
            else:
                loose = self._conditional(list(group), depth, loose)
        return loose

    def _conditional(self, body: list[Element], depth: int, loose: _Loose) -> _Loose:
        fork, loose = self._add(loose), []
        branches: dict[Condition, list[Element]] = {}
        condition = body[0].conditions[depth]
        for element in body:
            condition = element.conditions[depth] if _is_code(element) else condition
            branches.setdefault(condition, []).append(element)
        for condition, elements in branches.items():
            loose += self._sequence(elements, depth + 1, [(fork, Choice(condition, tuple(branches)))])
        return loose if _is_exhaustive(list(branches)) else [*loose, (fork, Choice(None, tuple(branches)))]

    def _element(self, element: Element, loose: _Loose) -> _Loose:
        if type(element) in _WITHOUT_JUMPS and isinstance(element, Statement) and not element.line.openmp_only:
            return [(self._add(loose, element), None)]
        start = len(self.nodes)
        skipping: _Loose = []
        if element.first.line.openmp_only and element.first.executable:
            loose = skipping = [(self._add(loose), None)]
        if isinstance(element, Construct) and not element.is_unit:
            self.after[element] = self._add(self._construct(element, loose))
            loose = [(self.after[element], None)]
        elif isinstance(element, Statement) and not isinstance(element, Preprocessor):
            loose = self._statement(element, loose)
        self._spans[element] = range(start, len(self.nodes))
        return [*loose, *skipping]

    def _statement(self, statement: Statement, loose: _Loose) -> _Loose:
        node = self._add(loose, statement)
        if isinstance(statement, Jump | Unknown | Include) or jump_labels(statement):
            self._jumps.append(node)
        if not isinstance(statement, Jump):
            return [(node, None)]
        is_computed = statement.keyword == "goto" and not statement.mask.partition("to")[2].strip().isdigit()
        return [(node, None)] if is_computed else []

    def _construct(self, construct: Construct, loose: _Loose) -> _Loose:
        ends = [branch.header for branch in construct.branches] + ([construct.footer] if construct.footer else [])
        is_optional = not construct.inline and any(end.line.openmp_only for end in ends)
        conditions = construct.header.line.conditions
        if is_optional or any(end.line.conditions != conditions or end.line.spliced for end in ends):
            self.irregular.add(construct)
        if isinstance(construct, Loop | Forall):
            return self._loop(construct, loose)
        depth, taken = len(construct.conditions), list[tuple[Node, Guard]]()
        for branch in construct.branches:
            header = branch.header
            node = self._add(loose, header)
            is_choice = isinstance(construct, Select | SelectType) and header is not construct.header
            if not (isinstance(construct, If) or is_choice):
                loose = self._sequence(branch.body, depth, [(node, None)])
            elif isinstance(construct, SelectType) or "(" in header.mask:
                taken += self._sequence(branch.body, depth, [(node, Test(header, True))])
                loose = [(node, Test(header, False))]
            else:
                taken += self._sequence(branch.body, depth, [(node, None)])
                # A CASE DEFAULT need not come last.
                loose = [] if branch is construct.branches[-1] else [(node, None)]
            if construct in self.irregular:  # in another build, a branch may run on into the next or not be there
                loose = [*loose, *taken, (node, None)]
        if isinstance(construct, Select) and construct.exhaustive and construct not in self.irregular:
            loose = []
        return self._footer(construct, [*taken, *loose])

    def _loop(self, loop: Construct, loose: _Loose) -> _Loose:
        header = self._add(loose, loop.header)
        top = self.top[loop] = self._add([(header, None)])
        turn = self._sequence(loop.body, len(loop.conditions), [(top, None)])
        latch = self.latch[loop] = self._add(self._footer(loop, turn))
        self._stepping[latch] = loop.header
        before_bracket = loop.header.mask.partition("(")[0].rstrip()
        if isinstance(loop, Forall) or "=" in before_bracket or before_bracket.endswith("concurrent"):
            _connect([(latch, None)], top)
            return [(header, None), (latch, None)]
        _connect([(latch, None)], header)
        return [(header, None)] if "(" in loop.header.mask else []

    def _footer(self, construct: Construct, loose: _Loose) -> _Loose:
        return [(self._add(loose, construct.footer), None)] if construct.footer else loose

    def _add_jumps(self) -> None:
        labelled: dict[int | None, list[Node]] = {}
        for statement, node in self.node_of.items() if self._jumps else ():
            if statement.label is not None:
                labelled.setdefault(statement.label, []).append(node)
        if self.routine.footer and self.routine.footer.label is not None:
            labelled[self.routine.footer.label] = [self.exit]
        for node in self._jumps:
            for target in self._targets(node, labelled):
                _connect([(node, None)], target)

    def _targets(self, node: Node, labelled: dict[int | None, list[Node]]) -> list[Node]:
        statement = node.statement
        assert statement
        keyword = statement.keyword if isinstance(statement, Jump) else ""
        if labels := jump_labels(statement):
            return [target for label in labels for target in labelled.get(label, ())]
        if keyword == "return":
            return [self.exit]
        construct = jump_target(statement)
        if construct and (target := (self.after if keyword == "exit" else self.latch).get(construct)):
            return [target]
        is_declaring = isinstance(statement, Include) and not any(
            earlier.statement and earlier.statement.executable for earlier in self.nodes[: node.number]
        )
        if keyword.endswith("stop") or is_declaring:
            return []
        around = (points.get(outer) for outer in statement.ancestors() for points in (self.after, self.latch))
        return [self.exit, *filter(None, around), *(target for nodes in labelled.values() for target in nodes)]


def _connect(loose: _Loose, target: Node) -> None:
    for node, guard in loose:
        node.successors.append((target, guard))
        target.predecessors.append(node)


def _is_code(element: Element) -> bool:
    return not isinstance(element, Preprocessor)


def _by_conditional(body: Sequence[Element], depth: int) -> list[tuple[int | None, list[Element]]]:
    """The runs of a body that belong to one conditional nested `depth` deep, or to none."""
    keys: list[int | None] = [
        element.conditions[depth].conditional if _is_code(element) and len(element.conditions) > depth else None
        for element in body
    ]
    # A preprocessor line belongs to a conditional if it stands between two statements of that.
    places = [place for place, element in enumerate(body) if _is_code(element)]
    for earlier, later in pairwise(places):
        if keys[earlier] == keys[later]:
            keys[earlier:later] = [keys[earlier]] * (later - earlier)
    runs = groupby(zip(keys, body, strict=True), lambda pair: pair[0])
    return [(key, [element for _, element in run]) for key, run in runs]


def _is_exhaustive(branches: list[Condition]) -> bool:
    first, *others = (branch.test for branch in branches)
    none_so_far = f"!({first})"
    for test in others[:-1]:
        none_so_far += " && !" + test.removeprefix(f"{none_so_far} && ")
    return others[-1:] == [none_so_far]

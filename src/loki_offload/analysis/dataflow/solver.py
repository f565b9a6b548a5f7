"""The worklist solver that every dataflow analysis runs on."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from heapq import heappop, heappush
from typing import Generic, TypeVar

from loki_offload.analysis.dataflow.graph import Node

State = TypeVar("State")


class Solver(Generic[State]):
    """Iterate over it to get each node whose state has changed, and pass new states on with `reach`.

    `join` combines the states of two paths, and must come to rest. Nodes come in source order, or with `backward` in
    the reverse, so code without loops is gone through once. Those outside `span` only collect states.
    """

    def __init__(self, join: Callable[[State, State], State], span: range, backward: bool = False) -> None:
        self.states: dict[Node, State] = {}
        self._join, self._span, self._sign = join, span, -1 if backward else 1
        self._queue: list[int] = []
        self._pending: dict[int, Node] = {}

    def reach(self, node: Node, state: State) -> None:
        if node in self.states:
            state = self._join(self.states[node], state)
            if state == self.states[node]:
                return
        self.states[node] = state
        if node.number in self._span and (key := node.number * self._sign) not in self._pending:
            self._pending[key] = node
            heappush(self._queue, key)

    @property
    def is_idle(self) -> bool:
        """Whether no other node is waiting for its turn."""
        return not self._queue

    def __iter__(self) -> Iterator[tuple[Node, State]]:
        while self._queue:
            node = self._pending.pop(heappop(self._queue))
            yield node, self.states[node]

"""What is known at one point of a routine about stale variables."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from loki_offload.analysis import Symbol

from .formulas import names_in
from .pieces import WHOLE, Piece, added


@dataclass
class State:
    stale: dict[Symbol, frozenset[Piece]] = field(default_factory=dict)  # with what has been written since
    guards: frozenset[str] = frozenset()

    def copy(self, guards: Iterable[str] = ()) -> State:
        return State(dict(self.stale), self.guards.union(guards))

    def mark(self, symbols: Iterable[Symbol]) -> None:
        self.stale.update(dict.fromkeys(symbols, frozenset()))

    def write(self, symbol: Symbol, piece: Piece) -> None:
        if symbol in self.stale:
            self.stale[symbol] = added(self.stale[symbol], piece)
            if WHOLE in self.stale[symbol]:
                del self.stale[symbol]

    def forget(self, names: frozenset[str]) -> None:
        """Drop what was known in terms of variables that change."""
        self.guards = frozenset(guard for guard in self.guards if names.isdisjoint(names_in(guard)))
        for symbol, pieces in self.stale.items():
            if pieces:
                self.stale[symbol] = frozenset(each for each in pieces if names.isdisjoint(each.names))


def join(states: list[State | None]) -> State | None:
    """What is sure whichever of some paths was taken. None is a path that never arrives."""
    arrived = [state for state in states if state is not None]
    if len(arrived) < 2:
        return arrived[0].copy() if arrived else None
    joined = State({}, frozenset.intersection(*(state.guards for state in arrived)))
    for symbol in dict.fromkeys(symbol for state in arrived for symbol in state.stale):
        known = [state.stale[symbol] for state in arrived if symbol in state.stale]
        joined.stale[symbol] = (
            known[0]
            if len(set(known)) == 1
            else frozenset(
                piece
                for piece in frozenset().union(*known)
                if all(any(each.guards <= piece.guards and each.holds(piece) for each in some) for some in known)
            )
        )
    return joined


def take_over(state: State, path: State, guards: Iterable[str]) -> None:
    """Keep what only one path has written, under the guards that select that path."""
    for symbol, sure in list(state.stale.items()):
        for piece in path.stale.get(symbol, frozenset([WHOLE])) - sure:
            state.write(symbol, piece.under(guards))

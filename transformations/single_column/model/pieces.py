"""Rectangular parts of a variable that are known to have been written."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

from .formulas import Linear, names_in

Interval = tuple[Linear, Linear]
AtLeastZero = Callable[[Linear], bool]


class Piece(NamedTuple):
    """A member and a range for each dimension, written if all the guards hold. The default is the whole variable."""

    members: tuple[str, ...] = ()
    box: tuple[Interval, ...] = ()
    guards: frozenset[str] = frozenset()

    @property
    def names(self) -> frozenset[str]:
        ends = (end.names for interval in self.box for end in interval)
        return frozenset().union(*ends, *(names_in(guard) for guard in self.guards if guard[0] not in "#?"))

    def under(self, guards: Iterable[str]) -> Piece:
        return self._replace(guards=self.guards.union(guards))

    def holds(self, other: Piece, declared: tuple[Interval, ...] = (), known: AtLeastZero | None = None) -> bool:
        """Whether it takes in another, guards aside. Subscripts are trusted to stay within the declared bounds."""
        if other.members[: len(self.members)] != self.members or len(other.box) < len(self.box):
            return False
        known = known or is_natural
        for axis, (low, high) in enumerate(self.box):
            first, last = declared[axis] if declared else (None, None)
            if not (low == first or known(other.box[axis][0].minus(low))):
                return False
            if not (high == last or known(high.minus(other.box[axis][1]))):
                return False
        return True

    def swept(self, variable: str, span: Interval) -> Piece | None:
        """All that it covers as a loop variable goes through a span, if that is a piece again."""
        moving = [axis for axis, ends in enumerate(self.box) if variable in ends[0].names | ends[1].names]
        if len(moving) != 1:
            return None
        low, high = self.box[moving[0]]
        if low != high or abs(low.factor(variable)) != 1:
            return None
        first, last = span if low.factor(variable) > 0 else span[::-1]
        return self._with(moving[0], (low.at(variable, first), low.at(variable, last)))

    def joined(self, other: Piece) -> Piece | None:
        """The two as one, if they touch."""
        if self.members != other.members or len(self.box) != len(other.box):
            return None
        differing = [axis for axis in range(len(self.box)) if self.box[axis] != other.box[axis]]
        if self.guards != other.guards:
            one, two = sorted(self.guards ^ other.guards, key=len) if len(self.guards ^ other.guards) == 2 else "--"
            opposite = not differing and two in (f"#!({one[1:]})", f".not.({one})")
            return self._replace(guards=self.guards & other.guards) if opposite else None
        if len(differing) == 1:
            mine, theirs = self.box[differing[0]], other.box[differing[0]]
            for left, right in ((mine, theirs), (theirs, mine)):
                if left[1].plus(1) == right[0]:
                    return self._with(differing[0], (left[0], right[1]))
        return None

    def _with(self, axis: int, interval: Interval) -> Piece:
        return self._replace(box=(*self.box[:axis], interval, *self.box[axis + 1 :]))


WHOLE = Piece()


def is_natural(form: Linear) -> bool:
    return not form.terms and form.constant >= 0


def added(pieces: frozenset[Piece], piece: Piece) -> frozenset[Piece]:
    """The pieces with one more, grown by those that it touches. They stay too, as they may outlast it."""
    others = sorted(pieces, key=lambda each: (each.members, each.box, sorted(each.guards)))
    while touching := next(((each, both) for each in others if (both := piece.joined(each))), None):
        pieces |= {piece}
        others.remove(touching[0])
        piece = touching[1]
    return pieces | {piece}

"""Puts whole lines in another order, with the edits that were meant for them."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from operator import attrgetter

from loki_offload.fortran.edits import Edit
from loki_offload.fortran.nodes import Element, Statement
from loki_offload.fortran.style import indent_step, indentation, laid_out

_START = attrgetter("start")
_REST_OF_LINE = re.compile(r"[ \t]*[!\r\n]")
_HINT = re.compile(r"^(?:[ \t]*!|[c*])(?:(?:dir|dec|gcc|nec|pgi)\$|ocl ).*\n", re.I | re.M)


def gap_start(element: Element) -> int:
    """Where the comments and blank lines before an element start."""
    branch = element.branch
    assert branch
    place = branch.body.index(element)
    return element.source.next_line((branch.body[place - 1] if place else branch.header).end)


def without_hints(element: Element) -> Iterator[Edit]:
    """Remove the comments before a loop that tell some compiler how to treat it."""
    hints = _HINT.finditer(element.source.text, gap_start(element), element.start)
    return (Edit(element.source, *hint.span(), "") for hint in hints)


def has_own_lines(statement: Statement) -> bool:
    """Whether nothing but a comment shares its lines, not even a label or a preprocessor line."""
    source = statement.source
    is_first = not source.text[source.line_start(statement.start) : statement.start].strip()
    return is_first and not statement.line.spliced and _REST_OF_LINE.match(source.text, statement.end) is not None


class Rearrangement:
    """New content for the lines from `start` to `end`, made of their own text and of new lines.

    Messages still name the lines that the text came from. Of `edits`, those within a span go wherever it does.
    """

    def __init__(self, near: Element, start: int, end: int, edits: Iterable[Edit] = ()) -> None:
        self._near, self._source, self._start, self._end = near, near.source, start, end
        self._margin, self._step = indentation(near), indent_step(near)
        given = list(edits)
        given += dict.fromkeys(need for edit in given for need in edit.needs)

        def is_inside(edit: Edit) -> bool:
            """What is inserted after the statement before these lines stays with that."""
            return start <= edit.start < end and not (edit.end == start and edit.order < 0)

        outside = (edit for edit in given if not is_inside(edit))
        self._outside = [replace(edit, needs=()) if edit.needs else edit for edit in outside]
        self._inside = sorted(filter(is_inside, given), key=lambda edit: (edit.start, edit.end, edit.order))
        self._pieces: list[Edit] = []

    def write(self, line: str, levels: int, origin: Element) -> None:
        text = laid_out(self._near, [line], self._margin + self._step * levels)
        self._pieces.append(Edit(self._source, self._start, self._start, text, origin=origin.start))

    def take(self, start: int, end: int, levels: int = 0) -> None:
        """Go on with some of the old lines, moved sideways."""
        with self._shifted(levels * len(self._step.expandtabs())):
            first, stop = (bisect_left(self._inside, place, key=_START) for place in (start, end))
            for edit in self._inside[first:stop]:
                self._copy(start, edit.start)
                origin = edit.start if edit.origin is None else edit.origin
                rest = origin, edit.verbatim, edit.shift, edit.copied_from, edit.moved
                self._pieces.append(Edit(self._source, self._start, self._start, edit.text, 0, (), *rest))
                start = max(start, edit.end)
            self._copy(start, end)

    def edits(self) -> list[Edit]:
        return [*self._outside, *self._pieces, Edit(self._source, self._start, self._end, "")]

    def _copy(self, start: int, end: int) -> None:
        if text := self._source.text[start:end]:
            piece = Edit(self._source, self._start, self._start, text, origin=start, verbatim=True, moved=True)
            self._pieces.append(piece)

    @contextmanager
    def _shifted(self, columns: int) -> Iterator[None]:
        self._pieces.append(Edit(self._source, self._start, self._start, "", shift=columns))
        yield
        self._pieces.append(Edit(self._source, self._start, self._start, "", shift=-columns))

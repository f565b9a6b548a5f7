"""Cuts a text into runs of whole lines that can be kept or replaced one by one."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from loki_offload.fortran import Source
from loki_offload.fortran.reader import Line, read_lines

_COMMENT = re.compile(r"!(?!\$)[^\r\n]*")


@dataclass(eq=False)
class Piece:
    """The lines of a statement, with any others that share them; or one line that has no statement."""

    source: Source
    start: int
    end: int
    lines: list[Line] = field(default_factory=list)

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]

    @property
    def comments(self) -> list[str]:
        """Its comments, spelt as in free form."""
        text = self.text
        if not self.lines:
            if self.source.fixed_form and text[0] in "cC*dD":
                return [f"!{text[1:].rstrip()}"]
            return [text.strip()] if text.lstrip().startswith("!") else []
        if "!" not in text:
            return []
        found, position = [], self.start
        for line in self.lines:
            ends = [*(index for index, _ in line.pieces[1:]), len(line.code)]
            for (index, offset), end in zip(line.pieces, ends, strict=True):
                found += _COMMENT.findall(self.source.text, position, offset)
                position = min(offset + end - index, self.source.line_end(offset))  # an open string is padded
        return [comment.rstrip() for comment in (*found, *_COMMENT.findall(self.source.text, position, self.end))]


def pieces_of(source: Source) -> list[Piece]:
    pieces: list[Piece] = []
    position = source.line_starts[0]
    for line in read_lines(source):
        start = source.line_start(line.pieces[0][1])
        if start >= position:
            pieces += _single_lines(source, position, start)
            pieces.append(Piece(source, start, start))
        position = max(position, source.next_line(max(line.offset(len(line.code) - 1), line.pieces[-1][1])))
        pieces[-1].lines.append(line)
        pieces[-1].end = position
    return [*pieces, *_single_lines(source, position, len(source.text))]


def _single_lines(source: Source, start: int, end: int) -> Iterator[Piece]:
    while start < end:
        yield Piece(source, start, start := source.next_line(start))

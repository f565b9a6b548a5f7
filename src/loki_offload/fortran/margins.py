"""Moves lines sideways when a construct has been put around them or taken away."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise

from loki_offload.fortran.reader import code_end
from loki_offload.fortran.source import Source


def margin_changes(source: Source, shifts: Sequence[tuple[int, int]]) -> Iterator[tuple[int, int, str]]:
    """Which spans give way to which blanks. Each shift, in order, has an offset and moves all lines from there on.

    Columns have a meaning in fixed form, which therefore stays as it is.
    """
    columns, quote, is_continued = 0, "", False
    for (begin, shift), (end, _) in pairwise(() if source.fixed_form else shifts):
        columns += shift
        start = begin if begin == source.line_start(begin) else source.next_line(begin)
        while columns and start < end:
            line = source.text[start : source.line_end(start)]
            code = line.lstrip()
            margin = line[: len(line) - len(code)]
            is_flush_comment = line.startswith("!") and not line.startswith("!$")
            is_string = quote and not code.startswith("&")  # its blanks would be part of the value
            if code and not (code.startswith("#") or is_flush_comment or is_string):
                if columns > 0:
                    yield start + len(margin), start + len(margin), " " * columns
                elif (kept := _narrowed(margin, -columns)) or not is_continued:  # a blank may part two words
                    yield start + len(kept), start + len(margin), ""
            if code and not code.startswith(("#", "!")):
                stop, quote = code_end(line, 0, quote)
                is_continued = line[:stop].rstrip().endswith("&")
            start = source.next_line(start)


def _narrowed(margin: str, columns: int) -> str:
    width = max(0, len(margin.expandtabs()) - columns)
    while len(margin.expandtabs()) > width:
        margin = margin[:-1]
    return margin

"""Moves lines to the right when a new construct has been put around them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise

from loki_offload.fortran.reader import code_end
from loki_offload.fortran.source import Source


def wider_margins(source: Source, shifts: Sequence[tuple[int, int]]) -> Iterator[tuple[int, str]]:
    """Where to add which blanks. Each shift, in order, has an offset and adds to the margin of all lines from there on.

    Columns have a meaning in fixed form, which therefore stays as it is.
    """
    columns, quote = 0, ""
    for (begin, shift), (end, _) in pairwise(() if source.fixed_form else shifts):
        columns += shift
        start = begin if begin == source.line_start(begin) else source.next_line(begin)
        while columns > 0 and start < end:
            line = source.text[start : source.line_end(start)]
            code = line.lstrip()
            is_flush_comment = line.startswith("!") and not line.startswith("!$")
            is_string = quote and not code.startswith("&")  # its blanks would be part of the value
            if code and not (code.startswith("#") or is_flush_comment or is_string):
                yield start + len(line) - len(code), " " * columns
            if code and not code.startswith(("#", "!")):
                quote = code_end(line, 0, quote)[1]
            start = source.next_line(start)

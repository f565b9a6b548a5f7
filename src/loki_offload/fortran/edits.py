"""Splices of source text: all that a pass hands back."""

from __future__ import annotations

import re
from bisect import bisect
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import accumulate
from operator import attrgetter

from loki_offload.diagnostics import Diagnostic, Refusal
from loki_offload.fortran.margins import margin_changes
from loki_offload.fortran.reader import ends_at_column_72, read_lines
from loki_offload.fortran.source import Origins, Source
from loki_offload.fortran.wrapping import line_breaks

Span = tuple[int, int]
_MASKED_STRING = re.compile(r"' *'")


@dataclass(frozen=True, slots=True)
class Edit:
    """Put `text` in the place of `source.text[start:end]`.

    Insertions at one offset go by `order`, then in the order given. `needs` are edits that make room, such as
    opening up a one-line IF; each is applied once however many edits need it.
    """

    source: Source
    start: int
    end: int
    text: str
    order: int = 0
    needs: tuple[Edit, ...] = ()
    origin: int | None = None  # the offset that messages about the new text should name
    verbatim: bool = False  # the user's own lines, which are not broken however long
    shift: int = 0  # the columns that all lines after `text` move to the right, until another edit moves them back
    copied_from: Source | None = None  # the file that `text` is the whole of, and that messages about it should name
    moved: bool = False  # `text` is that at `origin`, line for line


def apply_edits(source: Source, edits: Iterable[Edit]) -> Source:
    """The edited source, with the lines that grew too long broken."""
    given = [edit for edit in edits if edit.text or edit.end > edit.start or edit.needs or edit.shift]
    needed = dict.fromkeys(need for edit in given for need in edit.needs)
    given += needed
    columns = *_without_sequence_numbers(source, given), *_with_open_strings_in_place(source, given)
    edited, touched, shifts = _splice(source, [*given, *columns])
    if margins := list(margin_changes(edited, shifts)):
        edited, touched = _with_margins(edited, margins, touched)
    breaks = [Edit(edited, *each) for each in line_breaks(edited, touched)]
    return _splice(edited, breaks)[0] if breaks else edited


def _with_margins(
    source: Source, margins: list[tuple[int, int, str]], touched: list[Span]
) -> tuple[Source, list[Span]]:
    """There is a change for most lines, each in order and apart from the others, so none is made an Edit."""
    places = [end for _, end, _ in margins]
    added = [0, *accumulate(len(blanks) - (end - start) for start, end, blanks in margins)]
    moved = [(start + added[bisect(places, start)], end + added[bisect(places, end)]) for start, end in touched]
    earlier, pieces, origins, position = source.as_origin(), list[str](), [], 0
    for (start, end, blanks), shift in zip(margins, added, strict=False):
        pieces += source.text[position:start], blanks
        origins.append((position + shift, earlier, position, True))
        if blanks:
            origins.append((start + shift, earlier, start, False))
            moved.append((start + shift, start + shift + len(blanks)))
        position = end
    origins.append((position + added[-1], earlier, position, True))
    return replace(source, text="".join([*pieces, source.text[position:]]), origins=Origins(origins)), sorted(moved)


def _without_sequence_numbers(source: Source, edits: list[Edit]) -> Iterator[Edit]:
    """An edit within a fixed-form line would shift its columns 73 to 80 into the code."""
    inside = (place for edit in edits if source.fixed_form for place in (edit.start, edit.end))
    for start in {source.line_start(place) for place in inside if place > source.line_start(place)}:
        line = source.text[start : source.line_end(start)]
        begin, end = start + len(line[:72].rstrip()), start + len(line)
        if ends_at_column_72(line) and not any(edit.start < end and begin < edit.end for edit in edits):
            yield Edit(source, begin, end, "")


def _with_open_strings_in_place(source: Source, edits: list[Edit]) -> Iterator[Edit]:
    """A fixed-form string that goes on in the next line has blanks up to column 72, so it must keep its column."""
    rests = (source.text[edit.end : source.line_end(edit.end)] for edit in edits if source.fixed_form)
    for line in read_lines(source) if any("'" in rest or '"' in rest for rest in rests) else ():
        for string in _MASKED_STRING.finditer(line.mask) if line.pieces[1:] and not line.kind else ():
            place = line.offset(string.start())
            start, end = source.line_start(place), source.line_end(place)
            near = [edit for edit in edits if start < edit.end and edit.start < end]
            if near and line.offset(string.end() - 1) > end and all(edit.end <= place for edit in near):
                yield Edit(source, place, place, source.newline(start) + "     &".ljust(place - start), order=400)


def _splice(source: Source, edits: list[Edit]) -> tuple[Source, list[Span], list[tuple[int, int]]]:
    """With the spans of new text, and the place and amount of each shift."""
    pieces: list[str] = []
    origins: list[tuple[int, Source, int, bool]] = []
    touched, shifts = [], []
    position = length = 0
    previous, earlier = None, source.as_origin()
    for edit in sorted(edits, key=attrgetter("start", "end", "order")):
        if edit.shift and not edit.text and edit.start == edit.end < position:
            shifts.append((length, edit.shift))
            continue
        if edit.start < position and edit == previous:
            continue
        if edit.start < position:
            message = "one pass changes this text in two ways at once"
            way_out = "put each statement here on a line of its own, and report this to the author of the pass"
            raise Refusal(Diagnostic("overlapping-edits", message, source.locate(edit.start), way_out))
        kept = source.text[position : edit.start]
        if kept:
            origins.append((length, earlier, position, True))
        length += len(kept)
        if edit.copied_from:
            origins.append((length, edit.copied_from.as_origin(), edit.copied_from.line_start(0), True))
        elif edit.text:
            origins.append((length, earlier, edit.start if edit.origin is None else edit.origin, edit.moved))
        if not edit.verbatim:
            touched.append((length, length + len(edit.text)))
        length += len(edit.text)
        if edit.shift:
            shifts.append((length, edit.shift))
        pieces += [kept, edit.text]
        position, previous = edit.end, edit
    origins.append((length, earlier, position, True))
    return replace(source, text="".join([*pieces, source.text[position:]]), origins=Origins(origins)), touched, shifts

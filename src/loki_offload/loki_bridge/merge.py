"""Turns what a pass made of a file into edits. A statement that it left alone keeps the user's bytes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher

from loki_offload.diagnostics import Diagnostic, Refusal
from loki_offload.fortran import Edit
from loki_offload.fortran.classify import assignment_kind, simple_kind
from loki_offload.fortran.reader import Line
from loki_offload.loki_bridge.guard import PREPROCESS
from loki_offload.loki_bridge.handed import Handed, Row, is_access
from loki_offload.loki_bridge.pieces import Piece
from loki_offload.loki_bridge.printout import Printout, kept_number
from loki_offload.loki_bridge.shields import MARK


@dataclass(frozen=True)
class _Entry:
    """A piece that Loki printed. `key` is what it is matched by; `original` is the user's text that it stands for."""

    key: str
    piece: Piece
    original: Piece | None = None


class Merge:
    """Whatever is matched, the outcome has the result's statements in the result's order, as the guard has shown
    that each statement kept means the same as its reprint."""

    def __init__(self, handed: Handed, reprint: Printout, pairs: list[tuple[Row, Line]], result: Printout) -> None:
        self._handed, self._source = handed, handed.source
        self._stubs: dict[int, list[str]] = {}
        self._access_kept = self._can_keep_access(reprint, result)
        keys = {id(entry.piece.lines[0]): entry.key for entry in self._entries_of(reprint) if entry.piece.lines}
        self._entries = list(self._entries_of(result))
        self._keys: dict[Piece, list[str]] = defaultdict(list)
        for row, line in pairs:
            self._keys[row.piece].append(keys.get(id(line), "?"))
        for row in handed.rows:
            if row.statement and is_access(row.statement):
                self._keys[row.piece] = ["?"]
        for number, kept in enumerate(handed.kept):
            self._keys[kept.piece] = [f"{MARK}{number}"]

    def edits(self, keep_text: bool) -> Iterator[Edit]:
        """With `keep_text` off, all that Loki was handed gets its style."""
        kept = self._matches() if keep_text else []
        pieces, source = self._handed.pieces, self._source
        indents: dict[int, int] = {}
        ours = theirs = 0
        for index, first, last in [*kept, (len(pieces), len(self._entries), 0)]:
            old, new = pieces[ours:index], self._entries[theirs:first]
            gone = [piece for piece in old if piece.text.strip()]
            if gone or any(entry.key for entry in new):
                # Blank lines at either end of the gap stay the user's.
                anchor = pieces[ours - 1].end if ours else source.line_starts[0]
                start, end = (gone[0].start, gone[-1].end) if gone else (anchor, anchor)
                if not gone and old and not new[0].key:
                    start = end = old[0].end
                while new and not new[0].key and start > anchor:
                    new = new[1:]
                while new and not new[-1].key and old and end < old[-1].end:
                    new = new[:-1]
                if gone and (replaced := next((each for each in new if _is_statement(each.piece)), None)):
                    one_for_one = len(gone) == 1 and _is_statement(gone[0]) and _kind(gone[0]) == _kind(replaced.piece)
                    if one_for_one or not indents:
                        indents[_indent(replaced.piece)] = _indent(gone[0])
                text = "".join(self._text(entry, indents if keep_text else {}) for entry in new)
                unended = start == len(source.text) and not source.text.endswith(("\n", "\r"))
                yield Edit(source, start, end, source.newline(start) * unended + text)
            if index < len(pieces) and _is_statement(pieces[index]) and _is_statement(self._entries[first].piece):
                depth = _indent(self._entries[first].piece)
                indents = {**{each: indents[each] for each in indents if each < depth}, depth: _indent(pieces[index])}
            ours, theirs = index + 1, last + 1

    def _matches(self) -> list[tuple[int, int, int]]:
        """For each piece that stays, its index and those of the first and last entry that it covers."""
        pieces = self._handed.pieces
        ours = [(index, key) for index, piece in enumerate(pieces) for key in self._all_keys(piece)]
        theirs = [(index, entry.key) for index, entry in enumerate(self._entries) if entry.key]
        matcher = SequenceMatcher(None, [key for _, key in ours], [key for _, key in theirs], autojunk=False)
        matched: dict[int, list[int]] = defaultdict(list)
        for a, b, size in matcher.get_matching_blocks():
            for offset in range(size):
                matched[ours[a + offset][0]].append(theirs[b + offset][0])
        found = []
        for index, numbers in matched.items():
            covered = self._entries[numbers[0] : numbers[-1] + 1]
            statements = [entry.key for entry in covered if entry.piece.lines or entry.original]
            comments = {comment for entry in covered if not entry.original for comment in entry.piece.comments}
            if statements == self._keys.get(pieces[index], []) and comments <= set(pieces[index].comments):
                found.append((index, numbers[0], numbers[-1]))
        staying = {pieces[index] for index, _, _ in found}
        while broken := [tie for tie in self._handed.ties if tie & staying and not tie <= staying]:
            staying.difference_update(*broken)
        return [match for match in found if pieces[match[0]] in staying]

    def _all_keys(self, piece: Piece) -> list[str]:
        keys = self._keys.get(piece, [])
        return keys if keys and keys[0].startswith(MARK) else [*keys, *piece.comments]

    def _can_keep_access(self, reprint: Printout, result: Printout) -> bool:
        """Whether the PUBLIC and PRIVATE statements can stay where the user has them."""
        rows = [row for row in self._handed.rows if row.statement and is_access(row.statement)]
        numbers = [number for number, kept in enumerate(self._handed.kept) if kept.access]
        before, after = ([each.text for each in one.pieces if each in one.access] for one in (reprint, result))
        if (
            before == after
            and {row.piece for row in rows} == {self._handed.kept[number].piece for number in numbers}
            and numbers == [number for number in map(kept_number, result.pieces) if number in numbers]
        ):
            return True
        for statement in (row.statement for row in rows if row.statement and row.statement.parent):
            if statement.line.openmp_only or statement.conditions != getattr(statement.parent, "conditions", ()):
                message = "Loki would move this statement out of its conditional"
                raise statement.refusal("loki-unfaithful", message, PREPROCESS)
        return False

    def _entries_of(self, printout: Printout) -> Iterator[_Entry]:
        entries: list[_Entry] = []
        headers: dict[int, str] = {}
        pieces = iter(printout.pieces)
        for piece in pieces:
            if (number := kept_number(piece)) is not None:
                kept = self._handed.kept[number]
                if kept.stub:
                    self._take_stub(number, entries, pieces)
                if self._access_kept or not kept.access:
                    entries.append(_Entry(f"{MARK}{number}", piece, kept.piece))
            elif not piece.lines:
                entries.append(_Entry(piece.text.strip(), piece))
            elif not (self._access_kept and piece in printout.access):
                key = ";".join(f"{line.kind} {line.openmp_only} {line.label} {line.code}" for line in piece.lines)
                # An END goes with its own header, so that both have one author's layout.
                if piece.lines[0].mask.startswith(("end do", "enddo", "end if", "endif")) and not piece.lines[0].kind:
                    key += headers.get(_indent(piece), "")
                elif _is_statement(piece) and not piece.lines[0].mask.startswith("else"):
                    headers[_indent(piece)] = key
                entries.append(_Entry(key, piece))
        return iter(entries)

    def _take_stub(self, number: int, entries: list[_Entry], pieces: Iterator[Piece]) -> None:
        """Take out the statements around a stub's markers, which must be as they were in the reprint."""
        stub: list[Piece] = []
        while entries and not any(piece.lines for piece in stub):
            stub.append(entries.pop().piece)
        for piece in pieces:
            stub.append(piece)
            if piece.text.strip() == f"{MARK}end":
                break
        stub.append(next((piece for piece in pieces if piece.lines), stub[-1]))
        statements = [line.code for piece in stub for line in piece.lines]
        if self._stubs.setdefault(number, statements) != statements:
            place = self._source.locate(self._handed.kept[number].piece.start)
            message = "a Loki pass changes this unit, of which it was handed only the outline"
            way_out = "name the unit under `routines`, so that it is handed over whole"
            raise Refusal(Diagnostic("loki-outside-call-tree", message, place, way_out))

    def _text(self, entry: _Entry, indents: dict[int, int]) -> str:
        newline = self._source.newline(0)
        if any(kept.absorbed and kept.piece is entry.original for kept in self._handed.kept if entry.original):
            return ""
        if entry.original:
            return entry.original.text if entry.original.text.endswith(("\n", "\r")) else entry.original.text + newline
        piece = entry.piece
        depth = _indent(piece)
        known = max((each for each in indents if each <= depth), default=None)
        width = min(depth if known is None else indents[known] + depth - known, 60)
        if self._source.fixed_form:
            return "".join(f"{line}{newline}" for line in _fixed_form(piece, max(width, 6)))
        lines = piece.text.strip().split("\n")
        margin = "" if lines[0].startswith("#") or not lines[0] else " " * width
        return margin + "".join(f"{line.rstrip()}{newline}" for line in lines)


def _fixed_form(piece: Piece, width: int) -> Iterator[str]:
    if not piece.text.strip():
        yield ""
    for line in piece.lines:
        if line.kind:
            yield line.code if line.kind == "#" else f"!${line.kind} {line.code}"
        else:
            yield f"{'!$' * line.openmp_only}{line.label or ''}".ljust(min(width, 30)) + line.code
    yield from piece.comments


def _is_statement(piece: Piece) -> bool:
    """Whether its indent tells its depth."""
    return bool(piece.lines) and not piece.lines[0].kind and piece.lines[0].label is None


def _kind(piece: Piece) -> type:
    mask = piece.lines[0].mask
    return assignment_kind(mask) or simple_kind(mask)


def _indent(piece: Piece) -> int:
    text = piece.text.rstrip().expandtabs()
    return len(text) - len(text.lstrip())

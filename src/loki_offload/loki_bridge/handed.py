"""The text that Loki is given for a file: free form, one statement a line, and only the units that it needs."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from loki_offload.diagnostics import Location
from loki_offload.fortran import Construct, Declaration, File, Module, Routine, Select, Statement, Use
from loki_offload.fortran.constructs import SelectType
from loki_offload.fortran.reader import Line
from loki_offload.fortran.units import Unit
from loki_offload.loki_bridge.pieces import Piece, pieces_of
from loki_offload.loki_bridge.reach import Reach, statements_of
from loki_offload.loki_bridge.respelling import Respelling
from loki_offload.loki_bridge.shields import MARK, OPENMP_ONLY, plain_literals

_ACCESS = re.compile(r"(?:public|private)\b(?!\s*[=(%])")
_LINE_BREAKING = re.compile("[\v\f\x1c-\x1e\x85\u2028\u2029]")  # to Python, though not to Fortran


class Row(NamedTuple):
    """A line of the handed text, and what it stands for."""

    text: str
    piece: Piece
    statement: Statement | None = None


@dataclass(frozen=True)
class Kept:
    """Text for which a marker stands. A `stub` has a first and a last statement around its markers."""

    piece: Piece
    stub: bool = False
    access: bool = False  # a PUBLIC or PRIVATE statement: Loki is given it too, but gathers those in one place
    absorbed: bool = False  # what it says has gone into other statements


class Handed:
    def __init__(self, file: File, reach: Reach, whole_modules: bool = False) -> None:
        self.file, self.source = file, file.source
        self.kept: list[Kept] = []
        self.pieces: list[Piece] = []
        self.rows: list[Row] = []
        self._reach = reach
        self._statements: dict[int, list[Statement]] = defaultdict(list)
        statements = statements_of(file, routines=True)
        self._respelling = Respelling(statements)
        pieces = pieces_of(self.source)
        starts = iter(statement for statement in statements if statement.code)
        pending = next(starts, None)
        for piece in pieces:
            while pending and pending.start < piece.end:
                self._statements[piece.start].append(pending)
                pending = next(starts, None)
        spare = {self.source.line_start(unit.start): unit for unit in self._spare_units(whole_modules)}
        for piece in pieces:
            if self.pieces and piece.start < self.pieces[-1].end:
                continue
            if (unit := spare.get(piece.start)) and self._stands_alone(unit):
                self._stub(unit, Piece(self.source, piece.start, self.source.next_line(unit.end - 1)))
            else:
                self._hand(piece)
        for statement in statements:
            if isinstance(construct := statement.parent, Select | SelectType) and statement is construct.footer:
                self._put_default_last(construct)
        piece_of = {each: piece for piece in self.pieces if piece.lines for each in self._statements[piece.start]}
        self.ties = [{piece_of[each] for each in tie if each in piece_of} for tie in self._respelling.ties]
        self.text = "".join(f"{row.text}\n" for row in self.rows)

    @property
    def unit_names(self) -> list[str]:
        """The modules and routines that Loki must find in the text."""
        units = (unit for unit in self._reach.whole if unit.source is self.source and _can_be_stub(unit))
        return [unit.name for unit in units if not isinstance(unit.parent, Routine)]

    def locate(self, line: int) -> Location:
        """The user's line for one of the handed text; for line 0, the first statement."""
        rows = self.rows[max(line - 1, 0) :] or self.rows[-1:]
        statement = next((row.statement for row in rows if row.statement), None)
        return statement.location if statement else self.source.locate(rows[0].piece.start if rows else 0)

    def _spare_units(self, whole_modules: bool) -> Iterator[Unit]:
        for unit in self.file.body:
            if not isinstance(unit, Module | Routine):
                continue
            if unit not in self._reach.whole and not (whole_modules and _can_be_stub(unit)):
                yield unit
            elif isinstance(unit, Module) and not whole_modules:
                yield from (routine for routine in unit.routines if routine not in self._reach.whole)

    def _stands_alone(self, unit: Unit) -> bool:
        """Whether it shares no line with another unit."""
        first, last = (self._statements[self.source.line_start(each.start)] for each in (unit.first, unit.last))
        return first[:1] == [unit.first] and last[-1:] in ([], [unit.last])

    def _stub(self, unit: Unit, piece: Piece) -> None:
        self.pieces.append(piece)
        if not _can_be_stub(unit):
            self._keep(Kept(piece))
            return
        kind = unit.signature.kind if isinstance(unit, Routine) else "module"
        if unit in self._reach.named:
            self._add_statement([unit.header], piece)
        else:
            self.rows.append(Row(f"{kind} {unit.name}{'()' if kind == 'function' else ''}", piece, unit.header))
        self._keep(Kept(piece, stub=True))
        for element in unit.body if unit in self._reach.named else ():
            if isinstance(element, Unit):
                for statement in statements_of(element, routines=True):
                    self._add_statement([statement], piece)
            elif isinstance(element, Declaration | Use):
                self._add_statement([element], piece)
        self.rows += [Row(f"{MARK}end", piece), Row(f"end {kind} {unit.name}", piece, unit.header)]

    def _keep(self, kept: Kept) -> None:
        self.rows.append(Row(f"{MARK}kept {len(self.kept)}", kept.piece))
        self.kept.append(kept)

    def _hand(self, piece: Piece) -> None:
        self.pieces.append(piece)
        comments = [_LINE_BREAKING.sub(" ", comment) for comment in piece.comments]
        statements = self._statements[piece.start]
        if not piece.lines:
            if comments or not piece.text.strip():
                self.rows.append(Row("".join(comments), piece))
            else:
                self._keep(Kept(piece))  # code that is never compiled
            return
        if statements and all(map(is_access, statements)):
            self._keep(Kept(piece, access=True))
            comments = []
        before = len(self.rows)
        for line in piece.lines:
            end = line.offset(len(line.code) - 1)
            self._add_statement([each for each in statements if line.pieces[0][1] <= each.start <= end], piece, line)
        if len(self.rows) == before:
            self._keep(Kept(piece, absorbed=True))
            return
        if comments and not piece.lines[-1].kind and not self.rows[-1].text.startswith(("!", "#")):
            self.rows[-1] = self.rows[-1]._replace(text=f"{self.rows[-1].text}  {comments.pop(0)}")
        self.rows += [Row(comment, piece) for comment in comments if not piece.lines[-1].kind]

    def _add_statement(self, parts: list[Statement], piece: Piece, whole: Line | None = None) -> None:
        """`parts` are the statements of one line: more than one for a one-line IF."""
        statement = parts[0]
        line = whole or statement.line
        if line.kind == "#":
            lines = [re.sub(r"\\\r?\n", "", line.code).strip()]
        elif line.kind:
            lines = [f"!${line.kind} {line.code}"]
        else:
            lines = [plain_literals(each) for each in self._respelling.lines(statement, line.code, len(parts) == 1)]
        for text in lines:
            conditional = line.openmp_only and not text.startswith("!")
            around = (OPENMP_ONLY[0], text, OPENMP_ONLY[1]) if conditional else (text,)
            self.rows += [Row(each, piece, statement) for each in around]

    def _put_default_last(self, construct: Construct) -> None:
        """Loki does the same, which is safe only if no preprocessor line has a say."""
        headers = [*(branch.header for branch in construct.branches[1:]), construct.last]
        index = next((i for i, each in enumerate(headers[:-2]) if re.match(r"\w+\s*default", each.mask)), None)
        if index is None or any(each.conditions != construct.conditions or each.line.openmp_only for each in headers):
            return
        rows = {row.statement: number for number, row in reversed(list(enumerate(self.rows)))}
        if all(each in rows for each in headers):
            start, middle, end = rows[headers[index]], rows[headers[index + 1]], rows[headers[-1]]
            self.rows[start:end] = self.rows[middle:end] + self.rows[start:middle]


def is_access(statement: Statement) -> bool:
    """Whether it is a PUBLIC or PRIVATE statement of a module."""
    return isinstance(statement.parent, Module) and _ACCESS.match(statement.mask) is not None


def _can_be_stub(unit: Unit) -> bool:
    """Loki knows of no main program, BLOCK DATA or submodule."""
    if isinstance(unit, Routine):
        return unit.signature.kind in ("subroutine", "function")
    return unit.header.mask.startswith("module")

"""Reads what Loki printed, with the shields taken off."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path

from loki_offload.fortran import Source
from loki_offload.fortran.reader import Line
from loki_offload.loki_bridge.pieces import Piece, pieces_of
from loki_offload.loki_bridge.shields import FILLER, MARK, OPENMP_ONLY, unshielded

_ACCESS = re.compile(r"(public|private)\s*(?:$|::|\s(?=\w))(.*)")
_TYPE = re.compile(r"type\b(?!\s*(?:\(|is\s*\(|=))")
_KEPT = re.compile(rf"\s*{MARK}kept (\d+)\s*")


class Unrestorable(Exception):
    """A pass has disturbed the markers around a statement."""


def restored(text: str, conditional: frozenset[str] = frozenset()) -> str:
    """The text with as many lines, in the user's terms. `conditional` are the `!$` statements that it had before."""
    lines = [unshielded(line) for line in text.split("\n")]
    opened = None
    for index, line in enumerate(lines if OPENMP_ONLY[0] in text or OPENMP_ONLY[1] in text else ()):
        if line.strip() not in OPENMP_ONLY:
            continue
        if (line.strip() == OPENMP_ONLY[0]) != (opened is None):
            raise Unrestorable
        lines[index] = FILLER
        if opened is None:
            opened = index
            continue
        inside = [each for each in range(opened, index) if lines[each].strip()[:1] not in ("", "!", "#")]
        # What a pass has put beside the statement is no part of it.
        for each in [each for each in inside if lines[each].strip() in conditional] or inside:
            lines[each] = re.sub(r"\s*", r"\g<0>!$ ", lines[each], count=1)
        opened = None
    if opened is not None:
        raise Unrestorable
    return "\n".join(lines)


class Printout:
    def __init__(self, path: Path, text: str, before: Printout | None = None) -> None:
        known = before.statements(openmp_only=True) if before else frozenset()
        self.source = Source(path, restored(text, known))
        self.pieces = [piece for piece in pieces_of(self.source) if piece.text.strip() != FILLER]
        if before and known and (known - before.statements(openmp_only=False)) & self.statements(openmp_only=False):
            raise Unrestorable
        self.access: set[Piece] = set()  # the PUBLIC and PRIVATE statements of modules
        in_type = False
        for piece in self.pieces:
            mask = piece.lines[0].mask if piece.lines and not piece.lines[0].kind else ""
            in_type = bool(_TYPE.match(mask)) or (in_type and not mask.startswith("end"))
            if not in_type and _ACCESS.match(mask):
                self.access.add(piece)

    def statements(self, openmp_only: bool) -> frozenset[str]:
        return frozenset(line.code for piece in self.pieces for line in piece.lines if line.openmp_only == openmp_only)


def kept_number(piece: Piece) -> int | None:
    """Which text of the user's a marker stands for."""
    found = None if piece.lines else _KEPT.fullmatch(piece.text)
    return int(found.group(1)) if found else None


def access_lists(lines: Iterable[Line]) -> set[tuple[str, str]]:
    """Each name that PUBLIC and PRIVATE statements list, with the keyword. The default has the empty name."""
    statements = filter(None, (_ACCESS.match(line.mask) for line in lines))
    return {(each.group(1), "".join(name.split())) for each in statements for name in each.group(2).split(",")}

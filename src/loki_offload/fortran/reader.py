"""Turns physical lines of either source form into logical lines that remember their offsets."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, count
from operator import add

from loki_offload.diagnostics import Diagnostic, Refusal
from loki_offload.fortran.conditions import Condition, ConditionStack
from loki_offload.fortran.source import Source

MAX_STATEMENTS = 300_000
MAX_CONTINUATIONS = 10_000
MAX_CONDITIONALS = 100
MAX_CHARACTERS = 1_000_000  # Fortran 2023's own limit on a statement
# An edited file is read again after each step, and most of its statements stay. What their text alone tells is kept.
KNOWN_STATEMENTS = 1 << 16
_WHOLE_STATEMENT = re.compile(r"""[ \t]*+([a-zA-Z][^'"!&;\\]*+)(?:!|$)""")
_PLAIN = r"""[^'"!&;\\\r\n]{0,200}+"""
# Free form without strings or comments, whose lines all have code, and an ampersand at each break.
_CONTINUED_STATEMENT = re.compile(rf"[ \t]*+[a-zA-Z]{_PLAIN}(?:&\n[ \t]*+&(?=[ \t]*+[^\s&]){_PLAIN}){{1,200}}+(?=\n)")
_BETWEEN_AMPERSANDS = re.compile(r"^[ \t]*+&?+([^&\n]*+)", re.M)
_PHYSICAL = re.compile(r"([^\r\n]*)(?:\r\n?|\n|$)")
_SPECIAL = re.compile(r"""['"!]""")
_STRING = re.compile(r"""'[^']*'|"[^"]*\"""")
_PREPROCESSOR = re.compile(r"\s*#\s*(\w*)(.*)", re.S)
_FREE_SENTINEL = re.compile(r"\s*!\$(omp|acc|loki|(?=[\s&]))(?![a-z])", re.I)
_FIXED_SENTINEL = re.compile(r"(?:[c*!]\$|\s+!\$(?=loki))(omp|acc|loki|(?=[\s\d]{3}|\t))", re.I)
_FIXED_TAB = re.compile(r"[ \d]{0,5}\t([1-9]?)")
SEQUENCE_NUMBER = re.compile(r"(?:[\w ]{7}\d|(?!and\.|not\.|n?eqv\.)[a-z]{3}\w*\.\d+)\s*", re.I)  # or as `PHYS.12`
# Read as blanks, so that the structure is found and they are the only fault. The last is Latin-1's no-break space.
INVISIBLE = re.compile(r"[\xa0\xad\u2000-\u200f\u202f\u205f\u2060\u3000\ufeff\udca0]")
_CALL = re.compile(r"call\b.*\)", re.S)
_LABEL = re.compile(r"(\d+)\s*")


@dataclass(slots=True)
class Line:
    """One statement or directive, with its continuation lines joined and its comments dropped."""

    code: str
    mask: str  # `code` in lower case, with the insides of strings blanked
    pieces: list[tuple[int, int]]  # (index in code, offset in the source) wherever the two jump
    kind: str  # "" for Fortran, "#" for the preprocessor, else the sentinel: omp, acc or loki
    conditions: tuple[Condition, ...]
    label: int | None = None
    openmp_only: bool = False  # behind the `!$` sentinel
    spliced: bool = False  # a conditional stands between its lines, so `code` joins text of several builds
    opens_at: int | None = None  # where a directive starts, if its first line holds only the sentinel
    branches: tuple[tuple[int, tuple[Condition, ...]], ...] = ()  # (index in code, conditions from there on)

    def conditions_at(self, index: int) -> tuple[Condition, ...]:
        """Those of a character of `code`."""
        return next((inner for start, inner in reversed(self.branches) if start <= index), self.conditions)

    def offset(self, index: int) -> int:
        """The source offset of a character of `code`."""
        pieces = self.pieces
        start, offset = pieces[0] if len(pieces) == 1 else pieces[bisect_right(pieces, (index + 1,)) - 1]
        return offset + index - start


def ends_at_column_72(line: str) -> bool:
    """Whether the rest of a fixed-form line is a sequence number, or the `&` that free form needs."""
    return bool(SEQUENCE_NUMBER.fullmatch(line, 72)) or line[72:].strip() == "&"


def code_end(text: str, start: int = 0, quote: str = "") -> tuple[int, str]:
    """Where the comment of a physical line starts, and the quote of a string that is still open there."""
    position = start
    while True:
        if quote:
            position = text.find(quote, position) + 1
            if not position:
                return len(text), quote
        found = _SPECIAL.search(text, position)
        if not found:
            return len(text), ""
        if found.group() == "!":
            return found.start(), ""
        quote, position = found.group(), found.end()


def masked(code: str) -> str:
    lowered = (code if code.isascii() else INVISIBLE.sub(" ", code).encode("ascii", "replace").decode()).lower()
    if "'" in code or '"' in code:
        return _STRING.sub(lambda found: "'" + " " * (len(found.group()) - 2) + "'", lowered)
    return lowered


def read_lines(source: Source) -> list[Line]:
    return _Reader(source).read()


def _physical_lines(text: str) -> Iterator[tuple[str, int]]:
    """Each line without its line break, and its offset."""
    start = int(text.startswith("\ufeff"))
    if "\r" in text:
        return ((found.group(1), found.start()) for found in _PHYSICAL.finditer(text, start))
    lines = text[start:].split("\n")
    return zip(lines, map(add, accumulate(map(len, lines), initial=start), count()), strict=False)


@lru_cache(maxsize=KNOWN_STATEMENTS)
def _whole_statement(line: str) -> tuple[str, str, int] | None:
    """The code, mask and column of a free-form line that is one statement, without label or strings."""
    found = _WHOLE_STATEMENT.match(line) if len(line) <= MAX_CHARACTERS else None
    return (code := found[1].rstrip(), masked(code), found.start(1)) if found else None


@lru_cache(maxsize=KNOWN_STATEMENTS // 4)
def _joined(text: str) -> tuple[str, str, list[tuple[int, int]]]:
    """The code, mask and pieces of what `_CONTINUED_STATEMENT` matches."""
    code, pieces = "", []
    for part in _BETWEEN_AMPERSANDS.finditer(text):
        pieces.append((len(code), part.start(1)))
        code += part[1]
    return (code := code.rstrip()), masked(code), pieces


class _Reader:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.lines: list[Line] = []
        self.stack = ConditionStack()
        self.open: Line | None = None
        self.continued = False  # the open line ended with an ampersand
        self.joined = False  # it ended with a backslash, after which the preprocessor puts the next line as it is
        self.quote = ""
        self.filled = False
        self.reopened = False  # the open line was closed in an earlier preprocessor branch
        self.held: list[Line] = []  # preprocessor lines that may turn out to stand inside the open line

    def read(self) -> list[Line]:
        text, fixed_form, lines, stack = self.source.text, self.source.fixed_form, self.lines, self.stack
        take = self._fixed if fixed_form else self._free
        physical = _physical_lines(text)
        for line, offset in physical:
            if not (fixed_form or self.open or stack.dead) and len(lines) < MAX_STATEMENTS:
                if whole := _whole_statement(line):
                    lines.append(Line(whole[0], whole[1], [(0, offset + whole[2])], "", stack.current))
                    continue
                if not line:
                    continue
                if line[-1] == "&" and (continued := _CONTINUED_STATEMENT.match(text, offset)):
                    code, mask, pieces = _joined(continued[0])
                    lines.append(Line(code, mask, [(index, offset + at) for index, at in pieces], "", stack.current))
                    for _ in pieces[1:]:
                        next(physical)
                    continue
            stripped = line.lstrip()
            if self.joined and not self.quote and stripped[:1] in ("", "!"):
                self.joined = False
                self._close()
            if not stripped or (stripped[0] == "!" and stripped[1:2] != "$" and not fixed_form):
                continue
            if stripped[0] == "#" and not (fixed_form and line.startswith("     #")):
                end = offset + len(line)
                while line.rstrip().endswith("\\") and (more := next(physical, None)):
                    line, end = more[0], more[1] + len(more[0])
                self._preprocessor(text[offset:end], offset)
            elif not stack.dead:
                take(line, stripped, offset)
        self._close()
        return lines

    def _preprocessor(self, text: str, offset: int) -> None:
        found = _PREPROCESSOR.match(text)
        assert found
        before = self.stack.current
        if self.stack.follow(found.group(1), found.group(2), offset) or not self.stack.dead:
            line = Line(text, text, [(0, offset)], "#", self._outside(found.group(1), before))
            if len(self.stack.current) > MAX_CONDITIONALS or len(self.held) > MAX_CONTINUATIONS:
                raise self._too_large(line, "too many preprocessor conditionals are open or in a row here")
            if before and found.group(1).startswith("el"):
                self._reopen_call(before[-1])
            if self.open and (self.continued or self.source.fixed_form):
                self.held.append(line)
            else:
                self._keep(line)

    def _reopen_call(self, branch: Condition) -> None:
        """Where each branch of a conditional ends the arguments of one CALL, those of the next branch join the list."""
        last = self.lines[-1] if self.lines and not self.open else None
        if last and last.spliced and last.offset(0) < branch.conditional and _CALL.fullmatch(last.mask):
            self.open, self.continued, self.reopened = self.lines.pop(), True, True

    def _outside(self, keyword: str, before: tuple[Condition, ...]) -> tuple[Condition, ...]:
        """The lines of a conditional itself stand outside its branches."""
        return before[:-1] if keyword.startswith(("el", "endif")) else before

    def _free(self, line: str, stripped: str, offset: int) -> None:
        start, kind, openmp_only = len(line) - len(stripped), "", False
        if stripped[0] in "!@":  # @PROCESS is an IBM compiler's directive
            sentinel = _FREE_SENTINEL.match(line) if stripped[1:2] == "$" else None
            if not sentinel:
                return
            kind = sentinel.group(1).lower()
            start, openmp_only = len(line) - len(line[sentinel.end() :].lstrip()), not kind
        continues = self.continued and self.open is not None and self.open.kind == kind
        if self.continued and not continues and kind and self.open and not self.open.kind:
            return  # a directive between the lines of a statement is a comment
        if continues and self.joined:
            start = 0
        elif continues:
            start += 1 if line[start : start + 1] == "&" else -min(start, int(line[start - 1] != "$" and not kind))
        end, quote = code_end(line, start, self.quote if continues else "")
        code = line[start:end].rstrip()
        if not code and not kind and line[start - 1 : start] != "&":
            return
        joined = end == len(line) and code.endswith("\\") and not (kind or openmp_only)
        more = joined or code.endswith("&")
        self._add(code[:-1] if more else code, offset + start, kind, continues, openmp_only)
        self.continued, self.joined, self.quote = more, joined, quote
        if not more:
            self._close()

    def _fixed(self, line: str, stripped: str, offset: int) -> None:
        kind, openmp_only = "", False
        if line[0] in "cC*!dD" or (stripped[0] == "!" and not line.startswith("     !")):
            sentinel = _FIXED_SENTINEL.match(line)
            if not sentinel:
                return
            kind, openmp_only = sentinel.group(1).lower(), not sentinel.group(1)
            if kind:
                self._fixed_directive(line, sentinel.end(), kind, offset)
                return
            line = "  " + line[2:]
        if tab := _FIXED_TAB.match(line):
            start, continues = tab.end(), bool(tab.group(1))
        else:
            start, continues = 6, line[5:6] not in ("", " ", "0")
            if ends_at_column_72(line):
                line = line[:72]
        continues = continues and self.open is not None and not self.open.kind
        if continues and self.filled and not self.quote:
            start = len(line) - len(line[start:].lstrip())  # a name that ran into column 72 goes on here
        end, self.quote = code_end(line, start, self.quote if continues else "")
        code = line[start:end].rstrip()
        if self.quote and not tab:
            code = line[start:].ljust(72 - start)  # the blanks up to column 72 belong to an open string
        if not self.quote and code.endswith("&"):
            code = code[:-1]  # written to be valid in both forms
        self.filled = start + len(code.rstrip()) == 72
        if code or continues:
            opened = self._add(code, offset + start, "", continues, openmp_only)
            digits = "".join(line[: min(5, start)].split())
            if not continues and digits.isdecimal():
                opened.label = int(digits)

    def _fixed_directive(self, line: str, start: int, kind: str, offset: int) -> None:
        marked = line[start : start + 1] not in ("", " ", "\t", "0")
        continues = (marked or self.continued) and self.open is not None and self.open.kind == kind
        code = line[start + 1 : code_end(line, start + 1)[0]].rstrip()
        self._add(code.removesuffix("&"), offset + start + 1, kind, continues, False)
        self.continued = code.endswith("&")

    def _add(self, code: str, offset: int, kind: str, continues: bool, openmp_only: bool) -> Line:
        if not continues or self.open is None:
            self._close()
            self.open = Line(code, "", [(0, offset)], kind, self.stack.current, None, openmp_only)
            return self.open
        line = self.open
        if len(line.pieces) > MAX_CONTINUATIONS:
            raise self._too_large(line, f"this statement has more than {MAX_CONTINUATIONS:,} continuation lines")
        if self.held or openmp_only != line.openmp_only:
            line.spliced = True
            line.branches += ((len(line.code), self.stack.current),)
            self.held.clear()
        if self.reopened:
            separated = code.lstrip().startswith((",", ")")) or line.code[:-1].rstrip().endswith("(")
            line.code, self.reopened = line.code[:-1] + (" " if separated else ","), False
        line.code += " " if kind else ""
        line.pieces.append((len(line.code), offset))
        line.code += code
        return line

    def _close(self) -> None:
        line, self.open, self.continued, self.reopened = self.open, None, False, False
        if line is None:
            return
        line.mask = masked(line.code)
        if ";" in line.mask and not line.kind:
            start = 0
            for part in line.mask.split(";"):
                self._emit(cut(line, start, start + len(part)))
                start += len(part) + 1
        else:
            self._emit(line)
        if self.held:
            self.lines += self.held
            self.held.clear()

    def _emit(self, line: Line) -> None:
        mask = line.mask
        if mask and (mask[0] in " \t\f0123456789" or mask[-1] in " \t\f"):
            start = len(mask) - len(mask.lstrip())
            label = None if line.kind else _LABEL.match(mask, start)
            number = int(label.group(1)[:9]) if label else line.label
            opens_at = line.offset(0) if line.kind and line.pieces[1:] and start >= line.pieces[1][0] else None
            line = cut(line, label.end() if label else start, len(mask.rstrip()))
            line.label, line.opens_at = number, opens_at
        if line.code:
            self._keep(line)

    def _keep(self, line: Line) -> None:
        if len(self.lines) >= MAX_STATEMENTS:
            raise self._too_large(line, f"the file has more than {MAX_STATEMENTS:,} statements")
        if len(line.code) > MAX_CHARACTERS:
            raise self._too_large(line, f"this statement has more than {MAX_CHARACTERS:,} characters")
        self.lines.append(line)

    def _too_large(self, line: Line, message: str) -> Refusal:
        return Refusal(Diagnostic("too-large", message, self.source.locate(line.offset(0)), "split it"))


def cut(line: Line, start: int, end: int) -> Line:
    """A span of a line as a line of its own."""
    pieces = [
        (0, line.offset(start)),
        *((index - start, offset) for index, offset in line.pieces if start < index < end),
    ]
    label = None if start else line.label
    code, mask = line.code[start:end], line.mask[start:end]
    branches = tuple((index - start, inner) for index, inner in line.branches) if line.branches else ()
    return Line(code, mask, pieces, line.kind, line.conditions, label, line.openmp_only, line.spliced, None, branches)

"""Text that a compiler reads otherwise than a person does: invisible characters, and backslashes at line ends."""

from __future__ import annotations

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterator

from loki_offload.diagnostics import Diagnostic
from loki_offload.fortran.reader import INVISIBLE, Line, code_end
from loki_offload.fortran.source import Source

_BACKSLASH = re.compile(r"\\[ \t]*(?=[\r\n])")
_STRING = re.compile(r"""'[^']*'|"[^"]*\"""")


def stray_text(source: Source, lines: list[Line]) -> Iterator[tuple[int, Diagnostic]]:
    """Each fault with its offset."""
    if not source.text.isascii():
        for line in (each for each in lines if not each.code.isascii() and each.kind != "#"):
            if found := INVISIBLE.search(_STRING.sub(lambda string: " " * len(string[0]), line.code)):
                name = unicodedata.name(found[0], "no-break space").lower()  # Latin-1's is kept as a surrogate
                message = f"this is a {name}, which Fortran does not allow"
                yield _fault(source, line.offset(found.start()), message, "type an ordinary blank in its place")
    if "\\" in source.text and (source.path.suffix.isupper() or source.path.suffix == ".fpp"):
        yield from _backslashes(source, lines)


def _backslashes(source: Source, lines: list[Line]) -> Iterator[tuple[int, Diagnostic]]:
    """The reader joins the free-form code that one continues. These are the other cases."""
    parts = [(offset, line) for line in lines for _, offset in line.pieces]
    for found in _BACKSLASH.finditer(source.text):
        at, start, following = found.start(), source.line_start(found.start()), source.next_line(found.start())
        index = bisect_right(parts, at, key=lambda part: part[0])
        offset, line = parts[index - 1] if index else (-1, None)
        if line and line.kind == "#" and at < offset + len(line.code):
            continue
        is_code = line and offset >= start and not line.kind and code_end(source.text[start:at])[0] == at - start
        has_more = index < len(parts) and parts[index][0] <= source.line_end(following)
        if has_more and not is_code:
            message = "this backslash makes the next line part of this one for some compilers, and not for others"
            yield _fault(source, at, message, "remove it; `&` continues a directive")
        elif has_more and source.fixed_form:
            yield _fault(source, at, "a backslash continues this line", "use a mark in column 6, or pass --cpp")
        elif is_code and not has_more and line and "::" not in line.mask:
            yield _fault(source, at, "this backslash would join any line that is put after it", "remove it")


def _fault(source: Source, offset: int, message: str, way_out: str) -> tuple[int, Diagnostic]:
    return offset, Diagnostic("syntax-error", message, source.locate(offset), way_out)

"""Breaks edited lines that no longer fit 132 columns, or 72 in fixed form."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from loki_offload.fortran.reader import code_end
from loki_offload.fortran.source import Source

_FREE_LEAD = re.compile(r"([ \t]*)(!\$(?:omp|acc|loki)?(?=[\s&]))?[ \t&]*", re.I)
_FIXED_LEAD = re.compile(r"()([c*!]\$(?:omp|acc|loki|(?=\s)))?[ \t&]*", re.I)
_MAY_MATTER = re.compile(r"""['"()\[\], %]|.(?=\))""")
_MAX_INDENT = 40


def line_breaks(source: Source, spans: Iterable[tuple[int, int]]) -> Iterator[tuple[int, int, str]]:
    """The splices that make the lines touched by the spans fit. Comments may run on."""
    limit = 72 if source.fixed_form else 132
    done = -1
    for begin, end in spans if _has_long_line(source.text, limit) else ():
        start = source.line_start(begin)
        while start < end:
            stop = source.line_end(start)
            if start > done and stop - start + 5 * source.text.startswith("\t", start) > limit:
                yield from _break_line(source, start, source.text[start:stop], limit)
            done, start = max(done, start), source.next_line(start)


def _has_long_line(text: str, limit: int) -> bool:
    return max(map(len, text.split("\n"))) + 5 * ("\t" in text) > limit


def _break_line(source: Source, offset: int, line: str, limit: int) -> Iterator[tuple[int, int, str]]:
    fixed = source.fixed_form
    lead = (_FIXED_LEAD if fixed else _FREE_LEAD).match(line)
    assert lead
    sentinel = lead.group(2) or ""
    if not sentinel and (line.lstrip().startswith(("#", "!")) or (fixed and line[0] in "cC*")):
        return
    if fixed:
        tail, margin = "", sentinel.ljust(5) + "&"
    else:
        tail, margin = "&", lead.group(1)[:_MAX_INDENT] + (f"{sentinel} &" if sentinel else "  &")
    start, quote = lead.end(), "" if sentinel else _open_quote(source, offset)
    end = len(line[: code_end(line, start, quote)[0]].rstrip())
    column = start + 5 * (fixed and line.startswith("\t"))
    newline = source.newline(offset)
    while column + end - start > limit:
        last = start + max(limit - column - (0 if fixed else 2), 1)
        cut = _best_cut(line, start, last, quote)
        if cut:
            resume = len(line) - len(line[cut:].lstrip())
            yield offset + len(line[:cut].rstrip()), offset + resume, f"{' ' * len(tail)}{tail}{newline}{margin} "
            start, column, quote = resume, len(margin) + 1, ""
        else:
            # Inside a string or a name no blank may be added, and fixed form needs the line filled to the limit.
            yield offset + last, offset + last, f"{tail}{newline}{margin}"
            start, column, quote = last, len(margin), code_end(line[:last], start, quote)[1]


def _best_cut(line: str, start: int, last: int, quote: str) -> int:
    """The index to break at between two tokens: late in the line, and outside as many brackets as can be."""
    best, best_score, depth = 0, -1e9, 0
    for found in _MAY_MATTER.finditer(line, start, last + 1):
        index, char = found.end(), found[0]
        if index > last:
            break
        if quote or char in "'\"":
            quote = "" if char == quote else quote or char
            continue
        depth += (char in "([") - (char in ")]")
        splits = char in ", %" or (char == "(" and line[index] != "/") or (line[index] == ")" and char != "/")
        if (
            splits
            and line[start:index].strip()[-1:] not in ("", ";")
            and line[index:].lstrip()[:1] not in ("", "&", "!")
        ):
            score = index - 12 * depth - {",": 0, " ": 15}.get(char, 60)
            score -= 25 * (char == "," and line[index] != " ")  # such as that in `a(:,ibl)`, which reads as one word
            if score >= best_score:
                best, best_score = index, score
    return best


def _open_quote(source: Source, offset: int) -> str:
    """The quote of a string that is continued onto the line at an offset."""
    earlier: list[str] = []
    follower = source.text[offset : source.line_end(offset)]
    while offset > source.line_starts[0]:
        offset = source.line_start(offset - 1)
        line = source.text[offset : source.line_end(offset)]
        if not (follower[5:6].strip() if source.fixed_form else line.rstrip().endswith("&")):
            break
        earlier.append(follower := line)
    quote = ""
    for line in reversed(earlier):
        quote = code_end(line, 0, quote)[1]
    return quote

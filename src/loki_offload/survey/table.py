"""The survey for a terminal."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from pathlib import PurePath

from loki_offload.explanation.report import Line, printable
from loki_offload.survey.report import BlockLoop, Survey

_MOST_MESSAGES = 5


def table(survey: Survey, width: int = 120) -> str:
    lines = [survey.summary, *_loops(survey.loops, width)]
    if survey.obstacles:
        counts = ", ".join(f"{code} ({count})" for code, count in survey.obstacles)
        lines += ["", *_wrapped(f"Loops held back by: {counts}", width)]
    if survey.without_source:
        lines += ["", *_wrapped(f"Not searched, for want of source: {', '.join(survey.without_source)}", width)]
    lines += ["", "Dimensions:"] if survey.dimensions else []
    for name, keys in survey.dimensions.items():
        lines.append(f"  {name:12}" + "; ".join(f"{key} {', '.join(names)}" for key, names in keys.items()))
    lines += ["", "To convert:", f"  {survey.command}"] if survey.command else []
    return "".join(printable(line).rstrip() + "\n" for line in lines)


def short_place(line: Line) -> str:
    return f"{PurePath(line.file).name}:{line.line}"


def _loops(loops: list[BlockLoop], width: int) -> Iterator[str]:
    rows = [("routine", "loop", "kernels", "verdict")]
    rows += [(each.routine, short_place(each.source), str(each.kernels), each.verdict) for each in loops]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    texts = [f"  {a:{widths[0]}}  {b:{widths[1]}}  {c:>{widths[2]}}  {d}" for a, b, c, d in rows]
    yield from ("", texts[0], "  " + "  ".join("-" * each for each in widths)) if loops else ()
    for loop, text in zip(loops, texts[1:], strict=True):
        yield text
        messages, advice = loop.causes or loop.warnings, set()
        for each in messages[:_MOST_MESSAGES]:
            place = f" at {short_place(each.source)}" if each.source else ""
            yield from _wrapped(f"{each.code}{place}: {each.message}", width, 6)
            yield from _wrapped(f"help: {each.help}", width, 8) if each.help and each.help not in advice else ()
            advice.add(each.help)
        if more := messages[_MOST_MESSAGES:]:
            yield f"      and {len(more)} more, which JSON and HTML list"


def _wrapped(text: str, width: int, margin: int = 0) -> list[str]:
    first, rest = " " * margin, " " * (margin + 4)
    return textwrap.wrap(text, width, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False)

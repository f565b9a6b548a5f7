"""The survey as one HTML page, in the style of `explain`'s."""

from __future__ import annotations

from collections.abc import Iterator

from loki_offload.explanation.markup import as_prose, as_text, opening
from loki_offload.explanation.report import Line
from loki_offload.survey.report import BlockLoop, Message, Survey
from loki_offload.survey.table import short_place

_OPEN_MESSAGES = 3


def page(survey: Survey) -> str:
    return "\n".join(_parts(survey)) + "\n"


def _parts(survey: Survey) -> Iterator[str]:
    yield from opening(f"Survey of {', '.join(survey.routines)}")
    yield f'<p class="lead">{as_text(survey.summary)}</p>'
    if survey.loops:
        ported = sum(loop.ports for loop in survey.loops)
        obstacles = as_text(", ".join(f"{code} ({count})" for code, count in survey.obstacles))
        yield f'<div class="totals"><div class="card up">would port<b>{ported}</b></div>'
        yield f'<div class="card down">stay on the host<b>{len(survey.loops) - ported}</b><small>{obstacles}</small>'
        yield '</div></div><h2>Block loops</h2><div class="card scroll"><table>'
        yield "<thead><tr><th>Routine<th>Loop<th>Kernels<th>Verdict<th>Why<tbody>"
        yield from map(_row, survey.loops)
        yield "</table></div>"
    if survey.without_source:
        names = as_text(", ".join(survey.without_source))
        yield f'<p class="card notice">Not searched, for want of source: {names}</p>'
    for title, text in (("Configuration", survey.configuration), ("To convert", survey.command)):
        if text:
            lines = "\n".join(map(as_text, text.rstrip("\n").split("\n")))
            yield f'<h2>{title}</h2><pre class="card">{lines}</pre>'
    yield "</main></html>"


def _row(loop: BlockLoop) -> str:
    style = "up" if loop.ports else "down"
    reasons = [_reason(each, style) for each in loop.causes or loop.warnings]
    if more := reasons[_OPEN_MESSAGES:]:
        reasons[_OPEN_MESSAGES:] = [f"<details><summary>{len(more)} more</summary>{''.join(more)}</details>"]
    return (
        f"<tr><th><code>{as_text(loop.routine)}</code><td>{_place(loop.source)}"
        f"<small><code>{as_text(loop.source.text)}</code></small><td>{loop.kernels}"
        f'<td class="verdict {style}">{loop.verdict}<td class="why">{"".join(reasons)}'
    )


def _reason(message: Message, style: str) -> str:
    source = message.source
    place = f" at {_place(source)}<samp>{as_text(source.text)}</samp>" if source else ""
    advice = f"<small><code>{as_text(message.code)}</code>: {as_prose(message.help)}</small>"
    return f'<div class="reason {style}">{as_prose(message.message)}{place}{advice}</div>'


def _place(line: Line) -> str:
    return f'<span title="{as_text(line.file)}">{as_text(short_place(line))}</span>'

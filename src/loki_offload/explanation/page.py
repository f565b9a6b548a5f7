"""The report as one HTML page that needs no script and no other file."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePath

from loki_offload.explanation.call_picture import call_picture
from loki_offload.explanation.listing import listing
from loki_offload.explanation.markup import as_prose as _prose
from loki_offload.explanation.markup import as_text as _text
from loki_offload.explanation.markup import opening
from loki_offload.explanation.report import (
    WAYS,
    Array,
    Line,
    RegionReport,
    Report,
    Step,
    Temporary,
    Way,
    in_units,
    total,
)
from loki_offload.explanation.table import DIRECTIONS, LIFETIMES, NO_REGIONS, TIMES, described, ways_of

_STYLES: dict[Way, str] = {"to_device": "up", "to_host": "down"}


@dataclass(frozen=True)
class Change:
    """One output with its input. A new file has no `source`."""

    source: str
    output: str
    before: str
    after: str


def page(report: Report, changes: Sequence[Change]) -> str:
    return "\n".join(_Page(report, changes).parts()) + "\n"


class _Page:
    def __init__(self, report: Report, changes: Sequence[Change]) -> None:
        self._report, self._changes = report, changes
        self._anchors = {change.source: f"f{number}" for number, change in reversed(list(enumerate(changes)))}
        self._largest = max((each.relative_size for region in report.regions for each in region.arrays), default=0)

    def parts(self) -> Iterator[str]:
        report = self._report
        drivers = ", ".join(dict.fromkeys(region.driver for region in report.regions))
        yield from opening(f"Transfers of {drivers}" if drivers else "Transfers")
        for step in report.time_steps:
            yield from self._step(step)
        yield from ["<h2>The regions on their own</h2>"] if report.time_steps else ()
        yield from self._summary()
        for region in report.regions:
            yield from self._region(region)
        for driver, temporaries in report.temporaries_by_driver.items():
            yield from _temporaries(driver, temporaries, self._place)
        if remedies := report.remedies:
            yield '<h2>To move less</h2><ul class="card remedies">'
            for remedy, names in remedies.items():
                yield f"<li>{_prose(remedy[0].upper() + remedy[1:])}.<small>{_text(', '.join(names))}</small></li>"
            yield "</ul>"
        yield f'<h2>Call tree</h2><div class="card tree">{call_picture(report.call_tree, self._link)}</div>'
        yield "<h2>Source before and after</h2>"
        for number, change in enumerate(self._changes):
            rows, added, removed = listing(change.before, change.after, f"f{number}")
            counts = f'<b class="plus">+{added}</b> <b class="minus">&minus;{removed}</b>'
            title = " &rarr; ".join(_text(PurePath(name).name) for name in (change.source, change.output) if name)
            yield f'<details class="card file"{" open" if added or removed else ""}>'
            yield f"<summary><code>{title}</code> <span>{counts if added or removed else 'unchanged'}</span></summary>"
            yield f'<div class="listing">{rows}</div></details>'
        yield "</main></html>"

    def _summary(self) -> Iterator[str]:
        report = self._report
        given = ", ".join(f"{name} = {value}" for name, value in report.dimensions.items())
        given = given and f", for {_text(given)}"
        yield f'<p class="lead">Bytes of arrays, each time the regions run{given}.</p>'
        if not report.regions:
            yield f'<p class="card notice">{NO_REGIONS}</p>'
            return
        arrays = [array for region in report.regions for array in region.arrays if array.kind != "object"]
        yield '<div class="totals">'
        for way, style, count in (
            ("to_device", "up", report.bytes_to_device),
            ("to_host", "down", report.bytes_to_host),
        ):
            moved = f"{sum(array.direction in (way, 'both') for array in arrays)} of {len(arrays)} arrays"
            size, exact = ("?", "") if count is None else (in_units(count), f"{count:,} bytes, ")
            yield f'<div class="card {style}">{DIRECTIONS[way]}<b>{size}</b><small>{exact}{moved}</small></div>'
        yield "</div>"
        if report.missing_dimensions:
            advice = f"The bars are a sketch. For numbers, add <code>{_text(report.missing_option)}</code>."
            yield f'<p class="card notice">{advice}</p>'

    def _step(self, step: Step) -> Iterator[str]:
        where = f"at {self._place(step.source)}, mode {_text(step.mode)}"
        yield f'<h2>Time step of {_text(step.routine)} <small>{where}</small></h2><div class="totals step">'
        for when, moved in step.totals.items():
            yield f'<div class="card">{TIMES[when]}{", at most" * (when == "some_steps")}'
            for way, count in zip(WAYS, (moved.to_device, moved.to_host), strict=True):
                yield f'<b class="{_STYLES[way]}">{_size(count)} <small>{DIRECTIONS[way]}</small></b>'
            yield "</div>"
        yield '</div><div class="card scroll"><table><thead><tr><th>Array<th>Bytes'
        yield "".join(f"<th>{label}" for label in TIMES.values()) + "<th>Why<tbody>"
        for array in step.arrays:
            yield f"<tr><th><code>{_text(array.name)}</code><small>{array.kind}</small>"
            yield f"<td>{_size(array.bytes)}<small>{_text(array.formula)}</small>"
            yield "".join(f"<td>{ways_of(array, when)}" for when in TIMES) + '<td class="why">'
            yield from (self._reason(move.direction, described(move), move.source) for move in array.moves)
        yield "</table></div>"

    def _reason(self, way: Way, cause: str, source: Line | None) -> str:
        place = f" at {self._place(source)}<samp>{_text(source.text)}</samp>" if source else ""
        return f'<div class="reason {_STYLES[way]}">{_prose(cause)}{place}</div>'

    def _region(self, region: RegionReport) -> Iterator[str]:
        where = f"region at {self._place(region.source)}, mode {_text(region.mode)}"
        yield f"<h2>{_text(region.driver)} <small>{where}</small></h2>"
        yield '<div class="card scroll"><table><thead><tr><th>Array<th>Clause or call<th>Bytes moved<th>Why<tbody>'
        yield from map(self._row, region.arrays)
        yield "</table></div>"
        for name, formula in region.definitions.items():
            yield f'<p class="lead">where <code>{_text(name)} = {_text(formula)}</code></p>'

    def _row(self, array: Array) -> str:
        bars, kind = [], f"{array.kind} of {array.module}" if array.module else array.kind
        share = f"{100 * array.relative_size / (self._largest or 1):.1f}%"
        for way, style in _STYLES.items():
            if array.goes(way):
                label = DIRECTIONS[way] if array.bytes is None else f"{in_units(array.bytes)} {DIRECTIONS[way]}"
                bar = f'<i class="bar {style}" style="width:{share}"></i>'
                bars.append(f'<div class="meter"><span>{bar}</span>{label}</div>')
        reasons = [self._reason(each.direction, each.cause, each.source) for each in array.reasons]
        return (
            f"<tr><th><code>{_text(array.name)}</code><small>{_text(array.field or kind)}</small>"
            f"<td><code>{_text(array.clause)}</code><small>{DIRECTIONS[array.direction]}</small>"
            f'<td class="size">{"".join(bars)}<small>{_text(array.formula)}</small><td class="why">{"".join(reasons)}'
        )

    def _link(self, file: str, line: int) -> str:
        return f"#{self._anchors[file]}-{line}" if file in self._anchors else ""

    def _place(self, line: Line) -> str:
        label, address = _text(f"{PurePath(line.file).name}:{line.line}"), self._link(line.file, line.line)
        return f'<a href="{address}">{label}</a>' if address else label


def _temporaries(driver: str, temporaries: Sequence[Temporary], link: Callable[[Line], str]) -> Iterator[str]:
    size = _size(total(each.bytes for each in temporaries))
    yield f"<h2>Temporaries of {_text(driver)} <small>{size} on the device alone</small></h2>"
    yield '<div class="card scroll"><table><thead><tr><th>Array<th>Allocated<th>Bytes<th>Kept by<tbody>'
    for each in temporaries:
        yield f"<tr><th><code>{_text(each.name)}</code><td>{LIFETIMES[each.lifetime]}"
        yield f"<td>{_size(each.bytes)}<small>{_text(each.formula)}</small><td>"
        if place := each.kept_by:
            yield f'<div class="reason">{link(place)}<samp>{_text(place.text)}</samp></div>'
    yield "</table></div>"


def _size(count: int | None) -> str:
    return "?" if count is None else in_units(count)

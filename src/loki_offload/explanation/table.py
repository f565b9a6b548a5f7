"""The report for a terminal."""

from __future__ import annotations

import textwrap
from collections.abc import Collection, Iterator, Sequence
from pathlib import PurePath

from loki_offload.explanation.report import (
    WAYS,
    Bytes,
    Line,
    Move,
    RegionReport,
    Report,
    Step,
    StepArray,
    Temporary,
    When,
    in_units,
    printable,
    total,
)

DIRECTIONS = {"to_device": "to device", "to_host": "to host", "both": "both ways", "none": "no transfer"}
TIMES: dict[When, str] = {"once": "Once", "each_step": "In each step", "some_steps": "In some steps"}
LIFETIMES = {"program": "once", "call": "in each call", "chunk": "for each block in flight"}
NO_REGIONS = "No data region is offloaded by FieldOffload or DataOffload in this mode."


def table(report: Report, width: int = 120) -> str:
    lines = [line for region in report.regions for line in _region(region, width)]
    if not report.regions:
        lines.append(NO_REGIONS)
    if len(report.regions) > 1:
        alone = " on their own" * bool(report.time_steps)
        lines += [f"All regions{alone}: {_totals(report.bytes_to_device, report.bytes_to_host)}", ""]
    for driver, temporaries in report.temporaries_by_driver.items():
        lines += _temporaries(driver, temporaries, width)
    for step in report.time_steps:
        lines += _step(step, width)
    if remedies := report.remedies:
        lines.append("To move less:")
    for remedy, names in remedies.items():
        lines += textwrap.wrap(remedy, width, initial_indent="  * ", subsequent_indent="    ", break_on_hyphens=False)
        lines += textwrap.wrap(", ".join(names), width, initial_indent="    for ", subsequent_indent="        ")
    if report.missing_dimensions:
        lines += ["", f"For numbers, add {report.missing_option}"]
    return "".join(printable(line).rstrip() + "\n" for line in lines)


def _region(region: RegionReport, width: int) -> Iterator[str]:
    yield f"{region.source.file}:{region.source.line}: region of {region.driver}, mode {region.mode}"
    rows = [("array", "direction", "clause or call", "bytes", "formula")]
    for array in region.arrays:
        name = f"{array.name} ({array.module})" if array.module else array.name
        rows.append((name, DIRECTIONS[array.direction], array.clause, _number(array.bytes), array.formula))
    texts = _aligned(rows, numbers={3})
    yield from ("", *texts[:2])
    for array, text in zip(region.arrays, texts[2:], strict=True):
        yield text
        yield from (_cause(reason.cause, reason.source, width) for reason in array.reasons)
    yield ""
    yield from (f"  where {name} = {formula}" for name, formula in region.definitions.items())
    alone = " on its own" * any(array.resident for array in region.arrays)
    yield f"  Arrays, each time the region runs{alone}: {_totals(region.bytes_to_device, region.bytes_to_host)}"
    yield ""


def _step(step: Step, width: int) -> Iterator[str]:
    yield f"{step.source.file}:{step.source.line}: time step of {step.routine}, mode {step.mode}"
    rows = [("array", *(label.lower() for label in TIMES.values()), "bytes", "formula")]
    for array in step.arrays:
        rows.append((array.name, *(ways_of(array, when) for when in TIMES), _number(array.bytes), array.formula))
    texts = _aligned(rows, numbers={4})
    yield from ("", *texts[:2])
    for array, text in zip(step.arrays, texts[2:], strict=True):
        yield text
        yield from (_cause(described(move), move.source, width) for move in array.moves)
    yield ""
    for when, moved in step.totals.items():
        if when != "some_steps" or moved != Bytes(0, 0):
            yield f"  {TIMES[when]}: {'up to ' * (when == 'some_steps')}{_totals(moved.to_device, moved.to_host)}"
    yield ""


def ways_of(array: StepArray, when: When) -> str:
    ways = [way for way in WAYS if array.goes(way, when)]
    return DIRECTIONS["both" if ways[1:] else ways[0]] if ways else ""


def described(move: Move) -> str:
    when = f"if {' and '.join(move.conditions)}" if move.conditions else TIMES[move.when].lower()
    return f"{DIRECTIONS[move.direction]} {when}: {move.cause}"


def _temporaries(driver: str, temporaries: list[Temporary], width: int) -> Iterator[str]:
    rows = [(each.name, LIFETIMES[each.lifetime], _number(each.bytes), each.formula) for each in temporaries]
    texts = _aligned([("array", "allocated", "bytes", "formula"), *rows], {2})
    yield from (f"Temporaries of {driver}", "", *texts[:2])
    for temporary, text in zip(temporaries, texts[2:], strict=True):
        yield from (text, _cause("kept", temporary.kept_by, width)) if temporary.kept_by else (text,)
    yield ""
    yield from (f"  On the device alone: {_bytes(total(each.bytes for each in temporaries))}", "")


def _aligned(rows: Sequence[Sequence[str]], numbers: Collection[int]) -> list[str]:
    """The heading, a rule and the other rows. The columns of `numbers` are set to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "".join(f"  {cell:{'>' if n in numbers else '<'}{widths[n]}}" for n, cell in enumerate(row))
        for row in (rows[0], ["-" * width for width in widths], *rows[1:])
    ]


def _cause(cause: str, place: Line | None, width: int) -> str:
    if place is None:
        return f"      {cause}"
    start = f"      {cause} at {PurePath(place.file).name}:{place.line}: "
    room = max(width - len(start), 40)
    return start + (place.text if len(place.text) <= room else place.text[: room - 3] + "...")


def _number(count: int | None) -> str:
    return "" if count is None else str(count)


def _bytes(count: int | None) -> str:
    return "unknown bytes" if count is None else f"{count} bytes ({in_units(count)})"


def _totals(up: int | None, down: int | None) -> str:
    return f"{_bytes(up)} to the device, {_bytes(down)} to the host"

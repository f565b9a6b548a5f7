"""The report for a terminal."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from pathlib import PurePath

from loki_offload.explanation.report import RegionReport, Report, in_units, printable

DIRECTIONS = {"to_device": "to device", "to_host": "to host", "both": "both ways", "none": "no transfer"}
NO_REGIONS = "No data region is offloaded by FieldOffload or DataOffload in this mode."


def table(report: Report, width: int = 120) -> str:
    lines = [line for region in report.regions for line in _region(region, width)]
    if not report.regions:
        lines.append(NO_REGIONS)
    if len(report.regions) > 1:
        lines += [f"All regions: {_totals(report.bytes_to_device, report.bytes_to_host)}", ""]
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
        size = "" if array.bytes is None else str(array.bytes)
        rows.append((array.name, DIRECTIONS[array.direction], array.clause, size, array.formula))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    texts = [f"  {a:{widths[0]}}  {b:{widths[1]}}  {c:{widths[2]}}  {d:>{widths[3]}}  {e}" for a, b, c, d, e in rows]
    yield from ("", texts[0], "  " + "  ".join("-" * each for each in widths))
    for array, text in zip(region.arrays, texts[1:], strict=True):
        yield text
        for reason in array.reasons:
            line = f"      {reason.cause}"
            if place := reason.source:
                line += f" at {PurePath(place.file).name}:{place.line}: "
                room = max(width - len(line), 40)
                line += place.text if len(place.text) <= room else place.text[: room - 3] + "..."
            yield line
    yield ""
    yield from (f"  where {name} = {formula}" for name, formula in region.definitions.items())
    yield from (f"  Arrays, each time the region runs: {_totals(region.bytes_to_device, region.bytes_to_host)}", "")


def _totals(up: int | None, down: int | None) -> str:
    sizes = ("unknown bytes" if count is None else f"{count} bytes ({in_units(count)})" for count in (up, down))
    return "{} to the device, {} to the host".format(*sizes)

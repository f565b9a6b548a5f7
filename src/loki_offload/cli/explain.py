"""`loki-transform explain`."""

from __future__ import annotations

import argparse
import json
import re
import shutil
from dataclasses import asdict

from loki_offload.cli.options import (
    add_conversion_options,
    add_report_options,
    report_format,
    request_from,
    show_warnings,
)
from loki_offload.cli.output import write_or_print
from loki_offload.explanation.report import Report
from loki_offload.scheduler.conversion import Conversion, transform


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_conversion_options(parser)
    group = parser.add_argument_group("the report")
    add = group.add_argument
    add("--dim", type=_dimensions, action="extend", metavar="NAME=N[,...]", help="the value of a size, for byte counts")
    add_report_options(group)


def run(args: argparse.Namespace) -> int:
    from loki_offload.explanation.transfers import explain

    conversion = transform(request_from(args))
    report, warnings = explain(conversion, dict(args.dim or ()))
    show_warnings(args, [*conversion.warnings, *warnings])
    data = _rendered(report_format(args), report, conversion).encode()
    write_or_print(data, args.output, conversion.inputs)
    return 0


def _rendered(form: str, report: Report, conversion: Conversion) -> str:
    if form == "json":
        return json.dumps(asdict(report), indent=2) + "\n"
    if form == "table":
        from loki_offload.explanation.table import table

        return table(report, max(shutil.get_terminal_size((120, 24)).columns, 60))
    from loki_offload.explanation.page import Change, page
    from loki_offload.fortran import Source

    changes = []
    for output in conversion.outputs:
        before = Source.read(output.source) if output.source else Source(output.path, "")
        after = output.data.decode(before.encoding, "surrogateescape")
        changes.append(Change(str(output.source or ""), str(output.path), before.text, after))
    return page(report, changes)


def _dimensions(text: str) -> list[tuple[str, int]]:
    pairs = [pair.rpartition("=") for pair in re.split(r"(?<=\d),(?![^()]*\))", "".join(text.lower().split()))]
    if not all(re.fullmatch(r"[a-z][^=]*", name) and re.fullmatch(r"[0-9]{1,18}", value) for name, _, value in pairs):
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=N with a whole number N, or a list of such")
    return [(name, int(value)) for name, _, value in pairs]

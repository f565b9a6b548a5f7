"""`loki-transform convert`."""

from __future__ import annotations

import argparse
from dataclasses import replace
from pathlib import Path

from loki_offload.cli.options import add_build_options, add_conversion_options, inform, request_from, show_warnings
from loki_offload.scheduler.conversion import convert, transform


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_conversion_options(parser)
    add_build_options(parser)
    parser.add_argument("--depfile-target", type=Path, metavar="FILE", help="the target of the depfile's rule")
    parser.add_argument("--diff", action="store_true", help="print the changes; without --build, write nothing")


def run(args: argparse.Namespace) -> int:
    request = replace(request_from(args), depfile_target=args.depfile_target)
    if request.plan_file:
        from loki_offload.scheduler.plan import write_plan

        products, warnings = write_plan(request)
        show_warnings(args, warnings)
        inform(args, f"planned {len(products.outputs)} files -> {request.plan_file}")
        return 0
    preview = args.diff and request.build is None
    conversion = transform(request) if preview else convert(request)
    show_warnings(args, conversion.warnings)
    if args.diff:
        from loki_offload.cli.diff import print_diff

        print_diff(conversion.outputs)
    for output in () if preview else conversion.outputs:
        inform(args, f"{output.source or '(new)'} -> {output.path}")
    return 0

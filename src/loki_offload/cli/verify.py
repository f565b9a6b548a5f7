"""`loki-transform verify`."""

from __future__ import annotations

import argparse
import tempfile
from pathlib import Path

from loki_offload.cli import convert, running
from loki_offload.cli.options import inform, request_from, show_warnings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    convert.add_arguments(parser)

    group = parser.add_argument_group("how to build and run")
    add = group.add_argument
    add(
        "--device",
        choices=("emulated", "intel"),
        default="emulated",
        help="emulate a device with gfortran (default), or build OpenMP output with ifx and run it on Intel's device",
    )
    add(
        "--threads",
        type=running.count,
        default=4,
        metavar="N",
        help="threads for the runs that look for races (default: 4)",
    )
    add("--no-link", action="store_true", help="do not also link the output for a GPU, with gfortran's nvptx back end")
    running.add_options(parser, group)


def run(args: argparse.Namespace) -> int:
    from loki_offload.verification.compilers import Gfortran, Ifx
    from loki_offload.verification.verifying import verify, verify_link, verify_on_device

    request = request_from(args)
    conversion = convert.converted(args, request)
    if conversion is None:
        return 0

    emulated = args.device == "emulated"
    recipe = running.recipe_from(args, request, conversion.discovery.files, Gfortran() if emulated else Ifx())
    comparison = running.comparison_from(args)
    with tempfile.TemporaryDirectory(prefix="loki-verify-") as scratch:
        # Hidden, so that no search for sources finds the copies.
        work = (request.build or Path(scratch)).absolute() / ".verify"
        if emulated:
            show_warnings(args, verify(conversion, work, recipe, comparison, args.threads))
            warnings, reason = ([], "") if args.no_link else verify_link(conversion, work, recipe)
            show_warnings(args, warnings)
            if reason:
                inform(args, f"note: the output was not linked for a GPU: {reason}")
            where = "with separate device memory" + (f" and on {args.threads} threads" if args.threads > 1 else "")
        else:
            show_warnings(args, verify_on_device(conversion, work, recipe, comparison))
            where = "on Intel's device"
    how = "within the tolerance" if args.rtol or args.atol else "exactly"
    print(f"the results agree {how}, {where}")
    return 0

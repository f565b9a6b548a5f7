"""`loki-transform verify`."""

from __future__ import annotations

import argparse
import math
import os
import re
import shlex
import tempfile
from pathlib import Path

from loki_offload.cli import convert
from loki_offload.cli.options import request_from, show_warnings
from loki_offload.scheduler.conversion import transform
from loki_offload.scheduler.request import Request


def add_arguments(parser: argparse.ArgumentParser) -> None:
    convert.add_arguments(parser)

    add = parser.add_argument_group("how to build and run").add_argument
    add(
        "--device",
        choices=("emulated", "intel"),
        default="emulated",
        help="emulate a device with gfortran (default), or build OpenMP output with ifx and run it on Intel's device",
    )
    add("--build-command", default="", metavar="COMMAND", help="build with this command, in a copy of --root")
    add("--run-command", default="./program", metavar="COMMAND", help="run this in each copy (default: ./program)")
    add("--fflags", type=shlex.split, default=[], metavar="FLAGS", help="more compiler flags, as --fflags='...'")
    add("--main", default="", metavar="NAME", help="the main program, if the sources have several")
    add("--threads", type=_count, default=4, metavar="N", help="threads for the runs that look for races (default: 4)")
    add("--timeout", type=_amount, default=600, metavar="SECONDS", help="for each build and run (default: 600)")

    add = parser.add_argument_group("how to compare").add_argument
    add("--rtol", "--tolerance", type=_amount, default=0, metavar="X", help="relative tolerance (default: exact)")
    add("--atol", type=_amount, default=0, metavar="X", help="absolute tolerance (default: exact)")
    add("--ignore", type=_pattern, action="append", default=[], metavar="REGEX", help="leave out lines that match")


def run(args: argparse.Namespace) -> int:
    from loki_offload.verification.comparing import Comparison
    from loki_offload.verification.compilers import Gfortran, Ifx
    from loki_offload.verification.programs import Recipe
    from loki_offload.verification.verifying import verify, verify_on_device

    request = request_from(args)
    if request.build or args.diff:
        convert.run(args)
    # The cache keeps only text, and the emulation needs the parsed files with their way back to the user's lines.
    conversion = transform(request)
    if not (request.build or args.diff):
        show_warnings(args, conversion.warnings)

    root = _root(request if args.build_command else None, conversion.discovery.files)
    emulated = args.device == "emulated"
    flags, compiler = (*_flags(request), *args.fflags), Gfortran() if emulated else Ifx()
    recipe = Recipe(root, args.build_command, args.run_command, flags, args.main, args.timeout, compiler)
    comparison = Comparison(args.rtol, args.atol, tuple(args.ignore))
    with tempfile.TemporaryDirectory(prefix="loki-verify-") as scratch:
        # Hidden, so that no search for sources finds the copies.
        work = (request.build or Path(scratch)).absolute() / ".verify"
        if emulated:
            show_warnings(args, verify(conversion, work, recipe, comparison, args.threads))
            where = "with separate device memory" + (f" and on {args.threads} threads" if args.threads > 1 else "")
        else:
            show_warnings(args, verify_on_device(conversion, work, recipe, comparison))
            where = "on Intel's device"
    how = "within the tolerance" if args.rtol or args.atol else "exactly"
    print(f"the results agree {how}, {where}")
    return 0


def _root(request: Request | None, files: tuple[Path, ...]) -> Path:
    """The folder whose layout the copies keep."""
    if request and request.root:
        return Path(os.path.abspath(request.root))  # noqa: PTH100 - links are not to be resolved
    named = [path for path in request.sources if path.is_dir()] if request else []
    return Path(os.path.commonpath([os.path.abspath(path) for path in (*named, *(f.parent for f in files))] or ["/"]))  # noqa: PTH100


def _flags(request: Request) -> list[str]:
    flags = [*(f"-D{each}" for each in request.defines), *(f"-I{each.absolute()}" for each in request.includes)]
    return ["-cpp", *flags] if request.cpp else flags


def _amount(text: str) -> float:
    try:
        if 0 <= float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"`{text}` is not a number from 0 up")


def _count(text: str) -> int:
    if not (text.isdecimal() and int(text) > 0):
        raise argparse.ArgumentTypeError(f"`{text}` is not a whole number from 1 up")
    return int(text)


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"`{text}` is not a regular expression: {error}") from None

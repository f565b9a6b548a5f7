"""The options with which `verify` and `tune` build programs, run them and compare their output."""

from __future__ import annotations

import argparse
import math
import os
import re
import shlex
from pathlib import Path

from loki_offload.scheduler.request import Request
from loki_offload.verification.comparing import Comparison
from loki_offload.verification.compilers import Compiler
from loki_offload.verification.programs import Recipe


def add_options(parser: argparse.ArgumentParser, building: argparse._ArgumentGroup) -> None:
    add = building.add_argument
    add("--build-command", default="", metavar="COMMAND", help="build with this command, in a copy of --root")
    add("--run-command", default="./program", metavar="COMMAND", help="run this in each copy (default: ./program)")
    add("--fflags", type=shlex.split, default=[], metavar="FLAGS", help="more compiler flags, as --fflags='...'")
    add("--main", default="", metavar="NAME", help="the main program, if the sources have several")
    add("--timeout", type=amount, default=600, metavar="SECONDS", help="for each build and run (default: 600)")

    add = parser.add_argument_group("how to compare").add_argument
    add("--rtol", "--tolerance", type=amount, default=0, metavar="X", help="relative tolerance (default: exact)")
    add("--atol", type=amount, default=0, metavar="X", help="absolute tolerance (default: exact)")
    add("--ignore", type=pattern, action="append", default=[], metavar="REGEX", help="leave out lines that match")


def recipe_from(args: argparse.Namespace, request: Request, files: tuple[Path, ...], compiler: Compiler) -> Recipe:
    root, flags = _root(request if args.build_command else None, files), (*_flags(request), *args.fflags)
    return Recipe(root, args.build_command, args.run_command, flags, args.main, args.timeout, compiler)


def comparison_from(args: argparse.Namespace) -> Comparison:
    return Comparison(args.rtol, args.atol, tuple(args.ignore))


def _root(request: Request | None, files: tuple[Path, ...]) -> Path:
    """The folder whose layout the copies keep."""
    if request and request.root:
        return Path(os.path.abspath(request.root))  # noqa: PTH100 - links are not to be resolved
    named = [path for path in request.sources if path.is_dir()] if request else []
    return Path(os.path.commonpath([os.path.abspath(path) for path in (*named, *(f.parent for f in files))] or ["/"]))  # noqa: PTH100


def _flags(request: Request) -> list[str]:
    flags = [*(f"-D{each}" for each in request.defines), *(f"-I{each.absolute()}" for each in request.includes)]
    return ["-cpp", *flags] if request.cpp else flags


def amount(text: str) -> float:
    try:
        if 0 <= float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"`{text}` is not a number from 0 up")


def count(text: str) -> int:
    if not (text.isdecimal() and int(text) > 0):
        raise argparse.ArgumentTypeError(f"`{text}` is not a whole number from 1 up")
    return int(text)


def pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"`{text}` is not a regular expression: {error}") from None

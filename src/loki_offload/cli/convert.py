"""`loki-transform convert`."""

from __future__ import annotations

import argparse
import atexit
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path

from loki_offload.cli.options import add_build_options, add_conversion_options, inform, request_from, show_warnings
from loki_offload.cli.timings import progress_bar, timings_text
from loki_offload.scheduler.building import build
from loki_offload.scheduler.cache import Report
from loki_offload.scheduler.request import Request
from loki_offload.scheduler.session import Session
from loki_offload.scheduler.writing import Output


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_conversion_options(parser)
    add_build_options(parser)
    parser.add_argument("--depfile-target", type=Path, metavar="FILE", help="the target of the depfile's rule")
    parser.add_argument("--diff", action="store_true", help="print the changes; without --build, write nothing")
    add = parser.add_argument_group("for speed").add_argument
    add("--no-cache", action="store_true", help="neither read nor write the cache in the build folder")
    add("--jobs", "-j", type=_jobs, default=1, metavar="N",
        help="use up to N processes, or one a core for 0; under make or Ninja, only in its free slots")  # fmt: skip
    add("--timings", action="store_true", help="show the time by phase, pass and slowest file")


def run(args: argparse.Namespace) -> int:
    request = replace(request_from(args), depfile_target=args.depfile_target)
    notes: list[str] = []
    session = Session(note=notes.append)
    with ExitStack() as stack:
        if args.jobs != 1:
            from loki_offload.scheduler.jobserver import Slots, is_dry_run

            makeflags = os.environ.get("MAKEFLAGS", "")
            if is_dry_run(makeflags):
                inform(args, "note: nothing is done under `make -n`")
                return 0
            session.slots = stack.enter_context(closing(Slots(args.jobs, makeflags)))
        stack.enter_context(_few_collections())
        if args.timings:
            stack.callback(lambda: print(timings_text(session.stopwatch), file=sys.stderr))
        bar = progress_bar(session.stopwatch, args.log_level not in ("warning", "error"))
        if args.diff and not (request.build or request.plan_file):
            from loki_offload.scheduler.conversion import transform

            with bar:
                conversion = transform(request, session)
            show_warnings(args, conversion.warnings)
            _print_diff(conversion.outputs)
        else:
            with bar:
                report = build(request, session, not args.no_cache)
            _show(report, request, args)
        for note in notes:
            inform(args, f"note: {note}")
    return 0


def _show(report: Report, request: Request, args: argparse.Namespace) -> None:
    show_warnings(args, report.warnings)
    if request.plan_file:
        inform(args, f"planned {len(report.outputs)} files -> {request.plan_file}")
        return
    if args.diff:
        paths = ((Path(path), Path(source) if source else None) for path, source in report.outputs)
        _print_diff(tuple(Output(path, path.read_bytes(), source) for path, source in paths))
    if report.outputs:
        inform(args, "\n".join(f"{source or '(new)'} -> {path}" for path, source in report.outputs))


def _print_diff(outputs: tuple[Output, ...]) -> None:
    from loki_offload.cli.diff import print_diff

    print_diff(outputs)


@contextmanager
def _few_collections() -> Iterator[None]:
    """Python's usual pace of looking for garbage would take a third of the run, and its last look is of no use."""
    usual = gc.get_threshold()
    gc.set_threshold(8_000_000, 4, 10)
    atexit.register(gc.freeze)
    try:
        yield
    finally:
        # Ageing all objects spares the look that the usual pace would now find overdue.
        gc.freeze()
        gc.unfreeze()
        gc.set_threshold(*usual)


def _jobs(text: str) -> int:
    if not (text.isascii() and text.isdigit()):
        raise argparse.ArgumentTypeError(f"`{text}` is not a number of processes; 0 means one for each core")
    return int(text)

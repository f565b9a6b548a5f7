"""`loki-transform convert`."""

from __future__ import annotations

import argparse
import atexit
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from loki_offload.cli.options import add_build_options, add_conversion_options, inform, request_from, show_warnings
from loki_offload.cli.timings import progress_bar, timings_text
from loki_offload.scheduler.building import build, build_anew
from loki_offload.scheduler.cache import Report
from loki_offload.scheduler.request import Request
from loki_offload.scheduler.session import Session
from loki_offload.scheduler.writing import Output

if TYPE_CHECKING:
    from loki_offload.scheduler.conversion import Conversion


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
    if args.diff and not (request.build or request.plan_file):
        converted(args, request)
        return 0
    with _session(args) as session:
        if session:
            with _bar(args, session):
                report = build(request, session, not args.no_cache)
            _show(report, request, args)
    return 0


def converted(args: argparse.Namespace, request: Request) -> Conversion | None:
    """The whole conversion, of which the cache keeps only text. It is written if there is a build folder."""
    from loki_offload.scheduler.conversion import transform

    with _session(args) as session:
        if session is None:
            return None
        if request.build:
            request = replace(request, depfile_target=args.depfile_target)
            with _bar(args, session):
                report, conversion = build_anew(request, session, not args.no_cache)
            _show(report, request, args)
            return conversion or transform(replace(request, plan_file=None))
        with _bar(args, session):
            conversion = transform(request, session)
        show_warnings(args, conversion.warnings)
        if args.diff:
            _print_diff(conversion.outputs)
        return conversion


@contextmanager
def _session(args: argparse.Namespace) -> Iterator[Session | None]:
    """None if nothing is to be done."""
    notes: list[str] = []
    session = Session(note=notes.append)
    with ExitStack() as stack:
        if args.jobs != 1:
            from loki_offload.scheduler.jobserver import Slots, is_dry_run

            makeflags = os.environ.get("MAKEFLAGS", "")
            if is_dry_run(makeflags):
                inform(args, "note: nothing is done under `make -n`")
                yield None
                return
            session.slots = stack.enter_context(closing(Slots(args.jobs, makeflags)))
        stack.enter_context(_few_collections())
        if args.timings:
            stack.callback(lambda: print(timings_text(session.stopwatch), file=sys.stderr))
        yield session
        for note in notes:
            inform(args, f"note: {note}")


def _bar(args: argparse.Namespace, session: Session) -> AbstractContextManager[object]:
    return progress_bar(session.stopwatch, args.log_level not in ("warning", "error"))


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

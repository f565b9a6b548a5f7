"""`loki-transform tune`."""

from __future__ import annotations

import argparse
import os
import re
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from loki_offload.cli import running
from loki_offload.cli.options import add_conversion_options, inform, request_from, show_warnings
from loki_offload.cli.output import write_or_print
from loki_offload.diagnostics import Diagnostic, Refusal
from loki_offload.scheduler.conversion import configure, read_sources
from loki_offload.scheduler.session import Session
from loki_offload.scheduler.writing import Output, check_outputs
from loki_offload.tuning import report
from loki_offload.tuning.bench import Bench, Method
from loki_offload.tuning.choices import space_for
from loki_offload.tuning.configuring import Pipelines
from loki_offload.tuning.devices import DEVICES
from loki_offload.tuning.journal import opened
from loki_offload.tuning.search import Standings, search
from loki_offload.tuning.space import split_values

_GO_ON = "run the same command again to go on"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_conversion_options(parser)

    add = parser.add_argument_group("what to search for").add_argument
    add("--try", dest="tried", type=_setting, action="append", default=[], metavar="NAME=V1,V2,...",
        help="values for an option of the pipeline, or for {NAME} in the run command")  # fmt: skip
    add("--measure", type=running.pattern, metavar="REGEX", help="pick the figure from the output (default: run time)")
    add("--higher-is-better", action="store_true", help="for a figure such as GFlop/s")
    add("--output", "-o", type=_yaml_file, metavar="FILE", help="write a configuration with the winners")
    add("--budget", type=running.amount, default=3600, metavar="SECONDS", help="for the whole search (default: 3600)")
    add("--max-runs", type=running.count, default=20, metavar="N", help="of one candidate (default: 20)")
    add("--restart", action="store_true", help="forget an unfinished search")

    group = parser.add_argument_group("how to build and run")
    add = group.add_argument
    add("--device", choices=DEVICES, default="host", help="where the generated code is to run (default: host)")
    add("--root", type=Path, metavar="DIR", help="the folder that is copied for --build-command")
    add("--threads", type=running.count, metavar="N", help="host threads (default: $OMP_NUM_THREADS, or all cores)")
    running.add_options(parser, group)


def run(args: argparse.Namespace) -> int:
    deadline = time.monotonic() + args.budget
    if args.higher_is_better and not args.measure:
        message = "--higher-is-better would choose the slowest run"
        raise Refusal(Diagnostic("unsupported-flag", message, None, "give --measure too, or leave it out"))
    request, session = request_from(args), Session()
    configuration = configure(request, session)
    pipelines = Pipelines(configuration)
    standings = Standings(space_for(args.tried, pipelines, args.run_command, request), args.higher_is_better)
    discovery, sources = read_sources(request, configuration, session, [])
    inputs = (*configuration.files, *discovery.files)
    check_outputs([Output(args.output, b"")] if args.output else [], inputs)

    device, comparison = DEVICES[args.device], running.comparison_from(args)
    comparison = replace(comparison, ignore=(*comparison.ignore, *filter(None, [args.measure])))
    recipe = running.recipe_from(args, request, discovery.files, device.compiler)
    method, unit = Method(recipe, device, comparison, args.measure, _threads(args)), "" if args.measure else "s"
    # Hidden, so that no search for sources finds the copies.
    folder = (request.build or Path()).absolute() / ".tune" / method.key(sources)[:12]
    with opened(folder, args.restart) as journal, _resumable(args):
        if runs := sum(len(trial.figures) for trial in journal.findings.trials.values()):
            inform(args, f"resuming, with {runs} run{'s' * (runs > 1)} from before; --restart forgets them")
        inform(args, "building and running the original")
        bench = Bench(request, pipelines, sources, method, journal, deadline, partial(show_warnings, args))
        try:
            finished = search(
                standings, bench, args.max_runs, lambda each: inform(args, report.progress(standings, each, unit))
            )
        except Refusal:
            journal.close(keep_builds=bool(request.build))
            raise
        if standings.trials:
            print(*report.table(standings, unit), sep="\n", flush=True)
        if standings.ranking():
            _conclude(args, standings, pipelines, finished, inputs)
        if finished:
            journal.close(keep_builds=bool(request.build))
    if not standings.ranking():
        raise Refusal(_no_winner(standings, finished))
    return 0


def _conclude(
    args: argparse.Namespace, standings: Standings, pipelines: Pipelines, finished: bool, inputs: tuple[Path, ...]
) -> None:
    winner = standings.ranking()[0]
    settings = standings.space.settings(standings.candidate_of(winner))
    lines = report.verdict(standings, finished)
    lines += [f"run it as: {winner.command}"] if winner.command != args.run_command else []
    print(*lines, *([] if finished else [_GO_ON]), sep="\n", flush=True)
    if args.output:
        comments = "".join(f"# {part}\n" for line in lines for part in line.splitlines())
        options = {name: value for name, value in settings.items() if pipelines.has(name)}
        text = f"# From `loki-transform tune`:\n{comments}{pipelines.extended(options, args.output, portable=True)}"
        write_or_print(text.encode("utf-8", "surrogateescape"), args.output, inputs)


def _no_winner(standings: Standings, finished: bool) -> Diagnostic:
    if not finished:
        message = "the time budget ran out before a candidate had been timed"
        return Diagnostic("no-candidate", message, None, f"raise --budget, or {_GO_ON}")
    first = next(iter(standings.trials.values()))
    way_out = "see why in the table; --rtol allows for rounding, and --ignore for lines that show a setting or a time"
    return Diagnostic("no-candidate", "every candidate was dropped", None, way_out, (first.failure, *first.details))


@contextmanager
def _resumable(args: argparse.Namespace) -> Iterator[None]:
    """A batch system's signal unwinds as Ctrl-C does, which ends the program that is running."""
    ending = [each for each in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(each) is signal.SIG_DFL]
    for each in ending:
        signal.signal(each, lambda number, _: sys.exit(128 + number))
    try:
        yield
    except (KeyboardInterrupt, SystemExit):
        inform(args, f"interrupted; {_GO_ON}")
        raise
    finally:
        for each in ending:
            signal.signal(each, signal.SIG_DFL)


def _threads(args: argparse.Namespace) -> str:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return str(args.threads or os.environ.get("OMP_NUM_THREADS") or cores)


def _setting(text: str) -> tuple[str, tuple[str, ...]]:
    name, _, rest = text.partition("=")
    values = split_values(rest)
    if not (re.fullmatch(r"[A-Za-z_][\w.-]*", name.strip(), re.A) and values and all(map(str.isprintable, values))):
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=V1,V2,...")
    return name.strip(), values


def _yaml_file(text: str) -> Path:
    if Path(text).suffix.lower() == ".toml" or os.path.isdir(text or "."):  # noqa: PTH112 - it never raises
        raise argparse.ArgumentTypeError(f"`{text}` cannot be a YAML file; give a name such as tuned.yaml")
    return Path(text)

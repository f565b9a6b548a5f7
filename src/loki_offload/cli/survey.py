"""`loki-transform survey`."""

from __future__ import annotations

import argparse
import json
import os
import re
import shutil
import sys
from dataclasses import asdict, replace
from pathlib import Path

from loki_offload.cli.options import (
    add_log_level,
    add_reading_options,
    add_report_options,
    inform,
    report_format,
    show_warnings,
)
from loki_offload.diagnostics import Diagnostic, Location
from loki_offload.scheduler.request import Request
from loki_offload.scheduler.writing import Output, check_outputs, write_outputs
from loki_offload.survey.first_configuration import MODES
from loki_offload.survey.report import Survey
from loki_offload.survey.surveying import survey_below, survey_with


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("what to survey")
    add = group.add_mutually_exclusive_group(required=True).add_argument
    add("routine", nargs="?", type=_routine, help="the routine or program with the time loop")
    add("--config", "-c", type=Path, metavar="FILE", help="survey with this configuration, and write none")
    add = group.add_argument
    add("--source", "-s", type=Path, action="append", required=True, metavar="PATH", help="a file or a folder")
    add("--mode", "-m", default="acc", help="the pipeline to try: acc (the default), omp, or one of --config")
    add_reading_options(parser.add_argument_group("how to read it"))
    group = parser.add_argument_group("the report")
    add_report_options(group)
    group.add_argument("--write-config", type=Path, metavar="FILE", help="where it goes (default: ROUTINE.yaml)")
    group.add_argument("--overwrite", action="store_true", help="replace that file if it exists")
    add_log_level(group)


def run(args: argparse.Namespace) -> int:
    if fault := _wrong_usage(args):
        print(f"loki-transform survey: error: {fault}", file=sys.stderr)
        return 2
    path = args.config or args.write_config or Path(f"{args.routine.rpartition('#')[2]}.yaml")
    includes, defines = tuple(args.include or ()), tuple(args.define or ())
    request = Request(path, args.mode, tuple(args.source), cpp=args.cpp, includes=includes, defines=defines)
    findings = survey_with(request) if args.config else survey_below(args.routine, request)
    survey, warnings = findings.survey, findings.warnings
    outputs = [] if args.config else [Output(path, survey.configuration.encode())]
    check_outputs([*outputs, *([Output(args.output, b"")] if args.output else [])], findings.inputs)
    if outputs and not args.overwrite and _holds_other_text(outputs[0]):
        way_out = "pass --overwrite, give --write-config another name, or survey with it by --config"
        warnings.append(Diagnostic("config-exists", "it is left as it is", Location(path), way_out, (), "warning"))
        outputs, survey = [], replace(survey, command="")
    show_warnings(args, warnings)
    report = _rendered(report_format(args), survey).encode()
    write_outputs([*outputs, *([Output(args.output, report)] if args.output else [])])
    for output in outputs:
        inform(args, f"wrote {output.path}")
    if not args.output:
        sys.stdout.buffer.write(report)
    return 0


def _wrong_usage(args: argparse.Namespace) -> str:
    if args.config and (args.write_config or args.overwrite):
        return "with --config, no configuration is written: leave out --write-config and --overwrite"
    if not args.mode or (args.routine and args.mode not in MODES):
        return f"--mode must be {' or '.join(MODES)}, or a pipeline of --config"
    if args.write_config and args.write_config.suffix.lower() == ".toml":
        return "the configuration is YAML, so --write-config cannot end in .toml"
    return ""


def _holds_other_text(output: Output) -> bool:
    try:
        return os.path.lexists(output.path) and not (output.path.is_file() and output.path.read_bytes() == output.data)
    except OSError:
        return True


def _rendered(form: str, survey: Survey) -> str:
    if form == "json":
        return json.dumps(asdict(survey), indent=2) + "\n"
    if form == "html":
        from loki_offload.survey.page import page

        return page(survey)
    from loki_offload.survey.table import table

    return table(survey, max(shutil.get_terminal_size((120, 24)).columns, 60))


def _routine(text: str) -> str:
    if not re.fullmatch(r"#?(?:[a-z][\w$]{0,62}#)*[a-z][\w$]{0,62}", name := text.strip().lower(), re.ASCII):
        raise argparse.ArgumentTypeError(f"{text!r} is not the name of a routine, as NAME or MODULE#NAME")
    return name

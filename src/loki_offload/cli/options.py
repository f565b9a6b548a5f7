"""The options that `convert`, `plan`, `explain`, `verify` and `tune` share, and how they talk to the user."""

from __future__ import annotations

import argparse
import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path

from loki_offload.diagnostics import Diagnostic, Refusal
from loki_offload.scheduler.request import MACRO_DEFINITION, Request

LOG_LEVELS = ("debug", "detail", "perf", "info", "warning", "error")
_FORMATS = ("table", "json", "html")


def add_conversion_options(parser: argparse.ArgumentParser) -> None:
    """What to transform, and how."""
    group = parser.add_argument_group("what to transform")
    add = group.add_argument
    add("--config", "-c", type=Path, required=True, metavar="FILE", help="the configuration, in YAML or TOML")
    add("--mode", "-m", type=_mode, default="idem", help="the pipeline to apply (default: idem)")
    add("--source", "-s", "--path", type=Path, action="append", metavar="PATH", help="a file, or a folder to search")
    add("--header", "-h", type=Path, action="append", metavar="FILE", help="a further source; its folder is searched")
    add("--build", "-b", "--out-path", type=Path, metavar="DIR", help="where outputs go (default: beside each source)")
    add("--multipipeline", "-z", action="store_true", help="give each driver the pipeline that its `mode` names")
    add("--loki-python", metavar="PROGRAM", help="the Python under which Loki's passes run (default: this one)")
    add_log_level(group)

    group = parser.add_argument_group("how to read it")
    add_reading_options(group)
    add = group.add_argument
    add("--frontend", type=str.lower, choices=("fp", "ofp", "omni"), default="fp", help="only fp is available")
    add("--xmod", "-M", action="append", metavar="DIR", help="for OMNI; has no effect")
    add("--omni-include", action="append", metavar="DIR", help="for OMNI; has no effect")


def add_log_level(group: argparse._ArgumentGroup) -> None:
    default = os.environ.get("LOKI_LOGGING") or "info"
    levels = f"{', '.join(LOG_LEVELS)} (default: $LOKI_LOGGING, or info)"
    group.add_argument("--log-level", "-l", type=_log_level, default=default, metavar="LEVEL", help=levels)


def add_reading_options(group: argparse._ArgumentGroup) -> None:
    add = group.add_argument
    add("--cpp", action=argparse.BooleanOptionalAction, default=False, help="run the C preprocessor first")
    add("--include", "-I", type=Path, action="append", metavar="DIR", help="a folder of included files")
    add("--define", "-D", type=_definition, action="append", metavar="NAME[=VALUE]", help="a macro for --cpp")


def add_report_options(group: argparse._ArgumentGroup) -> None:
    add = group.add_argument
    add("--format", type=str.lower, choices=_FORMATS, help="default: by the suffix of --output, or else table")
    add("--output", "-o", type=Path, metavar="FILE", help="default: standard output")


def report_format(args: argparse.Namespace) -> str:
    suffix = args.output.suffix.lower()[1:] if args.output else ""
    return str(args.format or {"json": "json", "html": "html", "htm": "html"}.get(suffix, "table"))


def add_build_options(parser: argparse.ArgumentParser) -> None:
    """The files that a build system asks for."""
    add = parser.add_argument_group("for build systems").add_argument
    add("--plan-file", type=Path, metavar="FILE", help="write a CMake plan instead of sources")
    add("--root", type=Path, metavar="DIR", help="the folder at which the plan's source paths start")
    add("--callgraph", "-g", type=Path, metavar="FILE", help="write the call graph for Graphviz, and FILE.pdf")
    add("--depfile", type=Path, metavar="FILE", help="write the files that the outputs depend on, for Make or Ninja")


def request_from(args: argparse.Namespace) -> Request:
    """Raises a Refusal for a flag that cannot be honoured."""
    if args.frontend != "fp":
        message = f"the {args.frontend.upper()} front end is not available"
        raise Refusal(Diagnostic("unsupported-flag", message, None, "leave out --frontend, or pass --frontend fp"))
    # Loki's CMake functions pass these whatever the front end is, so they do not deserve a warning.
    if args.xmod or args.omni_include:
        inform(args, "note: --xmod and --omni-include are for the OMNI front end, and have no effect")
    return Request(
        config=args.config,
        mode=args.mode,
        sources=tuple(args.source or ()),
        headers=tuple(args.header or ()),
        build=args.build,
        cpp=args.cpp,
        includes=tuple(args.include or ()),
        defines=tuple(args.define or ()),
        multipipeline=args.multipipeline,
        loki_python=args.loki_python,
        **{name: getattr(args, name, None) for name in ("root", "plan_file", "callgraph", "depfile")},
    )


def show_warnings(args: argparse.Namespace, warnings: Iterable[object]) -> None:
    if args.log_level != "error":
        for warning in warnings:
            print(warning, file=sys.stderr)


def inform(args: argparse.Namespace, message: str) -> None:
    """Tell the user of progress, unless --log-level asks only for warnings or errors."""
    if LOG_LEVELS.index(args.log_level) <= LOG_LEVELS.index("info"):
        print(message, file=sys.stderr)


def _mode(text: str) -> str:
    if not text:
        raise argparse.ArgumentTypeError("it must name a pipeline")
    return text


def _log_level(text: str) -> str:
    if text.lower() not in LOG_LEVELS:
        raise argparse.ArgumentTypeError(f"`{text}` is not one of {', '.join(LOG_LEVELS)}")
    return text.lower()


def _definition(text: str) -> str:
    if not re.fullmatch(MACRO_DEFINITION, text):
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME or NAME=VALUE")
    return text

"""`loki-transform config`."""

from __future__ import annotations

import argparse
import json
import sys
from pathlib import Path

from loki_offload.cli.output import write_or_print
from loki_offload.diagnostics import Diagnostic, Location, Refusal, refuse_on_errors, suggest
from loki_offload.scheduler.config import Configuration, load_configuration
from loki_offload.scheduler.config.files import Files, text_of
from loki_offload.scheduler.config.printing import as_yaml, with_origins
from loki_offload.scheduler.config.tree import Value, merged
from loki_offload.scheduler.request import Request


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    show = actions.add_parser("show", help="check a configuration, and print it merged, with the origin of each value")
    show.add_argument("--mode", "-m", default="", help="also load this pipeline's passes and check their options")
    show.add_argument("--routine", metavar="NAME", help="print only the keys that this routine ends up with")
    to_yaml = actions.add_parser("to-yaml", help="print a TOML configuration as YAML, with its comments")
    for each in (show, to_yaml):
        file = each.add_mutually_exclusive_group(required=True)
        file.add_argument("file", nargs="?", type=Path, help="the configuration")
        file.add_argument("--config", "-c", type=Path, metavar="FILE", help="the same, as `convert` takes it")
    schema = actions.add_parser("schema", help="print the JSON Schema, with the options of all installed passes")
    for each in (to_yaml, schema):
        each.add_argument("--output", "-o", type=Path, metavar="FILE", help="write it here instead")


def run(args: argparse.Namespace) -> int:
    warnings: list[Diagnostic] = []
    inputs = [] if args.action == "schema" else [args.file or args.config]
    if args.action == "show":
        configuration = load_configuration(Request(inputs[0], args.mode))
        warnings += configuration.warnings
        text = with_origins(_routine(configuration, args.routine.lower()) if args.routine else configuration.tree)
    elif args.action == "to-yaml":
        text = _to_yaml(inputs[0])
    else:
        from loki_offload.scheduler.config.schema import json_schema

        text = json.dumps(json_schema(warnings), indent=1) + "\n"
    for warning in warnings:
        print(warning, file=sys.stderr)
    write_or_print(text.encode(errors="backslashreplace"), getattr(args, "output", None), inputs)
    return 0


def _routine(configuration: Configuration, name: str) -> Value:
    """`default`, with a routine's own keys over it."""
    tree = configuration.tree
    empty = Value({}, tree.location)
    keys, routines = tree.table.get("default", empty), tree.table.get("routines", empty).table
    own = [routines[each] for each in dict.fromkeys([name.rpartition("#")[2], name]) if each in routines]
    if not own:
        message = f"`{name}` has no entry under `routines`, so it gets `default` alone"
        way_out = suggest(name, routines) if routines else "add one to give it keys of its own"
        print(Diagnostic("missing-routine", message, None, way_out, (), "warning"), file=sys.stderr)
    for each in own:
        keys = merged(keys, each)
    return keys


def _to_yaml(path: Path) -> str:
    from loki_offload.scheduler.config.older_form import in_todays_form
    from loki_offload.scheduler.config.toml_reader import comments_of

    problems: list[Diagnostic] = []
    try:
        tree = in_todays_form(Files(problems).document(path, Location(path)), problems)
    except Refusal as refusal:
        problems += refusal.diagnostics
    refuse_on_errors(problems)
    return as_yaml(tree, comments_of(text_of(path, Location(path))))

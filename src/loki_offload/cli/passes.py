"""`loki-transform passes`."""

from __future__ import annotations

import argparse
import dataclasses
import inspect
import json
import sys
import textwrap
from collections.abc import Iterator

from loki_offload.diagnostics import Diagnostic, Refusal, suggest
from loki_offload.passes import Transformation, registry
from loki_offload.scheduler.config.options import default_of, describe, option_docs, option_types
from loki_offload.scheduler.config.plug_ins import registered_passes


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", metavar="NAME", help="passes to describe in full (default: list all)")


def run(args: argparse.Namespace) -> int:
    known = registry.names()
    if unknown := [name for name in args.names if name not in known]:
        raise Refusal(
            *(Diagnostic("unknown-pass", f"no pass is named `{n}`", None, suggest(n, known)) for n in unknown)
        )
    warnings: list[Diagnostic] = []
    passes = registered_passes(args.names or known, warnings)
    print("\n\n".join("\n".join(_lines(name, step, bool(args.names))) for name, step in passes.items()))
    for warning in warnings:
        print(warning, file=sys.stderr)
    return int(bool(warnings and args.names))


def _lines(name: str, step: Transformation | type[Transformation], in_full: bool) -> Iterator[str]:
    kind = step if isinstance(step, type) else type(step)
    about = inspect.getdoc(kind) or ""
    yield name
    yield textwrap.indent(about if in_full else about.partition("\n\n")[0], "  ")
    hints, docs = option_types(kind), option_docs(kind) if in_full else {}
    for field in dataclasses.fields(kind):
        if field.name in hints:
            default = default_of(field) if isinstance(step, type) else getattr(step, field.name)
            shown = "required" if default is dataclasses.MISSING else f"default: {json.dumps(default, default=repr)}"
            yield f"    {field.name:<26} {describe(hints[field.name])} ({shown})"
            yield from textwrap.wrap(docs.get(field.name, ""), 120, initial_indent=" " * 8, subsequent_indent=" " * 8)

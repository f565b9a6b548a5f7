"""Finds the command, runs it, and turns what goes wrong into a message and an exit status."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import NoReturn

from loki_offload.cli.streams import checked_streams
from loki_offload.diagnostics import Diagnostic, Refusal, nearest

# Each is a module of this package with `add_arguments(parser)` and `run(args)`, imported only when it is used.
COMMANDS = {
    "survey": "find the block loops of a model, see which would port, and write a first configuration",
    "convert": "transform sources and write the results",
    "plan": "list the files that a conversion would read and write, for CMake",
    "explain": "show what would be moved to and from the device, and why",
    "verify": "build and run the original and the transformed code, and compare them",
    "tune": "time the transformed code with several settings, and find the fastest",
    "passes": "list the passes and their options",
    "describe": "print what the reference says about a message's code, or a page of it",
    "config": "show a merged configuration, turn TOML into YAML, or print the JSON Schema",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if message.startswith("unrecognized arguments: "):
            flag = message.split()[2].partition("=")[0]
            close = nearest(flag, self._option_string_actions, 0.75)
            if flag in ("--debug", "--no-debug", "--cmake-dir"):
                message += f"\nhelp: put `{flag}` before the command"
            elif close:
                message += f"\nhelp: did you mean `{close}`?"
        self.exit(2, f"{self.prog}: error: {message}\nRun `{self.prog} --help` for usage.\n")


class _Version(argparse.Action):
    """Unlike argparse's own, it looks the version up only when asked."""

    def __call__(self, parser: argparse.ArgumentParser, *unused: object, **more: object) -> None:
        from importlib.metadata import version

        print(f"loki-transform {version('loki-offload')}")
        parser.exit()


def main(arguments: Sequence[str] | None = None) -> int:
    """The exit status is 0 for success, 1 for a refusal and 2 for wrong usage."""
    try:
        with checked_streams(sys.stdout, sys.stderr):
            return _main(arguments)
    except Refusal as refusal:  # the end of the output was lost
        print(refusal, file=sys.stderr)
        return 1
    except BrokenPipeError:
        return 141


def _main(arguments: Sequence[str] | None) -> int:
    parser = top_parser()
    top = parser.parse_args(arguments)
    if top.cmake_dir:
        print(Path(__file__).parents[1] / "cmake")
        return 0
    if top.command not in COMMANDS:
        close = nearest(top.command or "", COMMANDS)
        hint = f"did you mean `{close}`?" if close else f"choose from {', '.join(COMMANDS)}"
        parser.error(f"unknown command `{top.command}`; {hint}" if top.command else f"no command; {hint}")
    try:
        return _run(top.command, top.arguments)
    except Refusal as refusal:
        print(refusal, file=sys.stderr)
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        return 141
    except Exception as error:
        if top.debug:
            _debug(error)
        else:
            print(_internal_error(error), file=sys.stderr)
    return 1


def top_parser() -> argparse.ArgumentParser:
    listing = "commands:\n" + "\n".join(f"  {name:10}{summary}" for name, summary in COMMANDS.items())
    parser = _Parser(
        prog="loki-transform",
        description="Rewrite Fortran drivers and kernels for GPUs.",
        epilog=listing,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="print the version")
    parser.add_argument("--cmake-dir", action="store_true", help="print the folder of the CMake package")
    parser.add_argument(
        "--debug",
        action=argparse.BooleanOptionalAction,
        default=bool(os.environ.get("LOKI_DEBUG")),
        help="on an internal error, show the traceback and, at a terminal, open the debugger",
    )
    parser.add_argument("command", nargs="?", help="one of those below")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="see `loki-transform COMMAND --help`")
    return parser


def parser_for(name: str) -> argparse.ArgumentParser:
    command = import_module(f"loki_offload.cli.{name}")
    parser = _Parser(prog=f"loki-transform {name}", description=COMMANDS[name], add_help=False, allow_abbrev=False)
    command.add_arguments(parser)
    short = [] if "-h" in parser._option_string_actions else ["-h"]  # Loki's -h names a header
    parser.add_argument(*short, "--help", action="help", help="show this message")
    parser.add_argument("--version", action=_Version, nargs=0, help="print the version")
    return parser


def _run(name: str, arguments: list[str]) -> int:
    args = parser_for(name).parse_args(arguments)
    command = import_module(f"loki_offload.cli.{name}")
    try:
        return int(command.run(args))
    except Refusal as refusal:
        if getattr(args, "log_level", "") != "error":
            raise
        raise Refusal(*(each for each in refusal.diagnostics if each.severity == "error")) from None
    except SystemExit as stop:  # or a build would go on without its outputs
        if isinstance(stop.code, int) and stop.code > 128:  # a signal, on its way out
            raise
        raise RuntimeError(f"a pass called exit({stop.code!r})").with_traceback(stop.__traceback__) from None


def _internal_error(error: Exception) -> Diagnostic:
    import traceback

    frame = traceback.extract_tb(error.__traceback__)[-1]
    notes = (f"raised at {frame.filename}:{frame.lineno}", *getattr(error, "__notes__", ()))
    way_out = "this is a fault in loki-offload or a plug-in; `loki-transform --debug ...` shows the details to report"
    return Diagnostic("internal-error", f"{type(error).__name__}: {error}", None, way_out, notes)


def _debug(error: Exception) -> None:
    import pdb
    import traceback

    traceback.print_exception(error)
    if sys.stdin.isatty():
        pdb.post_mortem(error.__traceback__)

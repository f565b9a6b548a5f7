"""`loki-transform describe`."""

from __future__ import annotations

import argparse
import re
from pathlib import Path

from loki_offload import reference
from loki_offload.cli.main import COMMANDS, parser_for, top_parser
from loki_offload.diagnostics import Diagnostic, Refusal, nearest
from loki_offload.scheduler.writing import Output, write_outputs

_GENERATED = "<!-- Written by `make reference`, from the code and src/loki_offload/reference/catalogue. -->\n"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    add("topic", nargs="?", help="the code of a message, or a page such as `single-column` (default: list the pages)")
    add("--write", type=Path, metavar="DIR", help="write all the pages there")


def run(args: argparse.Namespace) -> int:
    parsers = {"": top_parser(), **{name: parser_for(name) for name in COMMANDS}}
    topics = reference.topics()
    if args.write:
        texts = {topic: _GENERATED + reference.page(topic, parsers) for topic in topics}
        write_outputs([Output(args.write / f"{topic}.md", text.encode()) for topic, text in texts.items()])
        return 0
    pages = {topic.removesuffix("/README").removeprefix("passes/"): topic for topic in topics if topic != "README"}
    entries = reference.diagnostics()
    if args.topic is None:
        print("\n".join(sorted(pages)))
    elif name := next((each for each in (*entries, *pages) if _letters(each) == _letters(args.topic)), None):
        text = entries.get(name) or reference.page(pages[name], parsers)
        print(re.sub(r"\[([^\]]+)\]\([^)\s]+\)|<!--.*?-->\n", r"\1", text).rstrip())
    else:
        message = f"no message or page is named `{args.topic}`"
        word = re.compile(rf"`(loki-transform )?{re.escape(args.topic)}[`: ]", re.I)
        counts = {name: len(word.findall(reference.page(topic, parsers))) for name, topic in pages.items()}
        naming = sorted((name for name in pages if counts[name]), key=lambda name: ("/" in name, -counts[name]))
        close = nearest(args.topic, [*entries, *pages])
        way_out = f"did you mean `{close}`?" if close else "without a name, `describe` lists the pages"
        if naming and args.topic.strip():
            way_out = f"these pages tell of it: {', '.join(f'`{name}`' for name in naming[:5])}"
        raise Refusal(Diagnostic("unknown-topic", message, None, way_out))
    return 0


def _letters(topic: str) -> str:
    """So that `error[bad-option]`, as a message has it, and `SingleColumn` are found."""
    return re.sub(r"^.*\[|\].*$|[\s_`-]", "", topic.lower())

"""docs/reference is what `describe --write` gives."""

import re
from pathlib import Path

from loki_offload import reference
from loki_offload.cli import main
from loki_offload.cli.main import COMMANDS

REFERENCE = Path(__file__).parents[2] / "docs" / "reference"


def pages(folder):
    return {path.relative_to(folder).as_posix(): path.read_text() for path in folder.rglob("*.md")}


def test_it_is_current(tmp_path):
    assert main(["describe", "--write", str(tmp_path)]) == 0
    written, kept = pages(tmp_path), pages(REFERENCE)
    assert [name for name in written | kept if written.get(name) != kept.get(name)] == [], "run `make reference`"


def test_every_option_key_and_flag_has_a_meaning():
    rows = (line for text in pages(REFERENCE).values() for line in text.splitlines())
    assert [row for row in rows if row.endswith("|  |")] == [], "give it a docstring or a help text"


def test_every_command_has_its_flags():
    assert set(re.findall(r"<!-- flags ([a-z]+)", reference.topics()["commands"].read_text())) == set(COMMANDS)

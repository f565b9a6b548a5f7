"""The commands in the guides run on the bundled examples, and print what the guides show."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from loki_offload.cli import main
from support import require

ROOT = Path(__file__).parents[2]
GUIDES = ["README.md", *(f"docs/{name}.md" for name in ("tutorial", "porting", "time-step", "tuning"))]


@pytest.mark.parametrize("page", GUIDES)
def test_a_guide(page, tmp_path, monkeypatch, capsys):
    require("gfortran")
    monkeypatch.setenv("COLUMNS", "120")  # tables are cut to the terminal
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", (ROOT / page).read_text().replace("\\\n", ""), re.M | re.S)
    for language, text in blocks:
        if not language:
            assert set(text.splitlines()) <= set(capsys.readouterr().out.splitlines())
        for line in text.splitlines() if language == "sh" else ():
            program, *arguments = shlex.split(line, comments=True)
            if program == "cd":
                monkeypatch.chdir(tmp_path / arguments[0])
            elif program == "loki-transform":
                assert main(arguments) == 0, line
    assert Path.cwd().is_relative_to(tmp_path), "the guide says where to work"


def test_the_makefile_converts_again_only_after_a_change(tmp_path):
    require("make")
    folder = shutil.copytree(ROOT / "examples" / "column_physics", tmp_path / "model")
    shutil.copy(folder / "arrays.yaml", folder / "model.yaml")
    rules = re.search(r"^```make\n(.*?)^```", (ROOT / "docs" / "building.md").read_text(), re.M | re.S)[1]
    (folder / "Makefile").write_text(rules.replace("loki-transform", f"{shlex.quote(sys.executable)} -m loki_offload"))

    def converts():
        return "--mode" in subprocess.run(["make"], cwd=folder, capture_output=True, text=True, check=True).stdout

    assert [converts(), converts()] == [True, False]
    (folder / "generated" / "moist_mod.offload.F90").unlink()
    assert [converts(), converts()] == [True, False]
    # File times move in ticks, and an idle `make` can end within the stamp's.
    later = (folder / "offload.stamp").stat().st_mtime + 1
    os.utime(folder / "src" / "moist_mod.F90", (later, later))
    assert converts()

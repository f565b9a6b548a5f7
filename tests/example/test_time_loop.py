"""The bytes that the README gives for the example's time loop are those that Intel's runtime counts."""

import re
from pathlib import Path

import pytest

from loki_offload.cli import main
from support import INTEL_DEVICE, read_files, run_fortran

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "column_physics"


@pytest.mark.parametrize("mode", ["scc-field-openmp", "resident"])
def test_the_readme_has_the_measured_bytes(mode, intel_device, tmp_path):
    arguments = ["-m", mode, "-c", str(EXAMPLE / "fields.yaml"), "-s", str(EXAMPLE / "src"), "-b", str(tmp_path)]
    assert main(["convert", *arguments]) == 0
    made = {re.sub(r"\..*\.", ".", path.name): path.read_text() for path in tmp_path.glob("*.F90")}
    files = read_files(EXAMPLE / "src") | made
    run = run_fortran(files, INTEL_DEVICE, args=["field", 4096, 32, 60, 20], env={"LIBOMPTARGET_INFO": "32"})
    sizes = (re.findall(rf"Copying data from {side} to.*Size=(\d+)", run.stderr) for side in ("host", "device"))
    cells = " | ".join(f"{sum(map(int, each)) / 1e6:.0f} MB" for each in sizes)
    assert re.search(rf"`{mode}`.*\| {re.escape(cells)} \|", (ROOT / "README.md").read_text()), cells

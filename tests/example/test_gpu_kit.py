"""The folder for a machine with a GPU, tried where there is none."""

import os
import subprocess
import sys
from pathlib import Path

from support import NVPTX_OPENMP, intel, require

BUILDER = Path(__file__).parents[2] / "benchmarks" / "gpu_kit.py"


def built(kit, *arguments, environment=None):
    subprocess.run([sys.executable, BUILDER, kit, *arguments], check=True, env=os.environ | (environment or {}))


def rows(kit, *arguments, environment):
    """The exit status, and the rows of the generated programs."""
    command = [
        sys.executable,
        "-S",
        "-B",
        kit / "run",
        "--columns",
        "70",
        "--nproma",
        "8",
        "--levels",
        "20",
        "--repeat",
        "1",
    ]
    done = subprocess.run([*command, *arguments], capture_output=True, text=True, env=environment)
    return done.returncode, [line for line in done.stdout.splitlines() if "fused" in line]


def test_it_needs_no_compiler_and_tells_the_host_and_wrong_results(tmp_path):
    require("gfortran", *NVPTX_OPENMP.needs)
    built(tmp_path / "kit", "--examples", "heavy_column", "--models", "openmp")
    kit, bare = (tmp_path / "kit").rename(tmp_path / "moved"), {"PATH": "", "CUDA_VISIBLE_DEVICES": ""}

    status, found = rows(kit, environment=bare)
    assert (status, ["FAILED" in row for row in found]) == (1, [True, True])
    status, found = rows(kit, "--host", environment=bare)
    assert (status, [row.endswith("right, on the HOST") for row in found]) == (0, [True, True])

    (kit / "heavy_column-openmp-fused").write_text("#!/bin/sh\necho 1")
    status, (unfused, fused) = rows(kit, "--host", environment=bare)
    assert (status, "right" in unfused, fused.endswith("its results differ")) == (1, True, True)


def test_it_sees_launches_on_a_device(tmp_path):
    built(tmp_path, "--device", "intel", "--examples", "own_scheme", environment=intel.environment())
    status, found = rows(tmp_path, environment=os.environ | intel.environment())
    assert (status, [row.endswith("right, on the device") for row in found]) == (0, [True, True])

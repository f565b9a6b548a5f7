"""The column suite, through its own runner and the installed command."""

import runpy
import sys
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import pytest
import yaml

from support import INTEL_DEVICE, NVPTX_OPENACC, PLAIN, require
from support.compiling import built_stand_in
from support.second_opinion import assert_still_parses

SUITE = Path(__file__).parent
TOOL = str(Path(sys.executable).with_name("loki-transform"))
with patch.multiple(sys, path=list(sys.path), dont_write_bytecode=sys.dont_write_bytecode):  # the runner sets both
    RUNNER = runpy.run_path(str(SUITE / "run.py"), run_name="columns")
INTEL_HOST = replace(INTEL_DEVICE, flags=tuple(RUNNER["IFX"][1:]))


@pytest.mark.parametrize("mode", RUNNER["MODES"])
@pytest.mark.parametrize("path", sorted(SUITE.glob("cases/*/*/case.yaml")), ids=lambda path: path.parent.name)
def test_case_holds(path, mode, tmp_path, request):
    require("gfortran", *NVPTX_OPENACC.needs)
    case = RUNNER["Case"](path.parent, **yaml.safe_load(path.read_text()))

    def library(toolchain):
        return built_stand_in(toolchain) if case.field_group_types else None

    RUNNER["check"](case, mode, TOOL, {"gfortran": library(PLAIN)}, tmp_path)
    assert_still_parses(path.parent.iterdir(), tmp_path.glob("generated/*"))

    if case.launches_openmp(mode) and any(tmp_path.glob("generated/*.F90")):
        request.getfixturevalue("intel_device")
        if (path.parent.name, mode) == ("module_character_length", "omp_kernel"):
            reason = "ifx cannot link a kernel whose own vector loop uses a dummy of type CHARACTER"
            request.applymarker(pytest.mark.xfail(reason=reason, raises=RUNNER["Failure"], strict=True))
        RUNNER["check_on_intel"](case, tmp_path / "original", tmp_path / "offloaded", library(INTEL_HOST))

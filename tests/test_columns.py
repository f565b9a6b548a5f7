"""The column suite, through its own runner and the installed command."""

import runpy
import sys
from pathlib import Path
from unittest.mock import patch

import pytest
import yaml

from support import NVPTX_OPENACC, require

SUITE = Path(__file__).parent / "columns"
TOOL = str(Path(sys.executable).with_name("loki-transform"))
with patch.multiple(sys, path=list(sys.path), dont_write_bytecode=sys.dont_write_bytecode):  # the runner sets both
    RUNNER = runpy.run_path(str(SUITE / "run.py"), run_name="columns")


@pytest.mark.parametrize("mode", RUNNER["MODES"])
@pytest.mark.parametrize("path", sorted(SUITE.glob("cases/*/*/case.yaml")), ids=lambda path: path.parent.name)
def test_case_holds(path, mode, tmp_path):
    require("gfortran", *NVPTX_OPENACC.needs)
    case = RUNNER["Case"](path.parent, **yaml.safe_load(path.read_text()))
    assert not case.field_group_types, "such a case needs the FIELD API stand-in as its library"
    RUNNER["check"](case, mode, TOOL, {"gfortran": None}, tmp_path)

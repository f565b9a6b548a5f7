"""The conformance cases and the source forms, each through its own runner and the installed command."""

import runpy
import sys
from pathlib import Path

import pytest
import yaml

from loki_offload import Dimension, Refusal, SccFieldOpenmp, SccOpenmp
from support import INTEL_DEVICE, assert_same, read_files, require, run_emulated, run_program
from support.second_opinion import assert_still_parses

TESTS = Path(__file__).parents[1]
TOOL = [str(Path(sys.executable).with_name("loki-transform"))]
CONFORMANCE = runpy.run_path(str(TESTS / "conformance" / "run.py"), run_name="conformance")
FORMS = runpy.run_path(str(TESTS / "forms" / "run.py"), run_name="forms")
CASES = sorted(path.parent for path in TESTS.glob("conformance/cases/*/case.yaml"))


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    require("gfortran")
    folder = tmp_path_factory.mktemp("library")
    CONFORMANCE["compile_fortran"](["-c", *CONFORMANCE["in_build_order"](CONFORMANCE["SUPPORT"])], folder)
    return folder


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.name)
def test_case_holds(path, library, tmp_path):
    case = CONFORMANCE["Case"](path, **yaml.safe_load((path / "case.yaml").read_text()))
    CONFORMANCE["check"](case, TOOL, library, tmp_path)
    assert_still_parses(path.iterdir(), tmp_path.glob("generated/*"))

    # The runner only reads the directives. Here they are executed.
    if (tmp_path / "offloaded").exists():
        promised = case.data_offload.get("present_on_device", bool(case.field_group_types))
        flags = [f"-D{macro}" for macro in case.macros[-1:]]  # as the original was last built
        run = run_emulated(read_files(tmp_path / "offloaded"), promised=promised, flags=flags)["memory"]
        assert (run.stdout, run.status) == (run_program(tmp_path / "original" / "program").stdout, 0), run.stderr


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.name)
def test_case_holds_in_openmp_on_intels_device(path):
    """The runner's pipeline moves only data. A real device needs the loops too."""
    case = CONFORMANCE["Case"](path, **yaml.safe_load((path / "case.yaml").read_text()))
    if path.name == "optional_group":
        pytest.xfail("Intel's runtime cannot map a null pointer")
    groups = tuple(case.field_group_types)
    pipeline = SccFieldOpenmp(field_group_types=groups, offload_index=case.offload_index) if groups else SccOpenmp()
    dimensions = {"horizontal": Dimension(indices=("jl",), sizes=("klon", "nproma"))}
    flags = [f"-D{macro}" for macro in case.macros]
    try:
        result = assert_same(pipeline, read_files(path), toolchains=[INTEL_DEVICE], flags=flags, dimensions=dimensions)
    except Refusal:
        if case.expect == "same" and not case.may_refuse:
            raise
    else:
        assert "!$omp target teams" in result.files["driver.F90"].lower()


@pytest.mark.parametrize("path", sorted(TESTS.glob("forms/inputs/*")), ids=lambda path: path.stem)
def test_form_survives(path, tmp_path):
    require("gfortran")
    assert FORMS["verdict"](path, "native", TOOL, tmp_path) == "ok"
    assert_still_parses(tmp_path.glob("src/*"), tmp_path.glob("out/*"))

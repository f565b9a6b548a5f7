"""The helpers that judge the passes can themselves fail."""

from dataclasses import dataclass, replace

import pytest

from loki_offload import fortran
from loki_offload.passes import Transformation
from loki_offload.transformations.idem import Idem
from support import INTEL_DEVICE, NVPTX_OPENACC, OPENACC, OPENMP, PLAIN, assert_same, case_files, run_fortran
from support.second_opinion import assert_still_parses

DOUBLING = """\
program main
  integer :: a(3), i
  a = 1
  {directive}
  do i = 1, 3
    a(i) = 2 * a(i)
  end do
  print '(3i2)', a
end program
"""


@dataclass(frozen=True)
class DropCalls(Transformation):
    def transform_driver(self, driver, context):
        return [fortran.remove(call) for call in driver.find(fortran.Call)]


def test_unchanged_program_is_the_same():
    toolchains = (PLAIN, OPENACC, OPENMP, INTEL_DEVICE)
    assert assert_same(Idem(), case_files("partial_out"), toolchains=toolchains).run.bytes_to_device == 0


def test_changed_result_fails():
    with pytest.raises(AssertionError, match="results changed"):
        assert_same(DropCalls(), case_files("partial_out"))


@pytest.mark.parametrize(("kind", "printed"), [("tofrom", "2 2 2"), ("to", "1 1 1")])
def test_intel_device_has_its_own_memory(kind, printed):
    source = DOUBLING.format(directive=f"!$omp target teams distribute map({kind}: a)")
    assert run_fortran({"main.F90": source}, INTEL_DEVICE).stdout.strip() == printed


def test_device_code_links_for_nvptx():
    source = DOUBLING.format(directive="!$acc parallel loop copy(a)")
    assert run_fortran({"main.F90": source}, NVPTX_OPENACC).stdout.strip() == "2 2 2"


def test_missing_compiler_says_how_to_get_it():
    with pytest.raises(pytest.fail.Exception, match="make tools"):
        run_fortran({"main.F90": "end"}, replace(PLAIN, compiler="no-such-fortran"))


def test_the_second_opinion_can_differ(tmp_path):
    good, bad = tmp_path / "good.F90", tmp_path / "bad.F90"
    good.write_text("subroutine s(x)\nx = (1 + 2)\nend\n")
    bad.write_text("subroutine s(x)\nx = (1 + 2\nend\n")
    assert assert_still_parses([good], [good])
    assert not assert_still_parses([bad], [bad])
    with pytest.raises(AssertionError, match="fparser reads the input"):
        assert_still_parses([good], [bad])

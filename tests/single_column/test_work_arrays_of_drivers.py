"""A work array of the driver gets a slice for each block, whatever has become of its allocation and its bounds."""

import pytest

from loki_offload.pipelines.scc import Scc
from support import NVPTX_OPENACC, OPENMP, PLAIN, assert_same, refusal_of, run_fortran, transformed
from support.columns import driver, kernel, program

ADD = kernel("add", "do jl = kidia, kfdia\nps(jl) = ps(jl) + pt(jl,1)\nend do")
ADD_TO_WORK = "w(:) = ibl\ncall add(1, icend, nproma, nlev, pt(:,:,ibl), pq(:,:,ibl), w)\nps(:,ibl) = w(:nproma)"
SOMETIMES = "real(wp), allocatable :: w(:)\nlogical :: on\non = ngptot > 4\nif (on) allocate(w(nproma), source=2._wp)"
FILL = """\
subroutine fill_up(kidia, kfdia, pw, ps)
integer :: kidia, kfdia, jl
real(wp), {} :: pw(:)
real(wp) :: ps(:)
do jl = kidia, kfdia
  pw(jl) = jl
  ps(jl) = pw(jl)
end do
end subroutine
""".format
FILL_UP = "call fill_up(1, icend, w, ps(:,ibl))"


@pytest.mark.parametrize(("directive", "toolchains"), [("openacc", [PLAIN, NVPTX_OPENACC]), ("openmp", [OPENMP])])
def test_unallocated_arrays_and_changed_bounds(directive, toolchains):
    preset = "w(1) = ibl\ncall add(1, icend, nproma, 1, w, pq(:,:,ibl), ps(:,ibl))"
    drivers = {
        "off": driver("off", f"if (on) then\n{ADD_TO_WORK}\nend if", declarations=SOMETIMES),
        "preset": driver("preset", f"if (on) then\n{preset}\nend if", declarations=SOMETIMES),
        "passed": driver("passed", f"if (on) {FILL_UP}", declarations=SOMETIMES),
        "resized": driver("resized", ADD_TO_WORK, declarations="real(wp) :: w(width)\nwidth = 1", epilogue="width = 6"),
    }
    files = program([ADD, FILL("optional")], drivers, module="integer :: width = 6")
    pipeline = Scc(directive=directive)
    assert not assert_same(pipeline, files, list(drivers), toolchains=toolchains, emulate=True).warnings


def test_an_unallocated_array_does_not_become_a_present_argument():
    optional = FILL("optional").replace("do jl", "if (.not. present(pw)) return\ndo jl")
    files = program([optional], {"driver": driver("driver", FILL_UP, declarations=SOMETIMES)})
    run = run_fortran(transformed(Scc(), files).files, check=False)
    assert run.status and "w must be allocated" in run.stderr


def test_an_allocatable_dummy_cannot_take_a_slice():
    files = program([FILL("allocatable")], {"driver": driver("driver", f"if (on) {FILL_UP}", declarations=SOMETIMES)})
    assert refusal_of(Scc(), files).code == "block-dependence"

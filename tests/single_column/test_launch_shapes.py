"""The vector length of a launch, and when blocks and columns are one loop."""

import re

import pytest

from loki_offload.pipelines.scc import Scc, SccOpenmp
from support import INTEL_DEVICE, NVPTX_OPENACC, NVPTX_OPENMP, PLAIN, assert_same, transformed
from support.columns import CALL, driver, kernel, program

WORK = kernel("work", "do jk = 1, klev\ndo jl = kidia, kfdia\npq(jl,jk) = pq(jl,jk) + pt(jl,jk)\nend do\nend do")
SETTLE = """
subroutine settle(kfdia, klon, ps)
integer, intent(in) :: kfdia, klon
real(wp), intent(inout) :: ps(klon)
integer :: jl
do jl = 1, kfdia
  ps(jl) = 100
end do
end subroutine
"""


def call(lower="1", upper="icend"):
    return f"call work{CALL}".replace("1, icend", f"{lower}, {upper}")


def columns(*lines):
    return "\n".join(["do jl = 1, icend", *lines, "end do"])


COLLAPSED = {
    "usual": call(),
    "empty_branch": f"{call()}\n#ifndef TIMED\n! nothing is left here\n#endif",
    "with_padding": call(upper="nproma"),
    "named_start": f"ifirst = 2\n{call('ifirst')}",
    "by_difference": f"ilast = min(jkglo + nproma - 1, ngptot)\nifirst = ilast - jkglo + 1\n{call(upper='ifirst')}",
    "own_scratch": columns("z(1) = ps(jl,ibl)", "z(2) = 2*z(1)", "if (z(1) > 5) cycle", "ps(jl,ibl) = sum(z)"),
    "block_value": f"y = pt(1,1,ibl)\n{columns('ps(jl,ibl) = y')}",
}
NESTED = {
    "moving_start": f"ifirst = 1 + mod(ibl, 3)\n{call('ifirst')}",
    "end_from_data": f"icend = mod(int(pt(1,1,ibl)), 6)\n{call()}",
    "reads_what_columns_write": f"y = ps(1,ibl)\n{columns('ps(jl,ibl) = y + 1')}",
    "end_that_columns_write": "call settle(min(icend, int(ps(1,ibl))), nproma, ps(:,ibl))",
    "store_for_the_block": f"ps(1,ibl) = ps(1,ibl) + 1\n{call()}",
    "skipped_block": f"if (ibl == 2) cycle\n{call()}",
    "sum_of_columns": columns("ps(jl,ibl) = 2*ps(jl,ibl)", "total = total + ps(jl,ibl)"),
    "sum_of_blocks": f"total = total + 1\n{call()}",
    "in_some_builds": f"#ifndef IDLE\n{call()}\n#endif",
    "two_loops": f"{call()}\n{columns('ps(jl,ibl) = pq(icend + 1 - jl,1,ibl)')}",
}
LOCALS = "integer :: ifirst, ilast\nreal(wp) :: y, z(2)"
DRIVERS = {name: driver(name, body, declarations=LOCALS) for name, body in (COLLAPSED | NESTED).items()}


def launches(files):
    text = re.sub(r"\s*&\n\s*(!\$\w+ )?&", "", files["drivers.F90"])
    return dict(re.findall(r"^subroutine (\w+).*?!\$\w+ ((?:parallel loop|target teams)[^\n]*)", text, re.M | re.S))


@pytest.mark.parametrize(
    ("pipeline", "toolchains"),
    [(Scc(), (PLAIN, NVPTX_OPENACC)), (SccOpenmp(), (PLAIN, NVPTX_OPENMP, INTEL_DEVICE))],
    ids=["openacc", "openmp"],
)
def test_loops_are_collapsed_where_that_keeps_the_results(pipeline, toolchains):
    files = program([WORK, SETTLE], DRIVERS)
    found = launches(assert_same(pipeline, files, list(DRIVERS), toolchains=toolchains, emulate=True).files)
    assert {name for name, line in found.items() if "collapse(2)" in line} == set(COLLAPSED)
    assert found.keys() == DRIVERS.keys()


def usual_launch(pipeline, change=str):
    files = program([WORK], {"usual": change(DRIVERS["usual"])})
    return launches(transformed(pipeline, files, ["usual"]).files)["usual"]


@pytest.mark.parametrize(
    ("pipeline", "launch"),
    [
        (Scc(vector_length=64), "parallel loop gang vector collapse(2) private(ibl, icend) vector_length(64)"),
        (Scc(vector_length="", collapse_loops=False), "parallel loop gang private(ibl, icend, jl)"),
        (Scc(vector_loop="kernel"), "parallel loop gang private(ibl, icend) vector_length(nproma)"),
        (SccOpenmp(loop_bind="thread"), "target teams loop bind(teams) private(ibl, icend, jl)"),
    ],
)
def test_options(pipeline, launch):
    assert usual_launch(pipeline) == launch


@pytest.mark.parametrize(("size", "is_given"), [(256, True), (257, False)])
def test_a_constant_size_is_the_length_only_if_a_gang_can_be_that_large(size, is_given):
    def with_constant(text):
        text = text.replace("usual(nproma, ", "usual(").replace("integer, intent(in) :: nproma,", "integer ::")
        return text.replace("integer :: nlev", f"integer, parameter :: nproma = {size}\ninteger :: nlev")

    launch = usual_launch(Scc(), with_constant)
    assert "collapse(2)" in launch
    assert ("vector_length(nproma)" in launch) == is_given


def test_a_size_that_may_have_no_value_is_not_read():
    assert "(nproma)" in usual_launch(Scc(), lambda text: text.replace(":: jkglo,", ":: klon, jkglo,"))

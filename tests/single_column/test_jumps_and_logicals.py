"""Jumps that pass no change of an index, and logical switches and reductions, leave loops parallel."""

import pytest

from loki_offload.pipelines.scc import Scc
from support import OPENACC, OPENMP, PLAIN, assert_same, refusal_of
from support.columns import around_kernels, driver, program

COLUMNS = "do jl = kidia, kfdia\n{}\nend do".format
ADD = "ps(1:icend,ibl) = ps(1:icend,ibl) + 1"
FOLD = "l = .true.\n" + COLUMNS("l = l {} pt(jl,1) > 9") + "\nps(kidia:kfdia) = merge(1, 2, l)"
SWITCH = "select case (pt(jl,1) > 9)\ncase (.true.)\nz = 1\ncase (.false.)\nz = pt(jl,2)\nend select\nps(jl) = z"


@pytest.mark.parametrize(("directive", "toolchain"), [("openacc", OPENACC), ("openmp", OPENMP)])
def test_logical_switches_and_reductions_get_no_warning(directive, toolchain):
    kernels = {
        "alike": (FOLD.format(".eqv."), "logical :: l"),
        "unlike": (FOLD.format(".neqv."), "logical :: l"),
        "both_cases": (COLUMNS(SWITCH), "real(wp) :: z"),
    }
    pipeline = Scc(directive=directive)
    assert not assert_same(pipeline, *around_kernels(kernels), toolchains=[PLAIN, toolchain], emulate=True).warnings


def with_drivers(**bodies):
    drivers = {name: driver(name, body, before="!$loki driver-loop") for name, body in bodies.items()}
    return program([], drivers), list(drivers)


def test_the_block_index_keeps_its_value_across_jumps():
    files, drivers = with_drivers(
        forward=f"if (icend < 4) go to 10\n{ADD}\n10 continue\n{ADD}",
        backward=f"jk = 0\n10 jk = jk + 1\n{ADD}\nif (jk < 3) go to 10\n{ADD}",
    )
    assert not assert_same(Scc(), files, drivers, emulate=True).warnings


@pytest.mark.parametrize(
    "body",
    [
        f"jk = 1\nif (icend < 4) go to 10\njk = ibl\n10 continue\n{ADD.replace('ibl', 'jk')}",
        f"10 continue\n{ADD}\nif (ibl == 1) go to 20\nibl = 1\ngo to 10\n20 continue",
        f"10 continue\n{ADD}\n20 if (ps(1,ibl) < 3) go to 10\njk = ibl\nibl = 1\nif (jk > 1) go to 20",
    ],
    ids=["past_a_change", "back_from_a_change", "by_way_of_another_jump"],
)
def test_a_jump_may_bring_another_block_index(body):
    assert refusal_of(Scc(), *with_drivers(drive=body)).code == "block-dependence"

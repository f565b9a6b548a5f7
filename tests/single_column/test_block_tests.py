"""Where only values tell whether blocks keep apart, the program gives the original's results or stops."""

import pytest

from loki_offload.pipelines.scc import Scc
from support import OPENACC, OPENMP, assert_same, run_fortran, transformed
from support.columns import driver, program

TWICE = "subroutine twice(m, n, p)\ninteger :: m, n\nreal(wp) :: p(m, n)\np = 2 * p\nend subroutine\n"


def stop_message(files):
    run = run_fortran(transformed(Scc(), files).files, check=False)
    assert run.status
    return run.stderr


def in_order(order, guard=""):
    body = f"ibl = order((jkglo - 1) / nproma + 1)\n{guard}\ncall twice(nproma, nlev, pq(:,:,ibl))"
    text = driver("driver", body, declarations=f"integer :: order(nblk)\norder = [({order}, jk = 1, nblk)]")
    return program([TWICE], {"driver": text})


@pytest.mark.parametrize(("directive", "toolchain"), [("openacc", OPENACC), ("openmp", OPENMP)])
def test_blocks_in_the_order_of_a_table(directive, toolchain):
    assert_same(Scc(directive=directive), in_order("nblk + 1 - jk"), toolchains=[toolchain], emulate=True)


def test_they_may_run_in_chunks():
    assert_same(Scc(max_device_bytes=4000), in_order("nblk + 1 - jk"), toolchains=[OPENACC])


def test_a_block_that_is_listed_twice_stops():
    assert "two blocks have the same ibl" in stop_message(in_order("min(jk, 4)"))


def test_entries_that_are_skipped_may_be_equal():
    assert_same(Scc(), in_order("mod(jk, 2) * jk", "if (ibl == 0) cycle"))


def from_an_element(call, rows):
    text = driver("driver", call, declarations=f"integer :: rows\nrows = {rows} + int(total / 99)")
    return program([TWICE], {"driver": text})


CALLS = ["call twice(nproma, rows, pq(1,2,ibl))", "if (ibl == 1) call twice(nproma, rows, pq(1,2,ibl))"]


@pytest.mark.parametrize("call", CALLS)
def test_a_dummy_that_ends_within_the_block(call):
    assert_same(Scc(), from_an_element(call, 4), emulate=True)


@pytest.mark.parametrize("call", CALLS)
def test_a_dummy_that_runs_into_the_next_block_stops(call):
    assert "p of twice is given other extents" in stop_message(from_an_element(call, 5))


def test_a_call_that_is_switched_off_is_not_tested():
    assert_same(Scc(), from_an_element("if (rows < 5) call twice(nproma, rows, pq(1,2,ibl))", 9))


@pytest.mark.parametrize("call", ["call twice(nproma, nlev, pq(1,1,ibl))", "call twice(nproma, 1, pq(1,nlev,ibl))"])
def test_extents_that_agree_need_no_test(call):
    assert "error stop" not in transformed(Scc(), from_an_element(call, 1)).files["drivers.F90"]

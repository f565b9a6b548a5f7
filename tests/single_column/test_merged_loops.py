"""Loops that are merged, swapped, narrowed or inlined still do all that they did."""

import pytest

from loki_offload.pipelines.scc import Scc
from support import OPENMP, PLAIN, assert_same, refusal_of, run_fortran, transformed
from support.columns import around_kernels, driver, program

MODULE = """
use sealed
type :: running
  real(wp) :: total = 0
end type
type :: budget
  real(wp), allocatable :: total
end type
logical :: is_on = .false.
type(factors) :: given
"""
SEALED = """
module sealed
type :: factors
  private
  real(8) :: gain = 2
end type
contains
subroutine amplify(kidia, kfdia, klon, klev, by, p, q)
  integer, intent(in) :: kidia, kfdia, klon, klev
  type(factors), intent(in) :: by
  real(8), intent(in) :: p(klon,klev)
  real(8), intent(out) :: q(klon,klev)
  integer :: jl, jk
  do jk = 1, klev
    do jl = kidia, kfdia
      q(jl,jk) = by%gain * p(jl,jk)
    end do
  end do
end subroutine
end module sealed
"""


def columns(line, first="kidia", last="kfdia"):
    return f"do jl = {first}, {last}\n{line}\nend do\n"


def levels(line, counter="jk"):
    return f"do {counter} = 1, klev\n{columns(line)}end do\n"


def routine(name, dummies, declarations, body):
    sizes = "integer, intent(in) :: kidia, kfdia, klon, klev\ninteger :: jl, jk"
    return f"subroutine {name}(kidia, kfdia, klon, klev, {dummies})\n{sizes}\n{declarations}\n{body}end subroutine\n"


SIZES = "kidia, kfdia, klon, klev"
HELPERS = [
    routine("turn", "p, w", "real(wp) :: p(klon,klev), w(klev,klon)", levels("w(jk,jl) = 2 * p(jl,jk)")),
    routine("slope", "w, q", "real(wp) :: q(klon,klev), w(klev,klon)", levels("q(jl,jk) = w(jk,kfdia) - w(jk,jl)")),
    routine(
        "add_up",
        "p, sums",
        "real(wp), intent(in) :: p(klon,klev)\ntype(running), intent(out) :: sums(klon)",
        levels("sums(jl)%total = sums(jl)%total + p(jl,jk)"),
    ),
    routine(
        "tally",
        "p, total, kept",
        "real(wp), intent(in) :: p(klon)\nreal(wp), intent(inout), optional :: total\n"
        "type(budget), intent(inout) :: kept",
        columns("if (present(total)) total = total + p(jl)\nif (allocated(kept%total)) kept%total = kept%total + 1"),
    ),
    "integer function drawn(seed)\ninteger, intent(inout) :: seed\n"
    "seed = mod(75 * seed + 74, 101)\ndrawn = seed\nend function\n",
    "pure real(wp) function scale(p)\nreal(wp), intent(in) :: p(:)\nscale = maxval(p)\nend function\n",
    "real(wp) function noisy(k)\ninteger, intent(in) :: k\nprint *, 'levels', k\nnoisy = 2\nend function\n",
]
WORK = "real(wp) :: z(klon,klev)"
CASES = {
    "complex_parts": (
        levels("z(jl,jk)%re = pt(jl,jk)\nz(jl,jk)%im = pq(jl,jk)")
        + levels("pq(jl,jk) = z(jl,jk)%re - 2 * z(jl,jk)%im"),
        "complex(wp) :: z(klon,klev)",
    ),
    "flag_of_padding": (
        "bad = 0\n"
        + columns("z(jl) = ps(jl)\nif (z(jl) > 8) bad = 1", 1, "klon")
        + columns("pq(jl,1) = z(jl)")
        + "pq(1,2) = bad",
        "real(wp) :: z(klon)\ninteger :: bad",
    ),
    "message_of_padding": (columns("if (ps(jl) > 8) print *, 'large', jl", 1, "klon") + columns("pq(jl,1) = 0"),),
    "flag_for_all_columns": (
        "seen = 0\n" + columns("if (pt(jl,1) > 18) seen = 1") + columns("ps(jl) = seen"),
        "integer :: seen",
    ),
    "columns_last": (f"call turn({SIZES}, pt, z)\ncall slope({SIZES}, z, pq)", "real(wp) :: z(klev * klon)"),
    "default_values": (
        columns("sums(jl)%total = ps(jl)")
        + levels("z(jl,jk) = pt(jl,jk) * sums(jl)%total")
        + f"call add_up({SIZES}, z, sums)\n"
        + columns("ps(jl) = sums(jl)%total"),
        f"{WORK}\ntype(running) :: sums(klon)",
    ),
    "private_member": (f"call amplify({SIZES}, given, pt, z)\n" + levels("pq(jl,jk) = z(jl,jk)"), WORK),
    "counter_under_switch": (
        f"jk = 2\nif (is_on) then\n{levels('z(jl,jk) = pt(jl,jk)')}jk = 1\nend if\n"
        + levels("if (is_on) pq(jl,jj) = z(jl,jj)", "jj")
        + columns("ps(jl) = jk"),
        f"{WORK}\ninteger :: jj",
    ),
    "sum_of_draws": (
        "seed = 1\nz = 0\n"
        + columns("do jk = 1, klev\nz(jk) = z(jk) + pt(jl,jk) * drawn(seed)\nend do")
        + levels("pq(jl,jk) = z(jk)"),
        "real(wp) :: z(klev)\ninteger :: seed",
    ),
    "counter_after_sum": (
        "z = 0\njk = 1\n" + columns("do jk = 1, klev\nz(jk) = z(jk) + pt(jl,jk)\nend do", 3) + "ps(1) = jk + sum(z)",
        "real(wp) :: z(klev)",
    ),
    "tested_totals": (
        f"z = 0\ncall tally({SIZES}, ps, z, kept)\ncall tally({SIZES}, ps, kept=kept)\npq(1,1) = z",
        "real(wp) :: z\ntype(budget) :: kept",
    ),
    "scalar_mask": ("ps(kidia:kfdia) = sum(pt(kidia:kfdia,1), is_on) + sum(pt(kidia:kfdia,1), klev > 1)",),
    "own_function_like_intrinsic": (columns("where (pt(jl,:) > 0) pq(jl,:) = pq(jl,:) - scale(pq(jl,:))"),),
    "function_that_prints": ("ps(kidia:kfdia) = ps(kidia:kfdia) * noisy(klev)",),
    "selector_by_function": (
        "twice(x) = 2 * x * z\n"
        + columns("z = pt(jl,1)\nassociate (old => twice(1.0_wp))\nz = 0\nps(jl) = old\nend associate"),
        "real(wp) :: twice, x, z",
    ),
}


@pytest.mark.parametrize(
    ("directive", "shape", "toolchain"), [("openacc", "driver", PLAIN), ("openmp", "kernel", OPENMP)]
)
def test_results(directive, shape, toolchain):
    files, drivers = around_kernels(CASES, HELPERS, module=MODULE, extra={"sealed.F90": SEALED})
    assert_same(Scc(directive=directive, vector_loop=shape), files, drivers, toolchains=[toolchain], emulate=True)


FLAT = {"declarations": "real(wp) :: flat(nproma * (nblk + 1)), wide(nproma * (nblk + 1), 2)\nflat = 1\nwide = 1"}
PAIRS = routine("pairs", "p", "real(wp) :: p(klon,2)", columns("p(jl,2) = p(jl,1) + 1"))
DEEPER = routine("deeper", "p", "real(wp) :: p(klon,klev)", levels("p(jl,jk) = 1"))
BETWEEN = routine(
    "between",
    "n, nblk, ibl, p",
    "integer, intent(in) :: n, nblk, ibl\nreal(wp) :: p(klon,klev,nblk)",
    "if (ibl < nblk) call deeper(kidia, kfdia, klon, n, p(1,1,ibl))\n",
)
ADD = routine("add", "p", "real(wp) :: p(kfdia)", columns("p(jl) = p(jl) + 1"))


def flat_program(body):
    return program(
        [PAIRS, DEEPER, BETWEEN, ADD],
        {"driver": driver("driver", body, **FLAT, epilogue="total = sum(flat) + sum(wide)")},
    )


@pytest.mark.parametrize(
    "body",
    [
        "call pairs(1, icend, nproma, nlev, flat(jkglo))",
        "call between(1, icend, nproma, nlev, nlev + 1, nblk, ibl, pq)",
    ],
)
def test_a_dummy_that_may_run_into_the_next_block_is_refused(body):
    assert refusal_of(Scc(), flat_program(body)).code == "block-dependence"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("call pairs(1, icend, nproma, nlev, wide(jkglo,1))", "must have the first extent of wide"),
        (
            "icend = nproma + nint(total)\nif (nlev > 100) then\n{0}\nelse\n{0}\nend if".format(
                "call add(1, icend, nproma, nlev, flat(jkglo:jkglo+icend-1))"
            ),
            "reaches into the next block",
        ),
    ],
)
def test_or_stops_the_run(body, message):
    run = run_fortran(transformed(Scc(), flat_program(body)).files, check=False)
    assert run.status
    assert message in run.stderr


def test_a_dummy_with_the_arrays_own_first_extent_runs():
    assert_same(Scc(), flat_program("call pairs(1, icend, size(wide, 1), nlev, wide(jkglo,1))"), emulate=True)

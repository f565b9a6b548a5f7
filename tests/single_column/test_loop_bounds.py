"""The bounds of a loop are evaluated when the original does, and keep the values that they had then."""

import pytest

from loki_offload.pipelines.scc import Scc
from support import OPENMP, PLAIN, assert_same
from support.columns import CALL, around_kernels, driver, kernel, program

MODULE = """
type :: tracers
  integer :: n = 0
  integer, allocatable :: last(:)
end type
type :: geometry
  integer :: active = 1
end type
type(tracers) :: none
type(geometry), target :: grid
integer :: off = 0, table(2) = 2, started = 0
"""
HELPERS = """
pure integer function last_column(n, m)
  integer, intent(in) :: n, m
  integer :: work(m), j
  do j = 1, m
    work(j) = j
  end do
  last_column = n - work(m + 1 - m)
end function
pure integer function bands()
  bands = table(1) + 1
end function
subroutine by_band(kidia, kfdia, klon, q)
  integer, intent(in) :: kidia, kfdia, klon
  real(wp), intent(inout) :: q(klon, bands())
  q(kidia:kfdia,:) = size(q, 2)
end subroutine
integer function first_block()
  first_block = off + 2
end function
pure integer function active_blocks()
  active_blocks = started
end function
subroutine grow(blocks)
  integer, intent(in) :: blocks
  grid%active = blocks
end subroutine
subroutine reverse(kidia, kfdia, klon, klev, p)
  integer, intent(in) :: kidia, kfdia, klon, klev
  real(wp), intent(inout) :: p(klon,klev)
  real(wp) :: z(kidia:kfdia,klev)
  integer :: jl, jk
  z = p(kidia:kfdia,:)
  do jk = 1, klev
    do jl = kidia, kfdia
      p(jl,jk) = z(jl,klev+1-jk) + jk
    end do
  end do
end subroutine
"""
FIRST = "do jl = kidia, kfdia\nps(jl) = ps(jl) + 1\nend do\n"


def up_to(bound, line="pq(jl,2) = ps(jl)"):
    return f"do jl = kidia, {bound}\n{line}\nend do\n"


COLUMNS = {
    "guarded_divisor": (f"{FIRST}if (off > 0) then\n{up_to('kfdia / off')}end if",),
    "guarded_subscript": (f"{FIRST}if (off > 0) then\n{up_to('table(off)')}end if",),
    "after_return": (f"{FIRST}if (off == 0) return\n{up_to('kfdia / off')}",),
    "in_empty_loop": (f"{FIRST}do jk = 1, none%n\n{up_to('none%last(1)')}end do",),
    "function_of_level": (
        f"last(k) = k - mod(jk, 2)\ndo jk = 1, klev\n{up_to('last(kfdia)', 'pq(jl,jk) = 0')}end do",
        "integer :: last, k",
    ),
    "function_of_column": (
        f"shift(k) = k * mod(jl, 2)\n{up_to('kfdia - 1', 'ps(jl+shift(1)) = 2 * ps(jl+shift(1)) + jl')}",
        "integer :: shift, k",
    ),
    "changed_by_loop": ("n = kfdia\n" + up_to("n", "n = nint(pt(jl,1))\nps(jl) = ps(jl) + n"), "integer :: n"),
    "changed_as_flag": (
        "n = kfdia\n" + up_to("n", "if (pt(jl,1) > 18) n = 0") + up_to("kfdia", "ps(jl) = n"),
        "integer :: n",
    ),
    "function_with_work_array": (up_to("last_column(kfdia, klev)"),),
    "function_in_declaration": ("call by_band(kidia, kfdia, klon, pq)",),
}


@pytest.mark.parametrize(
    ("directive", "shape", "toolchain"), [("openacc", "driver", PLAIN), ("openmp", "kernel", OPENMP)]
)
def test_column_loops(directive, shape, toolchain):
    files, drivers = around_kernels(COLUMNS, [HELPERS], module=MODULE)
    assert_same(Scc(directive=directive, vector_loop=shape), files, drivers, toolchains=[toolchain], emulate=True)


REVERSE = "call reverse(1, min(nproma, ngptot - (ibl - 1) * nproma), nproma, nlev, pq(:,:,ibl))"
USUAL = "do jkglo = 1, ngptot, nproma\n  ibl = (jkglo - 1) / nproma + 1\n  icend = min(nproma, ngptot - jkglo + 1)\n"


def with_loop(name, header, body, **parts):
    text = driver(name, body, **parts)
    assert USUAL in text
    return text.replace(USUAL, f"{header}\n")


IN_STEPS = {"before": "do step = 1, nblk\nstarted = step\ncall grow(step)", "after": "end do"}
BLOCKS = {
    "lower_changed": ("do ibl = n, nblk", f"n = 2 * ibl\n{REVERSE}", {"before": "n = 1"}),
    "upper_changed": ("do ibl = 1, n", f"n = 1\nps(n,ibl) = 0\n{REVERSE}", {"before": "n = nblk"}),
    "lower_by_function": ("do ibl = first_block(), nblk", REVERSE, {}),
    "growing_by_function": ("do ibl = 1, active_blocks()", REVERSE, IN_STEPS),
    "growing_by_pointer": (
        "do ibl = 1, seen%active",
        REVERSE,
        {**IN_STEPS, "before": f"seen => grid\n{IN_STEPS['before']}"},
    ),
}


def test_block_loops():
    declarations = "integer :: n, step\ntype(geometry), pointer :: seen"
    drivers = {
        name: with_loop(name, header, body, declarations=declarations, **parts)
        for name, (header, body, parts) in BLOCKS.items()
    }
    drivers["guarded_call"] = driver(
        "guarded_call", f"call plain{CALL}\nif (off > 0) call plain{CALL.replace('icend', 'table(off)')}"
    )
    drivers["width_by_function"] = driver(
        "width_by_function",
        "call reverse(1, columns(nproma), nproma, nlev, pq(:,:,ibl))",
        declarations="integer :: columns, n\ncolumns(n) = min(n, ngptot - (ibl - 1) * n)\nibl = nblk + 1",
    )
    drivers["levels_by_pointer"] = with_loop(
        "levels_by_pointer",
        "do ibl = 1, nblk",
        "call reverse(1, nproma, nproma, levels(ibl), pq(:,:,ibl))",
        declarations="integer, target :: levels(nblk)\ninteger, pointer :: set(:)\nlevels = 1\nset => levels",
        before="do ibl = 1, nblk\nset(ibl) = nlev\ndo jl = 1, nproma\nps(jl,ibl) = 3\nend do\nend do",
    )
    files = program([HELPERS, kernel("plain", FIRST)], drivers, module=MODULE)
    assert_same(Scc(), files, list(drivers), emulate=True)

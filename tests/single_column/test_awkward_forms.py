"""Forms that are easy to get subtly wrong, or to refuse without need."""

import re

import pytest

from loki_offload.pipelines.scc import Scc
from support import OPENMP, assert_same, transformed
from support.columns import CALL, around_kernels, driver, kernel, program

COLUMNS = "do jl = kidia, kfdia\n{}\nend do\n".format

MODULE = """
real(wp) :: table(3) = [1, 2, 3], grand
type span
  integer :: first, last, width, block
end type
"""

HELPERS = """
elemental real(wp) function scaled(x)
  real(wp), intent(in) :: x
  scaled = x * table(2)
end function
subroutine levels_first(kidia, kfdia, klon, n, a, b)
  integer :: kidia, kfdia, klon, n, jl
  real(wp) :: a(klon, n), b(klon), z(n, klon)
  do jl = kidia, kfdia
    z(:,jl) = a(jl,:)
    b(jl) = sum(z(:,jl))
  end do
end subroutine
subroutine within(b, p)
  type(span), intent(in) :: b
  real(wp) :: p(b%width)
  p(b%first:b%last) = p(b%first:b%last) + b%block
end subroutine
subroutine narrower(klon, n, p)
  integer :: klon, n
  real(wp), optional :: p(klon, n)
  if (present(p)) p(:,1) = size(p) + 100 * ubound(p,2)
end subroutine
real(wp) function counted(n)
  integer :: n
  n = n + 1
  counted = 2
end function
subroutine add_up(klon, p)
  integer :: klon
  real(wp) :: p(klon)
  grand = grand + sum(p)
end subroutine
"""

KERNELS = {
    "data_table": (COLUMNS("ps(jl) = z(jl+47)"), "real(wp) :: z(100)\ndata z /50*1d0, 50*2d0/"),
    "statement_functions": (
        COLUMNS("z(jl) = pt(jl,1)") + COLUMNS("ps(jl) = outer(jl) + own(2.0_wp)"),
        """
        real(wp) :: inner, outer, own, x, z(klon)
        integer :: i, j
        inner(i) = z(i) * 2
        outer(j) = inner(j) + pt(j,2)
        own(x) = x * z(jl)
        """,
    ),
    "until_converged": (
        """
        z(kidia:kfdia) = pt(kidia:kfdia,1)
        do while (maxval(z(kidia:kfdia)) > 3)
          z(kidia:kfdia) = z(kidia:kfdia) - 2
        end do
        if (klev > 9) then
          ps = 0
        else if (any(z(kidia:kfdia) > 0)) then
          jk = maxloc(z(kidia:kfdia), 1)
          ps(kidia:kfdia) = z(kidia:kfdia) + jk
        end if
        """,
        "real(wp) :: z(klon)",
    ),
    "counting": ("n = 0\n" + COLUMNS("n = n + nint(pt(jl,1)) + merge(1, 0, pt(jl,2) > 3.0)") + "ps = n", "integer n"),
    "same_shape": ("allocate(z(klon,klev))\nz = 0\nz = z + pt\nps = z(:,klev)", "real(wp), allocatable :: z(:,:)"),
    "elemental_in_a_sum": (COLUMNS("ps(jl) = sum(scaled(pt(jl,:)))"),),
    "own_bounds": (COLUMNS("z = pt(jl,1)\nps(jl) = z(0) + lbound(z,1) + size(z)"), "real(wp) :: z(0:klev)"),
    "larger_argument": ("call narrower(kfdia, 2, pq(1:kfdia,:))",),
    "side_effect": ("n = 0\nps = counted(n) + ps\npq = n", "integer :: n"),
    "growing": ("do jk = 1, klev\ncall levels_first(kidia, kfdia, klon, jk, pt, pq(:,jk))\nend do",),
}

DRIVERS = {
    "unblocked": driver(
        "unblocked",
        "f(jkglo:jkglo+icend-1) = pt(1:icend,1,ibl)\ndo jl = 1, icend\nps(jl,ibl) = f(jkglo+jl-1)\nend do",
        declarations="real(wp) :: f(ngptot)",
        epilogue="total = sum(f)",
    ),
    "bounds_object": driver(
        "bounds_object",
        "b%last = icend\nb%block = ibl\ncall within(b, ps(:,ibl))",
        declarations="type(span) :: b\nb = span(2, 0, nproma, 0)",
    ),
    "work_array_in_a_function": driver(
        "work_array_in_a_function",
        "w(:,1) = pt(:,1,ibl)\ndo jl = 1, icend\nps(jl,ibl) = f(jl)\nend do",
        declarations="real(wp) :: f, w(nproma, nlev)\nf(jk) = w(jk,1)",
    ),
    "module_total": driver(
        "module_total", "call add_up(icend, ps(:,ibl))", declarations="grand = 2", epilogue="total = grand"
    ),
    "rounded_size": driver(
        "rounded_size",
        "n = x\ncall levels_first(1, icend, nproma, n, pt(:,:,ibl), ps(:,ibl))",
        declarations="integer :: n\nreal(wp) :: x\nx = 3.5",
    ),
}


def forms():
    drivers = DRIVERS | {f"drive_{name}": driver(f"drive_{name}", f"call {name}{CALL}") for name in KERNELS}
    kernels = [HELPERS, *(kernel(name, *parts) for name, parts in KERNELS.items())]
    return program(kernels, drivers, module=MODULE), list(drivers)


def test_on_the_emulated_device():
    assert_same(Scc(), *forms(), emulate=True)


def test_in_openmp():
    assert_same(Scc(directive="openmp", vector_loop="kernel", fuse_levels=False), *forms(), toolchains=[OPENMP])


@pytest.mark.parametrize(("shape", "shares"), [("z(n, klon)", False), ("z(klon, n)", True)])
def test_threads_share_a_temporary_only_if_its_columns_stay_in_place(shape, shares):
    """Threads may be at different levels, and so lay the array out differently at one time."""
    helpers = HELPERS.replace("z(n, klon)", shape).replace("z(:,jl)", "z(jl,:)" if shares else "z(:,jl)")
    files, drivers = around_kernels({"growing": KERNELS["growing"]}, [helpers], module=MODULE)
    text = transformed(Scc(), files, drivers).files["kernels.F90"]
    (start,) = re.findall(r"call levels_first\([^!]*?loki_tmp_z(.)", text)
    assert start == (")" if shares else "(")


def test_kernel_with_a_c_binding_keeps_its_interface():
    original = "subroutine bound(klon, p) bind(c)\ninteger :: klon\nreal(wp) :: p(klon)\np = 2\nend subroutine\n"
    files = program([original], {"drive": driver("drive", "call bound(nproma, ps(:,ibl))")})
    assert original in assert_same(Scc(), files, ["drive"]).files["kernels.F90"]


def test_a_kernel_that_host_code_calls_in_an_included_file_gets_a_twin():
    host = "subroutine host(pq)\nuse kernels\nreal(wp) :: pt(1, 1), pq(1, 1), ps(1)\ninclude 'body.h'\nend\n"
    extra = {"host.F90": host, "body.h": "call fill_in(1, 1, 1, 1, pt, pq, ps)\n"}
    drivers = {"driver": driver("driver", f"call fill_in{CALL}")}
    files = program([kernel("fill_in", "ps(kidia:kfdia) = 2")], drivers, extra=extra)
    assert "fill_in_device" in assert_same(Scc(), files).files["kernels.F90"]

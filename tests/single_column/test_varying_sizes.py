"""Work arrays whose size differs from block to block or from call to call get enough room, and not far more."""

import re

import pytest

from loki_offload.pipelines.scc import Scc
from support import assert_same, refusal_of, run_fortran, transformed
from support.columns import CALL, driver, kernel, program

# It uses every element, so too little room shows in the next block's results or beyond the end of the buffer.
FOLD = """
subroutine fold(n, p)
integer, intent(in) :: n
real(wp), intent(inout) :: p
real(wp) :: w(n)
integer :: m
do m = 1, n
  w(m) = p + m
end do
do m = 1, n
  p = p + w(n + 1 - m)
end do
end subroutine
subroutine count_large(kfdia, p, n)
real(wp) :: p(kfdia)
n = count(p > 9)
end subroutine
integer function less(n)
less = n - 1
end function
subroutine fold_list(n, p)
real(wp) :: p(n), w(n)
w = p
p = w(n:1:-1)
end subroutine
"""
MODULE = "type extents\ninteger :: width, levels, last\nend type\ninteger, allocatable :: starts(:)"
SETUP = "starts = [(1 + i * (i - 1), i = 1, nblk + 1)]"
USE = "\ncall fold(n, ps(1,ibl))"
DECLARED = "integer :: n, last, counts(nblk)\ntype(extents) :: d\ncounts = [(mod(3 * jl, 7), jl = 1, nblk)]\n"


def with_drivers(bodies, kernels=()):
    parts = {"declarations": DECLARED + "d = extents(nproma, nlev, 0)"}
    drivers = {name: driver(name, body, **parts) for name, body in bodies.items()}
    return program([FOLD, *kernels], drivers, module=MODULE, setup=SETUP), list(drivers)


def rooms(files, drivers):
    """The elements that a block gets in each driver, in the last run."""
    text, size = files["drivers.F90"], r"print *, 'room', size(\1, 1)"
    text = re.sub(r"call c_f_pointer\(.*, (loki_tmp_w),.*", rf"\g<0>\n{size}", text)
    printed = run_fortran(files | {"drivers.F90": text}).stdout
    return dict(zip(drivers, map(int, re.findall(r"room\s+(\d+)", printed)[-len(drivers) :]), strict=True))


IN_DRIVERS = {
    "difference": ("last = min(ngptot, jkglo + nproma - 1)\nn = last - jkglo + 1", 6),
    "clamped": ("last = jkglo + nproma - 1\nif (last > ngptot) last = ngptot\nn = last - jkglo + 1", 6),
    "table": ("n = counts(ibl)", 6),
    "offsets": ("n = starts(ibl + 1) - starts(ibl)", 10),
    "branches": ("if (ibl < nblk) then\nn = counts(ibl + 1)\nelse\nn = 2 * ibl\nend if", 10),
    "skipped": ("if (counts(ibl) > 4) cycle\nn = counts(ibl)", 3),
    "product": ("n = icend * nlev", 30),
    "reused": ("n = nlev\nn = n + icend", 11),
    "member": ("d%last = icend\nn = d%levels + d%last", 11),
    "pieces": ("n = ibl * ngptot / nblk - (ibl - 1) * ngptot / nblk", 6),
}


def test_sizes_of_the_block_loop():
    files, drivers = with_drivers({name: body + USE for name, (body, _) in IN_DRIVERS.items()})
    checked = assert_same(Scc(), files, drivers, emulate=True)
    assert "error stop" not in checked.files["drivers.F90"]
    assert rooms(checked.files, drivers) == {name: room for name, (_, room) in IN_DRIVERS.items()}


def test_a_size_in_an_implicitly_typed_local():
    physics = kernel("physics", "n = 2 * klev\ncall fold(n, ps(1))")
    assert_same(Scc(), *with_drivers({"driver": f"call physics{CALL}"}, [physics]))


LARGE = "do jl = kidia, kfdia\nif (pt(jl, {}) > 9) n = n + 1\nend do".format
IN_KERNELS = {
    "counted": ("n = count(pt(kidia:kfdia, 2) > 9)", 6),
    "counter": (f"n = 0\n{LARGE(1)}", 6),
    "nested": (f"n = 1\ndo jk = 1, klev\n{LARGE('jk')}\nend do", 31),
    "either": ("if (pt(1, 1) > 9) then\nn = klev\nelse\nn = 2 * klev\nend if", 10),
    "selected": ("select case (int(pt(1, 1)))\ncase (:9)\nn = 3\ncase default\nn = klev + 2\nend select", 7),
    "searched": ("m = 2\ndo jk = 3, klev\nif (pt(1, jk) > 9) m = jk\nend do\nn = klev - m + 1", 4),
    "deepest": ("n = 0\ndo jk = 1, klev\nif (pt(1, jk) > 9) n = max(n, jk)\nend do\nn = (n + 3) / 2", 4),
    "remainder": ("n = mod(int(pt(1, 1)), klev) + 1", 5),
    "earlier": ("m = klev\nn = m + 1\nm = 1", 6),
    "jumped": ("n = min(3, int(pt(1, 1)))\nif (n > 0) goto 1\nreturn\n1 continue", 3),
}


def with_kernels(bodies):
    kernels = [kernel(name, body, "integer :: n, m") for name, body in bodies.items()]
    return with_drivers({f"d_{name}": f"call {name}{CALL}" for name in bodies}, kernels)


def test_sizes_that_a_kernel_works_out():
    files, drivers = with_kernels({name: f"{body}\ncall fold(n, ps(1))" for name, (body, _) in IN_KERNELS.items()})
    checked = assert_same(Scc(), files, drivers, emulate=True)
    assert "error stop" not in "".join(checked.files.values())
    assert rooms(checked.files, drivers) == {f"d_{name}": room for name, (_, room) in IN_KERNELS.items()}


@pytest.mark.parametrize(
    "body",
    [
        "n = 0\ndo while (n < pt(1, 1))\nn = n + 1\nend do",
        "n = 0\n1 n = n + 1\nif (n < pt(1, 1)) goto 1",
        "n = 1\ndo jk = 1, klev\nif (pt(1, jk) > 9) n = 2 * n\nend do",
        "n = 1\ncall count_large(kfdia, pt(:, 1), n)",
    ],
    ids=["while", "goto", "doubled", "call"],
)
def test_a_size_without_a_bound_is_refused(body):
    assert refusal_of(Scc(), *with_kernels({"physics": f"{body}\ncall fold(n, ps(1))"})).code == "cannot-hoist"


WIDE = kernel("wide", "w = pq(kidia:kfdia, :)\npq(kidia:kfdia, :) = w + 1", "real(wp) :: w(kidia:kfdia, klev)")


def test_the_arguments_suggest_a_size():
    listed = kernel("listed", "call count_large(kfdia, pt(:, 1), n)\ncall fold_list(n, ps)", "integer :: n")
    bodies = {"columns": f"call wide{CALL.replace('icend', 'less(icend)')}", "list": f"call listed{CALL}"}
    assert_same(Scc(fuse_levels=False), *with_drivers(bodies, [WIDE, listed]), emulate=True)


def test_a_wrong_suggestion_stops():
    listed = kernel("listed", "n = less(klon + 3)\ncall fold_list(n, pq(:, 1))", "integer :: n")
    run = run_fortran(transformed(Scc(), *with_drivers({"list": f"call listed{CALL}"}, [listed])).files, check=False)
    assert run.status
    assert "no room for n > klon" in run.stderr


def test_a_table_that_the_device_fills_is_not_read_on_the_host():
    before = "!$loki driver-loop\ndo ibl = 1, nblk\ncounts(ibl) = 70\nend do"
    drivers = {"driver": driver("driver", "n = counts(ibl)" + USE, declarations=DECLARED, before=before)}
    assert refusal_of(Scc(), program([FOLD], drivers, module=MODULE)).code == "cannot-hoist"


def test_a_kernel_sets_another_member():
    sized = "subroutine sized(d, p)\ntype(extents) :: d\nreal(wp) :: p\nd%last = 2\ncall fold(d%levels, p)\nend\n"
    files, drivers = with_drivers({"member": "call sized(d, ps(1,ibl))"}, [sized])
    assert rooms(assert_same(Scc(), files, drivers, emulate=True).files, drivers) == {"member": 5}

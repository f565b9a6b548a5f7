"""A dummy that gets an assumed shape keeps its bounds, and picks the elements that it picked in storage order."""

import pytest

from loki_offload.pipelines.scc import Scc
from support import OPENMP, assert_same, refusal_of, run_fortran, transformed
from support.columns import around_kernels, driver, kernel, program

HELPERS = """
subroutine inquire(klon, n, a, b, p)
  integer, intent(in) :: klon, n
  real(wp), intent(in) :: a(klon, n), b(klon, 0:n-1)
  real(wp), intent(inout) :: p(klon)
  real(wp) :: z(klon, size(a, 2))
  integer :: jl, d
  z = a
  do jl = 1, klon
    p(jl) = p(jl) + sum(z(jl,:)) + size(a) + sum(ubound(a)) + 3 * sum(shape(a)) + 5 * ubound(a, dim=2)
    p(jl) = p(jl) + 7 * sum(ubound(b, kind=8)) + 11 * sum(lbound(b)) + sum(b(jl,::2))
    do d = 1, 2
      p(jl) = p(jl) + 13 * ubound(b, d)
    end do
  end do
end subroutine
subroutine last(m, n, a, p)
  integer, intent(in) :: m, n
  real(wp), intent(in) :: a(m, n)
  real(wp), intent(inout) :: p
  p = p + a(m, n)
end subroutine
"""
STRIDED = "call last(klon, 2, pt(:,1:klev:2), ps(1))"


def test_bounds_and_elements_stay():
    bodies = {
        "bounds": ("call inquire(klon, 2, pt(:,::2), pq(:,::2), ps)\ncall inquire(klon, 0, pt(:,::2), pq(:,::2), ps)",),
        "elements": (f"{STRIDED}\ncall last(klon, 2, pt(1,2), ps(2))",),
    }
    files = assert_same(Scc(directive="openmp"), *around_kernels(bodies, [HELPERS]), toolchains=[OPENMP]).files
    assert "a(:,:), b(:,0:)" in files["kernels.F90"]
    assert not any("error stop" in text for text in files.values())


@pytest.mark.parametrize(
    ("call", "declarations"),
    [
        ("call last(klon - 1, 2, pt, ps(2))", ""),
        ("call last(2 * klon, 2, pt, ps(2))", ""),
        ("call last(klon, 2, pt(2,1), ps(2))", ""),
        ("z = 2\ncall last(klon, 3, z(1,1,2), ps(2))", "real(wp) :: z(klon, 1, 4)"),
        ("call last(2, 2, [1.0_wp, 2.0_wp, 3.0_wp, 4.0_wp], ps(2))", ""),
    ],
)
def test_another_layout_is_refused(call, declarations):
    files, drivers = around_kernels({"physics": (f"{STRIDED}\n{call}", declarations)}, [HELPERS])
    assert refusal_of(Scc(), files, drivers).code == "array-copy"


def through_a_pointer(target):
    parts = {"declarations": "real(wp), pointer :: view(:,:,:)\nreal(wp), target :: whole(2 * nproma, nlev, nblk)"}
    body = "call physics(1, icend, nproma, nlev, view(:,:,ibl), pq(:,:,ibl), ps(:,ibl))"
    text = driver("drive", body, **parts).replace("!$loki data", f"whole = 2\nview => {target}\n!$loki data")
    return program([kernel("physics", "ps = pt(:,2)")], {"drive": text})


def test_unknown_extents_are_tested_on_the_host():
    files = assert_same(Scc(), through_a_pointer("whole(::2,:,:)"), ["drive"], emulate=True).files
    assert files["drivers.F90"].index("error stop") < files["drivers.F90"].index("!$acc parallel")
    assert "error stop" not in files["kernels.F90"]
    run = run_fortran(transformed(Scc(), through_a_pointer("whole"), ["drive"]).files, check=False)
    assert "pt of physics is given other extents" in run.stderr


def test_a_placeholder_for_an_unused_argument_passes():
    files = through_a_pointer("whole(1:1,1:1,:)")
    files["kernels.F90"] = files["kernels.F90"].replace("ps = pt(:,2)", "if (klev > 9) ps = pt(:,2)")
    assert_same(Scc(), files, ["drive"])


NESTED = """
subroutine outer(m, n, a, p, extra)
  integer, intent(in) :: m, n
  real(wp), intent(in) :: a(:,:)
  real(wp), intent(inout) :: p
  real(wp), intent(in), optional :: extra(:,:)
  call last(m, n, a, p)
  if (present(extra)) call last(m, n, extra, p)
end subroutine
subroutine passes_on(m, n, p, extra)
  integer, intent(in) :: m, n
  real(wp), intent(inout) :: p
  real(wp), intent(in), optional :: extra(m, n)
  call counts(p, extra)
end subroutine
subroutine counts(p, extra)
  real(wp), intent(inout) :: p
  real(wp), intent(in), optional :: extra(:,:)
  if (present(extra)) p = p + size(extra)
end subroutine
"""
SHORTER = """
subroutine shorter(m, n, p, extra)
  integer, intent(in) :: m, n
  real(wp), intent(inout) :: p
  real(wp), intent(in), optional :: extra(m, n)
  call counts(p, extra)
end subroutine
"""
OBJECTS = """
type(holder) :: blocks(nblk)
do ibl = 1, nblk
  blocks(ibl)%t = pt(:,:,ibl)
end do
"""


def test_extents_are_tested_as_early_as_they_are_known():
    bodies = {
        "by_block": ("blocks(ibl)%t(1,1) = 0\ncall outer(nproma, 2, blocks(ibl)%t, ps(1,ibl))", OBJECTS),
        "on_the_device": (
            "jk = 6 + int(pt(1,1,ibl) / 99)\ncall outer(jk, 2, pt(:,:,ibl), ps(1,ibl), pq(:,:,ibl))",
            "",
        ),
        "optional": ("call passes_on(nproma, 2, ps(1,ibl), pt(:,1:3:2,ibl))\ncall passes_on(nproma, 2, ps(2,ibl))", ""),
    }
    drivers = {name: driver(name, body, declarations=declarations) for name, (body, declarations) in bodies.items()}
    files = program([HELPERS, NESTED], drivers, module="type holder\nreal(wp), allocatable :: t(:,:)\nend type")
    text = assert_same(Scc(), files, list(drivers)).files["drivers.F90"]
    by_block, on_the_device, optional, _ = text.partition("\nmodule drivers")[2].split("end subroutine")
    assert by_block.index("error stop") < by_block.index("!$acc parallel")
    assert on_the_device.index("error stop") > on_the_device.index("!$acc parallel")
    assert on_the_device.index("call loki_abort") < on_the_device.index("!$acc end parallel")
    assert "error stop" not in optional
    files["drivers.F90"] = files["drivers.F90"].replace("1:3:2", "1:5:2")
    assert_same(Scc(), files, ["optional"])
    files["kernels.F90"] = files["kernels.F90"].replace("call counts(p, extra)", "call shorter(m, n - 1, p, extra)")
    files["kernels.F90"] = files["kernels.F90"].replace("subroutine counts(", f"{SHORTER}subroutine counts(")
    assert refusal_of(Scc(), files, list(drivers)).code == "array-copy"

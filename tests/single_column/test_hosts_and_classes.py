"""What an internal routine has from its host, and what rests on an object's dynamic type or on its allocation."""

import pytest

from loki_offload.pipelines.scc import Scc
from support import OPENMP, PLAIN, assert_same, refusal_of
from support.columns import around_kernels, driver, kernel, program

BASE = """
module bases
type :: base
  real(8) :: gain = 3
contains
  procedure :: gain_of
end type
contains
real(8) function gain_of(self)
  class(base), intent(in) :: self
  gain_of = self%gain
end function
end module bases
"""
MODULE = """
use bases, only: scheme => base, gain_of
type, extends(scheme) :: tuned
  real(wp) :: offset = 2
end type
type, abstract, extends(scheme) :: family
end type
type, extends(family) :: member
end type
real(wp) :: gravity = 10
"""
HELPERS = """
subroutine add(kidia, kfdia, klon, q, p)
  integer, intent(in) :: kidia, kfdia, klon
  real(wp), intent(inout) :: q(klon)
  real(wp), intent(in), optional :: p(klon)
  if (present(p)) q(kidia:kfdia) = q(kidia:kfdia) + p(kidia:kfdia)
end subroutine
real(wp) function tripled(x)
  real(wp), intent(in) :: x
  tripled = x
  call grow()
contains
  subroutine grow()
    tripled = 2 * tripled + x
  end subroutine
end function
subroutine flood(kidia, kfdia, klon, q, level)
  integer, intent(in) :: kidia, kfdia, klon
  real(wp), intent(inout) :: q(klon)
  real(wp), value :: level
  call double()
  q(kidia:kfdia) = level
contains
  subroutine double()
    level = 2 * level
  end subroutine
end subroutine
subroutine reset(object)
  class(scheme), intent(out) :: object
end subroutine
logical function is_tuned(object)
  class(scheme), intent(in) :: object
  is_tuned = same_type_as(object, tuned())
end function
real(wp) function of_family(object)
  class(family), intent(in) :: object
  of_family = object%gain
end function
real(kind(gravity)) function weight(mass)
  real(wp), intent(in) :: mass
  weight = mass * gravity
end function
subroutine by_level(kidia, kfdia, klon, klev, objects, q)
  integer, intent(in) :: kidia, kfdia, klon, klev
  class(scheme), intent(in) :: objects(:)
  real(wp), intent(inout) :: q(klon)
  q(kidia:kfdia) = objects(klev)%gain
end subroutine
"""
OPTIONS = {"module": MODULE, "extra": {"bases.F90": BASE}}


def columns(line):
    return f"do jl = kidia, kfdia\n{line}\nend do\n"


def internal(line):
    return f"call inner()\ncontains\nsubroutine inner()\n{line}\nend subroutine"


ADD = "call add(kidia, kfdia, klon, ps, {})"
CASES = {
    "element_of_dummy": (internal(ADD.format("pt(1,2)")),),
    "element_of_local": (
        "z(kidia:kfdia,:) = pt(kidia:kfdia,:)\n" + internal(f"do jk = 0, klev - 1\n{ADD.format('z(1,jk)')}\nend do"),
        "real(wp) :: z(klon,0:klev-1)",
    ),
    "result_of_host": (columns("ps(jl) = tripled(pt(jl,1))"),),
    "value_of_host": ("call flood(kidia, kfdia, klon, ps, 2.0_wp)",),
    "renamed_parent": (columns("ps(jl) = object%gain_of()"), "type(tuned) :: object"),
    "allocated_for_optional": (f"allocate(z(klon))\nz = 5\n{ADD.format('z')}", "real(wp), allocatable :: z(:)"),
}


@pytest.mark.parametrize(("directive", "toolchain"), [("openacc", PLAIN), ("openmp", OPENMP)])
def test_results(directive, toolchain):
    files, drivers = around_kernels(CASES, [HELPERS], **OPTIONS)
    assert_same(Scc(directive=directive), files, drivers, toolchains=[toolchain], emulate=True)


@pytest.mark.parametrize(
    ("body", "declarations", "cause"),
    [
        ("call reset(object)\nps(1) = object%offset", "type(tuned) :: object", "INTENT(OUT) would reset"),
        ("if (is_tuned(object)) ps(1) = 0", "type(tuned) :: object", "needs the dynamic type"),
        ("ps(1) = of_family(object)", "type(member) :: object", "cannot tell the type"),
        ("ps(1) = gain_of(tuned(pt(1,1), 2))", "", "just a part"),
        ("ps(1) = weight(pt(1,1))", "", "cannot give a kind"),
        (
            f"if (klev > 10) allocate(z(klon), source=ps)\n{ADD.format('z')}",
            "real(wp), allocatable :: z(:)",
            "allocation cannot",
        ),
        (
            "jk = 0\n10 allocate(z(klon))\nz%gain = z%gain + 1\nps = z%gain\ndeallocate(z)\n"
            "jk = jk + 1\nif (jk < 3) goto 10",
            "type(scheme), allocatable :: z(:)",
            "allocation cannot",
        ),
    ],
)
def test_what_the_device_would_do_otherwise_is_refused(body, declarations, cause):
    assert cause in refusal_of(Scc(), *around_kernels({"physics": (body, declarations)}, [HELPERS], **OPTIONS)).message


def test_a_polymorphic_array_of_the_driver_is_refused():
    declarations = "class(scheme), allocatable :: objects(:)\nallocate(tuned :: objects(nlev))"
    text = driver("driver", "call by_level(1, icend, nproma, nlev, objects, ps(:,ibl))", declarations=declarations)
    files = program([HELPERS, kernel("unused", "")], {"driver": text}, **OPTIONS)
    assert "needs the declared type" in refusal_of(Scc(), files).message

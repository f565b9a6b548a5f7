"""The scalars that kernels read from a module reach the device as one object, with the values of each launch."""

import re

import pytest

from loki_offload.pipelines.scc import Scc
from support import NVPTX_OPENACC, NVPTX_OPENMP, PLAIN, assert_same, transformed
from support.columns import CALL, driver, kernel, program

CONSTANTS = """
module constants
  use kinds, only: wp
  real(wp) :: gravity = 2, heat = 3, gas = 5, unused = 0, scratch = 0
  real, protected :: single = 7
  integer :: top = 2, rows = 3, first = 1
  logical :: is_on = .true.
  complex(wp) :: wave = (1, 2)
end module constants
"""
OWN = "real(wp), private :: a1 = 1, a2 = 2, a3 = 3, a4 = 4"
PHYSICS = kernel(
    "physics",
    """
    #ifdef NEVER
    ps = 0
    #else
    if (is_on) ps(kidia:kfdia) = ps(kidia:kfdia) + a1 + a2 * a3 + a4
    #endif
    do jk = top, klev
      do jl = kidia, kfdia
        z(jl, rows) = doubled(pt(jl,jk)) + single + aimag(wave)
        pq(jl,jk) = z(jl, rows) + heated(pt(jl,jk)) * g
      end do
    end do
    call between(kidia, kfdia, klon, klev, pt, pq, ps)
    call inner()
    contains
    subroutine inner()
      integer :: jl
      do jl = kidia, kfdia
        ps(jl) = ps(jl) + g + a1
      end do
    end subroutine
    """,
    "real(wp) :: z(klon, rows), doubled, x\ndoubled(x) = x * gas",
    "use constants, only: g => gravity, gas, top, rows, is_on, single, wave",
)
BETWEEN = kernel("between", "call leaf(kidia, kfdia, klon, klev, pt, pq, ps)")
LEAF = kernel(
    "leaf",
    "if (.not. is_on) return\ndo jl = first, kfdia\nz(jl,:) = pt(jl,:) * heat\npq(jl,1) = sum(z(jl,top:))\nend do",
    "real(wp) :: z(klon, klev)",
    "use constants",
)
HEATED = """
elemental real(wp) function heated(t)
  use constants, only: heat
  real(wp), intent(in) :: t
  heated = t * heat
end function
"""
IN_TIME = {"before": "do jk = 1, 3\ngravity = gravity + 1\nis_on = jk /= 2", "after": "end do", "uses": "use constants"}


def sources():
    drivers = {"drive": driver("drive", f"call physics{CALL}", **IN_TIME)}
    return program([PHYSICS, BETWEEN, LEAF, HEATED], drivers, module=OWN, extra={"constants.F90": CONSTANTS})


def dummies_of(name, text):
    header = re.search(rf"(?:subroutine|function) {name}\(([^)]*)\)", text)
    return re.findall(r"\w+", header[1])


@pytest.mark.parametrize(
    ("options", "toolchains"),
    [
        ({}, [PLAIN, NVPTX_OPENACC]),
        ({"directive": "openmp", "vector_loop": "kernel"}, [PLAIN, NVPTX_OPENMP]),
        ({"suffix": "_gpu", "queues": 2}, [PLAIN]),
    ],
)
def test_each_launch_has_the_current_values(options, toolchains):
    checked = assert_same(Scc(**options), sources(), ["drive"], toolchains=toolchains, emulate="suffix" not in options)
    assert not checked.warnings
    assert checked.files["constants.F90"] == CONSTANTS


def test_only_what_sizes_an_array_is_an_argument_of_its_own():
    kernels = transformed(Scc(), sources(), ["drive"]).files["kernels.F90"]
    added = [name for name in dummies_of("physics", kernels)[7:] if name not in ("jl", "z") and "tmp" not in name]
    assert sorted(added) == ["loki_constants", "loki_kernels", "rows"]
    assert dummies_of("heated", kernels) == ["t", "loki_constants"]
    assert "unused" not in kernels.replace("loki_unused", "")


def test_a_scalar_that_the_device_changes_is_in_no_group():
    body = "do jl = kidia, kfdia\nscratch = scratch + gravity + heat + gas + single\nend do"
    drivers = {"drive": driver("drive", f"call physics{CALL}", uses="use constants", epilogue="total = scratch")}
    files = program([kernel("physics", body, uses="use constants")], drivers, extra={"constants.F90": CONSTANTS})
    kernels = assert_same(Scc(), files, ["drive"], emulate=True).files["kernels.F90"]
    assert dummies_of("physics", kernels)[7:] == ["scratch", "loki_constants"]


SWITCHED = """
subroutine switched(klon, pt, ps)
  use constants, only: kidia => first, top, rows, gravity
  integer, intent(in) :: klon
  real(wp), intent(in) :: pt(klon)
  real(wp), intent(inout) :: ps(klon)
  real(wp) :: z
  integer :: jl
  do jl = kidia, klon
    if (top == 1) z = pt(jl)
    if (top == 2) z = gravity
    ps(jl) = z + rows
  end do
end subroutine
"""


def test_members_still_serve_as_switches_and_column_bounds():
    drivers = {"drive": driver("drive", "call switched(nproma, pt(:,1,ibl), ps(:,ibl))")}
    files = program([SWITCHED], drivers, extra={"constants.F90": CONSTANTS})
    checked = assert_same(Scc(complete_switches=("top",)), files, ["drive"], emulate=True)
    assert not checked.warnings
    assert dummies_of("switched", checked.files["kernels.F90"])[3:] == ["loki_constants", "jl"]


EXTERNAL = """\
      subroutine outside(kidia, kfdia, klon, ps)
      use constants, only: gravity, heat, gas, top
      integer kidia, kfdia, klon, jl
      double precision ps(klon)
      do 10 jl = kidia, kfdia
        ps(jl) = ps(jl) + gravity * heat + gas + top
   10 continue
      end
"""


def test_an_external_kernel_in_fixed_form_keeps_its_original():
    call = "call outside(1, icend, nproma, ps(:,ibl))"
    drivers = {"drive": driver("drive", call, epilogue="if (nblk > 0) call outside(1, 1, nproma, ps)")}
    files = program([], drivers, extra={"constants.F90": CONSTANTS}) | {"outside.f": EXTERNAL}
    outside = assert_same(Scc(), files, ["drive"], emulate=True).files["outside.f"]
    assert EXTERNAL in outside
    assert "gravity = loki_constants%gravity" in outside

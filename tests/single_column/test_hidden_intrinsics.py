"""New code calls the intrinsics, and the user's code its own entities of the same names."""

import pytest

from loki_offload.pipelines.scc import Scc
from support import INTEL_DEVICE, NVPTX_OPENACC, OPENMP, PLAIN, assert_same
from support.columns import CALL, driver, kernel, program

OWN = """
module own
  implicit none
  integer :: huge(2) = [3, 4]
  interface min
    module procedure weighted
  end interface
contains
  pure integer function weighted(a, b)
    integer, intent(in) :: a, b
    weighted = 2 * a - b
  end function
  pure integer function max(a, b)
    integer, intent(in) :: a, b
    max = a - b + 1
  end function
end module own
"""

ASSUMED_SHAPES = """
subroutine assumed(kidia, kfdia, p, q)
  integer, intent(in) :: kidia, kfdia
  real(wp), intent(in) :: p(:,:)
  real(wp), intent(inout) :: q(:)
  integer :: size, lbound(2)
  size = 2
  lbound = 1
  q = q + p(:,size) + minval(p(:,lbound(1)))
end subroutine
subroutine sized(kidia, kfdia, p)
  integer, intent(in) :: kidia, kfdia
  real(wp), intent(inout) :: p(:,:)
  real(kind(1d0)) :: z(size(p, 1), max(2, size(p, 2)))
  integer :: jl
  do jl = max(1, kidia), kfdia
    z(jl,1) = p(jl,1)
    z(jl,2) = z(jl,1) + 1
    p(jl,1) = z(jl,2)
  end do
end subroutine
"""

KERNELS = [
    ASSUMED_SHAPES,
    kernel(
        "functions",
        """
        pq(1:max(3, 2), 2) = pt(min(2, 2):3, 1)
        pq(1:2, 3) = pt(max(3, 2):max(4, 2), 1)
        ps = maxval(pt(kidia:kfdia,1)) + huge(2)
        do jl = kidia, kfdia
          pq(jl,4) = pt(jl,1)
        end do
        do jl = 2, 3
          if (pt(jl,1) > 9) cycle
          pq(jl,5) = pt(jl,2)
        end do
        """,
        uses="use own",
    ),
    kernel("undeclared", "max = 2\nmerge = 3\nps = maxval(pt) + max + merge + count(pt > 9)"),
    kernel(
        "arrays",
        """
        size = 1
        i = 1
        do jk = 1, 2
          do jl = size(i), 4
            pq(jl,jk) = jk
          end do
          size(1) = 3
        end do
        do jl = 1, 2
          ps(jl) = pq(jl,2)
        end do
        """,
        "integer :: size(2), i",
    ),
    "subroutine highest(klon, p, top)\ninteger :: klon\nreal(wp) :: p(klon), top\ntop = max(top, maxval(p))\nend\n",
]

VARIABLES = """
real(wp) :: max, int, selected_int_kind, kind, size, lbound
real(wp), allocatable :: old(:,:,:), new(:,:,:)
old = pt
new = pq
"""
DRIVERS = {
    **{
        f"drive_{name}": driver(f"drive_{name}", f"call {name}{CALL}") for name in ("functions", "undeclared", "arrays")
    },
    "variables": driver(
        "variables",
        "call assumed(1, icend, old(:,:,ibl), ps(:,ibl))\ncall sized(1, icend, new(:,:,ibl))",
        declarations=VARIABLES,
        epilogue="pq = new",
    ),
    "over_blocks": driver("over_blocks", "call highest(nproma, ps(:,ibl), total)", declarations="integer :: max"),
}


@pytest.mark.parametrize(
    ("directive", "shape", "toolchains"),
    [("openacc", "driver", [PLAIN, NVPTX_OPENACC]), ("openmp", "kernel", [OPENMP, INTEL_DEVICE])],
)
def test_results(directive, shape, toolchains):
    files = program(KERNELS, DRIVERS, extra={"own.F90": OWN})
    pipeline = Scc(directive=directive, vector_loop=shape)
    result = assert_same(pipeline, files, list(DRIVERS), toolchains=toolchains, emulate=True)
    assert not result.warnings
    assert all("reduction(loki_intrinsic_max:" in result.files[name] for name in ("kernels.F90", "drivers.F90"))

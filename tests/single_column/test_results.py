"""Programs of every kind that SingleColumn takes, run against their originals with every compiler and device."""

from dataclasses import replace

import pytest

from loki_offload.pipelines.scc import Scc
from support import INTEL_DEVICE, NVPTX_OPENACC, NVPTX_OPENMP, OPENMP, PLAIN, assert_same
from support.columns import ARGUMENTS, CALL, around_kernels, driver, kernel, program

# gfortran takes a lock for a construct with several reductions, which on nvptx is in libatomic.
WITH_LIBATOMIC = replace(NVPTX_OPENMP, flags=(*NVPTX_OPENMP.flags, "-foffload-options=nvptx-none=-latomic"))

LOOPS = {
    "temporaries": (
        """
        zdz(1) = 1
        do jk = 2, klev
          zdz(jk) = zdz(jk-1) + jk
        end do
        zrow(:) = 2
        do jk = 1, klev
          do jl = kidia, kfdia
            zfull(jl,jk) = pt(jl,jk) * zdz(jk)
            zpair(jl,1) = pq(jl,jk); zpair(jl,2) = zrow(jl)
            zrow(jl) = zrow(jl) + pt(jl,jk)
          end do
          do jl = kidia, kfdia
            zother(jl) = zpair(jl,1) - zpair(jl,2)
            pq(jl,jk) = zother(jl) + zfull(jl,max(1,jk-1))
          end do
        end do
        """,
        """
        real(wp) :: zfull(klon, klev), zpair(klon, 2), zdz(klev), zunused(klon, klev)
        real(wp), dimension(klon) :: zrow, zother
        """,
    ),
    "column_solver": (
        """
        do jl = kidia, kfdia
          zc(1) = pt(jl,1)
          do jk = 2, klev
            zc(jk) = zc(jk-1) + pt(jl,jk)
          end do
          zs(1) = zc(klev); zs(2) = zc(1)
          do jk = klev, 1, -1
            pq(jl,jk) = zc(jk) + zs(mod(jk, 2) + 1)
            z = pq(jl,jk)
          end do
          ps(jl) = z
        end do
        """,
        "real(wp) :: zc(klev), zs(2), z",
    ),
    "other_ranges": (
        """
        ps(:) = -1
        do i = kfdia, kidia, -1
          ps(i) = pt(i,1)
        end do
        columns: do jl = kidia + 1, kfdia
          if (pt(jl,2) > 11) cycle columns
          pq(jl,1) = ps(jl) + pt(jl-1,1)
        end do columns
        do 20 jk = 2, klev
        do 20 jl = kidia, kfdia
        20 pq(jl,jk) = pq(jl,jk-1) + jl
        """,
        "integer :: i",
    ),
    "computed_range": (
        """
        do jk = 1, klev
          iend = min(kfdia, jk)
          do jl = kidia, iend
            pq(jl,jk) = ps(jl) + iend
          end do
          if (jk == 4) return
        end do
        """,
        "integer :: iend",
    ),
    "guarded": (
        """
        zv(1) = 1; zv(2) = 2
        do jk = 1, 2
          do jl = kidia, kfdia
            lhot = pt(jl,jk) > 9
            if (lhot) z = pt(jl,jk)
            if (klev > 2 .and. jk == 2) zv(2) = pt(jl,1)
            pq(jl,jk) = zv(jk)
            if (lhot) pq(jl,jk) = pq(jl,jk) + z
          end do
        end do
        """,
        "real(wp) :: z, zv(2)\nlogical :: lhot",
    ),
    "nested": (
        f"""
        zwork(kidia:kfdia,:) = pt(kidia:kfdia,:)
        call inner(kidia, kfdia, klon, klev, pq, zwork, ps)
        if (klev > 1) call inner(kidia, kfdia - 1, klon, klev - 1, zwork(:,2:), pq, ps=ps)
        do jl = kidia, kfdia
          call one_column(klev, pt(jl,:), pq(jl,:))
          call by_index(jl, klon, klev, pq)
          ps(jl) = ps(jl) + twice(pq(jl,1))
        end do
        call shaped(pq(kidia:kfdia,:), pt(kidia:kfdia,:))
        call inner({ARGUMENTS})
        call one_level(kidia, kfdia, klon, pq(1,2))
        """,
        "real(wp) :: zwork(klon, klev)",
    ),
    "constants": (
        """
        do jk = 1, klev
          do jl = kidia, kfdia
            if (pt(jl,jk) < 0) stop 3
            pq(jl,jk) = zsteps(mod(jk, 2) + 1) * zscale + ztable(mod(jl, 3) + 1)
          end do
        end do
        """,
        "real(wp), parameter :: zsteps(2) = [3, 4]\nreal(wp) :: zscale = 2, ztable(3) = [5, 6, 7]",
    ),
    "allocated_here": (
        """
        allocate(z(klon, 0:klev))
        z(:,0) = 0
        do concurrent (jl = kidia:kfdia, jk = 1:klev)
          z(jl,jk) = pt(jl,jk) + 1
        end do
        forall (jl = kidia:kfdia, pt(jl,1) > 5) ps(jl) = z(jl,klev) + z(jl,0)
        deallocate(z)
        """,
        "real(wp), allocatable :: z(:,:)",
    ),
}
LOOP_HELPERS = [
    kernel(
        "inner",
        """
        do jk = 1, klev
          do jl = kidia, kfdia
            z(jl,jk) = pt(jl,jk) + pq(jl,jk)
            pq(jl,jk) = z(jl,1) - z(jl,jk) + ps(jl)
          end do
        end do
        """,
        "real(wp) :: z(klon, klev)",
    ),
    """
    subroutine one_column(n, a, b)
      integer, intent(in) :: n
      real(wp), intent(in) :: a(n)
      real(wp), intent(inout) :: b(n)
      real(wp) :: w(n)
      integer :: k
      w = a + b
      do k = 1, n
        b(k) = w(n + 1 - k)
      end do
    end subroutine
    subroutine by_index(jl, klon, klev, p)
      integer, intent(in) :: jl, klon, klev
      real(wp), intent(inout) :: p(klon, klev)
      p(jl,klev) = p(jl,1) + jl
    end subroutine
    pure real(wp) function twice(x)
      real(wp), intent(in) :: x
      twice = 2 * x
    end function
    pure subroutine shaped(a, b)
      real(wp), intent(inout) :: a(:,:)
      real(wp), intent(in) :: b(:,:)
      real(wp) :: z(size(a, 1), size(a, 2))
      z = a - b
      a = z + 1
    end subroutine
    subroutine one_level(kidia, kfdia, klon, p)
      integer, intent(in) :: kidia, kfdia, klon
      real(wp), intent(inout) :: p(klon)
      p(kidia:kfdia) = -p(kidia:kfdia)
    end subroutine
    """,
]

ARRAY_SYNTAX = {
    "whole_arrays": ("pq = 2 * pq + clipped(pt, 9.0_wp)\nps = sum(pt, dim=2) + maxval(pq(:,2:), 2)",),
    "masks": (
        """
        where (pt(kidia:kfdia,:) > 12)
          pq(kidia:kfdia,:) = pt(kidia:kfdia,:)
          where (pq(kidia:kfdia,:) > 18) pq(kidia:kfdia,:) = 0
        elsewhere (pq(kidia:kfdia,:) > 9)
          pq(kidia:kfdia,:) = -1
        elsewhere
          pq(kidia:kfdia,:) = spread(ps(kidia:kfdia), 2, klev)
        end where
        if (klev > 1) where (ps > 4) ps = merge(pt(:,1), pq(:,2), pt(:,3) > 7)
        call swap(pq(kidia:kfdia,1), ps(kidia:kfdia))
        """,
    ),
    "vertical_shift": ("pq(kidia:kfdia,2:klev) = pq(kidia:kfdia,1:klev-1)\npq(:,1:klev:2) = pt(:,3:5)",),
    "associated": (
        """
        associate (t => pt, low => pq(:,2:), n => klev - 1)
          do jk = 1, n
            do jl = kidia, kfdia
              associate (q => low(jl,jk), old => 2 * pq(jl,jk+1))
                q = t(jl,jk) + square(ps(jl))
                q = q + old
              end associate
            end do
          end do
          associate (top => low(kidia:kfdia,1))
            top = top + 1
          end associate
        end associate
        """,
        "real(wp) :: square, x\nsquare(x) = x * x + klev",
    ),
}
ARRAY_HELPERS = [
    """
    elemental real(wp) function clipped(x, top)
      real(wp), intent(in) :: x, top
      clipped = min(x, top)
    end function
    elemental subroutine swap(a, b)
      real(wp), intent(inout) :: a, b
      real(wp) :: t
      t = a; a = b; b = t
    end subroutine
    """
]

REDUCTIONS = {
    "by_loops": (
        """
        do jk = 1, klev
          zsum = 0; ztop = -1; n = 0; lany = .false.
          do jl = kidia, kfdia
            z(jl) = pt(jl,jk) + pq(jl,jk)
            zsum = zsum + z(jl)
            if (z(jl) > ztop) ztop = z(jl)
            if (z(jl) > 20) n = n + 1
            if (z(jl) > 35) lany = .true.
          end do
          do jl = kidia, kfdia
            pq(jl,jk) = z(jl) + zsum - ztop + n + merge(100, 0, lany)
          end do
        end do
        """,
        "real(wp) :: z(klon), zsum, ztop\ninteger :: n\nlogical :: lany",
    ),
    "by_intrinsics": (
        """
        if (any(pt(kidia:kfdia,1) > 15)) ps(kidia:kfdia) = ps(kidia:kfdia) - minval(ps(kidia:kfdia))
        zlevel = sum(pt(kidia:kfdia,:), dim=1)
        do jk = 1, count(pq(kidia:kfdia,1) > 16) + 1
          pq(kidia:kfdia,jk) = zlevel(jk) + sum(pt * pq, mask=pt > 3) + dot_product(ps, pt(:,jk))
        end do
        """,
        "real(wp) :: zlevel(klev)",
    ),
    "in_a_callee": (
        """
        zweights(1) = 1; zweights(2) = 2
        call highest(kidia, kfdia, klon, pq(:,2), zweights, ztop)
        zlevel(:) = 0
        do jl = kidia, kfdia
          do jk = 1, klev
            zlevel(jk) = zlevel(jk) + pt(jl,jk)
          end do
        end do
        do jl = kidia, kfdia
          ps(jl) = ztop + zlevel(2)
        end do
        """,
        "real(wp) :: ztop, zlevel(klev), zweights(2)",
    ),
}
REDUCTION_HELPERS = [
    """
    subroutine highest(kidia, kfdia, klon, p, pweights, ptop)
      integer, intent(in) :: kidia, kfdia, klon
      real(wp), intent(inout) :: p(klon)
      real(wp), intent(in) :: pweights(2)
      real(wp), intent(out) :: ptop
      integer :: jl
      ptop = 0
      do jl = kidia, kfdia
        ptop = max(ptop, p(jl))
      end do
      do jl = kidia, kfdia
        p(jl) = ptop - p(jl) * pweights(2)
      end do
    end subroutine
    """
]


def kernel_forms():
    bodies = {**LOOPS, **ARRAY_SYNTAX, **REDUCTIONS}
    return around_kernels(bodies, [*LOOP_HELPERS, *ARRAY_HELPERS, *REDUCTION_HELPERS], module="implicit none")


SETTINGS = """
module settings
  use kinds, only: wp
  implicit none
  type tuning
    real(wp) :: rate = 1
    real(wp), pointer :: profile(:) => null()
  end type
  real(wp) :: offset, table(0:2), unseen_by_driver
  real(wp), allocatable :: weights(:)
  integer :: levels
  type(tuning), allocatable :: tuned
contains
  subroutine configure(run)
    integer, intent(in) :: run
    offset = run; table = [1, 2, 3] * run; unseen_by_driver = 7 * run; levels = 5
    if (.not. allocated(tuned)) allocate(tuned, weights(-1:3))
    if (.not. associated(tuned%profile)) allocate(tuned%profile(5))
    weights(:) = [5, 4, 3, 2, 1] + run
    tuned%rate = run + 1
    tuned%profile = [1, 3, 5, 7, 9] * run
  end subroutine
end module
module timers
  type timer_type
    integer :: columns = 0
  contains
    procedure :: log => log_columns
  end type
contains
  subroutine log_columns(self, n)
    class(timer_type), intent(inout) :: self
    integer, intent(in) :: n
    self%columns = self%columns + n
  end subroutine
end module
"""

EXTERNALS = """
subroutine outside(kidia, kfdia, klon, ps)
  integer :: kidia, kfdia, klon, jl
  double precision :: ps(klon), half
  external half
  do jl = kidia, kfdia
    ps(jl) = half(ps(jl))
  end do
end
double precision function half(x)
  double precision :: x
  half = x / 2
end
"""

DRIVER_KERNELS = [
    kernel(
        "plain",
        "do jl = kidia, kfdia\nz(jl,:) = pt(jl,:)\npq(jl,:) = pq(jl,:) + z(jl,:)\nend do",
        "real(wp) :: z(klon, klev)",
    ),
    kernel(
        "from_modules",
        """
        do jk = 1, levels
          do jl = kidia, kfdia
            z(jl,jk) = shifted(pt(jl,jk)) * table(mod(jk, 3)) + w(jk-2)
            pq(jl,jk) = z(jl,jk) * tuned%rate + tuned%profile(jk) + hidden
          end do
        end do
        ps(kidia:kfdia) = scaled(ps(kidia:kfdia))
        """,
        "real(wp) :: z(klon, levels), shifted, x\nshifted(x) = x + offset",
        "use settings, only: offset, table, w => weights, levels, tuned",
    ),
    """
elemental real(wp) function scaled(x)
  use settings
  real(wp), intent(in) :: x
  scaled = x * unseen_by_driver + table(1)
end function
subroutine set_hidden(x)
  integer, intent(in) :: x
  hidden = x
end subroutine
subroutine accumulate(kidia, kfdia, klon, p, ptotal)
  integer, intent(in) :: kidia, kfdia, klon
  real(wp), intent(in) :: p(klon)
  real(wp), intent(inout) :: ptotal
  integer :: jl
  do jl = kidia, kfdia
    ptotal = ptotal + p(jl)
  end do
end subroutine
subroutine with_block(kfdia, klon, nblk, kbl, p)
  integer, intent(in) :: kfdia, klon, nblk, kbl
  real(wp), intent(inout) :: p(klon, nblk)
  integer :: jl
  call add(2.0_wp)
contains
  subroutine add(x)
    real(wp), intent(in) :: x
    do jl = 1, kfdia
      p(jl,kbl) = p(jl,kbl) + x * kbl
    end do
  end subroutine
end subroutine
subroutine relax(self, klon, p)
  class(scheme), intent(in) :: self
  integer, intent(in) :: klon
  real(wp), intent(inout) :: p(klon)
  p = p * self%rate
end subroutine
""",
]

DRIVER_MODULE = """
implicit none
real(wp), private :: hidden
type scheme
  real(wp) :: rate = 3
contains
  procedure :: apply => relax
end type
interface generic_relax
  module procedure relax
end interface
"""

DRIVERS = {
    "computing": driver(
        "computing",
        f"""
        ps(:,ibl) = 0
        call plain{CALL}
        where (pq(1:icend,:,ibl) > 20) pq(1:icend,:,ibl) = 20
        do jk = 1, nlev
          do jl = 1, icend
            z = pq(jl,jk,ibl) + ibl
            ps(jl,ibl) = ps(jl,ibl) + z
          end do
        end do
        """,
        declarations="real(wp) :: z",
    ),
    "summing": driver(
        "summing",
        "call accumulate(1, icend, nproma, ps(:,ibl), total)\nztop = max(ztop, maxval(pt(1:icend,:,ibl)))",
        declarations="real(wp) :: ztop\nztop = 0",
        epilogue="total = total + 1000 * ztop",
    ),
    "with_scratch": driver(
        "with_scratch",
        "zwork = pt(:,:,ibl) + ibl\ncall plain(1, icend, nproma, nlev, zwork, pq(:,:,ibl), ps(:,ibl))",
        declarations="real(wp) :: zwork(nproma, nlev)",
    ),
    "stepping": driver(
        "stepping", f"call plain{CALL}", declarations="integer :: jstep", before="do jstep = 1, 3", after="end do"
    ),
    "with_modules": driver("with_modules", f"call from_modules{CALL}"),
    "also_on_host": driver(
        "also_on_host",
        f"call plain{CALL}\ncall outside(1, icend, nproma, ps(:,ibl))",
        epilogue=f"do ibl = 1, nblk\nicend = 2\ncall plain{CALL}\ncall outside(1, icend, nproma, ps(:,ibl))\nend do",
    ),
    "indirect": driver(
        "indirect",
        """
        call with_block(icend, nproma, nblk, ibl, ps)
        call method%apply(nproma, pq(:,1,ibl))
        call generic_relax(method, nproma, pq(:,2,ibl))
        call plain(1, icend, icend, 2, pt(1:icend,1:3:2,ibl), pq(1:icend,4:,ibl), ps(:,ibl))
        """,
        declarations="type(scheme) :: method",
    ),
    "timed": driver(
        "timed",
        f"call plain{CALL}\nif (icend > 2) call timer%log(icend)",
        uses="use timers, only: timer_type",
        declarations="type(timer_type) :: timer\nicend = -1",
        epilogue="total = timer%columns + 100 * icend + 1000 * jkglo",
    ),
}


def driver_forms():
    extra = {"settings.F90": SETTINGS, "externals.F90": EXTERNALS}
    setup = "call configure(run)\ncall set_hidden(run)"
    uses = "use settings, only: configure"
    return program(DRIVER_KERNELS, DRIVERS, module=DRIVER_MODULE, extra=extra, uses=uses, setup=setup), list(DRIVERS)


# Linking for a device is slow, so each program does it in one shape for one model and in the other for the other.
@pytest.mark.parametrize(
    ("forms", "shape", "devices"),
    [
        (kernel_forms, "driver", [NVPTX_OPENACC]),
        (kernel_forms, "kernel", []),
        (driver_forms, "driver", []),
        (driver_forms, "kernel", [NVPTX_OPENACC]),
    ],
)
def test_openacc_on_the_emulated_device(forms, shape, devices):
    pipeline = Scc(directive="openacc", vector_loop=shape)
    result = assert_same(pipeline, *forms(), toolchains=[PLAIN, *devices], emulate=True, disable=["timers"])
    assert not result.warnings
    assert not any("!$omp" in text or "!$loki" in text for text in result.files.values())


@pytest.mark.parametrize(
    ("forms", "shape", "devices"),
    [
        (kernel_forms, "driver", []),
        (kernel_forms, "kernel", [WITH_LIBATOMIC, INTEL_DEVICE]),
        (driver_forms, "driver", [WITH_LIBATOMIC, INTEL_DEVICE]),
        (driver_forms, "kernel", []),
    ],
)
def test_openmp_on_threads(forms, shape, devices):
    pipeline = Scc(directive="openmp", vector_loop=shape, fuse_levels=False)  # so that all work arrays stay
    result = assert_same(pipeline, *forms(), toolchains=[OPENMP, *devices], disable=["timers"])
    assert not any("!$acc" in text or "!$loki" in text for text in result.files.values())

"""A small program with a block loop, to be varied by the tests of queues, budgets and devices."""

from loki_offload.passes import Pipeline
from loki_offload.transformations.data_offload import DataOffload

NPROMA, NLEV, NBLK = 32, 16, 22
BLOCK_BYTES = 2 * NPROMA * NLEV * 8  # of pt and pq together
CALL = "call kernel(nproma, nlev, table, pt(:,:,ibl), pq(:,:,ibl))"


def gang(header="do ibl = 1, nblk", body=CALL, clauses=""):
    return f"!$loki loop gang {clauses}\n    {header}\n      {body}\n    end do\n    !$loki end loop gang"


def on_host(header="do ibl = 1, nblk", body=CALL):
    return f"{header}\n      {body}\n    end do"


def offload(model="openacc", **options):
    return Pipeline([DataOffload(remove_openmp=True, **options)], model)


def program(region=None, declarations="", before="", after="", main="call driver(nproma, nlev, nblk, table, pt, pq)"):
    return {
        "kernel.F90": """\
module kernel_mod
  implicit none
contains
  subroutine kernel(klon, klev, table, pt, pq)
    !$loki routine seq
    integer, intent(in) :: klon, klev
    real(8), intent(in) :: table(klev), pt(klon, klev)
    real(8), intent(inout) :: pq(klon, klev)
    integer :: jl, jk
    do jk = 1, klev
      do jl = 1, klon
        pq(jl, jk) = 0.5d0 * pq(jl, jk) + table(jk) * pt(jl, jk)
      end do
    end do
  end subroutine kernel
end module kernel_mod
""",
        "driver.F90": f"""\
module driver_mod
  use kernel_mod, only: kernel
  implicit none
contains
  subroutine driver(nproma, nlev, nblk, table, pt, pq)
    integer, intent(in) :: nproma, nlev, nblk
    real(8), intent(in) :: table(nlev), pt(nproma, nlev, nblk)
    real(8), intent(inout) :: pq(nproma, nlev, nblk)
    integer :: ibl, j
    {declarations}
    {before}
    !$loki data
    {region or gang()}
    !$loki end data
    {after}
  end subroutine driver
end module driver_mod
""",
        "main.F90": f"""\
program main
  use driver_mod, only: driver
  implicit none
  integer, parameter :: nproma = {NPROMA}, nlev = {NLEV}, nblk = {NBLK}
  real(8) :: table(nlev), pt(nproma, nlev, nblk), pq(nproma, nlev, nblk), weight(nproma, nlev)
  integer :: i, j
  table = [(i, i = 1, nlev)]
  pt = reshape([(mod(7 * i, 1013), i = 1, size(pt))], shape(pt))
  pq = reshape([(mod(3 * i, 701), i = 1, size(pq))], shape(pq))
  weight = reshape([(i, i = 1, size(weight))], shape(weight))
  {main}
  print '(es24.16)', (sum(pq(:,:,i) * weight), i = 1, nblk)
end program main
""",
    }

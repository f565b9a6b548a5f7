"""The tests and loops around data directives call the intrinsics, whatever their names mean in the driver."""

import pytest

from loki_offload.pipelines.scc import Scc
from loki_offload.transformations.data_offload import DataOffload
from loki_offload.transformations.single_column import SingleColumn
from support import assert_same

MODULE = """\
module physics
  implicit none
  type column
    real, allocatable :: t(:)
  end type
contains
  subroutine driver(n, nb, each, extra, p)
    integer, intent(in) :: n, nb
    type(column), allocatable :: each(:)
    type(column), optional :: extra
    real :: p(:,:)
    integer :: ibl, lbound, ubound, present, allocated
    real, allocatable :: work(:)
    allocate(work(n))
    !$loki data
    !$loki driver-loop
    do ibl = 1, nb
      call kernel(n, each(ibl)%t, work)
      call kernel(n, work, p(:,ibl))
      if (n < 0) p(1,ibl) = extra%t(1)
    end do
    !$loki end data
  end subroutine
  subroutine kernel(klon, pt, pq)
    integer :: klon, jl
    real :: pt(klon), pq(klon)
    do jl = 1, klon
      pq(jl) = 2 * pt(jl)
    end do
  end subroutine
end module
"""
MAIN = """\
use physics
type(column), allocatable :: each(:)
real :: p(3, 4) = 7
each = [(column([1., 2., 3.] * i), i = 1, 3)]
call driver(3, 3, each, p=p)
print *, p
end
"""


@pytest.mark.parametrize("pipeline", [DataOffload(), Scc(), Scc(suffix="_gpu"), SingleColumn(directive="openacc")])
def test_results(pipeline):
    files = {"physics.F90": MODULE, "main.F90": MAIN}
    result = assert_same(pipeline, files, flags=["-fopenacc", "-foffload=disable"])
    assert "loki_intrinsic_lbound(each,1)" in result.files["physics.F90"]

"""A region does not reach for an element of an array of objects that its code skips."""

import pytest

from loki_offload import Offload, Scc
from support import OPENACC, PLAIN, assert_same

PROGRAM = """\
module m
type tracer
  real, allocatable :: q(:,:)
end type
contains
subroutine add(x, y)
real :: x(4), y(4)
y = y + x
end subroutine
subroutine driver(a, tracers, iq, ir)
real :: a(4,3)
type(tracer) :: tracers(:)
integer, optional :: ir
!$loki data
do ibl = 1, 3
a(:,ibl) = 2 * a(:,ibl)
if (present(ir)) call add(tracers(ir)%q(:,ibl), a(:,ibl))
if (iq == 0) cycle
call add(a(:,ibl), tracers(iq)%q(:,ibl))
end do
!$loki end data
end subroutine
end module
program main
use m
real :: a(4,3) = 1
type(tracer) :: tracers(2)
tracers = tracer(a)
call driver(a, tracers, 0)
call driver(a, tracers, 1, 2)
print *, a, tracers(1)%q
end
"""


@pytest.mark.parametrize("kind", [Offload, Scc])
def test_an_index_may_be_zero_or_absent(kind):
    assert_same(kind(), {"main.F90": PROGRAM}, toolchains=(PLAIN, OPENACC), emulate=True)

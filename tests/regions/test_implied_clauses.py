"""Handwritten neutral directives treat scalars alike in both models."""

import pytest

from loki_offload.transformations.pragma_model import PragmaModel
from support import INTEL_DEVICE, NVPTX_OPENMP, PLAIN, assert_same

PROGRAM = """\
subroutine driver(a, b)
real :: a(4,3), b(4,3), s, t
integer :: i, j, n
logical :: found
s = 0
n = 3
{body}
print *, s
end
program main
real :: a(4,3), b(4,3) = 1
a = reshape([(i, i = 1, 12)], [4, 3])
call driver(a, b)
print *, b
end
"""
BODIES = {
    "temporaries": """\
!$loki loop gang
do j = 1, n
t = a(1,j)
!$loki loop vector
do i = 1, 4
u = t * a(i,j)
b(i,j) = b(i,j) + u
end do
end do""",
    "a_flag_stays_shared_by_the_lanes": """\
!$loki loop gang
do j = 1, n
found = .false.
!$loki loop vector private(t)
do i = 1, 4
if (a(i,j) > 6) found = .true.
end do
if (found) b(1,j) = 0
end do""",
    "a_mapped_scalar_passes_between_launches": """\
!$loki structured-data inout(s, b) in(a)
!$loki serial
s = a(2,2)
!$loki end serial
!$loki loop gang reduction(+:s)
do j = 1, n
s = s + a(1,j)
end do
!$loki loop gang
do j = 1, n
b(1,j) = s
end do
!$loki end structured-data""",
    "a_scalar_that_the_host_has_set_comes_from_there": """\
t = 1
!$loki structured-data inout(b) in(t)
t = 2
!$loki loop gang
do j = 1, n
b(1,j) = t
end do
!$loki end structured-data""",
}


@pytest.mark.parametrize("body", BODIES.values(), ids=BODIES)
def test_openmp_gives_the_results_of_the_original(body):
    files = {"main.F90": PROGRAM.format(body=body)}
    assert_same(PragmaModel("openmp"), files, toolchains=(PLAIN, NVPTX_OPENMP), emulate=True)


def test_a_launch_changes_the_value_that_the_host_has_set():
    launch = "!$loki serial\nt = t * 2\nb(1,1) = t\n!$loki end serial"
    body = f"!$loki structured-data inout(b) create(t)\nt = 5\n{launch}\n!$loki end structured-data"
    files = {"main.F90": PROGRAM.format(body=body)}
    checked = assert_same(PragmaModel("openmp"), files, toolchains=(PLAIN, INTEL_DEVICE))
    assert "!$omp target\n" in checked.files["main.F90"]

"""Right programs that were partly ported by hand, or are built strictly, pass on the emulated device."""

import pytest

from support import run_emulated, run_fortran

PROGRAM = """\
module work_mod
  implicit none{strict}
  real :: factor
  !$acc declare create(factor)
contains
  subroutine library(from, to)
    real :: from(4,3), to(4,3)
    to = from
  end subroutine
  subroutine driver(a, b)
    real :: a(4,3), b(4,3), s, t, w(4)
    integer :: i, j, n, k
    s = 0
    n = 0
{body}
    print *, s, n, a, b
  end subroutine
end module
program main
  use work_mod
  real :: a(4,3), b(4,3)
  a = reshape([(i, i = 1, 12)], [4, 3])
  b = 100 + a
  call driver(a, b)
end program
"""
ADD = "do j = 1, 3\nt = a(1,j)\ns = s + t\nend do"
STORE = "do j = 1, 3\nt = a(1,j)\nb(1,j) = b(1,j) + t\nend do"
RIGHT = {
    "lanes_share_the_array_of_their_gang": """\
!$acc parallel loop gang private(w)
do j = 1, 3
!$acc loop vector
do i = 1, 4
w(i) = a(i,j)
end do
b(:,j) = w
end do""",
    "reduction_on_the_launch": f"!$acc parallel reduction(+:s)\n!$acc loop gang\n{ADD}\n!$acc end parallel",
    "reduction_on_teams": (
        f"!$omp target teams reduction(+:s) private(t) map(s)\n!$omp distribute\n{ADD}\n!$omp end target teams"
    ),
    "reduction_on_a_plain_loop": f"!$acc parallel\n!$acc loop reduction(+:s)\n{ADD}\n!$acc end parallel",
    "reduction_that_kernels_finds": f"!$acc kernels\n!$acc loop gang\n{ADD}\n!$acc end kernels",
    "copy_of_a_declared_scalar": (
        "factor = 3\n!$acc update device(factor)\n!$acc parallel loop firstprivate(factor)\n"
        "do j = 1, 3\nb(1,j) = factor\nend do"
    ),
    "mapped_counter": "!$acc parallel loop copy(n)\ndo j = 1, 3\n!$acc atomic\nn = n + 1\nend do",
    "counter_of_a_gang": """\
!$acc parallel loop gang private(k, w)
do j = 1, 3
k = 0
!$acc loop vector
do i = 1, 4
!$acc atomic
k = k + 1
end do
b(1,j) = k
end do""",
    "device_addresses": (
        "!$acc data copy(a, b)\n!$acc host_data use_device(a, b)\ncall library(a, b)\n!$acc end host_data\n"
        "!$acc serial\na = 0\n!$acc end serial\n!$acc end data"
    ),
    "threads_of_a_target": f"!$omp target parallel private(t)\n!$omp do\n{STORE}\n!$omp end target parallel",
    "both_models_on_a_loop": f"!$omp parallel do private(t)\n!$acc parallel loop\n{STORE}\n!$omp end parallel do",
    "both_models_crossed": (
        f"!$omp parallel private(t)\n!$omp do\n!$acc parallel\n!$acc loop gang\n{STORE}\n"
        "!$acc end parallel\n!$omp end do\n!$omp end parallel"
    ),
    "constructs_by_build": (
        f"#ifdef AUTO\n!$acc kernels\n#else\n!$acc parallel\n!$acc loop gang\n#endif\n{STORE}\n"
        "#ifdef AUTO\n!$acc end kernels\n#else\n!$acc end parallel\n#endif"
    ),
}


def passes(body, strict="", flags=()):
    text = PROGRAM.format(body=body, strict=strict)
    files = {"main.F90": text if "!$acc" in body else text.replace("!$acc", "!")}
    expected = run_fortran(files, flags=flags).stdout
    return {how: (run.stdout, run.status) == (expected, 0) for how, run in run_emulated(files, flags=flags).items()}


@pytest.mark.parametrize("body", RIGHT.values(), ids=RIGHT)
def test_right_directives_pass(body):
    assert all(passes(body).values())


def test_a_mapped_scalar_that_all_gangs_set_is_a_race():
    assert not passes(f"!$acc parallel loop gang copy(t)\n{STORE}")["blocks"]


def test_strict_declarations_and_long_integers():
    body = f"!$acc parallel loop copy(a, b)\n{STORE}"
    assert all(passes(body, " (type, external)", ["-fdefault-integer-8"]).values())

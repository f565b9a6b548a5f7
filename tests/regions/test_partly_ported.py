"""Regions that hold directives by hand, or objects of which the driver may not name every member."""

import pytest

from loki_offload import Offload, Scc, SccOpenmp
from support import NVPTX_OPENACC, OPENACC, PLAIN, assert_same, refusal_of, run_fortran, transformed

PROGRAM = """\
module boxes
type box
  {private}
  real, allocatable :: v(:,:)
  integer :: calls = 0
end type
contains
subroutine fill(s)
type(box) :: s
allocate(s%v(4,3), source=2.)
!$acc enter data copyin(s)
!$acc enter data copyin(s%v)
end subroutine
subroutine apply(s, ibl, y)
type(box) :: s
real :: y(4)
y = y + s%v(:,ibl)
end subroutine
subroutine add(x, y)
real :: x(4), y(4)
y = 2 * y + x
end subroutine
end module
module m
use boxes
contains
subroutine driver(a, b, s)
real :: a(4,3), b(4,3)
type(box) :: s
integer :: ibl, n
do n = 1, 2
!$loki data
do ibl = 1, 3
{work}
end do
{more}
!$loki end data
end do
end subroutine
end module
program main
use m
real :: a(4,3) = 1, b(4,3) = 2
type(box) :: s
call fill(s)
{around}
call driver(a, b, s)
{after}
print *, a, b
end
"""
APPLY = "call apply(s, ibl, b(:,ibl))"


def program(more="", work="call add(a(:,ibl), b(:,ibl))", private="", around="", after=""):
    return {"main.F90": PROGRAM.format(more=more, work=work, private=private, around=around, after=after)}


@pytest.mark.parametrize(
    "more",
    [
        "!$acc kernels\na = a + b\n!$acc end kernels",
        "!$acc parallel loop\ndo i = 1, 4\nb(i,1) = b(i,2) + 1\nend do\nprint *, b",
        "!$acc update device(b(:,1))\n!$acc serial\na = b\n!$acc end serial\n!$acc update self(a)",
    ],
)
def test_constructs_by_hand_work_on_the_copy_of_the_region(more):
    assert_same(Scc(), program(more), toolchains=(PLAIN, NVPTX_OPENACC), emulate=True)


def test_a_target_construct_is_host_code_once_its_directives_are_dropped():
    files = program("!$omp target\na = a + b\n!$omp end target")
    files["main.F90"] = files["main.F90"].replace("!$acc", "!")
    assert_same(SccOpenmp(remove_openmp=False), files, emulate=True)


@pytest.mark.parametrize("kind", [Offload, Scc, SccOpenmp])
def test_a_private_member_cannot_be_mapped(kind):
    problem = refusal_of(kind(), program(work=APPLY, private="private"))
    assert (problem.code, problem.location.text) == ("cannot-map", APPLY)


def test_a_private_member_can_be_promised():
    files = program(work=APPLY, private="private", around="!$acc data copy(b)", after="!$acc end data")
    assert_same(Offload(present_on_device=True), files, toolchains=(PLAIN, OPENACC), emulate=True)


def test_private_bindings_leave_the_members_public():
    files = program(work=APPLY, around="!$acc exit data delete(s%v)\n!$acc exit data delete(s)")
    files["main.F90"] = files["main.F90"].replace("end type", "contains\nprivate\nprocedure, nopass :: add\nend type")
    assert_same(Scc(), files, emulate=True)


IN_SOME_BUILDS = {
    "kernels": "#ifdef PORTED\n!$acc kernels\n#endif\nb = b + 1\na = b\n#ifdef PORTED\n!$acc end kernels\n#endif",
    "loop": "#ifdef PORTED\n!$acc parallel loop\n#endif\ndo i = 1, 4\nb(i,1) = b(i,2) + 1\nend do",
    "either_directive": "#ifdef PORTED\n!$acc parallel loop gang\n#else\n!$acc parallel loop vector\n#endif\n"
    "do i = 1, 4\nb(i,1) = b(i,2) + 1\nend do",
    "one_end_for_two": "#ifdef PORTED\n!$acc kernels if(n > 5)\n#else\n!$acc kernels\n#endif\nb = b + 1\n"
    "!$acc end kernels",
    "with_a_switch": "#ifdef PORTED\n!$acc parallel loop if(n == 1)\n#endif\ndo i = 1, 4\na(i,1) = b(i,2)\nend do",
}
SWITCHED = {
    "kernels": "!$acc kernels if(n == 1)\nb = b + 1\na = b\n!$acc end kernels",
    "loop": "!$acc parallel loop if(n == 2)\ndo i = 1, 4\nb(i,1) = b(i,2) + 1\nend do",
    "ended": "!$acc parallel loop if(n > 1 .or. n < 0)\ndo i = 1, 4\na(i,1) = b(i,2)\nend do\n!$acc end parallel loop",
}
AROUND = ["{}", "do k = 1, 2\nprint *, b\n{}\nend do"]


@pytest.mark.parametrize("flags", [(), ("-DPORTED",)])
@pytest.mark.parametrize("around", AROUND, ids=["alone", "in_host_loop"])
@pytest.mark.parametrize("name", IN_SOME_BUILDS)
def test_a_construct_that_the_build_leaves_out_is_host_code(name, around, flags):
    files = program(around.format(IN_SOME_BUILDS[name]))
    assert_same(Scc(), files, toolchains=(PLAIN, OPENACC), emulate=True, flags=flags)


@pytest.mark.parametrize("around", AROUND, ids=["alone", "in_host_loop"])
@pytest.mark.parametrize("name", SWITCHED)
def test_an_if_clause_says_where_a_construct_runs(name, around):
    assert_same(Scc(), program(around.format(SWITCHED[name])), toolchains=(PLAIN, OPENACC), emulate=True)


def switched(test, work):
    files = program(f"!$acc kernels if({test})\n{work}\n!$acc end kernels\nprint *, t")
    functions = "logical function is_odd(n)\nis_odd = mod(n, 2) == 1\nend function\n"
    functions += "logical function counted()\ninteger, save :: calls = 0\ncalls = calls + 1\nprint *, calls\n"
    functions += "counted = .false.\nend function\n"
    return {"main.F90": files["main.F90"].replace("subroutine add(", f"{functions}subroutine add(")}


def test_an_if_clause_may_call_a_function():
    assert_same(Scc(), switched("is_odd(n)", "b = -b\nt = 1"), toolchains=(PLAIN, OPENACC), emulate=True)


def test_a_side_effect_of_an_if_clause_happens_once():
    files = switched("counted()", "t = sum(b)")
    assert run_fortran(transformed(Scc(), files).files, OPENACC).stdout == run_fortran(files, OPENACC).stdout


@pytest.mark.parametrize("test", ["b(1,1) > 0", "counted()", "is_odd(int(b(1,1)))"])
def test_an_update_cannot_depend_on_a_test_that_changes(test):
    assert "cannot be made twice" in refusal_of(Scc(), switched(test, "b = -b")).message

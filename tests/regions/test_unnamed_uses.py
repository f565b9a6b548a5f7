"""Host code in a region may reach mapped data without any statement there naming it."""

import pytest

from loki_offload import Scc, SccOpenmp
from support import assert_same, run_fortran, transformed
from support.emulating import run_emulated

PROGRAM = """\
module helpers
procedure(plain), pointer :: hook => null()
abstract interface
subroutine plain()
end subroutine
end interface
type holder
  real, pointer :: p(:,:)
  procedure(plain), pointer, nopass :: act
end type
contains
subroutine add(x, y)
real :: x(4), y(4)
y = 2 * y + x
end subroutine
subroutine aim(p, x)
real, pointer :: p(:,:)
real, target :: x(:,:)
p => x
end subroutine
subroutine run_hook()
call hook()
end subroutine
subroutine watch(x, is_first)
real, target :: x(:,:)
logical :: is_first
{watch}
end subroutine
subroutine report()
real, target :: none(1,1)
print *, 'report'
call watch(none, .false.)
end subroutine
end module
module m
use helpers
contains
subroutine driver(a, b)
real :: a(4,3)
real{target} :: b(4,3)
procedure(plain), pointer :: action
integer :: ibl
{before}
!$loki data
do ibl = 1, 3
call add(a(:,ibl), b(:,ibl))
end do
{host}
do ibl = 1, 3
call add(b(:,ibl), a(:,ibl))
end do
!$loki end data
contains
subroutine bump()
print *, sum(b)
b = b + 100
end subroutine
end subroutine
end module
program main
use m
real :: a(4,3) = 1, b(4,3) = 2
call driver(a, b)
print *, a, b
end
"""
BETWEEN = "!$loki end data\n{}\n!$loki data"
USE = "print *, sum({0})\n{0} = {0} + 100"
KEPT = {
    "initialised": "real, pointer :: p(:,:) => null()\nif (is_first) p => x\n" + USE.format("p"),
    "aimed_by_a_callee": "real, pointer, save :: p(:,:)\nif (is_first) call aim(p, x)\n" + USE.format("p"),
    "member": "type(holder) :: h\nsave\nif (is_first) h%p => x\n" + USE.format("h%p"),
    "in_a_block": "block\nreal, pointer, save :: p(:,:)\nif (is_first) p => x\n" + USE.format("p") + "\nend block",
    "jumped_over": "real, pointer, save :: p(:,:)\nif (.not. is_first) goto 1\np => x\n1 " + USE.format("p"),
    "used_inside": "real, pointer, save :: p(:,:)\nif (is_first) p => x\ncall inner\ncontains\nsubroutine inner\n"
    + USE.format("p")
    + "\nend subroutine",
}


def program(before, host, watch="", target=""):
    return {"main.F90": PROGRAM.format(before=before, host=host, watch=watch, target=target)}


def watching(watch, place="{}"):
    return program("call watch(b, .true.)", place.format("call report()"), watch, ", target")


@pytest.mark.parametrize("name", KEPT)
def test_a_saved_pointer_keeps_its_target(name):
    assert_same(Scc(), watching(KEPT[name]), emulate=True)


@pytest.mark.parametrize("resident_in", [(), ("driver",)], ids=["in_driver", "in_step"])
@pytest.mark.parametrize("place", ["{}", BETWEEN], ids=["within", "between"])
@pytest.mark.parametrize("way", ["saved_pointer", "callback"])
def test_with_data_that_stays_on_the_device(way, place, resident_in):
    by_callback = program("hook => bump", place.format("call run_hook()"))
    files = by_callback if way == "callback" else watching(KEPT["initialised"], place)
    assert_same(Scc(resident_in=resident_in), files, emulate=True)


def test_one_that_is_aimed_in_every_call_costs_no_update():
    files = watching("real, pointer :: p(:,:) => null()\np => x\nif (is_first) p = p + 1\nnullify(p)")
    assert "update" not in transformed(Scc(), files).files["main.F90"]


@pytest.mark.parametrize("pipeline", [Scc(), SccOpenmp()], ids=["openacc", "openmp"])
@pytest.mark.parametrize(
    ("before", "host"),
    [
        ("action => bump", "call action()"),
        ("hook => bump", "call hook()"),
        ("hook => bump", "call run_hook()"),
        ("type(holder) :: h\nh%act => bump", "call h%act()"),
        ("type(holder) :: h\nh = holder(null(), bump)", "call h%act()"),
    ],
)
def test_an_internal_routine_is_called_through_a_pointer(pipeline, before, host):
    assert_same(pipeline, program(before, host), emulate=True)


LIBRARY = """\
subroutine library(action, is_due)
procedure(), pointer, save :: kept
external action
logical :: is_due
if (is_due) call kept()
kept => action
end subroutine
subroutine nothing()
end subroutine
"""


def test_a_library_calls_back_what_it_was_given():
    files = program("external nothing\ncall library(bump, .false.)", "call library(nothing, .true.)")
    result = transformed(Scc(), files, disable=["library"])
    runs = run_emulated(result.files | {"library.F90": LIBRARY}, disable=["library"])
    assert runs["memory"].stdout == run_fortran(files | {"library.F90": LIBRARY}).stdout


def test_a_timer_calls_back_nothing():
    files = program("action => bump\ncall action()", "call timer()")
    assert "update" not in transformed(Scc(), files, disable=["timer"]).files["main.F90"]


def test_a_handler_that_frees_mapped_data_is_no_obstacle():
    files = program("real, allocatable :: w(:,:)\nw = a\ncall on_error(bump)", "call timer()")
    text = files["main.F90"].replace("call add(a(:,ibl),", "call add(w(:,ibl),").replace("b = b + 100", "deallocate(w)")
    new = transformed(Scc(), {"main.F90": text}, disable=["timer", "on_error"]).files["main.F90"]
    assert "update device(w)" in new


def test_a_saved_pointer_of_another_type_costs_no_update():
    files = watching("integer, pointer, save :: p(:)\nif (is_first) allocate(p(2), source=1)\nprint *, p")
    assert "update" not in transformed(Scc(), files).files["main.F90"]

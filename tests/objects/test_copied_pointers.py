"""A copy of an object shows the same targets as the original, so a store through either must come back."""

import pytest

from loki_offload import Offload, Scc
from support import assert_same, refusal_of, transformed

TEXT = """\
module m
implicit none
type showing
  real(8), pointer :: v(:,:) => null(), w(:,:) => null()
  integer :: n = 0
end type
type outer
  type(showing) :: inner
end type
contains
subroutine duplicate(new, old)
type(showing), intent(out) :: new
type(showing), intent(in) :: old
new = old
end subroutine
subroutine raise(o, ib)
type(showing) :: o
integer :: ib
o%v(:,ib) = o%v(:,ib) + o%w(:,ib)
end subroutine
subroutine kernel(o, ib)
type(showing) :: o
integer :: ib
{kernel}
end subroutine
subroutine driver(o)
type(showing) :: o
integer :: ibl
!$loki data
do ibl = 1, 3
call kernel(o, ibl)
end do
!$loki end data
end subroutine
end module
"""
MAIN = """\
program main
use m
type(showing) :: o
allocate(o%v(4,3), o%w(4,3), source=2d0)
call driver(o)
print *, o%v, o%n
end program
"""
OWN, STORE = "type(showing) :: own\n", "own%v(:,ib) = own%v(:,ib) + own%w(:,ib)"
KERNELS = {
    "assigned": f"{OWN}own = o\n{STORE}",
    "handed_on": f"{OWN}own = o\ncall raise(own, ib)",
    "copied_twice": f"{OWN}type(outer) :: box\nbox%inner = o\nown = box%inner\n{STORE}",
    "in_a_block": f"block\n{OWN}own = o\n{STORE}\nend block",
    "constructed": "type(outer) :: box\nbox = outer(o)\ncall raise(box%inner, ib)",
    "allocated": f"type(showing), allocatable :: own\nallocate(own, source=o)\n{STORE}",
    "by_a_callee": f"{OWN}call duplicate(own, o)\n{STORE}",
    "by_value": "value :: o\no%n = 5\no%v(:,ib) = 7",
    "by_value_and_handed_on": "value :: o\ncall raise(o, ib)",
}


def program(kernel):
    return {"m.F90": TEXT.format(kernel=kernel), "main.F90": MAIN}


@pytest.mark.parametrize("kind", KERNELS)
def test_a_store_through_the_copy_comes_back(kind):
    assert_same(Offload(), program(KERNELS[kind]), emulate=True)


def test_what_is_only_read_through_the_copy_only_goes_up():
    text = transformed(Offload(), program(KERNELS["assigned"])).files["m.F90"]
    assert "copyin(o%w)" in text


@pytest.mark.parametrize("kernel", [f"{OWN}own = o\nown%v(1,1) = own%v(1,1) + ib", "value :: o\no%v(1,1) = ib"])
def test_blocks_that_store_to_one_element_through_their_copies_are_refused(kernel):
    assert refusal_of(Scc(), program(kernel)).code == "block-dependence"


def test_a_driver_may_hand_on_a_copy_that_it_has_made():
    files = program("o%v(:,ib) = o%v(:,ib) + o%w(:,ib)")
    text = (
        files["m.F90"]
        .replace("!$loki data", f"{OWN}own = o\n!$loki data")
        .replace("kernel(o, ibl)", "kernel(own, ibl)")
    )
    assert_same(Scc(), files | {"m.F90": text}, emulate=True)

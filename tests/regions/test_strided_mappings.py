"""OpenMP maps only contiguous arrays, so the program stops at one that turns out to be strided."""

import pytest

from loki_offload import Scc, SccOpenmp
from support import INTEL_DEVICE, NVPTX_OPENMP, OPENMP, assert_same, run_fortran, transformed

PROGRAM = """
module m
  implicit none
  type entry_type
    real, pointer :: p(:,:) => null()
  end type
  type settings_type
    real, pointer :: p(:,:) => null(), missing(:) => null()
    type(entry_type) :: list(3)
  end type
  real, target :: whole(4,2,3)
  real, pointer :: shown(:,:)
contains
  subroutine kernel(klon, a)
    integer, intent(in) :: klon
    real, intent(inout) :: a(:)
    integer :: jl
    do jl = 1, klon
      a(jl) = 2*a(jl) + jl
    end do
  end subroutine
  subroutine driver(nproma, s, a, absent)
    integer, intent(in) :: nproma
    type(settings_type), intent(inout) :: s
    real, intent(inout){attributes} :: a(:,:)
    real, intent(inout), optional :: absent(:,:)
    integer :: ibl
    !$loki data
    do ibl = 1, 3
      {body}
      if (present(absent)) call kernel(nproma, absent(:,ibl))
      if (associated(s%missing)) call kernel(nproma, s%p(:,ibl))
    end do
    !$loki end data
  end subroutine
end module
program main
  use m
  implicit none
  type(settings_type) :: s
  real, target :: other(4,2,3), plain(4,3)
  integer :: i
  whole = reshape([(i, i = 1, 24)], shape(whole))
  other = whole + 1
  plain = 5
  s%p => plain
  s%list = entry_type(plain)
  {pointer} => {given}
  call driver(4, s, {given})
  print '(*(f6.1))', whole, other, plain
end program
"""
ARRAYS = ["a", "shown", "s%p", "s%list(2)%p", "s%list(ibl)%p"]


def files(array, given, attributes=""):
    body = f"call kernel(nproma, {array}(:,ibl))"
    pointer = "shown" if array == "a" else array.replace("ibl", "2")
    return {"m.F90": PROGRAM.format(body=body, pointer=pointer, given=given, attributes=attributes)}


@pytest.mark.parametrize("array", ARRAYS)
def test_a_strided_array_stops_the_program(array):
    run = run_fortran(transformed(SccOpenmp(), files(array, "other(:,2,:)")).files, OPENMP, check=False)
    assert f"map {array.replace('(ibl)', '')}, as it is not contiguous" in run.stderr


@pytest.mark.parametrize("array", ARRAYS)
def test_a_contiguous_one_and_missing_ones_pass(array):
    assert_same(SccOpenmp(), files(array, "plain"), toolchains=[OPENMP, NVPTX_OPENMP])


def test_a_contiguous_dummy_is_packed_by_its_caller():
    assert_same(SccOpenmp(), files("a", "other(:,2,:)", ", contiguous"), toolchains=[INTEL_DEVICE])


def test_a_pointer_may_be_strided_within_an_array_of_the_region():
    sources = files("shown", "whole(:,2,:)")
    own_loop = "do ibl = 1, 3\ncall kernel(nproma, whole(:,1,ibl))\nend do\n"
    sources["m.F90"] = sources["m.F90"].replace("!$loki end data", own_loop + "!$loki end data")
    assert_same(SccOpenmp(), sources, toolchains=[OPENMP, INTEL_DEVICE])


def test_openacc_has_no_such_test():
    assert_same(Scc(), files("a", "other(:,2,:)"))


@pytest.mark.parametrize("given", ["other(:,2,:)", "plain"])
def test_what_lies_between_overwritten_elements_survives(given):
    sources = files("a", given)
    sources["m.F90"] = sources["m.F90"].replace("2*a(jl) + jl", "jl").replace("s%p => plain", "s%p => whole(:,:,1)")
    assert "is_contiguous(a)" in assert_same(Scc(), sources, emulate=True).files["m.F90"]

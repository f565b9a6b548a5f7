"""The emulated device passes right directives, and catches each fault that is planted in them."""

import functools
import re

import pytest

from loki_offload.transformations.data_offload import DataOffload
from loki_offload.transformations.field_offload import FieldOffload
from support import case_files, run_emulated, run_fortran, transformed

PROGRAM = """\
module work_mod
  implicit none
  type box_type
    real, allocatable :: v(:,:)
    real :: weight = 2
  end type
  real :: table(4)
  {declare}
contains
  subroutine kernel(a, b, c, d, v, weight)
    real :: a(4), b(4), c(4), d(4), v(4), weight
    b = b + a * table
    c = weight * a
    d(1:3) = a(1:3)
    v = v + b
  end subroutine
  subroutine driver(a, b, c, d, box, total)
    real :: a(4,8), b(4,8), c(4,8), d(4,*), total
    type(box_type) :: box
    real :: own(4), level
    integer :: ibl, jl
    {update_table}
    {enter}
    {enter_member}
    {region}
    b(1,1) = 5
    {update_device}
    {gang}
    do ibl = 1, 8
      own = a(:,ibl) + 1
      call kernel(own, b(:,ibl), c(:,ibl), d(:,ibl), box%v(:,ibl), box%weight)
      {vector}
      do jl = 1, 4
        level = a(jl,ibl)
        c(jl,ibl) = c(jl,ibl) + level
      end do
      total = total + c(1,ibl)
    end do
    {update_host}
    print *, b(2,2)
    {end_region}
    {exit_member}
    {exit}
  end subroutine
end module
program main
  use work_mod
  real :: a(4,8), b(4,8), c(4,8), d(4,8), total = 0
  type(box_type) :: box
  a = reshape([(i, i = 1, 32)], [4, 8])
  b = 2; c = 3; d = 4; table = 7; box%v = a
  call driver(a, b, c, d, box, total)
  print *, b, c, d, box%v, total
end program
"""
OPENACC = PROGRAM.format(
    declare="!$acc declare create(table)",
    update_table="!$acc update device(table)",
    enter="!$acc enter data copyin(box)",
    enter_member="!$acc enter data copyin(box%v)",
    region="!$acc data copyin(a) copy(b) copyout(c) copy(d(:,1:8))",
    update_device="!$acc update device(b(:,1))",
    gang="!$acc parallel loop gang private(own) present(a, b) reduction(+:total)",
    vector="!$acc loop vector",
    update_host="!$acc update self(b)",
    end_region="!$acc end data",
    exit_member="!$acc exit data copyout(box%v)",
    exit="!$acc exit data delete(box)",
)
OPENMP = PROGRAM.format(
    declare="!$omp declare target(table)",
    update_table="!$omp target update to(table)",
    enter="!$omp target enter data map(to: box)",
    enter_member="!$omp target enter data map(to: box%v)",
    region="!$omp target data map(to: a) map(tofrom: b) map(from: c) map(tofrom: d(:,1:8))",
    update_device="!$omp target update to(b(:,1))",
    gang="!$omp target teams distribute private(own) reduction(+:total)",
    vector="!$omp parallel do private(level)",
    update_host="!$omp target update from(b)",
    end_region="!$omp end target data",
    exit_member="!$omp target exit data map(from: box%v)",
    exit="!$omp target exit data map(release: box)",
)
DATA_ONLY = re.sub(r".*(parallel loop|loop vector).*\n", "", OPENACC).replace("copyin(a)", "copyin(a) create(own)")
PROGRAMS = {"openacc": OPENACC, "openmp": OPENMP, "data-only": DATA_ONLY}

# The program, a pattern and its replacement, the run that must fail, and what must be said of it.
FAULTS = [
    ("openacc", r"copyin\(a\)", "create(a)", "memory", ""),
    ("openacc", r"copyin\(a\)", "", "memory", "`a` is expected on the device"),
    ("openacc", r"copyout\(c\)", "", "memory", "device code uses `c`"),
    ("openacc", r"copyout\(c\)", "copyin(c)", "memory", "`c` leaves the device"),
    ("openacc", r"copy\(d", "copyout(d", "memory", "never set on the device"),
    ("openacc", r"copyout\(c\)", "copyout(c(:,1:7))", "memory", "not all of it"),
    ("openacc", r".*update device\(b.*", "", "memory", ""),
    ("openacc", r".*update self.*", "", "memory", ""),
    ("openacc", r".*update device\(table.*", "", "memory", "`table`, which is declared for the device"),
    ("openacc", r"copyin\(box%v\)", "create(box%v)", "memory", "`box%v`"),
    ("openacc", r"copyout\(box%v\)", "delete(box%v)", "memory", "`box%v` leaves the device"),
    ("openacc", r"private\(own\)", "create(own)", "blocks", ""),
    ("openacc", r"reduction\(.*", "", "memory", ""),
    ("openmp", r"map\(from: c\)", "map(alloc: c)", "memory", "`c` leaves the device"),
    ("openmp", r".*enter data map\(to: box%v.*", "", "memory", "device code uses `box%v`"),
    ("openmp", r"private\(level\)", "", "columns", ""),
    ("data-only", r"copyin\(a\)", "", "memory", "device code uses `a`"),
    ("data-only", r"copy\(b\)", "present(b)", "memory", "`b` is expected on the device"),
]


@functools.cache
def original_output():
    return run_fortran({"main.F90": OPENACC}).stdout


@pytest.mark.parametrize("name", PROGRAMS)
def test_right_directives_pass(name):
    for run in run_emulated({"main.F90": PROGRAMS[name]}).values():
        assert (run.stdout, run.status) == (original_output(), 0), run.stderr


@pytest.mark.parametrize(("name", "pattern", "replacement", "how", "said"), FAULTS)
def test_wrong_directive_is_caught(name, pattern, replacement, how, said):
    planted, count = re.subn(pattern, replacement, PROGRAMS[name])
    assert count == 1
    run = run_emulated({"main.F90": planted})[how]
    assert run.stdout != original_output()
    assert said in run.stderr


@pytest.mark.parametrize(
    ("pattern", "replacement"),
    [(r".*f_q%sync_host_rdwr.*", ""), (r"(?s)if \(loki_ready_3rb\(st%f_q.*?call ", "call ")],
)
def test_wrong_field_call_is_caught(pattern, replacement):
    original = case_files("partial_out")
    files = transformed(FieldOffload(("state_type",)) | DataOffload(), original).files
    files["driver.F90"], count = re.subn(pattern, replacement, files["driver.F90"])
    assert count
    assert run_emulated(files)["memory"].stdout != run_fortran(original).stdout


def test_constant_argument_and_jump_out_of_device_code():
    source = """\
      subroutine driver(a, b)
      real a(2,3), b(2,3)
!$acc data copyin(a) copy(b)
      do i = 1, 3
        if (i == 3) goto 10
        b(:,i) = a(:,i)
      end do
   10 continue
!$acc end data
      end
      program main
      real, parameter :: a(2,3) = 1
      real :: b(2,3) = 0
      call driver(a, b)
      print '(6f3.0)', b
      end
"""
    assert run_emulated({"main.f": source})["memory"].stdout == " 1. 1. 1. 1. 0. 0.\n"


@pytest.mark.parametrize(("whole", "printed"), [(".false.", "  7  2\n"), (".true.", "  7 -1\n")])
def test_outer_region_counts_only_if_its_condition_holds(whole, printed):
    source = f"""\
program main
  integer :: a(2) = [1, 2]
  !$acc data copy(a) if(.not. {whole})
  !$acc data copyout(a)
  !$acc serial
  a(1) = 7
  !$acc end serial
  !$acc end data
  !$acc end data
  print '(2i3)', a
end
"""
    assert run_emulated({"main.f90": source}, ["main"])["memory"].stdout == printed


def test_call_in_a_region_that_only_keeps_other_data_is_host_code():
    source = """\
program main
  integer :: a(2) = 1, b(2) = 1
  !$acc data copy(a)
  !$acc data present(a)
  call double(a)
  !$acc end data
  call double(b)
  call double(a)
  !$acc end data
  print '(4i2)', a, b
contains
  subroutine double(x)
    integer :: x(2)
    x = 2 * x
  end subroutine
end program
"""
    assert run_emulated({"main.f90": source}, ["main"])["memory"].stdout == " 4 4 2 2\n"

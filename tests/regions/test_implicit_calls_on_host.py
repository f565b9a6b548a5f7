"""The data passes see what host code does through operators, defined assignment and finalisers."""

from loki_offload.pipelines.offload import Offload
from support import assert_same, transformed

LIBRARY = """\
module library
implicit none
real :: g(4,3) = 1
type token
  integer :: i = 0
contains
  final :: drop
end type
type plain
  integer :: i
end type
interface assignment(=)
  module procedure set
end interface
interface operator(+)
  module procedure total
end interface
contains
subroutine drop(t)
  type(token), intent(inout) :: t
  g = 3 * g
  {on_drop}
end subroutine
subroutine set(p, i)
  type(plain), intent(out) :: p
  integer, intent(in) :: i
  p%i = i
  g = g + i
end subroutine
real function total(p, x)
  type(plain), intent(in) :: p
  real, intent(in) :: x
  total = sum(g) + x + p%i
end function
subroutine scoped
  type(token) :: t
  t%i = 1
end subroutine
subroutine kernel(a, z)
  real :: a(4), z(4)
  a = a + z
  z = z + 1
end subroutine
end module
"""
DRIVER = """\
subroutine {name}(a)
use library
real :: a(4,3), x
real, allocatable :: z(:,:)
type(plain) :: p
type(token), allocatable :: t
integer :: it, ibl
p%i = 0
x = 0
z = g
do it = 1, 2
!$loki data
do ibl = 1, 3
  call kernel(a(:,ibl), {array}(:,ibl))
end do
!$loki end data
{between}
end do
print *, '{name}', a, g, x, z
end subroutine
"""
BETWEEN = {
    "assigned": ("g", "p = it"),
    "operator": ("g", "x = p + x"),
    "freed": ("g", "allocate(t)\ndeallocate(t)"),
    "left": ("g", "call scoped"),
    "in_block": ("g", "block\ntype(token) :: u\nu%i = 1\nend block"),
    "same_shape": ("z", "z = 2 * g"),
    "new_shape": ("z", "z = reshape([z, z(:,1)], [4, size(z,2) + 1])"),
}


def files_of(names, on_drop=""):
    drivers = [DRIVER.format(name=name, array=BETWEEN[name][0], between=BETWEEN[name][1]) for name in names]
    main = "program main\nreal :: a(4,3) = 0\n" + "".join(f"call {name}(a)\n" for name in names) + "end\n"
    return {"library.F90": LIBRARY.format(on_drop=on_drop), "drivers.F90": "".join(drivers), "main.F90": main}


def test_data_does_not_stay_on_the_device_past_them():
    assert_same(Offload(), files_of(BETWEEN), list(BETWEEN), emulate=True)


def test_what_only_a_finaliser_calls_need_not_be_among_the_sources():
    files = files_of(["freed"], "call close_file(t%i)")
    assert "!$acc data" in transformed(Offload(), files, ["freed"]).files["drivers.F90"]

"""Operators, defined assignment and the rest of what Fortran does unasked either run on the device or are refused."""

import pytest

from loki_offload.pipelines.scc import Scc
from support import OPENMP, assert_same, refusal_of, transformed
from support.columns import CALL, driver, kernel, program

COLUMNS = "do jl = kidia, kfdia\n{}\nend do\n".format

ALGEBRA = """
module algebra
use kinds, only: wp
implicit none
private
public :: pair, tally, subtally, holder, closing, bag, preset, gain, weights, mix, depth
public :: operator(+), operator(-), operator(.gt.), operator(.half.), operator(.over.), assignment(=)
real(wp) :: gain(2) = [2, 3]
real(wp), allocatable :: weights(:)
integer :: extra = 1
type pair
  real(wp) :: x, y
end type
type tally
  real(wp) :: x
contains
  procedure :: times, copy, doubled
  procedure, pass(b) :: less
  procedure, nopass :: depth
  generic :: operator(*) => times
  generic :: assignment(=) => copy
end type
type, extends(tally) :: subtally
end type
type holder
  type(tally) :: inner
end type
type closing
  real(wp) :: x
contains
  final :: close_it
end type
type bag
  real(wp), allocatable :: v(:)
end type
type preset
  real(wp) :: x = 5
end type
interface operator(+)
  module procedure add, add_real
end interface
interface operator(-)
  module procedure negated
end interface
interface operator(>)
  module procedure exceeds
end interface
interface operator(.half.)
  module procedure half
end interface
interface operator(.over.)
  module procedure over
end interface
interface assignment(=)
  module procedure from_real, swapped, to_real
end interface
interface mix
  module procedure mix_one, mix_two
end interface
contains
type(pair) function add(a, b)
  type(pair), intent(in) :: a, b
  add%x = a%x * gain(1) + b%x
  add%y = a%y + b%y
end function
type(pair) function add_real(a, b)
  type(pair), intent(in) :: a
  real(wp), intent(in) :: b
  add_real%x = a%x + b
  add_real%y = a%y - b
end function
type(pair) function negated(a)
  type(pair), intent(in) :: a
  negated%x = -a%x
  negated%y = a%y
end function
logical function exceeds(a, b)
  type(pair), intent(in) :: a, b
  exceeds = a%x > b%y
end function
elemental real(wp) function half(a)
  real(wp), intent(in) :: a
  half = a / gain(1) + 1
end function
elemental real(wp) function over(a, b)
  real(wp), intent(in) :: a, b
  over = 2 * a - b
end function
elemental subroutine from_real(a, b)
  type(pair), intent(out) :: a
  real(wp), intent(in) :: b
  a%x = b
  a%y = b * gain(2)
end subroutine
elemental subroutine to_real(a, b)
  real(wp), intent(inout) :: a
  type(pair), intent(in) :: b
  a = a + b%x + 10 * b%y
end subroutine
subroutine swapped(a, b)
  type(pair), intent(inout) :: a
  type(pair), intent(in) :: b
  a%x = b%y
  a%y = b%x
end subroutine
real(wp) function times(a, b)
  class(tally), intent(in) :: a
  real(wp), intent(in) :: b
  times = a%x * b * gain(2)
end function
subroutine copy(a, b)
  class(tally), intent(inout) :: a
  type(tally), intent(in) :: b
  a%x = a%x + b%x
end subroutine
subroutine doubled(a)
  class(tally), intent(inout) :: a
  a%x = 2 * a%x
end subroutine
real(wp) function less(a, b)
  real(wp), intent(in) :: a
  class(tally), intent(in) :: b
  less = a - b%x
end function
subroutine close_it(a)
  type(closing), intent(inout) :: a
  gain(1) = a%x
end subroutine
real(wp) function mix_one(a)
  real(wp), intent(in) :: a
  mix_one = a * extra + 1
end function
real(wp) function mix_two(a, n)
  real(wp), intent(in) :: a
  integer, intent(in) :: n
  mix_two = a - n
end function
pure integer function depth(n)
  integer, intent(in) :: n
  depth = n - extra
end function
end module
"""
HELPERS = """
subroutine top_level(klon, klev, p)
  integer, intent(in) :: klon, klev
  real(wp) :: p(klon, depth(klev))
  p(:,size(p,2)) = 7
end subroutine
subroutine topped_up(klon, kidia, kfdia, r, p)
  integer :: klon, kidia, kfdia, jl
  type(preset), intent(out) :: r(klon)
  real(wp) :: p(klon)
  do jl = kidia, kfdia
    r(jl)%x = r(jl)%x + p(jl)
  end do
end subroutine
subroutine emptied(b)
  type(bag), intent(out) :: b
end subroutine
subroutine set(z)
  real(wp), allocatable :: z(:)
  z(:) = 1
end subroutine
"""
PAIRS = "type(pair) :: a, b"
KERNELS = {
    "chain": (COLUMNS("a = pt(jl,1)\nb = -a + a + 2 * pt(jl,2) + (a + a)\nps(jl) = b"), PAIRS),
    "test": (COLUMNS("a = pt(jl,1)\nb = pt(jl,2)\nif (a > b .or. b .gt. a + a) ps(jl) = a"), PAIRS),
    "precedence": (COLUMNS("ps(jl) = .half. pt(jl,1) * 4 + 1 .over. &\n  pt(jl,2) + 3"), ""),
    "arrays": ("ps(kidia:kfdia) = .half. pt(kidia:kfdia,1) .over. ps(kidia:kfdia)", ""),
    "elemental": ("r(kidia:kfdia) = pt(kidia:kfdia,1)\nps(kidia:kfdia) = r(kidia:kfdia)", "type(pair) :: r(klon)"),
    "bound": (COLUMNS("s%x = pt(jl,1)\nt%x = 1\nt = s\nps(jl) = t * pt(jl,2)"), "type(tally) :: s, t"),
    "carried": ("t%x = 0\n" + COLUMNS("s%x = pt(jl,1)\nt = s\nps(jl) = t%x"), "type(tally) :: s, t"),
    "generic": (COLUMNS("ps(jl) = mix(pt(jl,1)) + mix(pt(jl,2), klev)"), ""),
    "in_statement_function": (COLUMNS("ps(jl) = f(pt(jl,1))"), "real(wp) :: f, x\nf(x) = x .over. 1._wp"),
    "default_scalar": (COLUMNS("r%x = r%x + pt(jl,1)\nps(jl) = r%x"), "type(preset) :: r"),
    "in_bounds": ("call top_level(klon, klev, pq)", ""),
    "bindings": (
        COLUMNS("s(jl)%x = pt(jl,1)\ncall s(jl)%doubled\nps(jl) = s(jl)%less(.half. ps(jl)) + s(jl)%depth(klev)"),
        "type(tally) :: s(klon)",
    ),
    "inherited": (COLUMNS("s%x = pt(jl,1)\nps(jl) = s * pt(jl,2) + s%times(1._wp)"), "type(subtally) :: s"),
}
WORK = "real(wp), allocatable :: z(:)"


def with_work(name, body, allocation):
    return driver(name, body, declarations=WORK).replace("!$loki data", f"{allocation}\n!$loki data")


DRIVERS = {
    "in_block_loop": driver("in_block_loop", "do jl = 1, icend\nps(jl,ibl) = .half. pt(jl,1,ibl)\nend do"),
    "object_per_block": driver(
        "object_per_block", "t%x = ibl\ncall t%doubled()\nps(:,ibl) = t%x", declarations="type(tally) :: t"
    ),
    "same_extent": with_work("same_extent", "z = 2 * pt(:,1,ibl)\nz = z + 1\nps(:,ibl) = z", "allocate(z(nproma))"),
    "same_levels": with_work("same_levels", "z = pt(1,:,ibl)\npq(1,:,ibl) = z", "allocate(z(0:nlev-1))"),
    "default_on_entry": driver(
        "default_on_entry",
        "r(:,ibl)%x = 1\ncall topped_up(nproma, 1, icend, r(:,ibl), ps(:,ibl))\nps(:icend,ibl) = r(:icend,ibl)%x",
        declarations="type(preset) :: r(nproma, nblk)",
    ),
}


def build(kernels, drivers=None):
    drivers = (drivers or {}) | {f"drive_{name}": driver(f"drive_{name}", f"call k_{name}{CALL}") for name in kernels}
    texts = [HELPERS, *(kernel(f"k_{name}", *parts) for name, parts in kernels.items())]
    return program(texts, drivers, module="use algebra", extra={"algebra.F90": ALGEBRA}), list(drivers)


def test_on_the_emulated_device():
    assert_same(Scc(), *build(KERNELS, DRIVERS), emulate=True)


def test_in_openmp():
    assert_same(Scc(directive="openmp", vector_loop="kernel"), *build(KERNELS, DRIVERS), toolchains=[OPENMP])


def test_a_defined_assignment_gets_a_copy_of_what_it_overwrites():
    """The standard says so. gfortran 12 makes none for the original, so the two cannot be run side by side."""
    files, drivers = build({"itself": (COLUMNS("a = pt(jl,1)\na = a\nb = a\nps(jl) = b"), PAIRS)})
    text = transformed(Scc(), files, drivers).files["kernels.F90"]
    assert "call swapped_device(a, (a))\ncall swapped_device(b, a)\n" in text


# A part of the message, a part of the line that it points at, and the kernel's statements and declarations.
REFUSED = {
    "local_finalised": ("close_it", "end subroutine", "c%x = 1", "type(closing) :: c"),
    "block_finalised": ("close_it", "end block", "block\ntype(closing) :: c\nc%x = 1\nend block", ""),
    "member_assigned": ("`copy`", "g = h", "h%inner%x = 1\ng = h", "type(holder) :: g, h"),
    "masked": ("`from_real`", "r = ps", "where (ps > 1) r = ps", "type(pair) :: r(klon)"),
    "module_array": ("allocate `weights`", "weights = ps", "weights = ps", ""),
    "member": ("allocate `b%v`", "b%v = ps", "b%v = ps", "type(bag) :: b"),
    "object": ("allocate `b`", "b = c", "b = c", "type(bag) :: b, c"),
    "string": ("allocate `text`", "text = ", "text = 'ab'", "character(:), allocatable :: text"),
    "intent_out": ("INTENT(OUT)", "subroutine emptied", "call emptied(b)", "type(bag) :: b"),
    "allocatable_dummy": ("allocation", "allocate(z", "allocate(z(klon))\ncall set(z)", WORK),
}


@pytest.mark.parametrize("name", REFUSED)
def test_refused_in_a_kernel(name):
    message, line, *parts = REFUSED[name]
    refusal = refusal_of(Scc(), *build({name: parts}))
    assert refusal.code == "device-cannot-run"
    assert message in refusal.message
    assert line in refusal.location.text


@pytest.mark.parametrize("before", ["allocate(z(1))", "allocate(z(nproma))\nif (nblk > 1) z = pt(1,:,1)"])
def test_an_assignment_in_the_block_loop_may_not_reallocate(before):
    text = with_work("drive", "z = pt(:,1,ibl)\nps(:,ibl) = z", before)
    refusal = refusal_of(Scc(), *build({}, {"drive": text}))
    assert (refusal.code, refusal.location.text) == ("device-cannot-run", "z = pt(:,1,ibl)")

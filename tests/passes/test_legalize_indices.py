"""LegalizeIndices: what it widens, what it leaves, and that the result compiles and runs."""

import pytest

from loki_offload.passes import Dimension
from loki_offload.transformations.legalize_indices import LegalizeIndices
from support import PLAIN, Toolchain, assert_same, run_fortran, transformed

# -ftrapv aborts on overflow. Only the pages that are written take memory.
TRAPPING = Toolchain("trapping", "gfortran", ("-O0", "-ftrapv", "-fcheck=bounds"))
STRICT = ("-std=f2018",)

PAST_2_31 = """\
module big_mod
  implicit none
contains
  subroutine mark(bytes, koff, kval)
    integer(kind=1), intent(inout) :: bytes(:)
    integer, intent(in) :: koff, kval
    integer :: jl, ipos
    do jl = 1, 2
      ipos = koff + jl
      bytes(ipos) = int(kval + jl, 1)
    end do
  end subroutine mark

  subroutine driver(nrow, ncol, bytes)
    integer, intent(in) :: nrow, ncol
    integer(kind=1), intent(inout) :: bytes(:)
    integer :: jcol, ioff, ntotal
    do jcol = 1, ncol
      ioff = (jcol - 1) * nrow
      call mark(bytes, ioff, 10 * jcol)
    end do
    ntotal = size(bytes)
    bytes(ntotal) = 99
  end subroutine driver
end module big_mod

program main
  use big_mod, only: driver
  implicit none
  integer, parameter :: nrow = 720000000, ncol = 4
  integer(kind=1), allocatable :: bytes(:)
  integer(kind=8), parameter :: last = 3_8 * nrow
  allocate(bytes(last + 10))
  call driver(nrow, ncol, bytes)
  print '(l1,4(1x,i0))', last > huge(1), bytes(1), bytes(last + 1), bytes(last + 2), bytes(last + 10)
end program main
"""


def test_an_offset_past_2_31_traps_before_the_pass_and_is_right_after_it():
    files = {"big.F90": PAST_2_31}
    before = run_fortran(files, TRAPPING, check=False)
    assert before.status != 0
    assert "SIGABRT" in before.stderr
    result = transformed(LegalizeIndices(), files)
    assert run_fortran(result.files, TRAPPING).stdout == "T 11 41 42 99\n"
    assert not result.warnings


def program(body, declarations="", others="", outside="", main=""):
    return {
        "driver.F90": f"""\
module driver_mod
  implicit none
  integer :: nshared
contains
  subroutine driver(nx, ny, a, b, kout)
    integer, intent(in) :: nx, ny
    real, intent(inout) :: a(:), b(nx, ny)
    integer, intent(inout) :: kout
    integer :: i, k, j ! indices
    {declarations}
    {body}
  end subroutine driver
{others}
end module driver_mod
{outside}
""",
        "main.F90": f"""\
program main
  use driver_mod
  implicit none
  real :: a(12), b(3, 4)
  integer :: kout
  a = 1; b = 2; kout = 0
  call driver(3, 4, a, b, kout)
  {main}
  print *, a, b, kout
end program main
""",
    }


def checked(files, **options):
    result = assert_same(LegalizeIndices(**options), files, flags=STRICT, strict=False)
    return result.files["driver.F90"], [warning.message for warning in result.warnings]


SET = "subroutine set(a, koff)\nreal :: a(*)\ninteger, intent(in) :: koff\na(koff) = 7\nend subroutine set"


@pytest.mark.parametrize(
    ("body", "declarations", "expected"),
    [
        ("do j = 1, ny; a((j - 1) * nx + 1) = j; end do", "", "a((j - 1) * int(nx, int64) + 1)"),
        ("k = nx * ny; a(k) = 3", "", "integer :: i\n    integer(kind=int64) :: k\n    integer :: j ! indices"),
        ("k = 0\ndo j = 1, ny\nk = k + nx\na(k) = j\nend do", "", "integer(kind=int64) :: k"),
        ("do i = 1, size(b)\na(i) = i\nend do", "", "size(b, kind=int64)"),
        ("a(min(nx * ny, ny)) = 5", "", "min(nx * int(ny, int64), int(ny, int64))"),
        ("k = nx * ny; b(mod(k, nx) + 1, 1) = 5", "", "mod(k, int(nx, int64))"),
        ("allocate(w(nx * ny)); w = 4; a = w", "real, allocatable :: w(:)", "w(nx * int(ny, int64))"),
        ("w = 4; a = w", "real :: w(nx * ny)", "w(nx * int(ny, int64))"),
        ("a = sum(b) / (nx * ny)", "", "(nx * int(ny, int64))"),
        ("k = product(shape(b)); a(k) = 0", "", "product(int(shape(b), int64))"),
        ("a((nx - 1) * (ny - 1):) = 6", "", "int(nx - 1, int64) * (ny - 1):"),
        ("a(at(2, 3)) = 6", "integer :: at\nat(i, j) = (j - 1) * nx + i", "integer(kind=int64) :: at"),
        ("w = 4; a = w(:12)", "real :: w(4 * nx)", "w(4 * int(nx, int64))"),
        ("l(2) = nx * 2; a(l(2)) = 6", "integer :: l(2)", "integer(kind=int64) :: l(2)"),
        ("k = nx * ny; a(k) = 1; print '(i0)', k", "", "print '(i0)', k"),
        ("block\ninteger :: m\nm = nx * ny\na(m) = 0\nend block", "", "integer(kind=int64) :: m"),
        ("k = count(a > 0); a(k) = 5", "", "count(a > 0, kind=int64)"),
        ("k = count(mask=(b > 0)); a(k) = 5", "", "integer(kind=int64) :: k"),
        ("int64 = 1; a(nx * ny) = int64", "real :: int64", "only: int64_2 => int64"),
    ],
)
def test_widens(body, declarations, expected):
    text, warnings = checked(program(body, declarations))
    assert expected in text
    assert not warnings


@pytest.mark.parametrize(
    "body",
    [
        "do j = 1, ny; do i = 1, nx; b(i, j) = i * j; end do; end do",
        "do j = 1, ny / 2; b(1, 2 * j) = 0; a(j + 1) = size(b, 1); end do",
        "k = count(b(:, 1) > 0); a(k) = 1; a(maxloc(b)) = 2; a(count(b > 0, 1)) = 3",
        "kout = ishft(nx, 30); a(ishft(ny, -1)) = 3; a(shiftl(1, 2)) = 4; a(shiftl(int(nx, 8), 1)) = 5",
        "k = 12345; kout = k * 75 + 74",
        "a((ny - 1) / nx * nx + 1) = 0",
        "a = b(1, 1) * nx * ny",
    ],
)
def test_leaves_what_cannot_overflow_on_a_large_array(body):
    files = program(body)
    assert transformed(LegalizeIndices(), files).files == files


def test_bounds_show_arithmetic_to_be_small():
    files = program("do j = 1, ny\nk = (j - 1) * nx + 1\ncall set(a, k)\nend do\ni = size(b)", others=SET)
    assert transformed(LegalizeIndices(bounds={"NX": 1000, "ny": 1000}), files).files == files
    dimensions = {"horizontal": Dimension(sizes=("nx",))}
    assert transformed(LegalizeIndices(bounds={"horizontal": 64, "ny": 9}), files, dimensions=dimensions).files == files
    assert "int64" in checked(files, bounds={"nx": 100_000, "ny": 100_000})[0]


def test_the_arguments_of_a_function_are_no_subscripts_of_its_result():
    ones = "function ones(kn)\ninteger, intent(in) :: kn\nreal :: ones(kn * kn)\nones = 1\nend function ones"
    assert "size(ones(nx), kind=int64)" in checked(program("a(size(ones(nx))) = 0", others=ones))[0]


def test_bounds_must_be_positive():
    with pytest.raises(ValueError, match="bound of `nx`"):
        LegalizeIndices(bounds={"nx": 0})


def test_a_widened_dummy_gets_wide_arguments_from_every_caller():
    text, warnings = checked(program("call set(a, nx * ny); call set(koff=2, a=a)", others=SET))
    assert "integer(kind=int64), intent(in) :: koff" in text
    assert "koff=int(2, int64)" in text
    assert not warnings


def test_offsets_come_back_wide_from_functions_and_subroutines():
    others = """
integer function at(kj, kn)
  integer, intent(in) :: kj, kn
  at = kj * kn
end function at
subroutine advance(koff, kj, kn)
  integer, intent(inout) :: koff
  integer, intent(in) :: kj, kn
  koff = koff + kj * kn
end subroutine advance"""
    text, warnings = checked(program("a(at(2, nx)) = 0; k = 1; call advance(k, 1, nx); a(k) = 9", others=others))
    assert "integer(kind=int64) function at" in text
    assert "integer(kind=int64), intent(inout) :: koff" in text
    assert not warnings


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (program("k = nx * ny; call set(a, k)", others=SET, main="call set(a, 1)"), "used outside the call tree"),
        (program("k = nx * ny; call set(a, k)", outside=SET), "external routine"),
        (program("kout = nx * ny; a(kout) = 0"), "is a driver"),
        (program("nshared = nx * ny; a(nshared) = 0"), "outside the call tree can see it"),
        (program("k = nx * ny; a(k) = kind(k)"), "passed to `kind`"),
        (program("k = nx * ny; a(k) = 0; b(:2, 1) = [k, 1]"), "array constructor"),
        (program("k = nx * ny; a(k) = iand(k, 4)"), "argument of `iand`"),
        (program("k = nx * ny; a(k) = 0; write(s, *) k; print *, s", "character(12) :: s"), "I/O statement"),
        (program("k = nx * ny; a(k) = 0; s = '3'; read(s, *) k", "character(12) :: s"), "of its use at"),
    ],
)
def test_warns_where_a_kind_is_fixed_and_keeps_the_program_valid(files, cause):
    _, warnings = checked(files)
    assert any(cause in warning for warning in warnings), warnings


def test_implied_do_over_a_widened_variable():
    checked(program("k = nx * ny; a(k) = 0; print '(*(f6.1))', (1.0 * a(k), k = 1, nx * ny); a(:2) = [(1, k = 1, 2)]"))


def test_fixed_form_in_upper_case():
    source = """\
      SUBROUTINE DRIVER(NX, NY, A)
      INTEGER NX, NY, J, K,
     &  I
      REAL A(1)
      DO 10 J = 1, NY
        K = (J - 1) * NX
        DO 10 I = 1, NX
          A(K + I) = I + J + A(K + I) + A(K + I) + A(K + I) + A(NX*NY)
   10 CONTINUE
      END
      PROGRAM MAIN
      REAL A(6)
      A = 0
      CALL DRIVER(2, 3, A)
      PRINT *, A
      END
"""
    unchecked = Toolchain("unchecked", PLAIN.compiler, ("-O0",))
    result = transformed(LegalizeIndices(), {"old.f": source})
    assert "      INTEGER(KIND=INT64) K\n      INTEGER I\n" in result.files["old.f"]
    assert run_fortran(result.files, unchecked).stdout == run_fortran({"old.f": source}, unchecked).stdout


def test_a_second_run_changes_nothing():
    once = transformed(LegalizeIndices(), {"big.F90": PAST_2_31}).files
    assert transformed(LegalizeIndices(), once).files == once


@pytest.mark.parametrize(
    "body",
    [
        "a(ishft(nx, 1)) = 5",
        "k = shiftl(1, nx); a(k) = 5",
        "a(ior(ishft(nx, 1), ny)) = 5",
        "a(ishft(1, -1 + nx)) = 5",
        "a(maxloc(a, 1)) = 5",
        "a(minloc(a, a > 0)) = 5",
        "k = findloc(a, 1.0, 1); a(k) = 5",
    ],
)
def test_a_shift_or_search_that_makes_an_offset_is_warned_of(body):
    assert [each.split(" of ")[0] for each in checked(program(body))[1]] == ["this can exceed the 32 bits"]
    assert not checked(program(body), bounds={"nx": 20, "a": 99})[1]


WIDE_K = "k = nx * ny; a(k) = 0\n"
WIDE_L, LISTS = "allocate(l(2)); l = nx * ny; a(l(1)) = 0\n", "integer, allocatable :: l(:), l2(:)"
INTERFACES = """\
type box
  integer :: n
end type box
interface show
  module procedure show_4, show_8
end interface
interface assignment(=)
  module procedure unbox
end interface
interface operator(*)
  module procedure times
end interface"""
HELPERS = """\
subroutine show_4(m)
  integer, intent(in) :: m
  print *, 4, m
end subroutine show_4
subroutine show_8(m)
  integer(8), intent(in) :: m
  print *, 8, m
end subroutine show_8
subroutine unbox(m, x)
  integer, intent(out) :: m
  type(box), intent(in) :: x
  m = x%n
end subroutine unbox
integer function times(m, x)
  integer, intent(in) :: m
  type(box), intent(in) :: x
  times = m * x%n
end function times
integer function at(kj, kn)
  integer, intent(in) :: kj, kn
  at = kj * kn
end function at
subroutine reset(x)
  class(*), intent(inout) :: x
  select type (x)
  type is (integer)
    x = 3
  end select
end subroutine reset
subroutine ask(m)
  integer, intent(in), optional :: m
  print *, present(m)
end subroutine ask
subroutine label(n)
  integer, intent(in) :: n
  character(len=iand(n, 15)) :: s
  print *, len(s), n
end subroutine label"""
IMPLICIT = "subroutine old(m)\nimplicit integer (i-n)\nm = 3\nend subroutine old"
KIND_MATTERS = {
    "allocated": (f"{WIDE_L}print *, allocated(l), rank(l)", LISTS),
    "source": (f"{WIDE_K}allocate(l(2), source=k); kout = l(1)", LISTS),
    "allocated-from-source": ("allocate(l(2), source=0); l(1) = nx * ny; a(l(1)) = 0", LISTS),
    "mold": (f"{WIDE_L}allocate(l2, mold=l)", LISTS),
    "empty-minval": (f"{WIDE_L}kout = minval(l, mask=l < 0)", LISTS),
    "unallocated-is-absent": ("call ask(m); m = nx * ny; a(m) = 1", "integer, allocatable :: m"),
    "operand-of-any-intrinsic": (f"{WIDE_K}call show(k + index('ab', 'b')); kout = max(k - iachar('a'), 1)", ""),
    "operand-of-unknown-kind": (f"{WIDE_K}call show(k + m)", "integer(kind(nx)) :: m = 1"),
    "narrowed-by-the-user": ("call show(int(n8) + 1)", "integer(8) :: n8 = 5"),
    "short-operand": (f"{WIDE_K}call show(ks + k)", "integer(2) :: ks = 1"),
    "eight-is-no-kind": (f"{WIDE_K}kout = min(k, iand(nx, 8))", ""),
    "wide-already": (f"{WIDE_K}call show(k + iand(n8, 3_8))", "integer(8) :: n8 = 5"),
    "any-type": (f"{WIDE_K}call reset(k); kout = k", ""),
    "implicit-dummy": (f"{WIDE_K}call old(k); kout = k", ""),
    "defined-assignment": (f"{WIDE_K}k = box(3); kout = k", ""),
    "defined-operator": (f"{WIDE_K}kout = k * box(3)", ""),
    "statement-function": (f"{WIDE_K}a(1) = f(2)", "real :: f\nf(k) = k + 1.0"),
    "associated-result": ("a(at(2, nx)) = 0\nassociate (m => at(1, 2))\ncall show(m)\nend associate", ""),
    "associated-input": (
        f"{WIDE_K}open(9, status='scratch', form='unformatted'); write(9) 7, 8; rewind(9)\n"
        "associate (m => k)\nread(9) m, kout\nend associate",
        "",
    ),
    "call-in-a-macro": ("a(at(2, nx)) = 0\n#define FIRST at(1, 1)\ncall show(FIRST)", ""),
    "substring": (f"{WIDE_K}print *, s(1)(:iand(k, 7))", "character(9) :: s(1) = 'abcdefghi'"),
    "length": ("a(1) = 0; call label(size(a))", ""),
    "allocated-length": (f"{WIDE_K}allocate(character(iand(k, 7)) :: s)", "character(:), allocatable :: s"),
    "inquiry-in-a-constant": (f"{WIDE_K}kout = bits", "integer, parameter :: bits = bit_size(k)"),
    "hidden-int": ("int = 2; a(nx * ny) = int", "integer :: int"),
}


@pytest.mark.parametrize("case", KIND_MATTERS)
def test_the_program_keeps_its_results_where_a_kind_matters(case):
    files = program(*KIND_MATTERS[case], others=HELPERS, outside=IMPLICIT)
    files["driver.F90"] = files["driver.F90"].replace("integer :: nshared", INTERFACES)
    checked(files)


def test_a_stop_code_has_the_default_kind():
    assert "stop int(k)" in checked(program(f"{WIDE_K}if (k < 0) stop k"))[0]


@pytest.mark.parametrize("some_builds", ["#ifdef A\n{}\n#endif", "!$ {}"])
def test_a_kind_that_only_some_builds_import_is_imported_again(some_builds):
    files, imported = program("a(nx * ny) = 0"), some_builds.format("use iso_fortran_env, only: int64")
    files["driver.F90"] = files["driver.F90"].replace("implicit none", f"\n{imported}\nimplicit none")
    checked(files)


@pytest.mark.parametrize("loop", ["do concurrent (k = 1:nx * ny)\na(k) = 2\nend do", "forall (k = 1:nx * ny) a(k) = 2"])
def test_a_concurrent_index_is_widened_with_its_bounds(loop):
    text, warnings = checked(program(loop))
    assert "integer(kind=int64) :: k" in text
    assert "1:nx * int(ny, int64)" in text
    assert not warnings

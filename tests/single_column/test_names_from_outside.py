"""What a kernel has from modules and hosts keeps its meaning, and a thread's copy of a variable is exact."""

import pytest

from loki_offload.pipelines.scc import Scc
from support import OPENMP, PLAIN, assert_same, refusal_of
from support.columns import around_kernels

COLUMNS = "do jl = kidia, kfdia\n{}\nend do\n".format
EXTRA = {"other.F90": "module other\ninteger, parameter :: rk = kind(1d0)\nreal(rk) :: h = 3, q = 4\nend module\n"}
MODULE = """
integer, parameter :: rk = kind(1.0), n1 = 2, n2 = 3
real(wp) :: h = 7, rain = 1, table(max(n1, n2), 2) = reshape([1, 2, 3, 4, 5, 6], [3, 2])
character(3) :: names(2) = ['abc', 'de ']
type :: pair
  real(wp) :: x, y
end type
interface pair
  module procedure scaled_pair
end interface
interface sign
  module procedure side
end interface
interface assignment(=)
  module procedure copy
end interface
"""
HELPERS = """
type(pair) function scaled_pair(x)
  real(wp), intent(in) :: x
  scaled_pair%x = x * h
  scaled_pair%y = 1
end function
real(wp) function side(x)
  real(wp), intent(in) :: x
  side = merge(1, -1, x > h)
end function
subroutine copy(to, from)
  type(pair), intent(out) :: to
  type(pair), intent(in) :: from
  to%x = from%x
  to%y = from%y + 1
end subroutine
real(wp) function sum_of(n, p)
  integer, intent(in) :: n
  real(wp), intent(in) :: p(n)
  sum_of = sum(p)
end function
real(wp) function counted(x, n)
  real(wp), intent(in) :: x
  integer, intent(inout) :: n
  n = n + 1
  counted = x
end function
pure function same(text)
  character(*), intent(in) :: text
  character(len(text)) :: same
  same = text
end function
"""
SIBLINGS = "contains\nsubroutine first\ncall second\nend subroutine\nsubroutine second\n{}\nend subroutine".format
CASES = {
    "kind_of_a_literal": (
        COLUMNS("call first") + SIBLINGS("ps(jl) = ps(jl) * 0.1_rk * 1d9"),
        "",
        "use other, only: rk",
    ),
    "renamed_once": (COLUMNS("ps(jl) = g + 10 * h + 100 * q"), "", "use other, only: g => h\nuse other"),
    "renamed_for_a_local": (
        COLUMNS("h = ps(jl)\nps(jl) = g + 10 * h + 100 * q"),
        "real(wp) :: h",
        "use other\nuse other, only: g => h",
    ),
    "bounds_with_an_intrinsic": (
        COLUMNS("ps(jl) = sum_of(3, table(1,2)) + m"),
        "integer, parameter :: m = size(table)",
    ),
    "construct_name": ("rain: do jl = kidia, kfdia\nif (ps(jl) > 4) cycle rain\nps(jl) = 0\nend do rain",),
    "length_after_the_name": (
        "s = 'abcdefgh'\nif (sum(ps(kidia:kfdia)) < 0) s = 'z'\n"
        + COLUMNS("s(1:1) = achar(65 + int(ps(jl)))\nps(jl) = iachar(s(1:1)) + iachar(s(5:5))"),
        "character s*8",
    ),
}


@pytest.mark.parametrize(
    ("options", "toolchain"), [({}, PLAIN), ({"directive": "openmp", "vector_loop": "kernel"}, OPENMP)]
)
def test_results(options, toolchain):
    files, drivers = around_kernels(CASES, [HELPERS], module=MODULE, extra=EXTRA)
    assert_same(Scc(**options), files, drivers, toolchains=[toolchain], emulate=True)


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        ((COLUMNS("a = pair(ps(jl), 3.0_wp)\na = pair(a%y)\nps(jl) = a%x"), "type(pair) :: a"), "would then call it"),
        ((COLUMNS("ps(jl) = sign(ps(jl)) + sign(2.0_wp, ps(jl) - 5)"),), "would then call it"),
        (
            (
                "a%y = 2\nps(kidia) = sum(ps(kidia:kfdia))\n" + COLUMNS("a%x = ps(jl)\nps(jl) = sum_of(2, [a%x, a%y])"),
                "type(pair) :: a",
            ),
            "defines its own assignment",
        ),
        ((COLUMNS("if (any([(same(names(jk)) == 'de', jk = 1, 2)])) ps(jl) = 0"),), "string of run-time length"),
        (
            (COLUMNS("jk = 0\nif (ieee_is_finite(counted(ps(jl), jk))) ps(jl) = jk"), "", "use ieee_arithmetic"),
            "IEEE module",
        ),
    ],
)
def test_what_would_mean_something_else_is_refused(parts, cause):
    files, drivers = around_kernels({"physics": parts}, [HELPERS], module=MODULE)
    assert cause in refusal_of(Scc(vector_loop="kernel"), files, drivers).message

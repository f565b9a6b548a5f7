"""A declaration that asks about a variable gets the same answer after its shape, place or value has been rewritten."""

import pytest

from loki_offload.pipelines.scc import Scc
from support import OPENMP, PLAIN, assert_same, refusal_of
from support.columns import around_kernels

COLUMNS = "do jl = kidia, kfdia\n{}\nend do\n".format
LEVELS = ("do {0} = {1}\n" + COLUMNS("{2}") + "end do\n").format
MODULE = """
use cloud
use cloud_type
type :: scheme
  real(wp) :: tau
end type
type(scheme), parameter :: switched_off = scheme(0)
integer, parameter :: tracers = 0
"""
EXTRA = {
    "cloud.F90": "module cloud\nreal(8) :: a1 = 1, a2 = 2, a3 = 3, a4 = 4\nend module\n",
    "cloud_type.F90": "module cloud_type\nreal(8) :: b1 = 5, b2 = 6, b3 = 7, b4 = 8\nend module\n",
}
SIZES = "integer, intent(in) :: kidia, kfdia, klon, klev\ninteger :: jl, jk\n"
HELPERS = f"""
subroutine every(kidia, kfdia, klon, klev, z, is_on, step)
{SIZES}real(wp), intent(inout) :: z(klon,klev)
logical, intent(in) :: is_on
integer, intent(in) :: step
if (is_on) then
{LEVELS("jk", "1, klev, step", "z(jl,jk) = 2 * z(jl,jk)")}end if
end subroutine
subroutine relax(kidia, kfdia, klon, klev, z, own)
{SIZES}real(wp), intent(inout) :: z(klon,klev)
type(scheme), intent(in) :: own
{LEVELS("jk", "1, klev", "if (own%tau > 0) z(jl,jk) = z(jl,jk) * (1 / own%tau)")}end subroutine
subroutine sum_twos(kidia, kfdia, klon, klev, q)
{SIZES}real(wp), intent(inout) :: q(klon)
real(wp) :: w(klon,klev)
w(kidia:kfdia,:) = 2
q(kidia:kfdia) = sum(w(kidia:kfdia,:), 2)
end subroutine
subroutine measure(n, p, length)
integer, intent(in) :: n
real(wp), intent(in) :: p(n)
real(wp), intent(out) :: length
character(len=size(p)) :: text
length = len(text) + p(1)
end subroutine
"""


def through_work(call):
    before, after = LEVELS("jk", "1, klev", "z(jl,jk) = pt(jl,jk)"), LEVELS("jk", "1, klev", "pq(jl,jk) = z(jl,jk)")
    return f"{before}{call}\n{after}", "real(wp) :: z(klon,klev)"


CASES = {
    "gains_columns": (COLUMNS("z = pt(jl,:)\ny = 1\nps(jl) = sum(z) + sum(y)"), "real(wp) :: z(klev), y(size(z))"),
    "constant_gains_columns": (
        COLUMNS("z = pt(jl,1)\nps(jl) = sum(z) + n"),
        "real(wp) :: z(100)\ninteger, parameter :: n = size(z)",
    ),
    "loses_columns": (
        COLUMNS("z(jl,:) = pt(jl,1:3)\nps(jl) = z(jl,2) + n"),
        "real(wp) :: z(klon,3), unused(klon,4)\ninteger, parameter :: n = size(z, 2) + size(unused, 2)",
    ),
    "was_allocatable": (
        COLUMNS("allocate(z(klev))\nz = pt(jl,:)\nt = sum(z)\nif (t > least) ps(jl) = t\ndeallocate(z)"),
        "real(wp), allocatable :: z(:)\nreal(wp), parameter :: least = epsilon(z)\nreal(kind(z)) :: t",
    ),
    "size_with_a_type_inquiry": (
        "n = 1\nif (klev > 3) n = min(3 * klev, huge(jk))\ncall sum_twos(kidia, kfdia, klon, n, ps)\n"
        + LEVELS("jk", "1, klev", "pq(jl,jk) = jk"),
        "integer :: n",
    ),
    "letters_of_other_statements": (
        COLUMNS("allocate(out(klev), a(2))\nout = 1\na = 2\nps(jl) = sum(out) + a(2)\ndeallocate(out, a)"),
        "real(wp), allocatable :: out(:), a(:)\n10 format(a)",
        "implicit real(wp) (a-h)",
    ),
    "inlined_step_of_zero": through_work("call every(kidia, kfdia, klon, klev, z, .false., 0)"),
    "inlined_constant_object": through_work("call relax(kidia, kfdia, klon, klev, z, switched_off)"),
    "short_counter": (
        LEVELS("j", "1, klev", "z(jl,j) = pt(jl,j)")
        + LEVELS("j", "1, klev - 1", "pq(jl,j) = z(jl,j+1) + merge(j, 1_2, j > 2)"),
        "real(wp) :: z(klon,klev)\ninteger(2) :: j",
    ),
    "modules_named_like_types": (COLUMNS("ps(jl) = a1 + a2 + a3 + a4 + b1 * b2 * b3 * b4"),),
    "shift_of_nothing": (
        "z(kidia:kfdia,:) = 1\nz(kidia:kfdia,:) = cshift(z(kidia:kfdia,:), 1, 2)\nps(kidia:kfdia) = size(z, 2)",
        "real(wp) :: z(klon,tracers)",
    ),
    "sum_within_where": ("where (pt > 9) pq = spread(sum(pq, 2), 2, klev)",),
}


@pytest.mark.parametrize(
    ("options", "toolchain"), [({}, PLAIN), ({"directive": "openmp", "vector_loop": "kernel"}, OPENMP)]
)
def test_results(options, toolchain):
    files, drivers = around_kernels(CASES, [HELPERS], module=MODULE, extra=EXTRA)
    assert_same(Scc(**options), files, drivers, toolchains=[toolchain], emulate=True)


@pytest.mark.parametrize(
    ("body", "declarations", "code"),
    [
        (COLUMNS("call measure(3, pt(jl,:), ps(jl))"), "", "array-copy"),
        ("n = nint(1.5 * klev, kind(n))\ncall sum_twos(kidia, kfdia, klon, n, ps)", "integer :: n", "cannot-hoist"),
        (
            COLUMNS("allocate(z(klev))\nz = 2\nps(jl) = sum(z) + n\ndeallocate(z)"),
            "real(wp), allocatable :: z(:)\ninteger, parameter :: n = rank(z)",
            "device-cannot-run",
        ),
    ],
)
def test_an_answer_that_would_change_is_refused(body, declarations, code):
    files, drivers = around_kernels({"physics": (body, declarations)}, [HELPERS], module=MODULE, extra=EXTRA)
    assert refusal_of(Scc(), files, drivers).code == code

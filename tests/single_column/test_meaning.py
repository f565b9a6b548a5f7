"""Array syntax and its like keep their values as loops, and nothing is evaluated that the original leaves alone."""

import re

import pytest

from loki_offload.pipelines.scc import Scc
from support import OPENMP, PLAIN, assert_same, refusal_of, transformed
from support.columns import around_kernels

MODULE = """
type :: item
  character(4) :: name
  integer :: n
contains
  procedure :: times
end type
integer, parameter :: across = 2
integer :: shared_index = 3
interface sign
  module procedure own_sign
end interface
"""

HELPERS = """
elemental real(wp) function either(p, other)
  real(wp), intent(in) :: p
  real(wp), intent(in), optional :: other
  either = p
  if (present(other)) either = other
end function
elemental real(wp) function times(self, p)
  class(item), intent(in) :: self
  real(wp), intent(in) :: p
  times = self%n * p
end function
real(wp) function own_sign(p, q)
  real(wp), intent(in) :: p, q
  own_sign = p + q
end function
pure real(wp) function halved(p)
  real(wp), intent(in) :: p
  halved = p / 2
end function
subroutine optionally(klon, p, other, wanted)
  integer, intent(in) :: klon
  real(wp), intent(inout) :: p(klon)
  real(wp), intent(in), optional :: other(:)
  logical, intent(in), optional :: wanted(klon)
  p = either(p, other) + 1
  p = p + sum(p, mask=wanted)
  if (present(other)) p = p + either(p, other)
end subroutine
subroutine tally(kidia, kfdia, klon, p, k, counts, top, seen)
  integer, intent(in) :: kidia, kfdia, klon, k
  real(wp), intent(in) :: p(klon)
  real(wp), intent(inout) :: counts(2)
  real(wp), intent(inout), optional :: top
  logical, intent(inout), optional :: seen
  integer :: jl
  do jl = kidia, kfdia
    if (k <= 2) counts(k) = counts(k) + p(jl)
  end do
  do jl = kidia, merge(kfdia, 0, present(top))
    top = max(top, p(jl))
    if (p(jl) > 9) seen = .true.
  end do
end subroutine
subroutine scheme(klon, p, on, divisor)
  integer, intent(in) :: klon, divisor
  real(wp), intent(inout) :: p(klon)
  logical, intent(in) :: on
  real(wp), allocatable :: z(:,:)
  if (on) then
    allocate(z(klon, 6 / divisor))
    z = 1
    p = p + sum(z, 2)
  end if
end subroutine
"""

REDUCTIONS = {
    "of_nothing": (
        "k = pt(:,1)\n"
        "ps = (maxval(k, k > 99) + huge(1)) + 2 * (minval(k, mask=k > 99) - huge(1)) + product(k, k > 99)\n"
        "pq(:,1) = maxval(pt(1:0,1)) / huge(ps) + count(pt(1:0,1) > 0) + merge(4, 8, all(pt(1:0,1) > 99))",
        "integer :: k(klon)",
    ),
    "of_logicals": ("if (dot_product(pt(:,1) > 12, pq(:,1) > 12)) ps = -1",),
    "of_complex": (
        "z = cmplx(pt(:,1) / 3, pt(:,2), wp)\nps = 1d9 * sum(real(z)) + 1d9 * maxval(abs(z))\n"
        "pq(:,1) = 1d9 * sum(z%re) + aimag(dot_product(z, 2 * conjg(z)))",
        "complex(wp) :: z(klon)",
    ),
    "mixed_kinds": (
        "k = pt(:,1)\n"
        "ps = sum(k * 2000000000_8) + 1d9 * sum(k / 4.0) + 1d9 * maxval(k * 0.1d0) + 1d9 * maxval(k * 0.1)",
        "integer :: k(klon)",
    ),
    "keywords": ("ps = sum(dim=across, array=pt) + sum(mask=pt > 4, array=pq) + count(dim=2, mask=pt > 5)",),
    "of_its_own_target": ("ps = ps + halved(sum(ps))\nps(count(ps > 20) + 1:) = pt(count(ps > 20) + 1:, 1) + 20",),
    "in_a_constructor": ("z = [(sum(pt(:,jk)), jk = 1, 2)]\nps = z(1) - z(2)", "real(wp) :: z(2)"),
    "in_an_inquiry": ("jk = 99\nps = kind(sum(pt(:,jk)))",),
    "over_a_nan": ("z = pt(:,1)\nz(2) = sqrt(-1 - z(2))\nps = maxval(z) - minval(z)", "real(wp) :: z(klon)"),
    "untouched": (
        "z = 1\ntop = 3\nseen = .false.\ncall tally(kidia, kfdia, klon, pt(:,1), 99, z)\n"
        "call tally(kidia, kfdia, klon, pt(:,1), 2, z, top, seen)\nps = z(1) + z(2) + top + merge(50, 0, seen)",
        "real(wp) :: z(2), top\nlogical :: seen",
    ),
}

ELEMENTS = {
    "absent": ("call optionally(klon, ps)\ncall optionally(klon, pq(:,1), pt(:,2))",),
    "spread_as_mask": ("where (pt > 9)\npq = 0\nelsewhere (spread(pq(:,1), 2, klev) > 3)\npq = -1\nend where",),
    "other_specific": ("ps = sign(pt(:,1), -pq(:,1))",),
    "objects": ("z%n = pt(:,1)\nps = z%times(pt(:,2))", "type(item) :: z(klon)"),
    "substrings": (
        "z%name = 'wxyz'\nz%name(2:3) = 'ab'\nwhere (z%name == 'wabz') ps = 77",
        "type(item) :: z(klon)",
    ),
    "bounds": ("ps = sum(ubound(pt, kind=8))\npq(1:2,1) = ubound(pt, kind=8)",),
    "implied_shape": ("where (table > 1) pq(1,1:3) = table", "real(wp), parameter :: table(*) = [1, 2, 3]"),
    "switched_off": ("call scheme(klon, ps, .false., 0)\ncall scheme(klon, ps, .true., 3)",),
}

CONSTRUCTS = {
    "colon_in_a_bound": ("do concurrent (jl = max(1, kidia):size(pt(:,1)))\nps(jl) = 5\nend do",),
    "masked_cycle": ("do concurrent (jl = kidia:kfdia, pt(jl,1) > 3)\nif (pt(jl,2) > 9) cycle\nps(jl) = 5\nend do",),
    "index_after_a_loop": ("do jk = 1, 2\nend do\nforall (jk = 1:klev) pq(:,jk) = jk\nps = jk",),
    "index_of_a_module": (
        "do concurrent (shared_index = 1:klev)\ndo concurrent (jl = 1:shared_index)\npq(jl,shared_index) = 1\n"
        "end do\nend do\nps = shared_index",
    ),
    "vector_selector": (
        "k = [3, 1, 2]\nassociate (x => pt(1,k))\nps = x(1) - x(3)\nend associate",
        "integer :: k(0:2)",
    ),
    "substring_selector": (
        "c = 'abcd'\nassociate (x => c)\nx(2:3) = 'zz'\nend associate\nif (c == 'azzd') ps = 7",
        "character(4) :: c",
    ),
    "allocatable_selector": (
        "associate (x => spare)\nx = pt(1,1:2)\nend associate\nps = spare(2)",
        "real(wp), allocatable :: spare(:)\nallocate(spare(2))",
    ),
    "backwards": ("associate (x => pt(1,1:4:2))\nps = sum(x(2::-1))\nend associate",),
}


@pytest.mark.parametrize(
    ("directive", "shape", "toolchain"), [("openacc", "driver", PLAIN), ("openmp", "kernel", OPENMP)]
)
def test_results(directive, shape, toolchain):
    files, drivers = around_kernels(REDUCTIONS | ELEMENTS | CONSTRUCTS, [HELPERS], module=MODULE)
    pipeline = Scc(directive=directive, vector_loop=shape)
    kernels = assert_same(pipeline, files, drivers, toolchains=[toolchain], emulate=True).files["kernels.F90"]
    assert "reduction(.or.:loki_dot_product)" in kernels
    assert "either(p(jl), other(jl))" in kernels
    assert "reduction(max:loki_top)" in kernels


@pytest.mark.parametrize(
    ("body", "declarations"),
    [
        ("do concurrent (jk = 2:klev, pq(1,jk-1) > 3)\npq(1,jk) = 0\nend do", ""),
        ("forall (jl = 1:2, jk = 1:3, k(jl) == jk) k(jl) = k(jl) + 1", "integer :: k(2)"),
        ("forall (jl = 1:k(1), jk = 1:2) k(jl + 2 * jk - 2) = 1", "integer :: k(4)"),
    ],
)
def test_what_loops_would_evaluate_at_another_time_is_refused(body, declarations):
    assert refusal_of(Scc(), *around_kernels({"physics": (body, declarations)})).code == "device-cannot-run"


def test_twenty_nested_sums():
    nested = "ps"
    for _ in range(20):
        nested = f"ps * sum({nested})"
    body = "ps = " + nested.replace("*", "* &\n")
    kernels = transformed(Scc(), *around_kernels({"physics": (body,)})).files["kernels.F90"]
    assert len(re.findall(r"reduction\(\+:loki_sum", kernels)) == 20

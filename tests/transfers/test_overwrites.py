"""What the write-only proofs conclude. `None` is no proof, and text is the run-time test that a proof needs."""

import pytest

from loki_offload.analysis import Overwrites, Project, Promises, Stretch, Variable, data_regions
from loki_offload.analysis.selection import Selection
from loki_offload.analysis.sources import Sources
from loki_offload.fortran import Source

DRIVER = """
module m
  implicit none
  integer, parameter :: nk = 3
  type dims_type
    integer :: klon, klev
  end type
contains
subroutine driver(n, nlev, nb, ng, nstep, flag, idx, b, a)
  integer :: n, nlev, nb, ng, nstep, idx(n), ib, j, k, last
  logical :: flag
  real :: b(n, nlev, nb)
  real :: {array}
  type(dims_type) :: d
  !$loki data
{region}
  !$loki end data
end subroutine
subroutine kernel(k1, k2, klon, klev, flag, idx, q, p)
  integer, intent(in) :: k1, k2, klon, klev, idx(klon)
  logical, intent(in) :: flag
  real :: q(klon, klev), s
  real, target :: {dummy}
  real, pointer :: alias(:,:)
  integer :: i, k, top
{kernel}
end subroutine
{more}
end module
"""
BLOCKS = "do ib = 1, nb; call kernel(1, n, n, nlev, flag, idx, b(:,:,ib), a(:,:,ib)); end do"
RAGGED = """do j = 1, ng, n
  ib = (j - 1)/n + 1; last = min(n, ng - j + 1)
  call kernel(1, last, n, nlev, flag, idx, b(:,:,ib), a(:,:,ib))
end do"""
COLUMNS = "do k = 1, klev; do i = k1, k2; p(i,k) = 0; end do; end do"
ENOUGH_BLOCKS = "((n + ng - 1)/n) >= nb"


def proof_of(kernel="", region=BLOCKS, array="a(n, nlev, nb)", dummy="p(klon, klev)", more="", **promises):
    text = DRIVER.format(kernel=kernel, region=region, array=array, dummy=dummy, more=more)
    project = Project(Sources([Source.from_text("m.F90", text)]), Selection.of_drivers(["driver"], strict=False))
    (driver,) = project.call_tree.with_role("driver")
    (data,) = data_regions(driver, project)
    variable = Variable(project.scope(driver).symbols["a"])
    return Overwrites(project, Promises(**promises)).prove(variable, Stretch(data.body))


def verdict(*arguments, **options):
    proof = proof_of(*arguments, **options)
    return proof.test() if proof.holds else None


@pytest.mark.parametrize(
    ("kernel", "expected"),
    [
        ("p = 0", ""),
        ("p(:,:) = q; p = p + 1", ""),
        ("p = p + 1", None),
        ("q = p; p = 0", None),
        ("s = size(p) + lbound(p, 1); p = 0", ""),
        (COLUMNS, ""),
        ("do k = klev, 1, -1; p(:,k) = 0; end do", ""),
        ("do k = 2, klev; p(:,k) = 0; end do", None),
        ("do k = 1, klev, 2; p(:,k) = 0; end do", None),
        ("p(:,1:klev:2) = 0", None),
        ("p(:,1) = 0; do k = 2, klev; p(:,k) = p(:,k-1); end do", ""),
        ("p(:,1) = 0; do k = 2, klev; p(:,k) = p(:,k); end do", None),
        ("p(:,klev) = 0; do k = klev - 1, 1, -1; p(:,k) = p(:,k+1); end do", ""),
        ("p(:,klev) = 0; do k = 1, klev - 1; p(:,k) = p(:,k+1); end do", "nlev <= 2"),
        ("do k = 1, klev; p(:,klev+1-k) = 0; end do", ""),
        ("do k = 1, klev; p(:,-k+klev+1) = 0; end do", ""),
        ("do k = 1, min(klev, klon); p(k,k) = 0; end do", None),
        ("do k = 1, klev; p(:k,k) = 0; p(k+1:,k) = 1; end do", ""),
        ("do k = 1, klev; if (k == 1) then; p(:,k) = 0; else; p(:,k) = p(:,k-1); end if; end do", ""),
        ("do k = 1, klev; if (k > 1) p(:,k) = 0; end do", None),
        ("top = klev/2; p(:,:top) = 0; p(:,top+1:) = 1", ""),
        ("top = idx(1); p(:,:top) = 0; p(:,top+1:) = 1", ""),
        ("top = idx(1); p(:,:top) = 0; top = idx(2); p(:,top+1:) = 1", None),
        ("top = klev; if (s > 0) top = 1; p(:,:top) = 0", None),
        ("top = klev; do k = 1, 2; q(:,:top) = 0; top = top - 1; end do; p(:,:top) = 0", None),
        ("top = 0; do k = 1, klev; top = top + 1; p(:,top) = 0; end do", ""),
        ("p(idx,:) = 0", None),
        ("do i = 1, klon; p(idx(i),:) = 0; end do", None),
        ("p = 0; q(1,1) = p(idx(1),1)", ""),
        ("if (s > 0) p = 0", None),
        ("if (s > 0) then; p = 0; else; p = 1; end if", ""),
        ("if (s > 0) then; p = 0; else if (s < 0) then; p = 1; end if", None),
        ("if (2*s == 1) return; p = 0", None),
        ("if (flag) p = 0", "flag"),
        ("if (flag) p = 0; if (.not. flag) p = 1", ""),
        ("if (.not. flag .and. klev > 7) return; p = 0", "(flag .or. nlev <= 7)"),
        ("select case (idx(1)); case (1); p = 0; case default; p = 1; end select", ""),
        ("select case (idx(1)); case (1); p = 0; case (2); p = 1; end select", None),
        ("where (q > 0) p = 0", None),
        ("where (q > 0); p = 0; elsewhere; p = 1; end where", ""),
        ("where (q > 0); p = 0; q = sum(p); elsewhere; p = 1; end where", None),
        ("forall (i = 1:klon, k = 1:klev) p(i,k) = 0", ""),
        ("forall (i = 1:klon, k = 1:klev, q(i,k) > 0) p(i,k) = 0", None),
        ("p(:,1) = 0; forall (k = 2:klev) p(:,k) = p(:,k-1)", "nlev <= 2"),
        ("do concurrent (k = 1:klev); p(:,k) = 0; end do", ""),
        ("k = 1; p(:,1) = 0; q(1,:) = [(p(1,k), k = 1, klev)]; p = 0", None),
        ("do while (s > 0); p = 0; end do", None),
        ("do; p = 0; if (s > 0) exit; end do", ""),
        ("if (s > 0) return; p = 0", None),
        ("if (klev < 1) return; p = 0", ""),
        ("if (s > 0) stop; p = 0", ""),
        ("p = 0; if (s > 0) return; p = 1", ""),
        ("do k = 1, klev; if (s > 0) cycle; p(:,k) = 0; end do", None),
        ("do k = 1, klev; p(:,k) = 0; if (s > 0) cycle; s = 1; end do", ""),
        ("do k = 1, klev; p(:,k) = 0; if (s > 0) exit; end do", None),
        ("o: do k = 1, klev; do i = 1, klon; p(i,k) = 0; if (s > 0) cycle o; end do; end do o", None),
        ("if (s > 0) goto 1; p = 0\n1 continue", None),
        ("if (s > 0) goto 1; q = 0\n1 p = 0", ""),
        ("top = 1; if (s > 0) goto 1; top = klev\n1 p(:,:top) = 0", None),
        ("k = 1; p(:,1) = 0\n1 q(:,1) = p(:,k); k = k + 1; if (k <= klev) goto 1; p = 0", None),
        ("do 1 k = 1, klev; if (s > 0) goto 1; p(:,k) = 0\n1 continue", None),
        ("do 1 k = 1, klev\ndo 1 i = 1, klon\n1 p(i,k) = 0", ""),
        ("associate (z => p, m => klev); do k = 1, m; z(:,k) = 0; end do; end associate", ""),
        ("associate (z => p(:,2:)); z(:,1:) = 0; end associate", None),
        ("associate (z => p(:,2:)); p(:,1) = 0; z(:,1:klev-1) = 0; end associate", ""),
        ("associate (z => p); q = z; end associate; p = 0", None),
        ("block; real :: p(klon,klev); p = 0; end block", None),
        ("block; real :: z(int(p(1,1))); top = size(z); end block; p = top", None),
        ("block; real :: z(size(p,1)); top = size(z); end block; p = top", ""),
        ("top = klev; print *, (top, top = 1, 0); p(:,:top) = 0", None),
        ("alias => p; q = alias; p = 0", None),
        ("call elsewhere(p); p = 0", None),
        ("p = 0; call elsewhere(p)", ""),
        ("p(1,1) = 0; call elsewhere(p(1,1)); p = 0", None),
        ("print *, p; p = 0", None),
        ("call inner; p = 0\ncontains\nsubroutine inner\nq = p\nend subroutine", None),
        ("call inner; q = p\ncontains\nsubroutine inner\np(:,:klev) = 0\nend subroutine", ""),
        ("top = klev; call inner; p(:,:top) = 0\ncontains\nsubroutine inner\ntop = 1\nend subroutine", None),
        ("#ifdef A\np = 0\n#endif", None),
        ("#ifdef A\np = 0\n#else\np = 1\n#endif", ""),
        ("#ifdef A\np = 0\n#elif B\np = 1\n#endif", None),
        ("#ifdef A\np = 0\n#elif B\n#else\np = 1\n#endif", None),
        ("#ifdef A\np = 0\n#elif B\np = 2\n#else\np = 1\n#endif", ""),
        ("top = 1\n#ifdef A\ntop = klev\n#endif\np(:,:top) = 0", None),
        ("#define LEAVE if (s > 0) return\nLEAVE\np = 0", None),
        ("!$ p = 0", None),
        ("!$omp parallel private(p)\np = 0\n!$omp end parallel", None),
        ("if (s > 0) then; call kernel(k1, k2, klon, klev, flag, idx, q, p); else; p = 0; end if", None),
    ],
)
def test_kernel(kernel, expected):
    assert verdict(kernel) == expected


ZERO = "subroutine zero(m, x)\ninteger :: m\nreal :: x({})\n{}\nend subroutine"


@pytest.mark.parametrize(
    ("region", "more", "expected"),
    [
        ("a = 0", "", ""),
        ("do ib = 2, nb; a(:,:,ib) = 0; end do", "", None),
        ("do ib = 1, ng; a(:,:,ib) = 0; end do", "", "ng >= nb"),
        ("do k = 1, nstep; a = 0; end do", "", "nstep >= 1"),
        ("do ib = 1, nb; a(:,:,ib) = a(:,:,1); end do", "", None),
        ("nb = nb - 1; do ib = 1, nb; a(:,:,ib) = 0; end do", "", "nb >= ubound(a,3) + 1"),
        ("ib = 0; do j = 1, ng, n; ib = ib + 1; a(:,:,ib) = 0; end do", "", ENOUGH_BLOCKS),
        ("call zero(n*nlev*nb, a)", ZERO.format("m", "x = 0"), ""),
        ("call zero(n*nlev*nb - 1, a)", ZERO.format("m", "x = 0"), None),
        ("call zero(n*nlev*nb, a)", ZERO.format("m", "x(2:) = 0"), None),
        ("do ib = 1, nb; call zero(n*nlev, a(:,:,ib)); end do", ZERO.format("m", "x = 0"), ""),
        ("do ib = 1, nb; call zero(n*nlev, a(1,1,ib)); end do", ZERO.format("m", "x = 0"), ""),
        ("do ib = 1, nb; call zero(n, a(1,1,ib)); end do", ZERO.format("m, *", "x(:,1) = 0"), None),
        ("a(:,1,1) = 0; call zero(2*n, a(1,1,1)); a = 0", ZERO.format("m", "m = sum(x)"), None),
        ("a(1,1,1) = 0; call zero(n, a(1,1,1)); a = 0", ZERO.format("1", "x(1) = x(m)"), None),
        ("do ib = 1, nb; call zero(n, a(:,:,ib)); end do", ZERO.format(":, :", "x = 0"), ""),
        ("call zero(nb, a)", ZERO.format(":, :, 0:", "x(:,:,0:m-1) = 0"), ""),
        ("call zero(nb, a)", ZERO.format(":, :, 0:", "x(:,:,1:m) = 0"), None),
        ("call zero(nb, a)", ZERO.format(":, :, :", "x(:,:size(x,2),:ubound(x,3)) = 0"), ""),
        ("call zero(nb, a(:,::2,:))", ZERO.format(":, :, :", "x = 0"), None),
        ("call one(a)", "elemental subroutine one(x)\nreal, intent(out) :: x\nx = 1\nend subroutine", ""),
        ("call one(a)", "elemental subroutine one(x)\nreal, value :: x\nx = 1\nend subroutine", None),
        ("call one(a)", "subroutine one(x)\nreal, optional :: x(:,:,:)\nif (present(x)) x = 1\nend subroutine", ""),
        ("call two(a, a)", "subroutine two(x, y)\nreal :: x(:,:,:), y(:,:,:)\nx = y\nend subroutine", None),
        ("k = f(a)", "integer function f(x)\nreal :: x(:,:,:)\nx = 0; f = 0\nend function", None),
        (
            "do ib = 1, nb; call one(d, a(:,:,ib)); end do",
            "subroutine one(d, x)\ntype(dims_type) :: d\nreal :: x(d%klon, d%klev)\nx = 0\nend subroutine",
            "d%klon == n .and. d%klev >= nlev",
        ),
    ],
)
def test_region(region, more, expected):
    found = verdict(region=region, more=more)
    assert found == expected or sorted(found.split(" .and. ")) == sorted(expected.split(" .and. "))


def test_an_element_stands_for_its_block():
    assert verdict(COLUMNS, BLOCKS.replace("a(:,:,ib)", "a(1,1,ib)")) == ""


def test_levels_are_joined_across_the_half_levels():
    kernel = "p(k1:k2,1) = 0; do k = 1, klev; do i = k1, k2; p(i,k+1) = p(i,k); end do; end do"
    shapes = {"array": "a(n, nlev+1, nb)", "dummy": "p(klon, klev+1)"}
    assert verdict(kernel, **shapes) == ""
    assert verdict(kernel, RAGGED, **shapes, undefined_padding=True) == ENOUGH_BLOCKS


def test_a_short_last_block_is_tested_for():
    proof = proof_of(COLUMNS, RAGGED)
    assert set(proof.test().split(" .and. ")) == {ENOUGH_BLOCKS, "ng >= n*nb"}
    assert proof.padding_would_help


@pytest.mark.parametrize("last", ["min(n, ng - (ib - 1)*n)", "min(ib*n, ng) - (ib - 1)*n"])
def test_padding_in_a_loop_over_blocks(last):
    region = BLOCKS.replace("; call kernel(1, n,", f"; last = {last}; call kernel(1, last,")
    assert verdict(COLUMNS, region) == "ng >= n*nb"
    assert verdict(COLUMNS, region, undefined_padding=True) == ""


@pytest.mark.parametrize(
    "kernel", [COLUMNS.replace("k2", "k2 - 1"), COLUMNS.replace("k1", "k1 + 1"), COLUMNS + "; q = p"]
)
def test_padding_excuses_nothing_else(kernel):
    assert verdict(kernel, RAGGED, undefined_padding=True) in (None, f"{ENOUGH_BLOCKS} .and. ng >= n*nb")


def test_intent_out_counts_only_if_trusted():
    kernel = "intent(out) :: p\np(:,2:) = 0"
    assert proof_of(kernel).intent_out_would_help
    assert (verdict(kernel), verdict(kernel, intent_out=True)) == (None, "")


def test_the_read_that_needs_old_values_is_named():
    assert proof_of("p(:,1) = 0; q = p(1,1); s = p(1,klev); p = 0").read_at.code == "s = p(1,klev)"


def test_a_deep_call_chain_takes_no_stack():
    link = "subroutine s{0}(m, x)\ninteger :: m\nreal :: x(m)\n{1}\nend subroutine\n"
    chain = [link.format(depth, f"call s{depth + 1}(m, x)") for depth in range(600)] + [link.format(600, "x = 0")]
    assert verdict(region="call s0(n, a)", array="a(n)", more="".join(chain)) == ""


def test_the_test_divides_by_no_size_that_the_code_guards():
    assert "/(n + merge(1, 0, n == 0))" in verdict(COLUMNS, f"if (n > 0) then\n{RAGGED}\nend if")


def test_a_wide_call_tree_is_not_walked_to_its_end():
    leaf = "subroutine s{0}(x)\nreal :: x(:)\nx({0}) = 0\nend subroutine\n"
    calls, leaves = ("\n".join(text.format(n) for n in range(1, 51)) for text in ("call s{}(a)", leaf))
    assert verdict(region=calls, array="a(20)", more=leaves) == ""
    assert verdict(region=calls, array="a(50)", more=leaves) is None
    assert verdict(region=f"{calls}\na = 0", array="a(50)", more=leaves) == ""


def test_a_defined_assignment_between_intrinsic_types_is_no_overwrite():
    interface = "interface assignment(=)\n  module procedure clear\nend interface\n"
    clear = "subroutine clear(p, l)\nreal, intent(inout) :: p(:,:)\nlogical, intent(in) :: l\nif (l) p = 0\nend"
    assert not proof_of(f"{interface}p = flag", more=clear).holds
    assert proof_of("p = 0", more=clear).holds

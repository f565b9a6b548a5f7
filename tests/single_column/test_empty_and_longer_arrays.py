"""Sizes that rest on an empty array, and arguments that are longer than their dummies."""

from loki_offload.pipelines.scc import Scc
from support import assert_same
from support.columns import around_kernels, driver, program

FILLED = "z = 1\nps = sum(z, 2) + size(y)"
VARYING = f"""
subroutine varying(klon, n, ps)
  integer :: klon, n
  real(wp) :: ps(klon), y(klon, 2:n), z(klon, lbound(y, 2):ubound(y, 2) + 1)
  {FILLED}
end subroutine
"""
PASSING_ON = """
subroutine first(m, n, p, extra)
  integer :: m, n
  real(wp) :: p
  real(wp), optional :: extra(m, n)
  call second(m, n, p, extra)
end subroutine
subroutine second(m, n, p, extra)
  integer :: m, n
  real(wp) :: p
  real(wp), optional :: extra(m, n)
  call counts(p, extra)
end subroutine
subroutine counts(p, extra)
  real(wp) :: p
  real(wp), optional :: extra(:,:)
  if (present(extra)) p = p + size(extra) + sum(extra)
end subroutine
subroutine shorter(m, n, p, a)
  integer :: m, n
  real(wp) :: p, a(m, 0:n)
  call second(m, n, p, a)
end subroutine
real(wp) function twice(m, n, p)
  integer :: m, n
  real(wp) :: p(m, n)
  p = 2 * p
  twice = 1
end function
"""


def test_an_empty_local_goes_from_one_to_zero():
    bodies = {
        "lower": (FILLED, "real(wp) :: y(klon, klev + 3:klev), z(klon, lbound(y, 2):klev)"),
        "upper": (FILLED, "real(wp) :: y(klon, -klev), z(klon, ubound(y, 2) + klev)"),
        "growing": ("do jk = 1, 3\ncall varying(klon, jk, pq(:,jk))\nend do",),
    }
    assert_same(Scc(), *around_kernels(bodies, [VARYING]))


def test_so_does_an_empty_dummy():
    helper = f"""
    subroutine given(klon, klev, y, ps)
      integer :: klon, klev
      real(wp) :: ps(klon), y(klon, klev + 3:klev), z(klon, lbound(y, 2):klev)
      {FILLED}
    end subroutine
    """
    assert_same(Scc(), *around_kernels({"passing": ("call given(klon, klev, pq, ps)",)}, [helper]))


def test_an_optional_dummy_that_is_passed_on_ends_where_it_is_declared_to():
    calls = """
    call first(nproma, 2, ps(1,ibl), pq(:,::2,ibl))
    call first(nproma, 2, ps(2,ibl))
    call second(nproma, n, ps(3,ibl), pq(:,5:1:-2,ibl))
    call second(nproma, n, ps(4,ibl), pq(1,2,ibl))
    call second(nproma, 0, ps(5,ibl), pq(:,:,ibl))
    call shorter(nproma, 1, ps(6,ibl), pq(:,::2,ibl))
    """
    text = driver("driver", calls, declarations="integer :: n\nn = 2")
    assert_same(Scc(), program([PASSING_ON], {"driver": text}))


def test_a_call_in_an_else_if_is_tested_only_if_it_is_reached():
    body = "if (n > 4) then\nps(1,ibl) = 0\nelse if (twice(nproma, n, pq(1,2,ibl)) > 0) then\nps(1,ibl) = 1\nend if"
    assert_same(Scc(), program([PASSING_ON], {"driver": driver("driver", body, declarations="integer :: n\nn = 9")}))

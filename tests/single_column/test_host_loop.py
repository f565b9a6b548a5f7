"""The loop that repeats a block loop's index arithmetic on the host."""

import pytest

from loki_offload.pipelines.scc import Scc
from support import assert_same, refusal_of
from support.columns import CALL, driver, kernel, program

TIMER = {"timer.F90": "subroutine timer(n)\nprint *, n\nend subroutine\n"}


def timed(lines, after=""):
    body = f"{lines}\ncall timer(n)\ncall physics{CALL}\n{after}"
    drivers = {"driver": driver("driver", body, declarations="integer :: n", before="n = 0")}
    return program([kernel("physics", "ps(kidia:kfdia) = 2")], drivers, extra=TIMER)


def test_named_constructs_and_while_loops():
    lines = """
    n = 1
    grow: do while (n < icend)
      n = 2 * n
    end do grow
    pick: if (ibl == 1) then
      n = n + 1
    else if (ibl == 2) then pick
      n = n + 2
    else pick
      n = n + 3
    end if pick
    """
    assert_same(Scc(), timed(lines), disable=["timer"])


@pytest.mark.parametrize(
    "lines",
    [
        "do jk = 1, nlev\nn = jk\nif (jk > ibl) exit\nend do",
        "n = 1\nif (ibl > 1) goto 10\nn = 2\n10 continue",
        "n = n + 1",
    ],
)
def test_what_the_host_cannot_repeat_is_refused(lines):
    assert refusal_of(Scc(), timed(lines), disable=["timer"]).code == "host-call"


def test_a_later_cycle_skips_nothing_that_the_host_repeats():
    assert_same(Scc(), timed("n = ibl", after="if (ibl == 2) cycle\nps(1,ibl) = 0"), disable=["timer"])

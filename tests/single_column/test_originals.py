"""What host code goes on calling stays exactly as it was."""

import pytest

from loki_offload.pipelines.scc import Scc
from loki_offload.transformations.remove_calls import RemoveCalls
from support import assert_same
from support.columns import ARGUMENTS, CALL, around_kernels, driver, kernel, program
from support.toolchains import OPENACC

HOOKS = """
module hooks
real(8) :: gain = 2
contains
subroutine dr_hook(name)
character(*) :: name
if (name(1:1) == '+') print *, name
end subroutine
end module
"""

# Only host code calls with one column, so only there do the hooks print.
HOOK = "if (klon == 1) call dr_hook('+{}')"

GIVE_UP = """\
subroutine give_up(klon)
use hooks, only: dr_hook
if (klon == 1) call dr_hook('+give up')
if (klon == 1) write(6, *) 'gave up'
end subroutine give_up
"""

BOOST = """\
real(8) function boost(x)
use hooks, only: gain
!$loki routine seq
real(8), intent(in) :: x
boost = gain * x
end function boost
"""

OUTER = kernel(
    "outer",
    f"""
    {HOOK.format("outer")}  ! a comment
    call give_up(klon)
    if (klon == 1) write(6, *) doubled(pt(1, 1))
    call inner({ARGUMENTS})
    call internal
    contains
    subroutine internal
    {HOOK.format("internal")}
    end subroutine
    """,
    "!$loki routine vector",
    "use hooks, only: gain, dr_hook",
)
INNER = kernel(
    "inner",
    f"{HOOK.format('inner')}\ndo jl = kidia, kfdia\nps(jl) = boost(pt(jl, 1)){' + 1' * 40}\nend do",
    "real(8), external :: boost",
    "use hooks, only: dr_hook",
)
DOUBLED = "real(wp) function doubled(x)\nuse hooks\nreal(wp), intent(in) :: x\ndoubled = gain * x\nend function\n"


def test_originals_keep_their_bytes():
    drivers = {
        "first": driver("first", f"call outer{CALL}"),
        "second": driver("second", "do jl = 1, icend\nps(jl, ibl) = doubled(pt(jl, 1, ibl))\nend do"),
    }
    extra = {"hooks.F90": HOOKS, "boost.F90": BOOST, "give_up.F90": GIVE_UP}
    host = "call fill()\nif (nblk > 0) call outer(1, 1, 1, 1, pt, pq, ps)"
    files = program([OUTER, INNER, DOUBLED], drivers, extra=extra, uses="use kernels, only: outer", setup=host)
    pipeline = RemoveCalls(("give_up",), ("write(6",)) | Scc()
    options = {"toolchains": (OPENACC,), "disable": ["dr_hook"], "flags": ["-ffree-line-length-none"]}
    result = assert_same(pipeline, files, list(drivers), **options)
    assert "+give up" in result.run.stdout
    for name, originals in {"kernels": (OUTER, INNER, DOUBLED), "boost": (BOOST,), "give_up": (GIVE_UP,)}.items():
        for original in originals:
            assert original in result.files[f"{name}.F90"]


@pytest.mark.parametrize("host_call", ["", "call fill()\nif (nblk > 0) call physics(1, 1, 1, 1, pt, pq, ps)"])
def test_internal_routines_that_nothing_calls(host_call):
    body = """
    do jl = kidia, kfdia
      z(jl) = 2 * pt(jl, 1)
      ps(jl) = z(jl)
    end do
    contains
    subroutine peek
      call poke
    end subroutine
    subroutine poke
      z(1) = gain
    end subroutine
    """
    options = {"module": "real(wp) :: gain", "uses": "use kernels", "setup": host_call}
    assert_same(Scc(), *around_kernels({"physics": (body, "real(wp) :: z(klon)")}, **options), toolchains=(OPENACC,))

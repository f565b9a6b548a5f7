"""RemoveCalls and `!$loki remove` where other text still needs what goes."""

import pytest

from loki_offload import Scc
from loki_offload.transformations.remove_calls import RemoveCalls
from support import assert_same
from support.columns import around_kernels

HOOK = "module hooks\ninteger, parameter :: one = 1, two = 2\ncontains\nsubroutine tick\nend subroutine\nend module\n"
PLAIN_USE = "use hooks, only: one, tick"


@pytest.mark.parametrize("flags", [(), ("-DQUIET",)])
@pytest.mark.parametrize(
    ("use", "more"),
    [
        (PLAIN_USE, '#include "more.h"'),
        (f"#define BEAT call tick\n{PLAIN_USE}", "BEAT"),
        ("use hooks, only: two, &\n#ifndef QUIET\n  tick, &\n#endif\n  one", ""),
        ("use hooks, only: two &\n#ifndef QUIET\n  , tick &\n#endif\n  , one", ""),
        ("use hooks, only: one, &\n#ifndef QUIET\n  two, &\n#endif\n  tick", ""),
        ("use hooks, only: one &\n#ifndef QUIET\n  , two &\n#endif\n  , tick", ""),
    ],
    ids=["include", "macro", "comma after", "comma before", "no comma", "last line"],
)
def test_an_only_list_stays_whole_enough(use, more, flags):
    driver = f"subroutine driver\n{use}\nimplicit none\n#ifndef QUIET\ncall tick\n#endif\n{more}\nprint *, one\nend\n"
    files = {"hooks.F90": HOOK, "more.h": "call tick\n", "driver.F90": driver, "main.F90": "call driver\nend\n"}
    assert "QUIET\ncall tick" not in assert_same(RemoveCalls(("tick",)), files, flags=flags).files["driver.F90"]


def test_a_marked_region_may_call_an_internal_routine():
    body = """
        do jl = kidia, kfdia
          ps(jl) = ps(jl) + 1
        end do
        !$loki remove
        call dump
        !$loki end remove
        contains
        subroutine dump
          if (klon < 0) write(*, *) ps
        end subroutine
    """
    files, drivers = around_kernels({"noisy": (body,)})
    assert not assert_same(Scc(), files, drivers, emulate=True).warnings

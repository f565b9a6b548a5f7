"""A driver's work space may be a member of each element of an array, of an object, or a part of a complex scalar."""

import pytest

from loki_offload.pipelines.scc import Scc
from support import assert_same, refusal_of
from support.columns import driver, program

COLUMNS = "do jl = 1, icend\n{}\nend do\n".format
MODULE = "type pair\nreal(wp) :: a = 2, b = 3\ncontains\nprocedure :: set, both\nend type"
BOUND = (
    "subroutine set(y, n)\nclass(pair) :: y\ninteger :: n\ny%a = n\nend\n"
    "real(wp) function both(y)\nclass(pair) :: y\nboth = y%a + y%b\nend\n"
)
SET = "subroutine put(x, y)\nreal(wp) :: x\ntype(pair) :: y\ny%a = x\nend\n"
PARTS = "subroutine parts(x, c)\nreal(wp) :: x\ncomplex(wp) :: c\nc%re = x\nx = 2 * c%re\nend\n"
DECLARATIONS = "type(pair) :: y(0:nproma), own\ncomplex(wp) :: c\nc = (1, 2)"
READ = COLUMNS("ps(jl,ibl) = y(jl)%a * y(jl)%b")


def with_drivers(*bodies):
    parts = {"before": "!$loki driver-loop", "declarations": DECLARATIONS}
    drivers = {f"drive{n}": driver(f"drive{n}", body, **parts) for n, body in enumerate(bodies)}
    return program([SET, PARTS, BOUND], drivers, module=MODULE), list(drivers)


def test_parts_that_each_block_sets_are_its_own():
    files, drivers = with_drivers(
        COLUMNS("y(jl)%a = pt(jl,1,ibl)\ny(jl)%b = jl") + READ,
        "y%a = ibl\n" + READ,
        COLUMNS("call parts(ps(jl,ibl), c)"),
        "call own%set(ibl)\n" + COLUMNS("ps(jl,ibl) = own%a + own%both()"),
    )
    assert not assert_same(Scc(), files, drivers, emulate=True).warnings


@pytest.mark.parametrize(
    "body",
    [
        COLUMNS("if (pt(jl,1,ibl) > 9) y(jl)%a = ibl\ny(jl)%b = jl") + READ,
        COLUMNS("y(jl - 1)%a = ibl") + "y(icend)%b = 1\n" + READ,
        "call put(ps(1,ibl), y(ibl))\n" + READ,
        "associate (one => y(ibl))\none%a = ibl\nend associate\n" + READ,
        "if (icend > 3) c%im = ibl\nc%re = 1\nps(:,ibl) = c%im",
    ],
    ids=["some_columns", "other_columns", "one_in_a_callee", "one_by_another_name", "other_complex_part"],
)
def test_parts_that_a_block_leaves_to_the_next_are_refused(body):
    assert refusal_of(Scc(), *with_drivers(body)).code == "block-dependence"

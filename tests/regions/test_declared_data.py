"""Data that its module declares on the device is always present there, so a clause alone would move nothing."""

import re

import pytest

from loki_offload import Offload, Scc, SccOpenmp, SingleColumn
from support import assert_same, refusal_of
from support.columns import CALL, driver, kernel, program

MODULE = "real(wp) :: kept(6, 5), table(5), most\n!$acc declare create(kept, table, most)\n"
MODULE += "!$omp declare target(kept, table, most)"
SETUP = "kept = run\ntable = [(i * run, i = 1, 5)]\nmost = run"
KERNEL = kernel("physics", "do jl = kidia, kfdia\nps(jl) = ps(jl) + 1\nend do")
STORE = f"call physics{CALL}\nkept(1:icend,ibl) = kept(1:icend,ibl) + table(ibl) * ps(1:icend,ibl)"


def model(body, module=MODULE, shown="total = sum(kept) + most"):
    text = driver("driver", body, epilogue=shown)
    return program([KERNEL], {"driver": text}, module=module, uses="use kernels", setup=SETUP)


PIPELINES = {
    "data": Offload(),
    "scc": Scc(),
    "openmp": SccOpenmp(),
    "launch_alone": SingleColumn(),
    "queue": Scc(queue="thread"),
    "chunks": Scc(max_device_bytes=100_000),
}


@pytest.mark.parametrize("pipeline", PIPELINES.values(), ids=PIPELINES)
def test_arrays_move_both_ways(pipeline):
    files = model(STORE)
    if isinstance(pipeline, Offload):
        launch = "!$loki loop gang private(ibl, icend)\ndo jkglo"
        files["drivers.F90"] = files["drivers.F90"].replace("do jkglo", launch)
    assert_same(pipeline, files, emulate=True)


def test_a_table_goes_up_once():
    text = assert_same(Scc(), model(STORE), emulate=True).files["drivers.F90"]
    assert sorted(re.findall(r"update device\((.*)\)", text)) == ["kept", "table"]


def test_a_reduction_comes_back():
    assert_same(Scc(), model(f"call physics{CALL}\nmost = max(most, ps(1,ibl))"), emulate=True)


def test_an_object_with_addresses_cannot_come_back():
    module = "type box\nreal :: v(5)\nreal, pointer :: p(:)\nend type\ntype(box) :: b\n!$acc declare create(b)"
    assert refusal_of(Scc(), model(f"call physics{CALL}\nb%v(ibl) = 1", f"{MODULE}\n{module}")).code == "cannot-map"


@pytest.mark.parametrize("kind", [Offload, Scc])
def test_values_that_are_kept_over_a_time_step_are_not_overwritten(kind):
    loop = "integer :: ibl\n!$loki data\ndo ibl = 1, 3\ncall add({}(:,ibl), b(:,ibl))\nend do\n!$loki end data".format
    text = f"""\
module m
real(8) :: kept(4,3) = 2
!$acc declare create(kept)
contains
subroutine add(x, y)
real(8) :: x(4), y(4)
y = y + x
end subroutine
subroutine by_name(b)
real(8) :: b(4,3)
{loop("kept")}
end subroutine
subroutine by_dummy(a, b)
real(8) :: a(4,3), b(4,3)
{loop("a")}
end subroutine
subroutine run(a)
real(8) :: a(4,3)
kept = 3
do n = 1, 3
call by_name(a)
call by_dummy(a, kept)
end do
end subroutine
end module
"""
    main = "use m\nreal(8) :: a(4,3) = 1\ncall run(a)\nprint *, a, kept\nend\n"
    files = {"m.F90": text, "main.F90": f"program main\n{main}"}
    assert_same(kind(resident_in=("run",)), files, ["by_name", "by_dummy"], emulate=True)


GIVEN = """\
module state
real(8) :: kept(4,3) = 1, table(4,3) = 2
!$acc declare create(kept, table)
!$omp declare target(kept, table)
end module
module m
contains
subroutine add(x, y)
real(8) :: x(4), y(4)
y = y + x
end subroutine
subroutine driver(a, b)
real(8) :: a(4,3), b(4,3)
integer :: ibl
!$loki data
do ibl = 1, 3
call add(a(:,ibl), b(:,ibl))
end do
!$loki end data
end subroutine
subroutine step(x, y)
real(8) :: x(4,3), y(4,3)
call driver(b=y, a=x)
end subroutine
end module
"""


def given(calls):
    main = f"program main\nuse state\nuse m\nreal(8) :: own(4,3) = 5\n{calls}\nprint *, kept, own\nend\n"
    return {"m.F90": GIVEN, "main.F90": main}


@pytest.mark.parametrize("kind", [Offload, Scc, SccOpenmp])
def test_an_argument_moves_both_ways(kind):
    checked = assert_same(kind(), given("table = 3\ncall step(table, kept)\ncall step(kept, own)"), emulate=True)
    assert not checked.warnings


def test_only_dummies_that_get_declared_data_are_updated():
    text = assert_same(Scc(), given("call step(table, own)"), emulate=True).files["m.F90"]
    assert re.findall(r"acc update (.*)", text) == ["device(a)"]


def test_an_argument_that_is_moved_by_hand_keeps_its_values_on_the_device():
    calls = "!$acc serial\nkept = 7\n!$acc end serial\ncall step(own, kept)\n!$acc update self(kept)"
    (warning,) = assert_same(Scc(), given(calls), emulate=True).warnings
    assert (warning.code, warning.location.text) == ("declared-argument", "call step(own, kept)")


def test_an_argument_moves_within_a_time_step():
    files = given("table = 3\ncall step(table, kept)\nprint *, kept\ncall step(kept, own)")
    assert_same(Scc(resident_in=("main",)), files, emulate=True)


def test_directives_by_hand_may_know_the_data_only_as_a_dummy():
    library = "subroutine start(x)\nreal(8) :: x(4,3)\n!$acc kernels\nx = 7\n!$acc end kernels\nend\n"
    library += "subroutine fetch(x)\nreal(8) :: x(4,3)\n!$acc update self(x)\nend\n"
    calls = "!$acc update device(kept)\ncall start(kept)\ncall step(own, kept)\ncall fetch(kept)"
    files = given(calls) | {"library.F90": library}
    assert [each.code for each in assert_same(Scc(), files, emulate=True).warnings] == ["declared-argument"]

"""A launch has one data region where that is safe, and more where it is not."""

import re

import pytest

from loki_offload import Scc, SccOpenmp
from support import assert_same
from support.columns import CALL, driver, kernel, program

# Both ends are read at once, so that fusion leaves the array whole.
WORK = """do jk = 1, klev
z(kidia:kfdia,jk) = pt(kidia:kfdia,jk) + jk
end do
ps(kidia:kfdia) = z(kidia:kfdia,{}) + z(kidia:kfdia,klev)"""
KERNELS = [
    kernel("physics", WORK.format(2), "real(wp) :: z(klon, klev)"),
    kernel("deep", WORK.format(2) + "\nz(kidia:kfdia,depth) = 1", "real(wp) :: z(klon, depth)"),
    "subroutine sized(n, kidia, kfdia, klon, klev, pt, pq, ps)\ninteger, intent(in) :: n\n"
    + kernel("sized", WORK.format(2) + "\nz(kidia:kfdia,n) = 1", "real(wp) :: z(klon, n)").partition("\n")[2],
]
ELSEWHERE = "subroutine deepen()\nuse kernels, only: depth\ndepth = depth + 40\nend subroutine\n"
SECOND_LOOP = f"""
do jkglo = 1, ngptot, nproma
  ibl = (jkglo - 1) / nproma + 1
  icend = min(nproma, ngptot - jkglo + 1)
  call physics{CALL}
end do
"""
PHYSICS, SIZED, COUNT = f"call physics{CALL}", f"call sized(n, {CALL[1:]}", "integer :: n"
# Each with the number of data regions that it should have.
DRIVERS = {
    "plain": (1, PHYSICS, {}),
    "time_loop": (1, PHYSICS, {"declarations": COUNT, "before": "do n = 1, 2", "after": "end do"}),
    "host_code_first": (1, PHYSICS, {"before": "total = total + 1"}),
    "two_launches": (3, PHYSICS, {"after": SECOND_LOOP}),
    "size_set_in_region": (2, SIZED, {"declarations": COUNT, "before": "n = nlev + 90"}),
    "size_set_out_of_sight": (2, f"call deep{CALL}", {"before": "call deepen()"}),
    "launch_in_a_branch": (2, PHYSICS, {"before": "if (nblk > 1) then", "after": "end if"}),
    "launch_skipped": (2, PHYSICS, {"before": "if (nblk < 2) go to 10", "after": "10 continue"}),
}


@pytest.mark.parametrize(("pipeline", "opening"), [(Scc(), "!$acc data"), (SccOpenmp(), "!$omp target data")])
def test_work_arrays_join_the_region_of_their_launch(pipeline, opening):
    drivers = {name: driver(name, body, **parts) for name, (_, body, parts) in DRIVERS.items()}
    files = program(KERNELS, drivers, module="integer :: depth = 5", extra={"deepen.F90": ELSEWHERE})
    checked = assert_same(pipeline, files, list(drivers), emulate=True, disable=["deepen"])
    routines = dict(re.findall(r"^subroutine (\w+)(.*?)^end subroutine", checked.files["drivers.F90"], re.M | re.S))
    assert {name: routines[name].count(opening) for name in DRIVERS} == {n: each[0] for n, each in DRIVERS.items()}


def test_the_block_is_picked_by_the_drivers_own_index_only_while_that_holds_it():
    reset = f"jk = ibl\nibl = 1\n{PHYSICS.replace('ibl', 'jk')}"
    drivers = {"kept": driver("kept", PHYSICS), "reset": driver("reset", reset)}
    text = assert_same(Scc(), program(KERNELS[:1], drivers), list(drivers), emulate=True).files["drivers.F90"]
    assert re.findall(r"loki_tmp_z\(:,([^:\n]*)\)\)", text) == ["ibl", "(jkglo - 1)/nproma + 1"]

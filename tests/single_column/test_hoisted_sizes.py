"""The driver works out the size of a hoisted array only where the kernel that declares it could."""

import pytest

from loki_offload.pipelines.scc import Scc
from support import assert_same
from support.columns import ARGUMENTS, CALL, around_kernels, driver, kernel, program
from support.toolchains import OPENACC, PLAIN

MODULE = """
type scheme
  integer :: n = 3
  integer, allocatable :: counts(:)
end type
type(scheme), pointer :: radiation => null()
type(scheme) :: aerosol
real(wp), allocatable :: bands(:)
integer :: groups = 0, unset = huge(1), which = 0, choices(2) = [2, 3]
logical :: on = .false.
"""

# The schemes are off in the first three runs.
SETUP = """
if (run == 4) then
  allocate(radiation, bands(2))
  aerosol%counts = [2, 4]
  on = .true.; groups = 2; unset = 2; which = 2
end if
"""

SIZES = {
    "unassociated": "radiation%n",
    "member": "aerosol%counts(2)",
    "inquiry": "size(bands)",
    "quotient": "klev/groups",
    "element": "choices(which)",
}
WORK = "do jl = kidia, kfdia\nz(jl, :, :) = pt(jl, 1)\nps(jl) = ps(jl) + sum(z(jl, :, :))\nend do"

PROFILE = """
subroutine column(p, klev)
real(wp) :: p, z(klev, radiation%n)
z = p
p = sum(z)
end subroutine
subroutine optional_column(p, klev)
real(wp) :: p
if (on) call column(p, klev)
end subroutine
"""


def scheme(name, size):
    return kernel(name, WORK, f"real(wp) :: z(klon, {size}, {size})")


def files_and_drivers():
    kernels, calls = [PROFILE], {}
    for name, size in SIZES.items():
        # The driver cannot tell from this condition whether the scheme runs.
        kernels += [scheme(f"{name}_scheme", size), kernel(name, f"if (switch(on)) call {name}_scheme({ARGUMENTS})")]
    kernels += [
        "logical function switch(flag)\nlogical, intent(in) :: flag\nswitch = flag\nend function\n",
        scheme("vast", "unset"),
        kernel("nested", f"if (klev < 0 .or. .not. on) then\ncontinue\nelse\ncall vast({ARGUMENTS})\nend if"),
        kernel("early", f"if (.not. on) return\ncall vast({ARGUMENTS})"),
        kernel("either", f"if (on) call element_scheme({ARGUMENTS})\nif (which > 0) call element_scheme({ARGUMENTS})"),
        kernel("shares", "do jl = kidia, kfdia\ncall optional_column(ps(jl), klev)\nend do"),
        scheme("sized", "n").replace(", ps)", ", ps, n)", 1),
        kernel("maybe", f"if (present(n)) call sized({ARGUMENTS}, n)", "optional :: n").replace(", ps)", ", ps, n)", 1),
    ]
    calls = {name: f"call {name}{CALL}" for name in (*SIZES, "nested", "early", "either", "shares", "maybe")}
    calls["direct"] = "do jl = 1, icend\ncall optional_column(ps(jl, ibl), nlev)\nend do"
    drivers = {f"drive_{name}": driver(f"drive_{name}", body) for name, body in calls.items()}
    drivers["absent"] = driver("absent", f"call maybe{CALL[:-1]}, n)", declarations="integer, optional :: n").replace(
        "total)", "total, n)", 1
    )
    return program(kernels, drivers, module=MODULE, uses="use kernels", setup=SETUP), list(drivers)


@pytest.mark.parametrize(("pipeline", "toolchain"), [(Scc(), PLAIN), (Scc(vector_loop="kernel"), OPENACC)])
def test_schemes_that_are_switched_off(pipeline, toolchain):
    assert_same(pipeline, *files_and_drivers(), toolchains=(toolchain,), emulate=True)


def test_a_driver_with_its_own_names_for_intrinsics():
    own = "integer :: max, int, min0, associated, selected_int_kind"
    drivers = {"driver": driver("driver", f"if (on) call physics{CALL}", declarations=own)}
    files = program(
        [scheme("physics", "min0(klev, radiation%n)")], drivers, module=MODULE, uses="use kernels", setup=SETUP
    )
    assert_same(Scc(), files)


def test_a_private_array_of_run_time_size_within_loops_over_levels():
    columns = "do jl = kidia, kfdia\nz(m) = pt(jl, m)\npq(jl, jk) = z(m)\nend do"
    body = f"do m = 1, 2\ndo jk = 1, klev\n{columns}\nend do\nend do"
    files, drivers = around_kernels({"physics": (body, "real(wp) :: z(klev)\ninteger :: m")})
    assert not assert_same(Scc(fuse_levels=False), files, drivers, emulate=True).warnings

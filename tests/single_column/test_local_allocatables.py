"""Local allocatables and arrays of objects move to the driver, and behave as they did in the kernel's frame."""

import pytest

from loki_offload.pipelines.scc import Scc
from support import NVPTX_OPENACC, OPENMP, PLAIN, assert_same, refusal_of, run_fortran, transformed
from support.columns import around_kernels

COLUMNS = "do jl = kidia, kfdia\n{}\nend do".format
WORK = COLUMNS("z(jl, 1:klev) = pt(jl, :) + 1\npq(jl, :) = z(jl, klev:1:-1)")
LOCALS = "real(wp), allocatable :: z(:, :), w(:), v(:)\ninteger :: status, n\ncharacter(30) :: text"
SAVED = "real(wp), allocatable, save :: z(:, :)"
ONCE = "if (.not. allocated(z)) allocate(z(klon, klev))"
IF_LARGE = "if (pt(1, 1) > 9) {}".format
TELL = "ps(1) = ps(1) + merge(100, 0, {})".format

PARALLEL = {
    "guarded": (f"{ONCE}\n{WORK}\nif (allocated(z)) deallocate(z)", LOCALS),
    "in_loop": (f"do n = 1, 2\nif (.not. allocated(z)) then\nallocate(z(klon, klev))\nend if\n{WORK}\nend do", LOCALS),
    "stat": (f"status = 7\nallocate(z(klon, klev), stat=status, errmsg=text)\nif (status /= 0) return\n{WORK}", LOCALS),
    "each_column": (
        COLUMNS("allocate(w(klev), stat=status)\nw = pt(jl, :)\nps(jl) = sum(w) + status\ndeallocate(w, stat=status)"),
        LOCALS,
    ),
    "twice": (f"allocate(z(klon, klev))\n{WORK}\ndeallocate(z)\nallocate(z(klon, klev))\n{WORK}", LOCALS),
    "source": (
        "allocate(z, source=pt)\nallocate(w(0:klev), source=2.0_wp)\n" + COLUMNS("ps(jl) = z(jl, 2) + w(0)"),
        LOCALS,
    ),
    "named_count": (
        "n = kfdia - kidia + 1\nallocate(z(n, klev))\nz = pt(kidia:kfdia, :)\npq(kidia:kfdia, :) = 2 * z",
        LOCALS,
    ),
    "mold": (f"allocate(z, mold=pt(:, :))\n{WORK}", LOCALS),
    "like_another": (f"allocate(w(klev))\nallocate(z(klon, size(w)))\n{WORK}", LOCALS),
    "saved": (f"{ONCE}\n{WORK}", SAVED),
}
SERIAL = {
    "asked": (f"{IF_LARGE('allocate(w(klev))')}\n{TELL('allocated(w)')}", LOCALS),
    "fails": (f"{IF_LARGE('allocate(w(klev))')}\nallocate(w(klev), stat=status)\n{TELL('status > 0')}", LOCALS),
    "not_freed": (f"{IF_LARGE('allocate(w(klev))')}\ndeallocate(w, stat=status)\n{TELL('status > 0')}", LOCALS),
    "first_turn": (
        "do jk = 1, klev\nif (.not. allocated(w)) then\nallocate(w(2))\nw = 0\nend if\nw = w + pt(1, jk)\nend do\n"
        "ps(1) = sum(w)",
        LOCALS,
    ),
    "counted": (
        "n = count(pt(:, 1) > 9)\nallocate(w(n), z(n, 2))\nn = 0\nw = 3\nz = 1\nz(:, 2) = w\nz(2:, 1) = 5\n"
        "ps(1) = sum(z) + 100 * size(w) + ubound(z, 1)",
        LOCALS,
    ),
    "levels_from_zero": (
        "n = count(pt(:, 1) > 9)\nallocate(z(n, 0:klev))\nz = 1\nz(:, 0) = 4\nps(1) = sum(z(:, 0)) + sum(z(:, :2))",
        LOCALS,
    ),
    "varying_from_zero": (
        "n = count(pt(:, 1) > 9)\nallocate(w(0:n))\nw = 1\nw(0) = 4\nw(::2) = 7\nps(1) = sum(w(:)) + sum(w(1:))",
        LOCALS,
    ),
    "count_in_place": ("allocate(w(count(pt(:, 1) > 9)), source=2.0_wp)\nps(1) = sum(w)", LOCALS),
    "each_level": (
        "do jk = 1, klev\nallocate(w(jk))\nw = pt(1, :jk)\npq(1, jk) = sum(w)\ndeallocate(w)\nend do",
        LOCALS,
    ),
    "two_sizes": (
        "if (pt(1, 1) > 9) then\nallocate(w(2))\nelse\nallocate(w(klev))\nend if\nw = 1\nps(1) = sum(w)",
        LOCALS,
    ),
}


@pytest.mark.parametrize("shape", ["driver", "kernel"])
def test_columns_stay_parallel(shape):
    pipeline = Scc(vector_loop=shape, fuse_levels=shape == "kernel")
    assert not assert_same(pipeline, *around_kernels(PARALLEL), emulate=True).warnings


def test_status_and_bounds_are_kept():
    assert_same(Scc(), *around_kernels(SERIAL), emulate=True)


REFUSED = {
    "kept_bounds": (f"{ONCE}\nz = 1\nps(1) = sum(z)", SAVED),
    "first_call": ("if (.not. allocated(z)) then\nallocate(z(klon, klev))\nps(1) = 0\nend if", SAVED),
    "no_bound": ("n = 1\ndo while (n < ps(1))\nn = 2 * n\nend do\nallocate(w(n))\nw = 1\nps(1) = sum(w)", LOCALS),
    "grows": ("n = count(pt(1, :) > 9) / 2\nallocate(w(n))\nn = n + 1\nw = pt(1, 1:n)\nps(1) = sum(w)", LOCALS),
    "by_assignment": (f"{IF_LARGE('allocate(w(klev))')}\nw = pt(1, :)\n{TELL('allocated(w)')}", LOCALS),
    "shown_bounds": ("allocate(z(count(ps > 1), 0:klev))\nps(1) = lbound(z, 2)", LOCALS),
    "like_a_varying_one": ("allocate(w(count(ps > 1)))\nallocate(v(size(w)))\nv = 1\nps(1) = sum(v)", LOCALS),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_needs_a_real_allocation_is_refused(name):
    assert refusal_of(Scc(), *around_kernels({name: REFUSED[name]})).code == "device-cannot-run"


def test_a_saved_array_that_carries_values_is_refused():
    body = f"{ONCE}\n" + COLUMNS("ps(jl) = z(jl, 1)\nz(jl, 1) = 1")
    assert refusal_of(Scc(), *around_kernels({"physics": (body, SAVED)})).code == "block-dependence"


KEEPING = """
subroutine keep(n, m, p, q)
integer, intent(in) :: n, m
real(wp), intent(in) :: p(:, :)
real(wp), intent(inout) :: q(:, :)
real(wp), allocatable :: z(:, :)
if (m > 2) then
allocate(z(n, m))
z = q
end if
q = q * p
if (allocated(z)) q = q - z
end subroutine
"""


def keeping(levels):
    return around_kernels({"physics": (f"call keep(kfdia, {levels}, pt(:kfdia, :), pq(:kfdia, :))",)}, [KEEPING])


def test_a_copy_of_an_argument_with_an_assumed_shape():
    assert not assert_same(Scc(), *keeping("klev"), emulate=True).warnings


def test_a_copy_that_would_take_another_shape_stops_the_program():
    run = run_fortran(transformed(Scc(), *keeping("klev - 1")).files, PLAIN, check=False)
    assert run.status != 0
    assert "z must be allocated with the shape that it is assigned" in run.stderr


TYPES = """
type cell
  integer :: n = 2
  real(wp) :: w(2) = [3, 4], unset
end type
type nest
  type(cell) :: inner
end type
"""
SET, USE = "if (pt(jl, 1) > 9) y({0})%w(1) = pt(jl, 2)".format, "ps(jl) = ps(jl) + y({0})%w(1) * y({0})%n".format
OBJECTS = {
    "for_columns": (COLUMNS(SET("jl")) + "\n" + COLUMNS(USE("jl")), "type(cell) :: y(klon)"),
    "for_points": (COLUMNS(SET("jl, 2")) + "\n" + COLUMNS(USE("jl, 2")), "type(cell) :: y(klon, klev)"),
    "for_levels": ("y(2)%n = 5\n" + COLUMNS(f"{USE(1)}\n{USE(2)}"), "type(cell) :: y(klev)"),
    "nested": (
        COLUMNS("y(jl, 1)%inner%n = y(jl, 1)%inner%n + 1\nps(jl) = y(jl, 1)%inner%n"),
        "type(nest) :: y(klon, klev)",
    ),
    "allocated": ("allocate(y(klon, klev))\n" + COLUMNS(USE("jl, 1")), "type(cell), allocatable :: y(:, :)"),
}


@pytest.mark.parametrize(
    ("directive", "toolchains"), [("openacc", (PLAIN, NVPTX_OPENACC)), ("openmp", (OPENMP,))], ids=["acc", "omp"]
)
def test_arrays_of_objects_start_with_their_default_values(directive, toolchains):
    files, drivers = around_kernels({f"k_{name}": parts for name, parts in OBJECTS.items()}, module=TYPES)
    assert not assert_same(Scc(directive=directive), files, drivers, toolchains=toolchains, emulate=True).warnings


def test_a_defined_assignment_cannot_set_default_values():
    module = TYPES + "interface assignment(=)\nmodule procedure copy\nend interface"
    copy = (
        "elemental subroutine copy(a, b)\ntype(cell), intent(inout) :: a\ntype(cell), intent(in) :: b\na%n = 0\nend\n"
    )
    files, drivers = around_kernels({"physics": OBJECTS["for_points"]}, [copy], module=module)
    assert refusal_of(Scc(), files, drivers).code == "cannot-hoist"

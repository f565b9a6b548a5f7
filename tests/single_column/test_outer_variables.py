"""Variables and constants of modules and hosts reach kernels, however they are declared."""

import re

import pytest

from loki_offload.pipelines.scc import Scc, SccOpenmp
from support import assert_same, refusal_of, transformed
from support.columns import around_kernels
from support.toolchains import NVPTX_OPENACC, OPENACC, OPENMP, PLAIN

TABLES = """
module standard_kinds
use iso_fortran_env, only: dp => real64
private
public :: dp
end module
module tables
use standard_kinds
use iso_c_binding
type pair
  integer :: both(2)
end type
interface pair
  module procedure make_pair
end interface
real(dp), parameter :: weights(0:2) = [1, 2, 4]
integer, parameter :: implied(2:*) = [3, 5, 7]
character(2), parameter :: tags(2) = ['ab', 'cd']
real(dp) :: gain = 2
integer(c_int) :: offset = 3
type(pair) :: ends = pair([1, 2])
integer, allocatable :: never
contains
type(pair) function make_pair(x)
  real :: x
  make_pair%both = int(x)
end function
end module
"""

MODULE = """
use tables, only: weights, implied, tags, gain, offset, ends
type setup
  integer :: n(2)
end type
type(setup), parameter :: fixed = setup([4, 6])
type(setup), pointer :: unset => null()
real(wp), allocatable :: missing, there
real(wp), pointer :: aimed => null()
real(wp), target :: aim = 5
real(wp), protected :: guarded = 3
real(wp) :: declared, plain = 7
!$acc declare create(declared)
logical :: off = .false.
character name*3, names(2)*(2)
character(:), allocatable :: title
integer :: width = 2
"""

HELPERS = [
    """
    subroutine set_up
    there = 4; aimed => aim; declared = 6; name = 'xyz'; names = ['pq', 'rs']; title = 'four'
    end subroutine
    subroutine may_update(a, p)
    real(wp), intent(inout) :: a, p
    p = p + a
    end subroutine
    subroutine if_given(p, a)
    real(wp) :: p
    real(wp), optional :: a
    if (present(a)) p = p + a
    end subroutine
    subroutine if_allocated(p, a)
    real(wp) :: p
    real(wp), allocatable :: a
    if (allocated(a)) p = p + a
    end subroutine
    subroutine initial(p, text)
    real(wp) :: p
    character(len=width) :: text
    p = p + len(text)
    end subroutine
    """
]


def columns(*lines):
    return "\n".join(["do jl = kidia, kfdia", *lines, "end do"])


KERNELS = {
    "constants": (
        columns("jk = mod(jl, 2) + 1", "ps(jl) = weights(jk) + implied(jk + 1) + fixed%n(jk) + ichar(tags(jk)(1:1))"),
    ),
    "kinds_of_all_sorts": (columns("ps(jl) = gain + offset + ends%both(2) + declared"),),
    "switched_off": (columns("if (off) ps(jl) = missing + unset%n(1)", "ps(jl) = ps(jl) + there"),),
    "statuses": (
        columns(
            "call if_given(ps(jl), missing)",
            "call if_allocated(ps(jl), there)",
            "if (associated(pointer=aimed)) ps(jl) = ps(jl) + aimed",
        ),
    ),
    "renamed": (columns("if (allocated(other)) ps(jl) = other"), "", "use tables, only: other => never"),
    "definable": (columns("call may_update(plain, ps(jl))", "call may_update(guarded, ps(jl))"),),
    "strings": (columns("ps(jl) = ichar(name(3:3)) + ichar(names(2)(2:2))", "call initial(ps(jl), name)"),),
    "searching": (
        columns("call find(jl)", "ps(jl) = jk")
        + """
        contains
        subroutine find(i)
        integer :: i
        do jk = 1, klev - 1
          if (pt(i, jk) > 15) exit
        end do
        end subroutine
        """,
    ),
}


@pytest.mark.parametrize(
    ("pipeline", "toolchains"), [(Scc(), (PLAIN, OPENACC, NVPTX_OPENACC)), (SccOpenmp(), (OPENMP,))]
)
def test_results(pipeline, toolchains):
    options = {"module": MODULE, "extra": {"tables.F90": TABLES}, "uses": "use kernels", "setup": "call set_up"}
    files, drivers = around_kernels(KERNELS, HELPERS, **options)
    assert not assert_same(pipeline, files, drivers, toolchains=toolchains, emulate=True).warnings


@pytest.mark.parametrize(
    ("module", "setup", "value"),
    [
        ("character(len=3) :: setting", "setting = 'wet'", "merge(2, 5, setting == 'wet')"),
        ("integer, allocatable :: setting(:)", "setting = [3, 4]", "setting(2)"),
        ("integer, allocatable :: setting", "setting = 3", "merge(1, 2, allocated(setting))"),
    ],
)
def test_a_lone_variable_that_kernels_only_read_is_not_taken_for_written(module, setup, value):
    kernels = {"physics": (columns(f"ps(jl) = {value}"),)}
    files, drivers = around_kernels(kernels, module=module, uses="use kernels", setup=setup)
    result = assert_same(Scc(), files, drivers, emulate=True)
    assert not re.search(r"\b(private|copy)\([^)]*setting", "".join(result.files.values()))


def test_a_string_of_deferred_length():
    options = {"module": "character(:), allocatable :: title", "uses": "use kernels", "setup": "title = 'four'"}
    assert_same(Scc(), *around_kernels({"physics": (columns("ps(jl) = len(title) + ichar(title(2:2))"),)}, **options))


@pytest.mark.parametrize(
    ("module", "declaration", "code", "word"),
    [
        ("integer, target :: n\ninteger, pointer :: p", "if (associated(p, n)) return", "device-cannot-run", "copy"),
        ("integer :: n = 2", "character(len=n, kind=4) :: text\ntext = 4_'a'", "cannot-hoist", "length"),
        ("integer :: n = 2", "block\ncharacter :: text*(klev)\ntext = 'a'\nend block", "cannot-hoist", "length"),
    ],
)
def test_refusals(module, declaration, code, word):
    problem = refusal_of(Scc(), *around_kernels({"physics": (columns("ps(jl) = n"), declaration)}, module=module))
    assert (problem.code, problem.location.path.name) == (code, "kernels.F90")
    assert word in problem.message


@pytest.mark.parametrize("step", ["max({0}, {0})", "ior({0}, {0})"])
def test_long_chains_of_definitions(step):
    constants = [f"integer, parameter :: n{i} = {step.format(f'n{i - 1}')}" for i in range(1, 41)]
    values = [f"m{i} = {step.format(f'm{i - 1}')}" for i in range(1, 41)]
    declarations = ["integer, parameter :: n0 = 2", *constants, *(f"integer :: m{i}" for i in range(41))]
    body = "\n".join(["m0 = klev", *values, columns("pq(jl, n40) = pt(jl, m40) + pq(jl, m40)")])
    files = transformed(Scc(), *around_kernels({"physics": (body, "\n".join(declarations))})).files
    assert "loop gang vector" in files["drivers.F90"]


def test_lines_that_a_backslash_continues():
    declarations = "real(wp), parameter :: \\\n  half = 0.5d0, \\\nthird = 3 \\\n\nreal(wp) :: z\\\nwork(klon)"
    body = columns("zwork(jl) = half * \\", "  pt(jl, 1)", "ps(jl) = zwork(jl) + third")
    assert_same(Scc(), *around_kernels({"physics": (body, declarations)}))

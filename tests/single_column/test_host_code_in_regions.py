"""Host code in a region, or on behalf of a block loop, sees what the device has written, by whatever name."""

import pytest

from loki_offload.pipelines.scc import Scc
from support import OPENMP, PLAIN, assert_same, refusal_of, run_fortran, transformed
from support.columns import driver, program

MODULE = """
type :: state
  integer :: mark = 0
  integer, allocatable :: last(:)
  real(wp), allocatable :: gain(:)
  real(wp), pointer :: view(:,:) => null()
end type
type :: setting
  real(wp) :: gain = 2
end type
type, extends(setting) :: table
  real(wp) :: cells(6,5) = 1
end type
type(table), target :: tables(2)
class(setting), pointer :: chosen => null()
real(wp), pointer :: cells(:,:) => null()
integer, pointer :: marks(:) => null()
type(state), target :: shared
real(wp), allocatable, target :: store(:,:)
real(wp), allocatable :: weights(:)
real(wp), pointer :: window(:,:) => null()
integer, target :: flags(5) = 0
integer :: strikes = 0
logical :: is_ending = .false.
"""
HELPERS = """
subroutine add(n, q, p)
  integer, intent(in) :: n
  real(wp), intent(inout) :: q(n)
  real(wp), intent(in) :: p(n)
  q(1:n) = q(1:n) + p(1:n)
end subroutine
subroutine aim(pointer, array)
  real(wp), pointer :: pointer(:,:)
  real(wp), target :: array(:,:)
  pointer => array
end subroutine
function the_store() result(pointer)
  real(wp), pointer :: pointer(:,:)
  pointer => store
end function
subroutine double(n)
  integer, intent(in) :: n
  if (n < 0) print *, 'no size'
  weights = 2 * weights
end subroutine
subroutine note(n)
  integer, intent(in) :: n
  print *, flags(n)
end subroutine
subroutine resize(n)
  integer, intent(in) :: n
  if (n < 0) print *, 'no size'
  weights = spread(3.0_wp, 1, n)
end subroutine
"""
SETUP = """
if (allocated(store)) deallocate(store)
allocate(store(nproma, nblk), source=1.0_wp)
window => store
chosen => tables(2)
cells => tables(2)%cells
marks => flags
shared%view => store
shared%gain = [1, 1]
shared%last = [(0, i = 1, nblk)]
weights = [1, 1]
"""
ADD = "call add(icend, {}(:,ibl), ps(:,ibl))"
SECOND_LOOP = """
do jkglo = 1, ngptot, nproma
  ibl = (jkglo - 1) / nproma + 1
  icend = min(nproma, ngptot - jkglo + 1)
  {}
end do
"""
POINTER, ON_STORE = "real(wp), pointer :: p(:,:)", ADD.format("store")
MARK = "shared%last(ibl) = icend\nps(1,ibl) = 0"
WORK = "real(wp), target :: work(nproma, nblk)"
# The block loop, the declarations with what precedes the region, and the rest of the region.
ALIASES = {
    "from_a_call": (ADD.format("work"), f"{POINTER}\n{WORK}\nwork = 1\ncall aim(p, work)", "total = sum(p)"),
    "written": (
        ADD.format("work"),
        f"{POINTER}\n{WORK}\nwork = 1\ncall aim(p, work)",
        "p = p + 5" + SECOND_LOOP.format("call add(icend, ps(:,ibl), work(:,ibl))"),
    ),
    "from_a_function": (ON_STORE, f"{POINTER}\np => the_store()", "total = sum(p)"),
    "from_a_module": (ADD.format("work"), f"{WORK}\nwork = 1\ncall aim(window, work)", "total = sum(window)"),
    "member": (ON_STORE, "", "total = sum(shared%view)"),
    "copied_object": (ON_STORE, "type(state) :: copy\ncopy = shared", "total = sum(copy%view)"),
    "target_of_member": (ADD.format("shared%view"), "", "total = sum(store)"),
    "one_element": (
        ON_STORE,
        "real(wp), pointer :: p\ntype(state) :: copy\ncopy = shared\nif (nblk > 0) p => copy%view(1,1)",
        "if (nblk > 0) total = p",
    ),
    "object": (
        MARK,
        "type(state), pointer :: p\np => the_state()",
        "total = sum(p%last)",
    ),
    "read_before_it_is_overwritten": (
        "ps(1,ibl) = 0",
        f"{POINTER}\n{WORK}\nwork = 1\ncall aim(p, work)",
        "total = sum(p)\ndo ibl = 1, nblk\nwork(:,ibl) = 2\nend do",
    ),
    "member_of_an_element": (
        "states(ibl)%gain(1) = icend",
        "type(state) :: states(9)\ndo jk = 1, 9\nstates(jk)%gain = [1, 2]\nend do",
        "total = states(2)%gain(1)\nstates(1)%gain = [7, 8]" + SECOND_LOOP.format("ps(1,ibl) = states(ibl)%gain(2)"),
    ),
    "into_an_object": (ADD.format("tables(2)%cells"), "", "total = sum(cells)"),
    "parent_type": (
        "ps(1:icend,ibl) = tables(2)%gain",
        "",
        "chosen%gain = 7" + SECOND_LOOP.format("ps(1,ibl) = tables(2)%gain"),
    ),
    "through_two_pointers": (
        ADD.format("p"),
        f"{POINTER}, q(:,:)\n{WORK}\nwork = 1\ncall aim(q, work)\np => q",
        "total = sum(work)",
    ),
    "in_a_forall": (
        "ps(1:icend,ibl) = states(2)%gain(2)",
        "type(state) :: states(2)\nstates(1)%gain = [1, 2]\nstates(2)%gain = [1, 2]",
        "forall (jl = 1:2) states(jl)%gain = [3, jl + 4]" + SECOND_LOOP.format("ps(1,ibl) = states(2)%gain(2)"),
    ),
    "doubled_by_a_callee": (
        "ps(1,ibl) = weights(2)",
        "",
        "call double(2)" + SECOND_LOOP.format("ps(2,ibl) = weights(1)"),
    ),
    "same_shape": (
        "ps(1:icend,ibl) = weights(2) + shared%gain(1)",
        "",
        "weights = spread(3.0_wp, 1, 2)\nweights = weights + [1, 2]\nif (nblk > 1) shared%gain = weights(2:1:-1)"
        + SECOND_LOOP.format("ps(1,ibl) = weights(1) + 10 * shared%gain(1)"),
    ),
}
THE_STATE = "function the_state() result(pointer)\ntype(state), pointer :: pointer\npointer => shared\nend function\n"


def files_of(cases, helpers=""):
    drivers = {
        name: driver(name, body, declarations=declarations, after=after)
        for name, (body, declarations, after) in cases.items()
    }
    files = program([HELPERS, THE_STATE, helpers], drivers, module=MODULE, uses="use kernels", setup=SETUP)
    return files, list(drivers)


@pytest.mark.parametrize("name", ALIASES)
@pytest.mark.parametrize(("directive", "toolchain"), [("openacc", PLAIN), ("openmp", OPENMP)])
def test_results(directive, toolchain, name):
    files, drivers = files_of({name: ALIASES[name]})
    assert_same(Scc(directive=directive), files, drivers, toolchains=[toolchain], emulate=True)


@pytest.mark.parametrize(
    "parts",
    [
        {
            "declarations": f"{POINTER}\ncall choose()",
            "after": "total = sum(p)",
            "epilogue": "contains\nsubroutine choose()\np => store\nend subroutine",
        },
        {"declarations": "associate (v => the_store())", "after": "total = sum(v)", "epilogue": "end associate"},
        {"declarations": "real(wp), target :: t\nt = 0", "before": "do while (t < 2)\nt = t + 1", "after": "end do"},
    ],
)
def test_what_stands_around_the_region(parts):
    text = driver("driver", ADD.format("window"), **parts)
    files = program([HELPERS], {"driver": text}, module=MODULE, uses="use kernels", setup=SETUP)
    assert_same(Scc(), files, emulate=True)


@pytest.mark.parametrize(
    ("declarations", "after"),
    [
        (f"{POINTER}\n{WORK}\nwork = 1\np => work", "total = sum(p)"),
        (f"{POINTER}\nallocate(p(2,2), source=1.0_wp)", "total = sum(p)"),
        ("", "total = sum(shared%last)"),
        ("", "weights = weights + 1"),
    ],
)
def test_other_memory_needs_no_update(declarations, after):
    files, drivers = files_of({"driver": ("store(1,ibl) = weights(1)", declarations, after)})
    text = transformed(Scc(), files, drivers).files["drivers.F90"]
    assert "self(store" not in text
    assert "error stop" not in text


@pytest.mark.parametrize(
    ("statement", "name"),
    [("weights = [1, 2, 3]", "weights"), ("shared%gain = [1, 2, 3]", "shared%gain"), ("p%gain = [1, 2, 3]", "p%gain")],
)
def test_a_new_allocation_of_mapped_data_stops_the_program(statement, name):
    body = "ps(1:icend,ibl) = weights(2) + shared%gain(2)"
    files, drivers = files_of(
        {"driver": (body, "type(state), pointer :: p\np => the_state()", statement + SECOND_LOOP.format(body))}
    )
    run = run_fortran(transformed(Scc(), files, drivers).files, PLAIN, check=False)
    assert run.status
    assert f"{name} must be allocated with the shape" in run.stderr


@pytest.mark.parametrize("statement", ["call resize(2)", "own = [1, 2]" + SECOND_LOOP.format("ps(1,ibl) = own(1)")])
def test_an_allocation_that_cannot_be_kept_in_place_is_refused(statement):
    files, drivers = files_of({"driver": ("ps(1,ibl) = weights(2)", "real(wp), allocatable :: own(:)", statement)})
    assert refusal_of(Scc(), files, drivers).code == "moves-in-region"


def abort(text, before=""):
    lines = [before, f"open(9, status='scratch')\nprint *, {text}", "stop 3"]
    return "\n".join(["subroutine give_up()", *lines, "end subroutine\n"])


@pytest.mark.parametrize(
    ("write", "routine"),
    [
        ("shared%last(ibl) = icend", abort("shared%last")),
        ("flags(ibl) = icend", abort("flags")),
        ("flags(ibl) = icend", abort("marks")),
        ("strikes = strikes + 1", abort("strikes")),
        ("call strike()", abort("strikes", "strikes = strikes + 1")),
    ],
)
def test_an_abort_routine_cannot_read_what_the_device_writes(write, routine):
    helpers = routine + "subroutine strike()\nstrikes = strikes + 1\nend subroutine\n"
    files, drivers = files_of({"driver": (f"{ON_STORE}\n{write}\nif (ibl == 9) call give_up()", "", "")}, helpers)
    assert refusal_of(Scc(), files, drivers).code == "block-dependence"


def test_an_abort_routine_keeps_its_own_state():
    routine = abort("flags, shared%mark", "if (is_ending) stop 4\nis_ending = .true.")
    files, drivers = files_of({"driver": (f"{ON_STORE}\n{MARK}\nif (ibl == 9) call give_up()", "", "")}, routine)
    assert not assert_same(Scc(), files, drivers).warnings


@pytest.mark.parametrize(
    "second", ["jk = shared%last(ibl)\nps(1,ibl) = jk", "do jk = 1, shared%last(ibl)\nps(1,ibl) = jk\nend do"]
)
def test_the_host_cannot_repeat_what_rests_on_a_member_that_the_device_writes(second):
    after = SECOND_LOOP.format(second) + "total = jk"
    files, drivers = files_of({"driver": (MARK, "jk = 0", after)})
    assert refusal_of(Scc(), files, drivers).code == "block-dependence"


def test_a_disabled_routine_cannot_read_what_the_device_writes():
    files, drivers = files_of({"driver": (f"{ON_STORE}\nflags(ibl) = icend\ncall note(ibl)", "", "")})
    assert refusal_of(Scc(), files, drivers, disable=["note"]).code == "host-call"

"""Forms of host code between the drivers that the generated loops lack, and what is refused."""

from dataclasses import dataclass

import pytest

from loki_offload import DataOffload, Offload, Scc, Transformation
from support import refusal_of, run_emulated, run_fortran, transformed
from time_loops.library import LIBRARY

PROGRAM = """\
module steps
  use loop_kernels
  use loop_host
  implicit none
  {module}
contains
  subroutine driver(x, y)
    real(8), intent(in) :: x(nproma, nlev, nblk)
    real(8), intent(inout) :: y(nproma, nlev, nblk)
    integer :: ibl
    !$loki data
    do ibl = 1, nblk
      call mix(1, nproma, nproma, nlev, x(:,:,ibl), y(:,:,ibl))
    end do
    !$loki end data
  end subroutine
  {routines}
  subroutine run(a, b)
    real(8) :: a(nproma, nlev, nblk), b(nproma, nlev, nblk)
    integer :: n, i
    {declared}
    do n = 1, 4
      call driver(a, b)
      {step}
    end do
    {end}
  end subroutine
end module
program main
  use steps
  real(8) :: a(nproma, nlev, nblk), b(nproma, nlev, nblk)
  a = ramp(1); b = ramp(2); outer = ramp(3)
  call driver(b, a)
  call run(a, b)
  call driver(b, a)
  call run(b, a)
  {main}
  print *, checksum(a), checksum(b), checksum(outer)
end program
"""
ARRAY = "(nproma, nlev, nblk)"
KEPT = f"real(8), target :: kept{ARRAY} = 1\n"
SHOWING = "type showing\nreal(8), pointer :: v(:,:,:) => null()\nend type\n"
KEEPING = Offload(resident_in=("run",))
FORMS = {
    "internal_routine": {
        "step": "call inner()",
        "end": "contains\nsubroutine inner()\nif (n > 1) a = a + b\nend subroutine",
    },
    "driver_in_internal_routine": {
        "declared": f"real(8) :: z{ARRAY}",
        "step": "z = n\ncall inner()\nprint *, z(1,1,1)",
        "end": "contains\nsubroutine inner()\ncall driver(b, z)\nend subroutine",
    },
    "preprocessor": {"step": "do i = 1, 2\n#ifdef NEVER\nprint *, a\n#else\nb(i,1,1) = 0\n#endif\nend do"},
    "declarations_in_a_branch": {
        "routines": f"subroutine peek(x)\nreal(8) :: x{ARRAY}\n#ifndef NEVER\ninteger :: k\nk = 1\n"
        f"if (k > 0) print *, x(k,1,1)\n#endif\nend subroutine",
        "step": "call peek(b)",
    },
    "labelled_loop": {"step": "do 10 i = 1, 2\nif (i == 2) go to 10\n10 b(i,1,1) = b(1,i,2)"},
    "jump_back": {"step": "i = 0\n20 print *, b(1,1,1)\ncall driver(a, b)\ni = i + 1\nif (i < 2) go to 20"},
    "while_with_cycle": {
        "step": "i = 0\ndo while (b(1,1,1) > 100 .and. i < 3)\ni = i + 1\ncall driver(a, b)\nif (i == 1) cycle\nend do"
    },
    "forall": {"step": "forall (i = 1:nproma) a(i,1,1) = b(i,2,2)"},
    "workshare": {"step": "!$omp parallel workshare\na = a + 1\nb = b + a\n!$omp end parallel workshare"},
    "collapsed": {
        "declared": "integer :: j",
        "step": "!$omp parallel do collapse(2)\ndo j = 1, 2\ndo i = 1, 2\nif (n > 1) call bump(b(i,j,1))\nend do\n"
        "end do",
    },
    "firstprivate": {"step": "!$omp parallel firstprivate(b) num_threads(1)\nprint *, b(1,1,1)\n!$omp end parallel"},
    "internal_file": {
        "declared": "character(len=9) :: text",
        "step": "write(text, '(f9.1)') b(1,1,1)\nread(text, *) a(2,2,2)",
    },
    "namelist": {"declared": "namelist /state/ b", "step": "write(*, nml=state)"},
    "statement_function": {"declared": "real(8) :: at\nat(i) = b(i,1,1)", "step": "print *, at(2)"},
    "hidden_intrinsics": {
        "declared": "real(8), allocatable :: z(:,:,:)\ninteger :: allocated",
        "step": "z = b\nallocated = 1\ncall driver(a, z)\nprint *, z(allocated,1,1)",
    },
    "names_taken": {
        "declared": "integer :: loki_bytes, loki_host_reads",
        "step": "loki_bytes = 1\nprint *, b(loki_bytes,1,1)",
    },
    "common": {
        "routines": f"subroutine peek()\nreal(8) :: w{ARRAY}\ncommon /c/ w\nprint *, w(1,1,1)\nend subroutine",
        "declared": f"real(8) :: z{ARRAY}\ncommon /c/ z",
        "step": "if (n == 1) z = 1\ncall driver(b, z)\ncall peek()",
    },
    "equivalence": {
        "declared": f"real(8) :: z{ARRAY}, flat(36)\nequivalence (z, flat)",
        "step": "if (n == 1) z = 1\ncall driver(b, z)\nprint *, checksum(reshape(flat, shape(z)))",
    },
    "block": {"step": f"block\nreal(8) :: z{ARRAY}\nz = n\ncall driver(b, z)\ncall driver(z, b)\nend block"},
    "function_with_driver": {
        "routines": f"real(8) function after(x, y)\nreal(8) :: x{ARRAY}, y{ARRAY}\ncall driver(x, y)\n"
        f"after = y(1,1,1)\nend function",
        "step": "if (after(b, a) > 300) a(1,1,1) = 0",
    },
    "result_on_the_device": {
        "routines": f"function made(x)\nreal(8) :: x{ARRAY}, made{ARRAY}\nmade = 1\ncall driver(x, made)\nend function",
        "step": "a = made(b)",
    },
    "recursion": {
        "routines": f"recursive subroutine deep(k, x)\ninteger :: k\nreal(8) :: x{ARRAY}, z{ARRAY}\nz = k\n"
        f"call driver(x, z)\n"
        "if (k > 0) call deep(k - 1, z)\ncall driver(z, x)\nend subroutine",
        "step": "call deep(2, b)",
    },
    "sequence_association": {
        "routines": "subroutine flat(v)\nreal(8) :: v(12)\nif (v(1) > 0) v(12) = 3\nend subroutine",
        "step": "call flat(b(1,1,2))",
    },
    "automatic_size": {
        "routines": f"subroutine sized(x)\nreal(8) :: x{ARRAY}, z(1 + mod(int(x(1,1,1)), 7))\n"
        f"if (x(1,1,1) >= 0) print *, size(z)\nend subroutine",
        "step": "call sized(b)",
    },
    "intent_out_allocatable": {
        "routines": "subroutine anew(x)\nreal(8), allocatable, intent(out) :: x(:,:,:)\nif (.true.) x = ramp(5)\n"
        "end subroutine",
        "step": "call driver(b, outer)\nif (n == 2) call anew(outer)",
    },
    "renamed_module_array": {
        "routines": "subroutine peek()\nuse loop_host, only: other => outer\nprint *, other(1,1,1)\nend subroutine",
        "step": "call driver(b, outer)\ncall peek()",
    },
    "finaliser_and_operator": {
        "module": "type owner\nreal(8), allocatable :: v(:,:,:)\ncontains\nfinal :: bye\nend type\n"
        "interface operator(.top.)\nmodule procedure top\nend interface",
        "routines": "subroutine bye(self)\ntype(owner) :: self\nif (allocated(self%v)) print *, self%v(1,1,1)\n"
        "end subroutine\n"
        "real(8) function top(self)\ntype(owner), intent(in) :: self\ntop = maxval(self%v)\nend function\n"
        f"subroutine owning(x)\nreal(8) :: x{ARRAY}\ntype(owner) :: o\no%v = x\ncall driver(x, o%v)\nprint *, .top. o\n"
        "call driver(x, o%v)\nend subroutine",
        "step": "call owning(b)",
    },
    "type_bound": {
        "module": "type model\nreal(8), allocatable, private :: v(:,:,:)\ncontains\nprocedure :: advance, peek\n"
        "end type",
        "routines": f"subroutine advance(self, x)\nclass(model) :: self\nreal(8) :: x{ARRAY}\n"
        "if (.not. allocated(self%v)) self%v = x\ncall driver(x, self%v)\nend subroutine\n"
        "pure real(8) function peek(self)\nclass(model), intent(in) :: self\npeek = self%v(1,1,1)\nend function",
        "declared": "type(model) :: models(2)",
        "step": "do i = 1, 2\ncall models(i)%advance(b)\nend do\nprint *, (models(i)%peek(), i = 1, 2)",
    },
    "pointer_function": {
        "module": f"real(8), target :: kept{ARRAY} = 1",
        "routines": "function shown()\nreal(8), pointer :: shown(:,:,:)\nif (.true.) shown => kept\nend function",
        "step": "call driver(b, kept)\nprint *, sum(shown())",
    },
    "procedure_pointer": {
        "declared": "procedure(driver), pointer :: work",
        "step": "work => driver\ncall work(b, a)\nprint *, a(1,1,1)",
    },
    "c_address": {
        "routines": "subroutine raw(where)\nuse iso_c_binding\ntype(c_ptr) :: where\nreal(8), pointer :: v(:)\n"
        "call c_f_pointer(where, v, [36])\nv(3) = v(4)\nend subroutine",
        "declared": f"real(8), target :: z{ARRAY}",
        "step": "if (n == 1) z = 1\ncall driver(b, z)\nblock\nuse iso_c_binding\ncall raw(c_loc(z))\nend block\n"
        "call driver(z, b)",
    },
    "handwritten_directives": {
        "step": "!$acc parallel loop copy(b)\ndo i = 1, nproma\nb(i,1,1) = b(i,2,1)\nend do\nprint *, b(1,1,1)"
    },
    "function_of_what_is_overwritten": {
        "routines": f"function smooth(x)\nreal(8) :: x{ARRAY}, smooth{ARRAY}\nsmooth = x\n"
        "if (x(1,1,1) > 0) smooth = x + 1\nend function",
        "step": "b = smooth(b)",
    },
    "function_that_sends_up_what_is_stored": {
        "routines": f"real(8) function first(x)\nreal(8) :: x{ARRAY}, z{ARRAY}\nz = 1\ncall driver(x, z)\n"
        "first = z(1,1,1)\nend function",
        "step": "a(1,1,1) = first(a)",
    },
    "labelled_time_loops": {
        "declared": "integer :: j",
        "step": "do 10 i = 1, 2\ncall driver(a, b)\n10 print *, b(1,1,1)\n"
        "do 20 i = 1, 2\ncall driver(a, b)\ndo 20 j = 1, 2\n20 a(j,1,1) = b(j,1,1)",
    },
    "default_none": {
        "routines": "real(8) function look(k)\ninteger :: k\nlook = outer(k,1,1)\nend function",
        "declared": "real(8) :: r(4)",
        "step": "call driver(b, outer)\n!$omp parallel default(none) shared(r)\n!$omp do\ndo i = 1, 4\n"
        "r(i) = look(i)\nend do\n!$omp end parallel\nprint *, r",
    },
    "allocation_moved_and_freed": {
        "routines": "subroutine steal(u)\nreal(8), allocatable, dimension(:,:,:) :: u, w\ncall move_alloc(u, w)\n"
        "if (.true.) print *, w(1,1,1)\nend subroutine",
        "step": "call driver(b, outer)\ncall steal(outer)\nouter = ramp(n)",
    },
    "members_of_an_extension": {
        "module": "type base\ncontains\nprocedure :: advance => idle\nend type\ntype, extends(base) :: scheme\n"
        "real(8), allocatable :: v(:,:,:)\ncontains\nprocedure :: advance\nend type",
        "routines": f"subroutine idle(self, x)\nclass(base) :: self\nreal(8) :: x{ARRAY}\nend subroutine\n"
        f"subroutine advance(self, x)\nclass(scheme) :: self\nreal(8) :: x{ARRAY}\ncall driver(x, self%v)\n"
        "call driver(self%v, x)\nend subroutine",
        "declared": "class(base), allocatable :: one, copy",
        "step": "allocate(one, source=scheme(ramp(n)))\ncall one%advance(b)\nallocate(copy, source=one)\n"
        "call copy%advance(b)\ndeallocate(one, copy)",
    },
    "module_array_from_far_above": {
        "routines": f"subroutine model(x, y)\nreal(8) :: x{ARRAY}, y{ARRAY}\ncall run(x, y)\nend subroutine",
        "step": "print *, outer(1,1,1)",
        "main": "call model(a, outer)",
    },
    "condition_after_one_with_a_driver": {
        "routines": f"logical function failed(x, y)\nreal(8) :: x{ARRAY}, y{ARRAY}\ncall driver(x, y)\n"
        "failed = .false.\nend function",
        "step": "if (failed(a, b)) then\nstop\nelse if (mod(b(1,1,1), 2d0) > 0) then\nprint *, n\nend if",
    },
    "store_through_a_copied_object": {
        "module": KEPT + SHOWING,
        "routines": "subroutine nudge(o)\ntype(showing) :: o, own\nown = o\nown%v(1,1,1) = 7\nend subroutine",
        "declared": "type(showing) :: o",
        "step": "o%v => kept\ncall driver(b, kept)\ncall nudge(o)\ncall driver(kept, b)",
    },
    "name_for_a_pointer_function": {
        "module": KEPT,
        "routines": "function shown()\nreal(8), pointer :: shown(:,:,:)\nshown => kept\nend function",
        "step": "associate (z => shown())\ncall driver(b, kept)\nprint *, z(1,1,1)\nend associate",
    },
    "pointer_saved_before_the_loop": {
        "routines": "subroutine watch(x)\nreal(8), target, optional :: x(:,:,:)\n"
        "real(8), pointer :: p(:,:,:) => null()\nif (present(x)) p => x\n"
        "if (associated(p)) print *, p(1,1,1)\nend subroutine",
        "module": KEPT,
        "step": "call driver(b, kept)\ncall watch()",
        "main": "call watch(kept)\ncall run(a, b)",
    },
    "scalar_member_changed_after_a_driver": {
        "module": "type(tuning_type) :: tuning",
        "routines": f"subroutine tune(y)\nreal(8) :: y{ARRAY}\ninteger :: ibl\n!$loki data\ndo ibl = 1, nblk\n"
        "call tuned(1, nproma, nproma, nlev, tuning, y(:,:,ibl))\nend do\n!$loki end data\nend subroutine\n"
        f"subroutine adapt(y, weight)\nreal(8) :: y{ARRAY}, weight\ncall tune(y)\nweight = weight + 1\nend subroutine",
        "step": "call adapt(b, tuning%weight)\ncall tune(b)",
    },
    "pointer_that_is_unset_while_its_flag_is_off": {
        "module": KEPT + SHOWING + "type scheme\nlogical :: on\ntype(showing), pointer :: p\nend type",
        "routines": "subroutine clear(o, i)\ntype(scheme) :: o\ninteger :: i\nif (o%on) o%p%v(i,1,1) = 0\n"
        "end subroutine",
        "declared": "type(scheme) :: o\ninteger(8) :: junk(2) = 64",
        "step": "o = transfer(junk, o)\no%on = .false.\ncall driver(b, kept)\n"
        "do i = 1, 2\nif (o%on) o%p%v(i,1,1) = 0\nend do\ncall driver(b, kept)\ndo i = 1, 2\ncall clear(o, i)\nend do",
    },
    "cray_pointer": {
        "declared": "real(8) :: flat(36)\npointer (address, flat)",
        "step": "address = loc(b)\ncall driver(a, b)\nprint *, flat(2)",
    },
    "nested_roots": {
        "routines": f"subroutine inner(x, y)\nreal(8) :: x{ARRAY}, y{ARRAY}\ncall driver(x, y)\nend subroutine",
        "step": "call inner(b, a)\nprint *, a(1,1,1)",
    },
}


def program(**parts):
    text = PROGRAM.format(**dict.fromkeys(("module", "routines", "declared", "step", "end", "main"), "") | parts)
    return {name: LIBRARY[name] for name in ("loop_kernels.F90", "loop_host.F90")} | {"steps.F90": text}


def check(pipeline, files, unseen=None, spoil=lambda text: text):
    """Gives the warnings."""
    drivers = ("driver", "tune") if "subroutine tune(" in files["steps.F90"] else ("driver",)
    result, flags = transformed(pipeline, files, drivers), ["-std=legacy", "-ffree-line-length-none", "-fcray-pointer"]
    made = {name: spoil(text) for name, text in result.files.items()} | (unseen or {})
    extra = {name: text for name, text in (unseen or {}).items() if text not in files.values()}
    run = run_emulated(made, drivers, disable=["loki_residency"], flags=flags)["memory"]
    assert run.stdout == run_fortran(files | extra, flags=flags).stdout, run.stderr + made["steps.F90"]
    return result.warnings


@pytest.mark.parametrize("name", FORMS)
def test_results_stay(name):
    check(Offload(resident_in=("run", "inner") if name == "nested_roots" else ("RUN",)), program(**FORMS[name]))


def test_the_emulated_device_shows_a_dropped_update_across_routines():
    files = program(
        routines=f"subroutine peek(x)\nreal(8) :: x{ARRAY}\nif (.true.) print *, x(1,1,1)\nend subroutine",
        step="call peek(b)",
    )
    check(KEEPING, files)
    with pytest.raises(AssertionError):
        check(KEEPING, files, spoil=lambda text: text.replace("call loki_host_reads(loki_bytes(x))", ""))


TEAMS = {
    "master": "!$omp parallel\n!$omp master\n{0}\n!$omp end master\n{1}\n!$omp end parallel",
    "sections": "!$omp parallel sections\n!$omp section\n{0}\n!$omp section\n{1}\n!$omp end parallel sections",
    "private": "!$omp parallel private(b)\nb = 0\n!$omp end parallel\n{1}",
}


@pytest.mark.parametrize("team", TEAMS.values(), ids=TEAMS)
def test_a_download_by_one_thread_or_of_its_own_copy_serves_no_other(team):
    """A run would show the race only now and then."""
    files = program(declared="real(8) :: r(2)", step=team.format("r(1) = b(1,1,1)", "r(2) = b(2,1,1)"))
    assert "call loki_host_reads(loki_bytes(b))\nr(2) =" in transformed(KEEPING, files).files["steps.F90"]


MPI = {
    "mpi.F90": """\
module in_flight
  real(8), pointer :: buffer(:)
end module
subroutine mpi_irecv(v)
  use in_flight
  real(8), target :: v(36)
  buffer => v
end subroutine
subroutine mpi_wait()
  use in_flight
  buffer(1) = 77
end subroutine
subroutine mpi_recv_init(v)
  use in_flight
  real(8), target :: v(36)
  buffer => v
end subroutine
subroutine mpi_start()
  call mpi_wait()
end subroutine
subroutine mpi_bcast(v)
  real(8) :: v(36)
  v(2) = v(3)
end subroutine
"""
}


def test_a_message_may_arrive_after_a_driver_has_used_its_buffer():
    check(KEEPING, program(step="call mpi_irecv(a)\ncall driver(a, b)\ncall mpi_wait()"), MPI)


def test_a_persistent_request_uses_a_buffer_that_was_named_before():
    check(KEEPING, program(step="if (n == 1) call mpi_recv_init(a)\ncall driver(b, a)\ncall mpi_start()"), MPI)


def test_a_blocking_call_concerns_only_its_arguments():
    assert not check(KEEPING, program(step="call driver(b, outer)\ncall mpi_bcast(b)"), MPI)


def test_a_callee_without_source_is_named_once():
    files = program(step="call driver(b, outer)\ncall radiation()\ncall radiation()")
    (warning,) = transformed(KEEPING, files).warnings
    assert (warning.code, warning.location.text.strip()) == ("leaves-device", "call radiation()")
    assert not transformed(Offload(resident_in=("run",), self_contained=("radia*",)), files).warnings


@dataclass(frozen=True)
class PlugIn(Transformation):
    pass


@pytest.mark.parametrize(
    "pipeline",
    [
        Scc(resident_in=("run",), suffix="_gpu"),
        DataOffload(resident_in="run") | PlugIn(),
        Scc(resident_in=("run",), devices="rank"),
    ],
    ids=["suffix", "plug-in", "rank"],
)
def test_other_steps_leave_it_in_force(pipeline):
    files = program(step="if (n == 2) a = b")
    assert "call loki_hold(" in transformed(pipeline, files).files["steps.F90"]
    check(pipeline, files, {"original.F90": files["loop_kernels.F90"]} if getattr(pipeline, "suffix", "") else {})


def test_it_is_off_by_default():
    assert "loki_residency.F90" not in transformed(Offload(), program()).files


def test_a_misspelt_routine_is_refused():
    error = refusal_of(Offload(resident_in=("runn",)), program())
    assert (error.code, error.help) == ("missing-routine", "did you mean `run`?")


def test_a_routine_without_drivers_gets_a_warning():
    assert [each.code for each in transformed(Offload(resident_in=("ramp",)), program()).warnings] == ["no-region"]


def test_a_routine_that_cannot_take_calls_is_refused():
    files = program(step='#include "part.h"'.join("\n\n")) | {"part.h": "b = b + 1\n"}
    assert refusal_of(KEEPING, files).code == "cannot-keep"


def test_a_budget_is_refused():
    with pytest.raises(ValueError, match="max_device_bytes"):
        Scc(resident_in=("run",), max_device_bytes="1GB")


OUTSIDE = {
    "outside.F90": """\
module outside
  integer, parameter :: wide = 8
  character(*), parameter :: title = 'step'
  real(8), pointer :: watched(:,:,:)
  type pair
    real(8) :: low, high
  end type
  interface half
    module procedure halved
  end interface
contains
  real(8) function halved(x)
    real(8) :: x
    halved = x / 2
  end function
  real(8) function clock()
    clock = 3
  end function
end module
"""
}


def test_names_from_a_module_without_source():
    """Only the compiler can tell its constants, functions and types from its arrays."""
    files = program(
        module="real(8), target :: kept(nproma, nlev, nblk) = 1",
        step="call driver(b, kept)\ncall look(n)",
        routines="subroutine look(n)\nuse outside, only: wide, title, watched, pair, half, halved, clock\n"
        "use iso_fortran_env, only: output_unit, real64\ninteger :: n\ntype(pair) :: p\nwatched => kept\n"
        "if (n == 1) write(output_unit, *) title, title(1:2), real(n, wide), real(n, real64), 1.0_wide\n"
        "if (n == 2) print *, half(1d0), halved(2d0), clock()\nif (n == 3) p = pair(1, 2)\n"
        "if (n == 4) print *, watched(1,1,1)\nend subroutine",
    )
    check(KEEPING, files, OUTSIDE)
    made = transformed(KEEPING, files).files["steps.F90"]
    assert [name for name in ("wide", "output_unit", "real64") if f"loki_bytes({name})" in made] == ["wide"]

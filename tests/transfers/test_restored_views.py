"""Views are restored, and read-only fields outdated, only where something can use them."""

import re

import pytest

from loki_offload.transformations.data_offload import DataOffload
from loki_offload.transformations.field_offload import FieldOffload
from support import assert_same, run_fortran, transformed
from support.compiling import stand_in_files
from support.drivers import block_loop, program

FIELD = 288  # bytes of T or Q
OFFLOAD = FieldOffload(("state_type",)) | DataOffload(remove_openmp=True)
WORK = "call st%update_view(ibl)\ncall kernel(nproma, nlev, st%t, st%q)"
CALL = "call driver(nblk, st, tend, pt, pq)"
MAIN = """\
program main
use parkind1, only: jprb
use field_factory_module, only: field_new
use sample_mod
use state_mod
use driver_mod, only: driver
type(state_type) :: st, tend, copy
real(kind=jprb) :: pt(nproma, nlev, nblk), pq(nproma, nlev, nblk)
real(kind=jprb), target :: wrapped(nproma, nlev, nblk)
real(kind=jprb), pointer :: host(:,:,:), part(:,:)
call make_state(st, 1)
{setup}
do i = 1, 3
{step}
end do
call show_state('st', st)
contains
subroutine advance(given)
  real(kind=jprb), optional :: given(:,:)
  {call}
  if (present(given)) given = given + 1
end subroutine
subroutine report(group)
  type(state_type) :: group
  {report}
end subroutine
end program
"""
UPDATE = "call st%update_view(2)"
# What the main program does first and in each step, and how often T then goes to the device.
CALLERS = {
    "nothing": ("", CALL, 1),
    "call_chain": ("", "call advance()", 1),
    "own_update": ("", f"{CALL}\nif (i < 3) cycle\n{UPDATE}\nprint *, st%q", 1),
    "own_update_in_callee": ("", f"{CALL}\nif (i == 3) call report(st)", 1),
    "fetches_and_writes": ("", f"{CALL}\nif (i == 1) then\ncall st%f_t%get_host_data_rdwr(host)\nhost = 2\nend if", 2),
    "reads_view": ("", f"{CALL}\nprint *, st%q", 3),
    "reads_in_next_step": (UPDATE, f"print *, st%q\n{CALL}", 3),
    "update_before_call": ("", f"{UPDATE}\ncall advance()\nprint *, st%q", 3),
    "update_on_one_path": ("", f"{CALL}\nif (i == 2) {UPDATE}\nprint *, st%q", 3),
    "associate": ("", f"{CALL}\nassociate (q => st%q)\n{UPDATE}\nprint *, q\nend associate", 3),
    "copies_group": ("", f"{CALL}\ncopy = st\nprint *, copy%q", 3),
    "old_copy": (f"{UPDATE}\ncopy = st", f"{CALL}\ncopy%t = i", 3),
    "old_pointer": (f"{UPDATE}\npart => st%t", f"{CALL}\npart = i", 3),
    "old_host_pointer": ("call st%f_t%get_host_data_rdwr(host)", f"{CALL}\nhost = i", 3),
    "wrapped_array": ("wrapped = 1\ncall field_new(st%f_t, data=wrapped)", f"{CALL}\nwrapped = i", 3),
    "view_as_argument": ("", f"{UPDATE}\ncall advance(st%t)", 3),
}


def files_for(setup, step, body=None, report="call group%update_view(1)\nprint *, group%q"):
    main = MAIN.format(setup=setup, step=step, call=CALL, report=report)
    return program(body or block_loop(WORK)) | {"main.F90": main}


def uploads_of_t(run):
    """Q is written, and so goes up in each of the three steps."""
    return run.bytes_to_device / FIELD - 3


@pytest.mark.parametrize("name", CALLERS)
def test_callers_among_the_sources(name):
    setup, step, uploads = CALLERS[name]
    assert uploads_of_t(assert_same(OFFLOAD, files_for(setup, step)).run) == uploads


def test_a_callee_may_use_the_views():
    assert_same(OFFLOAD, files_for("", f"{CALL}\ncall report(st)", report="print *, group%q"))


def run_with_unseen(files, *unseen):
    made = transformed(OFFLOAD, {name: text for name, text in files.items() if name not in unseen}).files
    run = run_fortran(files | made)
    assert run.stdout == run_fortran(files).stdout
    return run


@pytest.mark.parametrize(("setup", "step"), [("call other()", CALL), ("", f"{CALL}\ncall other()")])
def test_a_routine_without_source_may_call_the_driver(setup, step):
    other = MAIN.format(setup="", step=f"{CALL}\nprint *, st%q", call="", report="")
    other = other.replace("program main", "subroutine other()").replace("end program", "end subroutine")
    run_with_unseen(files_for(setup, step) | {"other.F90": other}, "other.F90")


def test_a_caller_without_source_finds_the_views_restored():
    assert uploads_of_t(run_with_unseen(files_for(*CALLERS["reads_view"][:2]), "main.F90")) == 3


THREADED = block_loop(WORK).replace("do ibl", "!$omp parallel do firstprivate(st)\ndo ibl")


@pytest.mark.parametrize(("setup", "step", "uploads"), [("", CALL, 1), (UPDATE, f"{CALL}\nst%t = i", 3)])
def test_a_private_group_leaves_such_a_caller_only_its_own_views(setup, step, uploads):
    assert uploads_of_t(run_with_unseen(files_for(setup, step, THREADED), "main.F90")) == uploads


def test_views_that_start_out_undefined_are_not_asked_about():
    files = files_for("", CALL, THREADED)
    files["state.F90"] = re.sub(r"(:\)) => null\(\)", r"\1", stand_in_files()["state_mod.F90"])
    files = {name: text.replace("state_mod", "raw_mod") for name, text in files.items() if name != "main.F90"}
    assert "st%update_view" not in transformed(OFFLOAD, files).files["driver.F90"]


def test_a_use_that_can_be_seen_counts_for_a_private_group_too():
    setup, step, uploads = CALLERS["wrapped_array"]
    files = files_for(setup, step.replace("\n", "\ncall other()\n"), THREADED)
    assert uploads_of_t(run_with_unseen(files | {"other.F90": "subroutine other()\nend"}, "other.F90")) == uploads

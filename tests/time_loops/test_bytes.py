"""What ten steps move, as counted by Intel's runtime or by the FIELD API stand-in."""

import functools
import re

import pytest

from loki_offload import Offload, SccFieldOpenmp
from support import INTEL_DEVICE, assert_same, compile_fortran, run_program, transformed
from time_loops.library import LIBRARY, UNSEEN

ARRAY = 4 * 3 * 3 * 8
DRIVERS = """\
  subroutine mixing_{name}(x, y)
    real(8), intent(in) :: x(nproma, nlev, nblk)
    real(8), intent(inout) :: y(nproma, nlev, nblk)
    integer :: ibl
    !$loki data
    do ibl = 1, nblk
      call mix(1, nproma, nproma, nlev, x(:,:,ibl), y(:,:,ibl))
    end do
    !$loki end data
  end subroutine
"""
PROGRAM = """\
module steps
  use loop_kernels
  use loop_host
  use state_mod, only: state_type
  implicit none
contains
  subroutine filling(x, y)
    real(8), intent(in) :: x(nproma, nlev, nblk)
    real(8), intent(out) :: y(nproma, nlev, nblk)
    integer :: ibl
    !$loki data
    do ibl = 1, nblk
      call fill(1, nproma, nproma, nlev, x(:,:,ibl), y(:,:,ibl))
    end do
    !$loki end data
  end subroutine
  subroutine members(box)
    type(box_type) :: box
    integer :: ibl
    !$loki data
    do ibl = 1, nblk
      call mix(1, nproma, nproma, nlev, box%own(:,:,ibl), box%shown(:,:,ibl))
    end do
    !$loki end data
  end subroutine
  subroutine tuning(settings)
    type(tuning_type), intent(in) :: settings
    integer :: ibl
    !$loki data
    do ibl = 1, nblk
      call tuned(1, nproma, nproma, nlev, settings, outer(:,:,ibl))
    end do
    !$loki end data
  end subroutine
  subroutine fields(st)
    type(state_type) :: st
    integer :: ibl
    !$loki data
    do ibl = 1, nblk
      call st%update_view(ibl)
      call mix(1, nproma, nproma, nlev, st%t, st%q)
    end do
    !$loki end data
  end subroutine
  subroutine through_a_local(x, y)
    real(8) :: x(nproma, nlev, nblk), y(nproma, nlev, nblk), tendency(nproma, nlev, nblk)
    call filling(x, tendency)
    call mixing_local(tendency, y)
  end subroutine
{routines}
end module
program main
  use steps
  use loop_data
  implicit none
  real(8), dimension(nproma, nlev, nblk) :: a, b, extra, named
  real(8), target :: wrapped(nproma, nlev, nblk)
  real(8), allocatable :: passed(:,:,:)
  type(box_type) :: box
  character(len=20) :: name
  call get_command_argument(1, name)
  call set_up(a, b, extra, named, passed, wrapped, box, .true.)
{calls}
  call show(a, b, extra, named, passed, wrapped, box)
end program
"""
LOOP = """\
  subroutine run_{name}(a, b, box)
    use loop_data, only: st, sk, t, q
    real(8) :: a(nproma, nlev, nblk), b(:,:,:), tracers(nproma, nlev, nblk, 2)
    type(box_type) :: box
    real(8), allocatable :: u(:,:,:), w(:,:,:)
    logical, external :: is_due
    integer :: n, i
    tracers = 1
    do n = 1, 10
      {step}
    end do
  end subroutine
"""
MIX = "call mixing_{name}(a, b)"
# What a step does, and the arrays that go up and come down in all.
STEPS = {
    "output": (f"{MIX}; if (mod(n, 5) == 1) print *, checksum(b), checksum(a)", 2, 3),
    "host_loop": (f"{MIX}\nif (n == 3) then\ndo i = 1, 4\nb(i,1,1) = a(i,1,1)\nend do\nend if", 3, 2),
    "overwritten": (f"if (n == 4) b = 1\n{MIX}", 3, 1),
    "local": ("call through_a_local(a, b)", 2, 1),
    "members": ("call members(box)", 2, 1),
    "reallocated": ("if (n == 5) deallocate(box%own)\nif (n == 5) box%own = ramp(1)\ncall members(box)", 3, 1),
    "swapped": (
        "if (n == 1) u = a\ncall members(box)\ncall move_alloc(box%own, w)\ncall move_alloc(u, box%own)\n"
        "call move_alloc(w, u)",
        3,
        1,
    ),
    "unseen_in_a_test": (f"if (n == 1) then\nif (is_due()) cycle\nend if\n{MIX}", 2, 1),
    "module_array": ("call tuning(box%tuning); if (n == 2) box%tuning%weight = 3", 1, 1),
    "sections": ("call mixing_{name}(a, tracers(:,:,:,1)); call mixing_{name}(tracers(:,:,:,1), b)", 3, 1),
    "unseen_elsewhere": (f"{MIX}; call unseen_global()", 2, 1),
    "unseen_on_a_path": ("call mixing_{name}(a, tracers); if (n == 5) call unseen_use(tracers)", 3, 1),
    "promised": ("call tuning(box%tuning); call timer()", 1, 1),
    "field": ("call fields(st); if (n == 5) print *, checksum(q); if (n == 7) t(1,1,1) = 2", 3, 2),
    "stack": ("call fields(sk)", 2, 1),
}
TIMER = {"timer.F90": "subroutine timer()\nend subroutine\nlogical function is_due()\nis_due = .true.\nend\n"}


def program(names):
    routines = ((DRIVERS + LOOP.replace("{step}", STEPS[name][0])).format(name=name) for name in names)
    calls = (f"  if (name == '{name}') call run_{name}(a, b, box)" for name in names)
    local = "" if "local" in names else DRIVERS.format(name="local")
    return LIBRARY | {"steps.F90": PROGRAM.format(routines="".join(routines) + local, calls="\n".join(calls))}


def drivers(names):
    return ["filling", "members", "tuning", "fields", *(f"mixing_{name}" for name in {*names, "local"})]


@functools.cache
def built(folder):
    roots = tuple(f"run_{name}" for name in STEPS)
    pipeline = SccFieldOpenmp(field_group_types=("state_type",), resident_in=roots, self_contained=("timer",))
    files = program(STEPS)
    made = transformed(pipeline, files, sorted(drivers(STEPS))).files
    original = compile_fortran(files | UNSEEN | TIMER, folder=folder / "original")
    return original, compile_fortran(made | UNSEEN | TIMER, INTEL_DEVICE, folder=folder / "made")


@pytest.mark.parametrize("name", STEPS)
def test_directives_move_only_what_the_host_needs(name, intel_device, tmp_path_factory):
    original, made = built(tmp_path_factory.getbasetemp() / "time_steps")
    run = run_program(made, [name], env={**INTEL_DEVICE.environment(made.parent), "LIBOMPTARGET_INFO": "32"})
    assert list(map(float, run.stdout.split())) == list(map(float, run_program(original, [name]).stdout.split()))
    copies = re.findall(r"Copying data from (host|device) to.*Size=(\d+)", run.stderr)
    # The smaller ones are settings, and the descriptors that each launch sends.
    arrays = [side for side, size in copies for _ in range(int(size) // ARRAY)]
    assert (arrays.count("host"), arrays.count("device")) == STEPS[name][1:]


@pytest.mark.parametrize(("name", "up", "down"), [("field", 3, 2), ("stack", 20, 20)])
def test_field_api_moves_only_what_the_host_needs(name, up, down):
    """The main program may use views, so the driver restores them, and for that a stack must come down whole."""
    pipeline = Offload(field_group_types=("state_type",), resident_in=(f"run_{name}",))
    checked = assert_same(pipeline, program([name]), sorted(drivers([name])), args=[name])
    assert (checked.run.bytes_to_device, checked.run.bytes_to_host) == (up * ARRAY, down * ARRAY)


def test_a_stack_stays_if_its_views_are_not_restored():
    pipeline = Offload(field_group_types=("state_type",), resident_in=("run_stack",), host_sync="rdonly")
    checked = assert_same(pipeline, program(["stack"]), sorted(drivers(["stack"])), args=["stack"])
    assert (checked.run.bytes_to_device, checked.run.bytes_to_host) == (2 * ARRAY, 2 * ARRAY)

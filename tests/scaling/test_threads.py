"""Drivers that several host threads run at once, and the release of device memory."""

import re

import pytest

from loki_offload.transformations.data_offload import DataOffload
from loki_offload.transformations.field_offload import FieldOffload
from support import INTEL_DEVICE, OPENACC, OPENMP, assert_same, case_files, refusal_of, run_fortran, transformed
from support.blocks import gang, offload, program
from support.compiling import stand_in_files

FOUR_THREADS = """
  !$omp parallel do num_threads(4) private(i)
  do j = 0, 3
    do i = 1, 100
      call driver(nproma, nlev, 5, table, pt(:,:,5*j+1:), pq(:,:,5*j+1:))
      pq(1,1,5*j+1) = pq(1,1,5*j+2) / i
    end do
  end do"""


@pytest.mark.parametrize("options", [{}, {"max_device_bytes": 20_000, "queues": 2}], ids=["whole", "chunks"])
@pytest.mark.parametrize(("model", "toolchain"), [("openacc", OPENACC), ("openmp", INTEL_DEVICE)])
def test_four_threads_run_one_driver_100_times(model, toolchain, options):
    files = program(main=FOUR_THREADS)
    generated = transformed(offload(model, queue="thread", release=True, **options), files).files
    assert run_fortran(generated, toolchain, flags=("-fopenmp",)).stdout == run_fortran(files).stdout


# Linked before libgomp, this takes the place of its routine for `!$acc wait`.
WAIT_SPY = """
subroutine spy(async, count, queue) bind(c, name='GOACC_wait')
  use omp_lib
  integer, value :: async, count, queue
  write(0, '(a,3(1x,i0))') 'wait', omp_get_thread_num(), count, queue
end subroutine spy
"""


@pytest.mark.parametrize(("options", "queues"), [({}, 1), ({"queues": 2}, 2)])
def test_each_thread_waits_for_its_own_queues_alone(options, queues):
    files = transformed(offload(queue="thread", **options), program(main=FOUR_THREADS)).files
    run = run_fortran({**files, "spy.F90": WAIT_SPY}, OPENACC, flags=("-fopenmp",))
    waits = {tuple(map(int, line.split()[1:])) for line in run.stderr.splitlines()}
    assert waits == {(thread, 1, thread * queues + each + 1) for thread in range(4) for each in range(queues)}


def test_host_code_in_a_region_runs_after_a_wait():
    files = program(f"{gang()}\npq(1,1,1) = pq(2,2,2)\n{gang()}")
    text = assert_same(offload(queue="thread"), files, toolchains=(OPENACC,)).files["driver.F90"]
    steps = re.findall(r"!\$acc (enter|exit|update|parallel)(?=.*async)|!\$acc (wait)|(pq\(1,1,1\))", text)
    assert (
        " ".join(map("".join, steps)) == "enter parallel wait update wait pq(1,1,1) update wait parallel wait exit wait"
    )


def test_a_driver_that_saves_everything_is_refused():
    assert refusal_of(offload(queue="thread"), program(declarations="save")).code == "shared-state"


ASYNC_MODULE = """
module field_async_module
  !$ use omp_lib
  implicit none
  integer :: busy(8) = 0
contains
  subroutine start(queue)
    integer, intent(in) :: queue
    !$ if (queue /= omp_get_thread_num() + 1) error stop 'the queue of another thread'
    busy(queue) = busy(queue) + 1
  end subroutine start
  subroutine wait_for_async_queue(queue)
    integer, intent(in) :: queue
    if (busy(queue) /= 1) error stop 'not one wait for each transfer'
    busy(queue) = 0
  end subroutine wait_for_async_queue
end module field_async_module
"""
FIELD_MAIN = """
program main
  use sample_mod, only: nproma, nlev, ngptot
  use state_mod, only: state_type, make_state, show_state
  use driver_mod, only: driver
  implicit none
  type(state_type) :: st(4)
  integer :: i, j
  do j = 1, 4
    call make_state(st(j), j)
  end do
  !$omp parallel do num_threads(4) private(i)
  do j = 1, 4
    do i = 1, 100
      call driver(nproma, nlev, ngptot, st(j))
    end do
  end do
  do j = 1, 4
    call show_state('st', st(j))
  end do
end program main
"""


def stand_in_with_queues():
    """The FIELD API stand-in, with the QUEUE arguments of the real one."""
    files = dict(stand_in_files())
    header = r"subroutine ((?:get_device_data|sync_host)_\w+)\((self.*)\)\n((?:    (?:class|ELEMENT).*\n)+)"
    queued = (
        r"subroutine \1(\2, queue)\nuse field_async_module\n\3"
        r"integer, intent(in), optional :: queue\nif (present(queue)) call start(queue)\n"
    )
    files["field_api/field_template.h"] = re.sub(header, queued, files["field_api/field_template.h"])
    return {**files, "async.F90": ASYNC_MODULE}


def test_four_threads_move_fields_on_their_own_queues():
    files = {**case_files("plain"), "main.F90": FIELD_MAIN}
    pipeline = FieldOffload(("state_type",), queue="thread", release=True) | DataOffload(remove_openmp=True)
    run = run_fortran({**stand_in_with_queues(), **transformed(pipeline, files).files}, OPENMP)
    assert run.stdout == run_fortran(files).stdout


@pytest.mark.parametrize("on", ["FieldOffload", "DataOffload"])
def test_release_frees_every_field_and_the_driver_runs_again(on):
    files = case_files("plain")
    call = "call driver(nproma, nlev, ngptot, st)\n"
    files["main.F90"] = files["main.F90"].replace(call, 2 * call)
    pipeline = FieldOffload(("state_type",), release=on == "FieldOffload") | DataOffload(
        True, release=on == "DataOffload"
    )
    stand_in = dict(stand_in_files())
    stand_in["field_api/field_template.h"] = stand_in["field_api/field_template.h"].replace(
        "if (associated(self%device)) deallocate(self%device)", "deallocate(self%device); write(0, *) 'freed'"
    )
    run = run_fortran({**stand_in, **transformed(pipeline, files).files})
    assert run.stdout == run_fortran(files).stdout
    assert run.stderr.count("freed") == 4
    assert run.bytes_to_device == 4 * 288


def test_a_field_that_stays_on_the_device_cannot_be_released():
    pipeline = FieldOffload(("state_type",), host_sync="none") | DataOffload(True, release=True)
    assert refusal_of(pipeline, case_files("plain")).code == "cannot-release"

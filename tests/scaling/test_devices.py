"""The device pool, and block loops that are split among its devices."""

import re
import subprocess
from collections import Counter

import pytest

from loki_offload.passes import Dimension, Pipeline
from loki_offload.transformations.data_offload import DataOffload
from loki_offload.transformations.field_offload import FieldOffload
from loki_offload.transformations.single_column import SingleColumn
from support import (
    FOUR_INTEL_DEVICES,
    OPENACC,
    OPENMP,
    PLAIN,
    assert_same,
    case_files,
    compile_fortran,
    refusal_of,
    run_fortran,
    transformed,
)
from support.blocks import CALL, gang, offload, on_host, program

RUN = "call driver(nproma, nlev, nblk, table, pt, pq)"
LOG_LAUNCHES = {"LIBOMPTARGET_INFO": "16"}


def with_pool(main, pipeline, region=None):
    """The transformed program, with a main program that may call the pool."""
    files = transformed(pipeline, program(region)).files
    return {
        **files,
        "main.F90": program(main=main)["main.F90"].replace("implicit none", "use loki_device_pool\nimplicit none"),
    }


def launches(log):
    """Threads may come between the start of a line and the rest, so starts are counted. Each launch has as many."""
    lines = Counter(map(int, re.findall(r"device (\d+) info: ", log)))
    return {device: count * log.count("Launching kernel") / lines.total() for device, count in lines.items()}


def test_a_loop_is_split_over_four_devices_before_and_after_the_pool_is_reopened():
    main = f"""
  call loki_pool_open()
  call loki_pool_select(2)
  {RUN}
  if (loki_pool_size() /= 4 .or. loki_pool_current() /= 2) error stop 'the driver changed the device'
  call loki_pool_close()
  if (loki_pool_is_open()) error stop 'still open'
  write(0, *) 'closed'
  call loki_pool_open()
  {RUN}
  call loki_pool_close()
  write(0, *) 'closed'
  call loki_pool_open(limit=1)
  {RUN}"""
    run = run_fortran(with_pool(main, offload("openmp", devices="all")), FOUR_INTEL_DEVICES, env=LOG_LAUNCHES)
    assert run.stdout == run_fortran(program(main="\n".join([RUN] * 3))).stdout
    everywhere = {0: 1, 1: 1, 2: 1, 3: 1}
    assert [launches(part) for part in run.stderr.split("closed")] == [everywhere, everywhere, {0: 1}]


@pytest.mark.parametrize(("model", "toolchain"), [("openacc", OPENACC), ("openmp", OPENMP), ("openmp", PLAIN)])
def test_no_device(model, toolchain):
    main = f"{RUN}\nif (loki_pool_size() /= 0) error stop\ncall loki_pool_close()\n{RUN}"
    run = run_fortran(with_pool(main, offload(model, devices="all", queues=2)), toolchain)
    assert run.stdout == run_fortran(program(main=f"{RUN}\n{RUN}")).stdout


def test_a_split_with_a_budget_and_fewer_blocks_than_devices():
    regions = "\n!$loki end data\n!$loki data\n".join([gang(), gang("do ibl = 9, 3, -3"), gang("do ibl = 1, 0")])
    pipeline = offload("openmp", devices="all", queues=2, max_device_bytes=20_000)
    assert_same(pipeline, program(regions), toolchains=(FOUR_INTEL_DEVICES,))


def test_a_process_takes_the_device_of_its_local_rank(tmp_path):
    executable = compile_fortran(
        transformed(offload("openmp", devices="rank"), program()).files, FOUR_INTEL_DEVICES, folder=tmp_path
    )

    settings = FOUR_INTEL_DEVICES.environment(tmp_path) | LOG_LAUNCHES

    def started_with(**launcher):
        return subprocess.run([executable], env=settings | launcher, capture_output=True, text=True)

    assert launches(started_with().stderr) == {0: 1}
    assert launches(started_with(SLURM_LOCALID="7").stderr) == {3: 1}
    assert launches(started_with(SLURM_LOCALID="0", OMPI_COMM_WORLD_LOCAL_RANK="2").stderr) == {2: 1}
    wrong = started_with(MPI_LOCALRANKID="two")
    assert wrong.returncode == 1
    assert 'MPI_LOCALRANKID is "two"' in wrong.stderr


def test_the_device_is_chosen_after_a_macro_that_declares():
    assert_same(offload(devices="rank"), program(declarations="\n#define DECLARE_TIMER real :: timer\nDECLARE_TIMER"))


def test_each_thread_takes_its_own_device():
    call = "call driver(nproma, nlev, 5, table, pt(:,:,5*j+1:), pq(:,:,5*j+1:))"
    main = f"!$omp parallel do num_threads(4)\ndo j = 0, 3\n{call}\nend do"
    files = program(main=main)
    run = run_fortran(
        transformed(offload("openmp", devices="thread"), files).files, FOUR_INTEL_DEVICES, env=LOG_LAUNCHES
    )
    assert run.stdout == run_fortran(files).stdout
    assert launches(run.stderr) == {0: 1, 1: 1, 2: 1, 3: 1}


def test_field_api_binds_one_device_to_the_process():
    result = assert_same(FieldOffload(("state_type",), devices="rank") | DataOffload(True), case_files("plain"))
    text = result.files["driver.F90"]
    assert text.index("call loki_pool_select_by_rank()") < text.index("get_device_data")


@pytest.mark.parametrize("devices", ["all", "thread"])
def test_field_api_transfers_cannot_use_several_devices(devices):
    refusal = refusal_of(FieldOffload(("state_type",), devices=devices) | DataOffload(True), case_files("plain"))
    assert refusal.code == "cannot-split"
    assert "transfers: directives" in refusal.help


def test_fields_that_directives_move_can_be_split():
    pipeline = Pipeline([FieldOffload(("state_type",), transfers="directives", devices="all"), DataOffload(True)])
    assert_same(pipeline, case_files("plain"), toolchains=(OPENACC,))


@pytest.mark.parametrize(
    ("files", "options", "cause"),
    [
        (program(on_host(body=f"{CALL}\npq(1,1,1) = ibl")), {}, "its own copy"),
        (program(gang(body=f"{CALL}\nj = j + 1", clauses="reduction(+:j)")), {}, "reduction"),
        (program(), {"present_on_device": True}, "promised to be present"),
        (program(gang(body=f"#ifdef A\n{CALL}\n#endif")), {}, "only in some builds"),
    ],
)
def test_refusals(files, options, cause):
    refusal = refusal_of(offload(devices="all", **options), files)
    assert refusal.code == "cannot-split"
    assert cause in refusal.message


def test_single_column_with_hoisted_temporaries_is_split_within_a_budget():
    files = program(on_host())
    files["kernel.F90"] = """\
module kernel_mod
  implicit none
contains
  subroutine kernel(klon, klev, table, pt, pq)
    integer, intent(in) :: klon, klev
    real(8), intent(in) :: table(klev), pt(klon, klev)
    real(8), intent(inout) :: pq(klon, klev)
    real(8) :: work(klon, klev)
    integer :: jl, jk
    do jk = 1, klev
      do jl = 1, klon
        work(jl, jk) = table(jk) * pt(jl, jk)
      end do
    end do
    do jk = 1, klev
      do jl = 1, klon
        pq(jl, jk) = pq(jl, jk) + work(jl, klev + 1 - jk)
      end do
    end do
  end subroutine kernel
end module kernel_mod
"""
    pipeline = DataOffload(devices="all", max_device_bytes=40_000, queues=2) | SingleColumn(directive="openmp")
    dimensions = {"horizontal": Dimension(indices=("jl",), sizes=("klon", "nproma"))}
    result = assert_same(pipeline, files, toolchains=(FOUR_INTEL_DEVICES,), dimensions=dimensions)
    assert "loki_chunk_tmp_" in result.files["driver.F90"]
    assert not result.warnings

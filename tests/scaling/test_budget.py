"""Block loops in chunks: the memory that they take, the loops and arrays that they can have, and the refusals."""

import re

import pytest

from loki_offload.passes import Pipeline
from loki_offload.transformations.data_offload import DataOffload
from loki_offload.transformations.field_offload import FieldOffload
from loki_offload.transformations.field_offload_blocked import FieldOffloadBlocked
from loki_offload.transformations.pragma_model import PragmaModel
from support import (
    INTEL_DEVICE,
    NVPTX_OPENACC,
    NVPTX_OPENMP,
    OPENACC,
    OPENMP,
    assert_same,
    case_files,
    compile_fortran,
    refusal_of,
    run_fortran,
    transformed,
)
from support.blocks import BLOCK_BYTES, CALL, NBLK, NLEV, gang, offload, on_host, program

QUARTER = NBLK * BLOCK_BYTES // 4
SMALL = {"max_device_bytes": QUARTER, "queues": 2}
GROUPS = ("state_type",)


def peak_bytes(log):
    """The most that the offload runtime had allocated at once, from its log of mappings."""
    held = peak = 0
    for event, size in re.findall(r"(Creating new|Removing) map entry .*?Size=(\d+)", log):
        held += int(size) if event == "Creating new" else -int(size)
        peak = max(peak, held)
    assert held == 0, "something was left on the device"
    return peak


def test_four_times_the_budget_goes_through_within_the_budget():
    expected = run_fortran(program()).stdout
    peaks = []
    for options in ({}, SMALL):
        files = transformed(offload("openmp", **options), program()).files
        run = run_fortran(files, INTEL_DEVICE, env={"LIBOMPTARGET_INFO": "8"})
        assert run.stdout == expected
        peaks.append(peak_bytes(run.stderr))
    assert peaks[0] >= 4 * QUARTER
    assert BLOCK_BYTES <= peaks[1] <= QUARTER


@pytest.mark.parametrize(("model", "toolchain"), [("openacc", NVPTX_OPENACC), ("openmp", NVPTX_OPENMP)])
def test_links_for_a_gpu(model, toolchain):
    compile_fortran(transformed(offload(model, devices="all", **SMALL), program()).files, toolchain)


def test_openacc_chunks_are_asynchronous_without_async_on_data():
    text = assert_same(offload(**SMALL), program(), toolchains=(OPENACC,)).files["driver.F90"]
    directives = re.findall(r"!\$acc (.*)", re.sub(r"&\s*!\$acc &", "", text))
    queued = [each.split("(")[0] for each in directives if "async(" in each]
    assert queued == ["update device", "parallel loop gang present", "update self"]


LOOPS = [
    ("do ibl = 3, nblk - 1", CALL),
    ("do ibl = nblk, 2, -3", CALL),
    ("do ibl = 5, 4", CALL),
    ("do ibl = 7, 7", CALL),
    ("do j = 1, nproma * nblk - 5, nproma", f"ibl = (j - 1) / nproma + 1\n{CALL}"),
    ("do j = -4, 5", f"ibl = 2 * j + 9\n{CALL}"),
    ("do j = 1, nblk", f"ibl = order(j)\n{CALL}"),
    ("do ibl = 1, nblk", "if (ibl == 1) cycle\n" + CALL.replace("pt(:,:,ibl)", "pt(:,:,ibl-1)") + "\n" + CALL),
    ("do ibl = 1, nblk", "call kernel(nproma, nlev, table, pt(1,1,ibl), pq(1,1,ibl))"),
    ("do ibl = 1, nblk", CALL.replace("nproma", "size(pq, 1)")),
    ("do ibl = 1, nblk", "pq(2,:,ibl) = across(ibl,:)"),
]
ALL_LOOPS = program(
    "\n!$loki end data\n!$loki data\n".join(gang(*each, "private(ibl)" * (" j " in each[0])) for each in LOOPS),
    declarations="integer :: order(nblk)\nreal(8) :: across(nblk, nlev)",
    before="order = [(mod(5 * j, nblk) + 1, j = 1, nblk)]\nacross = transpose(pt(3,:,:))",
)


@pytest.mark.parametrize(("model", "toolchain"), [("openacc", OPENACC), ("openmp", OPENMP), ("openmp", INTEL_DEVICE)])
def test_loops_of_any_bounds_stride_and_index(model, toolchain):
    result = assert_same(
        offload(model, max_device_bytes="6 * nproma * nlev * 16", queues=3), ALL_LOOPS, toolchains=(toolchain,)
    )
    assert not result.warnings


@pytest.mark.parametrize(
    "parts",
    [
        {
            "region": on_host(body=f"{CALL}\ntotal = 0.5d0 * total + pq(1,1,ibl)"),
            "declarations": "real(8) :: total",
            "before": "total = 0",
            "after": "print *, total, ibl",
        },
        {
            "region": gang(body=f"{CALL}\ntotal = max(total, pq(1,1,ibl))", clauses="reduction(max:total)"),
            "declarations": "real(8) :: total",
            "before": "total = 0",
            "after": "print *, total",
        },
        {"region": f"do j = 1, 3\n{gang()}\npq(1,1,:) = pq(2,2,:)\n{gang('do ibl = 2, nblk, 2')}\nend do"},
        {
            "region": on_host(
                body="associate (q => pq(:,:,ibl))\ncall kernel(nproma, nlev, table, pt(:,:,ibl), q)\nend associate"
            )
        },
        {
            "region": on_host(body=f"p => w(:,:,ibl)\np = p + 1\n{CALL}"),
            "declarations": "real(8), pointer :: p(:,:), w(:,:,:)",
            "before": "allocate(w(0:2, 2, nblk), source=1d0)",
            "after": "print *, w",
        },
        {
            "region": on_host(body=f"if (allocated(w)) pq(:,1,ibl) = w(:,ibl)\n{CALL}"),
            "declarations": "real(8), allocatable :: w(:,:)",
        },
        {"region": f"!$acc parallel loop\n{on_host(body='pq(:,:,ibl) = pt(:,:,ibl)')}"},
    ],
    ids=["carried", "reduction", "time-loop", "associate", "pointer", "unallocated", "own-directive"],
)
def test_regions(parts):
    result = assert_same(offload(**SMALL), program(**parts), toolchains=(OPENACC,))
    assert "loki_chunk_pq" in result.files["driver.F90"]
    assert not result.warnings


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (CALL.replace("pt(:,:,ibl)", "pt(:,:,1)"), "no subscript here picks"),
        (CALL.replace("pt(:,:,ibl)", "pt"), "whole array"),
        (CALL.replace("pt(:,:,ibl)", "pt(2,1,min(ibl,nblk-1))"), "run on from this element"),
        (f"{CALL}\nif (ibl > 1) pq(1,1,ibl) = pq(1,1,ibl-1)", "more than one way"),
    ],
)
def test_an_array_that_cannot_be_cut_stays_whole(body, cause):
    result = assert_same(offload(max_device_bytes=3 * QUARTER, queues=2), program(on_host(body=body)))
    assert [each.code for each in result.warnings if cause in each.message] == ["resident-array"]


def stop_message(pipeline, files):
    run = run_fortran(transformed(pipeline, files).files, check=False)
    assert run.status == 1
    assert not run.stdout
    return run.stderr


def test_a_budget_too_small_for_one_block_stops_with_the_bytes_needed():
    needed = BLOCK_BYTES + NLEV * 8
    message = stop_message(offload(max_device_bytes=needed - 1, queues=2), program())
    assert f"driver.F90:14: max_device_bytes is {needed - 1}, but {needed} bytes are needed" in message
    assert_same(offload(max_device_bytes=needed, queues=2), program())


def test_a_budget_is_worked_out_in_64_bits():
    assert_same(offload(max_device_bytes="nproma * 1024**3 + 0.5 * max(nlev, 1)"), program(), flags=("-ftrapv",))


def test_so_are_the_arguments_of_min_and_max():
    budget = "min(8 * 1024**3, max(nproma, a2=nlev * 1024**3))"
    assert_same(offload(max_device_bytes=budget), program(), flags=("-ftrapv", "-std=f2018"))


def test_two_iterations_that_write_one_block_stop_the_program():
    files = program(on_host("do j = 1, nblk", f"ibl = (j + 1) / 2\n{CALL}"))
    assert "two iterations write block 1" in stop_message(offload(**SMALL), files)


def test_two_fields_that_are_one_stop_the_program():
    files = case_files("plain")
    files["main.F90"] = files["main.F90"].replace("call driver", "st%f_t => st%f_q\ncall driver")
    assert "st%f_q shares memory with st%f_t" in stop_message(FieldOffload(GROUPS, max_device_bytes=400), files)


@pytest.mark.parametrize(
    "case",
    [
        "plain",
        "optional_group",
        "lower_bound_zero",
        "ifdef_in_region",
        "two_regions",
        "pointer_to_view",
        "integer_logical",
    ],
)
def test_fields_go_through_host_pointers(case):
    groups = (*GROUPS, "surface_type") if case == "integer_logical" else GROUPS
    pipeline = FieldOffload(groups, max_device_bytes=600, queues=2) | DataOffload(remove_openmp=True)
    result = assert_same(pipeline, case_files(case), toolchains=(OPENACC,))
    assert result.run.bytes_to_device == 0
    assert "loki_chunk_st_" in result.files["driver.F90"]


def test_lokis_blocked_options():
    blocked = FieldOffloadBlocked(GROUPS, block_size="nlev - 2", asynchronous=True, num_queues=2)
    text = assert_same(blocked | DataOffload(True, True), case_files("plain"), toolchains=(OPENACC,)).files[
        "driver.F90"
    ]
    assert "queues=2, max_chunk=" in text
    assert FieldOffloadBlocked(block_size=4, num_queues=3).request.queues == 1


def test_lowering_in_the_middle_of_a_pipeline_waits_for_the_chunks():
    text = transformed(Pipeline([DataOffload(**SMALL), PragmaModel("openacc")]), program()).files["driver.F90"]
    assert "create(loki_chunk_pt, loki_chunk_pq)" in text


@pytest.mark.parametrize(
    ("pipeline", "files", "code", "cause"),
    [
        (offload(**SMALL), program(on_host(body=f"{CALL}\nif (ibl > 3) exit")), "cannot-stream", "leaves it early"),
        (
            offload(**SMALL),
            program(on_host("do while (ibl < nblk)", f"ibl = ibl + 1\n{CALL}")),
            "cannot-stream",
            "counted",
        ),
        (offload(**SMALL), program("ibl = 1\n" + CALL), "cannot-stream", "no block loop"),
        (offload(**SMALL), program(gang(clauses="async(1)")), "cannot-stream", "asynchronous already"),
        (
            DataOffload(**SMALL),
            program(f"!$omp parallel\nj = 1\n!$omp do\n{on_host()}\n!$omp end parallel"),
            "cannot-stream",
            "shares it out",
        ),
        (FieldOffload(GROUPS) | DataOffload(True, **SMALL), case_files("plain"), "cannot-stream", "whole fields"),
        (offload(max_device_bytes="nbytes"), program(), "unknown-name", "`nbytes`"),
        (
            FieldOffload(GROUPS, **SMALL) | DataOffload(True, queues=3),
            case_files("plain"),
            "conflicting-options",
            "`queues`",
        ),
    ],
)
def test_refusals(pipeline, files, code, cause):
    refusal = refusal_of(pipeline, files)
    assert (refusal.code, refusal.location.path.name) == (code, "driver.F90")
    assert cause in refusal.message


@pytest.mark.parametrize(
    "amount", [0, -1, True, 2.5, "", "0", "4 GB", "n +", "(n", "n; stop", "n ! x", "n\nm", "f(n))"]
)
def test_a_budget_must_be_a_number_or_an_expression(amount):
    with pytest.raises(ValueError, match="max_device_bytes"):
        DataOffload(max_device_bytes=amount)


@pytest.mark.parametrize(
    "amount", ["1000", "8e9", "-2 + (n)", "limits(1)%bytes / 2_jpib", "free_bytes()", "size(a, kind=8) * 2**30"]
)
def test_expressions_that_are_budgets(amount):
    assert DataOffload(max_device_bytes=amount).request.streams


def test_an_emulated_openacc_device_sees_every_block():
    assert_same(offload(**SMALL), ALL_LOOPS, emulate=True)

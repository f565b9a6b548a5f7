"""The host works out the index of each block and copies it to a buffer. That must change nothing that the loop sees."""

import pytest

from support import INTEL_DEVICE, NVPTX_OPENACC, OPENACC, OPENMP, assert_same, run_fortran, transformed
from support.blocks import CALL, gang, offload, on_host, program

BUDGET = {"max_device_bytes": 10**6, "queues": 2}
AIM = """\
contains
subroutine aim(p, x)
  real(8), pointer :: p(:,:)
  real(8), target :: x(:,:)
  p => x
end subroutine aim"""


def with_dummy(name, files):
    header = "subroutine driver(nproma, nlev, nblk, table, pt, pq"
    return files | {"driver.F90": files["driver.F90"].replace(header, f"{header}, {name}")}


def over_j(body, **parts):
    return program(on_host("do j = 1, nblk", body), **parts)


MOVING = "ibl = nblk + 1 - 2 * j"
INDICES = {
    "absent": with_dummy(
        "koff",
        program(on_host(body="if (present(koff)) pq(:,:,ibl+koff) = 1"), declarations="integer, optional :: koff"),
    ),
    "divided-by-zero": program(on_host(body="if (j > 0) pq(:,1,ibl) = pt(:,1,ibl/j)"), before="j = 0"),
    "read-after-a-skipped-block": over_j(f"if (j > 20) cycle\nibl = j\n{CALL}", after="print *, ibl"),
    "implied-do": over_j("ibl = j\npq(1:2,1,j) = [(pt(1,1,ibl), ibl = 1, 2)]"),
    "forall": program(on_host("do ibl = 2, nblk", "forall (j = 1:2) pq(j,1,ibl) = pt(1,1,ibl+1-j)"), before="j = 1"),
    "statement-function": over_j(
        f"{MOVING}\npq(1,1,f(j)) = j", declarations="integer :: f, k\nf(k) = k + ibl", before="ibl = 0"
    ),
    "macro": over_j(f"{MOVING}\npq(:,:,j+SHIFT) = j", before="ibl = 0\n#define SHIFT ibl"),
}


@pytest.mark.parametrize("case", INDICES)
def test_an_index_that_the_host_cannot_work_out_cuts_nothing(case):
    assert "resident-array" in {each.code for each in assert_same(offload(**BUDGET), INDICES[case]).warnings}


def test_an_index_is_safe_in_a_skipped_block_if_it_divides_by_the_step():
    loop = on_host("do j = 1, nproma * nblk, nproma", f"if (j == 1) cycle\nibl = (j - 1) / nproma + 1\n{CALL}")
    assert not assert_same(offload(**BUDGET), program(loop)).warnings


def test_an_index_from_a_table_that_only_the_device_has_is_not_worked_out_on_the_host():
    bodies = (f"done(ibl) = ibl > 2\n{CALL}", "pq(:,:,ibl+count(done)-20) = ibl")
    region = "\n".join(f"!$loki loop gang\n{on_host(body=body)}\n!$loki end loop gang" for body in bodies)
    files = program(region, declarations="logical :: done(nblk)", before="done = .false.")
    assert_same(offload(**BUDGET), files, emulate=True)


def test_a_loop_without_iterations_still_sets_its_variable():
    assert_same(offload(**BUDGET), program(on_host("do ibl = 5, 4"), before="ibl = -1", after="print *, ibl"))


def test_an_array_may_be_present_and_not_allocated():
    body = "if (present(w)) pq(1,1,ibl) = 7\nif (nblk < 0) pq(:,1,ibl) = w(:,ibl)"
    main = "block\nreal(8), allocatable :: w(:,:)\ncall driver(nproma, nlev, nblk, table, pt, pq, w)\nend block"
    files = program(on_host(body=body), declarations="real(8), allocatable, optional :: w(:,:)", main=main)
    assert "loki_chunk_w" in assert_same(offload(**BUDGET), with_dummy("w", files)).files["driver.F90"]


def test_a_buffer_has_the_kind_that_its_array_has_in_this_build():
    declarations = "\n#ifdef SINGLE\nreal(4) :: w(nproma, nblk)\n#else\nreal(8) :: w(nproma, nblk)\n#endif"
    files = program(on_host(body="pq(:,1,ibl) = w(:,ibl)"), declarations=declarations, before="w = 0.1d0")
    assert not assert_same(offload(**BUDGET), files).warnings


def test_an_array_whose_name_an_associate_has_taken_is_not_cut():
    region = f"associate (pq => w, w => pq)\n{on_host(body='w(:,1,ibl) = pq(:,ibl)')}\nend associate"
    assert_same(offload(queues=2), program(region, declarations="real(8) :: w(nproma, nblk)", before="w = 3"))


def test_an_associate_may_give_an_array_its_own_name():
    assert not assert_same(
        offload(**BUDGET), program(f"associate (pq => pq, table => table)\n{on_host()}\nend associate")
    ).warnings


def test_resident_data_is_counted_where_shape_is_a_variable():
    files = program(on_host(body=f"{CALL}\npq(1,1,ibl) = shape(1)"), "integer :: shape(2)", before="shape = 3")
    assert_same(offload(**BUDGET), files)


@pytest.mark.parametrize(("model", "toolchain"), [("openacc", OPENACC), ("openmp", OPENMP)])
def test_the_default_integer_may_have_64_bits(model, toolchain):
    assert_same(offload(model, **BUDGET), program(), toolchains=(toolchain,), flags=("-fdefault-integer-8",))


def two_names(attribute, aimed_at, read):
    return program(
        on_host(body=f"p(:,ibl) = ibl\npq(:,1,ibl) = {read}"),
        declarations=f"real(8), pointer :: p(:,:), q(:,:)\nreal(8), {attribute} :: w(:,:)",
        before=f"allocate(w(2 * nproma, 0:nblk), source=0d0)\ncall aim(p, {aimed_at})\ncall aim(q, w(2::2,1:))",
        after=AIM,
    )


@pytest.mark.parametrize(
    ("attribute", "read"),
    [("pointer", "w(:nproma,ibl)"), ("allocatable, target", "w(:nproma,ibl)"), ("pointer", "w(:nproma,1)")],
    ids=["other-start", "target", "resident"],
)
def test_a_cut_array_that_goes_by_two_names_stops_the_program(attribute, read):
    run = run_fortran(transformed(offload(**BUDGET), two_names(attribute, "w(:,1:)", read)).files, check=False)
    assert (run.status, run.stdout) == (1, "")
    assert "writes an array that it reaches by two names" in run.stderr


def test_pointers_may_lie_among_each_others_elements():
    assert_same(offload(**BUDGET), two_names("pointer", "w(::2,1:)", "q(:,ibl)"))


def with_two_dummies(region, given, **parts):
    files = program(region, main=f"call driver(nproma, nlev, nblk, table, {given}, pq)", **parts)
    declared = files["driver.F90"].replace(
        "nproma, nlev, nblk)\n    real(8), intent(inout) ::", ":,:,:)\nreal(8), target ::"
    )
    declared = declared.replace("table(nlev), pt", "table(nlev)\nreal(8), target :: pt")
    main = files["main.F90"].replace("real(8) :: table", "real(8), target :: table")
    return files | {"driver.F90": declared.replace("pq(nproma, nlev, nblk)", "pq(:,:,:)"), "main.F90": main}


OVER_LEVELS = "do j = 2, nlev\npq(:,j,ibl) = pt(:,j-1,ibl) + 1\nend do"
IN_PLACE = {
    "kernel": (gang(), "pq"),
    "read-after-the-write": (gang(body=f"{CALL}\n{OVER_LEVELS}"), "pq"),
    "both-written": (gang(body="pt(:,1,ibl) = 3\npq(:,2,ibl) = pq(:,1,ibl)"), "pq"),
    "other-levels": (on_host(body="pq(:,1,ibl) = pt(:,1,ibl) + pt(:,2,ibl)"), "pq(:,3:4,:)"),
    "resident": (gang(body="pq(:,1,ibl) = pt(:,2,1) + pt(:,2,nblk)"), "pq"),
}


def test_targets_may_be_passed_by_their_first_elements():
    files = program(gang(body="call kernel(nproma, nlev, table, pt(1,1,ibl), pq(1,1,ibl))"))
    files["driver.F90"] = files["driver.F90"].replace("real(8), intent(in", "real(8), target, intent(in")
    assert_same(offload(**BUDGET), files)


@pytest.mark.parametrize("case", IN_PLACE)
def test_one_array_may_be_given_for_input_and_output(case):
    assert_same(
        offload(max_device_bytes=10**5, queues=2), with_two_dummies(*IN_PLACE[case]), emulate=case != "other-levels"
    )


@pytest.mark.parametrize(
    ("model", "toolchain"), [("openacc", NVPTX_OPENACC), ("openmp", OPENMP), ("openmp", INTEL_DEVICE)]
)
def test_arrays_that_are_one_share_a_buffer_on_each_queue(model, toolchain):
    files = with_two_dummies(*IN_PLACE["both-written"])
    assert_same(offload(model, max_device_bytes=10**5, queues=2), files, toolchains=(toolchain,))


@pytest.mark.parametrize(
    ("body", "given"),
    [
        ("do j = 1, 2\npq(:,j+1,ibl) = pt(:,j,ibl) + 1\nend do", "pq(:,:3,:)"),
        ("pq(:,1,ibl) = pt(:,1,ibl) + 1", "pq(:,:,nblk:1:-1)"),
    ],
    ids=["next-level", "other-block"],
)
def test_a_part_of_an_array_that_may_be_read_after_it_is_written_stops_the_program(body, given):
    files = transformed(offload(**BUDGET), with_two_dummies(on_host(body=body), given)).files
    assert "writes an array that it reaches by two names" in run_fortran(files, check=False).stderr

"""The tests that FieldOffload and scaling add reach the intrinsics, whatever the driver means by their names."""

import pytest

from loki_offload.pipelines.scc import SccField
from loki_offload.transformations.data_offload import DataOffload
from loki_offload.transformations.field_offload import FieldOffload
from support import OPENACC, assert_same, blocks, refusal_of
from support.drivers import block_loop, program

GROUPS = ("state_type",)
SCALARS = "logical :: present, allocated, associated\ninteger :: huge, int, kind, lbound, ubound, max, min, mod, size"
ARRAYS = "logical :: present(3), allocated(3), associated(3)"
USES = "associated = .true.\npresent = .true.\nallocated = .true."


def with_groups_that_may_be_missing(declarations, statements="", condition=".true."):
    body = "\n".join(
        f"call {group}%update_view(ibl)\nif ({condition}) call kernel(nproma, nlev, {group}%t, {group}%q)"
        for group in ("tend", "held", "aimed")
    )
    groups = "type(state_type), allocatable :: held\ntype(state_type), pointer :: aimed"
    before = f"{declarations}\n{groups}\nallocate(held, aimed, source=st)\n{statements}"
    files = program(block_loop(body, before=before))
    files["driver.F90"] = files["driver.F90"].replace(":: st, tend", ":: st, tend\noptional :: tend")
    return files


@pytest.mark.parametrize(
    "pipeline",
    [
        FieldOffload(GROUPS) | DataOffload(),
        FieldOffload(GROUPS, transfers="directives") | DataOffload(),
        FieldOffload(GROUPS, release=True) | DataOffload(),
        SccField(field_group_types=GROUPS),
    ],
    ids=["field_api", "directives", "release", "scc"],
)
def test_scalars_named_like_intrinsics(pipeline):
    assert_same(pipeline, with_groups_that_may_be_missing(SCALARS), toolchains=(OPENACC,))


def test_arrays_named_like_the_tests_of_existence():
    files = with_groups_that_may_be_missing(ARRAYS, USES, "associated(ibl) .and. present(1) .and. allocated(2)")
    assert_same(FieldOffload(GROUPS) | DataOffload(), files, emulate=True)


def in_chunks(declarations, statement=""):
    region = blocks.gang(body=f"{blocks.CALL}\nw(:,ibl) = w(:,ibl) + 1")
    before = f"allocate(w(nproma, nblk), source=1d0)\n{statement}"
    files = blocks.program(region, f"{declarations}\nreal(8), allocatable :: w(:,:)", before, "print *, sum(w)")
    return blocks.offload(max_device_bytes=4 * blocks.BLOCK_BYTES), files


def test_chunks():
    assert_same(*in_chunks(SCALARS), toolchains=(OPENACC,))


def test_an_array_that_new_text_could_mean_too():
    assert refusal_of(*in_chunks("integer :: size(2)", "size(1) = 0")).code == "hidden-intrinsic"

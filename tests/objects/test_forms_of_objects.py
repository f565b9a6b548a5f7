"""Each way of holding settings reaches the device, or is warned of."""

import pytest

from loki_offload import Offload, Scc
from support import INTEL_DEVICE, NVPTX_OPENACC, NVPTX_OPENMP, OPENMP, PLAIN, assert_same, refusal_of, transformed
from support.object_forms import FORMS, sources

MAPPED_WHOLE = ["section_of_species", "string"]
TAKEN_APART = [name for name in FORMS if name not in (*MAPPED_WHOLE, "subscript_changes", "private_members")]


@pytest.mark.parametrize(
    ("directive", "toolchains"),
    [("openmp", [PLAIN, NVPTX_OPENMP]), ("openmp", [INTEL_DEVICE]), ("openacc", [PLAIN, NVPTX_OPENACC])],
    ids=["openmp", "intel", "openacc"],
)
def test_results_are_the_same(directive, toolchains):
    files = sources(TAKEN_APART)
    checked = assert_same(Scc(directive=directive), files, TAKEN_APART, toolchains=toolchains, emulate=True)
    assert not checked.warnings


@pytest.mark.parametrize("name", [*MAPPED_WHOLE, "subscript_changes"])
def test_what_cannot_be_taken_apart_is_warned_of(name):
    result = transformed(Offload(directive="openmp"), sources([name]), [name])
    assert [warning.code for warning in result.warnings] == ["object-mapped-whole"]


def test_private_members_are_refused_as_no_clause_can_name_them():
    names = ["private_members"]
    assert refusal_of(Offload(directive="openmp"), sources(names), names).code == "cannot-map"


@pytest.mark.parametrize(
    "pipeline",
    [
        Offload(directive="openmp"),
        Scc(directive="openmp", vector_loop="kernel"),
        Scc(directive="openmp", max_device_bytes=100_000),
    ],
    ids=["data_only", "vector_loop_in_kernel", "budget"],
)
def test_arrays_of_objects_with_other_options(pipeline):
    names = [name for name in TAKEN_APART if name.startswith("species_")]
    checked = assert_same(pipeline, sources(names), names, toolchains=[PLAIN, OPENMP], emulate=True)
    assert {warning.code for warning in checked.warnings} <= {"resident-array"}

"""Each way of holding settings reaches the device, or is warned of."""

import pytest

from loki_offload import Scc
from support import INTEL_DEVICE, NVPTX_OPENACC, NVPTX_OPENMP, PLAIN, assert_same, transformed
from support.object_forms import FORMS, sources

MAPPED_WHOLE = ["section_of_species", "string", "private_members"]
TAKEN_APART = [name for name in FORMS if name not in MAPPED_WHOLE]


@pytest.mark.parametrize(
    ("directive", "toolchains"),
    [("openmp", [PLAIN, NVPTX_OPENMP]), ("openmp", [INTEL_DEVICE]), ("openacc", [PLAIN, NVPTX_OPENACC])],
    ids=["openmp", "intel", "openacc"],
)
def test_results_are_the_same(directive, toolchains):
    files = sources(TAKEN_APART)
    checked = assert_same(Scc(directive=directive), files, TAKEN_APART, toolchains=toolchains, emulate=True)
    assert not checked.warnings


@pytest.mark.parametrize("name", MAPPED_WHOLE)
def test_what_cannot_be_taken_apart_is_warned_of(name):
    result = transformed(Scc(directive="openmp"), sources([name]), [name])
    assert [warning.code for warning in result.warnings] == ["object-mapped-whole"]

"""No pipeline changes the results of a random program. Set LOKI_PROPERTY_BATCHES to try more than the usual few."""

import os

import pytest

from loki_offload.passes import Dimension, Pipeline
from loki_offload.pipelines.scc import SccField, SccFieldOpenmp
from loki_offload.transformations.data_offload import DataOffload
from loki_offload.transformations.field_offload import FieldOffload
from support import assert_same, case_files
from support.random_checking import check_cases

BATCH = 6
DIMENSIONS = {
    "horizontal": Dimension("horizontal", ("jl",), ("klon", "nproma"), ("kidia",), ("kfdia",)),
    "vertical": Dimension("vertical", ("jk",), ("klev", "nlev")),
    "block_dim": Dimension("block_dim", ("ibl",), ("nblk",)),
}
PIPELINES = {
    "openacc": Pipeline([FieldOffload(("state_type",)), DataOffload()], "openacc"),
    "openmp-directives": Pipeline([FieldOffload(("state_type",), transfers="directives"), DataOffload()], "openmp"),
    "scc-field": SccField(field_group_types=("state_type",)),
    "scc-field-openmp": SccFieldOpenmp(field_group_types=("state_type",), transfers="field_api"),
}


@pytest.mark.parametrize("batch", range(int(os.environ.get("LOKI_PROPERTY_BATCHES", "1"))))
@pytest.mark.parametrize("name", PIPELINES)
def test_results_do_not_change(name, batch):
    first = (batch * len(PIPELINES) + list(PIPELINES).index(name)) * BATCH
    drivers = check_cases(PIPELINES[name], range(first, first + BATCH), name.startswith("scc"), dimensions=DIMENSIONS)
    assert len(drivers) >= BATCH / 2, "refusing most cases would also change no result"
    assert all("!$acc" in text or "!$omp target" in text for text in drivers)


def test_field_under_two_names_that_is_read_by_one_and_written_by_the_other():
    files = case_files("partial_out")
    files["main.F90"] = files["main.F90"].replace("  call driver", "  tend%f_t => st%f_t\n  call driver")
    files["driver.F90"] = files["driver.F90"].replace("st%t, tend%t", "st%q, tend%t")
    assert_same(PIPELINES["openmp-directives"], files, emulate=True)

"""A seeded sample of the generated time loops; `tests/fuzz/time_loops.py` runs more."""

import re

import pytest

from time_loops.cases import VARIANTS, generate
from time_loops.checking import failures_of

CASES = [generate(seed) for seed in range(400)]


def sample(variant, size):
    return [case for case in CASES if case.variant == variant][:size]


@pytest.mark.parametrize("variant", VARIANTS, ids="-".join)
def test_results_are_the_same(variant):
    assert [(case.seed, how) for case, how in failures_of(sample(variant, 6))] == []


@pytest.mark.parametrize("call", ["host_reads", "host_writes", "let_go", "pause", "end_residency"])
def test_the_sample_shows_a_dropped_call(call):
    def spoil(text):
        return text if "module loki_residency" in text else re.sub(rf"call loki_{call}\(.*\)\n", "continue\n", text)

    assert failures_of(sample(("offload", "openacc", ""), 12), spoil)

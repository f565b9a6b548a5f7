"""Generated column kernels keep their results under `scc`, and the check that says so can fail."""

import re

import pytest

from column_kernels import checking
from column_kernels.cases import VARIANTS, generate, with_kernels
from column_kernels.places import PIECES
from column_kernels.reducing import reduced
from column_kernels.units import Dependence
from support import require

SAMPLE = with_kernels(120)


@pytest.mark.parametrize("variant", VARIANTS, ids="-".join)
def test_a_sample_keeps_its_results(variant):
    require("gfortran")
    batches = checking.batches([case for case in SAMPLE if case.variant == variant], len(SAMPLE))
    failures = [failure for batch in batches for failure in checking.failures_of(batch)]
    assert batches
    assert [(failure.case.seed, failure.kind, failure.detail) for failure in failures] == []


def test_every_piece_is_drawn_and_a_seed_always_gives_the_same_case():
    cases = with_kernels(1500)
    drawn = {feature for case in cases for feature in case.features}
    assert {piece.draw.__name__ for pieces in PIECES.values() for piece in pieces} <= drawn
    assert {case.dependence for case in cases} == set(Dependence)
    assert cases[: len(SAMPLE)] == SAMPLE


def test_a_race_is_found_and_reduced(monkeypatch):
    def without_private(batch, converted=checking.converted):
        files, warnings = converted(batch)
        return {name: re.sub(r"(parallel do) private\(.*?\)", r"\1", text) for name, text in files.items()}, warnings

    require("gfortran")
    monkeypatch.setattr(checking, "converted", without_private)
    (failure,) = checking.failures_of([generate(293)])
    assert (failure.kind, failure.detail) == ("wrong result", "with columns on threads")
    assert len(reduced(failure).case.pieces) < len(failure.case.pieces) - 2

"""What a step says that it preserves spares work, and changes no result."""

import pytest

from column_kernels.cases import generate
from column_kernels.checking import _drivers, _sources
from loki_offload import Refusal, Scc, transform_text
from loki_offload.analysis.incremental.digest_cache import DigestCache


def outcome(case):
    directive, vector_loop = case.variant
    try:
        return transform_text(Scc(directive=directive, vector_loop=vector_loop), _sources([case]), _drivers([case]))
    except Refusal as refusal:
        return refusal.diagnostics


@pytest.mark.parametrize("seed", range(12))
def test_inherited_digests_give_what_new_ones_do(seed, monkeypatch):
    case = generate(seed)
    inheriting = outcome(case)
    monkeypatch.setattr(DigestCache, "inherit", lambda self, earlier: None)
    assert outcome(case) == inheriting


def test_a_kernel_is_digested_three_times(model):
    """As given, without its hooks, and with its outer variables as arguments."""
    log = model.convert("-m", "scc")
    analysed = int(log.partition("files analysed: ")[2].partition(",")[0])
    assert analysed <= 3 * len(model.outputs()) + 5

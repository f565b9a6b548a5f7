"""Shifts, MATMUL and TRANSPOSE become loops, and values that a compiler would put on the heap get variables."""

import re

import pytest

from loki_offload.pipelines.scc import Scc
from support import NVPTX_OPENACC, OPENMP, PLAIN, assert_same, compile_fortran, refusal_of
from support.columns import around_kernels

COLUMNS = "do jl = kidia, kfdia\n{}\nend do".format
MODULE = "integer :: places = 7, table(2) = [3, 4]"
HELPERS = [
    "subroutine weigh(n, x, total)\ninteger :: n\nreal(wp) :: x(n), total\ntotal = x(1) + 2 * x(n)\nend\n",
    "subroutine rotate(x)\nreal(wp) :: x(:)\nx = cshift(x, 2)\nend\n",
    "elemental real(wp) function scaled(x)\nreal(wp), intent(in) :: x\nscaled = x * table(1)\nend function\n",
]
MATRIX = "do jk = 1, klev\nw(jk) = jk\nm(jk,:) = 1\nm(jk,1:jk) = jk\nend do\n"
M = "real(wp) :: w(klev), m(klev,klev)"

KERNELS = {
    "in_place": ("pq(kidia:kfdia,2:4) = cshift(pq(kidia:kfdia,2:4), 1, 2)", ""),
    "all_levels_in_place": ("pq(kidia:kfdia,:) = pq(kidia:kfdia,:) - cshift(pq(kidia:kfdia,:), -places, dim=2)", ""),
    "within_a_column": (COLUMNS("pq(jl,:) = cshift(pq(jl,:), jl) + eoshift(2 * pt(jl,:), -1)"), ""),
    "in_a_callee": (COLUMNS("call rotate(pq(jl,:))"), ""),
    "along_columns": ("ps(kidia:kfdia) = cshift(ps(kidia:kfdia), 1)", ""),
    "along_all_columns": (COLUMNS("ps(jl) = jl") + "\nps = cshift(ps, 1)", ""),
    "elemental_with_a_table": (COLUMNS("pq(jl,:) = cshift(scaled(pt(jl,:)), 1)"), ""),
    "by_each_column": (
        "n = int(ps) - 4\npq(kidia:kfdia,:) = eoshift(pt(kidia:kfdia,:), n(kidia:kfdia), ps(kidia:kfdia), 2)",
        "integer :: n(klon)",
    ),
    "backwards_from_zero": (
        COLUMNS("z = pt(jl,:)\npq(jl,1:3) = cshift(z(klev-1:0:-2), shift=1)"),
        "real(wp) :: z(0:klev-1)",
    ),
    "in_a_mask": ("where (eoshift(pt(kidia:kfdia,:) > 9, 1, dim=2)) pq(kidia:kfdia,:) = 0", ""),
    "matrix_by_vector": (MATRIX + "ps(kidia:kfdia) = matmul(pq(kidia:kfdia,:), w)", M),
    "matrix_by_matrix": (MATRIX + "pq(kidia:kfdia,:) = matmul(pq(kidia:kfdia,:), transpose(m))", M),
    "vector_by_matrix": (MATRIX + COLUMNS("pq(jl,:) = matmul(pt(jl,:), m) + matmul(m, pq(jl,:))"), M),
    "over_columns": ("pq(kidia,:) = matmul(ps(kidia:kfdia), pt(kidia:kfdia,:))", ""),
    "in_a_sum": (MATRIX + COLUMNS("ps(jl) = dot_product(w, matmul(m, pt(jl,:)))"), M),
    "of_logicals": (MATRIX + COLUMNS("ps(jl) = count(matmul(m > 2, pt(jl,:) > 15))"), M),
    "as_an_argument": (COLUMNS("call weigh(klev, cshift(pt(jl,:), 1) + 1, total=ps(jl))"), ""),
    "selector_of_what_changes": (
        COLUMNS("associate(old => 2 * pq(jl,2:))\npq(jl,:) = 1\nps(jl) = old(1) + sum(old) + size(old)\nend associate"),
        "",
    ),
    "selectors_of_both_kinds": (
        COLUMNS("associate(a => pq(jl,1) + 1, b => sum(pq(jl,:)))\npq(jl,:) = 1\nps(jl) = a * b\nend associate"),
        "",
    ),
    "selector_over_columns": (
        "associate(old => pq(kidia:kfdia,:) + 1)\npq(kidia:kfdia,1) = old(:,2)\n"
        "pq(kidia:kfdia,2) = old(:,1)\nend associate",
        "",
    ),
}


@pytest.mark.parametrize("shape", ["driver", "kernel"])
def test_they_become_parallel_loops_with_the_same_results(shape):
    files, drivers = around_kernels(KERNELS, HELPERS, module=MODULE)
    pipeline = Scc(directive="openmp" if shape == "kernel" else "openacc", vector_loop=shape)
    result = assert_same(pipeline, files, drivers, toolchains=[OPENMP if shape == "kernel" else PLAIN], emulate=True)
    assert [str(warning) for warning in result.warnings] == []
    assert not re.search(r"\b(cshift|eoshift|matmul|transpose)\(", result.files["kernels.F90"])
    if shape == "driver":
        compile_fortran(result.files, NVPTX_OPENACC)


def test_a_selector_whose_size_changes_is_refused():
    body = COLUMNS("do jk = 1, klev\nassociate(old => 2 * pq(jl,:jk))\npq(jl,1) = old(jk)\nend associate\nend do")
    assert refusal_of(Scc(), *around_kernels({"physics": (body, "")})).code == "associate-form"

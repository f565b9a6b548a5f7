"""Variables that a directive may not name reach the device as copies, unless a statement function reads them."""

import pytest

from loki_offload.pipelines.scc import Scc
from support import OPENMP, assert_same, refusal_of
from support.columns import driver, program

THREADPRIVATE = "real(wp), save :: u\n!$omp threadprivate(u)\n"
FUNCTION = "real(wp) :: f\nf(jk) = u * jk\nu = 2"


def test_a_threadprivate_local_of_the_driver():
    files = program([], {"driver": driver("driver", "ps(:,ibl) = u", declarations=f"{THREADPRIVATE}u = 2")})
    assert_same(Scc(directive="openmp"), files, toolchains=[OPENMP])


@pytest.mark.parametrize(
    ("module", "declarations", "setting", "code"),
    [
        (THREADPRIVATE, "", "", "device-cannot-run"),
        ("", "real(wp) :: u\nnamelist /group/ u\n", "u = ibl\n", "block-dependence"),
    ],
)
def test_a_statement_function_would_read_the_original(module, declarations, setting, code):
    text = driver("driver", f"{setting}ps(:,ibl) = f(2)", declarations=declarations + FUNCTION)
    assert refusal_of(Scc(directive="openmp"), program([], {"driver": text}, module=module)).code == code

"""Tables in an EQUIVALENCE, and arrays of an assumed size."""

import pytest

from loki_offload.pipelines.scc import Scc, SccOpenmp
from support import INTEL_DEVICE, NVPTX_OPENACC, NVPTX_OPENMP, PLAIN, assert_same, refusal_of
from support.columns import CALL, around_kernels, driver, kernel, program

MODELS = [(Scc(), [PLAIN, NVPTX_OPENACC]), (SccOpenmp(), [PLAIN, NVPTX_OPENMP, INTEL_DEVICE])]
COLUMNS = "do jl = kidia, kfdia\n{}\nend do\n".format
TABLES = """
module tables
real(8) :: cube(2, 3), flat(6), other(6), alias(6)
equivalence (cube(1, 1), flat(1)), (other, alias)
end module
"""


def with_tables(body):
    bodies = {"physics": (COLUMNS(body), "", "use tables")}
    setup = "cube = reshape([(i + run, i = 1, 6)], [2, 3])\nalias = run"
    return around_kernels(bodies, extra={"tables.F90": TABLES}, uses="use tables", setup=setup)


def test_a_table_that_the_host_fills_by_another_name():
    files, drivers = with_tables("ps(jl) = flat(jl) + other(jl)")
    assert_same(Scc(), files, drivers, toolchains=[PLAIN, NVPTX_OPENACC], emulate=True)
    assert "is in an EQUIVALENCE" in refusal_of(SccOpenmp(), files, drivers).message


@pytest.mark.parametrize("body", ["ps(jl) = flat(jl) + cube(1, 1)", "flat(jl) = ps(jl)"])
def test_a_table_that_is_written_or_has_two_names_on_the_device(body):
    assert "is in an EQUIVALENCE" in refusal_of(Scc(), *with_tables(body)).message


def test_a_table_that_the_driver_changes_by_another_name():
    files, drivers = with_tables("ps(jl) = flat(jl)")
    files["drivers.F90"] = files["drivers.F90"].replace("use kernels", "use kernels\nuse tables")
    files["drivers.F90"] = files["drivers.F90"].replace("!$loki data", "!$loki data\ncube = 9")
    assert "is in an EQUIVALENCE" in refusal_of(Scc(), files, drivers).message


@pytest.mark.parametrize(("pipeline", "toolchains"), MODELS)
def test_a_driver_with_assumed_size_arrays(pipeline, toolchains):
    text = driver("driver", f"call physics{CALL}").replace("nlev, nblk)", "nlev, *)")
    text = text.replace("jkglo = 1, ngptot, nproma\n  ibl = (jkglo - 1) / nproma + 1", "ibl = 1, nblk")
    physics = kernel("physics", COLUMNS("pq(jl, 1) = pt(jl, 2) + ps(jl)"))
    files = program([physics], {"driver": text.replace("ngptot - jkglo + 1", "4")})
    assert_same(pipeline, files, toolchains=toolchains, emulate=True)

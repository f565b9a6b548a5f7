"""The form of SingleColumn's output: what a run on the host cannot show, but a GPU depends on."""

import re

import pytest

from loki_offload.diagnostics import Refusal
from loki_offload.passes import Dimension
from loki_offload.pipelines.offload import Offload
from loki_offload.pipelines.scc import Scc, SccField, SccFieldOpenmp
from loki_offload.transformations.pragma_model import PragmaModel
from loki_offload.transformations.single_column import SingleColumn
from support import NVPTX_OPENACC, NVPTX_OPENMP, assert_same, case_files, transformed
from support.columns import CALL, around_kernels, driver, kernel, program

BODY = """
do jk = 1, klev
  do jl = kidia, kfdia
    zrow(jl) = pt(jl,jk)  ! a comment
    zfull(jl,jk) = zrow(jl) * gravity
  end do
end do
do jl = kidia, kfdia
  ps(jl) = zfull(jl,1) + zfull(jl,klev)
end do
"""
PHYSICS = {"physics": (BODY, "real(wp) :: zrow(klon), zfull(klon, klev)")}


def generated(pipeline, bodies=PHYSICS, **options):
    files = transformed(pipeline, *around_kernels(bodies, module="real(wp) :: gravity"), **options).files
    return [re.sub(r"\s*&\n\s*(!\$\w+ )?&", "", files[name]) for name in ("drivers.F90", "kernels.F90")]


def test_vector_loop_in_the_driver():
    drivers, kernels = generated(Scc(collapse_loops=False))
    assert "!$acc parallel loop gang private(ibl, icend, jl) vector_length(nproma)\ndo jkglo" in drivers
    assert re.search(
        r"!\$acc loop vector\s+do jl = 1, icend\s+call physics\(.*, gravity, jl, loki_tmp_zfull\(", drivers
    )
    assert "subroutine physics(kidia, kfdia, klon, klev, pt, pq, ps, gravity, jl, zfull)" in kernels
    assert "!$acc routine seq" in kernels
    assert "do jl" not in kernels
    assert "real(wp) :: zrow, zfull(klon, klev)" in kernels
    assert "zrow = pt(jl,jk)  ! a comment" in kernels


def test_vector_loop_in_the_kernel():
    drivers, kernels = generated(Scc(vector_loop="kernel"))
    assert "loop vector" not in drivers
    assert "!$acc routine vector" in kernels
    assert re.findall(r"!\$acc loop.*", kernels) == ["!$acc loop vector private(jk, zrow)"]
    assert "value :: gravity, kidia" in kernels or "value :: kidia, kfdia, klon, klev, gravity" in kernels


def test_a_reduction_keeps_the_vector_loops_in_its_kernel():
    drivers, kernels = generated(Scc(), {"physics": ("ps(kidia:kfdia) = maxval(pt(kidia:kfdia,1))",)})
    assert "loop vector" not in drivers
    assert "!$acc loop vector reduction(max:loki_maxval)" in kernels


@pytest.mark.parametrize(("limit", "declared"), [(64, "z(40)"), (39, "z(klon, 40)")])
def test_only_small_temporaries_live_in_the_thread(limit, declared):
    bodies = {"physics": ("z = 1\nps = z(:,20) + z(:,40)", "real(wp) :: z(klon, 40)")}
    drivers, kernels = generated(Scc(max_private_elements=limit), bodies)
    assert f"real(wp) :: {declared}" in kernels
    assert ("loki_tmp_z" in drivers) == ("klon" in declared)


def test_temporaries_are_allocated_once_around_a_time_loop_with_64_bit_sizes():
    text = driver("drive", f"call physics{CALL}", declarations="integer :: n", before="do n = 1, 3", after="end do")
    files = program([kernel("physics", *PHYSICS["physics"])], {"drive": text}, module="real(wp) :: gravity")
    text = transformed(Scc(), files, ["drive"]).files["drivers.F90"]
    before_the_loop = text.partition("\ndo n")[0]
    assert re.search(r"loki_take\(.*\(loki_tmp_zfull\), .*:: int\(.*, loki_long\)\*", before_the_loop)
    assert re.search(r"!\$acc data .*create\(loki_tmp_zfull", before_the_loop)


def test_dimensions_with_other_names():
    files, drivers = around_kernels(PHYSICS, module="real(wp) :: gravity")
    names = {"jl": "icol", "klon": "ncol", "kidia": "first", "kfdia": "last"}
    files = {name: re.sub(r"\w+", lambda word: names.get(word[0], word[0]), text) for name, text in files.items()}
    horizontal = Dimension("horizontal", ("icol",), ("ncol",), ("first",), ("last",))
    result = transformed(Scc(), files, drivers, dimensions={"horizontal": horizontal})
    assert "do icol = 1, icend" in result.files["drivers.F90"]
    assert "do icol" not in result.files["kernels.F90"]


def test_device_copies_that_a_module_declares_get_the_current_values():
    module = "real(wp) :: gravity, table(2)\n!$acc declare create(gravity, table)"
    files = transformed(Scc(), *around_kernels({"physics": ("ps = gravity * table(1)",)}, module=module)).files
    assert re.search(r"update device\(table\)\n.*parallel loop gang .*firstprivate\(gravity\)", files["drivers.F90"])


def test_one_pipeline_has_one_model():
    with pytest.raises(Refusal, match="mixed-directives"):
        generated(SingleColumn(directive="openmp") | PragmaModel(directive="openacc"))


def test_without_a_data_pass_it_maps_the_data_itself():
    files, drivers = around_kernels(PHYSICS, module="real(wp) :: gravity = 2")
    assert_same(SingleColumn(), files, drivers, emulate=True)


def test_a_suffix_gives_a_variant_of_the_kernels():
    assert "subroutine physics_gpu(" in generated(Scc(suffix="_gpu"))[1]


def test_offload_leaves_the_loops_alone():
    result = assert_same(Offload(field_group_types=("state_type",)), case_files("plain"))
    assert "!$acc data" in result.files["driver.F90"]
    assert "!$acc parallel" not in result.files["driver.F90"]


@pytest.mark.parametrize("case", ["driver_where", "associate_group", "internal_kernel", "intfb_include", "time_loop"])
def test_fields(case):
    assert_same(SccField(field_group_types=("state_type",)), case_files(case), emulate=True)


@pytest.mark.parametrize(("pipeline", "toolchain"), [(SccField, NVPTX_OPENACC), (SccFieldOpenmp, NVPTX_OPENMP)])
def test_fields_link_for_nvptx(pipeline, toolchain):
    assert_same(pipeline(field_group_types=("state_type",)), case_files("driver_assignments"), toolchains=[toolchain])

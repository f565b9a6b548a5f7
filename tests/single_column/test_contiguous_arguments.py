"""Kernels keep their explicit shapes wherever the data is contiguous, and no call on the device packs an array."""

from dataclasses import dataclass

import pytest

from loki_offload.passes import Pipeline, Transformation
from loki_offload.pipelines.scc import Scc
from loki_offload.transformations.facts import ContiguousBlocks
from support import INTEL_DEVICE, NVPTX_OPENACC, NVPTX_OPENMP, OPENMP, PLAIN, assert_same, compile_fortran, transformed
from support.columns import driver, kernel, program

EXPLICIT = kernel("explicit", "do jl = kidia, kfdia\npq(jl,2) = pq(jl,2) + pt(jl,3) + ps(jl)\nend do")


def assumed(name, callee):
    return f"""
subroutine {name}(kidia, kfdia, klon, klev, pt, pq, ps)
  integer, intent(in) :: kidia, kfdia, klon, klev
  real(wp), intent(in) :: pt(:,:)
  real(wp), intent(inout) :: pq(:,0:), ps(:)
  call {callee}(kidia, kfdia, klon, klev, pt, pq, ps)
end subroutine
"""


def assert_nothing_is_packed(files):
    device_code = {name: text for name, text in files.items() if name != "main.F90"}
    compile_fortran(device_code, flags=["-Werror=array-temporaries"], link=False)


def test_contiguous_data_stays_so_through_assumed_shapes_and_spelt_out_bounds():
    call = "call outer(1, icend, nproma, nlev, pt(1:nproma,1:nlev,ibl), pq(:nproma,:,ibl), ps(1:nproma,ibl))"
    files = program(
        [EXPLICIT, assumed("inner", "explicit"), assumed("outer", "inner")], {"drive": driver("drive", call)}
    )
    files = assert_same(Scc(), files, ["drive"], emulate=True).files
    assert "pt(klon, klev)" in files["kernels.F90"]
    assert files["kernels.F90"].count("contiguous :: pt, pq, ps") == 2
    assert_nothing_is_packed(files)


@pytest.mark.parametrize("shape", ["driver", "kernel"])
def test_ifx_copies_no_section_whose_start_is_left_out_or_worked_out(shape):
    """Each thread would copy it back over what the others have written."""
    inner = "call explicit(kidia, kfdia, klon, 3, pt(:,{}), pq(:,{}), ps)\n".format
    calls = inner(":3", ":2") + inner("min(2, klev):", "max(1, klev - 4):klev-2")
    outer = assumed("outer", "x").replace("call x(kidia, kfdia, klon, klev, pt, pq, ps)\n", calls)
    body = """
    call outer(1, icend, nproma, nlev, pt(:,:,ibl), pq(:,:,ibl), ps(:,ibl))
    call explicit(1, icend, nproma, 3, pt(:,:3,ibl), view(:,:2,ibl), ps(:,ibl))"""
    declarations = "real(wp), pointer, contiguous :: view(:,:,:)\nallocate(view(nproma,0:3,nblk), source=1d0)"
    drive = driver("drive", body, declarations=declarations, epilogue="total = sum(view)")
    files = program([EXPLICIT, outer], {"drive": drive})
    assert_same(Scc(directive="openmp", vector_loop=shape), files, ["drive"], toolchains=[OPENMP, INTEL_DEVICE])


@pytest.mark.parametrize("section", ["wide(1:nproma,:,ibl)", "wide(nproma+1:,:,ibl)"])
def test_one_strided_argument_is_enough_for_an_assumed_shape(section):
    calls = (f"call outer(1, icend, nproma, nlev, {pt}, pq(:,:,ibl), ps(:,ibl))" for pt in ("pt(:,:,ibl)", section))
    filled = "real(wp) :: wide(2 * nproma, nlev, nblk)\nwide = reshape([(jl, jl = 1, size(wide))], shape(wide))"
    files = program(
        [EXPLICIT, assumed("outer", "explicit")], {"drive": driver("drive", "\n".join(calls), declarations=filled)}
    )
    kernels = assert_same(Scc(directive="openmp"), files, ["drive"], toolchains=[OPENMP]).files["kernels.F90"]
    assert "contiguous :: pq, ps" in kernels
    assert "pt(klon, klev)" not in kernels
    assert "pq(klon, klev)" in kernels


def test_a_bound_that_has_changed_does_not_show_the_whole():
    declarations = "real(wp) :: wide(rows, nlev, nblk)\nwide = reshape([(jl, jl = 1, size(wide))], shape(wide))"
    call = "call explicit(1, icend, rows, nlev, wide(1:rows,:,ibl), pq(:,:,ibl), ps(:,ibl))"
    drivers = {"drive": driver("drive", call, declarations=f"{declarations}\nrows = nproma", epilogue="rows = 9")}
    # The original cannot be the measure, as gfortran 12 takes this section for the whole block.
    files = transformed(Scc(), program([EXPLICIT], drivers, module="integer :: rows = 9"), ["drive"]).files
    assert "wide(1:rows,:,ibl)" in files["drivers.F90"]
    assert "pt(:,:)" in files["kernels.F90"]


@dataclass(frozen=True)
class PointersToAStack(Transformation):
    def transform_driver(self, driver, context):
        context.facts.add(driver, ContiguousBlocks("member"))
        return ()


STACK = """
real(wp), target :: stack(nproma, nlev, 2, nblk)
real(wp), pointer :: member(:,:,:)
stack(:,:,2,:) = pq
member => stack(:,:,2,:)
"""
ON_A_STACK = """
call explicit(1, icend, nproma, nlev, pt(:,:,ibl), member(:,:,ibl), ps(:,ibl))
if (ibl > 1) call outer(1, icend, nproma, nlev, member(:,:,ibl), pq(:,:,ibl), member(:,1,ibl))
"""


@pytest.mark.parametrize(
    ("options", "toolchains"),
    [({}, [PLAIN, NVPTX_OPENACC]), ({"directive": "openmp", "vector_loop": "kernel"}, [NVPTX_OPENMP])],
)
def test_a_block_of_a_stack_member_goes_to_an_explicit_shape(options, toolchains):
    drivers = {"drive": driver("drive", ON_A_STACK, declarations=STACK, epilogue="pq = pq + stack(:,:,2,:)")}
    files = program([EXPLICIT, assumed("outer", "explicit")], drivers)
    pipeline = Pipeline([PointersToAStack(), Scc(**options)])
    files = assert_same(pipeline, files, ["drive"], toolchains=toolchains, emulate=True).files
    assert "pt(klon, klev)" in files["kernels.F90"]
    assert "error stop" not in files["drivers.F90"]
    assert_nothing_is_packed(files)

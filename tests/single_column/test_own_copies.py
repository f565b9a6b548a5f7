"""Values that new code keeps for a moment are kept by each gang or thread for itself."""

import pytest

from loki_offload.fortran import Assignment, insert_after
from loki_offload.passes import Pipeline, Transformation
from loki_offload.pipelines.scc import Scc
from loki_offload.transformations.single_column import SingleColumn
from support import NVPTX_OPENACC, PLAIN, assert_same, refusal_of, transformed
from support.columns import ARGUMENTS, CALL, driver, kernel, program

LIMITED = """\
elemental real(wp) function limited(p, most)
real(wp), intent(in) :: p
real(wp), intent(in), optional :: most
limited = p + 1
if (present(most)) limited = min(p, most)
end function
"""
PRESET = "{0} = ibl\ndo jl = 1, icend\n{1} = pt(jl,1,ibl)\nps(jl,ibl) = {0} + 2 * {1}\nend do".format


@pytest.mark.parametrize("directive", ["openacc", "openmp"])
def test_each_block_keeps_the_parts_that_it_sets_for_its_columns(directive):
    drivers = {
        "array": driver("array", PRESET("z(1)", "z(2)"), declarations="real(wp) :: z(2)", before="!$loki driver-loop"),
        "object": driver("object", PRESET("y%a", "y%b"), declarations="type(pair) :: y", before="!$loki driver-loop"),
    }
    files = program([], drivers, module="type pair\nreal(wp) :: a, b\nend type")
    assert not assert_same(Scc(directive=directive), files, list(drivers), emulate=True).warnings


def test_optional_arrays_and_complex_sums_are_shared_among_threads():
    body = """
    pq(:,1) = limited(pt(:,1), popt) + limited(pt(:,2), most=popt)
    ps(:) = ps + sum(limited(pt(:,3), popt))
    ps(:) = ps + aimag(sum(cmplx(1, pq + 2**30, wp)))
    """
    physics = kernel("physics", body, "real(wp), optional :: popt(:)").replace(ARGUMENTS, f"{ARGUMENTS}, popt")
    calls = f"call physics{CALL}\ncall physics{CALL[:-1]}, pt(:,4,ibl))"
    files = program([LIMITED, physics], {"driver": driver("driver", calls)})
    assert not assert_same(Scc(), files, toolchains=[PLAIN, NVPTX_OPENACC], emulate=True).warnings


def test_a_large_work_array_of_the_driver_is_kept_for_each_column():
    body = "do jl = 1, icend\nz(:) = pt(jl,:,ibl)\nps(jl,ibl) = z(1) - z(nlev)\nend do"
    files = program(
        [], {"driver": driver("driver", body, declarations="real(wp) :: z(nlev)", before="!$loki driver-loop")}
    )
    assert not assert_same(Scc(), files, emulate=True).warnings


def test_an_array_that_gains_a_dimension_for_the_columns_keeps_its_bounds():
    body = """
    do jl = kidia, kfdia
      z = pt(jl,1)
      ps(jl) = z(0,2) + size(z) + size(lbound(z))
      pq(jl,1:2) = 10 * lbound(z) + ubound(z, kind=8)
      do jk = 1, 2
        pq(jl,2+jk) = 10 * lbound(z, jk) + ubound(dim=jk, array=z) + 100 * lbound(z(:,:), jk)
      end do
    end do
    """
    physics = kernel("physics", body, "real(wp) :: z(0:klev,2:3)")
    files = program([physics], {"driver": driver("driver", f"call physics{CALL}")})
    assert not assert_same(Scc(), files, emulate=True).warnings


def test_a_scalar_that_comes_after_the_proof_for_blocks_is_private_only_if_no_value_passes_in_it():
    def adding(statement):
        class Add(Transformation):
            def transform_driver(self, driver, context):
                yield insert_after(next(a for a in driver.find(Assignment) if a.target.key == "icend"), [statement])

        steps = list(SingleColumn().steps())
        late = 1 + [step._title() for step in steps].index("SpreadColumns")
        return Pipeline([*steps[:late], Add(), *steps[late:]])

    files = program(
        [kernel("physics", "ps(:) = 1")],
        {"driver": driver("driver", f"call physics{CALL}", declarations="integer :: late")},
    )
    assert "late" in "".join(transformed(adding("late = ibl"), files).files.values()).partition(" private(")[2][:30]
    assert refusal_of(adding("late = 2*late + ibl"), files).code == "block-dependence"

"""Groups that reach kernels whole, or whose updates are left to helpers."""

import re

import pytest

from loki_offload.passes import Dimension
from loki_offload.pipelines.offload import Offload
from loki_offload.pipelines.scc import SccField, SccFieldOpenmp
from loki_offload.transformations.field_offload import FieldOffload
from support import (
    INTEL_DEVICE,
    NVPTX_OPENACC,
    OPENACC,
    OPENMP,
    PLAIN,
    assert_same,
    compile_fortran,
    refusal_of,
    transformed,
)
from support.drivers import block_loop, line_of, program, region

GROUPS = {"field_group_types": ("state_type",)}
COLUMNS = {**GROUPS, "horizontal": Dimension("horizontal", ("jl",), ("klon", "nproma"), ("kidia",), ("kfdia",))}
PIPELINES = {
    "offload": Offload(**GROUPS),
    "scc-field": SccField(**COLUMNS),
    "scc-field-openmp": SccFieldOpenmp(**COLUMNS, vector_loop="kernel"),
}
UPDATE = "call st%update_view(ibl)"
BOTH = f"{UPDATE}\ncall tend%update_view(ibl)"
# T starts at level 0, and there is no CLD.
SETUP = "call make(st%f_t, 1, lbounds=[1, 0, 1])\nnullify(st%f_cld)"
HOLDER = """
type holder
  type(state_type) :: now, levels(2)
  real(kind=jprb) :: rate = 0.5
end type
"""
KERNELS = """
subroutine physics(kidia, kfdia, ydin, ydout)
  integer, intent(in) :: kidia, kfdia
  type(state_type), intent(in) :: ydin, ydout
  real(kind=jprb) :: zwork(size(ydin%t, 1), size(ydin%t, 2))
  integer :: jl, jk
  do jk = lbound(ydin%t, 2), ubound(ydin%t, 2)
    do jl = kidia, kfdia
      zwork(jl, jk + 1) = ydin%t(jl, jk) * ydin%ps(jl) + jk
    end do
  end do
  associate(s => ydout, q => ydout%q)
    do jl = kidia, kfdia
      q(jl, 1) = s%q(jl, 2) + zwork(jl, 1) + zwork(jl, 3)
    end do
  end associate
  call clouds(kidia, kfdia, ydin, ydout)
  call maybe(kidia, kfdia, ydout%t, ydin%cld)
  call maybe(kidia, kfdia, ydout%t, ydout%cld)
end subroutine
subroutine clouds(kidia, kfdia, ydin, ydout)
  integer, intent(in) :: kidia, kfdia
  class(state_type), intent(in) :: ydin
  type(state_type), intent(in), optional :: ydout
  if (associated(ydin%cld)) ydin%q(kidia:kfdia, 1) = ydin%cld(kidia:kfdia, 1, 1)
  if (present(ydout)) ydout%ps(kidia:kfdia) = ydout%ps(kidia:kfdia) + ydin%t(kidia:kfdia, 0)
end subroutine
subroutine maybe(kidia, kfdia, pt, pcld)
  integer, intent(in) :: kidia, kfdia
  real(kind=jprb), intent(inout) :: pt(:,:)
  real(kind=jprb), intent(in), optional :: pcld(:,:,:)
  pt(kidia:kfdia, 1) = 2 * pt(kidia:kfdia, 1)
  if (present(pcld)) pt(kidia:kfdia, 2) = pcld(kidia:kfdia, 1, 2)
end subroutine
subroutine nested(kidia, kfdia, yd)
  integer, intent(in) :: kidia, kfdia
  type(holder), intent(in) :: yd
  yd%levels(2)%q(kidia:kfdia, :) = yd%rate * yd%now%q(kidia:kfdia, :)
  call clouds(kidia, kfdia, yd%now, yd%levels(2))
end subroutine
"""
HELPERS = """
subroutine point(kcolumn, klon, ydone, ydtwo)
  integer, intent(in) :: kcolumn, klon
  type(state_type), intent(inout) :: ydone
  type(state_type), intent(inout), optional :: ydtwo
  integer :: jblk
  jblk = (kcolumn - 1) / klon + 1
  call ydone%update_view(jblk)
  if (present(ydtwo)) call point_one(ydtwo, jblk)
end subroutine
subroutine point_one(yd, kblk)
  type(state_type), intent(inout) :: yd
  integer, intent(in) :: kblk
  call yd%update_view(block_index=kblk)
end subroutine
subroutine step(kblk, klon, ydone, ydtwo)
  integer, intent(in) :: kblk, klon
  type(state_type), intent(inout) :: ydone, ydtwo
  call ydone%update_view(kblk)
  call point_one(ydtwo, 4 - kblk)
  call clouds(1, klon, ydone, ydtwo)
end subroutine
"""


def files_with(body, kernels=KERNELS, setup=SETUP):
    return program(body, kernels, HOLDER, setup=setup)


@pytest.mark.parametrize("pipeline", PIPELINES)
def test_groups_reach_kernels_as_their_views(pipeline):
    calls = (
        f"{BOTH}\ncall h%now%update_view(ibl)\ncall h%levels(2)%update_view(ibl)\ncall physics(1, nproma, st, tend)\n"
        "associate(one => st)\n  call clouds(1, nproma, one)\nend associate\ncall nested(1, nproma, h)\n"
        "call maybe(1, nproma, tend%q, st%cld)\ncall maybe(1, nproma, st%q, tend%cld)"
    )
    files = files_with(block_loop(calls, before="type(holder) :: h\nh%now = st\nh%levels(2) = tend"))
    checked = assert_same(PIPELINES[pipeline], files, emulate=True)
    assert not checked.warnings
    assert "state_type)" not in checked.files["kernel.F90"].partition("contains")[2]


SHAPED = """
subroutine outer(kidia, kfdia, klon, klev, yd)
  integer, intent(in) :: kidia, kfdia, klon, klev
  type(state_type), intent(inout) :: yd
  call middle(kidia, kfdia, klon, klev, yd)
end subroutine
subroutine middle(kidia, kfdia, klon, klev, yd)
  integer, intent(in) :: kidia, kfdia, klon, klev
  type(state_type), intent(inout) :: yd
  call scheme(kidia, kfdia, klon, klev, yd%q, yd%cld)
  yd%ps(kidia:kfdia) = yd%t(kidia:kfdia, 1) + lbound(yd%t, 2)
end subroutine
subroutine scheme(kidia, kfdia, klon, klev, pq, pcld)
  integer, intent(in) :: kidia, kfdia, klon, klev
  real(kind=jprb), intent(inout) :: pq(klon, klev)
  real(kind=jprb), intent(in), optional :: pcld(klon, klev, 2)
  pq(kidia:kfdia, 1) = 3 * pq(kidia:kfdia, 2)
  if (present(pcld)) pq(kidia:kfdia, 2) = pcld(kidia:kfdia, 1, 2)
end subroutine
"""
SHAPED_CALLS = (
    f"{BOTH}\ncall outer(1, nproma, nproma, nlev, st)\ncall scheme(1, nproma, nproma, nlev, tend%t, st%cld)\n"
    "call outer(1, nproma, nproma, nlev, tend)\ncall scheme(1, nproma, nproma, nlev, st%q, tend%cld)"
)


@pytest.mark.parametrize("options", [{}, {"transfers": "field_api"}, {"vector_loop": "kernel", "suffix": "_gpu"}])
def test_kernels_below_a_group_keep_their_explicit_shapes(options):
    files = files_with(block_loop(SHAPED_CALLS), SHAPED)
    result = assert_same(SccField(**COLUMNS, **options), files, emulate=True).files
    assert ":: pq(klon, klev)" in result["kernel.F90"].rpartition("subroutine scheme")[2]
    assert ":: pcld(klon, klev, 2)" in result["kernel.F90"].rpartition("subroutine scheme")[2]
    compile_fortran(result, NVPTX_OPENACC)


@pytest.mark.parametrize("options", [{}, {"vector_loop": "kernel"}, {"max_device_bytes": 1200}])
def test_groups_reach_kernels_on_a_device(options):
    files = files_with(block_loop(SHAPED_CALLS), SHAPED)
    assert_same(SccFieldOpenmp(**COLUMNS, **options), files, toolchains=(OPENMP, INTEL_DEVICE))


def test_a_view_follows_each_update_within_one_block():
    calls = f"{BOTH}\ncall clouds(1, nproma, st, tend)\njk = 1\ncall st%update_view(jk)\ncall clouds(1, 2, st, tend)"
    calls += "\njk = 2\ncall st%update_view(jk)\ncall clouds(1, 3, st, tend)"
    driver = assert_same(PIPELINES["offload"], files_with(block_loop(calls)), emulate=True).files["driver.F90"]
    assert driver.count("if (associated(loki_devptr_tend_ps)) loki_view_tend_ps") == 1


def test_the_driver_may_hide_the_intrinsics_that_aim_a_view():
    body = block_loop(f"{BOTH}\ncall clouds(1, nproma, st, tend)", before="logical :: associated, lbound")
    assert_same(PIPELINES["offload"], files_with(body))


def test_only_the_fields_that_kernels_use_move():
    files = files_with(block_loop(f"{BOTH}\ncall clouds(1, nproma, st, tend)"))
    run = assert_same(PIPELINES["offload"], files, toolchains=(OPENACC,)).run
    assert (run.bytes_to_device, run.bytes_to_host) == (384 + 288 + 96, 288 + 96)


def test_host_code_goes_on_passing_groups():
    body = block_loop(f"{BOTH}\ncall physics(1, nproma, st, tend)", after="call physics(1, 2, st, tend)")
    files = files_with(body)
    result = assert_same(PIPELINES["scc-field"], files, emulate=True).files
    assert result.keys() == files.keys()
    assert KERNELS.partition("subroutine nested")[0].partition("subroutine clouds")[0].strip() in result["kernel.F90"]


def test_one_group_may_be_given_twice():
    files = files_with(block_loop(f"{UPDATE}\ncall physics(1, nproma, st, st)"))
    assert_same(PIPELINES["offload"], files, toolchains=(OPENACC,), flags=("-O2",))


def test_a_group_that_the_driver_never_updates_keeps_its_views():
    files = files_with(region("call clouds(1, nproma, st, tend)"))
    assert assert_same(PIPELINES["offload"], files, emulate=True).files["kernel.F90"] == files["kernel.F90"]


def test_a_kernel_that_needs_the_group_itself_gets_one_error_with_the_place():
    kernel = "subroutine copies(yd)\ntype(state_type) :: yd, own\nown = yd\nown%q = yd%t\nend subroutine"
    with pytest.raises(Exception) as caught:
        transformed(PIPELINES["offload"], files_with(block_loop(f"{UPDATE}\ncall copies(st)"), kernel))
    (error,) = set(caught.value.diagnostics)
    assert (error.code, line_of(error)) == ("hidden-view", "call copies(st)")
    assert re.search(r"`st` is needed as a whole at \S*kernel.F90", error.notes[-1])


@pytest.mark.parametrize("pipeline", ["offload", "scc-field"])
def test_helpers_may_make_the_updates(pipeline):
    loops = (
        "do jk = 1, nblk * nproma, nproma\n  call point(jk, nproma, st, tend)\n"
        "  call clouds(1, nproma, st, tend)\nend do\n"
        "do ibl = 1, nblk\n  call step(ibl, nproma, st, tend)\nend do\n"
        "do ibl = 1, nblk\n  call own(ibl)\n  call point(1, 1, st)\n  tend%q = tend%q + st%q\nend do"
    )
    own = "contains\nsubroutine own(k)\ninteger :: k\ncall tend%update_view(k)\nend subroutine"
    assert_same(PIPELINES[pipeline], files_with(region(loops, after=own), KERNELS + HELPERS), emulate=True)


def test_a_helper_may_take_the_block_from_an_object():
    kernels = KERNELS + (
        "subroutine work(ydb, yd)\ntype(bounds) :: ydb\ntype(state_type) :: yd\n"
        "if (ydb%kbl > 0) call yd%update_view(ydb%kbl)\nyd%q = yd%q + ydb%kbl\nend subroutine"
    )
    body = block_loop(f"{UPDATE}\nb%kbl = 4 - ibl\ncall work(b, st)", before="type(bounds) :: b")
    files = program(body, kernels, HOLDER + "type bounds\ninteger :: kbl\nend type", setup=SETUP)
    assert_same(PIPELINES["offload"], files, emulate=True)


@pytest.mark.parametrize(
    "body",
    [
        "yd%q = 0\ncall yd%update_view(k)",
        "if (k > 1) return\ncall yd%update_view(k)",
        "do j = 1, k\ncall yd%update_view(j)\nyd%q = 1\nend do",
        "j = 1\nif (k > 1) j = 2\ncall yd%update_view(j)",
    ],
)
def test_an_update_that_the_driver_cannot_make_first_is_refused(body):
    helper = f"subroutine helper(yd, k)\ntype(state_type) :: yd\ninteger :: k, j\n{body}\nend subroutine"
    error = refusal_of(PIPELINES["offload"], files_with(block_loop("call helper(st, ibl)"), helper))
    assert (error.code, line_of(error)) == ("hidden-view", "call helper(st, ibl)")


THREADS = {
    "for_each_thread": "!$omp parallel private(ibl, own) firstprivate(tend)\nown = st\n!$omp do\ndo ibl = 1, nblk\n"
    "{work}\nend do\n!$omp end parallel",
    "for_each_block": "!$omp parallel do private(own) firstprivate(tend)\ndo ibl = 1, nblk\nown = st\n{work}\nend do",
}


@pytest.mark.parametrize("name", THREADS)
def test_a_group_may_be_copied_to_have_views_of_its_own(name):
    work = "call own%update_view(ibl)\ncall tend%update_view(ibl)\ncall physics(1, nproma, own, tend)"
    body = region(THREADS[name].format(work=work), "type(state_type) :: own", "call tend%update_view(1)")
    assert_same(FieldOffload(**GROUPS), files_with(body), toolchains=(PLAIN, OPENMP))


def test_a_copy_of_a_group_that_follows_the_blocks_is_refused():
    body = block_loop(f"{UPDATE}\nown = st\nown%q = 0", before="type(state_type) :: own")
    assert refusal_of(PIPELINES["offload"], files_with(body)).code == "hidden-view"

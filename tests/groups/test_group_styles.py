"""The ways in which models hand groups around."""

import pytest

from loki_offload.passes import Dimension
from loki_offload.pipelines.offload import Offload
from loki_offload.pipelines.scc import SccField, SccFieldOpenmp
from support import INTEL_DEVICE, NVPTX_OPENMP, OPENMP, assert_same, compile_fortran, refusal_of
from support.drivers import block_loop, line_of, program

GROUPS = {"field_group_types": ("state_type",)}
COLUMNS = {**GROUPS, "horizontal": Dimension("horizontal", ("jl",), ("klon", "nproma"), ("kidia",), ("kfdia",))}
# T starts at level 0, and there is no CLD.
SETUP = "call make(st%f_t, 1, lbounds=[1, 0, 1])\nnullify(st%f_cld)"


def work(body, dummy="type(state_type), intent(inout) :: yd", before="", after="", name="work"):
    return (
        f"subroutine {name}(kidia, kfdia, klon, yd)\ninteger, intent(in) :: kidia, kfdia, klon\n{dummy}\n"
        f"integer :: jl, jk\n{before}\ndo jl = kidia, kfdia\n{body}\nend do\n{after}\nend subroutine\n"
    )


def loop_on(group, update="", **around):
    update = update or f"call {group}%update_view(ibl)"
    return block_loop(f"{update}\ncall work(1, nproma, nproma, {group})", **around)


ADDS = "yd%q(jl, 1) = yd%q(jl, 2) + yd%t(jl, 0)"
MODEL = """
type model
  type(state_type) :: now, levels(2)
  type(state_type), pointer :: lent => null(), never => null()
  type(state_type), allocatable :: own
  real(kind=jprb), allocatable :: rates(:)
  real(kind=jprb) :: table(2) = [2, 3]
contains
  procedure :: update_view => update_model
  procedure :: point, compute
end type
"""
BINDINGS = """
subroutine update_model(self, kblock)
  class(model) :: self
  integer, intent(in) :: kblock
  integer :: j
  call self%now%update_view(kblock)
  do j = 1, size(self%levels)
    call self%levels(j)%update_view(kblock)
  end do
  if (associated(self%lent)) call self%lent%update_view(kblock)
  if (associated(self%never)) call self%never%update_view(kblock)
  if (allocated(self%own)) call self%own%update_view(kblock)
end subroutine
subroutine point(self, kblock)
  class(model) :: self
  integer, intent(in) :: kblock
  associate(group => self%now, next => kblock + 1)
    call group%update_view(next - 1)
  end associate
end subroutine
subroutine compute(self, kidia, kfdia)
  class(model) :: self
  integer, intent(in) :: kidia, kfdia
  self%now%q(kidia:kfdia, 1) = self%now%t(kidia:kfdia, 0) * self%table(2)
end subroutine
"""
FILLED = "type(model) :: m\nm%now = st\nm%levels = tend\nallocate(m%lent)\nm%lent = tend\nm%own = st\nm%rates = [4, 5]"


def on_model(body, after=""):
    kernels = work(body, "type(model) :: yd", after=after) + work(ADDS, name="inner")
    return loop_on("m", before=FILLED), BINDINGS + kernels, MODEL


STYLES = {
    "associate_around_the_region": (f"associate(s => st)\n{loop_on('s')}\nend associate", work(ADDS)),
    "time_loop": (f"do jk = 1, 2\n{loop_on('st')}\nend do", work(ADDS)),
    "pointer_to_a_group": (loop_on("p", before="type(state_type), pointer :: p\nallocate(p)\np = st"), work(ADDS)),
    "updated_under_its_test": (
        loop_on("m%lent", "if (associated(m%lent)) call m%lent%update_view(ibl)", before=FILLED),
        BINDINGS + work(ADDS.replace("0", "1")),
        MODEL,
    ),
    "one_of_an_array": (loop_on("two(jk)", before="type(state_type) :: two(2)\ntwo = st\njk = 2"), work(ADDS)),
    "extension": (
        loop_on("e", before="type(wider) :: e\ne%state_type = st"),
        work(ADDS, "class(state_type) :: yd"),
        "type, extends(state_type) :: wider\nend type",
    ),
    "helper_with_the_group_of_its_module": (
        loop_on("shared", "call point(ibl)", before="shared = st"),
        work(ADDS) + "subroutine point(k)\ninteger :: k\ncall shared%update_view(k)\nend subroutine",
        "type(state_type) :: shared",
    ),
    "work_array_with_the_bounds_of_a_view": (
        loop_on("st"),
        work(
            "do jk = 0, ubound(yd%t, 2)\nz(jl, jk) = yd%t(jl, jk)\nend do\nyd%q(jl, 1) = z(jl, 0) + z(jl, 3)",
            before="real(kind=jprb) :: z(klon, lbound(yd%t, 2):ubound(yd%t, 2))",
        ),
    ),
    "asks_for_fields": (
        loop_on("st"),
        work(f"if (associated(yd%f_cld)) yd%q(jl, 2) = yd%cld(jl, 1, 1)\nif (associated(yd%f_t)) {ADDS}"),
    ),
    "function": (
        loop_on("st"),
        work("yd%q(jl, 1) = lowest(yd, jl)") + "pure real(kind=jprb) function lowest(yd, kl)\n"
        "type(state_type), intent(in) :: yd\ninteger, intent(in) :: kl\nlowest = yd%t(kl, 0)\nend function",
    ),
    "array_syntax": (
        loop_on("st"),
        work("yd%ps(jl) = sum(yd%t(jl, :))", after="yd%q = yd%q + yd%t(:, 1:)\nwhere (yd%q > 2) yd%q = 1"),
    ),
    "beside_other_members": on_model("yd%now%q(jl, 1) = yd%levels(2)%t(jl, 1) * yd%rates(2) + yd%table(1)"),
    "behind_pointers": on_model(
        "yd%lent%q(jl, 1) = yd%own%t(jl, 0)\nif (associated(yd%never)) yd%lent%q(jl, 2) = yd%never%q(jl, 1)",
        "if (allocated(yd%own)) call inner(kidia, kfdia, klon, yd%own)",
    ),
    "bindings": (block_loop("call m%point(ibl)\ncall m%compute(1, nproma)", before=FILLED), BINDINGS, MODEL),
}


@pytest.mark.parametrize("name", STYLES)
def test_results_stay_the_same(name):
    assert not assert_same(SccField(**COLUMNS), program(*STYLES[name], setup=SETUP), emulate=True).warnings


@pytest.mark.parametrize("name", ["beside_other_members", "behind_pointers"])
def test_nested_groups_reach_an_openmp_device(name):
    files = program(*STYLES[name], setup=SETUP)
    checked = assert_same(SccFieldOpenmp(**COLUMNS), files, toolchains=(OPENMP, INTEL_DEVICE))
    compile_fortran(checked.files, NVPTX_OPENMP)


def test_a_group_is_updated_only_if_it_is_there():
    dummies = "type(state_type) :: yd\ntype(state_type), optional :: ye"
    kernel = work(f"{ADDS}\nif (present(ye)) ye%q(jl, 1) = yd%t(jl, 0)", dummies).replace("yd)", "yd, ye)", 1)
    updates = "call st%update_view(ibl)\nif (present(tend)) call tend%update_view(ibl)"
    files = program(loop_on("st, tend", updates), kernel, setup=f"{SETUP}\ncall driver(nblk, st, pt=pt, pq=pq)")
    files["driver.F90"] = files["driver.F90"].replace(":: st, tend", ":: st\ntype(state_type), optional :: tend")
    assert not assert_same(SccField(**COLUMNS), files, emulate=True).warnings


def test_a_kernel_may_point_at_a_view():
    kernel = work("zq(jl, 1) = yd%t(jl, 0)", before="real(kind=jprb), pointer :: zq(:,:)\nzq => yd%q")
    assert_same(Offload(**GROUPS), program(loop_on("st"), kernel, setup=SETUP), emulate=True)


def test_a_loop_over_groups_in_a_kernel_is_refused():
    files = program(*on_model("do jk = 1, 2\nyd%levels(jk)%q(jl, 1) = jk\nend do"))
    error = refusal_of(Offload(**GROUPS), files)
    assert (error.code, line_of(error)) == ("hidden-view", "call work(1, nproma, nproma, m)")


def test_a_kernel_that_uses_a_field_itself_is_refused():
    kernel = work(ADDS, after="call yd%f_ps%sync_host_rdwr()")
    assert refusal_of(Offload(**GROUPS), program(loop_on("st"), kernel)).code == "hidden-view"

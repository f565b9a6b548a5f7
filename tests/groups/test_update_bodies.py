"""UPDATE_VIEW with further arguments, slices and flags, and groups that have no such routine."""

import pytest

from loki_offload.passes import Dimension
from loki_offload.pipelines.offload import Offload
from loki_offload.pipelines.scc import SccField
from support import assert_same, refusal_of, transformed
from support.drivers import block_loop, line_of, program

GROUPS = {"field_group_types": ("cloud_type", "waves_type")}
PIPELINES = {
    "offload": Offload(**GROUPS),
    "scc-field": SccField(
        **GROUPS, horizontal=Dimension("horizontal", ("jl",), ("klon", "nproma"), ("kidia",), ("kfdia",))
    ),
}
TYPES = """\
module cloud_mod
  use parkind1, only: jprb
  use field_module, only: field_3rb, field_4rb
  implicit none
  logical :: with_rain = .true.
  type cloud_type
    real(kind=jprb), pointer :: all(:,:,:) => null(), liquid(:,:) => null(), ice(:,:) => null()
    real(kind=jprb), pointer :: rain(:,:) => null(), snow(:,:) => null(), top(:) => null(), lower(:,:) => null()
    class(field_4rb), pointer :: f_all => null()
    class(field_3rb), pointer :: f_rain => null()
    integer :: iice = 2
    logical :: has_ice = .true., has_snow = .false.
  contains
    procedure :: update_view
  end type
  type waves_type
    real(kind=jprb), pointer, contiguous :: x(:,:,:) => null(), y(:,:,:) => null()
    class(field_3rb), pointer :: f_x => null(), f_y => null()
  end type
contains
  subroutine update_view(self, klev, kblock, ldrain, zero)
    class(cloud_type) :: self
    integer, intent(in) :: klev, kblock
    logical, intent(in), optional :: ldrain, zero
    real(kind=jprb), pointer :: both(:,:,:)
    logical :: llrain
    integer :: j
    {body}
  end subroutine
end module
"""
BODY = """\
llrain = with_rain
if (present(ldrain)) llrain = ldrain
if (llrain) then
  self%rain => self%f_rain%get_view(kblock)
else
  nullify(self%rain)
end if
if (.not. associated(self%f_all)) return
both => self%f_all%get_view(kblock)
self%all => both
j = 0
j = j + 1
self%liquid => both(:,:,j)
if (self%has_ice) self%ice => self%all(:,:,self%iice)
if (self%has_snow) self%snow => both(:,:,2)
self%top => both(:,0,1)
self%lower => both(:,klev - 2:,2)"""
KERNELS = """
subroutine freeze(kidia, kfdia, c)
  use cloud_mod, only: cloud_type
  integer, intent(in) :: kidia, kfdia
  type(cloud_type), intent(in) :: c
  integer :: jl
  do jl = kidia, kfdia
    if (associated(c%ice)) c%ice(jl, 1) = c%liquid(jl, 2) + lbound(c%all, 2) + lbound(c%ice, 2)
    if (associated(c%snow)) c%snow(jl, 2) = 0
    if (associated(c%rain)) c%rain(jl, 1) = c%rain(jl, 1) + size(c%lower, 2)
  end do
end subroutine
subroutine swell(kidia, kfdia, w, kblock)
  use cloud_mod, only: waves_type
  integer, intent(in) :: kidia, kfdia, kblock
  type(waves_type), intent(inout) :: w
  w%x(kidia:kfdia, 1, kblock) = w%y(kidia:kfdia, 2, kblock)
end subroutine
"""
BEFORE = """\
type(cloud_type) :: c
type(waves_type) :: w
c%f_all => st%f_cld
c%f_rain => tend%f_q
w%f_x => st%f_t
w%f_y => tend%f_t
call w%f_x%get_host_data_rdwr(w%x)
call w%f_y%get_host_data_rdwr(w%y)"""

FROM_LEVEL_0 = """\
block
  use field_factory_module
  real(kind=jprb), pointer :: values(:,:,:,:)
  integer :: i
  call field_new(st%f_cld, lbounds=[1, 0, 1, 1], ubounds=[nproma, nlev, 2, nblk], persistent=.true.)
  call st%f_cld%get_host_data_rdwr(values)
  values = reshape([(i, i = 1, size(values))], shape(values))
end block"""


def with_cloud_types(driver):
    return driver.replace("  use kernel_mod", "  use kernel_mod\n  use cloud_mod, only: cloud_type, waves_type")


def files_with(inside, body=BODY, after=""):
    files = program(block_loop(inside, before=BEFORE, after=after), KERNELS, setup=FROM_LEVEL_0)
    return {**files, "driver.F90": with_cloud_types(files["driver.F90"]), "cloud.F90": TYPES.format(body=body)}


@pytest.mark.parametrize("pipeline", PIPELINES)
@pytest.mark.parametrize("arguments", ["nlev, ibl", "kblock=ibl, ldrain=nblk < 0, klev=nlev"])
def test_slices_and_flags(pipeline, arguments):
    inside = (
        f"call c%update_view({arguments})\ncall freeze(1, nproma, c)\ncall kernel(nproma, nlev, c%liquid, c%ice)\n"
        "c%top(1:nproma) = c%lower(:, 1) + c%liquid(:, 3) + ubound(c%liquid, 2)\nc%lower(:, 2:) = c%liquid(:, :2)\n"
        "if (associated(c%snow) .or. .not. associated(c%ice)) c%top = 0"
    )
    files = files_with(inside, after="print *, c%top, associated(c%rain)")
    assert not assert_same(PIPELINES[pipeline], files, emulate=True).warnings


CHOICES = {
    "counted": "j = 0\nif (self%has_snow) then\nj = j + 1\nself%snow => both(:,:,j)\nend if\n"
    "if (with_rain) j = j + 1\nif (self%has_ice) then\nj = j + self%iice - 1\nself%ice => both(:,:,j)\nend if",
    "many_flags": "j = 1\n" + "if (self%has_snow) j = j + 1\n" * 12 + "self%ice => both(:,:,j)",
    "either_index": "if (self%has_snow) then\nj = 1\nelse\nj = self%iice\nend if\nself%ice => both(:,:,j)",
    "either_slice": "if (self%has_snow) then\nself%ice => both(:,:,1)\nelse\nself%ice => both(:,:,2)\nend if",
    "overridden": "self%ice => both(:,1:,1)\nif (self%has_ice) self%ice => both(:,0:,self%iice)",
    "flag_from_flags": "llrain = .false.\nif (with_rain) llrain = self%has_ice\nif (llrain) self%ice => both(:,:,2)",
    "changed_since_its_test": "j = 1\nif (j > 1) return\nj = 2\nself%ice => both(:,:,j)",
}


@pytest.mark.parametrize("name", CHOICES)
def test_flags_may_choose_the_slice(name):
    body = f"both => self%f_all%get_view(kblock)\n{CHOICES[name]}"
    inside = "call c%update_view(nlev, ibl)\nif (associated(c%ice)) c%ice(:, 1) = c%ice(:, 2) + size(c%ice, 2)"
    assert_same(PIPELINES["offload"], files_with(inside, body))


def test_a_slice_that_is_overwritten_does_not_cost_the_rest_of_its_field():
    assert_same(PIPELINES["offload"], files_with("call c%update_view(nlev, ibl)\nc%liquid = 1"))


@pytest.mark.parametrize("pipeline", PIPELINES)
def test_groups_of_whole_fields_need_no_update(pipeline):
    inside = "call kernel(nproma, nlev, w%y(:,:,ibl), w%x(:,:,ibl))\ncall swell(1, nproma, w, ibl)"
    checked = assert_same(PIPELINES[pipeline], files_with(inside, after="print *, w%x"), emulate=True)
    assert not checked.warnings


@pytest.mark.parametrize("between", ["w%y = w%y + 1", "v%y = v%y + 1"])
def test_the_host_may_store_through_a_whole_field_between_regions(between):
    work = block_loop("call kernel(nproma, nlev, w%y(:,:,ibl), w%x(:,:,ibl))")
    files = files_with("continue")
    body = f"{BEFORE.replace(':: w', ':: w, v')}\nv = w\ndo jk = 1, 2\n{work}\n{between}\nend do"
    files["driver.F90"] = with_cloud_types(program(body)["driver.F90"])
    assert_same(PIPELINES["offload"], files)


@pytest.mark.parametrize(
    ("inside", "body"),
    [
        ("call c%update_view(nlev, ibl)\nc%has_ice = ibl < 2", BODY),
        ("call c%update_view(ibl, ibl)", BODY.replace("self%iice", "klev")),
        ("call c%update_view(nlev, ibl)", BODY.replace("self%has_ice", "kblock > 1")),
        ("call c%update_view(nlev, ibl)", BODY.replace("self%has_ice", ".not. associated(self%ice)")),
        ("call c%update_view(nlev, ibl)", BODY.replace("self%all(:,:,self%iice)", "both(:,::2,1)")),
        ("call c%update_view(nlev, ibl)", BODY + "\nif (.not. self%has_ice) self%ice => self%rain"),
    ],
)
def test_a_view_that_is_not_the_same_part_of_every_block_is_refused(inside, body):
    error = refusal_of(PIPELINES["offload"], files_with(f"{inside}\nc%ice = 0", body))
    assert (error.code, line_of(error)) == ("unclear-view", "c%ice = 0")


def test_an_argument_for_get_view_is_refused_only_if_it_is_given():
    body = BODY.replace("f_rain%get_view(kblock)", "f_rain%get_view(kblock, zero=zero)")
    converted = transformed(PIPELINES["offload"], files_with("call c%update_view(nlev, ibl)\nc%rain = 0", body))
    assert "loki_devptr_c_rain(:,:,ibl) = 0" in converted.files["driver.F90"]
    files = files_with("call c%update_view(nlev, ibl, zero=.true.)\nc%rain = 0", body)
    assert refusal_of(PIPELINES["offload"], files).code == "update-has-effects"

"""Objects with allocatable members reach the device under both models. In OpenMP they go member by member."""

import re

import pytest

from loki_offload.pipelines.offload import Offload
from loki_offload.pipelines.scc import Scc
from support import INTEL_DEVICE, NVPTX_OPENMP, OPENMP, PLAIN, assert_same, transformed
from support.columns import driver, program

TYPES = """
module types
  use kinds, only: wp
  type range_type
    integer :: first = 2, last = 4
  end type
  type cloud_type
    real(wp) :: rate = 3, table(0:1) = [5, 7]
    real(wp), allocatable :: limits(:)
  contains
    procedure :: limit
  end type
  type settings_type
    real(wp), allocatable :: weights(:), missing(:), scale, field(:,:)
    real(wp), pointer :: shared(:) => null()
    real(wp) :: offset = 1, unused = 0
    type(range_type) :: levels
    type(cloud_type) :: cloud, clouds(2)
    type(cloud_type), allocatable :: ice, snow
  end type
  type(settings_type) :: in_module
  type(settings_type), allocatable :: never_made, made
contains
  subroutine make(settings, nproma, nblk)
    type(settings_type), intent(out) :: settings
    integer, intent(in) :: nproma, nblk
    allocate(settings%weights(0:5), settings%shared(-1:1), settings%field(nproma, nblk), settings%ice)
    settings%weights(:) = [1, 2, 3, 4, 5, 6]
    settings%shared = [7, 8, 9]
    settings%field = 2
    settings%scale = 2
    settings%cloud%limits = [2, 4]
    settings%clouds(1)%limits = [3, 9]
    settings%clouds(2)%limits = [5, 6, 7]
    settings%ice%limits = [11]
  end subroutine
  real(wp) function limit(self, n)
    class(cloud_type), intent(in) :: self
    integer, intent(in) :: n
    limit = self%limits(n) * self%rate + self%table(0)
  end function
end module types
"""
KERNELS = """
subroutine reads(kidia, kfdia, klon, ps, s)
  use types
  integer, intent(in) :: kidia, kfdia, klon
  real(wp), intent(inout) :: ps(klon)
  type(settings_type), intent(in) :: s
  integer :: jl, jk
  do jk = s%levels%first, s%levels%last
    do jl = kidia, kfdia
      ps(jl) = ps(jl) + s%weights(jk) * s%scale + s%offset + lbound(s%weights, 1) + size(s%cloud%limits)
      ps(jl) = ps(jl) + s%cloud%limit(2) + s%clouds(2)%limit(3)
      if (allocated(s%missing)) ps(jl) = s%missing(1)
      if (associated(s%shared)) ps(jl) = ps(jl) + s%shared(-1)
      if (allocated(s%ice)) ps(jl) = ps(jl) + s%ice%limits(1) + s%ice%table(1)
      if (allocated(s%snow)) ps(jl) = s%snow%rate + s%snow%limits(1)
    end do
  end do
  call weigh(kidia, kfdia, klon, ps, s%weights, s%missing)
end subroutine
subroutine weigh(kidia, kfdia, klon, ps, weights, more)
  integer, intent(in) :: kidia, kfdia, klon
  real(wp), intent(inout) :: ps(klon)
  real(wp), intent(in) :: weights(6)
  real(wp), intent(in), optional :: more(6)
  integer :: jl
  do jl = kidia, kfdia
    ps(jl) = ps(jl) * weights(2)
    if (present(more)) ps(jl) = more(1)
  end do
end subroutine
subroutine writes(kidia, kfdia, ibl, s, more)
  use types
  integer, intent(in) :: kidia, kfdia, ibl
  type(settings_type), intent(inout) :: s
  type(cloud_type), intent(in), optional :: more
  integer :: jl
  do jl = kidia, kfdia
    s%field(jl, ibl) = s%field(jl, ibl) + s%offset * jl
    if (present(more)) s%field(jl, ibl) = s%field(jl, ibl) + more%limits(1) + more%rate
  end do
end subroutine
subroutine by_module(kidia, kfdia, klon, ps)
  use types
  integer, intent(in) :: kidia, kfdia, klon
  real(wp), intent(inout) :: ps(klon)
  integer :: jl
  do jl = kidia, kfdia
    ps(jl) = ps(jl) + in_module%weights(0) + made%cloud%limits(2) + made%offset
    if (in_module%offset < 0) ps(jl) = never_made%weights(1) + never_made%offset
  end do
end subroutine
"""
OWN = "type(settings_type) :: s\ncall make(s, nproma, nblk)"
BLOCKS = """
type(cloud_type), allocatable :: blocks(:)
allocate(blocks(0:nblk))
do ibl = 1, nblk
  blocks(ibl)%limits = ps(:,ibl)
  blocks(ibl)%rate = ibl
end do
"""
BY_BLOCK = """
do jl = 1, icend
  blocks(ibl)%limits(jl) = blocks(ibl)%limits(jl) + blocks(ibl)%rate + size(blocks)
  ps(jl,ibl) = blocks(ibl)%limit(jl) + s%clouds(jk)%limits(1)
end do
call writes(1, icend, ibl, s)
"""
DRIVERS = {
    "reading": driver("reading", "call reads(1, icend, nproma, ps(:,ibl), s)", declarations=OWN),
    "writing": driver(
        "writing",
        "call writes(1, icend, ibl, s)\ncall writes(1, icend, ibl, s, s%ice)\ncall writes(1, icend, ibl, s, s%snow)",
        declarations=OWN,
        before="do jk = 1, 2",
        after="s%offset = s%offset + sum(s%field)\nend do",
        epilogue="ps = s%field\ncall reads(1, 0, nproma, ps, s)",
    ),
    "passed_from_module": driver("passed_from_module", "call reads(1, icend, nproma, ps(:,ibl), in_module)"),
    "of_each_block": driver(
        "of_each_block",
        BY_BLOCK,
        declarations=f"type(settings_type) :: s\n{BLOCKS}\ncall make(s, nproma, nblk)\njk = 2",
        epilogue="total = sum([(sum(blocks(ibl)%limits), ibl = 1, nblk)]) + sum(s%field)",
    ),
    "named_by_kernel": driver("named_by_kernel", "call by_module(1, icend, nproma, ps(:,ibl))"),
}
SETUP = "call make(in_module, nproma, nblk)\nif (run == 1) allocate(made)\ncall make(made, nproma, nblk)"


def sources(drivers):
    drivers = {name: text.replace("total)\n", "total)\nuse types\n", 1) for name, text in drivers.items()}
    return program([KERNELS], drivers, extra={"types.F90": TYPES}, uses="use types", setup=SETUP)


def mapped(text):
    lines = "\n".join(re.findall(r"!\$omp.*", text))
    return set(re.findall(r"[a-z]\w*", lines))


@pytest.mark.parametrize(
    ("options", "toolchains"),
    [
        ({"directive": "openmp"}, [PLAIN, NVPTX_OPENMP]),
        ({"directive": "openmp", "vector_loop": "kernel"}, [OPENMP, INTEL_DEVICE]),
        ({"directive": "openacc"}, [PLAIN]),
    ],
)
def test_results_are_the_same(options, toolchains):
    checked = assert_same(Scc(**options), sources(DRIVERS), list(DRIVERS), toolchains=toolchains, emulate=True)
    assert not checked.warnings


def test_only_members_that_are_used_are_mapped():
    pipeline = Offload(directive="openmp")
    checked = assert_same(pipeline, sources(DRIVERS), list(DRIVERS), toolchains=[PLAIN, OPENMP], emulate=True)
    assert not checked.warnings
    names = mapped(checked.files["drivers.F90"])
    assert {"loki_s_weights", "loki_s_cloud_rate", "loki_in_module_levels"} <= names
    assert names.isdisjoint({"s", "in_module", "blocks", "loki_s_unused"})


def test_an_object_that_must_go_whole_is_warned_of():
    kernel = """
subroutine takes(limits, p)
  real(wp), allocatable, intent(in) :: limits(:)
  real(wp), intent(inout) :: p
  p = limits(1)
end subroutine
"""
    body = "call takes(s%weights, ps(1,ibl))\ncall writes(1, icend, ibl, s)"
    files = sources({"drive": driver("drive", body, declarations=OWN, epilogue="ps = ps + s%field")})
    files["kernels.F90"] = files["kernels.F90"].replace("contains", f"contains{kernel}")
    checked = assert_same(Scc(directive="openmp"), files, ["drive"], emulate=True)
    assert [warning.code for warning in checked.warnings] == ["object-mapped-whole"]
    assert not transformed(Scc(), files, ["drive"]).warnings


@pytest.mark.parametrize("named", ["s", "s%weights"])
def test_so_is_one_that_a_directive_of_the_author_names(named):
    directive = f"!$loki unstructured-data in({named})"
    parts = {"declarations": f"{OWN}\n{directive}", "epilogue": f"!$loki exit unstructured-data delete({named})"}
    files = sources({"drive": driver("drive", "call writes(1, icend, ibl, s)", **parts)})
    (warning,) = transformed(Scc(directive="openmp"), files, ["drive"]).warnings
    assert (warning.code, warning.location.text) == ("object-mapped-whole", directive)
    assert not transformed(Scc(), files, ["drive"]).warnings


def test_so_is_one_that_an_internal_driver_cannot_point_at():
    inner = driver("drive", "call writes(1, icend, ibl, s)")
    files = sources({"host": f"subroutine host()\nuse types\n{OWN}\ncontains\n{inner}end subroutine\n"})
    (warning,) = transformed(Scc(directive="openmp"), files, ["drive"]).warnings
    assert warning.code == "object-mapped-whole"


STATE = """
module state
  use kinds, only: wp
  implicit none
  private
  type, public :: inner_type
    real(wp), pointer :: table(:) => null()
    integer :: levels = 2
  end type
  type, public :: pointers_type
    type(inner_type), pointer :: inner => null(), nothing => null()
    real(wp), pointer :: out(:,:) => null()
  end type
  type, public :: state_type
    real(wp), allocatable :: t(:,:,:)
    integer :: nblk
#ifdef NEVER
    real(wp) :: extra
#endif
    type(pointers_type) :: pointers
  end type
  public :: warm, look_up
contains
  subroutine warm(klon, klev, t)
    integer, intent(in) :: klon, klev
    real(wp), intent(inout) :: t(klon, klev)
    t = t + 1
  end subroutine
  subroutine look_up(klon, ibl, pointers)
    integer, intent(in) :: klon, ibl
    type(pointers_type), intent(in) :: pointers
    integer :: jl
    associate (table => pointers%inner%table)
      do jl = 1, klon
        pointers%out(jl,ibl) = table(pointers%inner%levels) + jl
        if (associated(pointers%nothing)) pointers%out(jl,ibl) = pointers%nothing%table(1)
      end do
    end associate
  end subroutine
end module state
"""
EXTERNAL_DRIVER = """
subroutine driver(nproma, st, alone)
  use state
  implicit none
  integer, intent(in) :: nproma
  type(state_type), intent(inout) :: st
  type(pointers_type), intent(in) :: alone
  integer :: ibl
  !$loki data
  do ibl = 1, st%nblk
    call warm(nproma, size(st%t, 2), st%t(:,:,ibl))
#ifdef NEVER
    st%t(:,1,ibl) = st%extra
#endif
  end do
  !$loki end data
  !$loki data
  do ibl = 1, st%nblk
    associate (t => st%t)
      call warm(nproma, 1, t(:,2,ibl))
    end associate
    call look_up(nproma, ibl, st%pointers)
    call look_up(nproma, ibl, alone)
  end do
  !$loki end data
end subroutine driver
"""
MAIN = """
program main
  use state
  type(state_type) :: st
  type(pointers_type) :: alone
  allocate(st%t(4, 2, 3), st%pointers%out(4, 3), st%pointers%inner, alone%out(4, 3))
  allocate(st%pointers%inner%table(2))
  alone%inner => st%pointers%inner
  st%nblk = 3
  st%t = 1
  st%pointers%inner%table = [3, 5]
  call driver(4, st, alone)
  print '(*(f5.1))', st%t, st%pointers%out, alone%out
end program
"""


@pytest.mark.parametrize(
    ("pipeline", "toolchains"),
    [
        (Scc(directive="openmp"), [PLAIN, NVPTX_OPENMP, INTEL_DEVICE]),
        (Offload(directive="openmp"), [PLAIN, OPENMP]),
        (Scc(directive="openmp", queues=2, max_device_bytes=100_000), [OPENMP]),
    ],
)
def test_pointer_members_and_an_external_driver_with_two_regions(pipeline, toolchains):
    files = {"kinds.F90": sources({})["kinds.F90"], "state.F90": STATE, "driver.F90": EXTERNAL_DRIVER, "main.F90": MAIN}
    checked = assert_same(pipeline, files, toolchains=toolchains, emulate=True)
    assert {warning.code for warning in checked.warnings} <= {"resident-array"}
    assert "target :: st" not in checked.files["driver.F90"]  # its callers have no interface

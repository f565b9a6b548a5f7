"""A view that UPDATE_VIEW does not come to stays null, although it has a field."""

import pytest

from loki_offload import DataOffload, FieldOffload
from support import assert_same, transformed

PIPELINE = FieldOffload(("group_type",)) | DataOffload()
SOURCE = """\
module groups
  use parkind1, only: jprb
  use field_module, only: field_3rb
  implicit none
  type tracer_type
    real(jprb), pointer :: p(:,:) => null()
    class(field_3rb), pointer :: f_p => null()
  contains
    procedure :: update_view => update_tracer
  end type
  type group_type
    type(tracer_type) :: tracers(3), extra
    integer :: active = 2
  contains
    procedure :: update_view
  end type
  {types}
contains
  subroutine update_tracer(self, ib)
    class(tracer_type) :: self
    integer, intent(in) :: ib
    self%p => self%f_p%get_view(ib)
  end subroutine
  subroutine update_view(self, ib)
    class(group_type) :: self
    integer, intent(in) :: ib
    integer :: i
    {aiming}
  end subroutine
  {routines}
  subroutine kernel(p)
    real(jprb), optional :: p(:,:)
    if (present(p)) p = p + 1
  end subroutine
  subroutine driver(st, k)
    class(group_type) :: st
    integer :: ibl, k
    !$loki data
    do ibl = 1, 2
      call st%update_view(ibl)
      {work}
    end do
    !$loki end data
  end subroutine
end module
program main
  use groups
  use field_factory_module, only: field_new
  type(group_type) :: st
  real(jprb), target :: host(2, 2, 2, 4) = 1
  integer :: i
  do i = 1, 3
    call field_new(st%tracers(i)%f_p, data=host(:,:,:,i), persistent=.true.)
  end do
  call field_new(st%extra%f_p, data=host(:,:,:,4), persistent=.true.)
  do i = 1, 3
    call driver(st, i)
  end do
  print *, host
end program
"""
AIM = "self%tracers(i)%p => self%tracers(i)%f_p%get_view(ib)"
EXTRA = "self%extra%p => self%extra%f_p%get_view(ib)"


def program(aiming, work="call kernel(st%extra%p)", types="", routines=""):
    return {"driver.F90": SOURCE.format(aiming=aiming, work=work, types=types, routines=routines)}


@pytest.mark.parametrize(
    "work", ["call kernel(st%tracers(k)%p)", "if (associated(st%tracers(k)%p)) st%tracers(k)%p = 7"]
)
@pytest.mark.parametrize(
    "aiming",
    [
        f"do i = 1, self%active\n{AIM}\nend do",
        "do i = 2, 3\ncall self%tracers(i)%update_view(ib)\nend do",
        f"do i = 1, 1\n{AIM}\nend do\ndo i = self%active + 1, 3\n{AIM}\nend do",
        f"do i = 1, size(self%tracers, dim=1)\n{AIM}\nend do",
    ],
    ids=["member", "nested", "two-loops", "all"],
)
def test_a_view_beyond_the_bounds_of_the_loop_is_null(aiming, work):
    assert not assert_same(PIPELINE, program(aiming, work)).warnings


OVERRIDE = {
    "types": "type, extends(group_type) :: lean_type\ncontains\nprocedure :: update_view => update_lean\nend type",
    "routines": "subroutine update_lean(self, ib)\nclass(lean_type) :: self\n"
    "integer, intent(in) :: ib\n{}\nend subroutine",
}


@pytest.mark.parametrize(
    ("files", "codes"),
    [
        (program(f"\n#ifdef EXTRA\n{EXTRA}\n#endif"), ["unclear-view"]),
        (program(f"\n#ifdef EXTRA\n{EXTRA}\n#else\n{EXTRA}\n#endif"), []),
        (program(f"\n#ifdef EXTRA\n{EXTRA}\n#endif", "st%extra%p = 1"), []),
        (program(EXTRA, types=OVERRIDE["types"], routines=OVERRIDE["routines"].format("")), ["unclear-view"]),
        (
            program(
                EXTRA,
                types=OVERRIDE["types"],
                routines=OVERRIDE["routines"].format("call self%group_type%update_view(ib)"),
            ),
            [],
        ),
    ],
    ids=["one-build", "all-builds", "not-asked", "override", "override-that-calls-its-parent"],
)
def test_a_view_that_a_build_or_an_override_may_pass_over_earns_a_warning(files, codes):
    assert [warning.code for warning in transformed(PIPELINE, files).warnings] == codes

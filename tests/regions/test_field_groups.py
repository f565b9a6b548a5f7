"""Which field is behind a view: read from UPDATE_VIEW, or told by a prefix."""

import pytest

from loki_offload.transformations.field_offload import FieldOffload
from support import assert_same, refusal_of, run_fortran, transformed
from support.drivers import block_loop, line_of, program

GROUP = """\
module group_mod
  use parkind1, only: wp => jprb
  use field_module, only: field_3rb
  type group_type
    real(kind=wp), pointer :: t0(:,:), p(:,:), whole(:,:,:)
    class(field_3rb), pointer :: ft0, f_t0, f_whole
    integer :: calls = 0
  contains
    procedure :: update_view => point
  end type
  interface
    subroutine elsewhere(me, jb)
      import
      class(group_type) :: me
      integer, intent(in) :: jb
    end subroutine
  end interface
contains
  subroutine point(me, jb)
    class(group_type) :: me
    integer, intent(in) :: jb
    {body}
  end subroutine
end module
"""
PLAIN_VIEW = "me%t0 => me%ft0%get_view(block_index=jb)"
OFFLOAD = FieldOffload(field_group_types=("group_type",))


def files_with(update_body, statement):
    before = "type(group_type) :: g\ng%ft0 => st%f_t\ng%f_t0 => st%f_q\ng%f_whole => tend%f_t\n"
    before += "call g%f_whole%get_host_data_rdwr(g%whole)"
    files = program(block_loop(f"call g%update_view(ibl)\n{statement}", before=before))
    files["driver.F90"] = files["driver.F90"].replace("  use kernel_mod", "  use group_mod, only: group_type")
    return {**files, "group.F90": GROUP.format(body=update_body)}


def test_the_body_decides_over_the_prefix_and_gives_aliases():
    checked = assert_same(OFFLOAD, files_with(f"{PLAIN_VIEW}\nme%p => me%t0", "g%p = 2 * g%t0"))
    assert checked.run.bytes_to_host == 288
    assert "g%ft0%get_device_data_rdwr" in checked.files["driver.F90"]


def test_a_view_of_the_whole_field_takes_no_block_index():
    checked = assert_same(OFFLOAD, files_with(PLAIN_VIEW, "g%whole(:,:,ibl) = g%whole(:,:,ibl) + g%t0"))
    assert checked.run.bytes_to_device == 2 * 288


def test_without_the_body_the_prefix_of_the_type_decides():
    files = files_with("continue", "g%t0 = 2 * g%t0")
    files["group.F90"] = files["group.F90"].replace("=> point", "=> elsewhere")
    body = f"subroutine elsewhere(me, jb)\nuse group_mod, only: group_type\nclass(group_type) :: me\n{PLAIN_VIEW}\nend"
    step = FieldOffload(field_group_types=("group_type",), field_prefix={"Group_Type": "F"})
    run = run_fortran({**transformed(step, files).files, "library.F90": body})
    assert run.stdout == run_fortran({**files, "library.F90": body}).stdout
    assert run.bytes_to_host == 288


@pytest.mark.parametrize(
    "body",
    [
        "me%t0(0:,0:) => me%ft0%get_view(jb)",
        "me%t0 => me%ft0%get_view(jb + 1)",
        "me%t0 => me%whole(:,:,jb)",
        f"if (me%calls > 0) {PLAIN_VIEW}",
        f"#ifdef OLD\n{PLAIN_VIEW}\n#else\nme%t0 => me%f_t0%get_view(jb)\n#endif",
    ],
)
def test_a_view_that_is_not_one_block_of_one_field_is_refused(body):
    error = refusal_of(OFFLOAD, files_with(body, "g%t0 = 0"))
    assert (error.code, line_of(error)) == ("unclear-view", "g%t0 = 0")


@pytest.mark.parametrize(
    "effect", ["me%calls = me%calls + 1", "print *, jb", "me%p => me%ft0%get_view(jb, zero=.true.)"]
)
def test_an_update_that_does_more_is_refused(effect):
    error = refusal_of(OFFLOAD, files_with(f"{PLAIN_VIEW}\n{effect}", "g%t0 = 0"))
    assert (error.code, line_of(error)) == ("update-has-effects", effect)


def test_the_field_may_have_an_associate_name():
    files = files_with("associate(f => me%ft0)\nme%t0 => f%get_view(jb)\nend associate", "g%t0 = 2 * g%t0")
    assert assert_same(OFFLOAD, files).run.bytes_to_host == 288


def test_a_private_field_is_refused():
    files = files_with(PLAIN_VIEW, "g%t0 = 0")
    files["group.F90"] = files["group.F90"].replace("class(field_3rb), pointer", "class(field_3rb), pointer, private")
    error = refusal_of(OFFLOAD, files)
    assert (error.code, line_of(error)) == ("hidden-view", "g%t0 = 0")


def test_an_element_of_a_contiguous_view_cannot_stand_for_an_array():
    call = "call kernel(1, 1, g%t0(1,1), pq)"
    files = files_with(PLAIN_VIEW, call)
    files["group.F90"] = files["group.F90"].replace("real(kind=wp), pointer", "real(kind=wp), pointer, contiguous")
    files["driver.F90"] = files["driver.F90"].replace("  implicit none", "  use kernel_mod\n  implicit none")
    error = refusal_of(OFFLOAD, files)
    assert (error.code, line_of(error)) == ("element-as-array", call)


def test_a_listed_type_needs_its_definition():
    files = files_with(PLAIN_VIEW, "g%t0 = 0")
    del files["group.F90"]
    assert refusal_of(OFFLOAD, files).code == "missing-type"

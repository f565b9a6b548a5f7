"""Fields as FIELD API really has them: strided, under several names, in stacks, and with raw device addresses."""

import pytest

from loki_offload import DataOffload, Dimension, FieldOffload, Pipeline, SccField, SccFieldOpenmp
from support import INTEL_DEVICE, assert_same, refusal_of, run_fortran, transformed
from support.drivers import block_loop, line_of, program

GROUPS = ("state_type",)
DIMENSIONS = {"horizontal": Dimension(indices=("jl",), sizes=("klon", "nproma"))}
BY_FIELD_API = FieldOffload(GROUPS) | DataOffload()
BY_DIRECTIVES = FieldOffload(GROUPS, transfers="directives") | DataOffload()
both_ways = pytest.mark.parametrize("pipeline", [BY_FIELD_API, BY_DIRECTIVES], ids=["field_api", "directives"])
MAIN_VARIABLES = """\
  use field_module
  use field_factory_module
  use kernel_mod
  implicit none
  class(field_4rb), pointer :: stack
  real(kind=jprb), target :: host(nproma, nlev, 3, nblk)
  real(kind=jprb), pointer :: view(:,:)
  integer :: i
"""
KERNELS = """
subroutine overwrite(klon, klev, pt, pq)
  integer(kind=jpim), intent(in) :: klon, klev
  real(kind=jprb), intent(in) :: pt(klon, klev)
  real(kind=jprb), intent(out) :: pq(klon, klev)
  pq = 3 * pt
end subroutine overwrite
"""
UPDATES = "call st%update_view(ibl)\ncall tend%update_view(ibl)\n"
IN_TURN = "call {}(nproma, nlev, st%t, st%q)\ncall kernel(nproma, nlev, tend%t, tend%q)"
FILLED = "host = reshape([(i / 8.0_jprb, i = 1, size(host))], shape(host))\n"


def files_with(setup, calls=None, kernels=KERNELS, specification="", **around):
    body = block_loop(UPDATES + (calls or IN_TURN.format("kernel")), **around)
    files = program(body, kernels, specification, setup)
    return files | {"main.F90": files["main.F90"].replace("  implicit none\n", MAIN_VARIABLES)}


def stop_of(pipeline, files):
    run = run_fortran(transformed(pipeline, files).files, check=False)
    assert run.status
    return run.stderr.splitlines()[0]


def wrapping(**sections):
    fields = (f"call field_new({name.replace('_', '%f_')}, data=host({part}))" for name, part in sections.items())
    return FILLED + "\n".join(fields)


IN_TWO_GROUPS = wrapping(st_q=":,:,2,:") + "\ntend%f_t => st%f_q"
STRIDED = {
    "one field in two groups": IN_TWO_GROUPS,
    "two fields around the same memory": wrapping(st_q=":,:,2,:", tend_t=":,:,2,:"),
    "neighbours that interleave": wrapping(st_t=":,:,1,:", st_q=":,:,2,:", tend_q=":,:,3,:"),
    "blocks in reverse": wrapping(st_q=":,:,2,nblk:1:-1") + "\ntend%f_t => st%f_q",
}


@pytest.mark.parametrize("first", ["kernel", "overwrite"])
@pytest.mark.parametrize("setup", STRIDED.values(), ids=STRIDED)
def test_a_strided_field_has_one_packed_copy(setup, first):
    assert_same(BY_DIRECTIVES, files_with(setup, IN_TURN.format(first)), emulate=True)


def test_a_strided_field_in_two_groups_on_intels_device():
    files = files_with(IN_TWO_GROUPS, IN_TURN.format("overwrite"))
    assert_same(SccFieldOpenmp(field_group_types=GROUPS), files, toolchains=[INTEL_DEVICE], dimensions=DIMENSIONS)


def test_strided_fields_that_partly_overlap_stop_the_program():
    said = stop_of(BY_DIRECTIVES, files_with(wrapping(st_q=":,:,2,:", tend_t=":,2,:,:")))
    assert "overlaps" in said and "st%f_q" in said and "tend%f_t" in said


THROUGH_POINTER = """
subroutine indirect(klon, klev, kbl, pt, pq)
  integer(kind=jpim), intent(in) :: klon, klev, kbl
  real(kind=jprb), target :: pt(klon, klev), pq(klon, klev)
  integer :: jl
  do jl = 1, klon
    {}
  end do
end subroutine indirect
"""
READS = "pq(jl,1) = pq(jl,1) + 1\npt(jl,2) = shown(jl,1,kbl)"
WRITES = "shown(jl,1,kbl) = jl\npt(jl,2) = pq(jl,1)"
TIE = "call st%f_q%get_host_data_rdwr(shown)"


def with_pointer(work, setup=TIE, attributes="", extra="", **around):
    specification = f"real(kind=jprb), pointer{attributes} :: shown(:,:,:) => null()"
    call = "call indirect(nproma, nlev, ibl, st%t, st%q)"
    return files_with(setup, call, THROUGH_POINTER.format(work) + extra, specification, **around)


@both_ways
@pytest.mark.parametrize("work", [READS, WRITES], ids=["reads", "writes"])
def test_a_kernel_may_reach_a_field_through_a_module_pointer(pipeline, work):
    assert_same(pipeline, with_pointer(work), emulate=True)


@both_ways
def test_such_a_field_in_a_time_loop(pipeline):
    assert_same(pipeline, with_pointer(READS, before="do jk = 1, 3", after="end do"), emulate=True)


def test_a_tie_that_the_driver_makes_itself_needs_directives():
    files = with_pointer(READS, "", before=TIE)
    error = refusal_of(BY_FIELD_API, files)
    assert error.code == "field-in-region" and "call indirect" in line_of(error)
    assert_same(BY_DIRECTIVES, files, emulate=True)


def test_a_pointer_to_other_memory_leaves_the_fields_to_field_api():
    run = assert_same(BY_FIELD_API, with_pointer(READS, "allocate(shown, source=pt)"), emulate=True).run
    assert run.bytes_to_device == 2 * 288


def test_a_module_pointer_under_a_launch():
    assert_same(SccField(field_group_types=GROUPS), with_pointer(READS), emulate=True, dimensions=DIMENSIONS)


def tying(lines):
    return (
        f"subroutine tie(st)\ntype(state_type) :: st\nreal(kind=jprb), pointer :: p(:,:,:)\n{lines}\nend subroutine\n"
    )


@pytest.mark.parametrize("pipeline", [BY_FIELD_API, SccField(field_group_types=GROUPS)], ids=["data", "launch"])
@pytest.mark.parametrize("tie", [TIE, "call st%f_q%get_host_data_rdwr(p)\nshown => p"], ids=["direct", "by a second"])
def test_the_pointer_may_be_private(pipeline, tie):
    files = with_pointer(READS, "call tie(st)", ", private", tying(tie))
    assert_same(pipeline, files, emulate=True, dimensions=DIMENSIONS)


def test_a_private_pointer_with_memory_of_its_own_stays_private():
    files = with_pointer(READS, "call tie(st)", ", private", tying("allocate(shown(4,3,3), source=1.0_jprb)"))
    assert assert_same(BY_FIELD_API, files).files["kernel.F90"] == files["kernel.F90"]


def test_a_private_component_that_is_tied_to_a_field_is_refused():
    holder = "type holder_type\nreal(kind=jprb), pointer, private :: p(:,:,:)\nend type\ntype(holder_type) :: holder"
    kernels = (THROUGH_POINTER.format(READS) + tying(TIE)).replace("shown", "holder%p")
    files = files_with("call tie(st)", "call indirect(nproma, nlev, ibl, st%t, st%q)", kernels, holder)
    assert refusal_of(BY_FIELD_API, files).code == "field-in-region"


STACK = """\
call field_new(stack, ubounds=[nproma, nlev, 3, nblk], persistent=.true., lstack=.true.{})
call get_stack_member(stack, 1, st%f_t)
call get_stack_member(stack, 2, st%f_q)
call get_stack_member(stack, 3, tend%f_q)
do i = 1, nblk
  call st%update_view(i)
  call tend%update_view(i)
  st%t = pt(:,:,i)
  st%q = pq(:,:,i)
  tend%q = i
end do
"""


@both_ways
@pytest.mark.parametrize("options", ["", ", init_value=5.0_jprb"], ids=["unset", "init_value"])
def test_a_stack_that_was_filled_through_views_goes_to_the_device(pipeline, options):
    assert_same(pipeline, files_with(STACK.format(options)), emulate=True)


def test_overwriting_one_member_of_such_a_stack_keeps_the_others():
    files = files_with(STACK.format(""), "call overwrite(nproma, nlev, tend%t, st%q)")
    assert_same(BY_FIELD_API, files, emulate=True)


def test_the_stand_in_loses_such_a_stack_as_field_api_does():
    by_hand = "call st%f_q%sync_device_rdwr()\ncall st%f_q%sync_host_rdwr()"
    kept, lost = (run_fortran(files_with(STACK.format("") + line)) for line in ("", by_hand))
    assert lost.bytes_to_device == 0 and lost.stdout != kept.stdout


UNMAPPED = """\
call field_new(st%f_q, ubounds=[nproma, nlev, nblk], persistent=.true., init_value=1.0_jprb, map_devptr=.false.)
"""


def test_a_raw_device_address_in_a_present_clause_stops_the_program():
    assert stop_of(BY_FIELD_API, files_with(UNMAPPED)).startswith("loki-offload: st%f_q needs MAP_DEVPTR=.TRUE.")


def test_a_raw_device_address_is_taken_with_assume_deviceptr():
    pipeline = Pipeline([FieldOffload(GROUPS), DataOffload(present_on_device=True, assume_deviceptr=True)])
    assert "deviceptr(loki_devptr_st_t" in assert_same(pipeline, files_with(UNMAPPED)).files["driver.F90"]


def test_directives_need_no_device_address():
    assert_same(BY_DIRECTIVES, files_with(UNMAPPED), emulate=True)

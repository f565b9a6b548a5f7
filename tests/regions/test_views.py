"""FieldOffload: every way to use a view gives the original's results, or a refusal at the right line."""

import pytest

from loki_offload.pipelines.scc import SccField
from loki_offload.transformations.data_offload import DataOffload
from loki_offload.transformations.field_offload import FieldOffload
from support import OPENACC, OPENMP, PLAIN, assert_same, case_files, refusal_of, run_fortran, transformed
from support.drivers import block_loop, line_of, program, region

FIELDS = FieldOffload(field_group_types=("state_type",))
OFFLOAD = FIELDS | DataOffload(remove_openmp=True)
UPDATE = "call st%update_view(ibl)"
KERNEL = "call kernel(nproma, nlev, st%t, st%q)"
HALF_LEVELS = "call make(st%f_t, 1, lbounds=[1, 0, 1])"
OPTIONAL = """
subroutine maybe(pq, pcld)
  real(kind=jprb), intent(inout) :: pq(:,:)
  real(kind=jprb), intent(in), optional :: pcld(:,:,:)
  pq = pq + 1
  if (present(pcld)) pq = pq + pcld(:,:,1)
end subroutine
"""

SAME = {
    "own_index_for_each_group": program(
        block_loop(f"{UPDATE}\ncall tend%update_view(nblk + 1 - ibl)\ncall kernel(nproma, nlev, tend%t, st%q)")
    ),
    "two_updates_in_a_turn": program(block_loop(f"{UPDATE}\n{KERNEL}\ncall st%update_view(1)\nst%q = st%q + 1")),
    "index_changes_after_update": program(
        block_loop(f"call st%update_view(jk)\njk = jk + 1\n{KERNEL}", before="jk = 1")
    ),
    "update_in_each_branch": program(
        block_loop(
            f"if (ibl > 1) then\n  call st%update_view(ibl - 1)\nelse\n  call st%update_view(3)\nend if\n{KERNEL}"
        )
    ),
    "update_in_one_line_if": program(block_loop(f"if (ibl < 3) {UPDATE}\nif (ibl < 3) {KERNEL}")),
    "update_with_label_and_semicolon": program(block_loop(f"goto 10\n10 {UPDATE}; {KERNEL} ! both")),
    "early_exit": program(block_loop(f"{UPDATE}\n{KERNEL}\nif (ibl == 1) exit")),
    "cycle_before_update": program(block_loop(f"if (ibl == 3) cycle\n{UPDATE}\n{KERNEL}")),
    "backwards": program(region(f"do ibl = nblk, 1, -2\n  {UPDATE}\n  {KERNEL}\nend do")),
    "no_blocks": program(block_loop(f"{UPDATE}\n{KERNEL}"), blocks="0"),
    "while_loop": program(region(f"do while (ibl < nblk)\n  ibl = ibl + 1\n  {UPDATE}\n  {KERNEL}\nend do", "ibl = 0")),
    "block_list": program(
        block_loop(f"call st%update_view(order(ibl))\n{KERNEL}", before="integer :: order(3)\norder = [3, 2, 1]")
    ),
    "region_inside_block_loop": program(f"do ibl = 1, nblk\n{UPDATE}\n{region(KERNEL)}\nprint *, st%q\nend do"),
    "compute_only": program(block_loop(f"{UPDATE}\nst%q = st%q * st%t")),
    "sum_only": program(
        block_loop(f"{UPDATE}\njk = jk + int(sum(st%t))\nst%q = jk", before="jk = 0", after="print *, jk")
    ),
    "view_in_subscript": program(block_loop(f"{UPDATE}\nst%q(int(st%ps(1)), :) = st%t(int(st%ps(2)), 1)")),
    "function_writes_view": program(
        block_loop(f"{UPDATE}\nst%ps(1) = bump(st%q)"),
        "real(kind=jprb) function bump(p)\nreal(kind=jprb) :: p(:,:)\np = p + 1\nbump = p(1,1)\nend function",
    ),
    "associate_keeps_bounds": program(
        block_loop(
            f"{UPDATE}\nassociate(t => st%t, row => st%q(:,2))\n  t(:,0) = row + lbound(t, 2)\n  row = 1\nend associate"
        ),
        setup=HALF_LEVELS,
    ),
    "pointer_keeps_bounds": program(
        block_loop(f"{UPDATE}\nzt => st%t\nzt(:,0) = 7", before="real(kind=jprb), pointer :: zt(:,:)"),
        setup=HALF_LEVELS,
    ),
    "bounds_without_dim": program(
        block_loop(
            f"{UPDATE}\nst%q = sum(lbound(st%t)) + 9 * sum(ubound(array=st%t)) + size(shape(st%t)) + size(st%t)"
        ),
        setup=HALF_LEVELS,
    ),
    "pointer_dummy": program(
        block_loop(f"{UPDATE}\nif (ibl > 1) call top(st%t)"),
        "subroutine top(p)\nreal(kind=jprb), pointer, intent(in) :: p(:,:)\np(:,0) = 3\nend subroutine",
        setup=HALF_LEVELS,
    ),
    "null_view_is_absent": program(
        block_loop(f"{UPDATE}\ncall maybe(st%q, st%cld)"), OPTIONAL, setup="nullify(st%f_cld)"
    ),
    "view_is_present": program(block_loop(f"{UPDATE}\ncall maybe(st%q, pcld=st%cld)"), OPTIONAL),
    "null_field_tested": program(
        block_loop(f"{UPDATE}\n{KERNEL}\nif (associated(st%cld)) st%cld = 0"), setup="nullify(st%f_cld)"
    ),
    "size_before_and_after_loop": program(
        region(f"jk = size(st%t, 2)\ndo ibl = 1, nblk\n  {UPDATE}\n  {KERNEL}\nend do\nprint *, jk, size(st%q)")
    ),
    "same_group_twice": program(
        block_loop(
            "call one%update_view(ibl)\ncall st%update_view(ibl)\nst%q = st%q + one%t\none%t = st%q",
            before="type(state_type) :: one\none = st",
        )
    ),
    "null_group_pointer": program(
        block_loop(
            f"{UPDATE}\n{KERNEL}\nif (associated(more)) then\n  call more%update_view(ibl)\n  more%q = 0\nend if",
            before="type(state_type), pointer :: more\nnullify(more)",
        )
    ),
    "subscript_only_valid_under_flag": program(
        block_loop(
            f"{UPDATE}\n{KERNEL}\nif (jk > 0) then\n  call both(jk)%update_view(ibl)\n  both(jk)%q = 0\nend if",
            before="type(state_type) :: both(2)\njk = 0",
        )
    ),
    "plain_array_beside_fields": program(block_loop(f"{UPDATE}\ncall kernel(nproma, nlev, pt(:,:,ibl), st%q)")),
    "continued_reference": program(
        block_loop(f"{UPDATE}\ncall kernel(nproma, nlev, st% &\n  & t, s&\n&t%q(:, & ! all\n :))")
    ),
    "allocation_takes_the_bounds": program(
        block_loop(
            f"{UPDATE}\nblock\nreal(kind=jprb), allocatable :: za(:,:), zb(:,:)\n"
            "allocate(za, source=st%t)\nzb = st%t\nst%q(:,1) = za(:,1) + zb(:,2)\nend block"
        ),
        setup=HALF_LEVELS,
    ),
    "function_takes_a_null_view": program(
        block_loop(f"{UPDATE}\nst%q = total(st%cld)"),
        "real function total(p)\nreal(kind=jprb), optional :: p(:,:,:)\ntotal = merge(1, 2, present(p))\nend function",
        setup="nullify(st%f_cld)",
    ),
    "element_for_an_array": program(block_loop(f"{UPDATE}\ncall old(2 * nproma, st%t(1,2), st%q(1,1))"))
    | {"old.F90": "subroutine old(n, a, b)\ndouble precision :: a(n), b(n)\nb = a\nend\n"},
    "kernel_keeps_pointers_in_objects": program(
        block_loop(f"{UPDATE}\ncall boxed(st%t, st%q)"),
        "subroutine boxed(pa, pb)\nreal(kind=jprb), target :: pa(:,:), pb(:,:)\ntype(box) :: one, two\n"
        "one%p => pa\ntwo = one\ntwo%p(1,1) = 3\nblock\ntype(box) :: three\nthree = box(pb)\nthree%p(1,1) = 4\n"
        "end block\nend subroutine",
        "type box\nreal(kind=jprb), pointer :: p(:,:)\nend type",
    ),
    "index_names_a_counter_too": program(
        block_loop(
            "jk = ibl\ncall st%update_view(jk)\nst%q(1,:) = [(st%t(1,jk), jk = 1, 3)]\n"
            "forall (jk = 1:3) st%q(2,jk) = 1\ndo concurrent (jk = 1:3)\n  st%q(3,jk) = 2\nend do"
        )
    ),
    "test_that_a_jump_protects": program(
        block_loop(
            f"{UPDATE}\n{KERNEL}\nif (jk > 2) cycle\nif (on(jk)) st%ps = 1",
            before="logical :: on(2)\non = .true.\njk = 7",
        )
    ),
    "test_that_an_empty_loop_protects": program(
        region(
            f"do ibl = 1, nblk\n{UPDATE}\n{KERNEL}\nend do\ndo ibl = 1, 0\n{UPDATE}\nif (on) st%ps = 1\nend do",
            before="logical, pointer :: on\nnullify(on)",
        )
    ),
    "elements_with_blocks_of_their_own": program(
        block_loop(
            "call two(jk)%update_view(ibl)\ncall two(jk+1)%update_view(4 - ibl)\ntwo(jk)%q = two(jk+1)%t",
            before="type(state_type) :: two(2)\ntwo = [st, tend]\njk = 1",
        )
    ),
    "block_construct": program(
        block_loop(f"block\n  integer :: jb\n  jb = ibl\n  call st%update_view(jb)\n  {KERNEL}\nend block")
    ),
}


@pytest.mark.parametrize("name", SAME)
def test_results_and_final_views_are_those_of_the_original(name):
    checked = assert_same(OFFLOAD, SAME[name], toolchains=(OPENACC,))
    assert checked.run.bytes_to_host > 0


@pytest.mark.parametrize("name", ["own_index_for_each_group", "null_field_tested", "associate_keeps_bounds"])
def test_transfers_by_directive_leave_field_api_on_the_host(name):
    pipeline = FieldOffload(field_group_types=("state_type",), transfers="directives") | DataOffload()
    checked = assert_same(pipeline, SAME[name], toolchains=(OPENACC,))
    assert not checked.run.bytes_to_device
    assert "copy(loki_devptr_st_" in checked.files["driver.F90"]


@pytest.mark.parametrize("flags", [(), ("-DEXTRA",)])
def test_every_preprocessor_branch_is_right(flags):
    body = block_loop(
        "#ifdef EXTRA\ncall st%update_view(4 - ibl)\ncall more%update_view(ibl)\n"
        "#else\ncall st%update_view(ibl)\n#endif\n"
        "call kernel(nproma, nlev, &\n#ifdef EXTRA\n  st%t, &\n#else\n  st%cld(:,:,1), &\n#endif\n  st%q)\n"
        "#ifdef EXTRA\nmore%q = st%q\n#endif",
        before="#ifdef EXTRA\ntype(state_type) :: more\n#endif\njk = 0\n#ifdef EXTRA\nmore = tend\n#endif",
    )
    assert_same(OFFLOAD, program(body), toolchains=(OPENACC,), flags=flags)


@pytest.mark.parametrize("flags", [(), ("-DEXTRA",)])
def test_each_preprocessor_branch_may_end_the_call(flags):
    body = block_loop(
        f"{UPDATE}\ncall kernel(nproma, nlev, &\n#ifdef EXTRA\n  st%t, st%q)\n#else\n  st%q, st%t)\n#endif\n"
        "call maybe(st%q &\n#ifdef EXTRA\n  , st%cld)\n#else\n  )\n#endif"
    )
    assert_same(OFFLOAD, program(body, OPTIONAL), emulate=True, flags=flags)


def test_new_variables_join_the_openmp_clauses():
    body = region(
        "!$omp parallel do default(none) shared(nblk) private(jk) firstprivate(st)\n"
        "do ibl = 1, nblk\n  jk = ibl\n  call st%update_view(jk)\n  jk = 0\n  call maybe(st%q, st%cld)\nend do",
        after="call st%update_view(1)",
    )
    assert_same(FIELDS, program(body, OPTIONAL), toolchains=(PLAIN, OPENMP))


def test_a_module_procedure_takes_its_dummies_from_the_interface():
    files = program(block_loop(f"{UPDATE}\n{KERNEL}"))
    head, rest = files["driver.F90"].split("contains\n  subroutine")
    dummies, body = rest.split("    integer(kind=jpim) :: ibl")
    files["driver.F90"] = (
        f"{head}interface\nmodule subroutine{dummies}end subroutine\nend interface\nend module\n"
        "submodule (driver_mod) driver_body\ncontains\nmodule procedure driver\ninteger :: ibl"
        + body.replace("end subroutine", "end procedure").replace("module driver_mod", "submodule")
    )
    assert assert_same(OFFLOAD, files).run.bytes_to_host == 288


def test_offload_index_stands_in_for_a_missing_update():
    files = program(region(f"do jk = 2, 2\n  {KERNEL}\nend do"))
    checked = assert_same(FieldOffload(field_group_types=("state_type",), offload_index="jk"), files)
    assert [warning.code for warning in checked.warnings] == ["assumed-block"]


def test_an_array_outside_the_groups_gets_a_warning():
    (warning,) = transformed(OFFLOAD, SAME["plain_array_beside_fields"]).warnings
    assert (warning.code, warning.location.line) == ("not-a-field", 16)


def test_a_thread_buffer_stops_the_program():
    setup = "block\nuse field_factory_module\ncall field_new(st%f_t, ubounds=[nproma, nlev, nblk])\nend block"
    files = transformed(OFFLOAD, program(block_loop(f"{UPDATE}\n{KERNEL}"), setup=setup)).files
    run = run_fortran(files, PLAIN, check=False)
    assert run.status != 0
    assert "st%f_t needs PERSISTENT" in run.stderr


POINTER = "real(kind=jprb), pointer :: zq(:,:)"
REFUSED = {
    "use_before_update": (block_loop(f"{KERNEL}\n{UPDATE}"), "unknown-block", KERNEL),
    "update_on_one_path": (block_loop(f"if (ibl > 1) {UPDATE}\n{KERNEL}"), "unknown-block", KERNEL),
    "update_jumped_over": (block_loop(f"if (ibl > 1) goto 5\n{UPDATE}\n5 continue\n{KERNEL}"), "unknown-block", KERNEL),
    "host_reads_view": (
        region(f"do ibl = 1, nblk\n{UPDATE}\n{KERNEL}\nend do\nprint *, st%q"),
        "host-uses-view",
        "print *, st%q",
    ),
    "field_used": (
        block_loop(f"{UPDATE}\n{KERNEL}\ncall st%f_q%sync_host_rdwr()"),
        "field-in-region",
        "call st%f_q%sync_host_rdwr()",
    ),
    "pointer_from_before": (
        block_loop(f"{UPDATE}\n{KERNEL}\nzq = 0", before=f"{POINTER}\nzq => st%q"),
        "hidden-view",
        "zq = 0",
    ),
    "pointer_used_after": (
        block_loop(f"{UPDATE}\nzq => st%q", before=POINTER, after="zq = 0"),
        "view-escapes",
        "zq => st%q",
    ),
    "associate_from_before": (
        f"associate(q => st%q)\n{block_loop(UPDATE + chr(10) + 'q = 0')}\nend associate",
        "hidden-view",
        "q = 0",
    ),
    "subscript_changed_since_associate": (
        "type(state_type) :: two(2)\njk = 1\nassociate(one => two(jk)%q)\njk = 2\n"
        + block_loop("one = 0")
        + "\nend associate",
        "hidden-view",
        "one = 0",
    ),
    "group_name_is_shadowed": (
        f"associate(st => tend, tend => st)\n{block_loop(UPDATE + chr(10) + KERNEL)}\nend associate",
        "hidden-view",
        KERNEL,
    ),
    "group_copied": (block_loop(f"{UPDATE}\n{KERNEL}\ntend = st"), "hidden-view", "tend = st"),
    "view_repointed": (block_loop(f"{UPDATE}\nst%q => pq(:,:,ibl)"), "view-repointed", "st%q => pq(:,:,ibl)"),
    "pointers_compared": (
        block_loop(f"{UPDATE}\nif (associated(st%t, st%q)) st%q = 0"),
        "view-as-pointer",
        "if (associated(st%t, st%q)) st%q = 0",
    ),
    "markers_in_some_builds_only": (
        f"#ifdef GPU\n!$loki data\n#endif\ndo ibl = 1, nblk\n{UPDATE}\n{KERNEL}\nend do\n"
        "#ifdef GPU\n!$loki end data\n#endif",
        "conditional-structure",
        "!$loki data",
    ),
    "updated_through_a_pointer": (
        block_loop(
            "call one%update_view(ibl)\ncall same%update_view(1)\none%q = 0",
            before="type(state_type), target :: one\ntype(state_type), pointer :: same\nsame => one",
        ),
        "unknown-block",
        "one%q = 0",
    ),
    "updated_as_another_element": (
        block_loop(
            "call two(1)%update_view(ibl)\ncall two(jk)%update_view(1)\ntwo(1)%q = 0",
            before="type(state_type) :: two(2)\njk = 1",
        ),
        "unknown-block",
        "two(1)%q = 0",
    ),
    "host_pointer_of_a_written_field": (
        block_loop(
            f"{UPDATE}\n{KERNEL}\nst%t = zq(:,:,ibl)",
            before="real(kind=jprb), pointer :: zq(:,:,:)\ncall st%f_q%get_host_data_rdonly(zq)",
        ),
        "field-in-region",
        "st%t = zq(:,:,ibl)",
    ),
    "array_that_a_field_wraps": (
        block_loop(f"{UPDATE}\n{KERNEL}\npt(:,:,ibl) = 0", before="call field_new(st%f_t, data=pt)"),
        "field-in-region",
        "pt(:,:,ibl) = 0",
    ),
    "index_comes_from_a_view": (
        block_loop(f"{UPDATE}\ncall tend%update_view(int(st%ps(1)))\ntend%q = 0"),
        "hidden-view",
        "call tend%update_view(int(st%ps(1)))",
    ),
    **{
        f"{name}_since_the_update": (region(KERNEL, f"call st%update_view(1)\n{change}"), "unknown-block", KERNEL)
        for name, change in {
            "group_assigned": "st = tend",
            "view_repointed": "st%t => pt(:,:,1)",
            "field_repointed": "st%f_t => tend%f_t",
        }.items()
    },
    "statement_function_reads_a_view": (
        block_loop(f"{UPDATE}\nst%q = first(1)", before="real(kind=jprb) :: first\nfirst(jk) = st%t(jk,1)"),
        "hidden-view",
        "st%q = first(1)",
    ),
    "declaration_asks_about_a_view": (
        block_loop(f"{UPDATE}\nblock\nreal :: z(size(st%t, 1))\nst%q = size(z)\nend block"),
        "hidden-view",
        "block",
    ),
    "directive_names_a_view": (
        block_loop(f"{UPDATE}\n!$acc data present(st % t)\n{KERNEL}\n!$acc end data"),
        "hidden-view",
        "!$acc data present(st % t)",
    ),
    "varying_group": (
        block_loop("call two(ibl)%update_view(1)", before="type(state_type) :: two(3)"),
        "varying-group",
        "call two(ibl)%update_view(1)",
    ),
    "inside_parallel": (
        f"!$omp parallel do\ndo ibl = 1, nblk\n{region(UPDATE + chr(10) + KERNEL)}\nend do",
        "region-in-parallel",
        "!$loki data",
    ),
    "inside_concurrent": (
        f"do concurrent (ibl = 1:nblk)\n{region('pq(1,1,ibl) = 0')}\nend do",
        "region-in-pure",
        "do concurrent (ibl = 1:nblk)",
    ),
    "macro_hides_view": (
        block_loop(f"{UPDATE}\nHUMIDITY = 0", before="#define HUMIDITY st%q"),
        "hidden-code",
        "HUMIDITY = 0",
    ),
    "further_argument": (
        block_loop("call st%update_view(ibl, .true.)"),
        "update-has-effects",
        "call st%update_view(ibl, .true.)",
    ),
}


@pytest.mark.parametrize("name", REFUSED)
def test_refusal(name):
    body, code, line = REFUSED[name]
    error = refusal_of(OFFLOAD, program(body))
    assert (error.code, line_of(error)) == (code, line)
    assert error.help


def test_a_misspelt_group_type_gets_the_nearest_name():
    error = refusal_of(FieldOffload(field_group_types=("state_typ",)), program(block_loop(f"{UPDATE}\n{KERNEL}")))
    assert (error.code, error.help) == ("missing-type", "did you mean `state_type`?")


def test_restoring_views_does_not_make_a_time_loop_device_code():
    checked = assert_same(SccField(field_group_types=("state_type",)), case_files("time_loop"), emulate=True)
    text = checked.files["driver.F90"]
    assert text.index("do jstep") < text.index("!$acc parallel loop") < text.index("do ibl")

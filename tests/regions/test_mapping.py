"""DataOffload: what is mapped and how, and the updates that host code gets."""

import pytest

from loki_offload.transformations.data_offload import DataOffload
from support import OPENACC, assert_same, refusal_of, transformed
from support.drivers import block_loop, line_of, program, region

KERNEL = "call kernel(nproma, nlev, pt(:,:,ibl), pq(:,:,ibl))"
LOOP = f"do ibl = 1, nblk\n  {KERNEL}\nend do"
TYPES = """
type table_type
  real(kind=jprb) :: rate = 2
  real(kind=jprb), allocatable :: values(:,:), unused(:)
end type
real(kind=jprb) :: zshared(4,3) = 1
"""
TABLE = "type(table_type) :: table\nallocate(table%values, source=pt(:,:,1))"
APPLY = """
subroutine apply(table, pq)
  type(table_type) :: table
  real(kind=jprb) :: pq(:,:)
  pq = pq + table%rate * table%values
end subroutine
"""
APPLY_LOOP = "do ibl = 1, nblk\n  call apply(table, pq(:,:,ibl))\nend do"
TIMER = "subroutine tick(t)\ntype(table_type) :: t\nt%rate = t%rate + 1\nend subroutine"

CASES = {
    "write_two_calls_down": (
        program(
            block_loop("call outer(pt(:,:,ibl), pq(:,:,ibl))"),
            "subroutine outer(pa, pb)\nreal(kind=jprb), intent(inout) :: pa(4,3), pb(4,3)\n"
            "call kernel(4, 3, pq=pa, pt=pb)\nend",
        ),
        ["data copyin(pq) copy(pt)"],
    ),
    "write_through_pointer_and_associate": (
        program(
            block_loop("call outer(pt(:,:,ibl), pq(:,:,ibl))"),
            "subroutine outer(pa, pb)\nreal(kind=jprb), target :: pa(4,3), pb(4,3)\nreal(kind=jprb), pointer :: p(:)\n"
            "p => pa(:,1)\np = 0\nassociate(row => pb(:,2))\nrow(1) = 0\nend associate\nend",
        ),
        ["data copy(pt, pq)"],
    ),
    "recursion": (
        program(
            block_loop("call swap(2, pt(:,:,ibl), pq(:,:,ibl))"),
            "recursive subroutine swap(n, pa, pb)\ninteger :: n\nreal(kind=jprb) :: pa(4,3), pb(4,3)\n"
            "pa = pa + 1\nif (n > 0) call swap(n - 1, pb, pa)\nend",
        ),
        ["data copy(pt, pq)"],
    ),
    "members_that_the_kernel_uses": (
        program(block_loop("call apply(table, pq(:,:,ibl))", before=TABLE), APPLY, TYPES),
        ["data copyin(table) copy(pq)", "data copyin(table%values)"],
    ),
    "members_of_an_array_of_objects": (
        program(
            block_loop(
                "call kernel(nproma, nlev, pt(:,:,ibl), tables(ibl)%values)",
                before="type(table_type) :: tables(3)\ndo jk = 1, 3\n  tables(jk)%values = pq(:,:,jk)\nend do",
                after="print *, tables(2)%values",
            ),
            specification=TYPES,
        ),
        [
            "data copyin(pt, tables)",
            "enter data copyin(tables(loki_element)%values)",
            "exit data copyout(tables(loki_element)%values)",
        ],
    ),
    "module_array_that_the_kernel_changes": (
        program(
            block_loop("call kernel(nproma, nlev, zshared, pq(:,:,ibl))\ncall spoil()", after="print *, zshared"),
            "subroutine spoil()\nzshared(1,1) = 2\nend",
            TYPES,
        ),
        ["data copy(zshared, pq)"],
    ),
    "internal_procedure": (
        program(block_loop("call step()", after=f"contains\nsubroutine step()\n{KERNEL}\nend subroutine")),
        ["data copyin(pt) copy(pq)"],
    ),
    "pointer_aimed_in_the_loop": (
        program(
            block_loop(
                "zq => pq(:,:,ibl)\ncall kernel(nproma, nlev, pt(:,:,ibl), zq)",
                before="real(kind=jprb), pointer :: zq(:,:)",
            )
        ),
        ["data copyin(pt) copy(pq)"],
    ),
    "timers_keep_their_own_data": (
        program(
            region(f"call tick(timer)\n{LOOP}\ncall tick(timer)", "type(table_type) :: timer", "print *, timer%rate"),
            TIMER,
            TYPES,
        ),
        ["data copyin(pt) copy(pq)"],
    ),
    "a_timer_need_not_be_disabled": (
        program(
            region(
                f"do jk = 1, 2\ncall count_up(timer)\n{LOOP}\nend do",
                "type(table_type) :: timer",
                "print *, timer%rate",
            ),
            TIMER.replace("tick", "count_up"),
            TYPES,
        ),
        ["data copyin(pt) copy(pq)"],
    ),
    "a_pointer_that_only_helps_to_swap_is_not_mapped": (
        program(
            "real(kind=jprb), pointer :: za(:,:,:), zb(:,:,:), zswap(:,:,:)\nza => pt\nzb => pq\ndo jk = 1, 2\n"
            + block_loop("call kernel(nproma, nlev, za(:,:,ibl), zb(:,:,ibl))")
            + "\nzswap => za\nza => zb\nzb => zswap\nend do"
        ),
        ["data copy(pt, pq)", "data copy(zb)", "data copyin(za)"],
    ),
    "host_code_in_a_time_loop": (
        program(region(f"do jk = 1, 2\n{LOOP}\nprint *, sum(pq), sum(pt)\nif (jk == 1) pt(1,1,1) = 9\nend do")),
        ["data copyin(pt) copy(pq)", "update self(pq)", "update device(pt)"],
    ),
    "host_loop_gets_one_update": (
        program(region(f"{LOOP}\ndo jk = 1, nlev\n  pq(1,jk,1) = 0\n  print *, pq(2,jk,1)\nend do\n{LOOP}")),
        ["data copyin(pt) copy(pq)", "update self(pq)", "update device(pq)"],
    ),
    "host_sets_a_member": (
        program(region(f"do jk = 1, 2\ntable%rate = jk\n{APPLY_LOOP}\nend do", before=TABLE), APPLY, TYPES),
        ["data copyin(table) copy(pq)", "data copyin(table%values)", "update device(table%rate)"],
    ),
    "only_a_plain_loop": (
        program(region("do jk = 1, 4\n  z(jk) = z(jk) + pt(jk,1,1)\nend do", "real :: z(4) = 0", "print *, z")),
        ["data copyin(pt) copy(z)"],
    ),
    "only_a_concurrent_loop": (
        program(region("do concurrent (ibl = 1:nblk)\n  pq(1,:,ibl) = pt(1,:,ibl)\nend do")),
        ["data copyin(pt) copy(pq)"],
    ),
    "part_of_a_complex_array": (
        program(block_loop("z(:,ibl)%re = pt(:,1,ibl)", before="complex :: z(4,3) = (1, 2)", after="print *, z")),
        ["data copyin(pt) copy(z)"],
    ),
    "statement_function_and_bounds_on_the_host": (
        program(
            region(
                f"{LOOP}\nprint *, first(1)\n{LOOP}\nblock\nreal :: z(int(9 * pq(1,1,1)))\nprint *, size(z)\nend block",
                before="real(kind=jprb) :: first\nfirst(jk) = pq(jk,1,1)",
            )
        ),
        ["data copyin(pt) copy(pq)", "update self(pq)", "update self(pq)"],
    ),
    "array_that_is_never_allocated": (
        program(
            block_loop(
                f"{KERNEL}\nif (allocated(z)) call kernel(4, 3, pt(:,:,ibl), z)",
                before="real(kind=jprb), allocatable :: z(:,:)",
            )
        ),
        ["data copyin(pt) copy(pq, z)"],
    ),
    "test_around_device_code": (
        program(region(f"{LOOP}\nif (maxval(pq) > 3) then\n{LOOP}\nend if")),
        ["data copyin(pt) copy(pq)", "update self(pq)"],
    ),
    "routine_with_output_is_host_code": (
        program(
            region(f"{LOOP}\ncall report(pq)"),
            "subroutine report(p)\nreal(kind=jprb) :: p(:,:,:)\nprint *, sum(p)\nend",
        ),
        ["data copyin(pt) copy(pq)", "update self(pq)"],
    ),
}


def directives(files):
    lines = (line.strip() for line in files["driver.F90"].splitlines())
    return [line.removeprefix("!$acc ") for line in lines if line.startswith("!$acc") and " end " not in line]


@pytest.mark.parametrize("name", CASES)
def test_directives_and_results(name):
    files, expected = CASES[name]
    checked = assert_same(DataOffload(), files, emulate=True, disable=("tick",))
    assert directives(checked.files) == expected


def test_an_overriding_binding_may_write():
    types = "type base\ncontains\nprocedure, nopass :: go => looks\nend type\n"
    types += "type, extends(base) :: child\ncontains\nprocedure, nopass :: go => writes\nend type"
    kernels = "subroutine looks(p)\nreal(kind=jprb) :: p(:,:)\nif (p(1,1) < 0) stop\nend\n"
    kernels += "subroutine writes(p)\nreal(kind=jprb) :: p(:,:)\np(1,1) = 0\nend"
    body = block_loop(
        "call any%go(pq(:,:,ibl))\ncall fixed%go(pt(:,:,ibl))",
        before="class(base), allocatable :: any\ntype(base) :: fixed\nallocate(child :: any)",
    )
    (line,) = directives(transformed(DataOffload(), program(body, kernels, types)).files)
    assert line.endswith("pt) copy(pq)")


def test_updates_are_left_out_of_the_builds_that_have_no_region():
    body = f"#ifdef GPU\n!$loki data\n#endif\n{LOOP}\nprint *, pq\n#ifdef GPU\n!$loki end data\n#endif"
    lines = [line.strip() for line in transformed(DataOffload(), program(body)).files["driver.F90"].splitlines()]
    assert lines[lines.index("!$acc update self(pq)") - 1] == "#if (defined(GPU))"


def test_one_array_may_come_in_under_two_names():
    files = program(block_loop("pq(:,:,ibl) = 2 * pt(:,:,ibl)"))
    files["driver.F90"] = files["driver.F90"].replace("(nproma, nlev, 3)", "(:,:,:)")
    files["main.F90"] = (
        files["main.F90"].replace("tend, pt, pq)", "tend, pq, pq)").replace("jprb) ::", "jprb), target ::")
    )
    assert directives(assert_same(DataOffload(), files, emulate=True).files) == ["data copy(pq)", "data copyin(pt)"]


def test_host_code_may_reach_an_array_through_a_pointer_from_outside():
    files = program(region(f"{LOOP}\nprint *, zseen"), specification="real(kind=jprb), pointer :: zseen(:,:)")
    files["main.F90"] = (
        files["main.F90"]
        .replace("jprb) ::", "jprb), target ::")
        .replace("  implicit none", "  use kernel_mod\n  implicit none")
        .replace("  call driver", "  zseen => pq(:,:,2)\n  call driver")
    )
    assert "update self(pq)" in directives(assert_same(DataOffload(), files, emulate=True).files)


def test_an_update_beside_openmp_that_is_removed():
    host = "!$omp parallel do\ndo jk = 1, 1\n  print *, pq(1,1,jk)\nend do\n!$omp end parallel do"
    checked = assert_same(DataOffload(remove_openmp=True), program(region(f"{LOOP}\n{host}")), emulate=True)
    assert directives(checked.files)[-1] == "update self(pq)"


def test_an_unseen_kernel_reads_and_writes():
    files = program(block_loop("call elsewhere(pt(:,:,ibl))"))
    assert directives(transformed(DataOffload(), files, strict=False).files) == ["data copy(pt)"]
    assert refusal_of(DataOffload(), files).code == "missing-callee"


def test_an_assumed_size_is_mapped_over_the_blocks():
    files = program(block_loop(KERNEL))
    files["driver.F90"] = files["driver.F90"].replace("pq(nproma, nlev, 3)", "pq(nproma, nlev, *)")
    assert directives(assert_same(DataOffload(), files, toolchains=(OPENACC,)).files) == [
        "data copyin(pt) copy(pq(:,:,1:nblk))"
    ]
    files["driver.F90"] = files["driver.F90"].replace("pq(:,:,ibl)", "pq(1,1,ibl)")
    assert refusal_of(DataOffload(), files).code == "cannot-map"


@pytest.mark.parametrize("flags", [(), ("-DEXTRA",)])
def test_an_array_of_one_branch_is_mapped_in_that_branch(flags):
    body = block_loop(
        f"{KERNEL}\n#ifdef EXTRA\ncall kernel(nproma, nlev, zextra, pq(:,:,ibl))\n#endif",
        before="#ifdef EXTRA\nreal(kind=jprb) :: zextra(4,3) = 1\n#endif",
    )
    checked = assert_same(DataOffload(), program(body), toolchains=(OPENACC,), flags=flags)
    assert "#if defined(EXTRA)\n    !$acc data copyin(zextra)\n#endif" in checked.files["driver.F90"]


def test_deviceptr_on_a_pointer_gets_a_warning():
    files = program(
        block_loop("call kernel(nproma, nlev, zshared, pq(:,:,ibl))"),
        specification="real(kind=jprb), pointer :: zshared(:,:)",
    )
    result = transformed(DataOffload(present_on_device=True, assume_deviceptr=True), files)
    assert directives(result.files) == ["data deviceptr(pq, zshared)"]
    assert [warning.code for warning in result.warnings] == ["compiler-extension"]
    with pytest.raises(ValueError, match="present_on_device"):
        DataOffload(assume_deviceptr=True)


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (region(f"!$omp parallel do\n{LOOP}"), "openmp-in-region"),
        (region(LOOP).replace("loki data", "loki data in(pq)"), "ignored-clause"),
        (LOOP, "no-region"),
    ],
)
def test_warning(body, code):
    assert [warning.code for warning in transformed(DataOffload(), program(body)).warnings] == [code]


REFUSED = {
    "exit_outer_loop": (f"do jk = 1, 2\n{region(LOOP + chr(10) + 'exit')}\nend do", "leaves-region", "exit"),
    "goto_out": (block_loop(f"{KERNEL}\ngoto 9", after="9 continue"), "leaves-region", "goto 9"),
    "error_branch_out": (
        region(f"{LOOP}\nread(*, *, end=9) jk", after="9 continue"),
        "leaves-region",
        "read(*, *, end=9) jk",
    ),
    "goto_in": (region(f"9 continue\n{LOOP}", "goto 9"), "enters-region", "goto 9"),
    "nested": (region(region(LOOP)), "unpaired-region", "!$loki data"),
    "ends_in_a_branch": (
        f"!$loki data\n{LOOP}\nif (nblk > 0) then\n!$loki end data\nend if",
        "unpaired-region",
        "!$loki end data",
    ),
    "syntax_error": (block_loop("pq(:,:,ibl) = 1 +"), "syntax-error", "pq(:,:,ibl) = 1 +"),
    "lost_end": (region(f"do ibl = 1, nblk\n{KERNEL}"), "syntax-error", "do ibl = 1, nblk"),
    "include": (block_loop("include 'body.h'"), "hidden-code", "include 'body.h'"),
    "two_loop_headers": (
        region(f"#ifdef A\ndo ibl = 1, 2\n#else\ndo ibl = 1, 3\n#endif\n{KERNEL}\nend do"),
        "conditional-structure",
        "#ifdef A",
    ),
    "allocated_inside": (
        region(
            "allocate(z(4,3))\ndo ibl = 1, nblk\ncall kernel(4, 3, pt(:,:,ibl), z)\nend do",
            "real(kind=jprb), allocatable :: z(:,:)",
        ),
        "moves-in-region",
        "allocate(z(4,3))",
    ),
    "allocated_by_assignment": (
        block_loop("z = pt(:,:,ibl)", before="real(kind=jprb), allocatable :: z(:,:)"),
        "moves-in-region",
        "z = pt(:,:,ibl)",
    ),
    "name_is_shadowed": (
        f"associate(pq => pt, pt => pq)\n{region(LOOP)}\nend associate",
        "cannot-map",
        KERNEL,
    ),
    "while_test": (region(f"do while (sum(pq) < 99)\n{LOOP}\nend do"), "host-uses-data", "do while (sum(pq) < 99)"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_refusal(name):
    body, code, line = REFUSED[name]
    error = refusal_of(DataOffload(), program(body))
    assert (error.code, line_of(error)) == (code, line)
    assert error.help

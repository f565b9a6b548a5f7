"""Independent loops stay parallel without a word. Any other runs on one thread, with a warning and its old results."""

import re

import pytest

from loki_offload.pipelines.scc import Scc
from support import OPENMP, PLAIN, assert_same, refusal_of, transformed
from support.columns import CALL, around_kernels, driver, kernel, program

COLUMNS = "do jl = kidia, kfdia\n{}\nend do".format
MODULE = """
type pair
  real(wp) :: a = 2, b = 3
end type
integer :: mode = 3
logical :: layered = .true.
"""
HELPERS = [
    "subroutine add(x, total)\nreal(wp) :: x, total\ntotal = total + x\nend\n",
    "subroutine count_up(x, c)\nreal(wp) :: x, c(:)\ninteger :: i\ndo i = 1, size(c)\nc(i) = x + i\nend do\nend\n",
    "subroutine anew(x, y)\nreal(wp) :: x\ntype(pair) :: y, w\ny = pair(x, 1)\ny%b = y%a + 1\nw = y\nend\n",
    "subroutine last(n, p)\ninteger :: n\nreal(wp) :: p(n)\np(n) = n\nend\n",
    "subroutine twice(n, p)\ninteger :: n, jl\nreal(wp) :: p(n)\ndo jl = 1, n\np(jl) = 2 * p(jl)\nend do\nend\n",
    "subroutine pick(x, y)\nreal(wp) :: x, y\nif (x > 9) y = x\nend\n",
    "subroutine grow(x, y)\nreal(wp) :: x\ntype(pair) :: y\ny%a = x\ny%b = y%a + y%b\nend\n",
    "subroutine both(x, y)\nreal(wp) :: x\ntype(pair) :: y\ny%a = x\ny%b = y%a + 1\nend\n",
    "subroutine shift(kidia, kfdia, klon, x, p)\ninteger :: kidia, kfdia, klon, jl\nreal(wp) :: x, p(klon)\n"
    + COLUMNS("p(jl) = p(jl) + x")
    + "\nend\n",
]
Z = "real(wp) :: z"

INDEPENDENT = {
    "spelt_differently": (COLUMNS("if (pt(jl,2) > 9) z = pt(jl,1)\npq(jl,1) = 0\nif (9 .lt. pt(jl,2)) ps(jl) = z"), Z),
    "opposite_flags": (COLUMNS("if (layered) z = 1\nif (.not. layered) z = pt(jl,1)\nps(jl) = z"), Z),
    "chain_on_reals": (
        COLUMNS("if (pt(jl,1) < 5) then\nz = 1\nelse if (pt(jl,1) >= 5) then\nz = 2\nend if\nps(jl) = z"),
        Z,
    ),
    "chain_on_an_element": (
        COLUMNS("k(jl) = int(pt(jl,1))")
        + "\n"
        + COLUMNS(
            "select case (k(jl))\ncase (:3)\nz = 1\ncase (4, 5)\nz = 2\ncase (6:)\nz = 3\nend select\nps(jl) = z"
        ),
        f"{Z}\ninteger :: k(klon)",
    ),
    "same_build": (COLUMNS("#ifndef FAST\nz = pt(jl,1)\n#endif\npq(jl,1) = 1\n#ifndef FAST\nps(jl) = z\n#endif"), Z),
    "preset_and_switch": (
        "z = 7\nps(kidia) = sum(ps(kidia:kfdia))\n"
        + COLUMNS("if (mode == 1) then\nz = 1\nelse if (mode == 2) then\nz = pt(jl,1)\nend if\nps(jl) = z"),
        Z,
    ),
    "one_member": (
        "ps(kidia) = sum(ps(kidia:kfdia))\n" + COLUMNS("y%a = pt(jl,1)\nps(jl) = y%a * y%b"),
        "type(pair) :: y",
    ),
    "members_in_a_callee": (COLUMNS("call both(pt(jl,1), y)\nps(jl) = y%b"), "type(pair) :: y"),
    "whole_then_part_in_a_callee": (COLUMNS("call anew(pt(jl,1), y)\nps(jl) = y%b"), "type(pair) :: y"),
    "filled_to_its_size": (COLUMNS("call count_up(pt(jl,1), z)\nps(jl) = sum(z)"), f"{Z}(3)"),
    "repeated_by_a_jump": (
        "n = 0\n40 n = n + 1\n"
        + COLUMNS("if (n == 1) z(jl) = pt(jl,1)\nz(jl) = z(jl) + 1\nps(jl) = z(jl)")
        + "\nif (n < 3 .and. sum(ps(kidia:kfdia)) > 0) go to 40",
        f"{Z}(klon)\ninteger :: n",
    ),
    "sum_in_a_callee": (COLUMNS("call add(pt(jl,1), pq(1,1))"), ""),
    "parts_make_the_whole": (
        COLUMNS("y%a = 1\ny%b = pt(jl,1)\ny0 = y\ny = pair(y0%b, 2)\nps(jl) = y%a"),
        "type(pair) :: y, y0",
    ),
    "scratch_of_the_host": (
        "call inner()\nz = 2\nps(kidia) = ps(kidia) + z\ncontains\nsubroutine inner()\n"
        + COLUMNS("if (layered) z = pt(jl,1)\nw = jl\nif (layered) ps(jl) = z + w(2)")
        + "\nend subroutine",
        f"{Z}, w(2)",
    ),
    "copied_object": (COLUMNS("y = y0\ncall grow(pt(jl,1), y)\nps(jl) = y%b"), "type(pair) :: y, y0"),
    "complex_part": ("c = (1, 2)\n" + COLUMNS("c%re = pt(jl,1)\nps(jl) = c%re + c%im"), "complex(wp) :: c"),
    "substring": (
        "s = 'ab'\n" + COLUMNS("s(1:1) = merge('c', 'd', pt(jl,1) > 9)\nps(jl) = ichar(s(1:1)) + ichar(s(2:2))"),
        "character(2) :: s",
    ),
    "backward_jump": (COLUMNS("n = 0\n10 n = n + 1\nif (n < pt(jl,1)) go to 10\nps(jl) = n"), "integer :: n"),
    "forward_jump": (COLUMNS("z = 1\nif (pt(jl,1) > 9) go to 20\nz = 2\n20 ps(jl) = z"), Z),
    "other_level": ("do jk = 2, klev\n" + COLUMNS("pq(jl,jk) = pq(min(jl+1,kfdia),jk-1)") + "\nend do", ""),
    "neighbour_later": (COLUMNS("z(jl) = pt(jl,1)") + "\n" + COLUMNS("ps(jl) = z(max(jl-1,kidia))"), f"{Z}(klon)"),
    "set_again_later": (COLUMNS("z = pt(jl,1)\nps(jl) = z") + "\nif (layered) z = 4\nif (layered) pq(1,1) = z", Z),
    "all_levels_at_once": ("call twice(klon * klev, pq)\n" + COLUMNS("ps(jl) = pq(jl,2)"), ""),
    "from_an_element_on": ("call twice(2 * klon, pq(1,1))\n" + COLUMNS("ps(jl) = pq(jl,2)"), ""),
    "argument_reads_result": ("call shift(kidia, kfdia, klon, ps(kidia) + 1, ps)", ""),
    "one_column_a_call": (COLUMNS("call shift(jl, jl, klon, pt(jl,1), ps)"), ""),
    "wider_loops_around": (
        "do jl = 0, klon\nz(jl) = 5\nend do\ndo jl = 1, klon\nz(jl) = 1\nend do\n"
        "do jl = 0, klon - 1\nps(jl+1) = z(jl)\nend do",
        f"{Z}(0:klon)",
    ),
}

# The variable that the warning names, and the kernel.
DEPENDENT = {
    "neighbour": ("pq", "do jl = kidia + 1, kfdia\npq(jl,1) = pq(jl-1,1) + 1\nend do"),
    "scatter": ("ps", COLUMNS("ps(1 + mod(int(pt(jl,1)), 2)) = jl")),
    "shifted_sections": ("ps", "ps(2:kfdia) = ps(1:kfdia-1)"),
    "scaled_by_an_element": ("ps", "ps(kidia:kfdia) = ps(kidia:kfdia) + ps(kidia)"),
    "running_sum": ("z", "z = 0\n" + COLUMNS("z = z + pt(jl,1)\nps(jl) = z"), Z),
    "the_only_loop": ("z", COLUMNS("if (jl == kidia) z = pt(jl,1)\nps(jl) = z"), Z),
    "member": ("y%a", COLUMNS("if (pt(jl,1) > 9) y%a = pt(jl,1)\ny%b = 1\nps(jl) = y%a"), "type(pair) :: y"),
    "member_in_a_callee": ("y%a", COLUMNS("call grow(pt(jl,1), y)\nps(jl) = y%b"), "type(pair) :: y"),
    "complex_part": ("c%re", "c = 0\n" + COLUMNS("c%re = 1\nps(jl) = c%im\nc%im = pt(jl,1)"), "complex(wp) :: c"),
    "substring": (
        "s",
        "s = 'ab'\n" + COLUMNS("s(1:1) = 'c'\nif (pt(jl,1) > 9) s(2:2) = 'd'\nps(jl) = ichar(s(2:2))"),
        "character(2) :: s",
    ),
    "other_string": (
        "z",
        "z = 0\n" + COLUMNS("s = merge('a', 'b', pt(jl,1) > 9)\nif (s == 'a') z = pt(jl,1)\nif (s == 'b') ps(jl) = z"),
        f"{Z}\ncharacter :: s",
    ),
    "tested_value_changes": (
        "z",
        "z = 0\n" + COLUMNS("if (ps(jl) > 5) z = jl\nps(jl) = pt(jl,1)\nif (ps(jl) > 5) pq(jl,1) = z"),
        Z,
    ),
    "gap_in_a_chain": (
        "z",
        "z = 0\n" + COLUMNS("if (pt(jl,1) < 7) then\nz = 1\nelse if (pt(jl,1) > 7) then\nz = 2\nend if\nps(jl) = z"),
        Z,
    ),
    "jump_over_the_write": ("z", "z = 0\n" + COLUMNS("if (pt(jl,1) > 9) go to 30\nz = jl\n30 ps(jl) = z"), Z),
    "callee_may_skip": ("z", "z = 0\n" + COLUMNS("call pick(pt(jl,1), z)\nps(jl) = z"), Z),
    "statement_function": ("z", "z = 0\n" + COLUMNS("ps(jl) = f(1._wp)\nz = jl"), f"{Z}, f, x\nf(x) = x + z"),
    "last_value": ("z", COLUMNS("z = pt(jl,1)") + "\npq(kidia:kfdia,1) = z", Z),
    "last_value_next_level": ("z", "z = 0\ndo jk = 1, klev\npq(1,jk) = z\n" + COLUMNS("z = pt(jl,jk)") + "\nend do", Z),
    "last_value_for_the_host": (
        "z",
        "z = 0\ncall inner()\npq(1,1) = z\ncontains\nsubroutine inner()\n"
        + COLUMNS("z = pt(jl,1)")
        + "\nend subroutine",
        Z,
    ),
    "index_after_the_loop": ("jl", COLUMNS("ps(jl) = 1") + "\npq(kidia:kfdia,1) = jl"),
    "histogram": (
        "z",
        "z = 0\n" + COLUMNS("n = 1 + mod(jl, 2)\nz(n) = z(n) + 1") + "\nps(1:2) = z",
        f"{Z}(2)\ninteger n",
    ),
    "exit": ("jump", COLUMNS("if (pt(jl,1) > 15) exit\nps(jl) = 1")),
}


def checked(kernels, shape):
    files, drivers = around_kernels(kernels, HELPERS, module=MODULE)
    pipeline = Scc(directive="openmp" if shape == "kernel" else "openacc", vector_loop=shape)
    return assert_same(pipeline, files, drivers, toolchains=[OPENMP if shape == "kernel" else PLAIN], emulate=True)


@pytest.mark.parametrize("shape", ["driver", "kernel"])
def test_independent_loops_get_no_warning(shape):
    assert [str(warning) for warning in checked(INDEPENDENT, shape).warnings] == []


@pytest.mark.parametrize("shape", ["driver", "kernel"])
def test_dependent_loops_keep_their_results_and_get_one_warning_each(shape):
    result = checked({name: parts for name, (_, *parts) in DEPENDENT.items()}, shape)
    assert {warning.code for warning in result.warnings} == {"column-dependence"}
    by_line = sorted(result.warnings, key=lambda warning: warning.location.line)
    named = [re.search(r"`(.*?)`|(jump)", warning.message) for warning in by_line]
    assert [found[1] or found[2] for found in named] == [name for name, *_ in DEPENDENT.values()]


def test_a_warning_names_both_accesses_and_the_loops_around_stay_parallel():
    body = (
        COLUMNS("pq(jl,2) = 1")
        + "\nz = 0\n"
        + COLUMNS("ps(jl) = z\nz = pt(jl,1)")
        + "\n"
        + COLUMNS("pq(jl,1) = ps(jl)")
    )
    files, drivers = around_kernels({"physics": (body, Z)})
    result = transformed(Scc(), files, drivers)
    (warning,) = result.warnings
    written = files["kernels.F90"].splitlines().index("z = pt(jl,1)") + 1
    assert warning.location.text == "ps(jl) = z"
    assert f"it is written at kernels.F90:{written}:1" in warning.notes
    assert "horizontal dimension" in warning.help
    text = "".join(result.files.values())
    assert (text.count("!$acc loop vector"), text.count("!$acc parallel loop gang")) == (2, 1)


def test_a_switch_that_may_leave_the_value_of_an_earlier_loop_is_lifted_by_a_promise():
    switch = COLUMNS("if (mode == 1) then\nz = 1\nelse if (mode == 2) then\nz = 2\nend if\nps(jl) = z")
    files, drivers = around_kernels({"physics": (COLUMNS("z = jl\npq(jl,1) = z") + "\n" + switch, Z)}, module=MODULE)
    (warning,) = assert_same(Scc(), files, drivers, emulate=True).warnings
    assert (warning.code, "complete_switches: [mode]" in warning.help) == ("column-dependence", True)
    assert not transformed(Scc(complete_switches=("mode",)), files, drivers).warnings


PLAIN_KERNEL = kernel("plain", COLUMNS("pq(jl,1) = pt(jl,1)"))
FLAT = "real(wp) :: f(nblk * nproma)\nf = 0"
BLOCKS = {
    "preset": (f"if (mode == 1) z = 2\ncall plain{CALL}\nps(:,ibl) = z", {"declarations": f"{Z}\nz = 5"}),
    "preset_part": (
        "w(:,2) = pt(:,1,ibl)\nps(:,ibl) = w(:,1) + w(:,2)",
        {"declarations": "real(wp) :: w(nproma, 2)\nw = 4"},
    ),
    "object_for_each_column": (
        "do jl = 1, icend\ncall both(pt(jl,1,ibl), y)\nps(jl,ibl) = y%b\nend do",
        {"declarations": "type(pair) :: y"},
    ),
    "member_for_each_column": (
        "do jl = 1, icend\ny%a = pt(jl,1,ibl)\nps(jl,ibl) = y%a * y%b\nend do",
        {"declarations": "type(pair) :: y\ny%b = 7"},
    ),
    "last_of_a_slice": (
        "call last(icend, f(jkglo:jkglo+icend-1))",
        {"declarations": FLAT, "epilogue": "total = sum(f)"},
    ),
    "sizes_a_block": (
        f"n = ibl\ncall plain{CALL}",
        {"declarations": "integer :: n\nn = 0", "epilogue": "block\nreal :: w(n)\ntotal = size(w)\nend block"},
    ),
    "sum_in_an_internal_routine": (
        "call inner()\nps(:,ibl) = 1",
        {"epilogue": "contains\nsubroutine inner()\ntotal = total + sum(pt(1:icend,1,ibl))\nend subroutine"},
    ),
    "complex_work_array": (
        "do jl = 1, icend\nc(jl)%re = pt(jl,1,ibl)\nc(jl)%im = 2\nend do\nps(1:icend,ibl) = aimag(c(1:icend) * (1, 1))",
        {"declarations": "complex(wp) :: c(nproma)"},
    ),
    "saved": (f"n = ibl\ncall plain{CALL}", {"declarations": "integer :: n = 0\ntotal = n"}),
    "from_an_element": (
        "call shift(1, icend, nproma, pt(1,1,ibl), f(jkglo))",
        {"declarations": FLAT, "epilogue": "total = sum(f)"},
    ),
    "width_from_a_table": (
        "icend = widths(ibl)\nf(jkglo:jkglo+icend-1) = pt(1:icend,1,ibl)",
        {"declarations": f"integer :: widths(nblk)\n{FLAT}\nwidths = 3", "epilogue": "total = sum(f)"},
    ),
}


def with_drivers(bodies):
    drivers = {name: driver(name, body, before="!$loki driver-loop", **parts) for name, (body, parts) in bodies.items()}
    return program([PLAIN_KERNEL, *HELPERS], drivers, module=MODULE), list(drivers)


def test_blocks_get_the_values_from_before_the_loop():
    result = assert_same(Scc(directive="openmp"), *with_drivers(BLOCKS), toolchains=[OPENMP], emulate=True)
    text = "".join(result.files.values())
    assert re.findall(r"if \((.*)\) then\n\s*! On the host: error stop", text) == ["icend > nproma"]
    assert text.count("call loki_abort(") == 1
    assert not result.warnings


@pytest.mark.parametrize(
    ("body", "declarations"),
    [
        ("ibl = (ibl + 1) / 2\nps(:,ibl) = jkglo", ""),
        ("f(jkglo:jkglo+nproma) = ibl", FLAT),
        ("call twice(2 * nproma, f(jkglo))", FLAT),
        ("call twice(2 * nproma * nlev, pq(1,1,ibl))", ""),
        ("w(1:icend) = pt(1:icend,1,ibl)\nps(:,ibl) = w", "real(wp) :: w(nproma)\nw = 0"),
        ("n = n + ibl\nps(:,ibl) = n", "integer :: n\nnamelist /state/ n"),
        ("c(1:icend)%re = ibl\nps(:,ibl) = abs(c)", "complex(wp) :: c(nproma)\nc = 0"),
        ("p = ibl\nps(:,ibl) = p", "real(wp), pointer :: p\nallocate(p)"),
    ],
)
def test_blocks_that_may_meet_are_refused(body, declarations):
    files, drivers = with_drivers(
        {"drive": (body, {"declarations": declarations, "epilogue": "total = sum(f)" * (FLAT in declarations)})}
    )
    assert refusal_of(Scc(), files, drivers).code == "block-dependence"


def test_bounds_with_too_many_terms_are_refused():
    names = [f"n{number}" for number in range(60)]
    lower, upper = " + ".join(names[:30]), " + ".join(names[30:])
    parts = f"z({lower}:{upper}) = ps(1:2)\nps(1:2) = z(1:2)", f"{Z}({lower}:{upper})"
    files, drivers = around_kernels({"physics": parts}, module=f"integer :: {', '.join(names)}")
    assert refusal_of(Scc(), files, drivers).code == "too-large"


def test_objects_with_default_values_are_not_shared_between_the_columns_of_a_thread():
    body = "ps(kidia) = sum(ps(kidia:kfdia))\n" + COLUMNS("if (pt(jl,1) > 9) y(jl) = pair(1, 1)\nps(jl) = y(jl)%a")
    files, drivers = around_kernels({"physics": (body, "type(pair) :: y(8)")}, module=MODULE)
    assert_same(Scc(directive="openmp"), files, drivers, toolchains=[OPENMP], emulate=True)


def test_a_variable_of_the_host_that_gives_a_bound_is_still_passed():
    inner = "subroutine inner()\nreal(wp) :: w(n)\n" + COLUMNS("w = jl\nps(jl) = sum(w)") + "\nend subroutine"
    assert not checked({"physics": (f"n = klev\ncall inner()\ncontains\n{inner}", "integer :: n")}, "driver").warnings


def test_loops_whose_counter_one_statement_reads_share_a_warning():
    loop = "do jk = {0}, klev\ndo jl = kidia, kfdia\npq(jl, jk) = pq(jl, jk) + {0}\nend do\nend do\n".format
    (warning,) = assert_same(Scc(), *around_kernels({"physics": (loop(1) + loop(2) + "ps(1) = jl",)})).warnings
    assert sum("the loop over columns is at" in note for note in warning.notes) == 2

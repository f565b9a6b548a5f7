"""Loops over levels are fused, and work arrays shrink or share storage, where that changes no result."""

import re
from collections import Counter
from dataclasses import replace

import pytest

from column_kernels.level_checking import check
from column_kernels.level_forms import FORMS, columns, sweep
from loki_offload import SingleColumn, api
from loki_offload.analysis.selection import Selection
from loki_offload.pipelines.scc import Scc
from support import assert_same
from support.columns import ARGUMENTS, around_kernels, kernel
from support.transforming import transformed

Z = """real(wp) :: z(klon, klev + 1), y(klon, klev + 1), zs(klon), zt
real(wp) :: yw(klon, klev, 2)
integer :: jm, jlev, n"""
FILL, USE = sweep("z(jl, jk) = pt(jl, jk) + jk"), sweep("pq(jl, jk) = pq(jl, jk) + z(jl, jk)")
MIRRORED = sweep("pq(jl, jk) = pq(jl, jk) + z(jl, klev + 1 - jk)")
FLUX = sweep("z(jl, jk + 1) = 2*z(jl, jk) + pt(jl, jk)")
CALL = f"call mirror({ARGUMENTS})\n"
HELPERS = [
    kernel("mirror", FILL + MIRRORED, Z),
    kernel("halting", "if (ps(kidia) < -1e9_wp) stop 3"),
    f"""subroutine scaled(k1, k2, n, m, pfactor, pin, pout)
    integer, intent(in) :: k1, k2, n, m
    real(wp), intent(in) :: pfactor, pin(n, m)
    real(wp), intent(out) :: pout(n, m + 1)
    integer :: jl, jk
    {sweep("pout(jl, jk) = max(pfactor*pin(jl, jk), 3.0_wp)  ! a floor", "1, m").replace("kidia, kfdia", "k1, k2")}
    end subroutine scaled
    """,
]
# A kernel, and how many work arrays it leaves to the driver.
KERNELS = {
    "plain": (FILL + USE, 0),
    "other_bounds": (FILL + sweep("pq(jl, jlev) = z(jl, jlev)*jlev", "2, klev - 1", "jlev"), 0),
    "ahead": (FILL + sweep("pq(jl, jk) = z(jl, jk + 1) - z(jl, jk - 1)", "2, klev - 1"), 0),
    "through_a_variable": (FILL + sweep("n = jk - 1\npq(jl, jk) = z(jl, n + 2) - z(jl, n)", "2, klev - 1"), 0),
    "variable_for_all_columns": (f"{FILL}do jk = 2, klev\nn = jk - 1\n{columns('pq(jl, jk) = z(jl, n)')}end do", 0),
    "variable_set_again": (FILL + sweep("n = jk\nif (pt(jl, jk) > 0) n = 1\npq(jl, jk) = z(jl, n)"), 1),
    "variable_from_last_turn": (
        f"{FILL}n = klev\ndo jk = 1, klev\n{columns('pq(jl, jk) = z(jl, n)')}n = jk\nend do",
        1,
    ),
    "variable_mirrored": (FILL + sweep("n = klev + 1 - jk\npq(jl, jk) = z(jl, n)"), 1),
    "step_with_a_kind": (FILL + sweep("ps(jl) = 2*ps(jl) + z(jl, jk)", "klev, 1, -1_4"), 0),
    "boundaries": (columns("z(jl, 1) = ps(jl)") + FLUX + USE + columns("ps(jl) = z(jl, klev + 1)"), 0),
    "both_ends": (
        sweep("z(jl, jk) = pt(jl, jk)", "2, klev")
        + columns("z(jl, 1) = 1\nz(jl, klev + 1) = ps(jl)")
        + sweep("pq(jl, jk) = z(jl, jk + 1) - z(jl, jk)"),
        0,
    ),
    "end_from_total": (
        sweep("z(jl, jk) = pt(jl, jk)\nps(jl) = ps(jl) + 1")
        + columns("z(jl, 1) = ps(jl)")
        + sweep("pq(jl, jk) = z(jl, jk)"),
        1,
    ),
    "column_by_column": (columns("z(jl, 1) = 1\ndo jk = 1, klev\nz(jl, jk + 1) = z(jl, jk) + jk\nend do") + USE, 0),
    "column_keeps_a_value": (columns("zt = ps(jl)\ndo jk = 1, klev\nz(jl, jk) = zt\nend do\nps(jl) = 1") + USE, 1),
    "species_by_species": (
        f"do jm = 1, 2\n{sweep('yw(jl, jk, jm) = jk')}{sweep('yw(jl, jk, jm) = yw(jl, jk, jm)*jm')}end do\n"
        + sweep("pq(jl, jk) = yw(jl, jk, 1) - 2*yw(jl, jk, 2)"),
        0,
    ),
    "reversed": (FILL + sweep("ps(jl) = 2*ps(jl) + z(jl, jk)", "klev, 1, -1"), 0),
    "species_outside": (f"{FILL}do jm = 1, 3\n{sweep('z(jl, jk) = 2*z(jl, jk) + jm')}end do\n{USE}", 0),
    "in_between": (f"{FILL}zt = 3\n{sweep('pq(jl, jk) = z(jl, jk)*zt')}", 0),
    "switch": (f"{FILL}if (klev > 2) then\nn = klev - 2\n{sweep('z(jl, jk) = 7', '1, n')}end if\n{USE}", 0),
    "unread": (FILL + sweep("y(jl, jk) = z(jl, klev + 1 - jk)") + USE, 0),
    "callee": (f"call scaled(kidia, kfdia, klon, klev, 2.0_wp, pt, z)\n{USE}", 0),
    "up_and_down": (columns("z(jl, 1) = 1") + FLUX + sweep("ps(jl) = 2*ps(jl) + z(jl, jk)", "klev, 1, -1"), 1),
    "mirrored": (FILL + MIRRORED, 1),
    "total_first": (
        sweep("z(jl, jk) = pt(jl, jk)\nps(jl) = ps(jl) + pt(jl, jk)") + sweep("pq(jl, jk) = z(jl, jk) + ps(jl)"),
        1,
    ),
    "from_last_round": (
        f"do n = 1, 2\n{sweep('if (n > 1) pq(jl, jk) = z(jl, jk)')}{sweep('z(jl, jk) = pt(jl, jk) + n')}end do",
        1,
    ),
    "counter_read_later": (FILL + USE + columns("ps(jl) = jk"), 1),
    "left_early": (FILL + "do jk = 1, klev\nif (jk > 3) exit\n" + columns("pq(jl, jk) = z(jl, jk)") + "end do", 1),
    "asked_for_size": (FILL + sweep("pq(jl, jk) = z(jl, jk) + size(z, 2)"), 1),
    "asked_for_kind": (FILL + sweep("pq(jl, jk) = z(jl, jk) + kind(z(1, 1))"), 1),
    "next_column": (FILL + sweep("pq(jl, jk) = z(max(jl - 1, kidia), jk)"), 1),
    "stop_between": (f"{FILL}call halting({ARGUMENTS})\n{USE}", 1),
    "one_after_the_other": (FILL + MIRRORED + (FILL + MIRRORED).replace("z(", "y("), 1),
    "both_at_once": (FILL + FILL.replace("z(", "y(") + MIRRORED + MIRRORED.replace("z(", "y("), 2),
    "lent": (FILL + MIRRORED + CALL, 1),
    "set_later": (FILL + CALL + MIRRORED, 1),
    "in_use": (FILL.replace("pt(", "pq(") + CALL + MIRRORED, 2),
    "in_use_next_round": (f"{FILL}do n = 1, 2\n{MIRRORED}{CALL}end do", 2),
    "lent_to_other_columns": ((FILL + MIRRORED).replace("z(jl", "z(klon + 1 - jl") + CALL, 2),
}


def program(*names):
    return around_kernels({name: (KERNELS[name][0], Z) for name in names}, HELPERS)


def buffers(files, name):
    text = files["drivers.F90"].partition(f"subroutine drive_{name}(")[2].partition("end subroutine")[0]
    return len(set(re.findall(r"\bloki_tmp_[yz]\w*", text)) - {"loki_tmp_zs"})


@pytest.mark.parametrize("shape", ["driver", "kernel"])
def test_work_arrays_go_where_nothing_keeps_them(shape):
    checked = assert_same(Scc(vector_loop=shape), *program(*KERNELS), emulate=True)
    assert {name: buffers(checked.files, name) for name in KERNELS} == {name: n for name, (_, n) in KERNELS.items()}


ZEROED = "z(kidia:kfdia, :) = 0\n" + sweep("z(jl, jx) = pt(jl, jx)\npq(jl, jx) = z(jl, jx - 1)", "2, klev", "jx")
INDEXED, COUNTED = (sweep(f"pq(jl, jx) = z(jl, jx){more}", counter="jx") for more in ("", "*jx"))
# The type of `jx`, a kernel, and the counter of its one loop, if that leaves the driver no work array.
COUNTERS = {
    "array_syntax": ("integer", ZEROED, "jx"),
    "array_syntax_and_kind": ("integer(kind=selected_int_kind(9))", ZEROED, "jx"),
    "as_subscript": ("integer(4)", FILL + INDEXED, "jk"),
    "short_subscript": ("integer(2)", FILL + INDEXED, "jk"),
    "as_value": ("integer(4)", FILL.replace(" + jk", "") + COUNTED, "jx"),
    "both_as_values": ("integer(4)", FILL + COUNTED, None),
    "short_value": ("integer(2)", FILL.replace(" + jk", "") + COUNTED, None),
    "long_subscript": ("integer(8)", FILL + INDEXED, None),
    "long_beside_array_syntax": ("integer(8)", ZEROED, "jx"),
    "unknown_kind": ("integer(kind(1 + 1_8))", ZEROED, "jx"),
    "unknown_subscript": ("integer(kind(1 + 1_8))", FILL + INDEXED, None),
    "in_a_product": ("integer(4)", FILL + INDEXED.replace("pq(jl, jx)", "pq(jl, jx*klev/klev)"), None),
    "in_a_call": ("integer(2)", FILL + INDEXED.replace("pq(jl, jx)", "pq(jl, min(jx, 9_2))"), None),
}


def test_counters_of_other_kinds_join_where_the_kind_has_no_say():
    kernels = {name: (body, f"{Z}\n{kind} :: jx") for name, (kind, body, _) in COUNTERS.items()}
    files = assert_same(Scc(), *around_kernels(kernels), emulate=True).files
    for name, (_, _, counter) in COUNTERS.items():
        text = files["kernels.F90"].partition(f"subroutine {name}(")[2].partition("end subroutine")[0]
        fused = re.findall(r"! One loop over levels.*\s+do (\w+)", text)
        assert (name, fused, buffers(files, name)) == (name, [counter] if counter else [], 0 if counter else 1)


def test_comments_and_names_stay_but_hints_for_a_loop_go_with_it():
    body = f"! Fill it\n!DIR$ IVDEP\n{FILL}! Use it\n{USE.replace('jk)' + chr(10), 'jk)  ! the sum' + chr(10))}"
    text = transformed(Scc(), *around_kernels({"k": (body, Z)})).files["kernels.F90"]
    assert re.search(r"! Fill it\s+z = pt\(jl, jk\) \+ jk\s+! Use it\s+pq.* \+ z  ! the sum", text), text
    assert "! a floor" in transformed(Scc(), *program("callee")).files["kernels.F90"].partition("subroutine callee")[2]


def test_a_warning_names_the_line_that_a_moved_statement_had():
    serial = columns("ps(jl) = ps(max(jl - 1, kidia)) + 1")
    files, drivers = around_kernels({"k": (FILL + serial + USE, Z)})
    result = transformed(Scc(), files, drivers)
    (warning,) = result.warnings
    assert "ps(max" in files["kernels.F90"].splitlines()[warning.location.line - 1]
    assert buffers(result.files, "k") == 0


def test_it_is_off_unless_asked_for_or_in_a_named_pipeline():
    assert not SingleColumn().fuse_levels
    files = transformed(Scc(fuse_levels=False), *program("plain", "lent")).files
    assert (buffers(files, "plain"), buffers(files, "lent")) == (1, 2)


def test_it_can_be_turned_off_for_one_routine(monkeypatch):
    files, drivers = program("plain", "ahead")
    routines = {name: {"role": "driver"} for name in drivers}
    routines["ahead"] = {"options": {"SingleColumn": {"fuse_levels": False}}}
    monkeypatch.setattr(api, "_selection", lambda *_: replace(Selection.of_drivers(()), routines=routines))
    files = transformed(Scc(), files, drivers).files
    assert (buffers(files, "plain"), buffers(files, "ahead")) == (0, 1)


def test_a_kernel_without_gain_is_left_as_it_is():
    files, drivers = program("up_and_down", "mirrored")
    assert transformed(Scc(), files, drivers).files == transformed(Scc(fuse_levels=False), files, drivers).files


@pytest.mark.parametrize("first", [0, 25])
def test_generated_kernels_give_the_same_bits(first):
    counts = Counter()
    assert check(range(first, first + 25), counts) == {}
    assert counts["fused"] > 5 and counts["with windows"] > 2


@pytest.mark.parametrize("shape", ["driver", "kernel"])
def test_awkward_forms_give_the_same_bits(shape):
    assert check(list(FORMS), Counter(), vector_loop=shape) == {}


ELSEWHERE = """\
module gains
use kinds, only: wp
real(wp), private :: gain = 3
real(wp), parameter :: offset = 2
contains
subroutine amplify(kidia, kfdia, klon, klev, pin, pout)
integer :: kidia, kfdia, klon, klev, jl, jk
real(wp) :: pin(klon, klev), pout(klon, klev + 1), zt
{}end subroutine amplify
end module gains
""".format(sweep("zt = gain*pin(jl, jk)\npout(jl, jk) = zt + offset"))


@pytest.mark.parametrize(("options", "own", "left"), [({}, "", 0), ({"suffix": "_gpu"}, "", 0), ({}, ", gain", 1)])
def test_a_callee_from_another_module_brings_its_names_unless_they_are_hidden(options, own, left):
    body = f"zt = 5\ncall amplify(kidia, kfdia, klon, klev, pt, z)\n{USE}{columns('ps(jl) = zt')}"
    files, drivers = around_kernels({"k": (body, Z + own, "use gains, only: amplify")}, extra={"gains.F90": ELSEWHERE})
    assert buffers(assert_same(Scc(**options), files, drivers, emulate=True).files, "k") == left


def test_fixed_form():
    lines = [*kernel("k", KERNELS["ahead"][0], Z).splitlines(), "end module"]
    files, drivers = around_kernels({"k": ("",)})
    del files["kernels.F90"]
    files["kernels.f"] = "".join(
        f"      {line}\nC a remark\n" for line in ["module kernels", "use kinds", "contains", *lines]
    )
    assert buffers(assert_same(Scc(), files, drivers).files, "k") == 0


def test_a_new_declaration_stays_out_of_the_loop_that_follows_it():
    helper = """subroutine one_column(m, q)
    integer, intent(in) :: m
    real(wp), intent(inout) :: q(:)
    integer :: jk
    real(wp), dimension(m) :: y, z
    do jk = 1, m
      z(jk) = q(jk) + 1
      y(jk) = q(jk)
    end do
    do jk = 2, m
      q(jk) = z(jk)
    end do
    q = q + y(m:1:-1)
    end subroutine
    """
    files, drivers = around_kernels({"physics": (columns("call one_column(klev, pq(jl, :))"),)}, [helper])
    assert "real(wp) :: z\n" in assert_same(Scc(), files, drivers).files["kernels.F90"]

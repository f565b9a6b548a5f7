"""Scalars and scratch arrays that each column sets for itself, in ways that take more than one look to see."""

import re
from dataclasses import replace

import pytest

from loki_offload import api
from loki_offload.analysis.selection import Selection
from loki_offload.pipelines.scc import Scc
from support import OPENMP, PLAIN, assert_same, transformed
from support.columns import around_kernels

COLUMNS = "do jl = kidia, kfdia\n{}\nend do".format
MODULE = "integer :: top = 5, bottom = 1, stride = -2\nlogical :: layered = .true."
Z, FLAG = "real(wp) :: z", "real(wp) :: z\nlogical :: found"
W = "real(wp) :: w(klev), v(klev), z\ninteger :: step, first, last"
UP_OR_DOWN = "if (top > bottom) then\nstep = -1\nelse\nstep = 1\nend if\n"
FILL = "do jk = top, bottom, step\nw(jk) = pt(jl,jk)\nend do\n"
FLUXES = (
    FILL + "do jk = top, bottom - step, step\nv(jk) = w(jk + step) - w(jk)\nend do\nv(bottom) = w(top)\n"
    "do jk = bottom, top, -step\npq(jl,jk) = v(jk)\nend do"
)
SEARCH = "do jk = 1, klev\nif (pt(jl,jk) > 17) then\n{}\nend if\nend do\n".format
SWEEP = (
    "subroutine sweep(first, last, step, x, w)\ninteger :: first, last, step, k\nreal(wp) :: x, w(:)\n"
    "do k = first, last, step\nw(k) = x + k\nend do\nend\n"
)
BY_LEVEL = COLUMNS("if (jk == 2) then\nz = jl\nelse if (jk == 4) then\nz = pt(jl,jk)\nend if\npq(jl,jk) = z")
TWO_TESTS = COLUMNS("if (pt(jl,1) {}) z = jl\nps(jl) = 1\nif (pt(jl,1) {}) pq(jl,1) = z").format
RUNNING = COLUMNS("found = {}\ndo jk = 1, klev\n{}\nfound = .true.\nz = z + pt(jl,jk)\npq(jl,jk) = z\nend do").format
FROM_TOP = COLUMNS("do jk = tops(jl), klev\nw(jk) = jl\nend do\n{}\ndo jk = tops(jl), klev\npq(jl,jk) = w(jk)\nend do")
TOPS = "tops = 2 + mod(int(pt(:,1)), 3)\n", W + ", tops(klon)"
JOINED = COLUMNS(
    "found = .true.\nif (pt(jl,1) > 9) then\nz = jl\ngo to 10\nend if\n{}\n10 continue\nif (found) pq(jl,1) = z"
).format
# It keeps each kernel from being one loop over columns, in which every local would be a column's own.
TOTAL = "\nps(kidia) = sum(ps(kidia:kfdia))\n"
# The jump back loses what is known of the tests, but not the writes before its label.
REPEATED = """if (ps(jl) > 2) then
  w({}:) = 0
  10 found = .false.
  do jk = 1, klev
    if (pt(jl,jk) > 5) then
      if (w(jk) == 0) then
        w(jk) = 1
        found = .true.
      end if
    end if
  end do
  if (found) go to 10
  ps(jl) = sum(w)
end if
ready = .false.
if (ps(jl) < 4) then
  w = 2
  if (pt(jl,2) > 4) ready = .true.
end if
if (ready) pq(jl,:) = w""".format

INDEPENDENT = {
    "flag_after_a_cycle": (COLUMNS(REPEATED(1)), W + "\nlogical :: found, ready"),
    "up_or_down": (UP_OR_DOWN + COLUMNS(FLUXES), W),
    "reversed_if_need_be": ("step = 1\nif (top > bottom) step = -1\n" + COLUMNS(FLUXES), W),
    "merged_step": ("step = merge(-1, 1, top > bottom)\n" + COLUMNS(FLUXES), W),
    "step_by_sign": (
        "step = sign(1, bottom - top)\n" + COLUMNS(FILL + "do jk = bottom, top, -step\npq(jl,jk) = w(jk)\nend do"),
        W,
    ),
    "ends_with_the_step": (
        "if (layered) then\nfirst = klev\nlast = 1\nstep = -1\nelse\nfirst = 1\nlast = klev\nstep = 1\nend if\n"
        + COLUMNS("do jk = first, last, step\nw(jk) = pt(jl,jk)\nend do\nps(jl) = sum(w)"),
        W,
    ),
    "any_step": (
        "step = stride\n" + COLUMNS(FILL + "do jk = top + step, bottom, step\npq(jl,jk) = w(jk - step)\nend do"),
        W,
    ),
    "recurrence": (
        COLUMNS(
            "w(top) = pt(jl,1)\ndo jk = top + stride, bottom, stride\nw(jk) = w(jk - stride) + pt(jl,jk)\nend do\n"
            "do jk = top, bottom, stride\npq(jl,jk) = w(jk)\nend do"
        ),
        W,
    ),
    "step_in_a_callee": (
        UP_OR_DOWN + COLUMNS("call sweep(top, bottom, step, pt(jl,1), w)\nps(jl) = w(top) + w(bottom)"),
        W,
    ),
    "flag_beside_it": (
        COLUMNS("found = .false.\nif (pt(jl,1) > 9) then\nz = jl\nfound = .true.\nend if\nif (found) ps(jl) = z"),
        FLAG,
    ),
    "code_of_each_branch": (
        COLUMNS(
            "if (pt(jl,1) > 15) then\nn = 1\nz = jl\nelse if (pt(jl,2) > 9) then\nn = 0\nelse\nn = 2\nz = 7\nend if\n"
            "if (n > 0) ps(jl) = z"
        ),
        f"{Z}\ninteger :: n",
    ),
    "flag_further_in": (
        COLUMNS(
            "found = .false.\nif (pt(jl,1) > 5) then\nif (pt(jl,2) > 9) then\nfound = .true.\nz = jl\nend if\nend if\n"
            "if (found) ps(jl) = z"
        ),
        FLAG,
    ),
    "flag_of_two_tests": (
        COLUMNS("found = pt(jl,1) > 9 .and. pt(jl,2) > 3\nif (pt(jl,1) > 9) z = jl\nif (found) ps(jl) = z"),
        FLAG,
    ),
    "search": (
        COLUMNS("found = .false.\n" + SEARCH("found = .true.\nz = pt(jl,jk)\nexit") + "if (found) ps(jl) = z"),
        FLAG,
    ),
    "level_of_a_search": (
        COLUMNS("n = 0\n" + SEARCH("z = pt(jl,jk)\nn = jk") + "if (n > 0) ps(jl) = z + n"),
        f"{Z}\ninteger :: n",
    ),
    "at_least_one_round": (
        COLUMNS(
            "found = .false.\ndo while (.not. found)\nz = ps(jl)\nps(jl) = z + 2\nfound = z > 9\nend do\npq(jl,1) = z"
        ),
        FLAG,
    ),
    "other_values_are_skipped": (
        "do jk = 1, klev\nif (jk /= 2 .and. jk /= 4) cycle\n" + BY_LEVEL + "\nend do",
        Z,
    ),
    "other_values_are_excluded": (
        "do jk = 1, klev\nif (jk == 3) then\nps = 1\nelse if (jk > 1 .and. jk < 5) then\n"
        + BY_LEVEL
        + "\nend if\nend do",
        Z,
    ),
    "higher_threshold": (TWO_TESTS("> 0.1_wp", ">= 7.3"), Z),
    "negative_threshold": (TWO_TESTS("> -2.5", "> 0"), Z),
    "same_threshold_in_other_words": (TWO_TESTS(">= 7", "> 7.0_wp"), Z),
    "set_on_the_first_turn": (RUNNING(".false.", "if (.not. found) z = 0"), FLAG),
    "from_the_top_of_each_column": (TOPS[0] + FROM_TOP.format(""), TOPS[1]),
    "flag_cleared_before_a_label": (JOINED("found = .false."), FLAG),
    "no_other_values": ("do jk = 2, 4, 2\n" + BY_LEVEL + "\nend do", Z),
    "two_loops": (
        COLUMNS("w = pt(jl,:)\nps(jl) = w(2)") + TOTAL + COLUMNS("w = 2 * pt(jl,:)\npq(jl,1) = w(3) + ps(kidia)"),
        W,
    ),
    "preset_levels": ("w = 3" + TOTAL + COLUMNS("w(2) = pt(jl,1)\npq(jl,1) = sum(w)"), W),
    "used_again_later": (COLUMNS("w = pt(jl,:)\nps(jl) = w(2)") + TOTAL + "w = 4\nps(kidia) = sum(w)", W),
    "another_index": (
        COLUMNS("ps(jl) = 1") + TOTAL + "do jm = kidia, kfdia\nw = pt(jm,:)\npq(jm,1) = w(2)\nend do",
        f"{W}\ninteger :: jm",
    ),
}

# The variable that the warning names, and the kernel.
DEPENDENT = {
    "gap_before_a_cycle": ("w", "w = 0\n" + COLUMNS(REPEATED(2)), W + "\nlogical :: found, ready"),
    "between_the_steps": (
        "w",
        "w = 0\nstep = stride\n" + COLUMNS(FILL + "ps(jl) = w(top - 1)\nw(top - 1) = jl"),
        W,
    ),
    "one_step_ahead": (
        "w",
        "w = 0\n"
        + UP_OR_DOWN
        + COLUMNS("do jk = top, bottom - step, step\nw(jk) = w(jk + step) + pt(jl,jk)\nend do\nps(jl) = w(top)"),
        W,
    ),
    "step_of_two": (
        "w",
        "w = 0\nstep = 1\nif (layered) step = -2\n"
        + COLUMNS(FILL + "do jk = top, bottom, -1\npq(jl,jk) = w(jk)\nw(jk) = jl\nend do"),
        W,
    ),
    "wrong_way": (
        "w",
        "w = 0\nstep = merge(1, -1, top > bottom)\n" + COLUMNS(FILL + "ps(jl) = w(top)\nw(top) = jl"),
        W,
    ),
    "flag_of_the_other_branch": (
        "z",
        "z = 0\n"
        + COLUMNS("found = .true.\nif (pt(jl,1) > 9) then\nz = jl\nfound = .false.\nend if\nif (found) ps(jl) = z"),
        FLAG,
    ),
    "flag_of_an_earlier_column": (
        "z",
        "z = 0\n"
        + COLUMNS("found = ps(jl) > 5\nif (pt(jl,1) > 9) then\nz = jl\nfound = .true.\nend if\nif (found) ps(jl) = z"),
        FLAG,
    ),
    "flag_of_either_test": (
        "z",
        "z = 0\n" + COLUMNS("found = pt(jl,1) > 9 .or. pt(jl,2) > 3\nif (pt(jl,1) > 9) z = jl\nif (found) ps(jl) = z"),
        FLAG,
    ),
    "flag_of_an_old_value": (
        "z",
        "z = 0\n" + COLUMNS("found = ps(jl) > 5\nps(jl) = pt(jl,1)\nif (ps(jl) > 5) z = jl\nif (found) pq(jl,1) = z"),
        FLAG,
    ),
    "found_without_a_value": (
        "z",
        "z = 0\n"
        + COLUMNS(
            "found = .false.\n"
            + SEARCH("found = .true.\nz = pt(jl,jk)\nelse if (pt(jl,jk) < 9) then\nfound = .true.")
            + "if (found) ps(jl) = z"
        ),
        FLAG,
    ),
    "lower_threshold": ("z", "z = 0\n" + TWO_TESTS("> 7.3", "> 0.1_wp"), Z),
    "on_the_threshold": ("z", "z = 0\n" + TWO_TESTS("> 7", ">= 7.0_wp"), Z),
    "threshold_of_another_kind": ("z", "z = 0\n" + TWO_TESTS("> 7.00000001_wp", ">= 7.0000001"), Z),
    "first_turn_may_not_set": ("z", "z = 0\n" + RUNNING("pt(jl,1) > 9", "if (.not. found) z = 0"), FLAG),
    "only_later_turns_set": ("z", "z = 0\n" + RUNNING(".false.", "if (found) z = 0"), FLAG),
    "top_moves": ("w", "w = 0\n" + TOPS[0] + FROM_TOP.format("tops(jl) = tops(jl) - 1"), TOPS[1]),
    "flag_set_again_before_a_label": ("z", "z = 0\n" + JOINED("found = .false.\nfound = pt(jl,2) > 3"), FLAG),
    "one_more_value": ("z", "z = 0\ndo jk = 2, klev\nif (jk == 3) cycle\n" + BY_LEVEL + "\nend do", Z),
    "skip_is_bypassed": (
        "z",
        "z = 0\ndo jk = 2, 4\nif (layered) go to 10\nif (jk == 3) cycle\n10 continue\n" + BY_LEVEL + "\nend do",
        Z,
    ),
    "perhaps_no_round": (
        "z",
        "z = 0\n" + COLUMNS("do while (ps(jl) < 5)\nz = ps(jl)\nps(jl) = z + 2\nend do\npq(jl,1) = z"),
        Z,
    ),
}

# The data have a large value in each column, which no analysis can know.
ALWAYS_FOUND = COLUMNS(
    "do jk = 1, klev\nif (pt(jl,jk) >= maxval(pt(jl,:))) then\nz = jk\nw(1:2) = pt(jl,jk)\nend if\nend do\n"
    "ps(jl) = z + w(2) + w(3)"
)
PROMISED = {"physics": ("w = 5" + TOTAL + ALWAYS_FOUND, W), "other": ("z = 0\n" + COLUMNS("ps(jl) = z\nz = jl"), Z)}


def checked(kernels, shape):
    files, drivers = around_kernels(kernels, [SWEEP], module=MODULE)
    pipeline = Scc(directive="openmp" if shape == "kernel" else "openacc", vector_loop=shape)
    toolchains = [OPENMP if shape == "kernel" else PLAIN]
    return assert_same(pipeline, files, drivers, toolchains=toolchains, emulate=True)


@pytest.mark.parametrize("shape", ["driver", "kernel"])
def test_independent_loops_get_no_warning(shape):
    assert [str(warning) for warning in checked(INDEPENDENT, shape).warnings] == []


def test_near_misses_keep_their_results_and_their_warnings():
    result = checked({name: parts for name, (_, *parts) in DEPENDENT.items()}, "driver")
    by_line = sorted(result.warnings, key=lambda warning: warning.location.line)
    assert [re.search(r"`(.*?)`", warning.message)[1] for warning in by_line] == [n for n, *_ in DEPENDENT.values()]


def test_the_help_names_the_promise_with_all_that_it_takes():
    files, drivers = around_kernels(PROMISED, module=MODULE)
    first, _ = sorted(transformed(Scc(), files, drivers).warnings, key=lambda warning: warning.location.line)
    assert "for `physics`: `options: {SingleColumn: {column_private: [z, w]}}`" in first.help


@pytest.mark.parametrize("shape", ["driver", "kernel"])
def test_a_promise_holds_for_its_routine_alone(shape, monkeypatch):
    routines = {f"drive_{name}": {"role": "driver"} for name in PROMISED}
    routines["physics"] = {"options": {"SingleColumn": {"column_private": ["Z", "w"]}}}
    selection = replace(Selection.of_drivers(()), routines=routines)
    monkeypatch.setattr(api, "_selection", lambda *_: selection)
    (warning,) = checked(PROMISED, shape).warnings
    assert warning.location.text == "ps(jl) = z"

"""One thread builds a list of columns. The loops over it are shared out only if its entries are surely distinct."""

import pytest

from loki_offload.pipelines.scc import Scc
from support import OPENMP, PLAIN, assert_same, transformed
from support.columns import around_kernels, driver, program

LOCALS = "integer :: n, m, j, list(klon), other(klon * klev), level(klon * klev), two(klon,2)\nreal(wp) :: z(2 * klon)"
LOOP = "do jl = kidia, kfdia\nif (pt(jl,1) > 6) then\n{}\nend if\nend do\n".format
GATHER = "n = 0\n" + LOOP("n = n + 1\nlist(n) = jl")
OVER = "do j = 1, n\n{}\nend do\n".format
SCATTER = OVER("ps(list(j)) = ps(list(j)) + j")
NARROW = "m = 0\n" + OVER("jl = list(j)\nif (pt(jl,2) < 5) cycle\nm = m + 1\nother(m) = jl")
OVER_NARROWED = OVER("ps(other(j)) = j").replace("1, n", "1, m")
NESTED = (
    "n = 0\ndo jk = 1, klev\n" + LOOP("n = n + 1\nother(n) = jl\nlevel(n) = jk").replace("jl,1", "jl,jk") + "end do\n"
)
IN_TWO = "two = 1\njk = 1\n" + GATHER.replace("list(n)", "two(n,jk)")
FROM_TWO = SCATTER.replace("list(j)", "two(j,jk)")
PICKING = "integer :: kidia, kfdia, klon, n, jl, list(klon)\nreal(wp) :: pt(klon,1)\n" + GATHER
SCATTERING = "integer :: first, last, j, at(:)\nreal(wp) :: p(:)\ndo j = first, last\np(at(j)) = p(at(j)) + j\nend do\n"
HELPERS = [
    f"subroutine pick(kidia, kfdia, klon, pt, list, n)\n{PICKING}end\n",
    f"integer function picked(kidia, kfdia, klon, pt, list)\n{PICKING}picked = n\nend\n",
    f"subroutine scatter(first, last, at, p)\n{SCATTERING}end\n",
    "subroutine relay(k, at, p)\ninteger :: k, at(:)\nreal(wp) :: p(:)\ncall scatter(1, k, at, p)\nend\n",
    "subroutine add(x, y)\nreal(wp) :: x, y\ny = y + x\nend\n",
    "subroutine spoil(at)\ninteger :: at(:)\nat(2) = at(1)\nend\n",
]
DISTINCT = {
    "plain": GATHER + "do jk = 1, klev\n" + OVER("pq(list(j),jk) = pt(list(j),jk) + j") + "end do",
    "by_a_variable": GATHER + "if (n == 0) return\n" + OVER("jl = list(j)\nz(jl) = j\ncall add(z(jl), ps(jl))"),
    "counted_afterwards": "n = 1\n" + LOOP("list(n) = jl\nn = n + 1") + SCATTER.replace("1, n", "1, n - 1"),
    "copied_count": GATHER + "m = n\n" + SCATTER.replace("1, n", "1, m"),
    "counter_used_again": GATHER + "m = n\ndo n = 1, m\nps(list(n)) = n\nend do",
    "under_a_switch": "n = 0\nif (klev > 2) then\n" + LOOP("n = n + 1\nlist(n) = jl") + "end if\n" + SCATTER,
    "at_each_level": f"do jk = 1, klev\n{GATHER.replace('jl,1', 'jl,jk')}if (n == 0) cycle\n{SCATTER}end do",
    "skipping": "n = 0\ndo 10 jl = kidia, kfdia\nif (pt(jl,1) < 6) goto 10\nn = n + 1\nlist(n) = jl\n10 continue\n"
    + SCATTER,
    "packed_twice": GATHER + OVER("z(j) = j\nz(n + j) = pt(list(j),2)") + OVER("ps(list(j)) = z(j) + z(j + n)"),
    "among_all_columns": GATHER + SCATTER + "ps(kidia:kfdia) = 2 * ps(kidia:kfdia)\n" + SCATTER,
    "with_levels": NESTED + OVER("pq(other(j),level(j)) = j"),
    "narrowed": GATHER + NARROW + OVER_NARROWED,
    "vector_subscript": GATHER + "pq(list(1:n),2) = pt(list(1:n),1)",
    "in_a_section": IN_TWO + FROM_TWO,
    "from_a_subroutine": "call pick(kidia, kfdia, klon, pt, list, n)\n" + SCATTER,
    "from_a_function": "n = picked(kidia, kfdia, klon, pt, list)\n" + SCATTER,
    "handed_down": GATHER + "call relay(n, list, ps)",
}
REPEATING = {
    "copied_too_late": "list = 1\n" + GATHER + "n = 5\nm = n\ndo n = 1, m\nps(list(n)) = n\nend do",
    "copy_changed": "list = 1\n" + GATHER + "m = n\nif (klev > 1) m = 5\ndo n = 1, m\nps(list(n)) = n\nend do",
    "changed": GATHER + "if (n > 1) list(n) = list(1)\n" + SCATTER,
    "changed_by_a_callee": GATHER + "if (n > 1) call spoil(list)\n" + SCATTER,
    "changed_for_the_next_level": f"{GATHER}do jk = 1, klev\n{SCATTER}if (n > 1) list(2) = list(1)\nend do",
    "changed_before_a_jump": f"{GATHER}m = 0\n20 m = m + 1\n{SCATTER}if (n > 1) list(2) = list(1)\nif (m < 2) goto 20",
    "halved": "n = 0\n" + LOOP("n = n + 1\nlist(n) = (jl + 1) / 2") + SCATTER,
    "past_the_end": "list = 1\n" + GATHER + SCATTER.replace("1, n", "1, kfdia"),
    "count_raised": "list = 1\n" + GATHER + "n = kfdia\n" + SCATTER,
    "before_the_start": "list = 1\nn = 1\n" + LOOP("if (n == klon) cycle\nn = n + 1\nlist(n) = jl") + SCATTER,
    "not_stored": "list = 1\nn = 0\n" + LOOP("n = n + 1\nif (jl > 2) cycle\nlist(n) = jl") + SCATTER,
    "gathered_again": NESTED + OVER("ps(other(j)) = ps(other(j)) + j"),
    "only_in_one_build": "list = 1\nn = 0\n" + LOOP("n = n + 1\n#ifdef FAST\nlist(n) = jl\n#endif") + SCATTER,
    "variable_changed": GATHER + OVER("jl = list(j)\nif (jl > 2) jl = 1\nps(jl) = ps(jl) * 2 + j"),
    "narrowed_from_any": "list = 1\nn = kfdia\n" + NARROW + OVER_NARROWED,
    "another_section": IN_TWO + FROM_TWO.replace("j,jk", "j,2"),
    "section_moved": IN_TWO + "jk = 2\n" + FROM_TWO,
    "section_moves_in_the_gather": IN_TWO.replace("n = n + 1", "n = n + 1\njk = 3 - jk") + FROM_TWO,
    "narrowed_past_the_end": "list = 1\n" + GATHER + NARROW.replace("1, n", "1, kfdia") + OVER_NARROWED,
    "narrowed_with_repeats": GATHER + NARROW.replace("list(j)", "list((j + 1) / 2)") + OVER_NARROWED,
    "narrowed_and_changed": GATHER + NARROW.replace("m = m + 1", "jl = min(jl, 2)\nm = m + 1") + OVER_NARROWED,
    "neighbour": GATHER + OVER("ps(list(j)) = ps(max(1, list(j) - 1)) + j"),
    "overlapping_halves": GATHER + OVER("z(j) = j\nz(n + j - 1) = 0") + OVER("ps(list(j)) = z(j)"),
}


def checked(bodies, shape, helpers=HELPERS):
    files, drivers = around_kernels({name: (body, LOCALS) for name, body in bodies.items()}, helpers)
    pipeline = Scc(directive="openmp" if shape == "kernel" else "openacc", vector_loop=shape)
    return assert_same(pipeline, files, drivers, toolchains=[OPENMP if shape == "kernel" else PLAIN], emulate=True)


def routine_at(warning, files):
    lines = files["kernels.F90"].splitlines()[: warning.location.line]
    return next(line for line in reversed(lines) if line.startswith("subroutine ")).split()[1].partition("(")[0]


@pytest.mark.parametrize("shape", ["driver", "kernel"])
def test_only_the_gather_runs_on_one_thread(shape):
    result = checked(DISTINCT, shape)
    assert [str(warning) for warning in result.warnings if "gathers columns" not in warning.message] == []
    assert len(result.warnings) == len(DISTINCT) + 1
    if shape == "driver":
        kernels = result.files["kernels.F90"].split("end subroutine")
        assert all("!$acc loop vector" in text for text in kernels[1 : len(DISTINCT) - 1])


def test_a_list_that_may_repeat_a_column_keeps_its_loop_on_one_thread():
    files, _ = around_kernels({name: (body, LOCALS) for name, body in REPEATING.items()}, HELPERS)
    others = [warning for warning in checked(REPEATING, "driver").warnings if "gathers" not in warning.message]
    assert sorted(routine_at(warning, files) for warning in others) == sorted(REPEATING)


def test_a_callee_relies_only_on_what_all_its_callers_show():
    bodies = {"good": DISTINCT["handed_down"], "bad": "list = 1\ncall scatter(1, kfdia, list, ps)"}
    assert sum("through `at`" in warning.message for warning in checked(bodies, "driver").warnings) == 1


def test_lists_are_followed_between_files():
    module = "module {0}s\nuse kinds\ncontains\n{1}end module\n".format
    extra = {"pick.F90": module("pick", HELPERS[0]), "scatter.F90": module("scatter", HELPERS[2])}
    body = "call pick(kidia, kfdia, klon, pt, list, n)\ncall scatter(1, n, list, ps)"
    files, drivers = around_kernels({"physics": (body, LOCALS, "use picks\nuse scatters")}, extra=extra)
    result = assert_same(Scc(), files, drivers, emulate=True)
    assert [warning.message for warning in result.warnings] == [
        "this loop gathers columns into `list`, one after the other"
    ]
    assert "do j" not in result.files["scatter.F90"]


@pytest.mark.parametrize(
    ("between", "doubts"), [("", 0), ("if (icend > 1) lists(2,ibl) = lists(1,ibl)", 1), ("counts(ibl) = 0", 1)]
)
def test_a_driver_hands_the_list_of_a_block_from_one_kernel_to_the_next(between, doubts):
    body = f"""
    call pick(1, icend, nproma, pt(:,:,ibl), lists(:,ibl), counts(ibl))
    {between}
    call scatter(1, counts(ibl), lists(:,ibl), ps(:,ibl))"""
    declarations = "integer :: lists(nproma,nblk), counts(nblk)"
    files = program(HELPERS, {"driver": driver("driver", body, declarations=declarations)})
    result = assert_same(Scc(), files, emulate=True)
    assert len(result.warnings) == 1 + doubts


def test_a_section_that_starts_at_zero_is_not_the_list_that_a_loop_numbers_from_one():
    body = "from_zero = 1\ncall pick(kidia, kfdia, klon, pt, from_zero(:,1), n)\n" + SCATTER
    kernels = {"physics": (body.replace("list(j)", "from_zero(j,1)"), "integer :: n, j, from_zero(0:klon,2)")}
    warnings = transformed(Scc(), *around_kernels(kernels, HELPERS)).warnings
    assert any("may not be distinct" in warning.message for warning in warnings)


def test_a_block_loop_gathers_into_a_work_array_of_the_driver():
    body = (GATHER + SCATTER).replace("kidia, kfdia", "1, icend").replace("jl,1", "jl,1,ibl")
    body = body.replace("ps(list(j))", "ps(list(j),ibl)") + "call scatter(1, n, list, ps(:,ibl))"
    files = program(HELPERS, {"driver": driver("driver", body, declarations="integer :: n, j, list(nproma)")})
    (warning,) = assert_same(Scc(), files, emulate=True).warnings
    assert warning.message.startswith("this loop gathers columns into `list`")


def test_all_loops_over_a_doubtful_list_share_one_warning():
    body = "list = 1\nn = kfdia\n" + SCATTER + OVER("jl = list(j)\npq(jl,1) = j") + OVER("pq(list(j),2) = j")
    (warning,) = transformed(Scc(), *around_kernels({"physics": (body, LOCALS)})).warnings
    assert "through `list`" in warning.message
    assert sum("the loop over columns is at" in note for note in warning.notes) == 3

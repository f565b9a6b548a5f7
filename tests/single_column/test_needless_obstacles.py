"""Independent code that takes some proof, or a test at run time, to convert without a word."""

import pytest

from loki_offload.pipelines.scc import Scc
from support import OPENMP, PLAIN, assert_same, refusal_of, run_fortran, transformed
from support.columns import CALL, around_kernels, driver, kernel, program

COLUMNS = "do jl = kidia, kfdia\n{}\nend do".format
BOTH_SHAPES = pytest.mark.parametrize("pipeline", [Scc(), Scc(vector_loop="kernel")], ids=["driver", "kernel"])


def warned_lines(checked):
    return sorted(warning.location.text.strip() for warning in checked.warnings)


def stop_message(files, drivers):
    run = run_fortran(transformed(Scc(), files, drivers).files, check=False)
    assert run.status
    return run.stderr


POINT = "subroutine point(klon, klev, pq, jl)\nreal(wp) :: pq(klon, klev)\npq(jl, 1) = pq(jl, 1) + pq(jl, 2)\nend\n"


def with_assumed_shapes(call):
    physics = kernel("physics", COLUMNS(f"{call}\nps(jl) = pq(jl, 1)")).replace("pq(klon, klev)", "pq(:, :)")
    return program([POINT, physics], {"drive": driver("drive", f"call physics{CALL}")}), ["drive"]


def test_an_assumed_shape_keeps_its_columns_in_an_explicit_shape():
    checked = assert_same(Scc(), *with_assumed_shapes("call point(klon, klev, pq, jl)"), emulate=True)
    assert not checked.warnings
    assert "error stop" not in "".join(checked.files.values())


def test_another_leading_extent_is_a_dependence():
    assert assert_same(Scc(), *with_assumed_shapes("call point(klon + 1, klev - 1, pq, jl)"), emulate=True).warnings


def test_a_horizontal_size_that_is_not_the_extent_does_not_pass():
    files, drivers = with_assumed_shapes("call point(klon, klev, pq, jl)")
    files["drivers.F90"] = files["drivers.F90"].replace("icend, nproma, nlev", "icend, nproma - 1, nlev")
    assert refusal_of(Scc(), files, drivers).code == "array-copy"


def test_substrings_are_followed_through_calls():
    fill = "subroutine fill_in(c, x)\ncharacter(4) :: c\nreal(wp) :: x\nc(3:) = 'ab'\nx = x + ichar(c(4:4))\nend\n"
    inner = (
        "contains\nsubroutine inner()\ncl(1:2) = merge('ab', 'cd', pt(jl,1) > 9)\ncl(3:4) = 'jl'\n{}\nend subroutine"
    )
    carried = "ps(jl) = ichar(cl(2:2))\ncl(2:2) = merge('a', 'b', pt(jl,1) > 9)"
    bodies = {
        "internal": COLUMNS("call inner()") + "\n" + inner.format("ps(jl) = ichar(cl(2:2)) + ichar(cl(3:3))"),
        "passed": COLUMNS("call fill_in(cl, ps(jl))\nps(jl) = ps(jl) + ichar(cl(3:3))"),
        "computed": COLUMNS(
            "do jk = 1, 4\ncl(jk:jk) = merge('a', 'b', pt(jl,jk) > 9)\nend do\nps(jl) = ichar(cl(3:3))"
        ),
        "carried": "cl = 'abcd'\n" + COLUMNS(f"call fill_in(cl, pq(jl,1))\n{carried}"),
    }
    kernels = {name: (body, "character(4) :: cl") for name, body in bodies.items()}
    checked = assert_same(Scc(), *around_kernels(kernels, [fill]), emulate=True)
    assert warned_lines(checked) == ["ps(jl) = ichar(cl(2:2))"]


BOUNDS = "type bounds\ninteger :: first, last\nend type"
UPDATE = "subroutine update(b, n)\ntype(bounds) :: b\nb%first = 1 + n / 6\nb%last = n\nend\n"
LEVELS = "z(:) = pt(jl,:)\nps(jl) = ps(jl) + sum(z)"
PROFILE = "subroutine profile(klev, p)\nreal(wp) :: p, z(klev)\nz = p\np = sum(z)\nend\n"


def with_unknown_widths(last="icend"):
    wider = "do jl = 1, klon\npq(jl,1) = 2\nend do\n"
    kernels = [
        UPDATE,
        PROFILE,
        kernel("own", COLUMNS(LEVELS), "real(wp) :: z(klev)"),
        kernel("outer", "call own(kidia, kfdia, klon, klev, pt, pq, ps)"),
        kernel("below", COLUMNS("call profile(klev, ps(jl))")),
        kernel("widest", wider + COLUMNS(LEVELS), "real(wp) :: z(klev)"),
    ]
    columns = "do jl = b%first, b%last\n{}\nend do".format
    bodies = {
        name: f"call {name}{CALL.replace('1, icend', 'b%first, b%last')}" for name in ("outer", "below", "widest")
    }
    bodies["inline"] = columns("z(:) = pt(jl,:,ibl)\nps(jl,ibl) = sum(z)")
    bodies["helper"] = columns("call profile(nlev, ps(jl,ibl))")
    parts = {"declarations": "type(bounds) :: b\nreal(wp) :: z(nlev)"}
    drivers = {f"d_{n}": driver(f"d_{n}", f"call update(b, {last})\n{body}", **parts) for n, body in bodies.items()}
    drivers["known"] = driver("known", f"call widest{CALL}")
    return program(kernels, drivers, module=BOUNDS), list(drivers)


@BOTH_SHAPES
def test_private_arrays_get_room_for_a_whole_block(pipeline):
    checked = assert_same(pipeline, *with_unknown_widths(), emulate=True)
    assert not checked.warnings
    assert "error stop" not in checked.files["drivers.F90"].partition("subroutine known")[2]


def test_a_block_that_is_wider_than_that_stops():
    assert "more than nproma columns" in stop_message(*with_unknown_widths("nproma + 2"))


LIST = "integer :: n, m, list(nproma * nlev), pairs(2, nproma)"
CHOSEN = "do jl = 1, icend\nif (pt(jl,{},ibl) > 9) then\n{}\nend if\nend do".format
USED = "do m = 1, n\nps(1,ibl) = ps(1,ibl) + m * {}\nend do".format


def with_lists(bodies):
    drivers = {name: driver(name, body, declarations=LIST) for name, body in bodies.items()}
    return program([POINT], drivers), list(drivers)


def test_a_list_is_written_up_to_its_count():
    first, last = "n = n + 1\nlist(n) = jl", "list(n + 1) = jl\nn = 1 + n"
    bodies = {
        "plain": f"n = 0\n{CHOSEN(1, first)}\n{USED('list(m)')}",
        "twice": f"n = 0\n{CHOSEN(1, first)}\n{CHOSEN(2, last)}\n{USED('list(m)')}",
        "nested": f"n = 0\ndo jk = 1, nlev\n{CHOSEN('jk', first)}\nend do\n{USED('sum(list(:n))')}",
        "rows": "n = 0\n" + CHOSEN(1, "n = n + 1\npairs(1,n) = jl\npairs(2,n) = ibl") + "\n" + USED("sum(pairs(:,m))"),
    }
    assert_same(Scc(directive="openmp"), *with_lists(bodies), toolchains=[PLAIN, OPENMP], emulate=True)


@pytest.mark.parametrize(
    ("start", "step", "element"),
    [
        (1, "n = n + 1\nlist(n) = jl", "list(m)"),
        (0, "n = n + 1\nlist(n) = jl", "list(m + 1)"),
        (0, "n = n + 1\nif (jl > 2) list(n) = jl", "list(m)"),
        (0, "n = n + 1\nlist(n) = jl\nif (jl > 2) n = n + 1", "list(m)"),
        (0, "n = n + 1\nlist(n) = jl\nn = n + 2", "list(m)"),
        (0, "n = n + 1\npairs(mod(jl, 2) + 1, n) = jl", "pairs(1,m)"),
    ],
)
def test_a_list_with_gaps_is_a_dependence(start, step, element):
    files, drivers = with_lists({"drive": f"n = {start}\n{CHOSEN(1, step)}\n{USED(element)}"})
    assert refusal_of(Scc(), files, drivers).code == "block-dependence"

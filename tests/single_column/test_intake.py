"""What real kernels hold besides their physics: marked regions, directives, included files and the IEEE modules."""

import pytest

from loki_offload.diagnostics import Refusal
from loki_offload.pipelines.scc import Scc, SccOpenmp
from support import INTEL_DEVICE, NVPTX_OPENACC, OPENACC, assert_same, refusal_of, transformed
from support.columns import ARGUMENTS, CALL, around_kernels, driver, kernel, program
from support.replaying import Builds

COLUMNS = "do jl = kidia, kfdia\n{}\nend do".format
MARKED = "!$loki remove\n{}\n!$loki end remove".format
# Only host code calls with one column.
FROM_THE_HOST = {"uses": "use kernels", "setup": "call fill()\nif (nblk > 0) call physics(1, 1, 1, 1, pt, pq, ps)"}


def test_host_code_keeps_its_marked_regions():
    dump = "subroutine dump(x)\nreal(wp) :: x\n" + MARKED("print *, 'dump', x") + "\nend subroutine\n"
    report = "subroutine report(n)\ninteger :: n\n" + MARKED("print *, 'report', n") + "\nend subroutine\n"
    debugging = MARKED(f"if (klon == 1) then\n{MARKED('call dump(ps(1))')}\nprint 10, klon\nend if\n10 format(i3)")
    physics = kernel("physics", f"call inner({ARGUMENTS})\n{debugging}")
    inner = kernel("inner", COLUMNS("ps(jl) = 2 * pt(jl, 1)\n" + MARKED("if (klon == 1) print *, 'inner', ps(jl)")))
    body = f"call physics{CALL}\n" + MARKED("if (icend < 0) call dump(total)")
    drivers = {"driver": driver("driver", body, epilogue="call report(nblk)\n" + MARKED("print *, 'done'"))}
    files = program([dump, report, physics, inner], drivers, **FROM_THE_HOST)
    result = assert_same(Scc(), files, toolchains=(OPENACC,))
    assert not result.warnings
    assert all(original in result.files["kernels.F90"] for original in (dump, report, physics, inner))


def test_a_removed_write_is_no_overwrite():
    body = MARKED("ps = 0") + "\n" + COLUMNS("if (pt(jl, 1) > 9) ps(jl) = 1")
    files, drivers = around_kernels({"physics": (body,)})
    assert "copyout" not in transformed(Scc(padding="undefined"), files, drivers).files["drivers.F90"]


def test_marked_regions_can_be_kept():
    files, drivers = around_kernels({"physics": (MARKED(COLUMNS("ps(jl) = 7")),)})
    assert_same(Scc(remove_marked_regions=False), files, drivers)


@pytest.mark.parametrize(
    ("body", "code", "line"),
    [
        ("!$loki remove\nps = 1", "unpaired-region", "!$loki remove"),
        ("ps = 1\n!$loki end remove", "unpaired-region", "!$loki end remove"),
        ("!$loki remove\nif (klev > 1) then\n!$loki end remove\nend if", "unpaired-region", "!$loki end remove"),
        ("go to 10\n" + MARKED("10 ps = 1"), "enters-region", "go to 10"),
    ],
)
def test_regions_that_cannot_be_removed(body, code, line):
    error = refusal_of(Scc(), *around_kernels({"physics": (body,)}))
    assert (error.code, error.location.text) == (code, line)


def test_what_is_removed_needs_no_source():
    body = "call dr_hook('a')\ncall timer(klon)\n" + MARKED("call dump(ps)") + "\nps = 1"
    timer = "subroutine timer(n)\ninteger, intent(in) :: n\ncall dr_hook('b')\ncall system_timer(n)\nend subroutine\n"
    files, drivers = around_kernels({"physics": (body,)}, [timer])
    result = transformed(Scc(remove_calls=("dr_hook", "timer")), files, drivers)
    assert not result.warnings
    assert timer in result.files["kernels.F90"]
    with pytest.raises(Refusal, match="no source defines `system_timer`"):
        transformed(Scc(), files, drivers)


def test_handwritten_directives_get_one_warning():
    body = f"""
    !$acc data create(w) &
    !$acc& present(pt)
    !$acc parallel loop
    {COLUMNS("w(jl) = pt(jl, 1)")}
    !$omp simd
    {COLUMNS("ps(jl) = w(jl) + half(pt(jl, klev))")}
    !$acc end data
    """
    half = "real(wp) function half(x)\n!$acc routine seq\nreal(wp), intent(in) :: x\nhalf = x / 2\nend function\n"
    files, drivers = around_kernels({"physics": (body, "real(wp) :: w(klon)")}, [half], **FROM_THE_HOST)
    result = assert_same(Scc(), files, drivers, toolchains=(OPENACC,))
    assert [(each.code, each.location.text.strip()) for each in result.warnings] == [
        ("directives-dropped", "!$acc data create(w) &")
    ]
    assert result.files["kernels.F90"].count("!$omp simd") == 1


def test_several_kernels_share_that_warning():
    body = "!$omp simd\n" + COLUMNS("ps(jl) = 1")
    (warning,) = transformed(Scc(), *around_kernels({"second": (body,), "first": (body,)})).warnings
    assert (warning.code, warning.notes) == ("directives-dropped", ("they are `first`, `second`",))


INCLUDED = {
    "constants.inc": "real(wp), parameter :: gain = 3\n",
    "locals.inc": "real(wp) :: z(klon, klev)\ninclude 'constants.inc'",
    "levels.inc": f"do jk = 1, klev\n{COLUMNS('call scale(pt(jl, jk), z(jl, jk))')}\nend do\n",
    "scale.inc": "subroutine scale(x, y)\nreal(wp) :: x, y\ny = gain * x + klev\nend subroutine\n",
    "outer.inc": kernel("outer", f"call physics({ARGUMENTS})"),
    "launch.inc": f"call outer{CALL}\n",
    "unchanged.inc": "integer, parameter :: two = 2\n",
}
INCLUDING = kernel(
    "physics",
    "include 'levels.inc'\n" + COLUMNS("ps(jl) = two * z(jl, klev)") + '\ncontains\nINCLUDE "scale.inc" ! a comment',
    "include 'unchanged.inc'\ninclude 'locals.inc'",
)


def including(**options):
    drivers = {"driver": driver("driver", "include 'launch.inc'")}
    return program([INCLUDING, "include 'outer.inc'\n"], drivers, extra=INCLUDED, **options)


def test_included_text_is_expanded_only_where_it_changes():
    result = assert_same(Scc(), including(**FROM_THE_HOST), emulate=True)
    assert not result.warnings
    assert INCLUDING in result.files["kernels.F90"]
    assert result.files["kernels.F90"].count("include 'unchanged.inc'") == 2


def test_the_body_of_a_column_loop_takes_its_margin_and_keeps_an_include_line():
    body = "do jl = kidia, kfdia\n  ps(jl) = 1\n  include 'more.inc'\nend do"
    files, drivers = around_kernels({"physics": (body,)}, extra={"more.inc": "! more\n  ps(jl) = ps(jl) + jl\n"})
    result = assert_same(Scc(), files, drivers)
    assert "\nps(jl) = 1\n  include 'more.inc'\n" in result.files["kernels.F90"]


def test_included_text_is_named_in_messages_and_followed_by_the_cache():
    builds, files = Builds(Scc()), including()
    builds.build(files)
    edited = {"scale.inc": INCLUDED["scale.inc"].replace("+ klev", "- klev")}
    assert "gain * x - klev" in builds.checked(files | edited).files["kernels.F90"]
    (error,) = builds.checked(files | {"levels.inc": "z = 1\ncall random_number(ps)\n"})
    assert (str(error.location), error.location.text) == ("levels.inc:2:6", "call random_number(ps)")


IEEE = """
call ieee_get_halting_mode(ieee_invalid, halts)
if (halts) call ieee_set_halting_mode(ieee_invalid, .false.)
do jl = kidia, kfdia
  x = pt(jl, 1)
  if (x > 15) x = ieee_value(x, ieee_quiet_nan)
  if (x < 5) x = huge(x) * (x + 2)
  ps(jl) = merge(1, 0, is_nan(x)) + merge(2, 0, .not. ieee_is_finite(-x))
  if (ieee_unordered(y=x, x=pt(jl, 2))) ps(jl) = ps(jl) + 4
end do
where (ieee_is_finite(pt(kidia:kfdia, :))) pq(kidia:kfdia, :) = 1
if (halts) call ieee_set_halting_mode(ieee_invalid, .true.)
"""


@pytest.mark.parametrize(
    ("pipeline", "toolchain"), [(Scc(), NVPTX_OPENACC), (SccOpenmp(), INTEL_DEVICE)], ids=["nvptx", "intel"]
)
def test_the_usual_ieee_routines(pipeline, toolchain, request):
    if toolchain is INTEL_DEVICE:
        request.getfixturevalue("intel_device")
    uses = "use, intrinsic :: ieee_arithmetic, is_nan => ieee_is_nan"
    files, drivers = around_kernels({"physics": (IEEE, "logical :: halts\nreal(wp) :: x", uses)})
    assert not assert_same(pipeline, files, drivers, toolchains=(toolchain,)).warnings


def test_other_ieee_routines_are_named_once():
    body = COLUMNS("ps(jl) = ieee_rint(pt(jl, 1))\npq(jl, 1) = ieee_rint(ps(jl))")
    with pytest.raises(Refusal) as caught:
        transformed(Scc(), *around_kernels({"physics": (body, "", "use ieee_arithmetic")}))
    assert [each.message for each in caught.value.diagnostics] == [
        "`ieee_rint` comes from an IEEE module, which device code cannot use"
    ]

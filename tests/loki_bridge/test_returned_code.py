"""What a stage returns is mended where that changes no meaning, and refused where no compiler would take it."""

from pathlib import Path

import pytest

from loki_offload import Dimension, Idem, LokiStep, Refusal, transform_text
from support import OPENACC, assert_same, refusal_of

pytestmark = pytest.mark.usefixtures("warm_loki")
REWRITE = LokiStep("loki_passes", "Rewrite", {}, Path(__file__).parent)
DRIVER = """\
subroutine driver(klon, nb, p)
  use work_mod, only: work
  integer, intent(in) :: klon, nb
  real, intent(inout) :: p(klon, 4, nb)
  integer :: ibl, jl, kidia, kfdia
  !$acc data copy(p)
  do ibl = 1, nb
    kidia = 1
    kfdia = klon
    call work(kidia, kfdia, klon, p(:, :, ibl))
  end do
  !$acc end data
end subroutine
"""
KERNEL = """\
module work_mod
contains
  subroutine work(kidia, kfdia, klon, p)
    integer, intent(in) :: kidia, kfdia, klon
    real, intent(inout) :: p(klon, 4)
    integer :: jl, jk, k
    do jl = kidia, kfdia
      levels: do jk = 1, klon + 1
        do k = 1, klon
          p(jl, jk) = p(jl, jk) + k
          if (p(jl, jk) > 9) {jump}
        end do
      end do levels
5     continue
    end do
  end subroutine
end module
"""
MAIN = "real :: p(3, 4, 2)\np = reshape([(i, i = 1, 24)], shape(p))\ncall driver(3, 2, p)\nprint *, p\nend\n"


def single_column(directive="openacc", pipeline="SCCVectorPipeline", **more):
    horizontal = Dimension("h", ("jl",), ("klon",), ("kidia",), ("kfdia",))
    options = {"horizontal": horizontal, "block_dim": Dimension("b", ("ibl",), ("nb",)), "directive": directive}
    return LokiStep("loki.transformations", pipeline, options | more)


def model(jump):
    return {"work_mod.F90": KERNEL.format(jump=jump), "driver.F90": DRIVER, "main.F90": MAIN}


@pytest.mark.parametrize(
    ("jump", "directive", "kept"),
    [
        ("cycle", "openacc", 2),
        ("exit", "openacc", 1),
        ("cycle levels", "openacc", 1),
        ("exit levels", "openacc", 0),
        ("goto 5", "openacc", 0),
        ("exit", False, 1),
    ],
)
def test_single_column_code_compiles_and_runs(jump, directive, kept):
    kernel = assert_same(single_column(directive), model(jump), toolchains=[OPENACC]).files["work_mod.F90"]
    assert (kernel.count("!$acc loop seq"), kernel.count("!$acc loop vector")) == (kept, 1)


@pytest.mark.parametrize(
    "pipeline",
    ["SCCVHoist", "SCCSHoist", "SCCVStack", "SCCSStack", "SCCVStackDirectIdx", "SCCVRawStack"],
)
def test_what_the_pipelines_make_of_a_temporary_is_not_taken_for_broken(pipeline):
    files = model("exit")
    declarations = (
        "real :: t(klon, klon + 1)\nt(kidia:kfdia, 1) = 1\ndo jl = kidia, kfdia\np(jl, 1) = t(jl, 1)\nend do\n"
    )
    kernel = files["work_mod.F90"].replace("jk, k\n", f"jk, k\n{declarations}")
    files["work_mod.F90"] = kernel.replace(
        "contains", "implicit none\ninteger, parameter :: jwim = 4, jpim = 4\ncontains"
    )
    files["driver.F90"] = DRIVER.replace("  integer, intent", "  implicit none\n  integer, intent")
    files["driver.F90"] = files["driver.F90"].replace("only: work", "only: work, jwim, jpim")
    step = single_column(pipeline=f"{pipeline}Pipeline", as_kwarguments=True)
    assert_same(step, files, toolchains=[OPENACC], flags=["-fcray-pointer"])


def test_subscripts_that_loki_loses_are_refused_and_the_way_out_works():
    opened = "associate (first => p(:, 1))\ndo jl = kidia, kfdia\nfirst(jl) = 0\nend do\nend associate\n"
    files = model("exit")
    files["work_mod.F90"] = files["work_mod.F90"].replace("jk, k\n", f"jk, k\n{opened}")
    sanitise = LokiStep("loki.transformations", "SanitiseTransformation")
    error = refusal_of(sanitise | single_column(), files)
    assert (error.code, error.location.line) == ("loki-broken-output", 9)
    assert_same(sanitise | Idem() | single_column(), files, toolchains=[OPENACC])


def test_a_jump_out_of_a_parallel_loop_is_refused():
    error = refusal_of(single_column(), model("return"))
    assert (error.code, error.location.line) == ("loki-broken-output", 11)


@pytest.mark.parametrize(
    ("marker", "region", "stays"),
    [
        ("!>!$acc routine seq", "present(a)", False),
        ("!>!$acc routine(driver) seq", "present(a)", False),
        ("!>!$acc routine(other) seq", "present(a)", True),
        ("!>!$acc routine seq", "present(a) copy(b)", True),
        ("!>! a host routine", "present(a)", True),
        ("!$acc routine seq", "present(a)", True),
    ],
)
def test_only_an_idle_region_in_a_changed_device_routine_goes(marker, region, stays):
    text = f"subroutine driver(a, b)\n{marker}\nreal a(2), b(2)\n!$acc data {region}\na = b\n!$acc end data\nend\n"
    changed = transform_text(REWRITE, {"d.F90": text}, ["driver"]).files["d.F90"]
    assert ("!$acc data" in changed, "!$acc end data" in changed) == (stays, stays)


def test_contiguous_stays_where_it_means_something():
    declarations = "!>real, contiguous :: a(n)\n!>real, contiguous :: b(0:)\nreal :: c\n"
    text = f"subroutine driver(n, a, b)\ninteger :: n\n{declarations}end\n"
    changed = transform_text(REWRITE, {"d.F90": text}, ["driver"]).files["d.F90"]
    assert "real :: a(n)" in changed
    assert "real, contiguous :: b(0:)" in changed


def with_statement(statement, head="implicit none"):
    return {
        "d.F90": f"""\
subroutine driver(a, x)
  {head}
  real, intent(inout) :: a(3, 2), x
  character(4) :: word
  real, external :: f
  x = 1
  {statement}
contains
  subroutine takes(scalar, sized, shaped)
    real :: scalar, sized(3), shaped(:)
  end subroutine
end subroutine
"""
    }


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("x = a(1)", "`a` has rank 2 and 1 subscripts"),
        ("a(1, 1) = x(2)", "the scalar `x` has subscripts"),
        ("x = 2*max(a, 0.)", "a value of rank 2 is assigned to `x` with rank 0"),
        ("a = a(:, 1)", "a value of rank 1 is assigned to `a` with rank 2"),
        ("if (a > 0) x = 1", "a condition is an array"),
        ("x = a(jl, 1)", "`jl` is not declared"),
        ("t(1) = x", "`t` is not declared"),
        ("x = 1.0_jprb", "`jprb` is not declared"),
        ("call takes(a, a, a(:, 1))", "rank 2 is passed for `scalar`"),
        ("call takes(x, x, a(:, 1))", "rank 0 is passed for `sized`"),
        ("call takes(x, a, a(:, 1), scalar=x)", "two arguments for one dummy"),
        ("call takes(x, a, a)", "rank 2 is passed for `shaped`"),
    ],
)
def test_broken_code_is_refused(statement, message):
    error = refusal_of(REWRITE, with_statement(f"!>{statement}"))
    assert (error.code, error.location.path.name) == ("loki-broken-output", "d.F90")
    assert message in error.message


@pytest.mark.parametrize(
    ("statement", "head"),
    [
        ("x = f(a) + sum(a) + len(word(1:2)); a = x", "implicit none"),
        ("call takes(a(1, 1), a(1, 2), a(:, 1)); call takes(x, a, a(1, :))", "implicit none"),
        ("x = new", ""),
        ("x = new", "use library; implicit none"),
        ("x = FLAG\n  x = FLAG + 1", "implicit none"),
    ],
)
def test_sound_code_and_what_we_cannot_judge_pass(statement, head):
    assert "!>" not in transform_text(REWRITE, with_statement(f"!>{statement}", head), ["driver"]).files["d.F90"]


def test_the_refusal_names_the_statement_that_was_rewritten():
    body = "old = 1\nx = 2\nx = x + 1\nx = x + sqrt(old) + cos(x) + tan(x)"
    files = {
        "m.F90": "module m\nreal old\nend module\n",
        "d.F90": f"subroutine driver()\nuse m\nimplicit none\nreal x\n{body}\nend\n",
    }
    with pytest.raises(Refusal, match=r"d.F90:5:1.*`a_new_and_much_longer_name` is not declared"):
        transform_text(LokiStep("loki_passes", "Rename", {}, Path(__file__).parent), files, ["driver"])
